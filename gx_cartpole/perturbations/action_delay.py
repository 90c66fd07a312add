"""The keyword `action_delay`: the number of steps until an action takes effect."""

from typing import Any

from ..math import Number, Numbers, where
from ..utils.validation import validate_integer
from .base import Perturbation, Stage, Step

MAX_ACTION_DELAY = 128


class ActionDelay(Perturbation):
    """Its state is the past actions, the latest first."""

    name, stage, default = "action_delay", Stage.ACTION, 0
    is_traced = False  # The size of the state depends on it.

    @staticmethod
    def validate(value: Any, observation_size: int) -> int:
        return validate_integer("action_delay", value, 0, MAX_ACTION_DELAY)

    @classmethod
    def create(cls, value: int, observation_size: int) -> Perturbation:
        # The size is a power of two, so that few delays need kernels of their own.
        return cls(state_size=max(4, 1 << (value - 1).bit_length()))

    def apply(self, signal: Number, step: Step) -> tuple[Number, Numbers]:
        delayed = signal
        for age, past_action in enumerate(step.state, 1):
            delayed = where(step.parameters[0] == age, past_action, delayed)
        return delayed, [signal, *step.state[:-1]]
