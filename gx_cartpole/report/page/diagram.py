"""This module derives from a policy's wiring the nodes and links that a page draws."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ...policies.base import Policy
from ...policies.wiring import NO_WEIGHT, Wiring, copy_activations
from ...utils.validation import FloatArray, IntArray

MAX_LINKS = 300
MAX_NODES = 96
MAX_NODES_PER_COLUMN = 24


class Node(NamedTuple):
    kind: str  # "input", "bias", "recurrent", "hidden" or "output"
    column: int
    label: str
    description: str


class Diagram(NamedTuple):
    activation_indices: list[int]  # of the nodes, in their order
    content: dict[str, Any]


def _list_links(policy: Policy) -> tuple[IntArray, IntArray, FloatArray]:
    """Return the sources, targets and weights of the nonzero links.

    The order is by rank of magnitude within a layer, so that any prefix has links of every layer.
    """
    parts = []
    for units, (sources, weight_indices, _) in policy.network.wiring.enumerate_layers():
        rows, columns = np.nonzero(weight_indices != NO_WEIGHT)
        weights = policy.weights[weight_indices[rows, columns]]
        order = np.argsort(-abs(weights), kind="stable")[: np.count_nonzero(weights)]
        ends = np.array(sources, np.int64)[columns[order]], units.start + rows[order]
        parts.append((*ends, weights[order], np.arange(len(order))))
    all_sources, targets, weights, ranks = map(np.concatenate, zip(*parts, strict=True))
    order = np.argsort(ranks, kind="stable")
    return all_sources[order], targets[order], weights[order]


def _find_state_origins(wiring: Wiring) -> dict[int, tuple[int, int]]:
    """Map each recurrent entry to the activation that it copies, and the delay in steps."""
    state, origins = wiring.state_indices, {}
    copied = copy_activations(list(range(wiring.output_index + 1)), wiring.state_updates)
    for index in state:
        origin, visited = index, set()
        while origin in state and origin not in visited:
            visited.add(origin)
            origin = copied[origin]
        if origin not in state:
            origins[index] = origin, len(visited)
    return origins


def _list_nodes(wiring: Wiring, input_names: Sequence[str]) -> dict[int, Node]:
    """Return the nodes by activation index, with the output last."""
    nodes = {i: Node("input", 0, x, f"observation {i}") for i, x in enumerate(input_names)}
    nodes[wiring.n_inputs] = Node("bias", 0, "bias", f"the constant {wiring.bias_input:g}")
    for column, (units, layer) in enumerate(wiring.enumerate_layers(), 1):
        description = f"{layer.activation} unit"
        for index in units:
            label = f"h{index - wiring.state_indices.stop + 1}"
            nodes[index] = Node("hidden", column, label, description)
    if (wiring.gain, wiring.offset) != (1, 0):
        description += f"; the action is {wiring.gain} × out + {wiring.offset}".replace("+ -", "− ")
    nodes[wiring.output_index] = Node("output", len(wiring.layers) + 1, "out", description)
    origins = _find_state_origins(wiring)
    for number, index in enumerate(wiring.state_indices, 1):
        label, description = f"state {number}", "an entry of the recurrent state"
        if index in origins:
            name, delay = nodes[origins[index][0]].label, origins[index][1]
            label = f"{name}[t−{delay}]"
            description = f"the value of {name} {delay} step{'s' * (delay > 1)} earlier"
        nodes[index] = Node("recurrent", 0, label, description)
    return dict(sorted(nodes.items()))


def _select_nodes(nodes: dict[int, Node], candidates: Sequence[int]) -> list[int]:
    """Return the first `candidates` that are within the limits, in the order of `nodes`."""
    selected: list[int] = []
    column_sizes: Counter[int] = Counter()
    for index in candidates:
        column_sizes[nodes[index].column] += 1
        if column_sizes[nodes[index].column] <= MAX_NODES_PER_COLUMN:
            selected.append(index)
    return sorted(selected[:MAX_NODES])


def build_diagram(policy: Policy, input_names: Sequence[str]) -> Diagram:
    """Return the nodes and links to draw, without unconnected units.

    A large network is reduced to each layer's strongest links.
    """
    wiring = policy.network.wiring
    nodes = _list_nodes(wiring, input_names)
    sources, targets, weights = _list_links(policy)
    ends = np.column_stack([sources, targets]).ravel().tolist()
    candidates = list(dict.fromkeys([len(nodes) - 1, *range(wiring.n_inputs), *ends]))
    indices = _select_nodes(nodes, candidates)
    is_drawn = np.isin(sources, indices) & np.isin(targets, indices)
    columns = sorted({nodes[index].column for index in indices})
    links = zip(
        *(np.searchsorted(indices, x[is_drawn][:MAX_LINKS]).tolist() for x in (sources, targets)),
        (
            float(f"{x:.3g}") if abs(x) < 1e300 else x
            for x in weights[is_drawn][:MAX_LINKS].tolist()
        ),
        strict=True,
    )
    content: dict[str, Any] = {
        "nodes": [nodes[i]._replace(column=columns.index(nodes[i].column)) for i in indices],
        "links": list(links),
    }
    note = f"{policy.network.kind}, {policy.network.n_weights:,} weights. "
    note += f"The output is a {nodes[len(nodes) - 1].description}."
    if len(content["links"]) < len(weights):
        note += (
            f" Drawn: {len(content['links'])} of {len(weights):,} links, the strongest between "
            f"{len(indices)} of {len(candidates):,} nodes."
        )
    return Diagram(indices, content | {"note": note})
