"""This back end of `gx.math` traces which results of a formula depend on marked inputs.

Other inputs are ordinary numbers, so a term that a field of zero switches off has no dependency.
"""

import sys
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from ..math import Numbers, register_backend
from .symbolic import Symbolic


def _propagate(*_: Any) -> Dependent:
    return Dependent()


def _compare(*_: Any) -> Dependent:
    return Dependent(np.bool_)


def _multiply(a: Any, b: Any) -> Any:
    is_zero = any(not isinstance(x, Dependent) and x == 0 for x in (a, b))
    return 0.0 if is_zero else Dependent()


class Dependent(Symbolic):
    """An instance is a marked input, or a number that depends on one."""

    def __init__(self, dtype: Any = np.float64) -> None:
        self.dtype = np.dtype(dtype)

    def _combine_bits(self, other: Any) -> Dependent:
        return Dependent(self.dtype)

    __add__ = __radd__ = __sub__ = __rsub__ = __truediv__ = __rtruediv__ = _propagate
    __neg__ = __abs__ = __lshift__ = __rshift__ = _propagate
    __lt__ = __le__ = __gt__ = __ge__ = __eq__ = __ne__ = _compare  # type: ignore[assignment]
    __and__ = __rand__ = __or__ = __ror__ = __xor__ = __rxor__ = _combine_bits
    __mul__ = __rmul__ = _multiply


sqrt = floor = tanh = exp = log = fmod = broadcast_like = round_to_float32 = _propagate
to_integer = float_from_bits = float_to_bits = _propagate


def fma(a: Any, b: Any, c: Any) -> Any:
    return a * b + c


def sin_cos(angle: Dependent) -> Numbers:
    return [Dependent(), Dependent()]


def where(condition: Any, if_true: Any, if_false: Any) -> Any:
    if isinstance(condition, Dependent):
        return Dependent()
    return if_true if condition else if_false


def branch_if_any(
    condition: Dependent, compute: Callable[[], Iterable[Any]], default: Numbers, is_likely: bool
) -> Numbers:
    return [Dependent() for _ in default]


def repeat(count: Any, body: Callable[[Numbers], Numbers], initial: Numbers) -> Numbers:
    if isinstance(count, Dependent):
        return [Dependent() for _ in initial]
    for _ in range(int(count)):
        initial = body(initial)
    return initial


def has_dependency(values: Iterable[Any]) -> bool:
    return any(isinstance(value, Dependent) for value in values)


register_backend(Dependent, sys.modules[__name__])
