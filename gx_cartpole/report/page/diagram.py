"""This module derives from a policy the nodes and links that a page draws."""

import functools
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ...compiler.tracing import run_operations
from ...policies.architecture import Architecture
from ...policies.base import Policy
from ...policies.graph import Graph
from ...policies.layered import LayeredGraph
from ...policies.traced_step import TracedStep
from ...policies.wiring import NO_WEIGHT, Wiring, copy_activations
from ...utils.validation import FloatArray, IntArray
from ..descriptions import describe_activation, describe_network_kind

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


class _Graph(NamedTuple):
    """A link without a weight, such as a gate's, has NaN."""

    nodes: dict[int, Node]  # by activation index, with the output last
    unlinked: Sequence[int]  # the nodes that are drawn even without a link
    sources: IntArray
    targets: IntArray
    weights: FloatArray
    note: str


def _list_links(wiring: Wiring, all_weights: FloatArray) -> tuple[IntArray, IntArray, FloatArray]:
    """Return the sources, targets and weights of the nonzero links.

    The order is by rank of magnitude within a layer, so that any prefix has links of every layer.
    """
    parts = []
    for units, layer in wiring.enumerate_layers():
        sources, weight_indices, products = layer.sources, layer.weights, layer.products
        rows, columns = np.nonzero(weight_indices != NO_WEIGHT)
        weights = all_weights[weight_indices[rows, columns]]
        order = np.argsort(-abs(weights), kind="stable")[: np.count_nonzero(weights)]
        ends = np.array(sources, np.int64)[columns[order]], units.start + rows[order]
        parts.append((*ends, weights[order], np.arange(len(order))))
        operands = dict.fromkeys(x for term in products for x in term.list_operands(len(units)))
        for operand in operands:
            no_weights = np.full(len(units), np.nan)
            parts.append((np.array(operand), np.array(units), no_weights, np.arange(len(units))))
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


def _list_inputs(input_names: Sequence[str]) -> dict[int, Node]:
    return {i: Node("input", 0, x, f"observation {i}") for i, x in enumerate(input_names)}


def list_unit_labels(network: Architecture) -> list[str]:
    """Return a label per unit, in the wiring's order, if `network` numbers its nodes itself."""
    if isinstance(network, Graph):
        return [f"h{node}" for layer in network.layers for node in layer]
    return (
        [f"h{node}" for node in network.node_numbers] if isinstance(network, LayeredGraph) else []
    )


def _list_nodes(
    wiring: Wiring, input_names: Sequence[str], unit_labels: Sequence[str]
) -> dict[int, Node]:
    """Return the nodes by activation index, with the output last."""
    nodes = _list_inputs(input_names)
    nodes[wiring.n_inputs] = Node("bias", 0, "bias", f"the constant {wiring.bias_input:g}")
    for column, (units, layer) in enumerate(wiring.enumerate_layers(), 1):
        description = (
            f"{describe_activation(layer.activation)}, where z is the weighted sum of its inputs"
        )
        description += " and gated terms" * bool(layer.products)
        for index in units:
            unit = index - wiring.state_indices.stop
            label = unit_labels[unit] if unit_labels else f"h{unit + 1}"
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


@functools.singledispatch
def _build_graph(wiring: Any, policy: Policy, input_names: Sequence[str]) -> _Graph:
    network = policy.network
    nodes = _list_nodes(wiring, input_names, list_unit_labels(network))
    note = f"{describe_network_kind(network.kind)}, {network.n_weights:,} weights. "
    note += f'The node "out" is {nodes[wiring.output_index].description}.'
    if wiring.kernel_features.has_products:
        note += " A grey link has no weight: it is a factor in a gated term."
    return _Graph(nodes, range(wiring.n_inputs), *_list_links(wiring, policy.weights), note)


@_build_graph.register
def _build_controller_graph(step: TracedStep, policy: Policy, input_names: Sequence[str]) -> _Graph:
    """Link the action to each input and memory entry that it depends on."""
    nodes = _list_inputs(input_names)
    for entry, index in enumerate(step.state_indices):
        nodes[index] = Node("recurrent", 0, f"memory[{entry}]", "an entry of the memory")
    inputs = [{index} for index in nodes] + [set()] * step.n_weights
    operations, constants = step.trace
    unions = {name: lambda *x: set().union(*x) for name, *_ in operations}
    unions["list"] = lambda action, *memory: action
    sources = np.array(
        sorted(run_operations(operations, [set()] * len(constants), inputs, unions)), int
    )
    nodes[step.output_index] = Node("output", 1, "out", "the action")
    note = (
        f"{describe_network_kind(policy.network.kind)}, {policy.network.n_weights:,} weights. "
        "A link shows that the action's formula reads a value."
    )
    targets = np.full(len(sources), step.output_index)
    return _Graph(nodes, list(nodes), sources, targets, np.full(len(sources), np.nan), note)


def _select_nodes(nodes: dict[int, Node], candidates: Sequence[int]) -> list[int]:
    """Return the first `candidates` that are within the limits, in the order of `nodes`."""
    selected: list[int] = []
    column_sizes: Counter[int] = Counter()
    for index in candidates:
        column_sizes[nodes[index].column] += 1
        if column_sizes[nodes[index].column] <= MAX_NODES_PER_COLUMN:
            selected.append(index)
    return sorted(selected[:MAX_NODES])


def _round_weight(weight: float) -> float | None:
    if np.isnan(weight):
        return None
    return float(f"{weight:.3g}") if abs(weight) < 1e300 else weight


def build_diagram(policy: Policy, input_names: Sequence[str]) -> Diagram:
    """Return the nodes and links to draw, without unconnected units.

    A large network is reduced to each layer's strongest links.
    """
    computation = policy.network.get_computation(len(input_names))
    nodes, unlinked, sources, targets, weights, note = _build_graph(
        computation, policy, input_names
    )
    ends = np.column_stack([sources, targets]).ravel().tolist()
    candidates = list(dict.fromkeys([max(nodes), *unlinked, *ends]))
    indices = _select_nodes(nodes, candidates)
    is_drawn = np.isin(sources, indices) & np.isin(targets, indices)
    columns = sorted({nodes[index].column for index in indices})
    links = zip(
        *(np.searchsorted(indices, x[is_drawn][:MAX_LINKS]).tolist() for x in (sources, targets)),
        map(_round_weight, weights[is_drawn][:MAX_LINKS].tolist()),
        strict=True,
    )
    content: dict[str, Any] = {
        "nodes": [nodes[i]._replace(column=columns.index(nodes[i].column)) for i in indices],
        "links": list(links),
    }
    if len(content["links"]) < len(weights):
        note += (
            f" Drawn: {len(content['links'])} of {len(weights):,} links, the strongest between "
            f"{len(indices)} of {len(candidates):,} nodes."
        )
    return Diagram(indices, content | {"note": note})
