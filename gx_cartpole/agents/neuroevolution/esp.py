"""This module implements enforced subpopulations (ESP; Gomez and Miikkulainen 1999)."""

import numpy as np

from ...policies.architecture import Architecture
from ...utils.validation import FloatArray, validate_integer
from ..initialization import MAX_POPULATION
from .burst import BurstSearch
from .operators import Operators, rank_by_fitness


class Esp(BurstSearch):
    """ESP evolves each neuron separately. This is the variant of Gomez et al. (2008).

    Each neuron of the network has a subpopulation of `population`. A generation has `trials` times
    that many networks, of random members, and a member's fitness is the mean over its networks.
    """

    def __init__(
        self,
        network: Architecture,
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
        operators = Operators(seed, bound, mutation_rate, mutation_scale)
        super().__init__(network, operators, population, stagnation, burst_scale)
        self._network_count = self._size * validate_integer("trials", trials, 1, MAX_POPULATION)
        validate_integer("population × trials", self._network_count, 1, MAX_POPULATION)
        self._population = operators.draw_weights(self._size, *self._layout.shape)
        self._columns = np.arange(self._layout.shape[0])

    def ask(self) -> FloatArray:
        shape = self._network_count, len(self._columns)
        self._members = self._operators.rng.integers(self._size, size=shape)
        return self._layout.assemble_weights(self._population[self._members, self._columns])

    def _get_network(self, index: int) -> FloatArray:
        return self._population[self._members[index], self._columns]

    def _breed_population(self, fitness: FloatArray) -> FloatArray:
        shape = self._population.shape[:2]
        cells = self._members * len(self._columns) + self._columns
        sums, counts = (
            np.bincount(cells.ravel(), weights, shape[0] * shape[1]).reshape(shape)
            for weights in (fitness.repeat(shape[1]), None)
        )
        means = np.where(counts > 0, sums / np.maximum(counts, 1), -np.inf)
        ranked = self._population[rank_by_fitness(means), self._columns]
        return self._operators.breed_subpopulations(ranked, self._layout.sizes)
