"""CNE, ESP and CoSyNE share this generation loop."""

import math
from abc import ABC, abstractmethod

from ...policies.architecture import Architecture
from ...utils.validation import FloatArray, validate_integer, validate_positive
from ..initialization import validate_population
from .neurons import get_neuron_layout
from .operators import MutatingAgent, Operators


class BurstSearch(MutatingAgent, ABC):
    """A search restarts around its best network after `stagnation` generations without gain.

    Such a restart is called burst mutation. A subclass sets `_population`, with a member per row.
    """

    _population: FloatArray

    def __init__(
        self,
        network: Architecture,
        operators: Operators,
        population: int,
        stagnation: int,
        burst_scale: float,
    ) -> None:
        self._operators = operators
        self._layout = get_neuron_layout(network)
        self._size = validate_population(population, 8)
        self._burst_scale = validate_positive("burst_scale", burst_scale)
        self._max_stagnant_generations = validate_integer("stagnation", stagnation, 1, 10**9)
        self._best_fitness = -math.inf
        self._stagnant_generations = self.restarts = 0

    def _get_network(self, index: int) -> FloatArray:
        """Return the candidate `index` of the last `ask`, shaped as a row of `_population`."""
        return self._population[index]

    @abstractmethod
    def _breed_population(self, fitness: FloatArray) -> FloatArray:
        """Return the next population, given the fitness of each candidate."""

    def tell(self, fitness: FloatArray) -> None:
        self._stagnant_generations += 1
        if fitness[best := int(fitness.argmax())] > self._best_fitness:
            self._best_fitness, self._best_network = fitness[best], self._get_network(best).copy()
            self._stagnant_generations = 0
        if self._stagnant_generations < self._max_stagnant_generations:
            self._population = self._breed_population(fitness)
        else:
            self._stagnant_generations, self.restarts = 0, self.restarts + 1
            shape = self._size, *self._best_network.shape
            noise = self._operators.draw_noise(shape, self._burst_scale)
            self._population = self._best_network + noise
