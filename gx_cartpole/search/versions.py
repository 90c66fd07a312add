"""This module records the versions behind a result."""

import contextlib
import functools
import platform
from collections.abc import Iterable, Mapping
from importlib import metadata

_PACKAGES = ("gx-cartpole", "numpy", "numba", "scipy", "gymnasium", "cma", "neat-python")
_OPTIONAL_PACKAGES = (
    "evosax",
    "jax",
    "optax",
    "fcmaes",
    "torch",
    "stable-baselines3",
    "sb3-contrib",
)


@functools.cache
def get_versions() -> dict[str, str]:
    versions = {name: metadata.version(name) for name in _PACKAGES}
    for name in _OPTIONAL_PACKAGES:
        with contextlib.suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    return {"python": platform.python_version(), **versions}


def merge_versions(all_versions: Iterable[Mapping[str, str]]) -> dict[str, list[str]]:
    """Return the distinct versions of each package."""
    merged: dict[str, dict[str, None]] = {}
    for versions in all_versions:
        for name, version in versions.items():
            merged.setdefault(name, {})[version] = None
    return {name: list(found) for name, found in merged.items()}
