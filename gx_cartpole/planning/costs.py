"""This module traces the cost of a step and the cost of a plan's last state."""

import hashlib
import reprlib
from collections import namedtuple
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from ..compiler.purity import find_failing_line, forbid_side_effects
from ..compiler.tracing import Trace, trace_function
from ..math import Number, fma
from ..utils.validation import FloatArray, get_function_name


class UserCost(NamedTuple):
    """The operations of a user's function at the time it was given."""

    name: str
    trace: Trace

    def serialize(self) -> dict[str, str]:
        digest = hashlib.sha256(repr(self.trace).encode()).hexdigest()[:16]
        return {"name": self.name, "digest": digest}


def trace_user_cost(
    keyword: str, function: Any, state_names: Sequence[str], has_action: bool
) -> UserCost:
    arguments = f"the state ({', '.join(state_names)})" + " and the action" * has_action
    if not callable(function):
        raise ValueError(
            f"{keyword} must be a function of {arguments}, not {reprlib.repr(function)}"
        )
    name, size = get_function_name(function), len(state_names)
    state_class: Callable[..., Any] = namedtuple("State", state_names, rename=True)  # type: ignore[misc]

    def compute_cost(*inputs: Number) -> Number:
        return function(state_class(*inputs[:size]), *inputs[size:])

    def record_trace(is_first: bool) -> Trace:
        with forbid_side_effects(function, is_first_trace=is_first):
            return trace_function(compute_cost, size + has_action)

    try:
        trace, second_trace = map(record_trace, (True, False))
        if repr(trace) != repr(second_trace):
            raise ValueError("it differs between two calls")
    except (TypeError, ValueError, AttributeError, IndexError) as error:
        raise ValueError(
            f"cannot compile the {keyword} {name}{find_failing_line(error)}: {error}. It takes "
            f"{arguments}, and returns one number"
        ) from error
    return UserCost(name, trace)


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
