"""The keyword `observation_noise`: the standard deviation of noise on the scaled observation."""

import itertools
from typing import Any

import numpy as np

from ..math import NORMAL_LIMIT, Numbers
from ..utils.validation import FloatArray, validate_per_entry
from .base import MAX_NOISE, Perturbation, Stage, Step


class ObservationNoise(Perturbation):
    name, stage, is_random = "observation_noise", Stage.OBSERVATION, True

    @classmethod
    def validate(cls, value: Any, observation_size: int) -> float | tuple[float, ...]:
        """Store equal entries as one float."""
        stds = validate_per_entry("observation_noise", value, observation_size, 0, MAX_NOISE)
        return stds if len(set(stds)) > 1 else stds[0]

    @classmethod
    def create(cls, value: Any, observation_size: int) -> Perturbation:
        return cls(parameter_count=observation_size)

    def get_max_change(self, parameters: Numbers, task: Any) -> FloatArray:
        return NORMAL_LIMIT * np.array(parameters)

    def apply(self, signal: Numbers, step: Step) -> tuple[Numbers, Numbers]:
        return list(map(step.add_noise, signal, step.parameters, itertools.count(1))), []
