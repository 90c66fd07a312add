"""Compiles kernels on first use, and caches them on disk."""

import contextlib
import functools
import hashlib
import logging
import sys
from collections.abc import Callable
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core import event
from numba.core.registry import cpu_target

from ..utils.isolation import defer_interrupts
from ..utils.validation import FloatArray
from .cache import KernelCache
from .fingerprints import SOURCE_DIGEST_AT_IMPORT, Static, compute_source_digest

if numba.config.DISABLE_JIT:
    raise ImportError(
        "gx-cartpole's kernels exist only as compiled code; unset NUMBA_DISABLE_JIT to use it"
    )

# Kernels allocate nothing, so they run without Numba's reference counting.
_OPTIONS = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
_COMPILER_VERSIONS = sys.version, numba.__version__, llvmlite.__version__

inline_function = numba.njit(forceinline=True, no_cpython_wrapper=True, **_OPTIONS)
# Compiled once, however many calls a kernel has.
shared_function = numba.njit(no_cpython_wrapper=True, **_OPTIONS)


@functools.cache
def _get_cpu_target() -> tuple[str, ...]:
    return cpu_target.target_context.codegen().magic_tuple()


@functools.cache
def get_register_lanes() -> int:
    """Lanes in a vector register. Two registers per value hide latency; more would spill."""
    return 8 if "+avx512f" in _get_cpu_target()[2] else 4


def make_input_type(dtype: Any, ndim: int = 1) -> Any:
    """The type of an array argument that a kernel only reads."""
    return make_output_type(dtype, ndim).copy(readonly=True)


def make_output_type(dtype: Any, ndim: int = 1) -> Any:
    return numba.types.Array(numba.from_dtype(np.dtype(dtype)), ndim, "C")


@inline_function
def find_aligned_index(array: FloatArray) -> Any:
    """The index, up to 7, at which a cache line begins. From there, wide loads are fastest."""
    return -np.int64(array.ctypes.data // 8) % 8


def allocate_aligned_zeros(size: int) -> FloatArray:
    zeros = np.zeros(size + 7)
    return zeros[find_aligned_index.py_func(zeros) :][:size]


@functools.cache
def _log_compilation_once() -> None:
    logging.getLogger("gx_cartpole").warning("gx-cartpole: compiling for this machine (first use)")


class _CompilationListener(event.Listener):
    def on_start(self, _: Any) -> None:
        _log_compilation_once()

    def on_end(self, _: Any) -> None:
        pass


def get_entry_point(dispatcher: Any) -> Callable[..., Any]:
    """A kernel without its check of the argument types, which costs more than a small kernel."""
    return dispatcher.get_overload(*dispatcher.signatures)


def kernel(
    *arguments: Any, cache: bool = True, nogil: bool = False, is_cached_only: bool = False
) -> Callable[[Callable[..., Any]], Any]:
    """Compile a function now, for these argument types and the records that it closes over.

    With `is_cached_only`, the result is None unless the kernel can be loaded from the cache.
    """

    def compile_function(function: Callable[..., Any]) -> Any:
        # Numba names cache files after the function. It misses edits to other files, and two
        # processes can confuse variants that share a name. So each variant has its own name.
        constants = [cell.cell_contents for cell in function.__closure__ or ()]
        closure = [x.compute_fingerprint() if isinstance(x, Static) else x for x in constants]
        variant = repr((closure, arguments, _get_cpu_target(), _COMPILER_VERSIONS)).encode()
        digest = hashlib.sha256(SOURCE_DIGEST_AT_IMPORT + variant).hexdigest()[:20]
        function.__qualname__ = f"{function.__name__}_{digest}"
        dispatcher = numba.njit(nogil=nogil, **_OPTIONS)(function)
        # After an upgrade, a running process is a mix of old and new code.
        if cache and compute_source_digest() == SOURCE_DIGEST_AT_IMPORT:
            with contextlib.suppress(RuntimeError):  # No directory is writable.
                dispatcher._cache = KernelCache(function)
        is_cached = isinstance(dispatcher._cache, KernelCache) and dispatcher._cache.path.exists()
        if is_cached_only and not is_cached:
            return None
        # LLVM calls back into Python, where a KeyboardInterrupt is lost or corrupts the kernel.
        with defer_interrupts(), event.install_listener("numba:compile", _CompilationListener()):
            dispatcher.compile(arguments)
        dispatcher.disable_compile()
        return dispatcher

    return compile_function
