"""A node is the symbolic number on which a formula runs while it is traced.

Nodes enforce the rules of formulas, so the other back ends can assume valid code.
"""

import functools
import numbers
import reprlib
from collections.abc import Callable, Iterable
from types import SimpleNamespace
from typing import Any

import numpy as np

from .. import math
from .symbolic import Symbolic, is_condition, is_integer, is_integer_operation

STATEFUL_FORMULA_MESSAGE = (
    "a formula must not keep a value between calls, or draw from np.random or random; in a task, "
    "keep the value in the state, and draw with gx.math.uniform; in a controller, use the memory"
)
_BITWISE_OPERAND_MESSAGE = (
    "&, |, ^ and ~ need conditions or keys, not floats; put comparisons in parentheses, and write "
    "a power with **"
)
MAX_OPERATIONS, MAX_TASK_OPERATIONS = 10_000, 200_000

FLOAT, CONDITION, INTEGER = map(np.dtype, (np.float64, np.bool_, np.uint64))
_REAL_TYPES: Any = float, int, numbers.Real  # The first two only save time.
ARITHMETIC = ("add", "sub", "mul", "truediv", "neg", "abs")
COMPARISONS = ("lt", "le", "gt", "ge", "eq", "ne")
BITWISE_OPERATORS = ("and_", "or_", "xor")
FUNCTIONS = ("fma", "fmod", "sqrt", "floor", "tanh", "exp", "log", "sin", "cos")


class Recording:
    """The nodes of one trace share this state. Only a task's formulas may use keys and loops."""

    def __init__(self, is_task: bool) -> None:
        self.is_task, self.node_count = is_task, 0
        self.max_operations = MAX_TASK_OPERATIONS if is_task else MAX_OPERATIONS
        self._nodes: dict[tuple[Any, ...], Node] = {}

    def add_leaf(self, name: str, value: Any, dtype: np.dtype = FLOAT) -> Node:
        return Node(self, name, (), value, dtype)

    def add_node(self, name: str, operands: Iterable[Node], dtype: np.dtype = FLOAT) -> Node:
        """In a task, equal expressions are one node. Stored digests of other formulas repeat it."""
        node = Node(self, name, tuple(operands), None, dtype)
        if self.is_task:
            literal_names = "constant", "integer"
            keys = (repr(x.value) if x.name in literal_names else id(x) for x in node.operands)
            if (known := self._nodes.setdefault((name, *keys), node)) is not node:
                return known
        self.node_count += 1
        if self.node_count > self.max_operations:
            raise ValueError(f"it has more than the limit of {self.max_operations:,} operations")
        return node

    def convert_operand(self, operand: Any, dtype: np.dtype = FLOAT) -> Node:
        """Return the node of an operand of an operation on numbers of `dtype`."""
        if isinstance(operand, Node):
            if operand.recording is not self:
                raise ValueError(STATEFUL_FORMULA_MESSAGE)
            if operand.may_be_negative and dtype is FLOAT:
                _validate_unsigned(operand)
            return operand
        if isinstance(operand, np.ndarray) and operand.ndim == 0:
            return self.convert_operand(operand.item(), dtype)
        if isinstance(operand, (bool, np.bool_)):
            return self.add_leaf("constant", float(operand)) != 0
        if not isinstance(operand, _REAL_TYPES):
            raise TypeError(f"expected one number, not {reprlib.repr(operand)}")
        if dtype is FLOAT:
            return self.add_leaf("constant", float(operand))
        if not -(2**63) <= int(operand) < 2**64:
            raise ValueError(f"a key or an integer has 64 bits, and cannot combine with {operand}")
        return self.add_leaf("integer", int(operand), INTEGER)

    def validate_task_only(self, name: str) -> None:
        if not self.is_task:
            raise TypeError(f"gx.math.{name} is for a task's own formulas; see gx.register_task")


def _may_be_negative(operand: Any) -> bool:
    return operand.may_be_negative if isinstance(operand, Node) else operand < 0


def _validate_unsigned(*operands: Any) -> None:
    """Refuse an integer that is negative in Python, but near 2⁶⁴ in NumPy and in the kernels."""
    if any(map(_may_be_negative, operands)):
        raise TypeError(
            "a formula's integers are unsigned, and this one may be negative; use floats for all "
            "but keys and counters: write key % 3 - 1.0, and x in place of to_integer(x)"
        )


def _find_recording(*operands: Any) -> Recording:
    return next(x.recording for x in operands if isinstance(x, Node))


def _apply(name: str, *operands: Any, dtype: np.dtype = FLOAT, result: Any = None) -> Node:
    """Record an operation on numbers of `dtype`. Its result has that type, or else `result`."""
    recording = (
        first.recording if type(first := operands[0]) is Node else _find_recording(*operands)
    )
    nodes = [recording.convert_operand(operand, dtype) for operand in operands]
    return recording.add_node(name, nodes, dtype if result is None else result)


def _apply_arithmetic(name: str, *operands: Any) -> Node:
    if name == "truediv" or not is_integer_operation(*operands):
        return _apply(name, *operands)
    if name == "abs":
        _validate_unsigned(*operands)
    node = _apply(name, *operands, dtype=INTEGER)
    node.may_be_negative = name in ("sub", "neg") or any(map(_may_be_negative, operands))
    return node


def _apply_comparison(name: str, *operands: Any) -> Node:
    if not is_integer_operation(*operands):
        return _apply(name, *operands, result=CONDITION)
    _validate_unsigned(*operands)
    return _apply(name, *operands, dtype=INTEGER, result=CONDITION)


def _apply_bitwise(name: str, *operands: Any) -> Node:
    if all(map(is_condition, operands)):
        return _apply(name, *operands, result=CONDITION)
    is_task = _find_recording(*operands).is_task
    if not (is_task and all(is_integer(x) or is_condition(x) for x in operands)):
        raise TypeError(_BITWISE_OPERAND_MESSAGE)
    return _apply(name, *operands, dtype=INTEGER)


def _apply_shift(name: str, operand: Node, count: Any) -> Node:
    if isinstance(count, Node) or not (is_integer(operand) and count in range(64)):
        raise TypeError("<< and >> need a key or an integer, and a constant from 0 to 63")
    return _apply(name, operand, count, dtype=INTEGER)


def _make_operators(apply: Any, names: Iterable[str], is_reflected: bool = False) -> list[Any]:
    if is_reflected:
        return [lambda a, b, name=name: apply(name, b, a) for name in names]
    return [lambda *operands, name=name: apply(name, *operands) for name in names]


class Node(Symbolic):
    """A node is an operation's result. A leaf has no operands, and a `value` instead."""

    def __init__(
        self,
        recording: Recording,
        name: str,
        operands: tuple[Node, ...],
        value: Any,
        dtype: np.dtype,
    ) -> None:
        self.recording, self.position = recording, recording.node_count
        self.name, self.operands, self.value, self.dtype = name, operands, value, dtype
        self.may_be_negative = False  # It is an integer from a subtraction, a float or a negative.

    __add__, __sub__, __mul__, __truediv__, __neg__, __abs__ = _make_operators(
        _apply_arithmetic, ARITHMETIC
    )
    __radd__, __rsub__, __rmul__, __rtruediv__ = _make_operators(
        _apply_arithmetic, ARITHMETIC[:4], is_reflected=True
    )
    __lt__, __le__, __gt__, __ge__, __eq__, __ne__ = _make_operators(_apply_comparison, COMPARISONS)
    __and__, __or__, __xor__ = _make_operators(_apply_bitwise, BITWISE_OPERATORS)
    __rand__, __ror__, __rxor__ = __and__, __or__, __xor__
    __lshift__, __rshift__ = _make_operators(_apply_shift, ("lshift", "rshift"))

    def divide_integer(self, divisor: int) -> list[Node]:
        _validate_unsigned(self)
        return [_apply(name, self, divisor, dtype=INTEGER) for name in ("floordiv", "mod")]

    def substitute(self, leaf: Node) -> None:
        """Make this expression stand for `leaf`, wherever a task's formulas compute it."""
        self.name, self.operands, self.value = leaf.name, (), leaf.value


def _select(condition: Any, *choices: Any) -> Node:
    if not is_integer_operation(*choices):
        return _apply("where", condition, *choices)
    node = _apply("where", condition, *choices, dtype=INTEGER)
    node.may_be_negative = any(map(_may_be_negative, choices))
    return node


def _convert(name: str, dtype: np.dtype, result: np.dtype, *operands: Any) -> Node:
    _find_recording(*operands).validate_task_only(name)
    node = _apply(name, *operands, dtype=dtype, result=result)
    node.may_be_negative = name == "to_integer"
    return node


def _record_block(
    name: str, control: Node, function: Callable[..., Iterable[Any]], values: math.Numbers
) -> list[Node]:
    """Record `function` of stand-ins for `values`, as a block that `control` runs or repeats."""
    recording = control.recording
    recording.validate_task_only(name)
    nodes = [
        recording.convert_operand(x, INTEGER if is_integer_operation(x) else FLOAT) for x in values
    ]
    listed = recording.add_node("list", nodes)
    recording.node_count += 1  # Every earlier node now has a lower position than the block's.
    variables = [recording.add_leaf("variable", None) for _ in nodes if name == "repeat"]
    start, results = recording.node_count, list(function(list(variables)))
    if len(results) != len(nodes):
        raise ValueError(f"the function given to {name} must return {len(nodes)} numbers")
    types = [FLOAT if variables else x.dtype for x in nodes]
    body = recording.add_node("list", map(recording.convert_operand, results, types, strict=True))
    block = recording.add_leaf("block", (start, variables, body))
    outputs = recording.add_node(name, [block, control, listed])
    indices = (recording.add_leaf("integer", index) for index in range(len(nodes)))
    items = [
        recording.add_node("getitem", [outputs, i], x) for i, x in zip(indices, types, strict=True)
    ]
    for item, *sources in zip(items, nodes, body.operands, strict=True):
        item.may_be_negative = any(map(_may_be_negative, sources))
    return items


def _branch_if_any(
    condition: Node, compute: Callable[[], Iterable[Any]], default: math.Numbers, is_likely: bool
) -> list[Node]:
    return _record_block("branch_if_any", condition, lambda _: compute(), default)


def _repeat(count: Any, body: Callable[..., Any], initial: math.Numbers) -> math.Numbers:
    if not isinstance(count, Node):
        return math.unroll_loop(count, body, initial)
    if any(map(is_integer_operation, initial)):
        raise TypeError("repeat with a count that is not a constant takes floats, not a key")
    return _record_block("repeat", count.recording.convert_operand(count), body, initial)


math.register_backend(
    Node,
    SimpleNamespace(
        **{name: functools.partial(_apply, name) for name in FUNCTIONS},
        sin_cos=lambda angle: [_apply("sin", angle), _apply("cos", angle)],
        where=_select,
        branch_if_any=_branch_if_any,
        repeat=_repeat,
        # A trace has no lanes.
        broadcast_like=lambda x, reference: _find_recording(x, reference).convert_operand(x),
        round_to_float32=functools.partial(_convert, "round_to_float32", FLOAT, FLOAT),
        to_integer=functools.partial(_convert, "to_integer", FLOAT, INTEGER),
        float_to_bits=functools.partial(_convert, "float_to_bits", FLOAT, INTEGER),
        float_from_bits=functools.partial(_convert, "float_from_bits", INTEGER, FLOAT),
    ),
)
