"""This module implements the primitives of `gx.math` as LLVM instructions."""

import functools
import math
import sys
from collections.abc import Callable, Iterable
from typing import Any

from llvmlite import ir

from ..math import register_backend, unroll_loop
from . import elementary
from .ir import BOOL, FLOAT64, INT64, Value, Values, call_intrinsic, convert_operands
from .symbolic import is_integer, is_integer_operation

fma, sqrt, floor = (functools.partial(call_intrinsic, name) for name in ("fma", "sqrt", "floor"))
sin_cos, tanh, exp, log = elementary.sin_cos, elementary.tanh, elementary.exp, elementary.log


def where(condition: Any, if_true: Any, if_false: Any) -> Value:
    element_type = INT64 if is_integer_operation(if_true, if_false) else FLOAT64
    _, *choices = convert_operands(element_type, condition, if_true, if_false)
    reference = choices[0] if element_type == FLOAT64 else choices[0] & 0  # for the lane count
    mask = convert_operands(BOOL, condition, reference)[0]
    return mask.emit("select", mask.code, *(choice.code for choice in choices))


def fmod(dividend: Any, divisor: Any) -> Value:
    """While the quotient is an exact integer, one fused multiply-add gives the exact remainder."""
    dividend, divisor = convert_operands(FLOAT64, dividend, divisor)
    magnitude, modulus = abs(dividend), abs(divisor)
    quotient = floor(magnitude / modulus)
    remainder = fma(-quotient, modulus, magnitude)
    remainder = where(remainder < 0, remainder + modulus, remainder)  # The quotient rounded up.
    return branch_if_any(
        (quotient >= 2.0**52) | (modulus == math.inf),
        lambda: [dividend.emit("frem", dividend.code, divisor.code)],
        [call_intrinsic("copysign", remainder, dividend)],
        is_likely=False,
    )[0]


def branch_if_any(
    condition: Value, compute: Callable[[], Iterable[Value]], default: Values, is_likely: bool
) -> list[Value]:
    def convert_literal(x: Any) -> Value:
        return x if isinstance(x, Value) else broadcast_like(x, condition)

    default = [*map(convert_literal, default)]
    builder, entry_block = condition.builder, condition.builder.block
    with builder.if_then((condition.pack_bits() != 0).code, is_likely):
        # An empty assembly block keeps LLVM from computing both sides and selecting.
        builder.asm(ir.FunctionType(ir.VoidType(), []), "", "", [], side_effect=True)
        computed, taken_block = [*map(convert_literal, compute())], builder.block
    merged = [value.emit("phi", value.code.type) for value in default]
    for phi, if_skipped, if_taken in zip(merged, default, computed, strict=True):
        phi.code.add_incoming(if_skipped.code, entry_block)
        phi.code.add_incoming(if_taken.code, taken_block)
    return merged


def repeat(count: Any, body: Callable[[Values], Values], initial: Values) -> Values:
    if not isinstance(count, Value):
        return unroll_loop(count, body, initial)
    count, initial = count.convert(FLOAT64), convert_operands(FLOAT64, count, *initial)[1:]
    builder, entry_block = count.builder, count.builder.block
    test_block, loop_block, exit_block = (builder.append_basic_block() for _ in range(3))
    builder.branch(test_block)
    builder.position_at_end(test_block)
    remaining, *current = (value.emit("phi", value.code.type) for value in (count, *initial))
    is_running = remaining >= 1.0
    builder.cbranch((is_running.pack_bits() != 0).code, loop_block, exit_block)
    builder.position_at_end(loop_block)
    updated = [remaining - 1.0, *(broadcast_like(x, current[0]) for x in body(list(current)))]
    if count.lanes > 1:  # A lane that has finished its own count keeps its values.
        updated[1:] = (where(is_running, *x) for x in zip(updated[1:], current, strict=True))
    for phi, first, later in zip((remaining, *current), (count, *initial), updated, strict=True):
        phi.code.add_incoming(first.code, entry_block)
        phi.code.add_incoming(later.code, builder.block)
    builder.branch(test_block)
    builder.position_at_end(exit_block)
    return current


def broadcast_like(x: Any, reference: Value) -> Value:
    if isinstance(reference, Value) and is_integer(reference):  # Only its lane count matters.
        reference = reference.cast("sitofp", FLOAT64)
    return convert_operands(FLOAT64, x, reference)[0]


def round_to_float32(x: Value) -> Value:
    return x.cast("fptrunc", ir.FloatType()).cast("fpext", FLOAT64)


def to_integer(x: Value) -> Value:
    return x.convert(INT64)


def float_from_bits(bits: Value) -> Value:
    return bits.cast("bitcast", FLOAT64)


def float_to_bits(x: Value) -> Value:
    return x.cast("bitcast", INT64)


register_backend(Value, sys.modules[__name__])
