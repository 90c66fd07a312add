"""A linear regulator on the estimate of a Kalman filter."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from ..math import Number, Numbers, clip, fma, where
from ..perturbations.motor_lag import apply_lag
from .controller import Controller


def _add_products(total: Number, factors: Sequence[Number], values: Numbers) -> Number:
    for factor, value in zip(factors, values, strict=True):
        total = fma(factor, value, total)
    return total


@dataclass(frozen=True)
class Lqg(Controller):
    """This is the result of `gx.design_lqg`. Forces are in units of the action.

    Its memory is the predicted state, the motor's last force, the pending actions from the latest
    to the oldest, and a flag that is 1 after the first step.

    Attributes:
        state_matrix: A, which maps the unscaled state to the next one.
        input_vector: B, which adds the motor's force to that.
        output_matrix: C, which maps the state to the observation.
        output_offset: The observation of the zero state.
        filter_gain: The steady-state Kalman gain, which corrects the state by the innovation.
        first_filter_gain: The gain of the first step, at which the state is unknown.
        regulator_gain: K. The action is −K times the estimate, the force and the pending actions.
        lag_fraction: How far the motor's force moves towards its command in one step.
        is_discrete: Whether the env applies only the action's sign.
        mean_lag_fraction: How far the motor's force has moved on average over the step.
    """

    kind: ClassVar[str] = "lqg"

    state_matrix: tuple[tuple[float, ...], ...]
    input_vector: tuple[float, ...]
    output_matrix: tuple[tuple[float, ...], ...]
    output_offset: tuple[float, ...]
    filter_gain: tuple[tuple[float, ...], ...]
    first_filter_gain: tuple[tuple[float, ...], ...]
    regulator_gain: tuple[float, ...]
    lag_fraction: float = 1.0
    is_discrete: bool = False
    mean_lag_fraction: float = 1.0

    @property
    def n_inputs(self) -> int:
        return len(self.output_offset)

    @property
    def memory_size(self) -> int:
        return len(self.regulator_gain) + 1

    def compute_action(self, observation: Numbers, memory: Numbers) -> tuple[Number, Numbers]:
        size = len(self.state_matrix)
        predicted, (force, *pending, has_started) = memory[:size], memory[size:]
        rows = zip(observation, self.output_offset, self.output_matrix, strict=True)
        innovation = [x - _add_products(offset, row, predicted) for x, offset, row in rows]
        estimate = [
            _add_products(
                x, [where(has_started > 0, *pair) for pair in zip(*gains, strict=True)], innovation
            )
            for x, *gains in zip(predicted, self.filter_gain, self.first_filter_gain, strict=True)
        ]
        action = clip(
            -_add_products(0.0, self.regulator_gain, [*estimate, force, *pending]), -1.0, 1.0
        )
        # The filter must follow the action that the plant gets.
        *pending, command = where(action < 0, -1.0, 1.0) if self.is_discrete else action, *pending
        mean_force = apply_lag(force, command, self.mean_lag_fraction)
        force = apply_lag(force, command, self.lag_fraction)
        model = zip(self.input_vector, self.state_matrix, strict=True)
        predicted = [_add_products(gain * mean_force, row, estimate) for gain, row in model]
        return action, [*predicted, force, *pending, 1.0]
