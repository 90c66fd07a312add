"""This module records a function of numbers as a list of operations and their constants.

Unlike the function, the record cannot change, and it can be hashed, compared and pickled.
"""

import functools
import numbers
import operator
import reprlib
from collections.abc import Callable, Mapping
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from .. import math
from .symbolic import BITWISE_OPERAND_MESSAGE, STATEFUL_FORMULA_MESSAGE, Symbolic

MAX_OPERATIONS = 10_000

# A name, then its operands as indices of earlier operations. For "input" and "constant", the one
# operand indexes the inputs or the constants. The last operation is the result.
type Operations = tuple[tuple[Any, ...], ...]

_COMPARISONS = ("lt", "le", "gt", "ge", "eq", "ne")
_LOGICAL_OPERATORS = ("and_", "or_", "xor")
_OPERATORS = ("add", "sub", "mul", "truediv", "neg", "abs", *_COMPARISONS, *_LOGICAL_OPERATORS)
_FUNCTIONS = ("fma", "fmod", "where", "sqrt", "floor", "tanh", "exp", "log", "sin", "cos")
_IMPLEMENTATIONS = frozendict(
    {name: getattr(operator, name) for name in _OPERATORS},
    **{name: getattr(math, name) for name in _FUNCTIONS},
    list=lambda *values: values,
)


class Trace(NamedTuple):
    operations: Operations
    constants: tuple[float, ...]


def _make_operator(name: str, is_reflected: bool = False) -> Any:
    return lambda *operands: _create_node(name, *(operands[::-1] if is_reflected else operands))


class Node(Symbolic):
    """A node is an operation's result. A leaf's `value` is an input's index or a constant."""

    def __init__(self, name: str, operands: tuple[Node, ...] = (), value: Any = None) -> None:
        self.name, self.operands, self.value = name, operands, value
        is_condition = name in _COMPARISONS or name in _LOGICAL_OPERATORS
        self.dtype = np.dtype(np.bool_ if is_condition else np.float64)

    __add__, __sub__, __mul__, __truediv__, __neg__, __abs__ = map(_make_operator, _OPERATORS[:6])
    __radd__, __rsub__, __rmul__, __rtruediv__ = (_make_operator(x, True) for x in _OPERATORS[:4])
    __lt__, __le__, __gt__, __ge__, __eq__, __ne__ = map(_make_operator, _COMPARISONS)
    __and__, __or__, __xor__ = map(_make_operator, _LOGICAL_OPERATORS)
    __rand__, __ror__, __rxor__ = __and__, __or__, __xor__


def _convert_to_node(operand: Any) -> Node:
    if isinstance(operand, np.ndarray) and operand.ndim == 0:
        operand = operand.item()
    if isinstance(operand, Node):
        return operand
    if isinstance(operand, bool | np.bool_):
        return Node("constant", value=float(operand)) != 0
    if not isinstance(operand, numbers.Real):
        raise TypeError(f"expected one number, not {reprlib.repr(operand)}")
    return Node("constant", value=float(operand))


def _create_node(name: str, *operands: Any) -> Node:
    nodes = tuple(map(_convert_to_node, operands))
    if name in _LOGICAL_OPERATORS and any(node.dtype != np.bool_ for node in nodes):
        raise TypeError(BITWISE_OPERAND_MESSAGE)
    return Node(name, nodes)


class _Backend(SimpleNamespace):
    def __getattr__(self, name: str) -> Any:
        raise TypeError(f"gx.math.{name} is for a task's own formulas; see gx.register_task")


math.register_backend(
    Node,
    _Backend(
        **{name: functools.partial(_create_node, name) for name in _FUNCTIONS},
        sin_cos=lambda angle: [_create_node("sin", angle), _create_node("cos", angle)],
    ),
)


def trace_function(function: Callable[..., Any], input_count: int, has_list: bool = False) -> Trace:
    """Record the operations behind `function(*inputs)`, a number or with `has_list` several."""
    inputs = [Node("input", value=index) for index in range(input_count)]
    result = function(*inputs)
    stack = [_create_node("list", *result) if has_list else _convert_to_node(result)]
    indices: dict[int, int] = {}  # of the recorded nodes, by identity
    operations: list[tuple[Any, ...]] = []
    constants: list[float] = []
    while stack:
        if pending := [x for x in stack[-1].operands if id(x) not in indices]:
            stack.append(pending[0])
            continue
        node = stack.pop()
        indices[id(node)] = len(operations)
        if node.name == "constant":
            operations.append((node.name, len(constants)))
            constants.append(node.value)
        elif node.name == "input":
            if not any(node is x for x in inputs):  # It is from an earlier trace.
                raise ValueError(STATEFUL_FORMULA_MESSAGE)
            operations.append((node.name, node.value))
        else:
            operations.append((node.name, *(indices[id(x)] for x in node.operands)))
        if len(operations) > MAX_OPERATIONS:
            raise ValueError(f"it has more than the limit of {MAX_OPERATIONS:,} operations")
    return Trace(tuple(operations), tuple(constants))


def run_operations(
    operations: Operations,
    constants: math.Numbers,
    inputs: math.Numbers,
    implementations: Mapping[str, Callable[..., Any]] = _IMPLEMENTATIONS,
) -> math.Number:
    """Compute a trace on the numbers of any back end, or with other `implementations`."""
    leaves, values = {"input": inputs, "constant": constants}, []
    for name, *operands in operations:
        if name in leaves:
            values.append(leaves[name][operands[0]])
        else:
            values.append(implementations[name](*(values[i] for i in operands)))
    return values[-1]
