"""This module keeps the cart on the track while the planner's regulator cannot hold the poles.

Far from upright, that regulator saturates by more than any sampled offset can cancel, and so drives
the cart off the track. Plans are then sampled around a regulator of the cart alone.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..control.gains import solve_lqr
from ..control.linear_plant import LinearPlant
from ..tasks.compiled import CompiledTask
from ..utils.validation import FloatArray
from .plant import count_steps
from .simulation import Simulator

# A regulator that holds the poles for this long has caught them.
_CATCH_SECONDS = 1.5
# The distance from the centre, as a fraction of the limit, that costs as much as the full force.
_CART_EXTENT = 0.5
_HORIZONTAL = math.pi / 2


def design_cart_gain(plant: LinearPlant, track_limit: float) -> FloatArray | None:
    """Return the feedback on the regulator's state that centres the cart, and ignores the poles."""
    entries = [0, 1, -1]  # the cart's position and velocity, and the motor's force
    cart = LinearPlant(plant.a[np.ix_(entries, entries)], plant.b[entries])
    weights = np.diag([(_CART_EXTENT * track_limit) ** -2, 0, 0])
    if (solution := solve_lqr(cart, weights, np.eye(1))) is None:
        return None
    return -solution.gain[0] @ np.eye(len(plant.a))[entries]


class FallDetector(NamedTuple):
    """A detector simulates a regulator, from simulated states to actions, on `simulator`."""

    task: CompiledTask
    simulator: Simulator
    regulator: Callable[[FloatArray], FloatArray]
    track_limit: float
    angle_limit: float

    def predict_falls(self, states: FloatArray) -> np.ndarray:
        """Return where the regulator would drop a pole or leave the track, and should yield."""
        angles = slice(2, len(self.task.state_names), 2)
        # Where a fall ends the episode, any chance of a catch is better than staying on the track.
        is_exempt = np.abs(states[:, angles]).max(1) <= self.angle_limit
        is_exempt &= self.angle_limit < _HORIZONTAL
        is_held = ~is_exempt
        for _ in range(count_steps(self.task, _CATCH_SECONDS)):
            if not is_held.any():
                break
            states = self.simulator.step_states(states, self.regulator(states).clip(-1, 1))
            magnitudes = np.abs(states)
            is_held &= magnitudes[:, 0] <= self.track_limit
            is_held &= magnitudes[:, angles].max(1) < _HORIZONTAL
        return ~(is_held | is_exempt)
