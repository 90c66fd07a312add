"""The interpreter runs a trace as data, so that a new controller compiles nothing.

Its code has a header, and then two words for each operation: the opcode with the memory indices of
its operands, and a constant. Results fill consecutive entries of the memory, and the last ones
are the action and the next state. A condition is the float 0 or 1.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from ..compiler import nodes
from ..compiler.control_flow import emit_loop, emit_switch
from ..compiler.ir import FLOAT64, INT64, Memory, Value
from ..compiler.tracing import IMPLEMENTATIONS, Implementations, Trace
from ..math import broadcast_like, float_to_bits, where
from ..utils.validation import IntArray

# The header has the operation count, the first result's index, and the state's index and size.
HEADER_SIZE = 4
_INDEX_BITS, _OPCODE_BITS = 18, 6
_OPERAND_COUNTS = frozendict(
    {"constant": 0, "copy": 1, "where": 3, "fma": 3, "neg": 1, "abs": 1, "fmod": 2},
    **dict.fromkeys((*nodes.ARITHMETIC[:4], *nodes.COMPARISONS, *nodes.BITWISE_OPERATORS), 2),
    **dict.fromkeys(nodes.FUNCTIONS[2:], 1),
)
_OPCODES = frozendict({name: opcode for opcode, name in enumerate(_OPERAND_COUNTS)})
_IMPLEMENTATIONS: Implementations = {
    **IMPLEMENTATIONS,
    "copy": lambda x: x,
    "where": lambda condition, a, b: where(condition != 0, a, b),
    "and_": lambda a, b: a * b,
    "or_": lambda a, b: a + b != 0,
    "xor": lambda a, b: a != b,
}


def encode_trace(
    trace: Trace,
    input_indices: Sequence[int],
    known_inputs: Sequence[float],
    first_result: int,
    state_target: int,
) -> IntArray:
    """Return the code of a trace whose result is the action and the next state.

    The trace's first inputs are in the memory at `input_indices`, and the others are
    `known_inputs`.
    """
    words: list[int] = []
    constants: list[float] = []
    indices: list[int] = []  # the memory index of each operation's result

    def append_operation(name: str, operands: Sequence[int] = (), constant: float = 0.0) -> int:
        word = 0
        for operand in reversed(operands):
            word = word << _INDEX_BITS | indices[operand]
        words.append(word << _OPCODE_BITS | _OPCODES[name])
        constants.append(constant)
        return first_result + len(words) - 1

    *operations, (_, *outputs) = trace.operations
    for name, *operands in operations:
        if name == "constant":
            indices.append(append_operation(name, (), trace.constants[operands[0]]))
        elif name != "input":
            indices.append(append_operation(name, operands))
        elif (known_index := operands[0] - len(input_indices)) >= 0:
            indices.append(append_operation("constant", (), known_inputs[known_index]))
        else:
            indices.append(input_indices[operands[0]])
    for output in outputs:
        append_operation("copy", [output])
    code = np.empty(HEADER_SIZE + 2 * len(words), np.int64)
    code[:HEADER_SIZE] = len(words), first_result, state_target, len(outputs) - 1
    code[HEADER_SIZE::2], code[HEADER_SIZE + 1 :: 2] = words, np.array(constants).view(np.int64)
    return code


def _emit_interpreter(
    read_code: Callable[[Value | int], Value],
    load: Callable[[Value], Value],
    store: Callable[[Value, Value], None],
) -> Value:
    """Run the code, store the next state, and return the action."""
    count, first_result, state_target, state_size = map(float_to_bits, map(read_code, range(4)))
    with emit_loop(count) as (index, _):
        word = float_to_bits(read_code(HEADER_SIZE + 2 * index))
        target = first_result + index
        for name in emit_switch(word & 2**_OPCODE_BITS - 1, _OPERAND_COUNTS):
            shifts = (_OPCODE_BITS + i * _INDEX_BITS for i in range(_OPERAND_COUNTS[name]))
            operands = [load(word >> shift & 2**_INDEX_BITS - 1) for shift in shifts]
            if name == "constant":
                store(target, read_code(HEADER_SIZE + 1 + 2 * index))
            else:
                store(target, _IMPLEMENTATIONS[name](*operands).convert(FLOAT64))
    first_state = first_result + count - state_size
    with emit_loop(state_size) as (index, _):
        store(state_target + index, load(first_state + index))
    return load(where(count == 0, count, first_state - 1))  # An unused lane has no code.


@dataclass(frozen=True)
class SharedCodeKernel:
    """All lanes run one program, which is the index of the action and then the code."""

    def emit_step(self, lanes: int, code: Memory, memory: Memory) -> Value:
        def store(index: Value, value: Value) -> None:
            memory.store(index * lanes, broadcast_like(value, memory.make_zeros(lanes)))

        action = _emit_interpreter(
            lambda index: code.load(index + 1), lambda x: memory.load(x * lanes, lanes), store
        )
        store(float_to_bits(code.load(0)), action)
        return action


@dataclass(frozen=True)
class LaneCodeKernel:
    """Each lane runs the code in its own memory. The program has the indices of action and code."""

    def emit_step(self, lanes: int, code: Memory, memory: Memory) -> Value:
        action_index, first_word = (float_to_bits(code.load(i)) for i in range(2))
        with emit_loop(Value(code.builder, INT64(lanes))) as (lane, _):

            def load(index: Value) -> Value:
                return memory.load(index * lanes + lane)

            def store(index: Value, value: Value) -> None:
                memory.store(index * lanes + lane, value)

            store(action_index, _emit_interpreter(lambda i: load(first_word + i), load, store))
        return memory.load(action_index * lanes, lanes)
