"""Formulas must have no side effects, since a trace would record one call and repeat it."""

import contextlib
import traceback
from collections.abc import Callable, Iterator
from typing import Any

from .identity import inspect_code
from .symbolic import STATEFUL_FORMULA_MESSAGE
from .tracing import Trace, trace_function

_LIBRARY_MODULES = ("gx_cartpole.", "numpy.", "contextlib")


@contextlib.contextmanager
def forbid_side_effects(subject: Any, *, is_first_trace: bool) -> Iterator[None]:
    """Raise ValueError if tracing the function or class `subject` changes what its code reads.

    The first trace may fill a cache, but may not leave a symbolic value behind.
    """
    before = None if is_first_trace else inspect_code(subject, includes_random_state=True)
    try:
        yield
    finally:
        after = inspect_code(subject, includes_random_state=True)
        if after.has_hidden_state or (before and before.digest != after.digest):
            raise ValueError(STATEFUL_FORMULA_MESSAGE)


def trace_pure_function(
    subject: Any,
    function: Callable[..., Any],
    input_count: int,
    label: str,
    usage: str,
    has_list: bool = False,
) -> Trace:
    """Trace `function`, which calls the user's `subject`. An error has `label` and `usage`."""

    def record_trace(is_first: bool) -> Trace:
        with forbid_side_effects(subject, is_first_trace=is_first):
            return trace_function(function, input_count, has_list)

    try:
        trace, second_trace = map(record_trace, (True, False))
        if repr(trace) != repr(second_trace):
            raise ValueError(f"it differs between two calls; {STATEFUL_FORMULA_MESSAGE}")
    except (TypeError, ValueError, AttributeError, IndexError) as error:
        raise ValueError(
            f"cannot compile {label}{_find_failing_line(error)}: {error}. {usage}"
        ) from error
    return trace


def _find_failing_line(error: Exception) -> str:
    """Return the innermost line of the traceback that is the user's, as a phrase."""
    lines = [
        traceback.FrameSummary(frame.f_code.co_filename, number, "").line
        for frame, number in traceback.walk_tb(error.__traceback__)
        if not str(frame.f_globals.get("__name__")).startswith(_LIBRARY_MODULES)
    ]
    return f" at `{lines[-1]}`" if lines and lines[-1] else ""
