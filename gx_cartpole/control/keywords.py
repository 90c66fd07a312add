"""This module reads what an env declares about its motor, its sensors and its track."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from ..perturbations.distributions import Normal, Uniform
from ..perturbations.motor_lag import NO_LAG, LagFractions, compute_lag_fractions
from ..tasks.base import is_overridden
from ..tasks.compiled import CompiledTask
from ..utils.validation import FloatArray

_SENSOR_KEYWORDS = "observation_noise", "observation_resolution"
# To a linear controller, a late observation is the same as a late action: its estimate is of an
# earlier state, on which that many more of its actions have yet to act.
DELAY_KEYWORDS = "action_delay", "observation_delay"
_SUPPORTED_PERTURBATIONS = (
    *("motor_time_constant", "force_noise", "impulses"),
    *DELAY_KEYWORDS,
    *_SENSOR_KEYWORDS,
)


def validate_perturbations(task: CompiledTask, caller: str) -> None:
    """Refuse a perturbation that this module does not read, since a model would omit it."""
    for perturbation in task.perturbations:
        if perturbation.name not in _SUPPORTED_PERTURBATIONS:
            raise ValueError(f"{caller} does not support the env keyword {perturbation.name}")


def get_keyword(
    task: CompiledTask | None, name: str, draws: Mapping[str, Any] = frozendict()
) -> Any:
    """Return a perturbation's value in `draws`, or else its mean. It is 0 if there is none."""
    if not (task and any(x.name == name for x in task.perturbations)):
        return 0
    value = draws.get(name, task.keywords[name])
    return value.mean if isinstance(value, Uniform | Normal) else value


def get_track_limit(task: CompiledTask | None) -> float | None:
    """Return the limit that the task declares for its first state entry, if that is in metres."""
    quantity = task.get_quantities().get(task.state_names[0]) if task else None
    return quantity.limit if quantity and quantity.unit == "m" else None


def compute_force_gain(task: CompiledTask) -> float:
    """Return the force per unit of the action, in the unit of the task's `get_force`."""
    # A task with a smooth step of its own may have a dead zone or a floor near zero.
    action = 1.0 if is_overridden(task.definition, "compute_smooth_step") else 2.0**-30
    return float(task.get_force(action) - task.get_force(-action)) / (2 * action)


def compute_task_lag(
    task: CompiledTask | None, draws: Mapping[str, Any] = frozendict()
) -> LagFractions:
    """Return the motor lag with the time constant in `draws`, or else with the mean one."""
    time_constant = get_keyword(task, "motor_time_constant", draws)
    if not (task and time_constant):
        return NO_LAG
    return LagFractions(*map(float, compute_lag_fractions(time_constant, task.step_seconds)))


def has_sensor_error(task: CompiledTask | None) -> bool:
    return any(np.any(get_keyword(task, name)) for name in _SENSOR_KEYWORDS)


def compute_sensor_deviations(task: CompiledTask | None, scale: FloatArray) -> FloatArray:
    """Return the standard deviation of the error of each entry of an observation times `scale`."""
    noise, resolution = (get_keyword(task, name) for name in _SENSOR_KEYWORDS)
    resolution = np.divide(resolution, (task and task.get_observation_scale()) or 1.0)
    # A rounding error is uniform over one step of the encoder.
    return np.hypot(noise, resolution / math.sqrt(12)) * np.abs(scale)
