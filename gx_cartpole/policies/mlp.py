"""This module defines the multilayer perceptron."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from ..utils.validation import set_fields, validate_boolean, validate_choice, validate_integer
from .activations import ACTIVATIONS, validate_activations
from .architecture import MAX_UNITS, MAX_WEIGHTS, Network
from .wiring import Layer, Wiring


@dataclass(frozen=True)
class Mlp(Network):
    """A multilayer perceptron is a fully connected feed-forward network.

    Weights run unit by unit, with each unit's bias after its input weights. The weights of `skip`
    come last.

    Attributes:
        sizes: The number of inputs, the size of each hidden layer, and then 1 for the output.
        activation: The activation of all hidden layers, or one name for each.
        bias: Whether each unit has a bias.
        skip: Whether the output also reads the inputs directly.
        output_activation: The activation of the output.

    Raises:
        ValueError: A field is invalid, or the network has more than 1,000,000 weights.
    """

    kind = "mlp"

    sizes: Sequence[int]
    activation: str | Sequence[str] = "tanh"
    bias: bool = False
    skip: bool = False
    output_activation: str = "tanh"

    def __post_init__(self) -> None:
        if np.ndim(self.sizes) != 1 or len(self.sizes) < 2 or self.sizes[-1] != 1:
            raise ValueError(f"sizes must run from the inputs to one output, not {self.sizes!r}")
        set_fields(
            self,
            sizes=tuple(validate_integer("a layer's size", n, 1, MAX_UNITS) for n in self.sizes),
            activation=validate_activations(self.activation, len(self.sizes) - 2),
            output_activation=validate_choice("activation", self.output_activation, ACTIVATIONS),
            bias=validate_boolean("bias", self.bias),
            skip=validate_boolean("skip", self.skip),
        )
        validate_integer("the number of weights", self.n_weights, 1, MAX_WEIGHTS)

    def format_shape(self) -> str:
        names = [self.activation] if isinstance(self.activation, str) else self.activation
        words = ["-".join(map(str, self.sizes)), *dict.fromkeys(x for x in names if x != "tanh")]
        return " ".join(words + ["bias"] * self.bias + ["skip"] * self.skip)

    def serialize(self) -> dict[str, Any]:
        document = super().serialize()
        if self.output_activation == "tanh":
            del document["output_activation"]
        return document

    @property
    def n_inputs(self) -> int:  # type: ignore[override]
        """Return the number of entries in an observation, which is the first of `sizes`."""
        return self.sizes[0]

    @functools.cached_property
    def n_weights(self) -> int:  # type: ignore[override]
        dense = sum(
            (input_size + self.bias) * output_size
            for input_size, output_size in pairwise(self.sizes)
        )
        return dense + self.skip * self.n_inputs

    def wire(self) -> Wiring:
        inputs = list(range(self.n_inputs))
        layers, previous = [], inputs
        first_unit, first_weight = self.n_inputs + 1, 0
        hidden, hidden_count = self.activation, len(self.sizes) - 2
        activations = [hidden] * hidden_count if isinstance(hidden, str) else list(hidden)
        activations.append(self.output_activation)
        for depth, units in enumerate(self.sizes[1:], 2):
            is_output = depth == len(self.sizes)
            sources = previous + [self.n_inputs] * self.bias + inputs * (self.skip and is_output)
            weights = first_weight + np.arange(units * len(sources)).reshape(units, -1)
            layers.append(Layer(sources, weights, activations[depth - 2]))
            previous = list(range(first_unit, first_unit + units))
            first_unit += units
            first_weight += weights.size
        return Wiring(self.n_inputs, 0, layers)
