"""This module reads what an env declares about its motor and its sensors."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from ..perturbations.distributions import Normal, Uniform
from ..tasks.compiled import CompiledTask
from ..utils.validation import FloatArray

_SUPPORTED_PERTURBATIONS = (
    *("action_delay", "motor_time_constant", "force_noise", "impulses"),
    *("observation_noise", "observation_resolution"),
)


def validate_perturbations(task: CompiledTask) -> None:
    """Refuse a perturbation that planning does not account for, since a model would be wrong."""
    for perturbation in task.perturbations:
        if perturbation.name not in _SUPPORTED_PERTURBATIONS:
            raise ValueError(f"planning does not support the env keyword {perturbation.name}")


def get_keyword(
    task: CompiledTask | None, name: str, draws: Mapping[str, Any] = frozendict()
) -> Any:
    """Return a perturbation's value in `draws`, or else its mean. An unknown task has none."""
    value = draws.get(name, task.keywords[name]) if task else 0
    return value.mean if isinstance(value, Uniform | Normal) else value


def compute_lag_decay(task: CompiledTask | None, draws: Mapping[str, Any] = frozendict()) -> float:
    """Return the fraction of the gap between the command and the force that outlasts a step."""
    time_constant = get_keyword(task, "motor_time_constant", draws)
    return math.exp(-task.step_seconds / time_constant) if task and time_constant else 0.0


def has_sensor_error(task: CompiledTask | None) -> bool:
    names = "observation_noise", "observation_resolution"
    return any(np.any(get_keyword(task, name)) for name in names)


def compute_sensor_deviations(task: CompiledTask | None, scale: FloatArray) -> FloatArray:
    """Return the standard deviation of the error of each entry of an observation times `scale`."""
    if task is None:
        return np.zeros(len(scale))
    resolution = np.divide(task.observation_resolution, task.get_observation_scale() or 1.0)
    # A rounding error is uniform over one step of the encoder.
    return np.hypot(task.observation_noise, resolution / math.sqrt(12)) * np.abs(scale)
