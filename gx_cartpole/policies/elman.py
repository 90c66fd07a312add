"""This module defines the Elman network, whose hidden layer is recurrent."""

from dataclasses import dataclass

import numpy as np

from ..utils.validation import set_fields, validate_boolean, validate_integer
from .architecture import MAX_UNITS, MAX_WEIGHTS, Network
from .wiring import Layer, Wiring


@dataclass(frozen=True)
class Elman(Network):
    """An Elman network has a tanh layer that also reads its own last values, and a tanh output.

    Those last values are the context. Weights run unit by unit: input weights, context weights,
    and then the bias if there is one.

    Attributes:
        n_inputs: The number of entries in an observation.
        n_hidden: The number of hidden units.
        n_outputs: The number of outputs, which must be 1.
        bias: Whether each unit has a bias.

    Raises:
        ValueError: A field is invalid, or the network has more than 1,000,000 weights.
    """

    kind = "elman"

    n_inputs: int
    n_hidden: int
    n_outputs: int = 1
    bias: bool = False

    def __post_init__(self) -> None:
        set_fields(
            self,
            n_inputs=validate_integer("n_inputs", self.n_inputs, 1, MAX_UNITS),
            n_hidden=validate_integer("n_hidden", self.n_hidden, 1, MAX_UNITS),
            n_outputs=validate_integer("n_outputs", self.n_outputs, 1, 1),
            bias=validate_boolean("bias", self.bias),
        )
        validate_integer("the number of weights", self.n_weights, 1, MAX_WEIGHTS)

    @property
    def n_weights(self) -> int:
        return self.n_hidden * (self.n_inputs + self.n_hidden + self.bias + 1) + self.bias

    def format_shape(self) -> str:
        return f"Elman {self.n_inputs}-{self.n_hidden}-1" + " bias" * self.bias

    def wire(self) -> Wiring:
        bias = [self.n_inputs] * self.bias
        context = range(self.n_inputs + 1, self.n_inputs + 1 + self.n_hidden)
        hidden = range(context.stop, context.stop + self.n_hidden)
        sources = [*range(self.n_inputs), *context, *bias]
        hidden_weights, output_weights = np.split(
            np.arange(self.n_weights), [self.n_hidden * len(sources)]
        )
        layers = [
            Layer(sources, hidden_weights.reshape(self.n_hidden, -1), "tanh"),
            Layer([*hidden, *bias], output_weights.reshape(1, -1), "tanh"),
        ]
        return Wiring(self.n_inputs, self.n_hidden, layers, list(zip(hidden, context, strict=True)))
