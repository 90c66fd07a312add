"""A linear regulator on the estimate of a Kalman filter."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from ..math import Number, Numbers, clip, fma, where
from ..perturbations.motor_lag import LagFractions, step_lag
from .controller import Controller


def _add_products(total: Number, factors: Sequence[Number], values: Numbers) -> Number:
    for factor, value in zip(factors, values, strict=True):
        total = fma(factor, value, total)
    return total


@dataclass(frozen=True)
class Lqg(Controller):
    """The controller that `gx.design_lqg` returns. Its forces are in units of the action.

    The memory is the predicted state, the motor's force, the pending actions from the latest to the
    oldest, the integral term if there is one, and the filter's status. That is 0 before the first
    step, 2 after an innovation within `jump_limits` if there are any, and otherwise 1.

    Attributes:
        state_matrix: A, which maps the unscaled state to the next one.
        input_vector: B, which adds the step's mean force to that.
        output_matrix: C, which maps the state to the observation.
        output_offset: The observation of the zero state.
        filter_gain: The steady-state Kalman gain, which corrects the state by the innovation.
        first_filter_gain: The gain of the first step, at which the state is unknown.
        regulator_gain: K. The action is −K times the estimate, the force and the pending actions.
        lag_fraction: How far the motor's force moves towards its command in one step.
        is_discrete: Whether the env applies only the action's sign.
        mean_lag_fraction: How far the motor's force has moved on average over the step.
        integral_gain: A gain per entry of the observation, or none without integral action. Each
            step adds their product with the observation's deviation to the integral term, which
            is subtracted from the next action.
        jump_limits: For each entry of the observation, the largest innovation that the plant can
            cause, or None if the entry has no reference. A sudden larger one is a step of the
            reference, which moves the estimate as in the first step and implies no velocity.
        integral_jump_gain: A gain per entry of the observation, by which such a step and the first
            observation change the integral term. It is empty without `integral_gain`.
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
    integral_gain: tuple[float, ...] = ()
    jump_limits: tuple[float | None, ...] = ()
    integral_jump_gain: tuple[float, ...] = ()

    @property
    def n_inputs(self) -> int:
        return len(self.output_offset)

    @property
    def memory_size(self) -> int:
        return len(self.regulator_gain) + bool(self.integral_gain) + 1

    def compute_action(self, observation: Numbers, memory: Numbers) -> tuple[Number, Numbers]:
        size, model_size = len(self.state_matrix), len(self.regulator_gain)
        predicted, (force, *pending) = memory[:size], memory[size:model_size]
        *integral, status = memory[model_size:]
        rows = zip(observation, self.output_offset, self.output_matrix, strict=True)
        innovation = [x - _add_products(offset, row, predicted) for x, offset, row in rows]
        is_tracked, next_status = [status > 0] * len(innovation), 2.0 if self.jump_limits else 1.0
        for index, limit in enumerate(self.jump_limits):
            if limit is not None:
                # Large innovations in a row come from a wrong velocity, which they must correct.
                is_large = abs(innovation[index]) > limit
                is_tracked[index] = (status > 0) & ~(is_large & (status > 1))
                next_status = where(is_large | (status == 0), 1.0, next_status)
        estimate = [
            _add_products(x, list(map(where, is_tracked, *gains, strict=True)), innovation)
            for x, *gains in zip(predicted, self.filter_gain, self.first_filter_gain, strict=True)
        ]
        initial = integral[0] if integral else 0.0
        if self.integral_jump_gain:
            jumps = [where(flag, 0.0, x) for flag, x in zip(is_tracked, innovation, strict=True)]
            initial = _add_products(initial, self.integral_jump_gain, jumps)
        demand = -_add_products(initial, self.regulator_gain, [*estimate, force, *pending])
        action = clip(demand, -1.0, 1.0)
        if integral:
            # A constant force biases the estimate, so the integral reads the observation itself.
            deviations = [x - y for x, y in zip(observation, self.output_offset, strict=True)]
            total = _add_products(initial, self.integral_gain, deviations)
            # The integral pauses while the action saturates, so that it does not wind up.
            integral = [where(abs(demand) <= 1.0, total, initial)]
        # The filter must follow the action that the plant gets.
        *pending, command = where(action < 0, -1.0, 1.0) if self.is_discrete else action, *pending
        lag = LagFractions(self.mean_lag_fraction, self.lag_fraction)
        mean_force, force = step_lag(force, command, lag)
        model = zip(self.input_vector, self.state_matrix, strict=True)
        predicted = [_add_products(gain * mean_force, row, estimate) for gain, row in model]
        return action, [*predicted, force, *pending, *integral, next_status]
