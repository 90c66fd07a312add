"""Formulas must have no side effects, since a trace would record one call and repeat it."""

import contextlib
import traceback
from collections.abc import Iterator
from typing import Any

from .identity import inspect_code
from .symbolic import STATEFUL_FORMULA_MESSAGE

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


def find_failing_line(error: Exception) -> str:
    """Return the innermost line of the traceback that is the user's, as a phrase."""
    lines = [
        traceback.FrameSummary(frame.f_code.co_filename, number, "").line
        for frame, number in traceback.walk_tb(error.__traceback__)
        if not str(frame.f_globals.get("__name__")).startswith(_LIBRARY_MODULES)
    ]
    return f" at `{lines[-1]}`" if lines and lines[-1] else ""
