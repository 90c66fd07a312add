"""The forward pass is the compiled interpreter of a `Program`'s code."""

import functools
from dataclasses import dataclass
from typing import NamedTuple

from ..compiler.control_flow import Variable, emit_loop
from ..compiler.ir import INT64, Memory, Value
from ..compiler.jit import get_register_lanes
from ..compiler.lowering import Width, intrinsic, store
from ..math import Numbers, branch_if_any, float_to_bits, fma, tanh, where
from .activations import ACTIVATIONS, get_default_activations
from .computation import PolicyKernel

# A single episode has no other lanes to fill, so its units are vectorized instead.
_SINGLE_LANE_GROUP_SIZE = 8
# A sum's additions wait for each other, so this many groups are summed together.
GROUPS_PER_BLOCK = 4
# In the code, this stands for the second operand of a product that has none.
NO_OPERAND = -1
_PRODUCT_CODE_SIZE = 3
# Wide lanes are slower once their weights exceed the processor's second-level cache.
_MAX_LANE_WEIGHTS = 32_768


class KernelFeatures(NamedTuple):
    """Only some networks need these features, which cost time to compile or to run."""

    has_all_activations: bool
    skips_zero_weights: bool  # so that an absent link does not multiply infinity by zero
    has_products: bool
    shares_weights: bool = False  # whether the memory has each weight once, and not once per lane

    def emit_step(self, lanes: int, code: Memory, memory: Memory) -> Value:
        return _interpret_code(self, lanes, code, memory)


@dataclass(frozen=True)
class NetworkWidth(Width):
    """`forward_pass` is specialized for the lane count and for `features`."""

    features: PolicyKernel


@functools.lru_cache(maxsize=1024)
def select_width(active_count: int, n_weights: int, allows_widest: bool = False) -> tuple[int, int]:
    """Return a lane count, and the fewest active lanes for which it beats a narrower one."""
    register = get_register_lanes()
    # Two registers per value hide latency, and more would spill.
    widths = [(4 * register, 3 * register + 3), (2 * register, register + 1), (register, 2)]
    # The widest needs AVX-512's 32 registers, and repays its compilation on long jobs only.
    for lanes, min_active_lanes in widths[not (allows_widest and register == 8) :]:
        if active_count >= min_active_lanes and lanes * n_weights <= _MAX_LANE_WEIGHTS:
            return lanes, min_active_lanes
    return 1, 1


def get_group_size(lanes: int) -> int:
    """Return the number of units that one instruction computes."""
    return _SINGLE_LANE_GROUP_SIZE if lanes == 1 else 1


def _apply_activation(features: KernelFeatures, activation_index: Value, total: Value) -> Value:
    activations = (
        ACTIVATIONS
        if features.has_all_activations
        else get_default_activations(features.has_products)
    )

    def apply_other() -> Numbers:
        result: Numbers = [total]
        for index, activation in list(enumerate(activations.values()))[1:]:
            apply = functools.partial(map, activation, [total])
            result = branch_if_any(activation_index == index, apply, result)
        return result

    other = branch_if_any(activation_index != 0, apply_other, [total])
    return branch_if_any(activation_index == 0, lambda: [tanh(total)], other, is_likely=True)[0]


@intrinsic
def forward_pass(width: NetworkWidth, code: Memory, memory: Memory) -> Value:
    """Return the action for the observation in the first activations of `memory`.

    The recurrent state in `memory` is updated.
    """
    return width.features.emit_step(width.lanes, code, memory)


def _interpret_code(features: KernelFeatures, lanes: int, code: Memory, memory: Memory) -> Value:
    vector_size = lanes * get_group_size(lanes)
    weight_size = 1 if features.shares_weights else vector_size
    cursor = Variable(Value(code.builder, INT64(0)))

    def read_code() -> Value:
        return float_to_bits(code.load(cursor.advance(1)))

    def sum_groups(count: int) -> list[Value]:
        totals = [Variable(memory.make_zeros(vector_size)) for _ in range(count)]
        with emit_loop(source_count) as (index, _):
            source = memory.load(float_to_bits(code.load(first_source + index)) * lanes, lanes)
            for total in totals:
                weight = memory.load(weight_offset.advance(weight_size), weight_size)
                updated = fma(weight, source, previous := total.load())
                skips_zero = features.skips_zero_weights
                total.store(where(weight == 0, previous, updated) if skips_zero else updated)
        return [total.load() for total in totals]

    def add_products(total: Variable, unit_offset: Value) -> None:
        with emit_loop(product_count) as (index, _):
            start = first_product + index * _PRODUCT_CODE_SIZE
            first, second = (float_to_bits(code.load(start + i)) for i in range(2))
            has_second = second + 1 != NO_OPERAND + 1  # Integers compare as unsigned.
            a, b = (
                memory.load(x * lanes + unit_offset, vector_size)
                for x in (first, where(has_second, second, first))
            )
            total.store(fma(a * code.load(start + 2), where(has_second, b, 1.0), total.load()))

    weight_offset, start_flag_offset = Variable(read_code() * lanes), read_code() * lanes
    with emit_loop(read_code()):
        has_started = memory.load(start_flag_offset, lanes) > 0
        initial, target = memory.load(read_code() * lanes, lanes), read_code() * lanes
        memory.store(target, where(has_started, memory.load(target, lanes), initial))
    with emit_loop(read_code()):
        activation_index, first_unit, group_count, source_count = (read_code() for _ in range(4))
        first_source, block_count = cursor.advance(source_count), group_count // GROUPS_PER_BLOCK
        if features.has_products:
            product_count = read_code()
            first_product = cursor.advance(product_count * _PRODUCT_CODE_SIZE)
        with emit_loop(block_count) as (block, _):
            target = first_unit * lanes + block * (GROUPS_PER_BLOCK * vector_size)
            store(memory, target, vector_size, sum_groups(GROUPS_PER_BLOCK))
        with emit_loop(group_count) as (group, _):
            target = first_unit * lanes + group * vector_size
            total = Variable(memory.load(target, vector_size))
            with code.builder.if_then((group >= block_count * GROUPS_PER_BLOCK).code):
                total.store(*sum_groups(1))
            if features.has_products:
                add_products(total, group * vector_size)
            memory.store(target, _apply_activation(features, activation_index, total.load()))
    # The code has the bits of the gain and of the offset.
    output, gain_index = memory.load(read_code() * lanes, lanes), cursor.advance(2)
    action = fma(output, code.load(gain_index), code.load(gain_index + 1))
    with emit_loop(read_code()):
        value = memory.load(read_code() * lanes, lanes)
        memory.store(read_code() * lanes, value)
    return action
