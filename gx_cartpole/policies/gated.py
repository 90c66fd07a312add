"""This module defines the recurrent networks with gates: the GRU and the LSTM."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import ClassVar

import numpy as np

from ..utils.validation import set_fields, validate_boolean, validate_choice, validate_integer
from .activations import ACTIVATIONS, validate_activations
from .architecture import MAX_UNITS, MAX_WEIGHTS, Network
from .wiring import GatedLayer, Product, Wiring

_MAX_CELL_LAYERS = 16


class _LayerStack:
    """A stack numbers the units and the weights of the layers that are added to it."""

    def __init__(self, first_unit: int, bias_sources: list[int]) -> None:
        self.layers: list[GatedLayer] = []
        self._next_unit, self._next_weight, self._bias_sources = first_unit, 0, bias_sources

    def add_layer(
        self, size: int, sources: Sequence[int], activation: str, *products: Product
    ) -> range:
        """Return the indices of the new units, which have a bias unless `sources` is empty."""
        sources = [*sources, *self._bias_sources] if sources else []
        weights = self._next_weight + np.arange(size * len(sources)).reshape(size, len(sources))
        self.layers.append(GatedLayer(sources, weights, activation, products))
        self._next_unit += size
        self._next_weight += weights.size
        return range(self._next_unit - size, self._next_unit)


@dataclass(frozen=True)
class GatedNetwork(Network):
    """The observation passes through an encoder, recurrent cells, a head, and the output unit."""

    n_inputs: int
    n_hidden: int
    head_sizes: Sequence[int] = ()
    activation: str | Sequence[str] = "tanh"
    bias: bool = False
    output_activation: str = "tanh"
    n_layers: int = 1
    encoder_sizes: Sequence[int] = ()

    # For each hidden unit of a cell: its state entries, and its sums over the cell's inputs.
    _state_count: ClassVar[int]
    _sum_count: ClassVar[int]

    def __post_init__(self) -> None:
        for name in ("head_sizes", "encoder_sizes"):
            if np.ndim(sizes := getattr(self, name)) != 1:
                raise ValueError(f"{name} must list the size of each layer, not be {sizes!r}")
            sizes = tuple(validate_integer("a layer's size", n, 1, MAX_UNITS) for n in sizes)
            set_fields(self, **{name: sizes})
        layer_count = len(self.encoder_sizes) + len(self.head_sizes)
        set_fields(
            self,
            n_inputs=validate_integer("n_inputs", self.n_inputs, 1, MAX_UNITS),
            n_hidden=validate_integer("n_hidden", self.n_hidden, 1, MAX_UNITS),
            activation=validate_activations(self.activation, layer_count),
            bias=validate_boolean("bias", self.bias),
            output_activation=validate_choice("activation", self.output_activation, ACTIVATIONS),
            n_layers=validate_integer("n_layers", self.n_layers, 1, _MAX_CELL_LAYERS),
        )
        validate_integer("the number of weights", self.n_weights, 1, MAX_WEIGHTS)

    @property
    def n_weights(self) -> int:
        encoder, size = (self.n_inputs, *self.encoder_sizes), self.n_hidden
        pairs = (*pairwise(encoder), *pairwise((size, *self.head_sizes, 1)))
        dense = sum((input_size + self.bias) * output_size for input_size, output_size in pairs)
        cell_inputs = encoder[-1] + (self.n_layers - 1) * size
        # Both cells have four biases for each hidden unit.
        cells = self._sum_count * (cell_inputs + self.n_layers * size)
        return dense + size * (cells + 4 * self.bias * self.n_layers)

    def format_shape(self) -> str:
        sizes = *self.encoder_sizes, *[self.n_hidden] * self.n_layers, *self.head_sizes
        shape = "-".join(map(str, (self.n_inputs, *sizes, 1)))
        return f"{self.kind.upper()} {shape}" + " bias" * self.bias

    @abstractmethod
    def _add_cell(self, stack: _LayerStack, inputs: range, state: range) -> Sequence[int]:
        """Add a cell's layers, and return its next state, which begins with its outputs."""

    def wire(self) -> Wiring:
        cell_size, first_state = self._state_count * self.n_hidden, self.n_inputs + 1
        state = range(first_state, first_state + self.n_layers * cell_size)
        stack = _LayerStack(state.stop, [self.n_inputs] * self.bias)
        names, layer_count = self.activation, len(self.encoder_sizes) + len(self.head_sizes)
        activations = iter([names] * layer_count if isinstance(names, str) else names)
        units, next_state = range(self.n_inputs), list[int]()
        for size in self.encoder_sizes:
            units = stack.add_layer(size, units, next(activations))
        for first in range(0, len(state), cell_size):
            next_state += self._add_cell(stack, units, state[first : first + cell_size])
            units = range(next_state[first], next_state[first] + self.n_hidden)
        for size in self.head_sizes:
            units = stack.add_layer(size, units, next(activations))
        stack.add_layer(1, units, self.output_activation)
        updates = list(zip(next_state, state, strict=True))
        return Wiring(self.n_inputs, len(state), stack.layers, updates)


@dataclass(frozen=True)
class Gru(GatedNetwork):
    """A network of gated recurrent units, with the equations of `torch.nn.GRU`.

    With inputs x and state h, a cell computes r, z = sigmoid(W [x, h] + b), then m = W h + b and
    n = tanh(W x + b + r m), and returns (1 − z) n + z h. Weights run unit by unit, with each bias
    last, through the encoder, each cell's r, z, m and n, the head, and the output.

    Attributes:
        n_inputs: The number of entries in an observation.
        n_hidden: The number of hidden units in each cell.
        head_sizes: The size of each dense layer between the last cell and the output.
        activation: The activation of all dense layers, or one name for each.
        bias: Whether each unit has a bias.
        output_activation: The activation of the output.
        n_layers: The number of stacked cells.
        encoder_sizes: The size of each dense layer before the first cell.

    Raises:
        ValueError: A field is invalid, or the network has more than 1,000,000 weights.
    """

    kind = "gru"
    _state_count, _sum_count = 1, 3

    def _add_cell(self, stack: _LayerStack, inputs: range, state: range) -> Sequence[int]:
        size = self.n_hidden
        reset, update = stack.add_layer(2 * size, [*inputs, *state], "sigmoid")[::size]
        recurrent_sum = stack.add_layer(size, state, "linear").start
        new = stack.add_layer(size, inputs, "tanh", Product(reset, recurrent_sum)).start
        terms = Product(new), Product(update, new, -1.0), Product(update, state.start)
        return stack.add_layer(size, (), "linear", *terms)


@dataclass(frozen=True)
class Lstm(GatedNetwork):
    """A long short-term memory network, with the equations of `torch.nn.LSTM`.

    With inputs x and state (h, c), a cell computes i, f, o = sigmoid(W [x, h] + b) and
    g = tanh(W [x, h] + b). The next c is f c + i g, and the next h is o tanh(c). Weights run unit
    by unit, with each bias last, through the encoder, each cell's i, f, o and g, the head, and the
    output.

    Attributes:
        n_inputs: The number of entries in an observation.
        n_hidden: The number of hidden units in each cell.
        head_sizes: The size of each dense layer between the last cell and the output.
        activation: The activation of all dense layers, or one name for each.
        bias: Whether each unit has a bias.
        output_activation: The activation of the output.
        n_layers: The number of stacked cells.
        encoder_sizes: The size of each dense layer before the first cell.

    Raises:
        ValueError: A field is invalid, or the network has more than 1,000,000 weights.
    """

    kind = "lstm"
    _state_count, _sum_count = 2, 4

    def _add_cell(self, stack: _LayerStack, inputs: range, state: range) -> Sequence[int]:
        size, sources = self.n_hidden, [*inputs, *state[: self.n_hidden]]
        input_gate, forget_gate, output_gate = stack.add_layer(3 * size, sources, "sigmoid")[::size]
        new = stack.add_layer(size, sources, "tanh").start
        terms = Product(forget_gate, state[size]), Product(input_gate, new)
        cell = stack.add_layer(size, (), "linear", *terms)
        squashed = stack.add_layer(size, (), "tanh", Product(cell.start)).start
        return [*stack.add_layer(size, (), "linear", Product(output_gate, squashed)), *cell]
