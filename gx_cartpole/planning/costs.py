"""This module traces the default costs of a step and of a plan's last state."""

from ..compiler.tracing import Trace, trace_function
from ..math import Number, fma
from ..utils.validation import FloatArray


def trace_weighted_squares(weights: FloatArray) -> Trace:
    """Return the sum of each input's square times its weight."""

    def compute_cost(*inputs: Number) -> Number:
        cost: Number = 0.0
        for weight, value in zip(weights.tolist(), inputs, strict=True):
            cost = fma(weight * value, value, cost)
        return cost

    return trace_function(compute_cost, len(weights))


def trace_quadratic(matrix: FloatArray, vector: FloatArray) -> Trace:
    """Return `x @ matrix @ x + vector @ x`, where `x` is the inputs."""

    def compute_cost(*inputs: Number) -> Number:
        cost: Number = 0.0
        for row, slope, value in zip(matrix.tolist(), vector.tolist(), inputs, strict=True):
            for weight, other in zip(row, inputs, strict=True):
                slope = fma(weight, other, slope)
            cost = fma(slope, value, cost)
        return cost

    return trace_function(compute_cost, len(vector))
