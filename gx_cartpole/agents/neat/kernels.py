"""These kernels apply NEAT's operators to a table of genomes.

A row holds a genome's links in ascending order, each as source · 2³² + target. Nodes are numbered
as in a `Graph`: the inputs, the bias, the output, and then the hidden nodes.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numba
import numpy as np

from ... import math
from ...compiler.jit import kernel, make_input_type, make_output_type, shared_function
from ...compiler.lowering import intrinsic

NODE_BITS = 32
_TARGET_MASK = 2**NODE_BITS - 1
# In place of a second parent.
MUTATED_COPY, EXACT_COPY = -1, -2
MAX_NEW_LINKS = 3  # per child
# Below this many genes, the paper does not divide the distance by the genome's size.
_MIN_NORMALIZED_SIZE = 20
# Far enough below zero that the sigmoid gives exactly 0.
_ZERO_OUTPUT_WEIGHT = -100.0

_draw_uniform = intrinsic(lambda key, counter: math.uniform(key, counter, 0.0, 1.0))
_draw_normal = intrinsic(math.normal)
_count_bits = intrinsic(lambda bits: bits.emit("ctpop", bits.code))
_INTEGERS, _SCRATCH = make_input_type(np.int64), make_output_type(np.int64, 2)
_TABLE = (*(make_output_type(x, 2) for x in (np.int64, float, bool)), make_output_type(np.int64))


class MutationRates(NamedTuple):
    weights_mutate_prob: float
    weight_replace_rate: float
    weight_mutate_power: float
    weight_init_stdev: float
    stay_disabled_prob: float
    node_add_prob: float
    conn_add_prob: float
    has_uniform_noise: float  # 0 or 1
    weight_max_value: float  # of a mutated weight's magnitude


@shared_function
def _find_position(values: Any, size: int, value: int) -> int:
    """Return the index of the first of `size` ascending `values` that is not below `value`."""
    low, high = 0, size
    while low < high:
        middle = (low + high) >> 1
        if values[middle] < value:
            low = middle + 1
        else:
            high = middle
    return low


@shared_function
def _list_nodes(links: Any, size: int, output: int, nodes: Any) -> int:
    """Fill `nodes` with the output and then the hidden nodes, and return their number.

    Each hidden node is the source of a link.
    """
    nodes[0], count = output, 1
    for i in range(size):
        if links[i] >> NODE_BITS > nodes[count - 1]:
            nodes[count] = links[i] >> NODE_BITS
            count += 1
    return count


@shared_function
def _insert_link(
    links: Any, weights: Any, enabled: Any, size: int, link: int, weight: float
) -> int:
    i = size
    while i > 0 and links[i - 1] > link:
        links[i], weights[i], enabled[i] = links[i - 1], weights[i - 1], enabled[i - 1]
        i -= 1
    links[i], weights[i], enabled[i] = link, weight, True
    return size + 1


@shared_function
def _select_new_link(
    links: Any, size: int, output: int, is_recurrent: bool, key: int, nodes: Any, is_after: Any
) -> int:
    """Draw an absent link uniformly, or return −1. Only a recurrent genome may get a cycle."""
    node_count, chosen, choice_count = _list_nodes(links, size, output, nodes), -1, 0
    first_hidden_link = _find_position(links, size, output << NODE_BITS)
    for target in range(node_count):
        has_grown = not is_recurrent
        for i in range(node_count):
            is_after[i] = has_grown and i == target
        while has_grown:
            has_grown = False
            for i in range(first_hidden_link, size):
                end = _find_position(nodes, node_count, links[i] & _TARGET_MASK)
                if (
                    is_after[_find_position(nodes, node_count, links[i] >> NODE_BITS)]
                    > is_after[end]
                ):
                    is_after[end], has_grown = 1, True
        for i in range(-output, node_count):
            link = (output + i if i < 0 else nodes[i]) << NODE_BITS | nodes[target]
            position = _find_position(links, size, link)
            if (i < 0 or not is_after[i]) and (position == size or links[position] != link):
                choice_count += 1
                if _draw_uniform(key, -choice_count) * choice_count < 1:
                    chosen = link
    return chosen


@functools.cache
def compile_breeding() -> Callable[..., int]:
    rates_type = numba.typeof(MutationRates(*[0.0] * len(MutationRates._fields)))

    @kernel(
        *(*_TABLE, *_TABLE, _INTEGERS, _INTEGERS, _INTEGERS, rates_type),
        *(numba.boolean, numba.int64, numba.int64, _SCRATCH),
        optimizes_loops=False,
    )
    def breed_children(
        parent_links: Any,
        parent_weights: Any,
        parent_enabled: Any,
        parent_sizes: Any,
        child_links: Any,
        child_weights: Any,
        child_enabled: Any,
        child_sizes: Any,
        fitter_parents: Any,
        other_parents: Any,
        keys: Any,
        rates: MutationRates,
        is_recurrent: bool,
        output: int,
        first_new_node: int,
        scratch: Any,
    ) -> int:
        """Apply crossover and mutation with a random key per child, and count the new nodes."""
        split_links, split_count = scratch[2], 0
        for child in range(len(keys)):
            fitter, other, key = fitter_parents[child], other_parents[child], keys[child]
            links, weights, enabled = child_links[child], child_weights[child], child_enabled[child]
            size, match, enabled_count = parent_sizes[fitter], 0, 0
            is_mutated = other != EXACT_COPY
            mutates_weights = is_mutated and _draw_uniform(key, 0) < rates.weights_mutate_prob
            for i in range(size):
                link, weight = parent_links[fitter, i], parent_weights[fitter, i]
                is_enabled, counter = parent_enabled[fitter, i], 8 + 4 * i
                if other >= 0:
                    while match < parent_sizes[other] - 1 and parent_links[other, match] < link:
                        match += 1
                    if parent_links[other, match] == link:
                        is_enabled &= parent_enabled[other, match]
                        if _draw_uniform(key, counter) < 0.5:
                            weight = parent_weights[other, match]
                    is_enabled |= _draw_uniform(key, counter + 1) >= rates.stay_disabled_prob
                if mutates_weights:
                    noise = _draw_normal(key, counter + 2)
                    if rates.has_uniform_noise:
                        noise = 2 * _draw_uniform(key, counter + 2) - 1
                    is_kept = _draw_uniform(key, counter + 3) >= rates.weight_replace_rate
                    weight = weight * is_kept + noise * rates.weight_mutate_power
                    weight = min(max(weight, -rates.weight_max_value), rates.weight_max_value)
                links[i], weights[i], enabled[i] = link, weight, is_enabled
                enabled_count += is_enabled
            if is_mutated and enabled_count and _draw_uniform(key, 1) < rates.node_add_prob:
                i, remaining = -1, int(_draw_uniform(key, 2) * enabled_count) + 1
                while remaining:
                    i += 1
                    remaining -= enabled[i]
                link, weight, enabled[i] = links[i], weights[i], False
                # Within a generation, the same split gives the same node.
                split, split_links[split_count] = 0, link
                while split_links[split] != link:
                    split += 1
                split_count += split == split_count
                node = first_new_node + split
                size = _insert_link(links, weights, enabled, size, link & ~_TARGET_MASK | node, 1.0)
                link = node << NODE_BITS | link & _TARGET_MASK
                size = _insert_link(links, weights, enabled, size, link, weight)
            if is_mutated and _draw_uniform(key, 3) < rates.conn_add_prob:
                link = _select_new_link(
                    links, size, output, is_recurrent, key, scratch[0], scratch[1]
                )
                if link >= 0:
                    weight = _draw_normal(key, 4) * rates.weight_init_stdev
                    size = _insert_link(links, weights, enabled, size, link, weight)
            child_sizes[child] = size
        return split_count

    return breed_children


@functools.cache
def compile_speciation() -> Callable[..., int]:
    @kernel(
        *_TABLE, make_output_type(np.int64), numba.int64, *[numba.float64] * 3, *[_TABLE[-1]] * 2
    )
    def assign_species(
        links: Any,
        weights: Any,
        enabled: Any,
        sizes: Any,
        representatives: Any,
        species_count: int,
        gene_coefficient: float,
        weight_coefficient: float,
        threshold: float,
        signatures: Any,
        assignments: Any,
    ) -> int:
        """Put each of the first rows in the first species within `threshold`, or in a new one.

        Return the species count. Excess and disjoint genes are not distinguished, since c₁ = c₂.
        `signatures` has a zero for each row, in which each of its links sets one hashed bit.
        """
        for row in range(len(sizes)):
            for i in range(sizes[row]):
                signatures[row] |= 1 << (links[row, i] % 61)
        for row in range(len(assignments)):
            species, representatives[species_count] = 0, row
            while species < species_count:
                other = representatives[species]
                size, other_size = sizes[row], sizes[other]
                smaller, larger = (size, other_size) if size < other_size else (other_size, size)
                gene_factor = gene_coefficient / (larger if larger >= _MIN_NORMALIZED_SIZE else 1)
                # Each differing bit is a link that only one of the genomes has.
                if _count_bits(signatures[row] ^ signatures[other]) * gene_factor >= threshold:
                    species += 1
                    continue
                weight_factor, difference = weight_coefficient / smaller, 0.0
                i = j = match_count = 0
                # The terms so far bound the distance from below, which ends most comparisons early.
                while (
                    i < size
                    and j < other_size
                    and (i + j - 2 * match_count) * gene_factor + difference * weight_factor
                    < threshold
                ):
                    first, second = links[row, i], links[other, j]
                    difference += abs(weights[row, i] - weights[other, j]) * (first == second)
                    match_count += first == second
                    i, j = i + (first <= second), j + (first >= second)
                distance = (size + other_size - 2 * match_count) * gene_factor
                is_complete = i == size or j == other_size
                if (
                    is_complete
                    and distance + weight_coefficient * difference / match_count < threshold
                ):
                    break
                species += 1
            assignments[row] = species
            species_count += species == species_count
        return species_count

    return assign_species


@functools.cache
def compile_link_listing() -> Callable[..., int]:
    @kernel(
        *_TABLE,
        numba.boolean,
        numba.int64,
        _SCRATCH,
        _SCRATCH,
        make_output_type(float),
        make_output_type(np.int64),
        optimizes_loops=False,
    )
    def list_links(
        all_links: Any,
        weights: Any,
        enabled: Any,
        sizes: Any,
        is_recurrent: bool,
        output: int,
        scratch: Any,
        table: Any,
        values: Any,
        encoded_links: Any,
    ) -> int:
        """Fill a table of `LINK_COLUMNS` with the links that act, and return their number.

        `encoded_links` gets the same links with the genome's own node numbers.
        """
        nodes, layers, positions, counts, count = scratch[0], scratch[1], scratch[2], scratch[3], 0
        for row in range(len(sizes)):
            links, size = all_links[row], sizes[row]
            node_count = _list_nodes(links, size, output, nodes)
            for i in range(node_count):
                # In a recurrent genome, layer 0 marks a node without inputs, which stays at 0.
                layers[i], counts[i] = not is_recurrent, 0
            has_changed = True
            while has_changed:
                has_changed = False
                for i in range(size):
                    source = links[i] >> NODE_BITS
                    if enabled[row, i] and (is_recurrent or source > output):
                        target = _find_position(nodes, node_count, links[i] & _TARGET_MASK)
                        depth = (
                            0 if is_recurrent else layers[_find_position(nodes, node_count, source)]
                        )
                        if layers[target] <= depth:
                            layers[target], has_changed = depth + 1, not is_recurrent
            for i in range(1, node_count):
                positions[i] = counts[layers[i]]
                counts[layers[i]] += 1
            layers[0], positions[0] = -1 if layers[0] else 0, 0
            for i in range(size + 1):
                # After the last link comes one that holds an output without inputs at 0.
                link = links[i] if i < size else (output - 1) << NODE_BITS | output
                source, source_layer = link >> NODE_BITS, 0
                is_active = enabled[row, i] if i < size else layers[0] == 0
                if source >= output:
                    source = _find_position(nodes, node_count, source)
                    source_layer, source = layers[source], positions[source]
                    is_active &= source_layer != 0
                if is_active:
                    target = _find_position(nodes, node_count, link & _TARGET_MASK)
                    table[count, 0], table[count, 1] = row, layers[target] if target else -1
                    table[count, 2], table[count, 3] = positions[target], source_layer
                    table[count, 4], encoded_links[count] = source, link
                    values[count] = weights[row, i] if i < size else _ZERO_OUTPUT_WEIGHT
                    count += 1
        return count

    return list_links
