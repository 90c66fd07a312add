"""Formulas must keep no state, since a trace would record one call and repeat it.

Most state shows as a difference between two traces. A counter may not, so the variables with
which the user's functions start are compared too.
"""

import contextlib
import io
import os
import sys
import sysconfig
import traceback
import types
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .nodes import STATEFUL_FORMULA_MESSAGE
from .symbolic import Symbolic
from .tracing import Trace, trace_function

_LIBRARY_PATHS = (
    *(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")),
    *(f"{Path(__file__).parents[1]}{os.sep}", "<frozen"),
)
_MAX_DEPTH, _MAX_SUBJECTS, _MAX_HASHES = 16, 256, 4096
# Comparing variables takes as long as 20 traces, and a search over formulas repeats the same code.
_MAX_COMPARED_TRACES = 16
# By identity, a user's function or class, with the hashes of its traces that have been checked.
_checked_subjects: dict[int, tuple[Any, set[int]]] = {}


@dataclass(eq=False)
class _OpaqueIterator:
    """The position of this iterator cannot be read, so one that outlives a call is state."""

    iterator: Iterator[Any]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _OpaqueIterator) and self.iterator is not other.iterator


def _copy_state(value: Any, names: tuple[str, ...], seen: dict[int, Any], depth: int = 0) -> Any:
    """Return `value` as plain data. Of a module or a class, only the attributes `names` count."""
    if isinstance(value, int | float | str | bytes):
        return repr(value) if value != value else value
    if depth > _MAX_DEPTH or id(value) in seen or isinstance(value, Symbolic | io.IOBase | None):
        return None
    seen[id(value)] = value  # This keeps its identity from being used again.
    if isinstance(value, types.ModuleType | type | types.FunctionType):
        parts: Any = [*map(vars(value).get, names)]
    elif isinstance(value, dict | list | tuple | set | deque):
        parts = [*value.items()] if isinstance(value, dict) else value
    else:
        try:
            parts = type(value), *value.__reduce_ex__(4)[1:3]
        except Exception:  # Each class has its own error for an object that cannot be pickled.
            return _OpaqueIterator(value) if isinstance(value, Iterator) else None
    return [_copy_state(part, names, seen, depth + 1) for part in parts]


@contextlib.contextmanager
def _record_variables() -> Iterator[dict[types.CodeType, Any]]:
    """Yield the variables of each user's function that runs in the block, at its first call."""
    variables: dict[types.CodeType, Any] = {}

    def record_call(frame: types.FrameType, event: str, _: Any) -> None:
        code = frame.f_code
        if event != "call" or code.co_filename.startswith(_LIBRARY_PATHS) or code in variables:
            return
        values = [*frame.f_locals.values(), *map(frame.f_globals.get, code.co_names)]
        variables[code] = _copy_state(values, code.co_names, {})

    previous = sys.getprofile()
    sys.setprofile(record_call)
    try:
        yield variables
    finally:
        sys.setprofile(previous)


def trace_without_state(subject: Any, record_trace: Callable[[], Trace]) -> Trace:
    """Return the trace of the user's function or class `subject`, which must keep no state.

    The first call may fill a cache. A trace that was checked before is not checked again.
    """
    trace = record_trace()
    if len(_checked_subjects) == _MAX_SUBJECTS:
        _checked_subjects.clear()
    # The entry keeps the identity of `subject` from being used again.
    _, hashes = _checked_subjects.setdefault(id(subject), (subject, set()))
    if (key := hash(trace)) in hashes:
        return trace
    traces, variables = [trace], []
    if len(hashes) >= _MAX_COMPARED_TRACES:
        traces.append(record_trace())
    else:
        for _ in range(2):
            with _record_variables() as recorded:
                traces.append(record_trace())
            variables.append(recorded)
    # With `repr`, NaN equals itself and −0.0 differs from 0.0.
    if (
        len({(x.operations, repr(x.constants)) for x in traces}) > 1
        or variables[:1] != variables[1:]
    ):
        raise ValueError(f"it differs between two calls; {STATEFUL_FORMULA_MESSAGE}")
    if len(hashes) < _MAX_HASHES:
        hashes.add(key)
    return trace


def trace_pure_function(
    subject: Any,
    function: Callable[..., Any],
    input_count: int,
    label: str,
    usage: str,
    has_list: bool = False,
) -> Trace:
    """Trace `function`, which calls the user's `subject`. An error has `label` and `usage`."""
    try:
        return trace_without_state(subject, lambda: trace_function(function, input_count, has_list))
    except (TypeError, ValueError, AttributeError, IndexError) as error:
        raise ValueError(
            f"cannot compile {label}{_find_failing_line(error)}: {error}. {usage}"
        ) from error


def _find_failing_line(error: Exception) -> str:
    """Return the innermost line of the traceback that is the user's, as a phrase."""
    frames = traceback.extract_tb(error.__traceback__)
    lines = [x.line for x in frames if not x.filename.startswith(_LIBRARY_PATHS)]
    return f" at `{lines[-1]}`" if lines and lines[-1] else ""
