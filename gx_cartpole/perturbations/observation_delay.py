"""The keyword `observation_delay`: the number of steps until a policy gets a measurement."""

import itertools
from typing import Any

from ..math import Number, Numbers, where
from .action_delay import ActionDelay, get_max_delay
from .base import Perturbation, Stage, Step
from .distributions import Uniform


class ObservationDelay(ActionDelay):
    """Its state has a row per past step, the latest first: a 1, and then that step's observation.

    Until the delay has passed, a policy gets the episode's first observation.
    """

    name, stage = "observation_delay", Stage.OBSERVATION

    @classmethod
    def create(cls, value: int | Uniform, observation_size: int) -> Perturbation:
        row_count = 1 << (get_max_delay(value) - 1).bit_length()
        return cls(state_size=row_count * (1 + observation_size), row_size=1 + observation_size)

    def apply(self, signal: Any, step: Step) -> tuple[Number, Numbers]:
        delayed = signal
        rows = itertools.batched(step.state, self.row_size, strict=True)
        for age, (is_filled, *past) in enumerate(rows, 1):
            is_due = (step.parameters[0] >= age) & (is_filled > 0)
            delayed = [where(is_due, *pair) for pair in zip(past, delayed, strict=True)]
        return delayed, [1.0, *signal, *step.state[: -self.row_size]]
