"""A formula is the traced step of a controller, which is compiled as straight-line code."""

import functools
import hashlib
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from ..compiler.ir import Memory, Value
from ..compiler.layouts import Layout
from ..compiler.lowering import store
from ..compiler.tracing import Trace, run_operations
from ..math import broadcast_like, float_to_bits
from .computation import Computation, Program


@dataclass(frozen=True)
class _LazyInputs:
    """An input is loaded at its first use, since loading all weights first would spill them."""

    load: Callable[[int], Value]

    def __getitem__(self, index: int) -> Value:
        return self.load(index)


@dataclass(frozen=True)
class _FormulaKernel:
    """Constants are a part of the program's code, so other values need no other kernel."""

    digest: str
    formula: Formula = field(compare=False, repr=False)

    def emit_step(self, lanes: int, code: Memory, memory: Memory) -> Value:
        formula = self.formula
        offsets = [*range(formula.n_inputs), *formula.state_indices, *formula.weight_offsets]
        inputs: Any = _LazyInputs(lambda index: memory.load(offsets[index] * lanes, lanes))
        constants: Any = _LazyInputs(lambda index: code.load(1 + index))
        outputs = run_operations(formula.trace.operations, constants, inputs)
        action, *next_state = (broadcast_like(x, memory.make_zeros(lanes)) for x in outputs)
        memory.store(formula.output_index * lanes, action)
        store(memory, float_to_bits(code.load(0)) * lanes, lanes, next_state)
        return action


@dataclass(eq=False)
class Formula(Computation):
    """The trace maps the inputs, the state and the weights to the action and the next state."""

    n_inputs: int
    recurrent_size: int
    n_weights: int
    trace: Trace
    updates_state: bool = True
    bias_input: float = 1.0  # No formula reads it.

    @property
    def output_index(self) -> int:
        """Return the activation index of the action."""
        return self.state_indices.stop

    @property
    def weight_offsets(self) -> range:
        return range(self.output_index + 1, self.output_index + 1 + self.n_weights)

    def _compute_digest(self, content: Any) -> str:
        sizes = self.n_inputs, self.recurrent_size, self.n_weights
        return hashlib.sha256(repr((*sizes, content)).encode()).hexdigest()

    @functools.cached_property
    def digest(self) -> str:
        return self._compute_digest(self.trace)

    @functools.cached_property
    def kernel_features(self) -> _FormulaKernel:
        return _FormulaKernel(self._compute_digest(self.trace.operations), self)

    @functools.cached_property
    def _program(self) -> Program:
        """The code is the offset at which the next state is stored, then the constants' bits."""
        sizes = {"activations": self.output_index + 1, "weights": self.n_weights}
        layout = Layout(**sizes, discarded_state=self.recurrent_size * (not self.updates_state))
        target = self.state_indices if self.updates_state else layout["discarded_state"]
        offsets = np.array(self.weight_offsets, np.int64)
        code = np.append(target.start, np.array(self.trace.constants, float).view(np.int64))
        return Program(code, offsets, np.arange(self.n_weights), layout)

    def get_program(self, lanes: int) -> Program:
        return self._program

    def get_definition(self) -> tuple[Any, ...]:
        return (self.digest,)

    def remove_state_updates(self) -> Self:
        return replace(self, updates_state=False)

    def count_operations(self, lanes: int) -> int:
        return len(self.trace.operations)

    def __reduce__(self) -> tuple[Any, ...]:
        """Leave out the cached kernel record, which refers back to this formula."""
        sizes = self.n_inputs, self.recurrent_size, self.n_weights
        return Formula, (*sizes, self.trace, self.updates_state)
