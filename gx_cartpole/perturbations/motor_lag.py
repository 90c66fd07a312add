"""The keyword `motor_time_constant`: a first-order lag between the command and the force."""

import math
from typing import Any

from ..math import Number, Numbers, exp, fma, where
from ..utils.validation import validate_number
from .base import Perturbation, Stage, Step
from .distributions import Normal, Uniform


def apply_lag(force: Number, command: Number, lag_fraction: Number) -> Number:
    """Return the motor's next force, which is `lag_fraction` of the way to `command`."""
    return fma(lag_fraction, command - force, force)


class MotorLag(Perturbation):
    """Its state is the force of the last step."""

    name, stage, limits = "motor_time_constant", Stage.ACTUATOR, (0.0, math.inf)
    state_source = "force"

    @staticmethod
    def validate(value: Any, observation_size: int) -> Any:
        is_random = isinstance(value, Uniform | Normal)
        return value if is_random else validate_number("motor_time_constant", value, 0)

    @classmethod
    def create(cls, value: Any, observation_size: int) -> Perturbation:
        return cls(state_size=1)

    def apply(self, signal: Number, step: Step) -> tuple[Number, Numbers]:
        (time_constant,), (previous,) = step.parameters, step.state
        has_lag = time_constant > 0
        decay = exp(-step.task.step_seconds / where(has_lag, time_constant, 1.0))
        force = where(has_lag, apply_lag(previous, signal, 1.0 - decay), signal)
        return force, [force]
