"""A linear model of one step, and the finite differences that give it."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ..perturbations.motor_lag import LagFractions, step_lag
from ..utils.validation import FloatArray


def compute_jacobian(function: Callable[[Any], Any], point: FloatArray, step: float) -> FloatArray:
    """Return the Jacobian of `function` at `point`, by central differences of ±`step`."""
    offsets = step * np.eye(len(point))
    columns = [np.subtract(function(point + x), function(point - x), dtype=float) for x in offsets]
    return np.column_stack(columns) / (2 * step)


class LinearPlant(NamedTuple):
    """A plant whose step gives `a @ state + b @ [input]`."""

    a: FloatArray
    b: FloatArray

    @classmethod
    def from_jacobian(cls, jacobian: FloatArray) -> LinearPlant:
        """Split a matrix with a column per state entry, and a last column for the input."""
        return cls(jacobian[:, :-1], jacobian[:, -1:])

    def scale_input(self, factor: float) -> LinearPlant:
        return LinearPlant(self.a, self.b * factor)

    def add_actuator(self, lag: LagFractions, delay: int = 0) -> LinearPlant:
        """Append the motor's force and `delay` pending inputs, the latest first, to the state."""
        size = len(self.a)
        basis = np.eye(size + delay + 2)
        *pending, command = basis[-1], *basis[size + 1 : -1]
        mean_force, force = step_lag(basis[size], command, lag)
        rows = [self.a @ basis[:size] + self.b * mean_force, force, *pending]
        return self.from_jacobian(np.vstack(rows))
