"""This module groups a network's weights by neuron."""

import functools

import numpy as np

from ...policies.architecture import Architecture, Network
from ...policies.wiring import NO_WEIGHT, Wiring
from ...utils.validation import FloatArray


class NeuronLayout:
    """A neuron has its incoming weights, and its weight to a separate output unit.

    That unit's other weights, such as a bias, are one more neuron. Neurons are padded to one
    length, so that any of them fits any position.
    """

    def __init__(self, wiring: Wiring) -> None:
        neurons = dict[int, list[int]]()
        first_unit = wiring.state_indices.stop
        owners: dict[int, int] = {}
        for units, layer in wiring.enumerate_layers():
            for unit, indices in zip(units, layer.weights.tolist(), strict=True):
                for source, index in zip(layer.sources, indices, strict=True):
                    is_output_weight = layer is wiring.layers[-1] and source >= first_unit
                    owners.setdefault(index, source if is_output_weight else unit)
        for index in sorted(owners.keys() - {NO_WEIGHT}):
            neurons.setdefault(owners[index], []).append(index)
        if not neurons:
            raise ValueError("the network has no weights to search")
        self.sizes = np.array([len(indices) for indices in neurons.values()])
        self.shape = len(neurons), int(self.sizes.max())
        self._positions = np.empty(self.sizes.sum(), np.int64)
        for row, indices in enumerate(neurons.values()):
            self._positions[indices] = row * self.shape[1] + np.arange(len(indices))

    def assemble_weights(self, neurons: FloatArray) -> FloatArray:
        """Convert an array indexed by network, neuron and gene to a row of weights per network."""
        return neurons.reshape(len(neurons), -1)[:, self._positions]

    def split_weights(self, weights: FloatArray) -> FloatArray:
        neurons = np.zeros((len(weights), self.shape[0] * self.shape[1]))
        neurons[:, self._positions] = weights
        return neurons.reshape(-1, *self.shape)


_get_shared_layout = functools.lru_cache(maxsize=64)(NeuronLayout)


def get_neuron_layout(network: Architecture) -> NeuronLayout:
    if not isinstance(network, Network):
        raise ValueError(
            "a controller, or a network under mirror, has no layers or neurons; use an agent that "
            "searches a vector of weights, such as cmaes"
        )
    return _get_shared_layout(network.wiring)
