"""The linear model of a task around upright."""

import numpy as np

from ..math import Numbers
from ..perturbations.base import Stage
from ..tasks.compiled import CompiledTask
from ..tasks.registry import EnvLike, resolve_task
from ..tasks.typed_keywords import EnvKeywords, Unpack
from ..utils.validation import FloatArray
from .linear_plant import LinearPlant, compute_jacobian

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
    a, b = linearize_plant(task)
    return a, b


def linearize_plant(task: CompiledTask, step: float = _STEP) -> LinearPlant:
    """Return the step from the force, without any perturbation, by differences of ±`step`."""
    compute_step, origin = task.definition.compute_smooth_step, np.zeros(len(task.state_names) + 1)
    at_rest = np.array(compute_step([*origin[:-1]], origin[-1]), float)
    if not np.abs(at_rest).max() <= _EQUILIBRIUM_TOLERANCE:
        raise ValueError(
            f"{task.id} has no equilibrium at the zero state: without a force, it steps to "
            f"{at_rest.tolist()}"
        )
    jacobian = compute_jacobian(lambda x: compute_step([*x[:-1]], x[-1]), origin, step)
    return LinearPlant.from_jacobian(jacobian)


def compute_observation(task: CompiledTask, state: Numbers) -> FloatArray:
    """Return the observation of the named state entries, without a perturbation or a reference."""
    definition = task.definition
    entries = [*state, *list(definition.sample_initial_state(np.uint64(0)))[len(state) :]]
    if definition._reference_index is not None:
        entries[definition._reference_index] = 0.0
    return np.array(definition.get_observation(entries), float)


def linearize_observation(task: CompiledTask) -> tuple[FloatArray, FloatArray]:
    """Return C and the observation of the zero state, without any perturbation."""
    origin = np.zeros(len(task.state_names))
    c = compute_jacobian(lambda x: compute_observation(task, x), origin, _STEP)
    return c, compute_observation(task, [*origin])
