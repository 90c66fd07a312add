"""This module reads what an env declares about its motor and its sensors."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from ..perturbations.distributions import Normal, Uniform
from ..tasks.balancing import Balancing
from ..tasks.compiled import CompiledTask
from ..utils.validation import FloatArray

_SENSOR_KEYWORDS = "observation_noise", "observation_resolution"
_SUPPORTED_PERTURBATIONS = (
    *("action_delay", "motor_time_constant", "force_noise", "impulses"),
    *_SENSOR_KEYWORDS,
)


def is_observed_balancing(task: CompiledTask) -> bool:
    """Return whether `task` balances poles on a cart, and observes the scaled state."""
    is_state_observed = tuple(task.observation_names) == task.state_names
    return isinstance(task.definition, Balancing) and is_state_observed


def validate_perturbations(task: CompiledTask) -> None:
    """Refuse a perturbation that planning does not account for, since a model would be wrong."""
    for perturbation in task.perturbations:
        if perturbation.name not in _SUPPORTED_PERTURBATIONS:
            raise ValueError(f"planning does not support the env keyword {perturbation.name}")


def get_keyword(
    task: CompiledTask | None, name: str, draws: Mapping[str, Any] = frozendict()
) -> Any:
    """Return a perturbation's value in `draws`, or else its mean. It is 0 if there is none."""
    if not (task and any(x.name == name for x in task.perturbations)):
        return 0
    value = draws.get(name, task.keywords[name])
    return value.mean if isinstance(value, Uniform | Normal) else value


def compute_lag_decay(task: CompiledTask | None, draws: Mapping[str, Any] = frozendict()) -> float:
    """Return the fraction of the gap between the command and the force that outlasts a step."""
    time_constant = get_keyword(task, "motor_time_constant", draws)
    return math.exp(-task.step_seconds / time_constant) if task and time_constant else 0.0


def has_sensor_error(task: CompiledTask | None) -> bool:
    return any(np.any(get_keyword(task, name)) for name in _SENSOR_KEYWORDS)


def compute_sensor_deviations(task: CompiledTask | None, scale: FloatArray) -> FloatArray:
    """Return the standard deviation of the error of each entry of an observation times `scale`."""
    noise, resolution = (get_keyword(task, name) for name in _SENSOR_KEYWORDS)
    resolution = np.divide(resolution, (task and task.get_observation_scale()) or 1.0)
    # A rounding error is uniform over one step of the encoder.
    return np.hypot(noise, resolution / math.sqrt(12)) * np.abs(scale)
