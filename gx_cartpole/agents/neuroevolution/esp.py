import numpy as np

from ...policies.base import Network
from ...utils.validation import FloatArray, validate_integer
from ..initialization import MAX_POPULATION, validate_population
from .neurons import get_neuron_layout
from .operators import BurstMutation, Operators, rank_by_fitness


class Esp:
    """Enforced subpopulations (Gomez and Miikkulainen 1999), as compared in Gomez et al. (2008).

    Each neuron of the network has a subpopulation of `population`. A generation has `trials` times
    that many networks, of random members, and a member's fitness is the mean over its networks.
    """

    def __init__(
        self,
        network: Network,
        seed: int,
        *,
        population: int = 20,
        trials: int = 10,
        bound: float = 6.0,
        mutation_rate: float = 0.4,
        mutation_scale: float = 0.3,
        stagnation: int = 10,
        burst_scale: float = 0.3,
    ) -> None:
        size, self._layout = validate_population(population, 8), get_neuron_layout(network.wiring)
        self._network_count = size * validate_integer("trials", trials, 1, MAX_POPULATION)
        validate_integer("population × trials", self._network_count, 1, MAX_POPULATION)
        self._operators = Operators(seed, bound, mutation_rate, mutation_scale)
        self._burst = BurstMutation(self._operators, stagnation, burst_scale)
        self._neurons = self._operators.draw_weights(size, *self._layout.shape)
        self._columns = np.arange(self._layout.shape[0])

    def ask(self) -> FloatArray:
        shape = self._network_count, len(self._columns)
        self._members = self._operators.rng.integers(len(self._neurons), size=shape)
        self._networks = self._neurons[self._members, self._columns]
        return self._layout.assemble_weights(self._networks)

    def tell(self, fitness: FloatArray) -> None:
        if self._burst.record_generation(self._networks, fitness):
            self._neurons = self._burst.draw_population(len(self._neurons))
            return
        shape, cells = self._neurons.shape[:2], self._members * len(self._columns) + self._columns
        sums, counts = (
            np.bincount(cells.ravel(), weights, shape[0] * shape[1]).reshape(shape)
            for weights in (fitness.repeat(shape[1]), None)
        )
        means = np.where(counts > 0, sums / np.maximum(counts, 1), -np.inf)
        ranked = self._neurons[rank_by_fitness(means), self._columns]
        self._neurons = self._operators.breed_subpopulations(ranked, self._layout.sizes)

    @property
    def restarts(self) -> int:
        return self._burst.count
