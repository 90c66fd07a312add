"""A stored result identifies the user's code that produced it by digests."""

import functools
import hashlib
import sys
import uuid
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ..compiler.identity import Binding, inspect_code
from .versions import RECORDED_MODULES

UNIDENTIFIED_PREFIX = "unidentified: "


@functools.cache
def _compute_library_digest(package: str) -> str:
    module = sys.modules[package]
    directories = getattr(module, "__path__", None)
    files = [x for path in directories or () for x in sorted(Path(path).rglob("*.py"))]
    digest = hashlib.sha256(str(getattr(module, "__version__", "")).encode())
    for path in files if directories else [Path(str(module.__file__))]:
        digest.update(path.read_bytes())
    return digest.hexdigest()


class UserCode(NamedTuple):
    """This identifies a search's functions and classes as they were when it was requested."""

    digests: dict[str, str]  # by setting; one of unidentified code equals no other
    global_generator_users: set[str]  # the settings whose code may draw from a global generator
    bindings: Sequence[Binding]


def identify_user_code(subjects: Mapping[str, Any]) -> UserCode:
    digests, generator_users, bindings = {}, set(), []
    for name, subject in subjects.items():
        summary = inspect_code(subject)
        if summary.may_use_global_generators:
            generator_users.add(name)
        bindings += summary.bindings
        if summary.obstacle:
            digests[name] = f"{UNIDENTIFIED_PREFIX}{summary.obstacle} #{uuid.uuid4().hex[:12]}"
            continue
        # Each result has the versions of the recorded libraries, and tables say when they mix.
        libraries = map(_compute_library_digest, sorted(summary.libraries - RECORDED_MODULES))
        content = " ".join([summary.digest, *libraries])
        digests[name] = hashlib.sha256(content.encode()).hexdigest()[:16]
    return UserCode(digests, generator_users, bindings)


def describe_code_differences(
    saved: Mapping[str, str], requested: Mapping[str, str]
) -> Iterable[str]:
    for name in {**saved, **requested}:
        old, new = saved.get(name), requested.get(name)
        if unidentified := [x for x in (new, old) if x and x.startswith(UNIDENTIFIED_PREFIX)]:
            obstacle = unidentified[0].removeprefix(UNIDENTIFIED_PREFIX).rpartition(" #")[0]
            yield f"the code of {name} cannot be shown to be the same, since {obstacle}"
        elif old is None:
            yield f"the directory does not record the code of {name}"
        elif old != new:
            yield f"the code of {name}, or a value that it reads, has changed"


def format_code_digest(digests: Mapping[str, str]) -> str:
    """Return one short digest for a label."""
    return hashlib.sha256(repr(sorted(digests.items())).encode()).hexdigest()[:6]
