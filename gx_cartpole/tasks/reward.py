"""The keyword `reward_function`: a user's function, traced once when it is given."""

import functools
import reprlib
from collections import namedtuple
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from ..compiler.purity import trace_pure_function
from ..compiler.tracing import Trace, run_operations
from ..math import Number, Numbers
from ..utils.validation import get_function_name


@dataclass(frozen=True)
class RewardFunction:
    """The operations of a function at the time it was given. One from a file has no `trace`."""

    name: str
    digest: str
    trace: Trace | None = field(default=None, compare=False, repr=False)
    state_names: tuple[str, ...] = field(default=(), compare=False, repr=False)

    def get_trace(self) -> Trace:
        if self.trace is None:
            raise ValueError(
                f"a file holds only the name of the reward_function {self.name}; pass the function "
                "again as reward_function, or None for the task's own reward"
            )
        return self.trace

    def __call__(self, state: Numbers, action: Number) -> Number:
        return run_operations(*self.get_trace(), [*state, action])

    def __str__(self) -> str:
        return f"{self.name}#{self.digest[:6]}"

    def serialize(self) -> dict[str, str]:
        return {"name": self.name, "digest": self.digest}


@functools.cache
def _create_state_class(state_names: tuple[str, ...]) -> type:
    return namedtuple("State", state_names, rename=True)


def trace_state_function(
    keyword: str,
    function: Any,
    state_names: tuple[str, ...],
    has_action: bool = True,
    advice: str = "",
) -> RewardFunction:
    """Trace a user's function of the named state and the action, which was given as `keyword`."""
    arguments = f"the state ({', '.join(state_names)})" + " and the action" * has_action
    if not callable(function):
        raise ValueError(
            f"{keyword} must be a function of {arguments}, not {reprlib.repr(function)}"
        )
    name, size, state_class = (
        get_function_name(function),
        len(state_names),
        _create_state_class(state_names),
    )

    def compute_result(*inputs: Number) -> Number:
        return function(state_class(*inputs[:size]), *inputs[size:])

    usage = f"It takes {arguments}, and returns one number{advice}"
    trace = trace_pure_function(
        function, compute_result, size + has_action, f"the {keyword} {name}", usage
    )
    return RewardFunction(name, trace.compute_digest(), trace, state_names)


def resolve_reward_function(value: Any, state_names: tuple[str, ...]) -> RewardFunction | None:
    if value is None:
        return None
    if isinstance(value, Mapping) and value.keys() >= {"name", "digest"}:
        return RewardFunction(str(value["name"]), str(value["digest"]))
    if isinstance(value, RewardFunction):
        if value.state_names not in ((), state_names):
            raise ValueError(f"the reward_function {value.name} was traced for another task")
        return value
    advice = ". A fitness_function can use any Python"
    return trace_state_function("reward_function", value, state_names, advice=advice)
