"""This module writes files atomically, and reads and writes versioned JSON documents."""

import contextlib
import json
import os
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from .migrations import MIGRATIONS
from .validation import validate_integer

PathLike = str | os.PathLike[str]

FORMAT_VERSION = 1 + len(MIGRATIONS)
MAX_FILE_BYTES = 2**30
_LOADERS = frozendict(
    {"gx-cartpole policy": "gx.load", "gx-cartpole planner": "gx_cartpole.planning.load"}
)


def expand_path(path: PathLike) -> Path:
    """Return `path` with ~ expanded, which neither Python nor a shell does after `--out=`."""
    return Path(os.path.expanduser(path))  # noqa: PTH111 (pathlib raises for a name such as ~x)


@contextlib.contextmanager
def atomic_write(path: PathLike) -> Iterator[Path]:
    """Yield a temporary path, which replaces `path` once the block completes."""
    target = expand_path(path).resolve()
    temporary_path = target.with_name(f".{uuid.uuid4().hex}{target.suffix}")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        yield temporary_path
        with temporary_path.open("rb+") as file:
            os.fsync(file.fileno())
        temporary_path.replace(target)
    except OSError as error:
        raise OSError(error.errno, f"cannot write {path}: {error.strerror}") from None
    finally:
        with contextlib.suppress(OSError):
            temporary_path.unlink()


def write_text(path: PathLike, text: str) -> None:
    with atomic_write(path) as temporary_path:
        temporary_path.write_bytes(text.encode())


def write_json(path: PathLike, kind: str, content: dict[str, Any]) -> None:
    """Write a versioned document. Each float has the shortest digits that read back exactly."""
    document = {"format": f"gx-cartpole {kind}", "version": FORMAT_VERSION, **content}
    lines = (f" {json.dumps(k)}: {json.dumps(v, allow_nan=False)}" for k, v in document.items())
    write_text(path, "{\n" + ",\n".join(lines) + "\n}\n")


def _reject_duplicate_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members: dict[str, Any] = {}
    for key, value in pairs:
        if key in members:
            raise ValueError(f"the key {key!r} appears twice")
        members[key] = value
    return members


def _parse_file(path: Path) -> Any:
    validate_integer("its size in bytes", path.stat().st_size, 0, MAX_FILE_BYTES)
    return json.loads(path.read_bytes(), object_pairs_hook=_reject_duplicate_keys)


def is_of_kind(path: PathLike, kind: str) -> bool:
    """Return whether the file is a JSON document whose format is `kind`."""
    with contextlib.suppress(ValueError, TypeError, KeyError, RecursionError):
        return bool(_parse_file(expand_path(path))["format"] == f"gx-cartpole {kind}")
    return False


@contextlib.contextmanager
def read_json(path: PathLike, kind: str, *other_kinds: str) -> Iterator[dict[str, Any]]:
    """Yield a document's content, migrated. Errors in the block also get the file's name."""
    path = expand_path(path)
    try:
        document = _parse_file(path)
        format_name = document.pop("format", None) if isinstance(document, dict) else None
        if format_name not in [f"gx-cartpole {name}" for name in (kind, *other_kinds)]:
            loader = _LOADERS.get(str(format_name))
            advice = f"; open it with {loader}" if loader else ""
            raise ValueError(f'its "format" is {format_name!r}{advice}')
        version = validate_integer("version", document.pop("version"), 1, 2**31)
        if version > FORMAT_VERSION:
            raise ValueError(f"it has format version {version}; upgrade gx-cartpole to open it")
        for migrate in MIGRATIONS[version - 1 :]:
            migrate(str(format_name).removeprefix("gx-cartpole "), document)
        yield document
    except (
        ValueError,
        TypeError,
        KeyError,
        AttributeError,
        OverflowError,
        RecursionError,
    ) as error:
        cause = str(error)
        if isinstance(error, KeyError):
            cause = f"{error} is missing"
        elif isinstance(error, RecursionError):
            cause = "its arrays or objects are nested too deeply"
        elif isinstance(error, json.JSONDecodeError | UnicodeError):
            cause = f"it is not complete, valid JSON ({error})"
        raise ValueError(f"cannot read {path} as a gx-cartpole {kind}: {cause}") from None
