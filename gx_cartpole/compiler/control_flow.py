"""These loops and variables serve formulas that interpret data or run whole episodes."""

import contextlib
from collections.abc import Callable, Iterator

from numba.core import cgutils

from .ir import Value


class Variable:
    """A variable holds a value that a loop may assign. LLVM keeps it in a register."""

    def __init__(self, initial: Value) -> None:
        self._builder = initial.builder
        self._pointer = cgutils.alloca_once_value(initial.builder, initial.code)

    def load(self) -> Value:
        return Value(self._builder, self._builder.load(self._pointer))

    def store(self, value: Value) -> None:
        self._builder.store(value.code, self._pointer)

    def advance(self, increment: Value | int) -> Value:
        """Add `increment`, and return the previous value."""
        self.store((previous := self.load()) + increment)
        return previous


@contextlib.contextmanager
def emit_loop(count: Value) -> Iterator[tuple[Value, Callable[[Value], None]]]:
    """Repeat the block `count` times. It gets the index, and a function for `if ...: break`."""

    def break_if(condition: Value) -> None:
        with count.builder.if_then(condition.code, likely=False):
            loop.do_break()

    with cgutils.for_range(count.builder, count.code) as loop:
        yield Value(count.builder, loop.index), break_if
