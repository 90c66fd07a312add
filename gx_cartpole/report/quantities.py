"""The names and units under which plots and pages show a task's numbers."""

import math
from typing import NamedTuple

import numpy as np

from ..tasks.base import Task, is_overridden
from ..tasks.compiled import CompiledTask
from ..tasks.shapes import Quantity
from ..utils.validation import FloatArray


class Column(NamedTuple):
    """A `Quantity` with its defaults filled in, and with degrees in place of radians."""

    name: str
    axis_label: str = ""
    unit: str = ""
    scale: float = 1.0  # from the task's unit to `unit`
    limit: float | None = None  # in the task's unit
    violation: str = ""


def _create_column(name: str, quantity: Quantity | None) -> Column:
    label, unit, symbol, limit, violation = quantity or Quantity(name)
    is_angle = unit.partition("/")[0] == "rad"
    unit, scale = (unit.replace("rad", "°"), math.degrees(1)) if is_angle else (unit, 1.0)
    axis_label = f"{label} ({unit})" if unit else label
    return Column(symbol or name, axis_label, unit, scale, limit and float(limit), violation)


def unwrap_angle(column: Column, values: FloatArray) -> FloatArray:
    """Remove the jumps of 2π from an episode's angle, if the task wraps it to ±π.

    Any other series is returned unchanged. The initial state may be outside that range.
    """
    is_angle = column.unit == "°" and column.scale != 1
    return np.unwrap(values) if is_angle and (abs(values[1:]) <= math.pi).all() else values


def list_state_quantities(task: Task) -> list[Column]:
    quantities = task.get_quantities()
    return [_create_column(str(name), quantities.get(name)) for name in task.state_names]


def get_force_quantity(task: Task) -> Column:
    name = "force" if is_overridden(task, "get_force") else "action"
    return _create_column(name, task.get_quantities().get("force"))


def list_observation_names(task: CompiledTask) -> list[str]:
    """Return the task's `observation_names`, with the symbols of the state's entries."""
    pairs = zip(task.state_names, list_state_quantities(task.definition), strict=True)
    symbols = {name: quantity.name for name, quantity in pairs}
    return [
        " ".join(symbols.get(x, x) for x in str(name).split(" ")) for name in task.observation_names
    ]
