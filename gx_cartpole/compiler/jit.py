"""This module compiles kernels on first use, or loads them from the cache."""

import functools
import logging
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core.compiler import Compiler, CompileResult
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target

from ..utils.isolation import defer_interrupts
from ..utils.validation import FloatArray
from .cache import compute_variant_name, find_cache_path, load_entry, save_entry
from .codegen import Library, SinglePassCompiler, get_cpu_target
from .ir import FLOAT64, INT64, Memory, Value

if numba.config.DISABLE_JIT:
    raise ImportError(
        "gx-cartpole's kernels exist only as compiled code; unset NUMBA_DISABLE_JIT to use it"
    )

# Kernels allocate nothing, so they run without Numba's reference counting.
_jit = functools.partial(numba.njit, error_model="numpy", _nrt=False, no_cfunc_wrapper=True)

inline_function = _jit(forceinline=True, no_cpython_wrapper=True, pipeline_class=SinglePassCompiler)
# Compiled once, however many calls a kernel has.
shared_function = _jit(no_cpython_wrapper=True, pipeline_class=SinglePassCompiler)


@functools.cache
def get_register_lanes() -> int:
    """Return the number of float64 lanes in a vector register."""
    return 8 if "+avx512f" in get_cpu_target()[2] else 4


def make_input_type(dtype: Any, ndim: int = 1) -> Any:
    """Return the Numba type of an array argument that a kernel only reads."""
    return make_output_type(dtype, ndim).copy(readonly=True)


def make_output_type(dtype: Any, ndim: int = 1) -> Any:
    return numba.types.Array(numba.from_dtype(np.dtype(dtype)), ndim, "C")


@inline_function
def find_aligned_index(array: FloatArray) -> Any:
    """Return the index, up to 7, at which a cache line begins. Aligned loads are faster."""
    return -np.int64(array.ctypes.data // 8) % 8


def allocate_aligned_zeros(size: int) -> FloatArray:
    zeros = np.zeros(size + 7)
    return zeros[find_aligned_index.py_func(zeros) :][:size]


@functools.cache
def _log_compilation_once() -> None:
    logging.getLogger("gx_cartpole").warning("gx-cartpole: compiling for this machine (first use)")


def get_entry_point(dispatcher: Any) -> Callable[..., Any]:
    """Return a kernel without its argument type check, which costs more than a small kernel."""
    return dispatcher.get_overload(*dispatcher.signatures)


def kernel(
    *arguments: Any, cache: bool = True, nogil: bool = False, optimizes_loops: bool = True
) -> Callable[[Callable[..., Any]], Any]:
    """Compile a function now, for the types `arguments` and the records that it closes over.

    Without `optimizes_loops` it compiles faster, but no loop is unrolled or vectorized.
    """

    def compile_function(function: Callable[..., Any]) -> Any:
        # Numba derives symbols from the name, and those of cached variants must not collide.
        function.__qualname__ = name = compute_variant_name(function, arguments)
        path = find_cache_path(function, name) if cache else None
        compiler = Compiler if optimizes_loops else SinglePassCompiler
        dispatcher = _jit(function, nogil=nogil, pipeline_class=compiler)
        # LLVM calls back into Python, where a KeyboardInterrupt is lost or corrupts the kernel.
        with defer_interrupts(), global_compiler_lock:
            # Unlike Numba's cache, this does not import Numba's implementations of NumPy.
            if entry := load_entry(path):
                dispatcher.add_overload(CompileResult._rebuild(cpu_target.target_context, *entry))
            else:
                _log_compilation_once()
                dispatcher.compile(arguments)
                if path:
                    save_entry(path, dispatcher.overloads[arguments]._reduce())
        dispatcher.disable_compile()
        return dispatcher

    return compile_function


def compile_callback(
    function: Callable[..., Value], array_count: int, is_cached_only: bool = False
) -> int | None:
    """Compile an intrinsic without Numba's front end, and return its address for `call_address`.

    `function` takes `array_count` arrays and then integers, and returns an integer. With
    `is_cached_only`, the result is None unless the code is in the cache.
    """
    path = find_cache_path(function, name := compute_variant_name(function, ()))
    with defer_interrupts(), global_compiler_lock:
        if entry := load_entry(path):
            library = cpu_target.target_context.codegen().unserialize_library(entry)
        elif is_cached_only:
            return None
        else:
            _log_compilation_once()
            library = Library()
            types = [FLOAT64.as_pointer()] * array_count
            types += [INT64] * (function.__code__.co_argcount - array_count)
            module = library.create_ir_module(name)
            code = ir.Function(module, ir.FunctionType(INT64, types), name)
            builder = ir.IRBuilder(code.append_basic_block())
            arguments = [(Value if x.type == INT64 else Memory)(builder, x) for x in code.args]
            builder.ret(function(*arguments).code)
            library.add_ir_module(module)
            library.finalize()
            if path:
                save_entry(path, library.serialize_using_object_code())
        return library.get_pointer_to_function(name)
