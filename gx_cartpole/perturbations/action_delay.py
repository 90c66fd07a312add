"""The keyword `action_delay`: the number of steps until an action takes effect."""

from typing import Any

from ..math import Number, Numbers, where
from ..utils.validation import validate_integer
from .base import Perturbation, Stage, Step
from .distributions import Uniform

MAX_ACTION_DELAY = 128


def get_max_delay(action_delay: int | Uniform) -> int:
    return int(action_delay.high) if isinstance(action_delay, Uniform) else action_delay


class ActionDelay(Perturbation):
    """Its state is the past actions, the latest first."""

    name, stage, default = "action_delay", Stage.ACTION, 0
    limits, is_integer = (0, MAX_ACTION_DELAY), True
    is_traced = False  # The size of the state depends on it.

    @classmethod
    def validate(cls, value: Any, observation_size: int) -> int | Uniform:
        if not isinstance(value, Uniform):
            return validate_integer(cls.name, value, 0, MAX_ACTION_DELAY)
        for end in (value.low, value.high):
            validate_integer(f"each end of {cls.name}", end, 0, MAX_ACTION_DELAY)
        return value

    @classmethod
    def create(cls, value: int | Uniform, observation_size: int) -> Perturbation:
        # The size is a power of two, so that few delays need kernels of their own.
        return cls(state_size=max(4, 1 << (get_max_delay(value) - 1).bit_length()))

    def apply(self, signal: Number, step: Step) -> tuple[Number, Numbers]:
        delayed = signal
        for age, past_action in enumerate(step.state, 1):
            delayed = where(step.parameters[0] == age, past_action, delayed)
        return delayed, [signal, *step.state[:-1]]
