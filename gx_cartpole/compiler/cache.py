"""Compiled code is stored with a checksum, since Numba's cache would execute corrupt code."""

import contextlib
import hashlib
import os
import pickle
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import llvmlite
import numba
from numba.core import caching, serialize

from ..utils import storage
from .codegen import get_cpu_target
from .fingerprints import SOURCE_DIGEST_AT_IMPORT, Static, compute_source_digest

MAX_DIRECTORY_BYTES = 32 * 2**20
_CHECKSUM_SIZE = hashlib.sha256().digest_size
_COMPILER_VERSIONS = sys.version, numba.__version__, llvmlite.__version__


def compute_variant_name(function: Callable[..., Any], arguments: tuple[Any, ...]) -> str:
    """Return a name that is unique to the sources, the processor, `arguments` and the closure."""
    constants = [cell.cell_contents for cell in function.__closure__ or ()]
    closure = [x.compute_fingerprint() if isinstance(x, Static) else x for x in constants]
    variant = repr((closure, arguments, get_cpu_target(), _COMPILER_VERSIONS)).encode()
    digest = hashlib.sha256(SOURCE_DIGEST_AT_IMPORT + variant).hexdigest()[:20]
    return f"{function.__name__}_{digest}"


def find_cache_path(function: Callable[..., Any], name: str) -> Path | None:
    """Return the path of the entry `name` in Numba's cache directory, or None if it has none."""
    # After an upgrade, a running process is a mix of old and new code.
    if compute_source_digest() == SOURCE_DIGEST_AT_IMPORT:
        with contextlib.suppress(RuntimeError):  # No directory is writable.
            return Path(caching.FunctionCache(function).cache_path, f"{name}.nbc")
    return None


def load_entry(path: Path | None) -> Any:
    """Return the entry at `path`, or None if it is missing or corrupt."""
    with contextlib.suppress(OSError):
        content = path.read_bytes() if path else b""
        checksum, payload = content[:_CHECKSUM_SIZE], content[_CHECKSUM_SIZE:]
        if path and hashlib.sha256(payload).digest() == checksum:
            with contextlib.suppress(OSError):  # The directory may be read-only.
                os.utime(path)
            return pickle.loads(payload)
    return None


def _evict_entries(directory: Path) -> None:
    """Delete the least recently used entries past `MAX_DIRECTORY_BYTES`."""
    entries = [(path.stat(), path) for path in directory.glob(f"*_{'[0-9a-f]' * 20}.nbc")]
    total_bytes = 0
    for status, path in sorted(entries, key=lambda entry: -entry[0].st_mtime_ns):
        if (total_bytes := total_bytes + status.st_size) > MAX_DIRECTORY_BYTES:
            path.unlink()


def save_entry(path: Path, entry: Any) -> None:
    """Write `entry` to `path`. If that fails, the next process compiles again."""
    payload = serialize.dumps(entry)
    with contextlib.suppress(OSError):
        with storage.atomic_write(path) as temporary_path:
            temporary_path.write_bytes(hashlib.sha256(payload).digest() + payload)
        _evict_entries(path.parent)
