"""The keyword `motor_time_constant`: a first-order lag between the command and the force."""

import math
from typing import Any, NamedTuple

from ..math import Number, Numbers, fma, tanh, where
from ..utils.validation import validate_number
from .base import Perturbation, Stage, Step
from .distributions import Normal, Uniform


class LagFractions(NamedTuple):
    """The fractions of the way from the motor's force to its command that one step covers."""

    mean: Number  # on average over the step
    final: Number  # at the step's end


NO_LAG = LagFractions(1.0, 1.0)


def compute_lag_fractions(time_constant: Number, step_seconds: Number) -> LagFractions:
    """Solve Ḟ = (command − F) / `time_constant` over a step. `time_constant` must be above 0."""
    ratio = step_seconds / time_constant
    # 1 − exp(−ratio) would cancel for a long time constant, and the mean divides it by `ratio`.
    half_tanh = tanh(0.5 * ratio)
    final = 2.0 * half_tanh / (1.0 + half_tanh)
    return LagFractions(1.0 - final / ratio, final)


def step_lag(force: Number, command: Number, lag: LagFractions) -> tuple[Number, Number]:
    """Return the mean force, which the step applies, and the motor's force at the step's end."""
    difference = command - force
    return fma(lag.mean, difference, force), fma(lag.final, difference, force)


class MotorLag(Perturbation):
    """The state is the motor's force at the end of the last step."""

    name, stage, limits = "motor_time_constant", Stage.ACTUATOR, (0.0, math.inf)
    state_source = "force"

    @classmethod
    def validate(cls, value: Any, observation_size: int) -> Any:
        is_random = isinstance(value, Uniform | Normal)
        return value if is_random else validate_number("motor_time_constant", value, 0)

    @classmethod
    def create(cls, value: Any, observation_size: int) -> Perturbation:
        return cls(state_size=1)

    def apply(self, signal: Number, step: Step) -> tuple[Number, Numbers]:
        (time_constant,), (previous,) = step.parameters, step.state
        has_lag = time_constant > 0
        lag = compute_lag_fractions(where(has_lag, time_constant, 1.0), step.task.step_seconds)
        mean_force, force = (where(has_lag, x, signal) for x in step_lag(previous, signal, lag))
        return mean_force, [force]
