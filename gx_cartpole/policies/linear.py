"""This module defines the linear controller, which can also read earlier steps."""

from dataclasses import dataclass

import numpy as np

from ..utils.validation import set_fields, validate_integer
from .architecture import MAX_UNITS, Network
from .wiring import Layer, Wiring


@dataclass(frozen=True)
class Linear(Network):
    """A linear controller gives a weighted sum of its inputs, clipped to ±1.

    The weights apply to the observation, and then to the observation and the action of each
    earlier step, from the latest back. Before the episode, actions count as zero and observations
    as the first one.

    Attributes:
        n_inputs: The number of entries in an observation.
        history: The number of earlier steps that the controller reads, from 0 to 100.

    Raises:
        ValueError: A field is not an integer within its range.
    """

    kind = "linear"

    n_inputs: int
    history: int = 0

    def __post_init__(self) -> None:
        set_fields(
            self,
            n_inputs=validate_integer("n_inputs", self.n_inputs, 1, MAX_UNITS),
            history=validate_integer("history", self.history, 0, 100),
        )

    @property
    def n_weights(self) -> int:
        return self.n_inputs + self.history * (self.n_inputs + 1)

    def wire(self) -> Wiring:
        inputs = range(self.n_inputs)
        if not self.history:
            return Wiring(self.n_inputs, 0, [Layer(inputs, np.array([inputs]), "clip")])
        bias_index = self.n_inputs
        start_flag_index = self.n_inputs + 1
        history_size = self.n_weights - self.n_inputs
        history_indices = range(start_flag_index + 1, start_flag_index + 1 + history_size)
        action = history_indices.stop
        layer = Layer([*inputs, *history_indices], np.arange(self.n_weights)[None], "clip")
        # Oldest first, so that each activation is read before it is overwritten.
        shifts = list(zip([*inputs, action, *history_indices], history_indices, strict=False))[::-1]
        initial_updates = [
            (i, history_indices[i + k * (self.n_inputs + 1)])
            for k in range(self.history)
            for i in inputs
        ]
        return Wiring(
            self.n_inputs,
            1 + len(history_indices),
            [layer],
            [*shifts, (bias_index, start_flag_index)],
            initial_updates,
        )
