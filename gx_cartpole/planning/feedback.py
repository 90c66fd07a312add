"""This module designs the regulator around which a planner samples, and its Kalman filter."""

import itertools
from typing import NamedTuple

import numpy as np
lazy from scipy.linalg import solve_discrete_are

from ..compiler.tracing import Trace, run_operations
from ..utils.validation import FloatArray
from .simulation import Simulator

# Differences this wide also give a moderate slope or curvature for a term such as sign or abs.
_MODEL_STEP, _COST_STEP = 0.02, 0.1
# Relative to the largest one. A Riccati equation needs a cost on every direction.
_MIN_CURVATURE = 1e-6
# The filter's allowance in each step for an unknown force, as a fraction of the force limit, and
# for the model's error, as a fraction of the sensor's.
_FORCE_DEVIATION, _MODEL_DEVIATION = 0.05, 0.2
_MIN_SENSOR_DEVIATION = 1e-6


class Regulator(NamedTuple):
    """For a simulated state x, the action is `gain @ x + bias`.

    Up to a constant, the cost of all later steps is then `x @ matrix @ x + vector @ x`.
    """

    gain: FloatArray
    bias: float
    matrix: FloatArray
    vector: FloatArray


def linearize_step(simulator: Simulator) -> FloatArray:
    """Return [A B], with which a step near upright gives A @ state + B @ [action]."""
    columns = [
        simulator.step_state(x[:-1], x[-1]) - simulator.step_state(-x[:-1], -x[-1])
        for x in _MODEL_STEP * np.eye(simulator.formula.state_size + 2)
    ]
    return np.column_stack(columns) / (2 * _MODEL_STEP)


@np.errstate(all="ignore")
def _approximate_cost(cost: Trace, input_count: int) -> tuple[FloatArray, FloatArray]:
    """Return a positive definite H and g, such that the cost near zero is x @ H @ x + g @ x + c."""

    def compute_costs(points: FloatArray) -> FloatArray:
        inputs = list(np.moveaxis(points, -1, 0))
        return np.broadcast_to(run_operations(*cost, inputs), points.shape[:-1]).astype(float)

    steps = _COST_STEP / 2 * np.eye(input_count)
    gradient = (compute_costs(steps) - compute_costs(-steps)) / _COST_STEP
    matrix = np.zeros((input_count, input_count))
    for i, j in itertools.product((1, -1), repeat=2):
        matrix += i * j * compute_costs(i * steps[:, None] + j * steps) / (2 * _COST_STEP**2)
    if not np.isfinite([*matrix, gradient]).all():
        raise ValueError("the cost_function is not finite near the upright state")
    curvatures, directions = np.linalg.eigh(matrix)
    curvatures = np.maximum(curvatures, _MIN_CURVATURE * (np.abs(curvatures).max() or 1.0))
    return directions * curvatures @ directions.T, gradient


def design_regulator(jacobian: FloatArray, cost: Trace) -> Regulator | None:
    """Return the LQR for a quadratic approximation of `cost`, or None if none is stabilizing."""
    size = len(jacobian)
    a, b = jacobian[:, :size], jacobian[:, size:]
    # The cost's inputs are the plant's next state and the action.
    inputs = np.vstack([jacobian[:-1], np.eye(size + 1)[-1]])
    weights, gradient = _approximate_cost(cost, size)
    weights, gradient = inputs.T @ weights @ inputs, gradient @ inputs
    weights = (weights + weights.T) / 2
    q, r, cross = weights[:size, :size], weights[size:, size:], weights[:size, size:]
    try:
        matrix = solve_discrete_are(a, b, q, r, s=cross)
    except ValueError:  # It includes LinAlgError.
        return None
    curvature = (r + b.T @ matrix @ b).item()
    gain = -(b.T @ matrix @ a + cross.T)[0] / curvature
    closed_loop = a + b * gain
    if not np.abs(np.linalg.eigvals(closed_loop)).max() < 1:
        return None
    vector = np.linalg.solve(np.eye(size) - closed_loop.T, gradient[:size] + gradient[size] * gain)
    return Regulator(gain, -(gradient[size] + vector @ b[:, 0]) / (2 * curvature), matrix, vector)


def design_filter(jacobian: FloatArray, sensor_deviations: FloatArray) -> FloatArray:
    """Return the steady-state Kalman gain, for a measurement of the plant's whole state."""
    size = len(sensor_deviations)
    a, push = jacobian[:size, :size], _FORCE_DEVIATION * jacobian[:size, -1]
    # The action reaches the plant only in part under a lag, unlike an unknown force.
    push = push / (1 - jacobian[size, size])
    sensor = np.diag(np.maximum(sensor_deviations, _MIN_SENSOR_DEVIATION) ** 2)
    process = np.outer(push, push) + _MODEL_DEVIATION**2 * sensor
    covariance = solve_discrete_are(a.T, np.eye(size), process, sensor)
    return np.linalg.solve(covariance + sensor, covariance).T
