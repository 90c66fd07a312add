"""Many plants that differ in numeric fields, as rows of parameters and not as a task each."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..perturbations.distributions import Sampler
from ..utils.validation import FloatArray
from .base import is_overridden
from .compiled import CompiledTask

_NUMBER_TYPES = {float, int, np.float64, np.int64}


def is_numeric_column(task: CompiledTask, name: str, values: Sequence[Any]) -> bool:
    """Return whether `values` are numbers that the keyword `name` would hold unchanged."""
    # A user's `__post_init__` may convert a value, or refuse one between two valid ones.
    has_own_rules = is_overridden(task.definition, "__post_init__")
    return (
        not (task.spec.is_editable and has_own_rules)
        and name in task.spec.randomizable_names
        and name in task.parameter_values
        and np.size(task.parameter_values[name]) == 1
        and set(map(type, values)) <= _NUMBER_TYPES
    )


def list_extreme_tasks(task: CompiledTask, columns: Mapping[str, FloatArray]) -> list[CompiledTask]:
    """Validate each combination of the columns' ends. All that lie between are then valid too."""
    ends = ({float(x.min()), float(x.max())} for x in columns.values())
    rows = itertools.product(*ends)
    return [task.replace_keywords(**dict(zip(columns, row, strict=True))) for row in rows]


def write_column(task: CompiledTask, table: FloatArray, rows: Any, name: str, values: Any) -> None:
    """Give `rows` of a table of parameters for `task.dynamics` these values of a field."""
    layout, index = task.dynamics.parameter_layout, task.dynamics.sampled_entries.index((name, 0))
    table[rows, layout.get_offset(name)] = values
    # A sampler without a range gives its first entry.
    table[rows, layout.get_offset("_samplers") + index * len(Sampler._fields)] = values
