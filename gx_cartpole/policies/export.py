"""Export targets share these parts, above all the interface to the sensors and the actuator."""

from typing import Any

import numpy as np

from ..math import Number, clip
from ..tasks.base import is_overridden
from ..tasks.compiled import CompiledTask
from ..tasks.dynamics import normalize_action
from ..tasks.registry import serialize_task
from ..utils.validation import FloatArray
from .wiring import NO_WEIGHT, AnyLayer


def gather_weights(layer: AnyLayer, weights: FloatArray) -> FloatArray:
    """Return the matrix of `layer`, with a row per unit and zero for an absent link."""
    matrix, is_present = np.zeros(layer.weights.shape), layer.weights != NO_WEIGHT
    matrix[is_present] = weights[layer.weights[is_present]]
    return matrix


def clip_observation(task: CompiledTask | None, value: Number) -> Number:
    """Return an entry of the observation as the env clips it. This is a formula."""
    return clip(value, -task.observation_bound, task.observation_bound) if task else value


def compute_commands(task: CompiledTask | None, output: Number, fault: Number) -> dict[str, Number]:
    """Return the action that the env takes for a policy's `output`, and any declared force.

    This is a formula. Both are NaN if `output` or `fault` is, and `fault` is otherwise zero.
    """
    commands = {
        "action": (action := normalize_action(output - fault, bool(task and task.discrete)))
    }
    if task and is_overridden(task.definition, "get_force"):
        commands["force"] = task.definition.get_force(action) - (action - action)
    return commands


def describe_interface(task: CompiledTask) -> dict[str, Any]:
    """Return what a program needs to connect the policy to a plant."""
    return {
        "env": serialize_task(task, has_given=False),
        "observation_names": list(task.observation_names),
        "observation_scale": task.definition.get_observation_scale(),
        "force_limit": float(task.definition.get_force(1.0)),
        "step_seconds": task.step_seconds,
    }
