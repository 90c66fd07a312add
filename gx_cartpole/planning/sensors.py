"""This module converts a measurement, which is an unscaled observation, to a model's state."""

from typing import NamedTuple

import numpy as np

from ..control.linearization import linearize_observation
from ..tasks.compiled import CompiledTask
from ..utils.validation import FloatArray
from .transitions import observation_scale

_DIFFERENCE_STEP, _TOLERANCE, _MAX_ITERATIONS = 2.0**-24, 1e-5, 30


class Sensors(NamedTuple):
    """Near the zero state, a measurement changes by `matrix` times the named state entries."""

    matrix: FloatArray
    task: CompiledTask | None = None  # None if a measurement is the named entries themselves

    @classmethod
    def from_task(cls, task: CompiledTask) -> Sensors:
        if tuple(task.observation_names) == task.state_names and task.get_observation_scale():
            return cls(np.eye(task.observation_size))
        return cls(linearize_observation(task)[0] * observation_scale(task)[:, None], task)

    def compute_innovations(self, measurements: FloatArray, states: FloatArray) -> FloatArray:
        """Return the least change to each of an episode's `states` that gives its measurement."""
        if not self.task:
            return measurements[:, None] - states[:, :, : measurements.shape[1]]
        rows = zip(measurements / observation_scale(self.task), states, strict=True)
        return np.array([[_invert_observation(self.task, y, x) for x in row] for y, row in rows])


def _invert_observation(task: CompiledTask, target: FloatArray, state: FloatArray) -> FloatArray:
    """Apply the Gauss-Newton method, since an observation may have an angle's sine and cosine."""
    size = len(task.state_names)
    points = np.tile(state[:-1, None], size + 1)
    points[:size, 1:] += _DIFFERENCE_STEP * np.eye(size)
    for _ in range(_MAX_ITERATIONS):
        values = np.array(np.broadcast_arrays(*task.definition.get_observation(list(points))))
        jacobian = (values[:, 1:] - values[:, :1]) / _DIFFERENCE_STEP
        if not np.isfinite(jacobian).all():  # The planner reports a diverged model.
            break
        change = np.linalg.lstsq(jacobian, target - values[:, 0], _TOLERANCE)[0]
        points[:size] += change[:, None]
        if np.abs(change).max() < _TOLERANCE:
            break
    return points[:size, 0] - state[:size]
