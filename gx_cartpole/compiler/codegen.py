"""This module compiles LLVM IR with fewer passes than Numba's default pipeline has."""

import functools
from typing import Any

from llvmlite import binding
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.registry import cpu_target


@functools.cache
def get_cpu_target() -> tuple[str, ...]:
    """Return the target triple, the processor's name and its features."""
    return cpu_target.target_context.codegen().magic_tuple()


class Library(JITCodeLibrary):
    """This library is optimized once.

    Numba's is optimized three times, to remove reference counting, which kernels do not have.
    With `optimizes_loops`, LLVM unrolls and vectorizes loops, which only pays for long ones.
    """

    def __init__(self, optimizes_loops: bool) -> None:
        super().__init__(cpu_target.target_context.codegen(), "gx_cartpole")
        self.optimizes_loops = optimizes_loops
        self.enable_object_caching()

    def _optimize_functions(self, module: Any) -> None:
        """Leave the functions to the module's passes."""

    def _optimize_final_module(self) -> None:
        triple, cpu_name, features = get_cpu_target()
        machine = binding.Target.from_triple(triple).create_target_machine(cpu_name, features)
        options = binding.create_pipeline_tuning_options(3 if self.optimizes_loops else 2)
        options.loop_vectorization = options.loop_unrolling = self.optimizes_loops
        pass_builder = binding.create_pass_builder(machine, options)
        pass_builder.getModulePassManager().run(self._final_module, pass_builder)


@functools.cache
def create_compiler_class(optimizes_loops: bool) -> type:
    """Return a `pipeline_class` for Numba that compiles into a `Library`."""

    class KernelCompiler(Compiler):
        def define_pipelines(self) -> list[Any]:
            self.state.library = Library(optimizes_loops)
            return super().define_pipelines()

    return KernelCompiler
