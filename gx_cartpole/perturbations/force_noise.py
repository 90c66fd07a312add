"""The keyword `force_noise`: the standard deviation of noise on the force."""

from typing import Any

from ..math import NORMAL_LIMIT, Number, Numbers
from ..utils.validation import validate_number
from .base import MAX_NOISE, Perturbation, Stage, Step


class ForceNoise(Perturbation):
    name, stage, is_random = "force_noise", Stage.DISTURBANCE, True

    @classmethod
    def validate(cls, value: Any, observation_size: int) -> float:
        return validate_number("force_noise", value, 0, MAX_NOISE)

    def get_max_change(self, parameters: Numbers, task: Any) -> Number:
        return NORMAL_LIMIT * parameters[0]

    def apply(self, signal: Number, step: Step) -> tuple[Number, Numbers]:
        return step.add_noise(signal, step.parameters[0], 0), []
