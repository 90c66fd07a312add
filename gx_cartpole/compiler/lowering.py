"""An intrinsic is a function that Numba kernels call, and that emits their LLVM instructions."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from llvmlite import ir
from numba import types
from numba.core.imputils import lower_constant
from numba.core.registry import cpu_target
from numba.extending import lower_builtin, models, register_model, type_callable, typeof_impl

from . import backend  # noqa: F401 (registers the primitives)
from .fingerprints import Static
from .ir import BOOL, FLOAT64, INT64, Memory, Value, Values


@dataclass(frozen=True)
class Width(Static):
    """A kernel advances `lanes` episodes with each instruction."""

    lanes: int


class _LanesType(types.Type):
    def __init__(self, lanes: int) -> None:
        self.lanes = lanes
        super().__init__(f"Lanes{lanes}")


class _StaticType(types.Dummy):
    def __init__(self, record: Static) -> None:
        self.record = record
        super().__init__(repr(record))

    @property
    def key(self) -> Static:
        """Numba interns types by key. A redefined task class has the same name as the old one."""
        return self.record


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: _LanesType) -> None:
        super().__init__(manager, numba_type, ir.VectorType(FLOAT64, numba_type.lanes))


register_model(_StaticType)(models.OpaqueModel)
typeof_impl.register(Static)(lambda record, _: _StaticType(record))
lower_constant(_StaticType)(lambda context, *_: context.get_dummy_value())

_SCALARS = {FLOAT64: types.float64, INT64: types.int64, BOOL: types.boolean}


def _unpack_argument(context: Any, builder: ir.IRBuilder, numba_type: Any, code: ir.Value) -> Any:
    if isinstance(numba_type, _StaticType):
        return numba_type.record
    if isinstance(numba_type, types.BaseTuple):
        items = enumerate(numba_type)
        return [
            _unpack_argument(context, builder, item_type, builder.extract_value(code, i))
            for i, item_type in items
        ]
    if isinstance(numba_type, types.Array):
        data = context.make_array(numba_type)(context, builder, code).data
        return Memory(builder, builder.bitcast(data, FLOAT64.as_pointer()))
    return Value(builder, code)


def _get_numba_type(result: Any) -> Any:
    if isinstance(result, Value):
        return _SCALARS[result.element_type] if result.lanes == 1 else _LanesType(result.lanes)
    return types.none if result is None else types.Tuple([_get_numba_type(item) for item in result])


def _pack_result(context: Any, builder: ir.IRBuilder, result: Any) -> ir.Value:
    if isinstance(result, Value):
        return result.code
    if result is None:
        return context.get_dummy_value()
    items = [_pack_result(context, builder, item) for item in result]
    return context.make_tuple(builder, _get_numba_type(result), items)


def intrinsic(function: Callable[..., Any]) -> Callable[..., Any]:
    """Let kernels call `function`, which gets numbers as `Value`s and arrays as `Memory`."""

    # Type inference asks many times.
    @functools.wraps(function)
    @functools.lru_cache(maxsize=16)
    def infer_return_type(*numba_types: Any) -> Any:
        unused = ir.Function(ir.Module(), ir.FunctionType(ir.VoidType(), []), "unused")
        context, builder = cpu_target.target_context, ir.IRBuilder(unused.append_basic_block())
        placeholders = (
            _unpack_argument(context, builder, x, context.get_constant_null(x)) for x in numba_types
        )
        return _get_numba_type(function(*placeholders))

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, codes: Any) -> ir.Value:
        pairs = zip(signature.args, codes, strict=True)
        arguments = (
            _unpack_argument(context, builder, numba_type, code) for numba_type, code in pairs
        )
        return _pack_result(context, builder, function(*arguments))

    type_callable(function)(lambda _: infer_return_type)
    lower_builtin(function, types.VarArg(types.Any))(emit)
    return function


@intrinsic
def call_address(address: Value, arrays: list[Memory], integers: list[Value]) -> Value:
    """Call the function from `compile_callback` at `address`."""
    codes = [x.pointer for x in arrays] + [x.convert(INT64).code for x in integers]
    function_type = ir.FunctionType(INT64, [code.type for code in codes])
    pointer = address.builder.inttoptr(address.code, function_type.as_pointer())
    return address.emit("call", pointer, codes)


@intrinsic
def load(width: Width, memory: Memory, offset: Value) -> Value:
    return memory.load(offset, width.lanes)


@intrinsic
def store(memory: Memory, offset: Value | int, stride: Value | int, values: Values) -> None:
    """Write values `stride` apart, each with its lanes contiguous."""
    for index, value in enumerate(values):
        memory.store(offset + index * stride, value)
