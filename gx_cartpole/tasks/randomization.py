"""Validation of a task whose keywords hold distributions, through tasks with fixed values."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from ..utils.validation import set_fields
from .distributions import Distribution, Normal, Sampler, Uniform, deserialize_distribution
lazy from .base import Task

type Entry = tuple[str, int]  # a keyword, and an index that is 0 unless its value is a tuple


class Randomization(NamedTuple):
    samplers: dict[Entry, Sampler]
    nominal: Task  # with each distribution's mean
    corners: list[Task]  # with the ends of their ranges


def _find_distributions(task: Task) -> dict[Entry, Distribution]:
    distributions: dict[Entry, Distribution] = {}
    for name in task.get_randomizable_keywords():
        value = getattr(task, name)
        for index, x in enumerate(value if isinstance(value, list | tuple) else [value]):
            if isinstance(x, (Uniform, Normal)):
                distributions[name, index] = x
            elif isinstance(x, dict):
                distributions[name, index] = deserialize_distribution(x)
    return distributions


def _substitute_entries(task: Task, values: Mapping[Entry, Any]) -> dict[str, Any]:
    keywords = {name: getattr(task, name) for name, _ in values}
    for (name, index), value in values.items():
        old = keywords[name]
        is_sequence = isinstance(old, list | tuple)
        keywords[name] = (*old[:index], value, *old[index + 1 :]) if is_sequence else value
    return keywords


def _create_sampler(task: Task, name: str, distribution: Distribution) -> Sampler:
    limits = task.parameter_limits.get(name)
    sampler = distribution.create_sampler(name, *(limits or (-math.inf, math.inf)))
    if limits or not isinstance(distribution, Normal):
        return sampler
    # Nothing says whether this keyword of a user's task is a mass, or may take either sign.
    bound = "low" if distribution.mean > 0 else "high"
    crosses_zero = distribution.mean and sampler.low <= 0 <= sampler.high
    if crosses_zero and getattr(distribution, bound) is None:
        raise ValueError(
            f"{name}={distribution} can change sign. Give it a {bound}, or declare the keyword's "
            f"limits in {type(task).__name__}.parameter_limits"
        )
    return sampler


def resolve_randomization(task: Task) -> Randomization | None:
    """Validate the keywords of a task under construction, if any of them is a distribution."""
    if not (distributions := _find_distributions(task)):
        return None

    def replace_entries(values: Any) -> Task:
        entries = dict(zip(distributions, values, strict=True))
        return dataclasses.replace(task, **_substitute_entries(task, entries))

    samplers = {entry: _create_sampler(task, entry[0], x) for entry, x in distributions.items()}
    nominal, ranges = (
        replace_entries(x.mean for x in distributions.values()),
        [(x.low, x.high) for x in samplers.values()],
    )
    try:
        corners = list(map(replace_entries, task.list_corners([x for x, _ in samplers], ranges)))
        max(corner.substep_count for corner in corners)  # raises for a stiff plant
    except ValueError as error:
        given = ", ".join(f"{name}={x}" for (name, _), x in distributions.items())
        raise ValueError(
            f"{error}. That can be drawn from {given}; set a low and a high that exclude it"
        ) from None
    set_fields(task, **nominal.keywords | _substitute_entries(nominal, distributions))
    return Randomization(samplers, nominal, corners)
