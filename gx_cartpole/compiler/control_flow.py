"""These loops and variables serve intrinsics that interpret data or run whole episodes."""

import contextlib
from collections.abc import Callable, Collection, Iterator

from numba.core import cgutils

from .ir import INT64, Value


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


def emit_switch[T](index: Value, cases: Collection[T]) -> Iterator[T]:
    """Yield each of `cases`. What the caller then emits runs if `index` is that case's position."""
    builder = index.builder
    exit_block, invalid_block = builder.append_basic_block(), builder.append_basic_block()
    switch = builder.switch(index.code, invalid_block)
    builder.position_at_end(invalid_block)
    builder.unreachable()
    for position, case in enumerate(cases):
        switch.add_case(INT64(position), block := builder.append_basic_block())
        builder.position_at_end(block)
        yield case
        builder.branch(exit_block)
    builder.position_at_end(exit_block)
