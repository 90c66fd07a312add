"""All symbolic numbers share these derived operators, and errors for untraceable code."""

import functools
import operator
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from .. import math

_MAX_EXPONENT = 16
_EXPONENT_MESSAGE = (
    f"an exponent must be an integer from ±1 to ±{_MAX_EXPONENT}; for others use gx.math's sqrt, "
    "exp and log"
)

_UFUNCS: frozendict[str, Callable[..., Any]] = frozendict(
    {
        getattr(np, x).__name__: getattr(math, x)
        for x in math.__all__
        if isinstance(getattr(np, x, None), np.ufunc)
    },
    # Unlike those of gx.math, NumPy's return NaN for NaN.
    minimum=lambda a, b: math.where(a != a, a, math.minimum(a, b)),
    maximum=lambda a, b: math.where(a != a, a, math.maximum(a, b)),
    sign=lambda x: math.where(x != x, x, math.sign(x)),
    square=lambda x: x * x,
    power=operator.pow,
    absolute=abs,
    negative=operator.neg,
    add=operator.add,
    subtract=operator.sub,
    multiply=operator.mul,
    divide=operator.truediv,
    less=operator.lt,
    less_equal=operator.le,
    greater=operator.gt,
    greater_equal=operator.ge,
    equal=operator.eq,
    not_equal=operator.ne,
    remainder=operator.mod,
    floor_divide=operator.floordiv,
    bitwise_and=operator.and_,
    bitwise_or=operator.or_,
    bitwise_xor=operator.xor,
)


def is_integer(operand: Any) -> bool:
    """Return whether `operand` is a Python or NumPy integer, or a symbolic one such as a key."""
    if isinstance(operand, Symbolic):
        return operand.dtype == np.uint64
    return isinstance(operand, int | np.integer) and not isinstance(operand, bool)


def is_condition(operand: Any) -> bool:
    return isinstance(operand, bool) or getattr(operand, "dtype", None) == np.bool_


def is_integer_operation(*operands: Any) -> bool:
    """Return whether `operands` combine as unsigned 64-bit integers, as they do in NumPy."""
    for operand in operands:
        if isinstance(operand, Symbolic) and operand.dtype.kind == "u":
            return all(is_integer(x) or is_condition(x) for x in operands)
    return False


def _divide_floats(dividend: Any, divisor: Any) -> tuple[Any, Any]:
    """Return the results of Python's // and %, whose remainder has the sign of `divisor`."""
    remainder = math.fmod(dividend, divisor)
    has_other_sign = (remainder != 0) & ((remainder < 0) ^ (divisor < 0))
    quotient = (dividend - remainder) / divisor - math.where(has_other_sign, 1.0, 0.0)
    rounded = math.floor(quotient)  # The division can miss an integer by a rounding error.
    rounded = math.where(quotient - rounded > 0.5, rounded + 1.0, rounded)
    remainder = math.where(has_other_sign, remainder + divisor, remainder)
    return (
        math.where(divisor == 0, dividend / divisor, rounded),
        math.where(remainder == 0, math.where(divisor < 0, -0.0, 0.0), remainder),
    )


def _divide_with_remainder(dividend: Any, divisor: Any) -> tuple[Any, Any]:
    if not is_integer_operation(dividend, divisor):
        return _divide_floats(dividend, divisor)
    if isinstance(divisor, Symbolic) or not 0 < divisor <= 2**63:
        raise ValueError("the // and % of a key or an integer need a constant from 1 to 2**63")
    return dividend.divide_integer(int(divisor))


class Symbolic:
    """A subclass supplies + − * /, the comparisons, and a back end for `gx.math`."""

    dtype: np.dtype  # float64, bool, or uint64 for keys and integers

    def __pos__(self) -> Any:
        return self

    def __invert__(self: Any) -> Any:
        return self ^ (2**64 - 1 if is_integer(self) else True)

    def __floordiv__(self, divisor: Any) -> Any:
        return _divide_with_remainder(self, divisor)[0]

    def __rfloordiv__(self, dividend: Any) -> Any:
        return _divide_with_remainder(dividend, self)[0]

    def __mod__(self, divisor: Any) -> Any:
        return _divide_with_remainder(self, divisor)[1]

    def __rmod__(self, dividend: Any) -> Any:
        return _divide_with_remainder(dividend, self)[1]

    def __pow__(self, exponent: Any) -> Any:
        if isinstance(exponent, Symbolic) or abs(exponent) not in range(1, _MAX_EXPONENT + 1):
            raise ValueError(_EXPONENT_MESSAGE)
        is_float_power = is_integer(self) and not (is_integer(exponent) and exponent > 0)
        base: Any = operator.mul(self, 1.0) if is_float_power else self
        power = functools.reduce(operator.mul, [base] * abs(int(exponent)))
        return power if exponent > 0 else 1.0 / power

    def __rpow__(self, base: Any) -> NoReturn:
        raise ValueError(_EXPONENT_MESSAGE)

    def __bool__(self) -> bool:
        raise TypeError(
            "a formula cannot use if, and, or, not, min or max on a number; use &, |, ~ and "
            "gx.math's where, clip, minimum and maximum"
        )

    def __float__(self) -> float:
        raise TypeError("a formula's numbers are symbolic; use gx.math, not math or float")

    def __int__(self) -> int:
        raise TypeError("a formula cannot use int or round; use gx.math.floor")

    def __round__(self, digits: int = 0) -> int:
        return int(self)

    def __getitem__(self, index: Any) -> NoReturn:
        raise TypeError("the action and each state entry is one number; use it without an index")

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **keywords: Any) -> Any:
        if ufunc.__name__ not in _UFUNCS or method != "__call__":
            known = ", ".join(_UFUNCS)
            raise ValueError(f"a formula cannot use np.{ufunc.__name__}; it can use: {known}")
        for name in keywords:
            raise ValueError(f"a formula cannot give np.{ufunc.__name__} the argument {name}")
        if any(np.ndim(x) for x in inputs if not isinstance(x, Symbolic)):
            raise TypeError(
                "a formula cannot combine a number with an array; loop over its entries"
            )
        operands = (x if isinstance(x, Symbolic) else np.asarray(x).item() for x in inputs)
        return _UFUNCS[ufunc.__name__](*operands)
