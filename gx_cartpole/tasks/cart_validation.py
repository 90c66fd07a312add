"""The validation that the tasks with rods on a cart share."""

import itertools
from collections.abc import Collection, Iterable, Sequence
from typing import Any

from ..utils.validation import set_fields, validate_number, validate_positive


def validate_signs(task: Any, positive: Iterable[str], non_negative: Iterable[str]) -> None:
    """Validate the fields with these names, and convert them to floats."""
    for name in positive:
        set_fields(task, **{name: validate_positive(name, getattr(task, name))})
    for name in non_negative:
        set_fields(task, **{name: validate_number(name, getattr(task, name), 0)})


def validate_start_within_limits(task: Any) -> None:
    position, *angles = (
        abs(x) + y for x, y in zip(task.start[::2], task.start_spread[::2], strict=True)
    )
    if position > task.track_limit or max(angles) > task.failure_angle:
        raise ValueError(
            f"start {task.start} with start_spread {task.start_spread} must lie within track_limit "
            f"{task.track_limit:g} m and failure_angle {task.failure_angle:g} rad"
        )


def list_extreme_parameters(
    rod_names: Collection[str],
    inverse_names: Collection[str],
    names: Sequence[str],
    ranges: Sequence[tuple[float, float]],
) -> Iterable[Sequence[float]]:
    """Yield the fastest plant and the one with the tightest limits, with each extreme rod.

    The fields of `rod_names` take both ends of their `ranges`. In the fastest plant, those of
    `inverse_names` take the low end, and all others the high end.
    """
    for is_fastest in (True, False):
        yield from itertools.product(*(
            ends if name in rod_names else [ends[is_fastest != (name in inverse_names)]]
            for name, ends in zip(names, ranges, strict=True)
        ))  # fmt: skip
