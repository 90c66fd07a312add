"""The traced step of a controller is interpreted, until compiling it would have been faster."""

import functools
import hashlib
from collections import Counter
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from ..compiler.ir import Memory, Value
from ..compiler.layouts import Layout
from ..compiler.lowering import store
from ..compiler.tracing import Operations, Trace, run_operations
from ..math import broadcast_like, float_to_bits
from ..utils.validation import IntArray
from .computation import Computation, PolicyKernel, Program
from .interpreter import SharedCodeKernel, encode_trace

# A longer trace would take LLVM several seconds, during which Ctrl-C has to wait.
_MAX_COMPILED_OPERATIONS = 2000


@functools.lru_cache(maxsize=256)
def _get_interpreted_seconds(operations: Operations) -> Counter[Hashable]:
    """Return the time spent on these operations, by the kernel that would replace it."""
    return Counter()


@dataclass(frozen=True)
class _LazyInputs:
    """An input is loaded at its first use, since loading all weights first would spill them."""

    load: Callable[[int], Value]

    def __getitem__(self, index: int) -> Value:
        return self.load(index)


@dataclass(frozen=True)
class _CompiledKernel:
    """Constants are a part of the program's code, so other values need no other kernel."""

    digest: str
    step: TracedStep = field(compare=False, repr=False)

    def emit_step(self, lanes: int, code: Memory, memory: Memory) -> Value:
        step = self.step
        offsets = [*step.variable_indices, *step.weight_offsets]
        inputs: Any = _LazyInputs(lambda index: memory.load(offsets[index] * lanes, lanes))
        constants: Any = _LazyInputs(lambda index: code.load(1 + index))
        outputs = run_operations(step.trace.operations, constants, inputs)
        action, *next_state = (broadcast_like(x, memory.make_zeros(lanes)) for x in outputs)
        memory.store(step.output_index * lanes, action)
        store(memory, float_to_bits(code.load(0)) * lanes, lanes, next_state)
        return action


@dataclass(eq=False)
class TracedStep(Computation):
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
    def variable_indices(self) -> list[int]:
        """Return the activation indices of the trace's inputs other than the weights."""
        return [*range(self.n_inputs), *self.state_indices]

    @property
    def weight_offsets(self) -> range:
        return range(self.output_index + 1, self.output_index + 1 + self.n_weights)

    def _compute_digest(self, content: Any) -> str:
        sizes = self.n_inputs, self.recurrent_size, self.n_weights
        return hashlib.sha256(repr((*sizes, content)).encode()).hexdigest()

    @functools.cached_property
    def digest(self) -> str:
        return self._compute_digest(self.trace)

    @property
    def kernel_features(self) -> PolicyKernel:
        return SharedCodeKernel()

    def _create_program(self, code: IntArray, result_count: int) -> Program:
        offsets = np.array(self.weight_offsets, np.int64)
        layout = Layout(
            activations=self.output_index + 1,
            weights=self.n_weights,
            discarded_state=self.recurrent_size,
            results=result_count,
        )
        return Program(code, offsets, np.arange(self.n_weights), layout)

    @property
    def _state_target(self) -> int:
        return self.state_indices.start if self.updates_state else self.weight_offsets.stop

    @functools.cached_property
    def _program(self) -> Program:
        inputs = [*self.variable_indices, *self.weight_offsets]
        first_result = self.weight_offsets.stop + self.recurrent_size
        code = encode_trace(self.trace, inputs, (), first_result, self._state_target)
        return self._create_program(np.append(self.output_index, code), int(code[0]))

    def get_program(self, lanes: int) -> Program:
        return self._program

    def get_definition(self) -> tuple[Any, ...]:
        return (self.digest,)

    def remove_state_updates(self) -> Self:
        return replace(self, updates_state=False)

    def count_operations(self, lanes: int) -> int:
        return 4 * len(self.trace.operations)

    @functools.cached_property
    def _interpreted_seconds(self) -> Counter[Hashable]:
        return _get_interpreted_seconds(self.trace.operations)

    @functools.cached_property
    def _compiled(self) -> _CompiledStep:
        return _CompiledStep(*self.__reduce__()[1])

    def select_form(self, kernel_key: Hashable, seconds: float) -> Computation:
        count = len(self.trace.operations)
        self._interpreted_seconds[kernel_key] += seconds  # type: ignore[assignment]
        is_hot = self._interpreted_seconds[kernel_key] > estimate_compile_seconds(count)
        return self._compiled if is_hot and count <= _MAX_COMPILED_OPERATIONS else self

    def __reduce__(self) -> tuple[Any, ...]:
        """Leave out the cached forms, which refer back to this one."""
        sizes = self.n_inputs, self.recurrent_size, self.n_weights
        return TracedStep, (*sizes, self.trace, self.updates_state)


def estimate_compile_seconds(operation_count: int) -> float:
    return 0.15 + 1e-6 * operation_count**2


class _CompiledStep(TracedStep):
    """Its kernel is straight-line code."""

    @functools.cached_property
    def kernel_features(self) -> PolicyKernel:
        return _CompiledKernel(self._compute_digest(self.trace.operations), self)

    @functools.cached_property
    def _program(self) -> Program:
        """The code is the offset at which the next state is stored, then the constants' bits."""
        constants = np.array(self.trace.constants, float).view(np.int64)
        return self._create_program(np.append(self._state_target, constants), 0)

    def count_operations(self, lanes: int) -> int:
        return len(self.trace.operations)

    def select_form(self, kernel_key: Hashable, seconds: float) -> Computation:
        return self
