"""The keyword `reward_function`: a user's function, traced once when it is given."""

import functools
import hashlib
import reprlib
from collections import namedtuple
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from ..compiler.purity import find_failing_line, forbid_side_effects
from ..compiler.tracing import Trace, run_operations, trace_function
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


def _trace_reward(function: Callable[..., Any], state_names: tuple[str, ...]) -> RewardFunction:
    name, state_class = get_function_name(function), _create_state_class(state_names)

    def compute_reward(*inputs: Number) -> Number:
        return function(state_class(*inputs[:-1]), inputs[-1])

    def record_trace(is_first: bool) -> Trace:
        with forbid_side_effects(function, is_first_trace=is_first):
            return trace_function(compute_reward, len(state_names) + 1)

    try:
        trace, second_trace = map(record_trace, (True, False))
    except (TypeError, ValueError, AttributeError, IndexError) as error:
        raise ValueError(
            f"cannot compile the reward_function {name}{find_failing_line(error)}: {error}. It "
            f"takes the state ({', '.join(state_names)}) and the action, and returns one number. "
            "A fitness_function can use any Python"
        ) from error
    if repr(trace) != repr(second_trace):
        raise ValueError(
            f"the reward_function {name} differs between two calls, so it cannot be compiled. It "
            "must not draw random numbers or keep a state; a fitness_function can"
        )
    digest = hashlib.sha256(repr(trace).encode()).hexdigest()[:16]
    return RewardFunction(name, digest, trace, state_names)


def resolve_reward_function(value: Any, state_names: tuple[str, ...]) -> RewardFunction | None:
    if value is None:
        return None
    if isinstance(value, Mapping) and value.keys() >= {"name", "digest"}:
        return RewardFunction(str(value["name"]), str(value["digest"]))
    if isinstance(value, RewardFunction):
        if value.state_names not in ((), state_names):
            raise ValueError(f"the reward_function {value.name} was traced for another task")
        return value
    if not callable(value):
        raise ValueError(
            f"reward_function must be a function of state and action, not {reprlib.repr(value)}"
        )
    return _trace_reward(value, state_names)
