"""The steady-state gains of a linear-quadratic regulator and of a Kalman filter."""

from typing import NamedTuple

import numpy as np
lazy from scipy.linalg import solve_discrete_are

from ..utils.validation import FloatArray
from .linear_plant import LinearPlant

# A mode within this distance of the unit circle neither grows nor decays, but for rounding.
UNIT_CIRCLE_TOLERANCE = 1e-6


class LqrSolution(NamedTuple):
    """The input is `-gain @ state`, and all later steps then cost `state @ cost_to_go @ state`."""

    gain: FloatArray  # a row per input
    cost_to_go: FloatArray
    spectral_radius: float  # of the closed loop


@np.errstate(all="ignore")
def solve_lqr(
    plant: LinearPlant, q: FloatArray, r: FloatArray, cross: FloatArray | None = None
) -> LqrSolution | None:
    """Minimize the sum of xᵀ `q` x + uᵀ `r` u + 2 xᵀ `cross` u, for the state x and the input u.

    Return None if the Riccati equation has no solution, or a mode of the closed loop grows.
    """
    a, b = plant
    try:
        cost_to_go = solve_discrete_are(a, b, q, r, s=cross)
        weighted = b.T @ cost_to_go
        gain = np.linalg.solve(r + weighted @ b, weighted @ a + (0 if cross is None else cross.T))
        radius = np.abs(np.linalg.eigvals(a - b @ gain)).max()
    except ValueError:  # LinAlgError is a subclass.
        return None
    return LqrSolution(gain, cost_to_go, radius) if radius <= 1 + UNIT_CIRCLE_TOLERANCE else None


def compute_kalman_gain(
    a: FloatArray, c: FloatArray, process_covariance: FloatArray, sensor_covariance: FloatArray
) -> FloatArray | None:
    """Return the gain by which an innovation corrects the predicted state.

    Return None if the measurement `c @ state` does not reveal each growing mode of `a`.
    """
    dual = solve_lqr(LinearPlant(a.T, c.T), process_covariance, sensor_covariance)
    if dual is None:
        return None
    prior = dual.cost_to_go
    return np.linalg.solve(c @ prior @ c.T + sensor_covariance, c @ prior).T
