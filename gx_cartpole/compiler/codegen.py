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
    """This library is optimized once, and its loops are neither unrolled nor vectorized.

    Numba's is optimized three times. That gains nothing for explicit vectors and short loops.
    """

    def __init__(self) -> None:
        super().__init__(cpu_target.target_context.codegen(), "gx_cartpole")
        self.enable_object_caching()

    def _optimize_functions(self, module: Any) -> None:
        """Leave the functions to the module's passes."""

    def _optimize_final_module(self) -> None:
        triple, cpu_name, features = get_cpu_target()
        machine = binding.Target.from_triple(triple).create_target_machine(cpu_name, features)
        options = binding.create_pipeline_tuning_options(speed_level=2)
        options.loop_vectorization = options.loop_unrolling = False
        pass_builder = binding.create_pass_builder(machine, options)
        pass_builder.getModulePassManager().run(self._final_module, pass_builder)


class SinglePassCompiler(Compiler):
    """Numba's compiler, with a `Library` for its output."""

    def define_pipelines(self) -> list[Any]:
        self.state.library = Library()
        return super().define_pipelines()
