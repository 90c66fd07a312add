"""A computation is one step of a policy, in the form that the kernels run.

`Wiring` and `TracedStep` implement it. A lane's memory begins with the same *activations* for both:
the inputs, a bias input, and the recurrent state.
"""

from abc import ABC, abstractmethod
from collections.abc import Hashable
from typing import Any, NamedTuple, Protocol, Self

from ..compiler.ir import Memory, Value
from ..compiler.jit import allocate_aligned_zeros
from ..compiler.layouts import Layout
from ..utils.validation import FloatArray, IntArray


class PolicyKernel(Hashable, Protocol):
    """Kernels are specialized for this hashable record, and cached by its `repr`."""

    def emit_step(self, lanes: int, code: Memory, memory: Memory) -> Value:
        """Return the action for the inputs in `memory`, and update the recurrent state there."""


class Program(NamedTuple):
    """A program is a computation encoded for the compiled forward pass at one lane count.

    Attributes:
        code: The integers that the forward pass interprets.
        weight_offsets: The offset in a lane's memory of each use of a weight.
        weight_indices: The index into the network's weights of each such use.
        memory_layout: The ranges of one lane's memory.
    """

    code: IntArray
    weight_offsets: IntArray
    weight_indices: IntArray
    memory_layout: Layout


class Runnable(ABC):
    """Kernels need only this of a policy's step."""

    n_inputs: int
    recurrent_size: int
    bias_input: float

    @property
    def state_indices(self) -> range:
        """Return the activation indices of the recurrent state, which the first unit follows."""
        return range(self.n_inputs + 1, int(self.n_inputs + 1 + self.recurrent_size))

    @property
    @abstractmethod
    def kernel_features(self) -> PolicyKernel:
        """Return all that a kernel must be specialized for."""

    @abstractmethod
    def get_program(self, lanes: int) -> Program:
        """Return the computation encoded for a kernel with `lanes` lanes."""

    def select_form(self, kernel_key: Hashable, seconds: float) -> Runnable:
        """Return the fastest equal computation, now that this one has run for `seconds` more."""
        return self

    def count_operations(self, lanes: int) -> int:
        """Return an estimate of the arithmetic operations in one step."""
        return self.get_program(lanes).memory_layout.size

    def bind_weights(self, weights: FloatArray, lanes: int) -> tuple[PolicyKernel, FloatArray]:
        """Return the kernel and the memory of a forward pass with `weights` in all `lanes`."""
        program = self.get_program(lanes)
        memory = allocate_aligned_zeros(program.memory_layout.size * lanes)
        columns = memory.reshape(-1, lanes)
        columns[program.weight_offsets] = weights[program.weight_indices, None]
        columns[self.n_inputs] = self.bias_input
        return self.kernel_features, memory


class Computation(Runnable):
    @abstractmethod
    def get_definition(self) -> tuple[Any, ...]:
        """Return all that determines the computed function, as plain data."""

    @abstractmethod
    def remove_state_updates(self) -> Self:
        """Return a computation that leaves the recurrent state as the step read it."""
