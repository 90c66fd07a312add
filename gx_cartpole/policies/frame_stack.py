"""This module defines the network kind for imported models that read stacked observations."""

from dataclasses import dataclass

import numpy as np

from ..utils.validation import set_fields, validate_choice, validate_integer
from .activations import ACTIVATIONS
from .architecture import MAX_UNITS, Network
from .mlp import Mlp
from .wiring import NO_WEIGHT, Layer, Wiring


@dataclass(frozen=True)
class FrameStack(Network):
    """An `Mlp` with biases that reads the last `frames` observations, oldest first.

    Each observation entry is first multiplied by a weight, added to a bias, and passed through
    `input_activation`. Frames before the episode's start are zero after that layer. The weights
    are each entry's factor and bias, and then those of the `Mlp`.
    """

    kind = "frame_stack"

    n_inputs: int
    frames: int
    hidden_sizes: tuple[int, ...] = ()
    activation: str | tuple[str, ...] = "tanh"
    output_activation: str = "tanh"
    input_activation: str = "linear"

    def __post_init__(self) -> None:
        set_fields(
            self,
            n_inputs=validate_integer("n_inputs", self.n_inputs, 1, MAX_UNITS),
            frames=validate_integer("frames", self.frames, 1, MAX_UNITS),
            input_activation=validate_choice("activation", self.input_activation, ACTIVATIONS),
        )
        head = self._create_head()
        set_fields(self, hidden_sizes=head.sizes[1:-1], activation=head.activation)

    def _create_head(self) -> Mlp:
        sizes = self.n_inputs * self.frames, *self.hidden_sizes, 1
        return Mlp(sizes, self.activation, bias=True, output_activation=self.output_activation)

    @property
    def n_weights(self) -> int:
        return 2 * self.n_inputs + self._create_head().n_weights

    def wire(self) -> Wiring:
        size, head = self.n_inputs, self._create_head().wiring
        weights = np.full((size, size + 1), NO_WEIGHT)
        np.fill_diagonal(weights, 2 * np.arange(size))
        weights[:, size] = 2 * np.arange(size) + 1
        layers = [Layer(range(size + 1), weights, self.input_activation)]
        # The recurrent state and this layer's units are adjacent, and together they are the frames.
        frames = range(size + 1, size + 1 + head.n_inputs)
        for sources, indices, activation, *_ in head.layers:
            moved = [
                size if x == head.n_inputs else x + size + (x < head.n_inputs) for x in sources
            ]
            layers.append(Layer(moved, indices + 2 * size, activation))
        updates = list(zip(frames[size:], frames, strict=False))
        return Wiring(size, len(updates), layers, updates)
