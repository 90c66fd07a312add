"""Turns LLVM IR into machine code, with fewer passes than Numba's default pipeline has."""

import functools
from typing import Any

from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.registry import cpu_target


@functools.cache
def get_cpu_target() -> tuple[str, ...]:
    """Return the target triple, the processor's name and its features."""
    return cpu_target.target_context.codegen().magic_tuple()


class Library(JITCodeLibrary):
    """A library that is optimized once.

    Numba's is optimized three times, to remove reference counting, which kernels do not have.
    """

    def __init__(self, **pass_options: Any) -> None:
        super().__init__(cpu_target.target_context.codegen(), "gx_cartpole")
        self.pass_options = pass_options
        self.enable_object_caching()

    def _optimize_functions(self, module: Any) -> None:
        """Leave the functions to the module's passes."""

    def _optimize_final_module(self) -> None:
        pass_builder = self.codegen._pass_builder(**self.pass_options)
        pass_builder.getModulePassManager().run(self._final_module, pass_builder)


class KernelCompiler(Compiler):
    """Numba's compiler, with a `Library` for its output."""

    def define_pipelines(self) -> list[Any]:
        self.state.library = Library()
        return super().define_pipelines()
