"""The design of a linear-quadratic regulator with a Kalman filter."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..policies.lqg import Lqg
from ..tasks.compiled import CompiledTask
from ..tasks.registry import EnvLike, resolve_task
from ..tasks.typed_keywords import EnvKeywords, Unpack
from ..utils.validation import (
    FloatArray,
    validate_array,
    validate_number,
    validate_per_entry,
    validate_positive,
)
from .gains import UNIT_CIRCLE_TOLERANCE, LqrSolution, compute_kalman_gain, solve_lqr
from .keywords import (
    DELAY_KEYWORDS,
    compute_force_gain,
    compute_sensor_deviations,
    compute_task_lag,
    get_keyword,
    get_track_limit,
    validate_perturbations,
)
from .linear_plant import LinearPlant
from .linearization import linearize_observation, linearize_plant

# These standard deviations stand for rounding and for the model's error. Without them, a filter
# for exact observations would be singular.
_MIN_STATE_NOISE, _MIN_OBSERVATION_NOISE = 1e-6, 1e-8
# The default `process_noise`, as a fraction of the force of the action 1.
_DEFAULT_PROCESS_NOISE = 0.02
# Relative to the largest weight, a negative eigenvalue or a mode's weight below this is rounding.
_WEIGHT_TOLERANCE = 1e-14
# An innovation of this many standard deviations is a step of the reference.
_JUMP_DEVIATIONS = 6.0
# In metres. On a shorter track, a weight of 1 would let dry friction carry the cart off the end.
_REFERENCE_TRACK_LIMIT = 2.4


def _validate_state_weights(weights: Any, size: int) -> FloatArray:
    if np.ndim(weights) < 2:
        return np.diag(validate_per_entry("state_weights", weights, size, 0))
    matrix = validate_array("state_weights", weights, size, size)
    largest = np.abs(matrix).max()
    is_symmetric = np.allclose(matrix, matrix.T, atol=1e-8 * largest)
    if not is_symmetric or np.linalg.eigvalsh(matrix)[0] < -100 * _WEIGHT_TOLERANCE * largest:
        raise ValueError("a matrix of state_weights must be symmetric and positive semidefinite")
    return (matrix + matrix.T) / 2


def _find_drifting_entry(a: FloatArray, weights: FloatArray) -> int | None:
    """Return the largest entry of a mode that neither grows nor decays, and has no weight.

    The optimal regulator would leave that mode undamped, as it does an unweighted cart.
    """
    eigenvalues, modes = np.linalg.eig(a)
    for mode in modes.T[np.abs(np.abs(eigenvalues) - 1) < UNIT_CIRCLE_TOLERANCE]:
        if abs(mode.conj() @ weights @ mode) <= _WEIGHT_TOLERANCE * weights.max():
            return int(np.abs(mode).argmax())
    return None


def _design_regulator(
    task: CompiledTask, plant: LinearPlant, weights: FloatArray, action_weight: float
) -> LqrSolution:
    """Return the regulator, or raise an error that names the weights or the plant."""
    solution = solve_lqr(plant, weights, action_weight * np.eye(1))
    index = _find_drifting_entry(plant.a, weights)
    # With a weight on every entry, a design can fail only because of the plant.
    if (solution is None or index is not None) and solve_lqr(
        plant, np.eye(len(weights)), np.eye(1)
    ):
        if index is None:
            raise ValueError(
                "the Riccati equation has no accurate solution for these state_weights and this "
                "force_weight; bring their sizes closer together"
            )
        name = task.state_names[min(index, len(task.state_names) - 1)]
        raise ValueError(
            f"these state_weights put no cost on a drift of {name}, so the optimal regulator would "
            f"not return it to zero; give {name} a weight above zero"
        )
    if solution is None:
        raise ValueError(
            f"the force cannot stabilize {task.id} with these keywords, as with two equal poles"
        )
    return solution


def _design_filter(
    task: CompiledTask, plant: LinearPlant, c: FloatArray, process_noise: float
) -> tuple[FloatArray, FloatArray]:
    """Return the Kalman gain, and the standard deviation of each entry of the innovation."""
    a, b = plant
    force_variance = process_noise**2 + get_keyword(task, "force_noise") ** 2
    process_covariance = force_variance * b @ b.T + _MIN_STATE_NOISE**2 * np.eye(len(a))
    deviations = compute_sensor_deviations(task, np.ones(len(c)))
    sensor_covariance = np.diag(deviations**2 + _MIN_OBSERVATION_NOISE**2)
    if (gain := compute_kalman_gain(a, c, process_covariance, sensor_covariance)) is None:
        raise ValueError(
            f"the observation of {task.id} does not reveal all unstable parts of its state"
        )
    # The fraction of an innovation that the correction leaves is the sensor's share of it.
    covariance = np.linalg.solve(np.eye(len(c)) - c @ gain, sensor_covariance)
    return gain, np.sqrt(np.diag(covariance))


def _add_integrator(plant: LinearPlant, step_seconds: float) -> LinearPlant:
    """Append the time integral of the first state entry to the state."""
    a = np.pad(plant.a, (0, 1))
    a[-1, 0], a[-1, -1] = step_seconds, 1.0
    return LinearPlant(a, np.pad(plant.b, ((0, 1), (0, 0))))


def design_lqg(
    env: EnvLike,
    *,
    state_weights: ArrayLike | None = None,
    force_weight: float = 1.0,
    integral_weight: float = 0.0,
    process_noise: float | None = None,
    **keywords: Unpack[EnvKeywords],
) -> Lqg:
    """Design a regulator with a Kalman filter, which holds the env at the zero state.

    The design uses the env's own observation, scale, noise, resolution, motor lag and delays. A
    distribution counts as its mean. The cost of a step is stateᵀ Q state + R force². If the env
    takes a `reference`, the cart's position counts from that, and the controller follows any.

    Args:
        env: An env id or an env.
        state_weights: Q, for the unscaled state: one number, a diagonal or a matrix. The default
            is 1 for each entry, and (2.4 m / `track_limit`)² for the cart on a shorter track.
        force_weight: R, for the commanded force in newtons, or in the unit of your `get_force`.
        integral_weight: The cost of the squared time integral of the first state entry, which is
            the cart's position. Above 0, the controller removes that entry's steady error.
        process_noise: The standard deviation of the unknown force that the filter expects, besides
            the env's `force_noise`. The default is 2% of the force limit. With more, the filter
            trusts the observations more.
        **keywords: The env's keywords.

    Returns:
        A controller, which can be verified, saved and exported as any policy can.

    Raises:
        ValueError: If an argument is invalid, the zero state is no equilibrium, the weights let a
            state entry drift, or the plant cannot be stabilized or observed.
    """
    task = resolve_task(env, keywords)
    validate_perturbations(task, "design_lqg")
    plant, (c, offset) = linearize_plant(task), linearize_observation(task)
    force_gain, lag, inverse = compute_force_gain(task), compute_task_lag(task), np.linalg.pinv(c)
    delay = sum(math.floor(get_keyword(task, name) + 0.5) for name in DELAY_KEYWORDS)

    model = plant.scale_input(force_gain).add_actuator(lag, delay)
    if state_weights is None:
        shortening = _REFERENCE_TRACK_LIMIT / (get_track_limit(task) or math.inf)
        state_weights = [max(shortening, 1.0) ** 2, *[1.0] * (len(plant.a) - 1)]
    weights = np.pad(_validate_state_weights(state_weights, len(plant.a)), (0, delay + 1))
    if has_integral := validate_number("integral_weight", integral_weight, 0) > 0:
        if not np.isclose(inverse[0] @ c[:, 0], 1):
            raise ValueError(
                f"integral_weight needs a sensor for {task.state_names[0]}, which the observation "
                f"of {task.id} does not determine"
            )
        model, weights = _add_integrator(model, task.step_seconds), np.pad(weights, (0, 1))
        weights[-1, -1] = integral_weight
    action_weight = validate_positive("force_weight", force_weight) * force_gain**2
    (gain,), cost_to_go, _ = _design_regulator(task, model, weights, action_weight)
    gain, integral_gain = np.split(gain, [len(gain) - has_integral])

    if process_noise is None:
        process_noise = _DEFAULT_PROCESS_NOISE * abs(force_gain)
    process_noise = validate_positive("process_noise", process_noise)
    filter_gain, deviations = _design_filter(task, plant, c, process_noise)
    arrays = {
        "state_matrix": plant.a,
        "input_vector": plant.b[:, 0] * force_gain,
        "output_matrix": c,
        "output_offset": offset,
        "filter_gain": filter_gain,
        "first_filter_gain": inverse,
        "regulator_gain": gain,
        "integral_gain": np.kron(integral_gain * task.step_seconds, inverse[0]),
    }
    fields: dict[str, Any] = {name: x.tolist() for name, x in arrays.items()}
    if task.definition._reference_index is not None:
        pairs = zip((_JUMP_DEVIATIONS * deviations).tolist(), c[:, 0], strict=True)
        fields["jump_limits"] = [limit if slope else None for limit, slope in pairs]
        if has_integral:
            # From the cheapest initial integral, the cart overshoots a new target only slightly.
            cheapest = -cost_to_go[-1, 0] / cost_to_go[-1, -1]
            fields["integral_jump_gain"] = (integral_gain * cheapest * inverse[0]).tolist()
    controller = Lqg(
        **fields, lag_fraction=lag.final, mean_lag_fraction=lag.mean, is_discrete=task.discrete
    )
    return controller.attach_env(task)
