"""A task's formulas use these functions, besides arithmetic and comparison operators.

Each call goes to the back end of its operands: `compiler.nodes` records a trace,
`compiler.backend` emits a kernel's instructions, and `jax.backend` computes in JAX. Floats and
NumPy arrays are computed eagerly, so a formula can also be run and debugged as plain Python.
"""

from collections.abc import Callable, Iterable, Sequence
from math import pi, tau
from types import SimpleNamespace
from typing import Any

import numpy as np

__all__ = [
    "atan2", "branch_if_any", "clip", "cos", "exp", "float_from_bits", "float_to_bits", "floor",
    "fma", "log", "maximum", "minimum", "normal", "pi", "repeat", "sign", "sin", "sin_cos",
    "sqrt", "tanh", "tau", "to_integer", "uniform", "where", "wrap_angle",
]  # fmt: skip

type Number = Any  # a float, a NumPy array, or a back end's symbolic value
type Numbers = Sequence[Number]

_GOLDEN_GAMMA = 0x9E3779B97F4A7C15

_LOG_2 = 0.6931471805599453

NORMAL_LIMIT = 6.0  # the standard deviations at which normal draws are truncated
_NORMAL_COVERAGE = 0.999999998  # just below the probability within NORMAL_LIMIT
# √2 erfinv(x) / x as a polynomial in −ln(1 − x²) / 9.75 − 1: its Chebyshev interpolant.
_QUANTILE_COEFFICIENTS = [
    4.180164091, 2.216068295, -0.5308620817, 0.2363940626,
    -0.09657563558, 0.02967285989, -0.04580682001, -0.03229720826,
    0.2031812224, -0.1250383258, -0.0713245376, 0.06066942888,
]  # fmt: skip
# Likewise ln(1 + t) / t for t from 0 to 1, which is cheaper than an exact logarithm.
_LOG_COEFFICIENTS = [
    0.999990592, -0.4993146523, 0.3248495807, -0.209079536, 0.1001397327, -0.0234436558,
]  # fmt: skip
# Likewise (atan z − z) / z³ as a polynomial in z², for |z| up to tan(π/8).
_ARCTANGENT_COEFFICIENTS = [
    -0.3333333333333333, 0.19999999999995516, -0.14285714284665682, 0.11111111015187018,
    -0.0909090457530649, 0.07692183125376892, -0.06664510525508936, 0.05858140904866328,
    -0.050854078345894844, 0.03923044778479309, -0.019175404711104935,
]  # fmt: skip


def unroll_loop(count: Number, body: Callable[[Numbers], Numbers], values: Numbers) -> Numbers:
    """Do what `repeat` does, for a `count` that is a number or a NumPy array."""
    for iteration in range(1, int(np.max(count)) + 1):
        if np.ndim(count):  # Copies, since `body` may use += on its arguments.
            pairs = zip(body([*map(np.copy, values)]), values, strict=True)
            values = [np.where(count >= iteration, *pair) for pair in pairs]
        else:
            values = body(list(values))
    return list(values)


# The primitives of a back end. Each is specified by the function of the same name below.
_NUMPY = SimpleNamespace(
    fma=lambda a, b, c: a * b + c,
    fmod=np.fmod,
    where=np.where,
    sqrt=np.sqrt,
    floor=np.floor,
    tanh=np.tanh,
    exp=np.exp,
    log=np.log,
    sin_cos=lambda angle: [np.sin(angle), np.cos(angle)],
    branch_if_any=lambda condition, compute, default, _: (
        list(compute()) if np.any(condition) else default
    ),
    repeat=unroll_loop,
    broadcast_like=lambda x, reference: np.broadcast_arrays(np.float64(x), reference)[0],
    round_to_float32=lambda x: np.float64(np.float32(x)),
    to_integer=lambda x: np.asarray(x, np.int64).view(np.uint64),
    float_from_bits=lambda x: np.asarray(x, np.uint64).view(np.float64),
    float_to_bits=lambda x: np.asarray(x, np.float64).view(np.uint64),
)
_BACKENDS: dict[type, Any] = {}


def register_backend(operand_type: type, backend: Any) -> None:
    """Send calls with an operand of `operand_type` to `backend`, which has `_NUMPY`'s names."""
    _BACKENDS[operand_type] = backend


def _get_backend(*operands: Number) -> Any:
    for operand in operands:
        if backend := _BACKENDS.get(type(operand)):
            return backend
    return _NUMPY


def fma(a: Number, b: Number, c: Number) -> Number:
    """Return `a` · `b` + `c`. Compiled code rounds the result once."""
    return _get_backend(a, b, c).fma(a, b, c)


def fmod(a: Number, b: Number) -> Number:
    """Return the exact remainder of `a` / `b`, with the sign of `a`."""
    return _get_backend(a, b).fmod(a, b)


def validate_condition(name: str, condition: Number) -> Number:
    """Return `condition`, or raise a `TypeError` that mentions `name` if it is not boolean."""
    if not isinstance(condition, bool) and getattr(condition, "dtype", None) != np.bool_:
        raise TypeError(
            f"{name} must be a comparison or a bool, not a number; negate a Python bool with not"
        )
    return condition


def where(condition: Number, if_true: Number, if_false: Number) -> Number:
    """Select between two numbers, which a formula cannot do with `if`.

    Args:
        condition: A comparison or a bool. Combine conditions with &, | and ~.
        if_true: The result where `condition` holds.
        if_false: The result elsewhere.

    Raises:
        TypeError: `condition` is a number.
    """
    validate_condition("the condition of where", condition)
    return _get_backend(condition, if_true, if_false).where(condition, if_true, if_false)


def sqrt(x: Number) -> Number:
    """Return the square root of `x`."""
    return _get_backend(x).sqrt(x)


def floor(x: Number) -> Number:
    """Return the largest integral float that is not above `x`."""
    return _get_backend(x).floor(x)


def tanh(x: Number) -> Number:
    """Return the hyperbolic tangent of `x`."""
    return _get_backend(x).tanh(x)


def exp(x: Number) -> Number:
    """Return e to the power of `x`."""
    return _get_backend(x).exp(x)


def log(x: Number) -> Number:
    """Return the natural logarithm of `x`."""
    return _get_backend(x).log(x)


def sin_cos(angle: Number) -> Numbers:
    """Return the sine and the cosine of `angle`, in radians, for the cost of one."""
    return _get_backend(angle).sin_cos(angle)


def sin(angle: Number) -> Number:
    """Return the sine of `angle`, which is in radians."""
    return sin_cos(angle)[0]


def cos(angle: Number) -> Number:
    """Return the cosine of `angle`, which is in radians."""
    return sin_cos(angle)[1]


def minimum(a: Number, b: Number) -> Number:
    """Return the smaller of `a` and `b`, or `b` if either is NaN."""
    return where(a < b, a, b)


def maximum(a: Number, b: Number) -> Number:
    """Return the larger of `a` and `b`, or `b` if either is NaN."""
    return where(a > b, a, b)


def clip(x: Number, low: Number, high: Number) -> Number:
    """Return `x` limited to the range from `low` to `high`. NaN becomes `low`."""
    return minimum(maximum(x, low), high)


def sign(x: Number, magnitude: Number = 1.0) -> Number:
    """Return `magnitude` with the sign of `x`, or 0 if `x` is 0."""
    return where(x > 0, magnitude, where(x < 0, -magnitude, 0.0))


def wrap_angle(angle: Number) -> Number:
    """Return the angle from −π to π that is equivalent to `angle`, in radians."""
    return fma(floor(fma(angle, 1 / tau, 0.5)), -tau, angle)


def atan2(y: Number, x: Number) -> Number:
    """Return the angle of the point (`x`, `y`) from −π to π, in radians. The origin gives 0."""
    is_steep = abs(y) > abs(x)
    small, large = where(is_steep, abs(x), abs(y)), where(is_steep, abs(y), abs(x))
    is_shifted = small > (2**0.5 - 1) * large  # The angle is then measured from π/4.
    divisor = where(is_shifted, small + large, where(large == 0, 1.0, large))
    z = where(is_shifted, small - large, small) / divisor
    angle = fma(z * z * z, evaluate_polynomial(z * z, _ARCTANGENT_COEFFICIENTS), z)
    angle = where(is_shifted, pi / 4 + angle, angle)
    angle = where(is_steep, pi / 2 - angle, angle)
    angle = where(x < 0, pi - angle, angle)
    return where(y < 0, -angle, angle)


def evaluate_polynomial(x: Number, coefficients: Numbers) -> Number:
    """Return the polynomial in `x` whose `coefficients` begin with the lowest power.

    It uses Estrin's scheme, whose pairs of terms have no data dependency.
    """
    pairs = [
        fma(x, high, low) for low, high in zip(coefficients[::2], coefficients[1::2], strict=False)
    ]
    terms = [*pairs, *coefficients[2 * len(pairs) :]]
    return pairs[0] if len(terms) == 1 else evaluate_polynomial(x * x, terms)


def branch_if_any(
    condition: Number,
    compute: Callable[[], Iterable[Number]],
    default: Numbers,
    is_likely: bool = False,
) -> Numbers:
    """Skip a computation unless a lane, which is one of the episodes run together, needs it.

    Args:
        condition: Whether a lane needs the computation.
        compute: A function without arguments that returns the numbers. They must equal `default`
            in the lanes where `condition` is false, or a lane would depend on its neighbours.
        default: The numbers to return if no lane needs the computation.
        is_likely: A hint to the compiler that `condition` usually holds.

    Returns:
        The result of `compute()` if `condition` holds in any lane, and otherwise `default`.
    """
    return _get_backend(condition).branch_if_any(condition, compute, default, is_likely)


def repeat(count: Number, body: Callable[[Numbers], Numbers], initial: Numbers) -> Numbers:
    """Apply a function repeatedly, which a formula cannot do with a loop of variable length.

    Args:
        count: The number of iterations, which is rounded down. Below 1, there is none. It may be
            a float field, or depend on the state.
        body: A function that takes a sequence of numbers, and returns as many.
        initial: The numbers that the first iteration takes.

    Returns:
        The result of the last iteration, or `initial` if there is none.
    """
    return _get_backend(count, *initial).repeat(count, body, initial)


def broadcast_like(x: Number, reference: Number) -> Number:
    """Return `x` as a float in each lane of `reference`."""
    return _get_backend(x, reference).broadcast_like(x, reference)


def round_to_float32(x: Number) -> Number:
    """Return the float32 value that is nearest to `x`, in the type of `x`."""
    return _get_backend(x).round_to_float32(x)


def to_integer(x: Number) -> Number:
    """Convert the integral float `x` to an unsigned 64-bit integer, such as a draw's counter."""
    return _get_backend(x).to_integer(x)


def float_from_bits(bits: Number) -> Number:
    """Return the float with the 64-bit pattern `bits`, so that a state can hold a random key."""
    return _get_backend(bits).float_from_bits(bits)


def float_to_bits(x: Number) -> Number:
    """Return the bits of the float `x` as a 64-bit integer. It inverts `float_from_bits`."""
    return _get_backend(x).float_to_bits(x)


@np.errstate(over="ignore")
def compute_random_bits(key: Number, counter: Number) -> Number:
    """Return output number `counter` of SplitMix64 for `key`, on wrapping 64-bit integers."""
    if isinstance(key, int):  # A Python integer would not wrap.
        key = np.uint64(key) if isinstance(counter, int) else (counter & 0) + key
    z = (key ^ _GOLDEN_GAMMA) + ((key & 0) + counter) * _GOLDEN_GAMMA
    z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9
    z = (z ^ (z >> 27)) * 0x94D049BB133111EB
    return z ^ (z >> 31)


def uniform(key: Number, counter: Number, low: Number = -1.0, high: Number = 1.0) -> Number:
    """Return a uniform random number. Equal keys and counters give equal draws.

    Args:
        key: The 64-bit integer that selects the random stream, such as an episode's key.
        counter: The integer index of the draw within that stream.
        low: The lower end of the range.
        high: The upper end of the range.
    """
    return fma(compute_random_bits(key, counter) >> 11, (high - low) * 2.0**-53, low)


def compute_normal_quantile(x: Number) -> Number:
    """Return the standard normal quantile at (1 + `x`) / 2, with a relative error below 1e-5."""
    x = x * _NORMAL_COVERAGE
    bits = float_to_bits(maximum(fma(-x, x, 1.0), 3.9e-9))  # In float32, x can round to ±1.
    exponent, fraction = bits >> 52, float_from_bits(bits & (2**52 - 1) | 1023 << 52) - 1.0
    offset = fma(exponent, -_LOG_2 / 9.75, 1023 * _LOG_2 / 9.75 - 1)
    scaled_log = fma(
        fraction * (-1 / 9.75), evaluate_polynomial(fraction, _LOG_COEFFICIENTS), offset
    )
    return x * evaluate_polynomial(scaled_log, _QUANTILE_COEFFICIENTS)


def normal(key: Number, counter: Number) -> Number:
    """Return a standard normal random number, truncated at ±6.

    Args:
        key: The 64-bit integer that selects the random stream, such as an episode's key.
        counter: The integer index of the draw. `uniform` reads the same stream, so independent
            draws need different counters.
    """
    return compute_normal_quantile(uniform(key, counter))
