"""This module reads PyTorch's recurrent modules as the weights of a `Gru` or an `Lstm`."""

from typing import Any, NamedTuple

import numpy as np

from ..utils.validation import FloatArray
from .gated import GatedNetwork, Gru, Lstm

CELL_MODULES: frozendict[str, Any] = frozendict(GRU=Gru, GRUCell=Gru, LSTM=Lstm, LSTMCell=Lstm)


class Cell(NamedTuple):
    """Both matrices have PyTorch's order of rows, and the biases as their last column."""

    network_class: type[GatedNetwork]
    input_weights: FloatArray
    state_weights: FloatArray

    @property
    def size(self) -> int:
        return self.state_weights.shape[1] - 1

    def list_matrices(self) -> list[FloatArray]:
        """Return the weights of each of the cell's layers, in the order of `network_class`."""
        inputs, state, size = self.input_weights, self.state_weights, self.size
        joined = np.column_stack([inputs[:, :-1], state[:, :-1], inputs[:, -1] + state[:, -1]])
        if self.network_class is Gru:
            return [joined[: 2 * size], state[2 * size :], inputs[2 * size :]]
        input_gate, forget_gate, new, output_gate = np.split(joined, 4)
        return [input_gate, forget_gate, output_gate, new]


def convert_tensor(tensor: Any) -> FloatArray:
    return tensor.detach().cpu().double().numpy()


def _read_matrix(module: Any, suffix: str) -> FloatArray:
    weights = convert_tensor(getattr(module, f"weight_{suffix}"))
    bias = convert_tensor(getattr(module, f"bias_{suffix}")) if module.bias else [0] * len(weights)
    return np.column_stack([weights, bias])


def read_cells(module: Any, class_name: str) -> list[Cell]:
    """Return a cell for each layer of `module`, whose `class_name` is in `CELL_MODULES`."""
    for option in ("bidirectional", "proj_size"):
        if getattr(module, option, False):
            raise ValueError(f"cannot import a {class_name} with {option}")
    suffixes = [""] if class_name.endswith("Cell") else [f"_l{i}" for i in range(module.num_layers)]
    return [
        Cell(
            CELL_MODULES[class_name], _read_matrix(module, f"ih{x}"), _read_matrix(module, f"hh{x}")
        )
        for x in suffixes
    ]
