"""A trace records a formula as a list of operations and their constants.

Unlike the function, it cannot change, and it can be hashed, compared and pickled. Digests,
dependencies and exports all derive from it: each is a table of operations for `run_operations`.
"""

import functools
import hashlib
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from .. import math
from . import nodes
from .nodes import Node, Recording

# A name, then its operands as indices of earlier operations. The last operation is the result.
# These names have one literal instead: "input" and "constant" an index, "integer" its value, and
# "block" the operations of a loop's or a branch's body. The inputs of a body are the loop's
# variables, and then the list that follows the block among the operands of its loop or branch.
type Operations = tuple[tuple[Any, ...], ...]
type Implementations = Mapping[str, Callable[..., Any]]

_OPERATORS = (
    *(*nodes.ARITHMETIC, *nodes.COMPARISONS, *nodes.BITWISE_OPERATORS),
    *("lshift", "rshift", "floordiv", "mod", "getitem"),
)
_CONVERSIONS = ("round_to_float32", "to_integer", "float_to_bits", "float_from_bits")
IMPLEMENTATIONS: Implementations = frozendict(
    {name: getattr(operator, name) for name in _OPERATORS},
    **{name: getattr(math, name) for name in (*nodes.FUNCTIONS, *_CONVERSIONS, "where")},
    list=lambda *values: values,
    repeat=lambda body, shared, count, initial: math.repeat(
        count, lambda values: body([*values, *shared]), initial
    ),
    branch_if_any=lambda body, shared, condition, default: math.branch_if_any(
        condition, lambda: body(shared), default
    ),
)


class Trace(NamedTuple):
    operations: Operations
    constants: tuple[float, ...]

    def compute_digest(self) -> str:
        """Return the hash that stored results have, so `repr` is a part of their format."""
        return hashlib.sha256(repr(self).encode()).hexdigest()[:16]


def _list_operations(
    result: Node, constants: list[float], start: int = -1, inputs: Sequence[Node] = ()
) -> tuple[Operations, list[Node]]:
    """List the operations behind `result` depth first, so the order of statements has no effect.

    In a block, a node from before the position `start` is an input after its `inputs`. Those nodes
    are returned too.
    """
    operations: list[tuple[Any, ...]] = []
    indices: dict[int, int] = {}  # by the node's identity
    input_indices = {id(node): index for index, node in enumerate(inputs)}
    shared: list[Node] = []
    bodies: dict[int, tuple[Operations, Node]] = {}
    stack = [result]
    while stack:
        if (key := id(node := stack.pop())) in indices:
            continue
        name, operands = node.name, node.operands
        if name == "constant":
            operation: tuple[Any, ...] = name, len(constants)
            constants.append(node.value)
        elif key in input_indices:
            operation = "input", input_indices[key]
        elif node.position < start and name not in ("integer", "block"):
            operation = "input", len(inputs) + len(shared)
            shared.append(node)
        elif name == "variable":  # A loop's variable is used after the loop.
            raise ValueError(nodes.STATEFUL_FORMULA_MESSAGE)
        elif name == "block":
            operation = name, bodies[key][0]
        elif name in ("input", "integer"):
            operation = name, node.value
        else:
            if operands and (block := operands[0]).name == "block":
                if id(block) not in bodies:
                    position, variables, body = block.value
                    listed, outer = _list_operations(body, constants, position, variables)
                    bodies[id(block)] = (
                        listed,
                        Node(node.recording, "list", (*outer,), None, body.dtype),
                    )
                operands = block, bodies[id(block)][1], *operands[1:]
            if None in (operation := (name, *[indices.get(id(x)) for x in operands])):
                stack += node, *operands[::-1]
                continue
        indices[key] = len(operations)
        operations.append(operation)
    return tuple(operations), shared


def trace_function(
    function: Callable[..., Any], input_count: int, has_list: bool = False, is_task: bool = False
) -> Trace:
    """Record the operations behind `function(*inputs)`, a number or with `has_list` several.

    With `is_task`, the function may use keys and loops, and is allowed more operations.
    """
    recording, constants = Recording(is_task), list[float]()
    result = function(*(recording.add_leaf("input", index) for index in range(input_count)))
    outputs = tuple(map(recording.convert_operand, result if has_list else [result]))
    root = Node(recording, "list", outputs, None, nodes.FLOAT) if has_list else outputs[0]
    return Trace(_list_operations(root, constants)[0], tuple(constants))


def run_operations(
    operations: Operations,
    constants: math.Numbers,
    inputs: math.Numbers,
    implementations: Implementations = IMPLEMENTATIONS,
) -> math.Number:
    """Compute a trace on the numbers of any back end, or with other `implementations`."""
    leaves = {
        "input": inputs.__getitem__,
        "constant": constants.__getitem__,
        "integer": int,
        "block": lambda body: lambda x: run_operations(body, constants, x, implementations),
    }
    values: list[Any] = []
    for name, *operands in operations:
        if name in leaves:
            values.append(leaves[name](*operands))
        else:
            values.append(implementations[name](*[values[i] for i in operands]))
    return values[-1]


def _combine_dependencies(name: str, *operands: Any) -> Any:
    """Compute on sets of input indices. An operand that is no set is a known number."""
    sets = [x for x in operands if isinstance(x, frozenset)]
    has_zero_factor = any(not isinstance(x, frozenset) and x == 0 for x in operands[:2])
    if name in ("mul", "fma") and has_zero_factor:
        return operands[2] if name == "fma" else 0.0
    if name == "where" and not isinstance(operands[0], frozenset):
        return operands[1] if operands[0] else operands[2]
    return frozenset().union(*sets) if sets else IMPLEMENTATIONS[name](*operands)


def _combine_block_dependencies(body: Any, shared: Any, control: Any, values: Any) -> Any:
    return [_combine_dependencies("", frozenset(), *shared, control, *values)] * len(values)


@np.errstate(all="ignore")
def list_dependencies(trace: Trace) -> list[frozenset[int]]:
    """Return the indices of the inputs on which each entry of a traced list depends.

    A term that a constant factor of zero switches off has no dependency.
    """
    table: dict[str, Any] = {
        k: functools.partial(_combine_dependencies, k) for k in IMPLEMENTATIONS
    }
    table |= {name: IMPLEMENTATIONS[name] for name in ("list", "getitem")}
    table |= dict.fromkeys(("repeat", "branch_if_any"), _combine_block_dependencies)
    inputs: Any = {x[1]: frozenset(x[1:]) for x in trace.operations if x[0] == "input"}
    results = run_operations(trace.operations, [*np.array(trace.constants)], inputs, table)
    return [x if isinstance(x, frozenset) else frozenset() for x in results]
