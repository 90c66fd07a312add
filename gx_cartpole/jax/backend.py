"""This module implements the primitives of `gx.math` for JAX arrays."""

import math
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ..compiler.elementary import approximate_sin_cos
from ..compiler.symbolic import is_condition, is_integer_operation
from ..math import register_backend
from . import words
from .values import FloatBits, Integer, Value, get_array, get_condition, get_words, materialize

_MAX_UNROLLED_COUNT = 2
_FLOAT32_TERM_COUNT = 4
# π/2 in two parts. The first has few bits, so that its multiples are exact in float32.
_HALF_PI_HEAD = 1.5703125
_HALF_PI_TAIL = math.pi / 2 - _HALF_PI_HEAD

type Body = Callable[[Sequence[Value]], Sequence[Any]]


def fma(a: Any, b: Any, c: Any) -> Any:
    """Return `a` · `b` + `c`, without a constant zero product.

    XLA would keep that product, and so the random draws of a start without spread.
    """
    return c if isinstance(a, float) and a == 0 and isinstance(c, Value) else a * b + c


def where(condition: Any, if_true: Any, if_false: Any) -> Value:
    mask = get_condition(condition)
    if isinstance(if_true, FloatBits) and isinstance(if_false, FloatBits):
        return FloatBits(words.select_words(mask, if_true.words, if_false.words))
    if is_integer_operation(if_true, if_false):
        return Integer(words.select_words(mask, get_words(if_true), get_words(if_false)))
    return Value(jnp.where(mask, get_array(if_true), get_array(if_false)))


def _wrap_function(function: Callable[..., Any]) -> Callable[..., Value]:
    return lambda *operands: Value(function(*map(get_array, operands)))


def _limit_gradient_to_positive(function: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """Make the gradient of `function` zero, not infinite or NaN, at non-positive arguments."""
    return lambda x: function(jnp.where(x > 0, x, jax.lax.stop_gradient(x)))


floor, tanh, exp = map(_wrap_function, (jnp.floor, jnp.tanh, jnp.exp))
fmod = _wrap_function(jnp.fmod)
sqrt, log = (_wrap_function(_limit_gradient_to_positive(x)) for x in (jnp.sqrt, jnp.log))
round_to_float32 = _wrap_function(lambda x: x.astype(np.float32))


def sin_cos(angle: Value) -> list[Value]:
    """Return the sine and cosine, in float32 by polynomials, which vectorize unlike XLA's own."""
    x = get_array(angle)
    if x.dtype == np.float64:
        return [Value(jnp.sin(x)), Value(jnp.cos(x))]
    quadrant = jnp.floor(x * (2 / math.pi) + 0.5)
    remainder = x - quadrant * _HALF_PI_HEAD - quadrant * _HALF_PI_TAIL
    sin, cos = map(get_array, approximate_sin_cos(Value(remainder), _FLOAT32_TERM_COUNT))
    bits = quadrant.astype(np.int32)
    sin, cos = jnp.where(bits & 1, cos, sin), jnp.where(bits & 1, -sin, cos)
    return [*map(Value, materialize([jnp.where(bits & 2, -x, x) for x in (sin, cos)]))]


def branch_if_any(
    condition: Value, compute: Callable[[], Iterable[Any]], default: Sequence[Any], is_likely: bool
) -> list[Value]:
    return [
        (condition & a) | (~condition & b) if is_condition(b) else where(condition, a, b)
        for a, b in zip(compute(), default, strict=True)
    ]


def repeat(count: Any, body: Body, initial: Sequence[Any]) -> list[Value]:
    """Apply `body` `count` times.

    If `count` has an upper bound, the loop is differentiable, and gives NaN past that bound.
    """
    bound = count.upper_bound if isinstance(count, Value) else count
    limit = jnp.floor(get_array(count))
    # A loop carries floats only, which would lose a key's bits.
    if bound is not None and any(isinstance(x, Integer | FloatBits) for x in initial):
        for index in range(math.floor(bound)):
            pairs = zip(body(list(initial)), initial, strict=True)
            initial = [where(Value(index < limit), *pair) for pair in pairs]
        return list(initial)

    def apply_body(index: Any, arrays: list[jax.Array]) -> list[jax.Array]:
        updated = map(get_array, body([Value(x) for x in arrays]))
        pairs = zip(updated, arrays, strict=True)
        return materialize([jnp.where(index < limit, *pair) for pair in pairs])

    _, *arrays = jnp.broadcast_arrays(limit, *map(get_array, initial))
    if bound is None:
        return [*map(Value, jax.lax.fori_loop(0, limit.max().astype(int), apply_body, arrays))]
    if bound <= _MAX_UNROLLED_COUNT:
        for index in range(math.floor(bound)):
            arrays = apply_body(index, arrays)
    else:
        arrays = jax.lax.fori_loop(0, math.floor(bound), apply_body, arrays)
    return [Value(jnp.where(limit <= bound, x, np.nan)) for x in arrays]


def broadcast_like(x: Any, reference: Value) -> Value:
    """Convert `x` to a value, since arrays broadcast by themselves."""
    return x if isinstance(x, FloatBits) else Value(get_array(x))


def to_integer(x: Value) -> Integer:
    return x if isinstance(x, Integer) else Integer(words.convert_from_float(get_array(x)))


def float_from_bits(bits: Integer) -> FloatBits:
    return FloatBits(bits.words)


def float_to_bits(x: Value) -> Integer:
    return Integer(x.words if isinstance(x, FloatBits) else words.encode_float(get_array(x)))


for _operand_type in (Value, Integer, FloatBits):
    register_backend(_operand_type, sys.modules[__name__])
