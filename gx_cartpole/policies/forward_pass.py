"""The compiled interpreter of `Program` code."""

import functools
from dataclasses import dataclass
from typing import Any, NamedTuple

from ..compiler.ir import Memory, Value, Values
from ..compiler.jit import get_register_lanes, inline_function
from ..compiler.lowering import Width, formula, get_lane_count, load, store
from ..math import Numbers, branch_if_any, fma, tanh, where
from .activations import ACTIVATIONS, COMMON_ACTIVATIONS

# A single episode has no other lanes to fill, so its units are vectorized instead.
_SINGLE_LANE_GROUP_SIZE = 8
# A sum's additions wait for each other, so this many groups are summed together.
GROUPS_PER_BLOCK = 4
# Wide lanes are slower once their weights exceed the processor's second-level cache.
_MAX_LANE_WEIGHTS = 32_768


class KernelFeatures(NamedTuple):
    """What only some networks need, and costs time to compile or to run."""

    has_all_activations: bool
    skips_zero_weights: bool  # so that an absent link does not multiply infinity by zero


@dataclass(frozen=True)
class NetworkWidth(Width):
    """What `forward_pass` is specialized for."""

    features: KernelFeatures


def select_width(active_count: int, n_weights: int, allows_widest: bool = False) -> tuple[int, int]:
    """The lane count, and the fewest active lanes for which it is faster than a narrower one."""
    register = get_register_lanes()
    widths = [(4 * register, 3 * register + 3), (2 * register, register + 1), (register, 2)]
    # The widest needs AVX-512's 32 registers, and repays its compilation on long jobs only.
    for lanes, min_active_lanes in widths[not (allows_widest and register == 8) :]:
        if active_count >= min_active_lanes and lanes * n_weights <= _MAX_LANE_WEIGHTS:
            return lanes, min_active_lanes
    return 1, 1


def get_group_size(lanes: int) -> int:
    """The number of units that one instruction computes."""
    return _SINGLE_LANE_GROUP_SIZE if lanes == 1 else 1


@formula
def _make_zero_sums(width: Width, memory: Memory) -> tuple[Values, int]:
    size = width.lanes * get_group_size(width.lanes)
    return [memory.make_zeros(size)] * GROUPS_PER_BLOCK, size


@formula
def _load_sum(zero: Value, memory: Memory, offset: Value) -> Value:
    return memory.load(offset, zero.lanes)


@formula
def _add_products(
    width: NetworkWidth, totals: Values, memory: Memory, weight_offset: Value, source: Value
) -> Values:
    def add_product(index: int, total: Value) -> Value:
        weight = memory.load(weight_offset + index * total.lanes, total.lanes)
        updated = fma(weight, source, total)
        return where(weight == 0, total, updated) if width.features.skips_zero_weights else updated

    return [add_product(index, total) for index, total in enumerate(totals)]


@formula
def _apply_activation(width: NetworkWidth, activation_index: Value, total: Value) -> Value:
    activations = ACTIVATIONS if width.features.has_all_activations else COMMON_ACTIVATIONS

    def apply_other() -> Numbers:
        result: Numbers = [total]
        for index, activation in list(enumerate(activations.values()))[1:]:
            apply = functools.partial(map, activation, [total])
            result = branch_if_any(activation_index == index, apply, result)
        return result

    other = branch_if_any(activation_index != 0, apply_other, [total])
    return branch_if_any(activation_index == 0, lambda: [tanh(total)], other, is_likely=True)[0]


@formula
def _select_by_start(has_started: Value, initial: Value, current: Value) -> Value:
    return where(has_started > 0, current, initial)


@formula
def _scale_output(output: Value, code: Memory, offset: Value) -> Value:
    """The code has the bits of the gain and of the offset."""
    return fma(output, code.load(offset), code.load(offset + 1))


@inline_function
def forward_pass(width: Any, code: Any, memory: Any) -> Any:
    """The action for the observation in the first activations. Updates the recurrent state."""
    lanes = get_lane_count(width)
    zeros, vector_size = _make_zero_sums(width, memory)
    weight_offset, start_flag_index, initial_update_count = code[0] * lanes, code[1], code[2]
    cursor = 3
    for _ in range(initial_update_count):
        has_started = load(width, memory, start_flag_index * lanes)
        target = code[cursor + 1] * lanes
        initial, current = load(width, memory, code[cursor] * lanes), load(width, memory, target)
        store(memory, target, 0, (_select_by_start(has_started, initial, current),))
        cursor += 2
    layer_count, cursor = code[cursor], cursor + 1
    for _ in range(layer_count):
        activation_index, first_unit = code[cursor], code[cursor + 1]
        group_count, source_count, cursor = code[cursor + 2], code[cursor + 3], cursor + 4
        summed_count = group_count - group_count % GROUPS_PER_BLOCK
        for group in range(0, summed_count, GROUPS_PER_BLOCK):
            totals = zeros
            for source in range(cursor, cursor + source_count):
                value = load(width, memory, code[source] * lanes)
                totals = _add_products(width, totals, memory, weight_offset, value)
                weight_offset += GROUPS_PER_BLOCK * vector_size
            store(memory, first_unit * lanes + group * vector_size, vector_size, totals)
        for group in range(group_count):
            target, total = first_unit * lanes + group * vector_size, zeros[0]
            if group < summed_count:
                total = _load_sum(total, memory, target)
            else:
                for source in range(cursor, cursor + source_count):
                    value = load(width, memory, code[source] * lanes)
                    (total,) = _add_products(width, (total,), memory, weight_offset, value)
                    weight_offset += vector_size
            store(memory, target, 0, (_apply_activation(width, activation_index, total),))
        cursor += source_count
    action = _scale_output(load(width, memory, code[cursor] * lanes), code, cursor + 1)
    update_count, cursor = code[cursor + 3], cursor + 4
    for update in range(cursor, cursor + 2 * update_count, 2):
        store(memory, code[update + 1] * lanes, 0, (load(width, memory, code[update] * lanes),))
    return action
