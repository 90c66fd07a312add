"""This module designs the regulator around which a planner samples."""

import itertools
from typing import NamedTuple

import numpy as np

from ..compiler.tracing import Trace, run_operations
from ..control.gains import solve_lqr
from ..control.linear_plant import LinearPlant
from ..utils.validation import FloatArray

# Differences this wide also give a moderate slope or curvature for a term such as sign or abs.
MODEL_STEP, _COST_STEP = 0.02, 0.1
# Relative to the largest one. A Riccati equation needs a cost on every direction.
_MIN_CURVATURE = 1e-6
# As a fraction of the track's limit, which the regulator's overshoot must not exceed either.
_MAX_SET_POINT = 0.9
_DEFAULT_EXTENT = 2.4  # of the search for a set point, if the first state entry has no limit
# A regulator that saturates for long drops the poles. So the action costs at least this fraction
# of the costliest direction, and enough that the way from the centre starts with this action.
_MIN_EFFORT, _MAX_FIRST_ACTION = 1e-3, 2.0
_MAX_DESIGNS = 30


class Regulator(NamedTuple):
    """For the named state entries and the motor's force x, the action is `gain @ x + bias`.

    Up to a constant, the cost of all later steps is then `x @ matrix @ x + vector @ x`.
    """

    gain: FloatArray
    bias: float
    matrix: FloatArray
    vector: FloatArray


@np.errstate(all="ignore")
def _compute_costs(cost: Trace, points: FloatArray) -> FloatArray:
    """Each point has the plant's state and the action, along the last axis."""
    costs = run_operations(*cost, list(np.moveaxis(points, -1, 0)))
    return np.broadcast_to(costs, points.shape[:-1]).astype(float)


def _find_set_point(cost: Trace, size: int, track_limit: float) -> FloatArray:
    """Return the cheapest point at rest with upright poles. A tie goes to the track's centre."""
    distances = np.arange(0, _MAX_SET_POINT * track_limit, max(1e-3, track_limit / 10**4))
    points = np.zeros((2 * len(distances), size))
    points[:, 0] = np.outer(distances, [1, -1]).ravel()
    return points[np.nan_to_num(_compute_costs(cost, points), nan=np.inf).argmin()]


@np.errstate(all="ignore")
def _approximate_cost(cost: Trace, point: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return a positive definite H and g, such that `point` + x costs x @ H @ x + g @ x more."""
    steps = _COST_STEP / 2 * np.eye(len(point))
    gradient = _compute_costs(cost, point + steps) - _compute_costs(cost, point - steps)
    matrix = np.zeros_like(steps)
    for i, j in itertools.product((1, -1), repeat=2):
        matrix += i * j * _compute_costs(cost, point + i * steps[:, None] + j * steps)
    if not np.isfinite([*matrix, gradient]).all():
        raise ValueError(
            f"the cost_function must be finite within {_COST_STEP} of rest at x = {point[0]:g}"
        )
    curvatures, directions = np.linalg.eigh(matrix / (2 * _COST_STEP**2))
    curvatures = np.maximum(curvatures, _MIN_CURVATURE * (np.abs(curvatures).max() or 1.0))
    return directions * curvatures @ directions.T, gradient / _COST_STEP


def _solve_regulator(
    plant: LinearPlant, drift: FloatArray, weights: FloatArray, gradient: FloatArray
) -> Regulator | None:
    """Each step adds `drift`. `weights` and `gradient` refer to the next state and the action."""
    (a, b), size = plant, len(plant.a)
    gradient = gradient + 2 * weights @ drift
    inputs = np.vstack([np.hstack(plant)[:-1], np.eye(size + 1)[-1]])
    weights, gradient = inputs.T @ weights @ inputs, gradient @ inputs
    weights = (weights + weights.T) / 2
    q, r, cross = weights[:size, :size], weights[size:, size:], weights[:size, size:]
    solution = solve_lqr(plant, q, r, cross)
    if solution is None or solution.spectral_radius >= 1:
        return None
    gain, matrix = -solution.gain[0], solution.cost_to_go
    curvature, closed_loop = (r + b.T @ matrix @ b).item(), a + b * gain
    slope = gradient[:size] + gradient[size] * gain + 2 * drift @ matrix @ closed_loop
    vector = np.linalg.solve(np.eye(size) - closed_loop.T, slope)
    bias = -(gradient[size] + (vector + 2 * matrix @ drift) @ b[:, 0]) / (2 * curvature)
    return Regulator(gain, bias, matrix, vector)


def design_regulator(
    plant: LinearPlant, drift: FloatArray, cost: Trace, track_limit: float | None
) -> Regulator | None:
    """Return the LQR for a quadratic approximation of `cost`, or None if none is stabilizing.

    `drift` is the plant's step from the zero state without an action.
    """
    set_point = _find_set_point(cost, len(plant.a), track_limit or _DEFAULT_EXTENT)
    drift = np.append(drift, 0.0) + plant.a @ set_point - set_point
    weights, gradient = _approximate_cost(cost, set_point)
    if track_limit:
        gradient[0] = 0.0  # A slope at the set point could only lead past the end of the track.
    weights[-1, -1] = max(weights[-1, -1], _MIN_EFFORT * weights.max())
    for _ in range(_MAX_DESIGNS):
        if (regulator := _solve_regulator(plant, drift, weights, gradient)) is None:
            return None
        gain, bias, matrix, vector = regulator
        if abs(gain @ set_point) <= _MAX_FIRST_ACTION:
            break
        weights[-1, -1] *= 2
    return Regulator(gain, bias - float(gain @ set_point), matrix, vector - 2 * matrix @ set_point)
