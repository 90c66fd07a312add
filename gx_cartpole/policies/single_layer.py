"""This module defines the network of the papers on CoSyNE, ESP and CMA-ES."""

from dataclasses import dataclass

import numpy as np

from ..utils.validation import (
    set_fields,
    validate_boolean,
    validate_choice,
    validate_integer,
    validate_number,
)
from .activations import ACTIVATIONS
from .architecture import MAX_UNITS, MAX_WEIGHTS, Network
from .wiring import Layer, Wiring

_MAX_PASSES = 16
_LOGISTIC_ACTIVATIONS = ("sigmoid", "sigmoid49", "neat_sigmoid")


@dataclass(frozen=True)
class SingleLayer(Network):
    """This network has one layer of units, as in the papers on CoSyNE, ESP and CMA-ES.

    Weights run unit by unit: input weights, recurrent weights, and then a weight on the constant
    `bias_input` unless that is 0.

    Attributes:
        n_inputs: The number of entries in an observation.
        n_units: The number of units in the layer.
        activation: The activation of the units and of the output. The action is 2 · output − 1
            for a sigmoid, and otherwise the output, so any other activation must take both
            signs, as tanh and softsign do.
        bias_input: The constant input of each unit in the layer, or 0 for none.
        recurrent: Whether each unit reads all units' last values, and the last unit is the
            output. Otherwise an output unit without a bias reads the layer.
        passes: The number of times that a recurrent layer is computed in a step, up to 16.

    Raises:
        ValueError: A field is invalid, or `n_weights` times `passes` exceeds 1,000,000.
    """

    kind = "single_layer"

    n_inputs: int
    n_units: int
    activation: str = "sigmoid"
    bias_input: float = 0.0
    recurrent: bool = False
    passes: int = 1

    def __post_init__(self) -> None:
        set_fields(
            self,
            n_inputs=validate_integer("n_inputs", self.n_inputs, 1, MAX_UNITS),
            n_units=validate_integer("n_units", self.n_units, 1, MAX_UNITS),
            activation=validate_choice("activation", self.activation, ACTIVATIONS),
            bias_input=validate_number("bias_input", self.bias_input),
            recurrent=validate_boolean("recurrent", self.recurrent),
            passes=validate_integer("passes", self.passes, 1, _MAX_PASSES),
        )
        if self.passes > 1 and not self.recurrent:
            raise ValueError(f"passes={self.passes} needs recurrent=True")
        validate_integer("the number of weights", self.n_weights * self.passes, 1, MAX_WEIGHTS)

    @property
    def n_weights(self) -> int:
        links_per_unit = self.n_units if self.recurrent else 1
        return self.n_units * (self.n_inputs + bool(self.bias_input) + links_per_unit)

    def format_shape(self) -> str:
        sizes = (
            f"recurrent {self.n_inputs}-{self.n_units}"
            if self.recurrent
            else f"{self.n_inputs}-{self.n_units}-1"
        )
        return f"{sizes} {self.activation}" + " bias" * bool(self.bias_input)

    def wire(self) -> Wiring:
        size, bias = self.n_units, [self.n_inputs] * bool(self.bias_input)
        # The recurrent state if there is one, then the units of each pass.
        blocks = self.n_inputs + 1 + np.arange((self.passes + 1) * size).reshape(-1, size)
        inputs, indices = range(self.n_inputs), np.arange(self.n_weights)
        if self.recurrent:
            layers = [
                Layer([*inputs, *previous, *bias], indices.reshape(size, -1), self.activation)
                for previous in blocks[:-1].tolist()
            ]
            updates = list(zip(blocks[-1].tolist(), blocks[0].tolist(), strict=True))
        else:
            hidden = Layer([*inputs, *bias], indices[:-size].reshape(size, -1), self.activation)
            output = Layer(blocks[0].tolist(), indices[None, -size:], self.activation)
            layers, updates = [hidden, output], []
        gain, offset = (2, -1) if self.activation in _LOGISTIC_ACTIVATIONS else (1, 0)
        return Wiring(
            *(self.n_inputs, len(updates), layers, updates),
            gain=gain,
            offset=offset,
            bias_input=self.bias_input,
        )
