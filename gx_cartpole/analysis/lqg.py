"""The design of a linear-quadratic regulator with a Kalman filter."""

import math
from typing import Any

import numpy as np
import scipy.linalg
from numpy.typing import ArrayLike

from ..perturbations.motor_lag import apply_lag
from ..planning.plant import compute_lag_decay, compute_sensor_deviations, get_keyword
from ..policies.lqg import Lqg
from ..tasks.base import is_overridden
from ..tasks.compiled import CompiledTask
from ..tasks.registry import EnvLike, resolve_task
from ..tasks.typed_keywords import EnvKeywords, Unpack
from ..utils.validation import FloatArray, validate_array, validate_per_entry, validate_positive
from .linearization import linearize_observation, linearize_plant

# These standard deviations stand for rounding and for the model's error. Without them, a filter
# for exact observations would be singular.
_MIN_STATE_NOISE, _MIN_OBSERVATION_NOISE = 1e-6, 1e-8
# The default `process_noise`, as a fraction of the force of the action 1.
_DEFAULT_PROCESS_NOISE = 0.02


def _compute_force_gain(task: CompiledTask) -> float:
    # A task with a smooth step of its own may have a dead zone or a floor near zero.
    action = 1.0 if is_overridden(task.definition, "compute_smooth_step") else 2.0**-30
    return float(task.get_force(action) - task.get_force(-action)) / (2 * action)


def _validate_state_weights(weights: Any, size: int) -> FloatArray:
    if np.ndim(weights) < 2:
        return np.diag(validate_per_entry("state_weights", weights, size, 0))
    matrix = validate_array("state_weights", weights, size, size)
    if not np.allclose(matrix, matrix.T) or np.linalg.eigvalsh(matrix)[0] < -1e-12:
        raise ValueError("a matrix of state_weights must be symmetric and positive semidefinite")
    return (matrix + matrix.T) / 2


def _solve_riccati(a: FloatArray, b: FloatArray, q: FloatArray, r: Any, problem: str) -> FloatArray:
    """Return the solution, or raise an error with `problem` unless it stabilizes the system."""
    try:
        with np.errstate(all="ignore"):
            solution = scipy.linalg.solve_discrete_are(a, b, q, r)
            closed_loop = a - b @ np.linalg.solve(r + b.T @ solution @ b, b.T @ solution @ a)
            if np.abs(np.linalg.eigvals(closed_loop)).max() <= 1 + 1e-6:
                return solution
    except ValueError:  # This includes LinAlgError.
        pass
    raise ValueError(problem)


def _add_actuator(a: FloatArray, b: FloatArray, lag_fraction: float, delay: int) -> FloatArray:
    """Return [A B] for the state, the motor's last force and the pending actions."""
    size = len(a)
    basis = np.eye(size + delay + 2)
    *pending, command = basis[-1], *basis[size + 1 : -1]
    force = apply_lag(basis[size], command, lag_fraction)
    return np.vstack([a @ basis[:size] + b * force, force, *pending])


def design_lqg(
    env: EnvLike,
    *,
    state_weights: ArrayLike = 1.0,
    force_weight: float = 1.0,
    process_noise: float | None = None,
    **keywords: Unpack[EnvKeywords],
) -> Lqg:
    """Design a regulator with a Kalman filter, which holds the env at the zero state.

    The design uses the env's own observation, scale, noise, resolution, motor lag and delay. A
    distribution counts as its mean. The cost of a step is stateᵀ Q state + R force².

    Args:
        env: An env id or an env.
        state_weights: Q, for the unscaled state: one number, a diagonal or a matrix.
        force_weight: R, for the commanded force in newtons, or in the unit of your `get_force`.
        process_noise: The standard deviation of the unknown force that the filter expects, besides
            the env's `force_noise`. The default is 2% of the force limit. With more, the filter
            trusts the observations more.
        **keywords: The env's keywords.

    Returns:
        A controller, which can be verified, saved and exported as any policy can.

    Raises:
        ValueError: If an argument is invalid, the zero state is no equilibrium, or the plant cannot
            be stabilized or observed.
    """
    task = resolve_task(env, keywords)
    (a, b), (c, offset) = linearize_plant(task), linearize_observation(task)
    size, force_gain = len(a), _compute_force_gain(task)
    lag_fraction = 1 - compute_lag_decay(task)
    delay = math.floor(get_keyword(task, "action_delay") + 0.5)

    model = _add_actuator(a, b * force_gain, lag_fraction, delay)
    transition, inputs = model[:, :-1], model[:, -1:]
    state_cost = np.pad(_validate_state_weights(state_weights, size), (0, delay + 1))
    action_cost = np.eye(1) * validate_positive("force_weight", force_weight) * force_gain**2
    problem = f"the force cannot stabilize {task.id} with these keywords, as with two equal poles"
    cost_to_go = _solve_riccati(transition, inputs, state_cost, action_cost, problem)
    weighted = inputs.T @ cost_to_go
    (regulator_gain,) = weighted @ transition / (action_cost + weighted @ inputs)

    if process_noise is None:
        process_noise = _DEFAULT_PROCESS_NOISE * abs(force_gain)
    force_variance = validate_positive("process_noise", process_noise) ** 2
    force_variance += get_keyword(task, "force_noise") ** 2
    process_covariance = force_variance * b @ b.T + _MIN_STATE_NOISE**2 * np.eye(size)
    deviations = compute_sensor_deviations(task, np.ones(len(c)))
    covariance = np.diag(deviations**2 + _MIN_OBSERVATION_NOISE**2)
    problem = f"the observation of {task.id} does not reveal all unstable parts of its state"
    prior = _solve_riccati(a.T, c.T, process_covariance, covariance, problem)
    filter_gain = np.linalg.solve(c @ prior @ c.T + covariance, c @ prior).T

    matrices: Any = (
        a,
        b[:, 0] * force_gain,
        c,
        offset,
        filter_gain,
        np.linalg.pinv(c),
        regulator_gain,
    )
    fields: list[Any] = [*(x.tolist() for x in matrices), lag_fraction, task.discrete, lag_fraction]
    return Lqg(*fields).attach_env(task)
