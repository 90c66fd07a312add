"""These functions validate a user's argument, and return it in its canonical type."""

import dataclasses
import difflib
import functools
import importlib
import itertools
import math
import numbers
import re
import reprlib
from collections.abc import Collection, Iterable, Mapping
from types import ModuleType
from typing import Any, TypeGuard

import numpy as np
from numpy.typing import NDArray

from .annotations import is_float_field
from .isolation import isolate_import

FloatArray = NDArray[np.float64]
IntArray = NDArray[np.int64]

_FLOAT = np.dtype(np.float64)
MAX_SEED = 2**64 - 1
MAX_SEEDS = 1_000_000


def validate_integer(name: str, value: Any, low: int, high: int) -> int:
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        value = int(value)  # such as 1e5
    if type(value) is not int and not isinstance(value, np.integer):
        raise ValueError(f"{name} must be an integer, not {reprlib.repr(value)}")
    if not low <= value <= high:
        raise ValueError(f"{name} must be from {low:,} to the limit of {high:,}, not {value:,}")
    return int(value)


def validate_seed_list(seeds: Any) -> list[int]:
    if not isinstance(seeds, Iterable):
        raise ValueError(f"seeds must list the seeds, as range(1, 21) does; got {seeds!r}")
    entries = list(itertools.islice(seeds, MAX_SEEDS + 1))
    validate_integer("the number of seeds", len(entries), 1, MAX_SEEDS)
    if set(map(type, entries)) == {int} and min(entries) >= 0 and max(entries) <= MAX_SEED:
        return entries  # The loop below would take a quarter of a second for a million.
    return [validate_integer("a seed", seed, 0, MAX_SEED) for seed in entries]


def validate_grid_axis(name: str, values: Any, max_count: int) -> list[Any]:
    validate_integer(f"the number of values of {name}", len(values), 1, max_count)
    return values.tolist() if isinstance(values, np.ndarray) else list(values)


def validate_number(name: str, value: Any, low: float = -math.inf, high: float = math.inf) -> float:
    is_real = type(value) is float or (isinstance(value, numbers.Real) and type(value) is not bool)
    if not (is_real and math.isfinite(value)):
        raise ValueError(f"{name} must be a finite number, not {reprlib.repr(value)}")
    if not low <= float(value) <= high:
        raise ValueError(f"{name} must be from {low:g} to {high:g}, not {value}")
    return float(value)


def validate_positive(name: str, value: Any) -> float:
    if validate_number(name, value) <= 0:
        raise ValueError(f"{name} must be above zero, not {value}")
    return float(value)


def validate_boolean(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f"{name} must be True or False, not {reprlib.repr(value)}")
    return bool(value)


def is_valid_array(value: Any) -> TypeGuard[FloatArray]:
    """Return quickly whether `value` is a small, contiguous array of finite floats."""
    return (
        type(value) is np.ndarray
        and value.dtype is _FLOAT
        and value.size <= 10_000  # On more, BLAS starts threads.
        and value.flags.c_contiguous
        and math.isfinite(np.vdot(value, value))
    )


def validate_array(name: str, value: Any, *shape: int | None) -> FloatArray:
    """Return `value` as finite floats of the given `shape`, in which None matches any length."""
    if is_valid_array(value) and shape in (value.shape, value.ndim and (None, *value.shape[1:])):
        return value
    try:
        values = np.asarray(value)
    except ValueError:
        raise ValueError(f"{name} has rows of different lengths") from None
    if values.dtype.kind not in "fiu":
        raise ValueError(f"{name} must hold numbers only, not {reprlib.repr(value)}")
    if values.shape != shape and (
        values.ndim != len(shape)
        or any(x not in (None, size) for x, size in zip(shape, values.shape, strict=True))
    ):
        expected = str(shape).replace("None", "n")
        raise ValueError(f"{name} must have shape {expected}, not {values.shape}")
    if not (is_finite := np.isfinite(values)).all():
        index = np.argwhere(~is_finite)[0]
        raise ValueError(f"{name} must be finite, but has {values[*index]} at {index.tolist()}")
    return np.asarray(values, dtype=np.float64, order="C")


def validate_per_entry(
    name: str, value: Any, size: int, low: float = -math.inf, high: float = math.inf
) -> tuple[float, ...]:
    """Return `size` numbers from `low` to `high`. One number stands for all of them."""
    if not isinstance(value, list | tuple | range | np.ndarray):
        return (validate_number(name, value, low, high),) * size
    # The first test only saves time, for a keyword that has been validated before.
    if not (type(value) is tuple and len(value) == size and all(type(x) is float for x in value)):
        value = validate_array(name, value, size).tolist()
    return tuple(validate_number(name, x, low, high) for x in value)


def _normalize_name(name: str) -> str:
    return re.sub(r"[-_\s]", "", name).casefold()


def format_suggestion(value: Any, choices: Collection[str]) -> str:
    names = {_normalize_name(name): name for name in choices}
    matches = difflib.get_close_matches(_normalize_name(str(value)), names, n=1)
    hint = f"Did you mean {names[matches[0]]!r}? " if matches else ""
    return f"{hint}Choose from: {', '.join(choices)}"


def validate_choice(name: str, value: Any, choices: Collection[str]) -> str:
    if isinstance(value, str) and value in choices:
        return value
    raise ValueError(f"unknown {name} {reprlib.repr(value)}. {format_suggestion(value, choices)}")


def resolve_name(name: str, value: Any, choices: Collection[str]) -> str:
    """Return the choice that `value` spells, ignoring case, hyphens and underscores."""
    if isinstance(value, str) and value not in choices:
        value = {_normalize_name(x): x for x in choices}.get(_normalize_name(value), value)
    return validate_choice(name, value, choices)


def validate_registered(name: str, value: Any, choices: Collection[str], registrar: str) -> str:
    """Validate a name from a file. The error suggests the function named by `registrar`."""
    try:
        return validate_choice(name, value, choices)
    except ValueError as error:
        raise ValueError(f"{error}. If it is your own, call gx.{registrar} first") from None


def validate_field(cls: type, field: dataclasses.Field, value: Any) -> Any:
    """Return `value` in the type of the field's default, or as a float if it is so annotated."""
    name, default = field.name, field.default
    if isinstance(default, float) or (is_float_field(cls, name) and value is not None):
        return validate_number(name, value)
    if isinstance(default, tuple):
        return tuple(validate_array(name, value, len(default)).tolist())
    if isinstance(default, bool):
        return validate_boolean(name, value)
    if isinstance(default, int):
        return validate_integer(name, value, -(2**53), 2**53)
    if not isinstance(value, str):
        raise ValueError(
            f"{name} must be a string, not {reprlib.repr(value)}, unless its default is a bool, "
            "a number or a tuple of numbers"
        )
    return value


def is_built_in(definition: Any) -> bool:
    """Return whether a class or function is this package's, and so is the same in each run."""
    return str(getattr(definition, "__module__", "")).startswith("gx_cartpole.")


def get_function_name(function: Any) -> str:
    """Return the name of a function, of a partial's function, or of a callable object's class."""
    function = function.func if isinstance(function, functools.partial) else function
    return str(getattr(function, "__name__", type(function).__name__))


def validate_keywords(name: str, keywords: Iterable[str], known: Collection[str]) -> None:
    for keyword in keywords:
        validate_choice(name, keyword, known)


def validate_mapping(name: str, value: Any) -> Mapping[str, Any]:
    if not isinstance(value, Mapping):
        raise ValueError(f"{name} must map names to values, not be {reprlib.repr(value)}")
    return value


def set_fields(record: Any, **values: Any) -> None:
    """Give a frozen dataclass the validated values of its fields, from its `__post_init__`."""
    for name, value in values.items():
        object.__setattr__(record, name, value)


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or raise an error with its install command."""
    try:
        with isolate_import():
            return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f'{error.name} is missing; in the gx-cartpole directory, run: pip install ".[{extra}]"'
        ) from None
