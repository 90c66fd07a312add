"""The bounds of an env's observation space, which similar plants share."""

import copy
import itertools
from typing import Any

import numpy as np

from ..perturbations.base import Stage
from ..utils.validation import FloatArray, set_fields
from .base import Task
from .compiled import CompiledTask, get_default_task

# A saved model records its space, so these are declared, and do not follow from a derived bound.
# They have room for other plants, and are in the units of the id's default `observation_scale`.
_DECLARED_BOUNDS = frozendict(
    {
        "GomezCartPole-v0": (2, 8, 2, 4),
        "GomezCartPoleDiscrete-v0": (2, 8, 2, 4),
        "GomezCartPoleNoVelocity-v0": (2, 2),
        "GomezDoublePole-v0": (2, 8, 2, 8, 4, 32),
        "GomezDoublePoleNoVelocity-v0": (2, 2, 4),
        "TriplePole-v0": (2, 8, 2, 8, 2, 16, 4, 32),
        "JointedPole-v0": (2, 16, 4, 32, 4, 32),
        "JointedSwingUp-v0": (4, 100, 2, 2, 100, 2, 2, 100),
        "LabCartPole-v0": (4, 2),
        "LabSwingUp-v0": (4, 10_000),
    }
)


def compute_observation_bounds(task: CompiledTask, state_extent: FloatArray) -> FloatArray:
    """Return the id's default bounds, each doubled until it contains every observation.

    Similar plants thus have equal spaces, which `SyncVectorEnv` and saved models require.
    """
    limit, reference = task.definition.observation_bound, get_default_task(task.spec)
    if reference.observation_size != task.observation_size:
        if task.id in _DECLARED_BOUNDS:  # The id has no default plant with this number of rods.
            return np.full(task.observation_size, limit)
        reference = task
    default = _get_default_state_bounds(reference) / (task.definition.get_observation_scale() or 1)
    definitions = (_separate_impulses(task, x) for x in task.extreme_definitions)
    bounds = np.max([x.compute_observation_bounds(state_extent) for x in definitions], 0)
    bounds = bounds + task.compute_max_change(Stage.OBSERVATION, task.definition)
    return np.minimum(default * _round_up_to_power_of_two(np.maximum(bounds / default, 1)), limit)


def _round_up_to_power_of_two(values: Any) -> FloatArray:
    return 2 ** np.ceil(np.log2(values))


def _get_default_state_bounds(task: CompiledTask) -> FloatArray:
    """Return the bounds that other plants of the id start from, unscaled."""
    bounds: Any = _DECLARED_BOUNDS.get(task.id)
    if bounds is None:
        bounds = task.definition.compute_observation_bounds(np.zeros(len(task.state_names)))
        bounds = _round_up_to_power_of_two(np.broadcast_to(bounds, task.observation_size))
    return np.multiply(bounds, task.definition.get_observation_scale() or 1.0)


def _separate_impulses(task: CompiledTask, definition: Task) -> Task:
    """Replace the impulses' peak force by one impulse and their highest mean force.

    In any interval, the impulses add up to no more than those two.
    """
    impulses = task.keywords.get("impulses")
    if not impulses:
        return definition
    largest = max(abs(impulse) for _, impulse in impulses)
    min_gap = min((b[0] - a[0] for a, b in itertools.pairwise(impulses)), default=np.inf)
    excess_force = largest / definition.step_seconds * (1 - 1 / min_gap)
    definition = copy.copy(definition)
    disturbance = definition._max_disturbance - excess_force
    set_fields(definition, _max_disturbance=disturbance, _max_impulse=largest)
    return definition
