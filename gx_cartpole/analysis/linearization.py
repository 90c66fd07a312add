"""The linear model of a task around upright."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..perturbations.base import Stage
from ..tasks.compiled import CompiledTask
from ..tasks.registry import EnvLike, resolve_task
from ..tasks.typed_keywords import EnvKeywords, Unpack
from ..utils.validation import FloatArray

# At an equilibrium at zero, a difference this small has neither cancellation nor curvature.
_STEP = 2.0**-30
_EQUILIBRIUM_TOLERANCE = 1e-12


def linearize_dynamics(
    env: EnvLike, **keywords: Unpack[EnvKeywords]
) -> tuple[FloatArray, FloatArray]:
    """Return the linear model of a step near the zero state, which is upright and at rest.

    The model is that of the env's own integrator, without noise, the force floor and the track's
    friction, which have no derivative at rest. A distribution counts as its mean.

    Args:
        env: An env id or an env.
        **keywords: The env's keywords.

    Returns:
        A of shape (n, n) and B of shape (n, 1), such that a step gives A @ state + B @ [force].
        The state is unscaled. The force is in newtons, or in the unit of your task's `get_force`.

    Raises:
        ValueError: If the env has a delay or a motor lag, or the zero state is no equilibrium.
    """
    task = resolve_task(env, keywords)
    for name in (x.name for x in task.perturbations if x.stage in (Stage.ACTION, Stage.ACTUATOR)):
        raise ValueError(
            f"A and B cannot describe {name}={task.keywords[name]}; pass {name}=0 for those of the "
            "plant alone"
        )
    return linearize_plant(task)


def _differentiate(
    function: Callable[[list[float]], Any], size: int
) -> tuple[FloatArray, FloatArray]:
    """Return the Jacobian and the value of `function` at zero."""
    offsets = _STEP * np.eye(size)
    points = np.vstack([offsets, -offsets, np.zeros(size)])
    values = np.array([function([*x]) for x in points], float).T
    return (values[:, :size] - values[:, size:-1]) / (2 * _STEP), values[:, -1]


def linearize_plant(task: CompiledTask) -> tuple[FloatArray, FloatArray]:
    """Return A and B without any perturbation."""
    step, size = task.definition.compute_smooth_step, len(task.state_names)
    jacobian, at_rest = _differentiate(lambda x: step(x[:-1], x[-1]), size + 1)
    if not np.abs(at_rest).max() <= _EQUILIBRIUM_TOLERANCE:
        raise ValueError(
            f"{task.id} has no equilibrium at the zero state: without a force, it steps to "
            f"{at_rest.tolist()}"
        )
    return jacobian[:, :size], jacobian[:, size:]


def linearize_observation(task: CompiledTask) -> tuple[FloatArray, FloatArray]:
    """Return C and the observation of the zero state, without any perturbation."""
    definition, size = task.definition, len(task.state_names)
    unnamed = list(definition.sample_initial_state(np.uint64(0)))[size:]
    return _differentiate(lambda x: definition.get_observation([*x, *unnamed]), size)
