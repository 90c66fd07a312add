"""Elementary functions are formulas, since the C library's are scalar and differ by platform."""

import math

from ..math import (
    Number,
    Numbers,
    branch_if_any,
    clip,
    evaluate_polynomial,
    float_from_bits,
    float_to_bits,
    floor,
    fma,
    maximum,
    minimum,
    where,
)

# Adding this rounds to an integer, which is then in the float's lowest bits.
_ROUNDING_OFFSET = 1.5 * 2.0**52
_HALF_PI_ERROR = 6.123233995736766e-17  # π/2 − float(π/2)
_LOG_2_ERROR = 2.3190468138462996e-17
# Added to a float's bits, it increments the exponent if the significand is at least √2.
_SQRT_2_CARRY = int((2 - math.sqrt(2)) * 2**52)

# (sin r − r) / r³ and (cos r − 1) / r² as polynomials in r²: the Taylor series, shortened by
# Chebyshev economization. For |r| ≤ π/4 their error is below 3e-17.
_SINE_COEFFICIENTS = [
    -0.16666666666666666,
    0.008333333333330946,
    -0.00019841269836755419,
    2.7557316100836803e-06,
    -2.5051131474663988e-08,
    1.5918101877910613e-10,
]
_COSINE_COEFFICIENTS = [
    -0.5,
    0.04166666666666664,
    -0.0013888888888880767,
    2.480158729368732e-05,
    -2.7557315564157524e-07,
    2.08758863850232e-09,
    -1.1367977510742621e-11,
]


def approximate_sin_cos(r: Number, term_count: int | None = None) -> list[Number]:
    """Return sin r and cos r for |r| ≤ π/4. A lower `term_count` suits a lower precision."""
    square = r * r
    return [
        fma(r * square, evaluate_polynomial(square, _SINE_COEFFICIENTS[:term_count]), r),
        fma(square, evaluate_polynomial(square, _COSINE_COEFFICIENTS[:term_count]), 1.0),
    ]


def sin_cos(angle: Number) -> Numbers:
    def reduce_range() -> list[Number]:
        # Past this size the reduction fails, and the polynomials would give any number.
        shifted = where(abs(angle) < 2.0**50, fma(angle, 2 / math.pi, _ROUNDING_OFFSET), math.nan)
        quadrant, bits = shifted - _ROUNDING_OFFSET, float_to_bits(shifted)
        remainder = fma(quadrant, -_HALF_PI_ERROR, fma(quadrant, -math.pi / 2, angle))
        sin, cos = approximate_sin_cos(remainder)
        is_odd = (bits & 1) != 0
        sin, cos = where(is_odd, cos, sin), where(is_odd, -sin, cos)
        return [where((bits & 2) != 0, -value, value) for value in (sin, cos)]

    return branch_if_any(abs(angle) > 0.78, reduce_range, approximate_sin_cos(angle))


def tanh(x: Number) -> Number:
    """Write x = k·ln(2)/2 + r, and apply the addition theorem to a Padé fraction for tanh r."""
    x = minimum(20.0, maximum(-20.0, x))  # In this order, NaN stays NaN.
    shifted = fma(x, 2 / math.log(2), _ROUNDING_OFFSET)
    r = fma(shifted - _ROUNDING_OFFSET, -math.log(2) / 2, x)
    power = float_from_bits((float_to_bits(shifted) + 1023) << 52)  # 2^k
    square = r * r
    odd = r * fma(fma(square, 21.0, 1260.0), square, 10395.0)
    even = fma(fma(square + 210.0, square, 4725.0), square, 10395.0)
    power_plus_one, power_minus_one = power + 1.0, power - 1.0
    numerator = fma(power_minus_one, even, power_plus_one * odd)
    denominator = fma(power_plus_one, even, power_minus_one * odd)
    return numerator / denominator


def _compute_power_of_two(exponent: Number) -> Number:
    return float_from_bits((float_to_bits(exponent + _ROUNDING_OFFSET) + 1023) << 52)


def exp(x: Number) -> Number:
    """Write x = k·ln 2 + r, and multiply the Taylor series of exp r by 2^k."""
    bounded = clip(x, -746.0, 710.0)
    k = floor(fma(bounded, 1 / math.log(2), 0.5))
    r = fma(k, -_LOG_2_ERROR, fma(k, -math.log(2), bounded))
    series = fma(r, evaluate_polynomial(r, [1 / math.factorial(n) for n in range(1, 15)]), 1.0)
    half = floor(0.5 * k)  # 2^k alone can overflow or underflow where the result does not.
    return where(x == x, series * _compute_power_of_two(half) * _compute_power_of_two(k - half), x)


def log(x: Number) -> Number:
    """Write x = m·2^k with m within √2 of 1, and sum the series of 2 artanh((m − 1) / (m + 1))."""
    is_subnormal = x < 2.0**-1022
    bits = float_to_bits(where(is_subnormal, x * 2.0**54, x))
    biased_exponent = (bits + _SQRT_2_CARRY) >> 52
    m = float_from_bits(bits - ((biased_exponent - 1023) << 52))
    k = biased_exponent - where(is_subnormal, 1023.0 + 54, 1023.0)
    s = (m - 1.0) / (m + 1.0)
    tail = s * s * evaluate_polynomial(s * s, [2 / n for n in range(3, 23, 2)])
    result = fma(k, math.log(2), fma(s, tail, fma(k, _LOG_2_ERROR, 2.0 * s)))
    special = where(x == 0, -math.inf, where(x > 0, x, math.nan))
    return where((x > 0) & (x < math.inf), result, special)
