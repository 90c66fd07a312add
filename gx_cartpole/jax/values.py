"""These classes make JAX arrays the numbers of formulas, with the compiler's semantics."""

import functools
import operator
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ..compiler.symbolic import Symbolic, is_condition, is_integer_operation
from . import words
from .words import Uint64Pair


def get_array(operand: Any) -> Any:
    """Return `operand` as floats of the caller's precision. A Python number stays one."""
    if not isinstance(operand, Value):
        return float(operand)
    return operand.array.astype(words.get_float_type())


def materialize[T](arrays: T) -> T:
    """Keep XLA on a CPU from computing `arrays` again for each array that depends on them."""
    return jax.lax.optimization_barrier(arrays) if jax.default_backend() == "cpu" else arrays


def get_condition(operand: Any) -> Any:
    return operand.array if isinstance(operand, Value) else bool(operand)


def get_words(operand: Any) -> Uint64Pair:
    """Convert an integer or a condition to a `Uint64Pair`."""
    if isinstance(operand, Integer):
        return operand.words
    if isinstance(operand, Value):
        return Uint64Pair(jnp.zeros_like(operand.array, np.uint32), operand.array.astype(np.uint32))
    return words.split_integer(int(operand))


def _make_arithmetic(for_floats: Any, for_words: Any, is_reflected: bool = False) -> Any:
    def apply(*operands: Any) -> Value:
        operands = operands[::-1] if is_reflected else operands
        if for_words and is_integer_operation(*operands):
            return Integer(for_words(*map(get_words, operands)))
        return Value(for_floats(*map(get_array, operands)))

    return apply


def _make_bitwise(function: Callable[[Any, Any], Any]) -> Any:
    def apply(*operands: Any) -> Value:
        if all(map(is_condition, operands)):
            return Value(function(*map(get_condition, operands)))
        return Integer(Uint64Pair(*map(function, *map(get_words, operands), strict=True)))

    return apply


def _make_comparison(function: Callable[[Any, Any], Any]) -> Any:
    def compare(a: Any, b: Any) -> Value:
        if is_integer_operation(a, b):
            return Value(function(words.compare_words(get_words(a), get_words(b)), 0))
        return Value(function(get_array(a), get_array(b)))

    return compare


class Value(Symbolic):
    """A value holds floats or booleans. A known `upper_bound` lets `repeat` unroll that count."""

    def __init__(self, array: Any, upper_bound: float | None = None) -> None:
        self.array, self.upper_bound = jnp.asarray(array), upper_bound

    __add__ = __radd__ = _make_arithmetic(operator.add, words.add_words)
    __mul__ = __rmul__ = _make_arithmetic(operator.mul, words.multiply_words)
    __sub__, __rsub__ = (
        _make_arithmetic(operator.sub, words.subtract_words, x) for x in (False, True)
    )
    __truediv__, __rtruediv__ = (_make_arithmetic(operator.truediv, None, x) for x in (False, True))
    __neg__ = _make_arithmetic(operator.neg, words.negate_words)
    __abs__ = _make_arithmetic(operator.abs, lambda x: x)
    __and__, __or__, __xor__ = map(_make_bitwise, (operator.and_, operator.or_, operator.xor))
    __rand__, __ror__, __rxor__ = __and__, __or__, __xor__
    __lt__, __le__, __gt__, __ge__, __eq__, __ne__ = (
        _make_comparison(getattr(operator, name)) for name in ("lt", "le", "gt", "ge", "eq", "ne")
    )

    @property
    def dtype(self) -> np.dtype:  # type: ignore[override]
        return self.array.dtype


class _PairValue(Value):
    """This value holds a `Uint64Pair`, and computes `array` only once arithmetic needs it."""

    def __init__(self, content: Uint64Pair) -> None:
        self.words, self.upper_bound = content, None


class Integer(_PairValue):
    dtype = np.dtype(np.uint64)

    def divide_integer(self, divisor: int) -> list[Integer]:
        return [*map(Integer, words.divide_words(self.words, words.split_integer(divisor)))]

    @functools.cached_property
    def array(self) -> jax.Array:  # type: ignore[override]
        return materialize(words.convert_to_float(self.words))

    def __lshift__(self, count: int) -> Integer:
        return Integer(words.shift_left(self.words, count))

    def __rshift__(self, count: int) -> Integer:
        return Integer(words.shift_right(self.words, count))


class FloatBits(_PairValue):
    """This value holds a float64's bits, so that a float32 state can hold an episode's key."""

    dtype = np.dtype(np.float64)

    @functools.cached_property
    def array(self) -> jax.Array:  # type: ignore[override]
        return words.decode_float(self.words)
