"""Graphs of many topologies fit into one dense network, with zeros for the absent links."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ..utils.validation import (
    FloatArray,
    IntArray,
    set_fields,
    validate_boolean,
    validate_choice,
    validate_integer,
)
from .activations import ACTIVATIONS
from .architecture import MAX_UNITS, MAX_WEIGHTS, Architecture, Network
from .base import Policy
from .wiring import Layer, Wiring

# The columns of a table of links. Layer 0 has the inputs and then a constant 1, and −1 is the last.
LINK_COLUMNS = ROW, TARGET_LAYER, TARGET_POSITION, SOURCE_LAYER, SOURCE_POSITION = range(5)


class _Offsets(NamedTuple):
    """Each array has an entry per layer, and layer 0 holds the inputs."""

    first_units: IntArray
    source_counts: IntArray
    first_weights: IntArray


@dataclass(frozen=True)
class LayeredGraph(Network):
    """Each layer, a (size, activation), reads the inputs, a constant 1 and all earlier units.

    If `recurrent`, they read all units' previous values instead. The last layer is one unit. With
    `has_readout` it is the action, and reads current values. Without, the action is 2 · unit − 1.
    `node_numbers` is empty, or has each unit's key in the genome; −1 if the genome lacks the unit.
    """

    kind = "layered"

    n_inputs: int
    layers: tuple[tuple[int, str], ...]
    recurrent: bool = False
    has_readout: bool = False
    node_numbers: tuple[int, ...] = field(default=(), compare=False, repr=False)

    def __post_init__(self) -> None:
        set_fields(
            self,
            n_inputs=validate_integer("n_inputs", self.n_inputs, 1, MAX_UNITS),
            layers=tuple(
                (
                    validate_integer("a layer's size", size, 1, MAX_UNITS),
                    validate_choice("activation", activation, ACTIVATIONS),
                )
                for size, activation in self.layers
            ),
            recurrent=validate_boolean("recurrent", self.recurrent),
            has_readout=validate_boolean("has_readout", self.has_readout),
            node_numbers=tuple(
                validate_integer("a node's number", x, -1, 2**62) for x in self.node_numbers
            ),
        )
        if len(self.node_numbers) not in (0, sum(size for size, _ in self.layers)):
            raise ValueError("node_numbers must be empty, or have an entry per unit")
        if not self.layers or self.layers[-1][0] != 1:
            raise ValueError(f"the last of the layers must have one unit, unlike {self.layers}")
        validate_integer("the number of weights", self.n_weights, 1, MAX_WEIGHTS)

    @functools.cached_property
    def offsets(self) -> _Offsets:
        sizes = np.array([self.n_inputs + 1, *(size for size, _ in self.layers)])
        source_counts = first_units = np.cumsum(sizes) - sizes
        if self.recurrent:
            source_counts = np.where(first_units > 0, sizes.sum() - self.has_readout, 0)
        weight_counts = sizes * source_counts
        return _Offsets(first_units, source_counts, np.cumsum(weight_counts) - weight_counts)

    @functools.cached_property
    def n_weights(self) -> int:  # type: ignore[override]
        return int(self.offsets.first_weights[-1] + self.offsets.source_counts[-1])

    def wire(self) -> Wiring:
        _, source_counts, first_weights = self.offsets
        first_state = self.n_inputs + 1
        state = range(first_state, source_counts[-1] if self.recurrent else first_state)
        layers = []
        for index, (size, activation) in enumerate(self.layers, 1):
            sources = list(range(source_counts[index]))
            if self.has_readout and index == len(self.layers):
                sources[first_state:] = [x + len(state) for x in sources[first_state:]]
            weights = first_weights[index] + np.arange(size * len(sources)).reshape(size, -1)
            layers.append(Layer(sources, weights, activation))
        updates = [(index + len(state), index) for index in state]
        gain, offset = (1, 0) if self.has_readout else (2, -1)
        return Wiring(
            self.n_inputs, len(state), layers, updates, gain=gain, offset=offset, is_sparse=True
        )

    def list_links(self, weights: FloatArray) -> tuple[IntArray, FloatArray]:
        """Return the nonzero entries of rows of `weights`, as `build_layered_graph` takes them."""
        first_units, source_counts, first_weights = self.offsets
        rows, columns = np.nonzero(weights)
        targets = np.searchsorted(first_weights, columns, "right") - 1
        positions, sources = np.divmod(columns - first_weights[targets], source_counts[targets])
        source_layers = np.searchsorted(first_units, sources, "right") - 1
        sources -= first_units[source_layers]
        for layers in (targets, source_layers):
            layers[layers == len(self.layers)] = -1
        links = np.column_stack([rows, targets, positions, source_layers, sources])
        return links, weights[rows, columns]


_intern_graph = functools.lru_cache(maxsize=1024)(LayeredGraph)


def build_layered_graph(
    n_inputs: int,
    activations: Sequence[str],
    row_count: int,
    links: IntArray,
    values: FloatArray,
    **options: bool,
) -> tuple[LayeredGraph, FloatArray]:
    """Return the smallest network for a table of `links`, and its rows of weights.

    `activations` has an entry per layer, and `values` has the weight of each link.
    """
    rows, targets, positions, source_layers, sources = links.T
    sizes = np.ones(len(activations) + 1, np.int64)
    np.maximum.at(sizes, targets, positions + 1)
    np.maximum.at(sizes, source_layers, sources + 1)
    layers = tuple(zip(sizes[1:].tolist(), activations, strict=True))
    network = _intern_graph(n_inputs, layers, **options)
    first_units, source_counts, first_weights = network.offsets
    weights = np.zeros((row_count, network.n_weights))
    first_columns = first_weights[targets] + positions * source_counts[targets]
    weights[rows, first_columns + first_units[source_layers] + sources] = values
    return network, weights


def build_sigmoid_graph(
    n_inputs: int, row_count: int, links: IntArray, values: FloatArray, recurrent: bool
) -> tuple[LayeredGraph, FloatArray]:
    """Build a layered graph whose nodes and action are computed as in a `Graph`."""
    depth = max(links[:, TARGET_LAYER].max(initial=0), links[:, SOURCE_LAYER].max(initial=0))
    activations = ["sigmoid49"] * (depth + 1)
    return build_layered_graph(n_inputs, activations, row_count, links, values, recurrent=recurrent)


def can_rebuild(network: Architecture) -> bool:
    """Return whether `rebuild_graphs` can move running episodes of `network` to another one."""
    if not isinstance(network, LayeredGraph) or network.recurrent or network.has_readout:
        return False
    return all(activation == "sigmoid49" for _, activation in network.layers)


def rebuild_graphs(parts: Sequence[tuple[Any, FloatArray]]) -> tuple[Network, FloatArray]:
    """Return the smallest network that holds the rows of all `parts`, and those rows.

    Its sums keep their order, and so their bits.
    """
    tables, row_count = [], 0
    for network, weights in parts:
        tables.append(network.list_links(weights))
        tables[-1][0][:, ROW] += row_count
        row_count += len(weights)
    links, values = map(np.concatenate, zip(*tables, strict=True))
    return build_sigmoid_graph(parts[0][0].n_inputs, row_count, links, values, recurrent=False)


@dataclass(frozen=True)
class StackedPolicies(Sequence[Policy]):
    """These policies are already rows of one network. Each is made only when it is needed."""

    network: Network
    weights: FloatArray
    make_policy: Callable[[int], Policy]

    def __len__(self) -> int:
        return len(self.weights)

    def __getitem__(self, index: Any) -> Any:
        rows = range(len(self))[index]
        if isinstance(rows, int):
            return self.make_policy(rows)
        return StackedPolicies(
            self.network, self.weights[index], lambda i: self.make_policy(rows[i])
        )
