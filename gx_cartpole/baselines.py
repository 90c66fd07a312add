"""The swing-up task has three published baseline policies.

Attributes:
    SWING_UP: The baselines by name: "zero action", "initial weights" and "energy heuristic".
    SWING_UP_NETWORK: The published network of the task.
    INITIAL_POLICY: That network with the published initial weights.
"""

import math
from collections.abc import Callable

import numpy as np

from .policies.registry import deserialize_network
from .presets import tasks
from .utils.validation import FloatArray

SWING_UP_NETWORK = deserialize_network(tasks.SWING_UP_NETWORK)
INITIAL_POLICY = SWING_UP_NETWORK.policy(tasks.SWING_UP_INITIAL_WEIGHTS)


def apply_energy_heuristic(observation: FloatArray) -> FloatArray:
    """Return the cart to the track's centre, balance the pole, or pump its energy.

    The first applies far from the centre, and the second when the pole is nearly upright.

    Args:
        observation: An observation of the swing-up task, of shape (5,).

    Returns:
        The action, of shape (1,).
    """
    x, velocity, sin, cos, angular_velocity = observation.tolist()
    angle, angular_velocity = math.atan2(sin, cos), 6 * angular_velocity
    if abs(x) > 0.55:
        return np.tanh([-3 * x - 0.6 * velocity])
    if abs(angle) < 0.45:
        return np.tanh([-0.45 * x - 0.4 * velocity + 1.8 * angle + 0.55 * angular_velocity])
    energy = angular_velocity**2 / 2 + 9.81 * (math.cos(angle) - 1)
    energy_term = -0.045 * energy * np.sign(angular_velocity * math.cos(angle))
    return np.tanh([energy_term - 1.4 * x - 0.35 * velocity])


SWING_UP: dict[str, Callable[[FloatArray], FloatArray]] = {
    "zero action": SWING_UP_NETWORK.policy(np.zeros(SWING_UP_NETWORK.n_weights)),
    "initial weights": INITIAL_POLICY,
    "energy heuristic": apply_energy_heuristic,
}
