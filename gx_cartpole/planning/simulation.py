"""This module compiles a model's step, and the cost of plans on it.

The simulated state is the plant's state with its unnamed entries, and then the motor's force at the
end of the last step.
"""

import functools
import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from ..compiler.fingerprints import Static
from ..compiler.ir import Memory, Value, Values
from ..compiler.jit import get_entry_point, kernel, make_input_type, make_output_type
from ..compiler.layouts import Layout
from ..compiler.lowering import Width, intrinsic, load, store
from ..compiler.tracing import Operations, run_operations
from ..math import Numbers, clip, fma, maximum, where
from ..utils.validation import FloatArray

# The number of plans is padded to a multiple of this, which each model's `lanes` divides.
MAX_LANES = 32
# The cost per step and metre beyond the track, so large that a plan within it is always preferred.
_OVERRUN_COST = 1e6


class ModelStep(Static, ABC):
    """The step for which a model's kernels are specialized. Its numbers are data to them."""

    lanes: ClassVar[int]
    state_size: int  # without the motor's force

    @property
    def is_cached(self) -> bool:
        """Return whether the fingerprint identifies the step in another process too."""
        return True

    @abstractmethod
    def step_state(self, parameters: Memory, state: Values, action: Value) -> Values:
        """Return the simulated state after one step."""


class Simulator(NamedTuple):
    """A simulator is a model in the form that kernels take."""

    step: ModelStep
    parameters: FloatArray
    start: FloatArray  # the simulated state before an episode's first measurement

    def step_states(self, states: FloatArray, actions: FloatArray) -> FloatArray:
        """Step each of `states` with its action."""
        next_states = np.empty(states.shape)
        _compile_step(self.step)(
            self.parameters, states.ravel(), actions.ravel(), next_states.ravel()
        )
        return next_states


@dataclass(frozen=True)
class PlanCost(Static):
    """The operations of the cost of a step, and of the cost of a plan's last state."""

    state_size: int  # of the named entries
    reference_index: int | None  # of the simulated entry from which the first one counts
    step_operations: Operations
    terminal_operations: Operations

    def select_entries(self, state: Numbers) -> Numbers:
        """Return what the costs and the feedback read: the named entries, and the motor's force."""
        first = state[0] if self.reference_index is None else state[0] - state[self.reference_index]
        return [first, *state[1 : self.state_size], state[-1]]

    @functools.cached_property
    def layout(self) -> Layout:
        """The kernel's parameters. The feedback is `gain` @ the selected entries + `bias`."""
        step_count, terminal_count = (
            sum(name == "constant" for name, *_ in operations)
            for operations in (self.step_operations, self.terminal_operations)
        )
        return Layout(
            gain=self.state_size + 1,
            bias=1,
            track_limit=1,
            step_constants=step_count,
            terminal_constants=terminal_count,
        )

    def load_parameters(self, parameters: Memory, name: str) -> Values:
        return [parameters.load(i) for i in range(self.layout.size)[self.layout[name]]]


@intrinsic
def _load_state(model: ModelStep, width: Width, states: Memory, row: Value) -> tuple[Values, Value]:
    """Return a row of `states` in each lane, and a cost of zero."""
    size = model.state_size + 1
    state = [states.load(row * size + i).broadcast(width.lanes) for i in range(size)]
    return state, states.make_zeros(width.lanes)


@intrinsic
def _step_state(model: ModelStep, parameters: Memory, state: Values, action: Value) -> Values:
    return model.step_state(parameters, state, action)


@intrinsic
def _compute_action(costs: PlanCost, parameters: Memory, state: Values, offset: Value) -> Value:
    action = offset + costs.load_parameters(parameters, "bias")[0]
    gains = costs.load_parameters(parameters, "gain")
    for gain, value in zip(gains, costs.select_entries(state), strict=True):
        action = fma(gain, value, action)
    return clip(action, -1.0, 1.0)


@intrinsic
def _add_step_cost(
    costs: PlanCost, parameters: Memory, state: Values, action: Value, total: Value
) -> Value:
    constants = costs.load_parameters(parameters, "step_constants")
    cost = run_operations(
        costs.step_operations, constants, [*costs.select_entries(state)[:-1], action]
    )
    overrun = maximum(abs(state[0]) - costs.load_parameters(parameters, "track_limit")[0], 0.0)
    return fma(overrun, _OVERRUN_COST, total + cost)


@intrinsic
def _add_terminal_cost(costs: PlanCost, parameters: Memory, state: Values, total: Value) -> Value:
    constants = costs.load_parameters(parameters, "terminal_constants")
    total = total + run_operations(
        costs.terminal_operations, constants, costs.select_entries(state)
    )
    return where(total == total, total, math.inf)  # A diverged plan must rank last.


@functools.lru_cache(maxsize=32)
def _compile_step(model: ModelStep) -> Callable[..., None]:
    width, vector = Width(1), make_input_type(float)

    @kernel(
        *(vector, vector, vector, make_output_type(float)),
        cache=model.is_cached,
        optimizes_loops=False,
    )
    def step_states(parameters: Any, states: Any, actions: Any, next_states: Any) -> None:
        for row in range(len(actions)):
            state = _load_state(model, width, states, row)[0]
            state = _step_state(model, parameters, state, actions[row])
            store(next_states, row * len(state), 1, state)

    return get_entry_point(step_states)


@functools.lru_cache(maxsize=32)
def compile_cost_kernel(model: ModelStep, costs: PlanCost) -> Callable[..., None]:
    lanes, width, vector = model.lanes, Width(model.lanes), make_input_type(float)
    types = make_input_type(float, 2), make_input_type(float, 3), make_output_type(float, 2)

    @kernel(vector, vector, *types, cache=model.is_cached, nogil=True, optimizes_loops=False)
    def compute_costs(
        model_parameters: Any, parameters: Any, starts: Any, offsets: Any, totals: Any
    ) -> None:
        """Fill `totals`, by episode and plan. `offsets` is by episode, step and plan."""
        episode_count, step_count, plan_count = offsets.shape
        for row in range(episode_count):
            for first in range(0, plan_count, lanes):
                state, total = _load_state(model, width, starts, row)
                for step in range(step_count):
                    offset = load(width, offsets, (row * step_count + step) * plan_count + first)
                    action = _compute_action(costs, parameters, state, offset)
                    state = _step_state(model, model_parameters, state, action)
                    total = _add_step_cost(costs, parameters, state, action, total)
                total = _add_terminal_cost(costs, parameters, state, total)
                store(totals, row * plan_count + first, 0, (total,))

    return get_entry_point(compute_costs)
