"""A 64-bit integer is a pair of uint32, since JAX has no wider type by default."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

_bitcast = jax.lax.bitcast_convert_type
# The difference between the exponent biases of float64 and float32.
_BIAS_DIFFERENCE = 1023 - 127


class Uint64Pair(NamedTuple):
    """An unsigned 64-bit integer is stored as its high and low 32-bit words."""

    high: Any
    low: Any


def get_float_type() -> np.dtype:
    """Return float32, or float64 if the caller has enabled that in JAX."""
    return jax.dtypes.canonicalize_dtype(np.float64)


def split_integer(value: int) -> Uint64Pair:
    return Uint64Pair(*(jnp.asarray(np.uint32(x)) for x in divmod(value % 2**64, 2**32)))


def add_words(a: Uint64Pair, b: Uint64Pair) -> Uint64Pair:
    low = a.low + b.low
    return Uint64Pair(a.high + b.high + (low < a.low).astype(np.uint32), low)


def negate_words(a: Uint64Pair) -> Uint64Pair:
    return add_words(Uint64Pair(~a.high, ~a.low), split_integer(1))


def multiply_words(a: Uint64Pair, b: Uint64Pair) -> Uint64Pair:
    """Multiply modulo 2⁶⁴. The carry of the low words' product comes from their 16-bit halves."""
    (a1, a0), (b1, b0) = ((x.low >> 16, x.low & 0xFFFF) for x in (a, b))
    middle = a1 * b0 + (a0 * b0 >> 16)
    carry = a1 * b1 + (middle >> 16) + ((middle & 0xFFFF) + a0 * b1 >> 16)
    return Uint64Pair(a.high * b.low + a.low * b.high + carry, a.low * b.low)


def shift_left(a: Uint64Pair, count: int) -> Uint64Pair:
    if count >= 32:
        return Uint64Pair(a.low << count - 32, jnp.zeros_like(a.low))
    return Uint64Pair(a.high << count | a.low >> 32 - count, a.low << count) if count else a


def shift_right(a: Uint64Pair, count: int) -> Uint64Pair:
    if count >= 32:
        return Uint64Pair(jnp.zeros_like(a.high), a.high >> count - 32)
    return Uint64Pair(a.high >> count, a.low >> count | a.high << 32 - count) if count else a


def subtract_words(a: Uint64Pair, b: Uint64Pair) -> Uint64Pair:
    return add_words(a, negate_words(b))


def select_words(condition: Any, if_true: Uint64Pair, if_false: Uint64Pair) -> Uint64Pair:
    return jax.tree.map(lambda a, b: jnp.where(condition, a, b), if_true, if_false)


def compare_words(a: Uint64Pair, b: Uint64Pair) -> jax.Array:
    """Return −1 where `a` is below `b`, 0 where they are equal, and else 1."""
    first, second = (jnp.where(a.high == b.high, x.low, x.high) for x in (a, b))
    return (first > second).astype(np.int32) - (first < second)


def divide_words(dividend: Uint64Pair, divisor: Uint64Pair) -> tuple[Uint64Pair, Uint64Pair]:
    """Return the quotient and the remainder, by long division. `divisor` is at most 2⁶³."""

    def append_bit(_: Any, pair: tuple[Uint64Pair, Uint64Pair]) -> tuple[Uint64Pair, Uint64Pair]:
        bits, remainder = pair  # The quotient's bits replace those of the dividend.
        remainder = add_words(shift_left(remainder, 1), shift_right(bits, 63))
        fits, bits = compare_words(remainder, divisor) >= 0, shift_left(bits, 1)
        remainder = select_words(fits, subtract_words(remainder, divisor), remainder)
        return Uint64Pair(bits.high, bits.low | fits), remainder

    dividend = Uint64Pair(*jnp.broadcast_arrays(*dividend))
    return jax.lax.fori_loop(0, 64, append_bit, (dividend, jax.tree.map(jnp.zeros_like, dividend)))


def convert_to_float(a: Uint64Pair) -> jax.Array:
    return a.high.astype(get_float_type()) * 2.0**32 + a.low.astype(get_float_type())


def convert_from_float(x: jax.Array) -> Uint64Pair:
    high, low = jnp.divmod(abs(x), 2.0**32)
    magnitude = Uint64Pair(high.astype(np.uint32), low.astype(np.uint32))
    return select_words(x < 0, negate_words(magnitude), magnitude)


def encode_float(x: jax.Array) -> Uint64Pair:
    """Return the bits of `x` as a float64."""
    if x.dtype == np.float64:
        bits = _bitcast(x, np.uint64)
        return Uint64Pair((bits >> 32).astype(np.uint32), bits.astype(np.uint32))
    bits = _bitcast(x, np.uint32)
    magnitude = jnp.where(x == 0, 0, (bits << 1 >> 4) + (_BIAS_DIFFERENCE << 20))
    return Uint64Pair(bits >> 31 << 31 | magnitude, bits << 29)


def decode_float(a: Uint64Pair) -> jax.Array:
    """Invert `encode_float`, for a number within the range of the caller's precision."""
    if get_float_type() == np.float64:
        return _bitcast(a.high.astype(np.uint64) << 32 | a.low.astype(np.uint64), np.float64)
    magnitude = jnp.maximum(a.high << 1 >> 1, _BIAS_DIFFERENCE << 20) - (_BIAS_DIFFERENCE << 20)
    return _bitcast(a.high >> 31 << 31 | magnitude << 3 | a.low >> 29, np.float32)
