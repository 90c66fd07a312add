"""The keyword `impulses`: pushes at given steps, each spread evenly over its step."""

import functools
import itertools
from collections import defaultdict
from typing import Any

from ..math import Number, Numbers, maximum, where
from ..utils.validation import validate_array, validate_integer
from .base import Perturbation, Stage, Step

MAX_IMPULSES = 64


class Impulses(Perturbation):
    """Its parameters are pairs of a step index and an impulse, and its state is the step index."""

    name, stage, default = "impulses", Stage.DISTURBANCE, ()
    is_traced, state_source = False, "step_count"

    @classmethod
    def validate(cls, value: Any, observation_size: int) -> tuple[tuple[int, float], ...]:
        """Sort the pairs, and add up those of one step."""
        if isinstance(value, list | tuple) and not value:
            return ()
        pairs = validate_array("impulses, as pairs of a step index and N s,", value, None, 2)
        validate_integer("the number of impulses", len(pairs), 0, MAX_IMPULSES)
        totals: dict[int, float] = defaultdict(float)
        for index, impulse in pairs.tolist():
            # The limit is the highest count that is exact in float32.
            totals[validate_integer("the step index in impulses", index, 0, 2**24 - 1)] += impulse
        return tuple(sorted(totals.items()))

    @classmethod
    def create(cls, value: Any, observation_size: int) -> Perturbation:
        # The capacity is a power of two, so that few counts need kernels of their own.
        return cls(state_size=1, parameter_count=2 * max(2, 1 << (len(value) - 1).bit_length()))

    def validate_for_task(self, task: Any) -> None:
        if not task._defines("get_force"):
            raise ValueError(
                f"impulses are in N s, so {type(task).__name__} must define get_force, which "
                "converts an action to newtons, and call it in step_state"
            )
        if (force := task.get_quantities().get("force")) and force.unit not in ("", "N", "N m"):
            raise ValueError(f"impulses need an actuator that gives a force, not {force.unit}")

    def get_parameters(self, value: Any) -> tuple[float, ...]:
        numbers = [float(x) for pair in value for x in pair]
        return (*numbers, *[0.0] * (self.parameter_count - len(numbers)))

    def get_max_change(self, parameters: Numbers, task: Any) -> Number:
        return functools.reduce(maximum, map(abs, parameters[1::2])) / task.step_seconds

    def apply(self, signal: Number, step: Step) -> tuple[Number, Numbers]:
        (step_index,), total = step.state, 0.0
        for index, impulse in itertools.batched(step.parameters, 2, strict=True):
            total = total + where(step_index == index, impulse, 0.0)
        return where(total != 0, signal + total / step.task.step_seconds, signal), [step_index + 1]
