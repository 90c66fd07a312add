"""This module defines networks of any topology, as NEAT evolves them."""

import functools
import graphlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..utils.validation import FloatArray, set_fields, validate_boolean, validate_integer
from .architecture import MAX_UNITS, MAX_WEIGHTS, Network
from .base import Policy
from .wiring import NO_WEIGHT, Layer, Wiring

Link = tuple[int, int]


@dataclass(frozen=True)
class Graph(Network):
    """A graph has nodes that are connected by links, with one weight per link.

    Nodes 0 to n_inputs − 1 are the inputs, n_inputs is a constant 1, n_inputs + 1 is the output,
    and any higher number is hidden. Nodes apply 1 / (1 + exp(−4.9 x)), and the action is
    2 · output − 1.

    Attributes:
        n_inputs: The number of entries in an observation.
        links: The (source, target) nodes of each link, in the order of the weights.
        recurrent: Whether a signal moves one link a step. Only then may links form a cycle or
            start at the output.

    Raises:
        ValueError: A field or a link is invalid, or a link appears twice.
    """

    kind = "graph"

    n_inputs: int
    links: Sequence[Link]
    recurrent: bool = False

    def __post_init__(self) -> None:
        set_fields(
            self,
            n_inputs=validate_integer("n_inputs", self.n_inputs, 1, MAX_UNITS),
            recurrent=validate_boolean("recurrent", self.recurrent),
        )
        validate_integer("the number of links", len(self.links), 0, MAX_WEIGHTS)
        set_fields(self, links=tuple(map(self._validate_link, self.links)))
        if len(set(self.links)) < len(self.links):
            raise ValueError("a link appears twice")
        validate_integer("the number of hidden nodes", len(self.hidden), 0, MAX_UNITS)
        self.layers  # noqa: B018 (finds cycles now rather than at first use)

    def _validate_link(self, link: Link) -> Link:
        source, target = link
        if source == self.output and not self.recurrent:
            raise ValueError("only a recurrent graph has links from its output")
        return (
            validate_integer("a link's source", source, 0, 2**62),
            validate_integer("a link's target", target, self.output, 2**62),
        )

    @property
    def output(self) -> int:
        """Return the number of the output node."""
        return self.n_inputs + 1

    @functools.cached_property
    def hidden(self) -> list[int]:
        """Return the numbers of the hidden nodes, in ascending order."""
        return sorted({node for link in self.links for node in link if node > self.output})

    @property
    def n_weights(self) -> int:
        return len(self.links)

    @functools.cached_property
    def layers(self) -> list[list[int]]:
        """Return the groups of nodes that can be computed together, in order, the output last."""
        if self.recurrent or not self.hidden:
            return [[*self.hidden, self.output]]
        sorter = graphlib.TopologicalSorter(dict.fromkeys(self.hidden, ()))
        for source, target in self.links:
            if min(source, target) > self.output:
                sorter.add(target, source)
        try:
            sorter.prepare()
        except graphlib.CycleError as error:
            raise ValueError(f"only a recurrent graph has cycles: {error.args[1]}") from None
        layers = []
        while ready := sorter.get_ready():
            layers.append(sorted(ready))
            sorter.done(*ready)
        return [*layers, [self.output]]

    @functools.cached_property
    def _links_by_position(self) -> list[Link]:
        """Return the links in the same order, with hidden nodes numbered by layer and position."""
        node_numbers = {
            node: self.output + 1 + depth * MAX_UNITS + position
            for depth, layer in enumerate(self.layers)
            for position, node in enumerate(layer)
            if node != self.output
        }
        return [(node_numbers.get(a, a), node_numbers.get(b, b)) for a, b in self.links]

    def wire(self) -> Wiring:
        nodes = [node for layer in self.layers for node in layer]
        # These indices are the nodes' activations, or if recurrent their previous values.
        indices = {node: i for i, node in enumerate([*range(self.output), *nodes])}
        incoming: dict[int, dict[int, int]] = {node: {} for node in nodes}
        for index, (source, target) in enumerate(self.links):
            incoming[target][indices[source]] = index
        layers = []
        for layer in self.layers:
            sources = sorted({source for node in layer for source in incoming[node]})
            weights = [
                [incoming[node].get(source, NO_WEIGHT) for source in sources] for node in layer
            ]
            layers.append(Layer(sources, np.array(weights, dtype=np.int64), "sigmoid49"))
        state_updates = [
            (indices[node] + len(nodes), indices[node]) for node in nodes if self.recurrent
        ]
        return Wiring(self.n_inputs, len(state_updates), layers, state_updates, gain=2, offset=-1)


def stack_graphs(graphs: Sequence[Any], policies: Sequence[Policy]) -> tuple[Graph, FloatArray]:
    """Return the union of the policies' `graphs`. A link that one lacks has weight 0 in its row."""
    links = sorted({link for graph in graphs for link in graph._links_by_position})
    column = {link: index for index, link in enumerate(links)}
    rows = np.repeat(np.arange(len(graphs)), [graph.n_weights for graph in graphs])
    columns = [column[link] for graph in graphs for link in graph._links_by_position]
    weights = np.zeros((len(graphs), len(links)))
    weights[rows, columns] = np.concatenate([policy.weights for policy in policies])
    return Graph(graphs[0].n_inputs, links, graphs[0].recurrent), weights
