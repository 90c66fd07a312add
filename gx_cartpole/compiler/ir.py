"""Operations on these symbolic values and memories emit LLVM instructions.

A formula runs on `Value`s while a kernel is compiled. A value holds one number or one per lane, so
one formula gives the scalar and the SIMD code. Every
instruction is exactly rounded and none is reordered, so all widths and processors give the same
bits.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from llvmlite import ir

from .symbolic import Symbolic, is_condition, is_integer, is_integer_operation

FLOAT64, INT64, BOOL = ir.DoubleType(), ir.IntType(64), ir.IntType(1)
_HIGH_WORD_BITS, _LOW_WORD_BITS = (1023 + 84) << 52, (1023 + 52) << 52  # of 2⁸⁴ and 2⁵²
_DTYPES = {BOOL: np.dtype(np.bool_), INT64: np.dtype(np.uint64)}


def make_lane_type(element_type: ir.Type, lanes: int) -> ir.Type:
    return element_type if lanes == 1 else ir.VectorType(element_type, lanes)


def _make_arithmetic(for_floats: str, for_integers: str | None, is_reflected: bool = False) -> Any:
    def apply(self: Value, other: Any) -> Value:
        operands = (other, self) if is_reflected else (self, other)
        if for_integers and is_integer_operation(*operands):
            return self.emit(for_integers, *(x.code for x in convert_operands(INT64, *operands)))
        return self.emit(for_floats, *(x.code for x in convert_operands(FLOAT64, *operands)))

    return apply


def _make_bitwise(instruction: str) -> Any:
    def apply(self: Value, other: Any) -> Value:
        are_conditions = is_condition(self) and is_condition(other)
        left, right = convert_operands(BOOL if are_conditions else INT64, self, other)
        return self.emit(instruction, left.code, right.code)

    return apply


def _make_shift(instruction: str) -> Any:
    def shift(self: Value, count: int) -> Value:
        result = self.emit(instruction, *(x.code for x in convert_operands(INT64, self, count)))
        result.fits_signed = instruction == "lshr" and count > 0
        return result

    return shift


def _make_comparison(symbol: str) -> Any:
    def compare(self: Value, other: Any) -> Value:
        if is_integer_operation(self, other):
            instruction, element_type = "icmp_unsigned", INT64
        else:
            instruction = "fcmp_unordered" if symbol == "!=" else "fcmp_ordered"
            element_type = FLOAT64
        left, right = convert_operands(element_type, self, other)
        return self.emit(instruction, symbol, left.code, right.code)

    return compare


class Value(Symbolic):
    """A value holds a float64, a uint64 or a boolean per lane, and has Python's operators."""

    fits_signed = False  # An integer below 2⁶³, which has the cheaper signed conversion to float.

    def __init__(self, builder: ir.IRBuilder, code: ir.Value) -> None:
        self.builder, self.code = builder, code
        self.lanes: int = getattr(code.type, "count", 1)
        self.element_type: ir.Type = getattr(code.type, "element", code.type)
        self.dtype = _DTYPES.get(self.element_type, np.dtype(np.float64))

    __add__ = __radd__ = _make_arithmetic("fadd", "add")
    __mul__ = __rmul__ = _make_arithmetic("fmul", "mul")
    __sub__, __rsub__ = (_make_arithmetic("fsub", "sub", x) for x in (False, True))
    __truediv__, __rtruediv__ = (_make_arithmetic("fdiv", None, x) for x in (False, True))
    __and__, __or__, __xor__ = map(_make_bitwise, ("and_", "or_", "xor"))
    __rand__, __ror__, __rxor__ = __and__, __or__, __xor__
    __lshift__, __rshift__ = map(_make_shift, ("shl", "lshr"))
    __lt__, __le__, __gt__, __ge__ = map(_make_comparison, ("<", "<=", ">", ">="))
    __eq__, __ne__ = map(_make_comparison, ("==", "!="))

    def __neg__(self) -> Value:
        return 0 - self if is_integer(self) else self.emit("fneg", self.convert(FLOAT64).code)

    def __abs__(self) -> Value:
        return self if is_integer(self) else call_intrinsic("fabs", self)

    def divide_integer(self, divisor: int) -> tuple[Value, Value]:
        """Return the quotient and the remainder."""
        codes = [x.code for x in convert_operands(INT64, self, divisor)]
        return self.emit("udiv", *codes), self.emit("urem", *codes)

    def emit(self, instruction: str, *operands: Any) -> Value:
        return Value(self.builder, getattr(self.builder, instruction)(*operands))

    def cast(self, instruction: str, element_type: ir.Type) -> Value:
        return self.emit(instruction, self.code, make_lane_type(element_type, self.lanes))

    def convert(self, element_type: ir.Type) -> Value:
        """Return the same number with `element_type`. A float must be integral."""
        if element_type == self.element_type:
            return self
        if element_type == BOOL:
            return self != 0
        if self.element_type == BOOL:
            return self.cast("uitofp" if element_type == FLOAT64 else "zext", element_type)
        if element_type == INT64:
            return self.cast("fptosi", INT64)
        if self.lanes == 1:
            return self.cast("sitofp" if self.fits_signed else "uitofp", FLOAT64)
        # AVX2 converts lane by lane. These floats hold the two halves, and their sum rounds once.
        high = (self >> 32 | _HIGH_WORD_BITS).cast("bitcast", FLOAT64)
        low = (self & (2**32 - 1) | _LOW_WORD_BITS).cast("bitcast", FLOAT64)
        return high - (2.0**84 + 2.0**52) + low

    def broadcast(self, lanes: int) -> Value:
        if self.lanes == lanes:
            return self
        undefined = ir.Constant(make_lane_type(self.element_type, lanes), ir.Undefined)
        first = self.builder.insert_element(undefined, self.code, ir.IntType(32)(0))
        mask = make_lane_type(ir.IntType(32), lanes)(None)
        return self.emit("shuffle_vector", first, undefined, mask)

    def pack_bits(self) -> Value:
        """Return these booleans as one integer, with lane i in bit i."""
        return self.emit("zext", self.builder.bitcast(self.code, ir.IntType(self.lanes)), INT64)


type Values = Sequence[Value]


class Memory:
    """A memory is a flat float64 array without bounds checks."""

    def __init__(self, builder: ir.IRBuilder, pointer: ir.Value) -> None:
        self.builder, self.pointer = builder, pointer

    def _get_address(self, offset: Value | int, lanes: int) -> ir.Value:
        index = offset.code if isinstance(offset, Value) else INT64(offset)
        address = self.builder.gep(self.pointer, [index])
        return self.builder.bitcast(address, make_lane_type(FLOAT64, lanes).as_pointer())

    def make_zeros(self, lanes: int) -> Value:
        return Value(self.builder, make_lane_type(FLOAT64, lanes)(None))

    def load(self, offset: Value | int, lanes: int = 1) -> Value:
        return Value(self.builder, self.builder.load(self._get_address(offset, lanes), align=8))

    def store(self, offset: Value | int, value: Value) -> None:
        self.builder.store(value.code, self._get_address(offset, value.lanes), align=8)


def convert_operands(element_type: ir.Type, *operands: Any) -> list[Value]:
    """Convert `operands`, of which one must be a `Value`, to values of one type and width."""
    values = [operand for operand in operands if isinstance(operand, Value)]
    builder, lanes = values[0].builder, max(value.lanes for value in values)

    def convert(operand: Any) -> Value:
        if isinstance(operand, Value):
            return operand.convert(element_type)
        number = float(operand) if element_type == FLOAT64 else int(operand)
        return Value(builder, ir.Constant(element_type, number))

    return [convert(operand).broadcast(lanes) for operand in operands]


def call_intrinsic(name: str, *operands: Any) -> Value:
    first, *_ = values = convert_operands(FLOAT64, *operands)
    suffix = "f64" if first.lanes == 1 else f"v{first.lanes}f64"
    signature = ir.FunctionType(first.code.type, [first.code.type] * len(values))
    function = first.builder.module.declare_intrinsic(f"llvm.{name}.{suffix}", fnty=signature)
    return first.emit("call", function, [value.code for value in values])


def interleave_lanes(values: Values) -> Value:
    """Return one long value with each value's first lane, then each one's second, and so on."""
    builder, lanes = values[0].builder, values[0].lanes
    code = ir.Constant(make_lane_type(FLOAT64, lanes * len(values)), ir.Undefined)
    for lane in range(lanes):
        for index, value in enumerate(values):
            number = builder.extract_element(value.code, INT64(lane))
            code = builder.insert_element(code, number, INT64(lane * len(values) + index))
    return Value(builder, code)
