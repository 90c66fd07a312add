"""Feature functions define the terms of a model, and are both fitted and compiled.

A feature function takes the state's components and the force (as a fraction of its limit), and
returns a list of terms. `fit` calls it with NumPy arrays and the planner with symbolic values.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

Features = Callable[[Sequence[Any], Any], Sequence[Any]]


def linear_features(state: Sequence[Any], force: Any) -> list[Any]:
    """Return the features of a linear model.

    Args:
        state: The components of the state.
        force: The force, as a fraction of its limit.

    Returns:
        The components of `state`, and then `force`.
    """
    return [*state, force]


def physics_features(state: Sequence[Any], force: Any) -> list[Any]:
    """Return the linear features, and the terms of each pole's equations of motion.

    Args:
        state: The cart's position and velocity, and then each pole's θ and θ̇.
        force: The force, as a fraction of its limit.

    Returns:
        The linear features, and then for each pole sin θ, sin θ cos θ, force · cos θ, θ̇² sin θ
        and θ̇² sin θ cos θ.
    """
    terms = linear_features(state, force)
    for angle, angular_velocity in zip(state[2::2], state[3::2], strict=True):
        sin, cos = np.sin(angle), np.cos(angle)
        terms += [
            sin,
            sin * cos,
            force * cos,
            angular_velocity**2 * sin,
            angular_velocity**2 * sin * cos,
        ]
    return terms
