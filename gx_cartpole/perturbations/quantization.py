"""The keyword `observation_resolution`: the step of an encoder, in physical units."""

from typing import Any

import numpy as np

from ..math import Number, Numbers, floor, where
from ..utils.validation import FloatArray, validate_per_entry
from .base import MAX_NOISE, Perturbation, Stage, Step

# A smaller step could overflow the count of steps in float32.
_MIN_RESOLUTION = 1e-15


def _round_entry(value: Number, resolution: Number, scale: Number) -> Number:
    is_quantized = resolution > 0
    count = floor(value * scale / where(is_quantized, resolution, 1.0) + 0.5)
    return where(is_quantized, count * resolution / scale, value)


class Quantization(Perturbation):
    name, stage = "observation_resolution", Stage.OBSERVATION

    @classmethod
    def validate(cls, value: Any, observation_size: int) -> float | tuple[float, ...]:
        """Store equal entries as one float."""
        steps = validate_per_entry("observation_resolution", value, observation_size, 0, MAX_NOISE)
        if any(0 < x < _MIN_RESOLUTION for x in steps):
            raise ValueError(
                f"observation_resolution must be 0 or at least {_MIN_RESOLUTION:g}, not {value}"
            )
        return steps if len(set(steps)) > 1 else steps[0]

    @classmethod
    def create(cls, value: Any, observation_size: int) -> Perturbation:
        return cls(parameter_count=observation_size)

    def validate_for_task(self, task: Any) -> None:
        if task.get_observation_scale() is None and not task._observes_state_entries():
            raise ValueError(
                f"observation_resolution is in physical units, so {type(task).__name__} must "
                "define get_observation_scale, with 1.0 for an entry that is not scaled"
            )

    def get_max_change(self, parameters: Numbers, task: Any) -> FloatArray:
        return np.array(parameters) / 2 / (task.get_observation_scale() or 1.0)

    def apply(self, signal: Numbers, step: Step) -> tuple[Numbers, Numbers]:
        scales = step.task.get_observation_scale() or [1.0] * len(signal)
        return list(map(_round_entry, signal, step.parameters, scales, strict=True)), []
