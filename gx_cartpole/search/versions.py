"""This module records the versions behind a result, and recognizes outdated searches."""

import contextlib
import functools
import platform
from collections.abc import Iterable, Mapping
from importlib import metadata
from typing import Any, cast

from ..tasks.limits import MIN_SUBSTEPS
from ..tasks.registry import deserialize_task
from ..utils.validation import MAX_SEED, validate_integer
lazy from .config import ConfigDocument

_PACKAGES = ("gx-cartpole", "numpy", "numba", "scipy", "gymnasium", "cma", "neat-python")
_OPTIONAL_PACKAGES = ("evosax", "jax", "optax", "fcmaes")
RECORDED_MODULES = frozenset(
    name.removesuffix("-python").replace("-", "_") for name in _PACKAGES + _OPTIONAL_PACKAGES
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


def _has_changed_optimizer(name: str, settings: Mapping[str, Any]) -> bool:
    if name == "tuned":
        return _has_changed_optimizer(settings["optimizer"], settings["optimizer_settings"] or {})
    if name != "cmaes":
        return name in ("pgpe", "crfmnes", "biteopt", "cosyne")
    is_capped = settings.get("sigma", 0.6) > 2 / 3 * settings.get("bound", 1.0)
    has_start = isinstance(settings.get("initial"), list)
    has_ignored_option = {"bounds", "popsize_factor"} & (settings.get("options") or {}).keys()
    return bool(has_ignored_option or (settings.get("bounded", True) and (is_capped or has_start)))


def parse_config_document(content: dict[str, Any]) -> ConfigDocument:
    """Validate the budget of a stored configuration, and drop a "release" that has no effect.

    A document of format 1 keeps that key only if a break in the changelog affects its results.
    With the key it equals no current document, so its results are never merged with new ones.
    """
    validate_integer("max_evaluations", content["max_evaluations"], 1, MAX_SEED)
    if content.get("release") == "0.1.0":
        task = deserialize_task(content["env"])
        has_changed = _has_changed_optimizer(content["agent"], content["settings"])
        if not (has_changed or task.is_random or task.substep_count > MIN_SUBSTEPS):
            del content["release"]
    return cast(ConfigDocument, content)
