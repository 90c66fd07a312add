from dataclasses import dataclass

import numpy as np

from ..utils.validation import set_fields, validate_integer
from .base import MAX_UNITS, Network
from .wiring import Layer, Wiring


@dataclass(frozen=True)
class Linear(Network):
    """A linear controller on the observation and the last `history` steps, clipped to ±1.

    Weights: the observation; then, for each earlier step from the latest back, its observation
    and its action. Before the episode, actions count as zero and observations as the first one.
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
