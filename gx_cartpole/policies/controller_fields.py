"""This module splits a controller's fields into weights and constants, and joins them again."""

import dataclasses
import numbers
import reprlib
from collections.abc import Iterable, Iterator
from typing import Any, get_args

import numpy as np

from ..math import Number
from ..utils.annotations import get_field_types, has_subclass, list_alternatives, list_entry_types
from ..utils.validation import validate_number
lazy from .controller import Controller

# Each field's name and value, with the class `float` in place of each weight.
type Template = tuple[tuple[str, Any], ...]


@dataclasses.dataclass(frozen=True)
class _InnerController:
    """A template has this in place of a controller that a field holds."""

    controller_class: Any
    template: Template
    fixed_weights: tuple[float, ...] | None  # None if they are among the outer controller's


def fixed(default: Any = dataclasses.MISSING) -> Any:
    """Declare a controller's field whose floats are constants, so that no search tunes them.

    Args:
        default: The field's default, as in `dt: float = gx.fixed(0.005)`, if it has one.
    """
    return dataclasses.field(default=default, metadata={"is_tuned": False})


def list_fields(controller_class: type) -> list[dataclasses.Field]:
    """Return the fields that the subclass declares."""
    return [field for field in dataclasses.fields(controller_class) if field.name != "task"]


def _has_float(value: Any) -> bool:
    if isinstance(value, (tuple, list, np.ndarray)) and np.iterable(value):
        return any(map(_has_float, value))
    return isinstance(value, (float, np.floating))


def _convert_value(name: str, value: Any, types: list[Any], has_float: bool) -> Any:
    """Return `value` as nested tuples, with a float for each integer that stands for one.

    The declared `types` decide that. If they name no number, the field's other entries do.
    """
    if type(value) is float or (type(value) is str and not types):  # This only saves time.
        return validate_number(name, value) if type(value) is float else value
    value = value.tolist() if isinstance(value, np.ndarray | np.generic) else value
    if isinstance(value, tuple | list):
        is_typed = any(map(get_args, types))
        return tuple(
            _convert_value(name, x, list_entry_types(types, index) if is_typed else [], has_float)
            for index, x in enumerate(value)
        )
    if isinstance(value, Controller):
        return _InnerController(type(value), *split_fields(value))
    is_float, is_integer = (
        has_subclass(types, float, np.floating),
        has_subclass(types, int, np.integer),
    )
    if isinstance(value, numbers.Real) and not isinstance(value, bool):
        is_constant = isinstance(value, int) and (is_integer or not (is_float or has_float))
        return value if is_constant else validate_number(name, value)
    if value is None or (type(value) in (bool, str) and (type(value) in types or not is_float)):
        return value
    expected = "floats" if is_float else "floats, ints, bools, strings, controllers or None"
    raise ValueError(f"{name} must hold {expected}, not {reprlib.repr(value)}")


def _extract_weights(value: Any, weights: list[float]) -> Any:
    if isinstance(value, tuple):
        return tuple(_extract_weights(x, weights) for x in value)
    if isinstance(value, _InnerController):
        weights += value.fixed_weights or ()
        return dataclasses.replace(value, fixed_weights=None)
    if isinstance(value, float):
        weights.append(value)
        return float
    return value


def split_fields(controller: Any) -> tuple[Template, tuple[float, ...]]:
    """Return the template and the weights, which are in the order of the fields."""
    cls: Any = type(controller)
    template, weights = [], list[float]()
    for field in list_fields(cls):
        value, types = (
            getattr(controller, field.name),
            list_alternatives(get_field_types(cls)[field.name]),
        )
        has_float = _has_float((value, field.default))
        value = _convert_value(f"{cls.__name__}.{field.name}", value, types, has_float)
        is_tuned = field.metadata.get("is_tuned", True)
        template.append((field.name, _extract_weights(value, weights) if is_tuned else value))
    return tuple(template), tuple(weights)


def _fill_value(entry: Any, weights: Iterator[Number]) -> Any:
    if isinstance(entry, tuple):
        return tuple([next(weights) if x is float else _fill_value(x, weights) for x in entry])
    if isinstance(entry, _InnerController):
        own_weights = weights if entry.fixed_weights is None else entry.fixed_weights
        return entry.controller_class.create_unchecked(fill_template(entry.template, own_weights))
    return next(weights) if entry is float else entry


def fill_template(template: Template, weights: Iterable[Number]) -> dict[str, Any]:
    """Return each field's value, with `weights` in place of the floats."""
    remaining = iter(weights)
    return {name: _fill_value(entry, remaining) for name, entry in template}
