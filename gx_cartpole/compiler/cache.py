"""Compiled kernels on disk, with a checksum. Numba would execute corrupt machine code."""

import contextlib
import hashlib
import pickle
from pathlib import Path
from typing import Any

from numba.core import caching, serialize

from ..utils import storage

_CHECKSUM_SIZE = hashlib.sha256().digest_size


class _ChecksummedFile:
    """Replaces Numba's index and data files. The path identifies the kernel, so keys are unused."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def load(self, key: Any) -> Any:
        try:
            content = self._path.read_bytes()
        except OSError:
            return None
        checksum, payload = content[:_CHECKSUM_SIZE], content[_CHECKSUM_SIZE:]
        return pickle.loads(payload) if hashlib.sha256(payload).digest() == checksum else None

    def save(self, key: Any, kernel: Any) -> None:
        payload = serialize.dumps(kernel)
        with storage.atomic_write(self._path) as temporary_path:
            temporary_path.write_bytes(hashlib.sha256(payload).digest() + payload)


class KernelCache(caching.FunctionCache):
    """The cache of a function whose `__qualname__` is unique to its sources and signature."""

    def __init__(self, function: Any) -> None:
        super().__init__(function)
        self.path = Path(self.cache_path, f"{self._impl.filename_base}.nbc")
        self._cache_file = _ChecksummedFile(self.path)

    def _index_key(self, signature: Any, codegen: Any) -> None:
        """Numba would pickle the closure, which may hold a user's class."""

    def save_overload(self, signature: Any, compile_result: Any) -> None:
        with contextlib.suppress(OSError):  # On a full disk, the next process compiles again.
            super().save_overload(signature, compile_result)
