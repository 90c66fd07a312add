"""This module splits a controller's fields into weights and constants, and joins them again."""

import dataclasses
import numbers
import re
import reprlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..math import Number, Numbers
from ..utils.validation import validate_number

# Each field's name and value, with the class `float` in place of each weight.
type Template = tuple[tuple[str, Any], ...]


def list_fields(controller_class: type) -> list[dataclasses.Field]:
    """Return the fields that the subclass declares."""
    return [field for field in dataclasses.fields(controller_class) if field.name != "task"]


def _has_float(value: Any) -> bool:
    if isinstance(value, tuple | list | np.ndarray) and np.iterable(value):
        return any(map(_has_float, value))
    return isinstance(value, float | np.floating)


def _are_integers_weights(field: dataclasses.Field, value: Any) -> bool:
    """Return whether an integer in `value` stands for a float, as 2 does in `Pid(gain=2)`."""
    type_names = re.findall(r"\w+", str(field.type))
    return "int" not in type_names and ("float" in type_names or _has_float((value, field.default)))


def _split_value(name: str, value: Any, are_integers_weights: bool, weights: list[float]) -> Any:
    value = value.tolist() if isinstance(value, np.ndarray | np.generic) else value
    if isinstance(value, tuple | list):
        return tuple(_split_value(name, x, are_integers_weights, weights) for x in value)
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        if value is not None and (are_integers_weights or type(value) not in (bool, str)):
            expected = "floats" if are_integers_weights else "floats, ints, bools, strings or None"
            raise ValueError(f"{name} must hold {expected}, not {reprlib.repr(value)}")
        return value
    if isinstance(value, int) and not are_integers_weights:
        return value
    weights.append(validate_number(name, value))
    return float


def split_fields(controller: Any) -> tuple[Template, tuple[float, ...]]:
    """Return the template and the weights, which are in the order of the fields."""
    template, weights = [], list[float]()
    for field in list_fields(type(controller)):
        name, value = f"{type(controller).__name__}.{field.name}", getattr(controller, field.name)
        entry = _split_value(name, value, _are_integers_weights(field, value), weights)
        template.append((field.name, entry))
    return tuple(template), tuple(weights)


def _fill_value(entry: Any, weights: Iterator[Number]) -> Any:
    if isinstance(entry, tuple):
        return tuple(_fill_value(x, weights) for x in entry)
    return next(weights) if entry is float else entry


def fill_template(template: Template, weights: Numbers) -> dict[str, Any]:
    """Return each field's value, with `weights` in place of the floats."""
    remaining = iter(weights)
    return {name: _fill_value(entry, remaining) for name, entry in template}
