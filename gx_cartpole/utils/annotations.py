"""These functions read the types that a dataclass declares, through aliases and unions."""

import annotationlib
import functools
import typing
from typing import Any

import numpy as np


@functools.lru_cache(maxsize=256)
def get_field_types(cls: type) -> dict[str, Any]:
    """Return the annotations by name, also those written as strings or in a base class."""
    return typing.get_type_hints(cls, format=annotationlib.Format.FORWARDREF)


def list_alternatives(annotation: Any) -> list[Any]:
    """Return the types that `annotation` allows, none of which is an alias or a union."""
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if isinstance(annotation, typing.TypeAliasType):
        return list_alternatives(annotation.__value__)
    if isinstance(annotation, typing.NewType):
        return list_alternatives(annotation.__supertype__)
    if isinstance(origin, typing.TypeAliasType):
        return list_alternatives(origin.__value__[arguments])
    if origin in (typing.Annotated, typing.Final):
        return list_alternatives(arguments[0])
    if origin is typing.Union:
        return [x for argument in arguments for x in list_alternatives(argument)]
    return [annotation]


def list_entry_types(alternatives: list[Any], index: int) -> list[Any]:
    """Return the types of the entry `index` in a tuple, a list or an array of `alternatives`."""
    entry_types = []
    for alternative in alternatives:
        origin, arguments = typing.get_origin(alternative), typing.get_args(alternative)
        if origin is np.ndarray:  # An entry is a row, or a number of the dtype.
            entry_types += [alternative, *typing.get_args(arguments[-1])]
        elif origin is tuple and ... not in arguments:
            entry_types += arguments[index : index + 1]
        else:
            entry_types += arguments[:1]
    return [x for entry_type in entry_types for x in list_alternatives(entry_type)]


def has_subclass(alternatives: list[Any], *bases: type) -> bool:
    return any(isinstance(x, type) and x is not bool and issubclass(x, bases) for x in alternatives)


def is_float_field(cls: type, name: str) -> bool:
    """Return whether the field `name` is declared as a float, which may be optional."""
    alternatives = list_alternatives(get_field_types(cls)[name])
    return has_subclass(alternatives, float) and not has_subclass(alternatives, int)
