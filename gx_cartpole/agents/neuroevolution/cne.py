"""This module implements conventional neuroevolution (CNE)."""

from ...policies.architecture import Architecture
from ...utils.validation import FloatArray
from .burst import BurstSearch
from .operators import Operators, rank_by_fitness


class Cne(BurstSearch):
    """CNE applies ESP's operators to whole networks (Gomez et al. 2008)."""

    def __init__(
        self,
        network: Architecture,
        seed: int,
        *,
        population: int = 200,
        bound: float = 6.0,
        mutation_rate: float = 0.4,
        mutation_scale: float = 0.3,
        stagnation: int = 10,
        burst_scale: float = 0.3,
    ) -> None:
        operators = Operators(seed, bound, mutation_rate, mutation_scale)
        super().__init__(network, operators, population, stagnation, burst_scale)
        # There is one subpopulation, whose chromosomes hold neuron after neuron.
        gene_count = self._layout.shape[0] * self._layout.shape[1]
        self._population = operators.draw_weights(self._size, 1, gene_count)

    def ask(self) -> FloatArray:
        return self._layout.assemble_weights(self._population)

    def _breed_population(self, fitness: FloatArray) -> FloatArray:
        ranked = self._population[rank_by_fitness(fitness)]
        return self._operators.breed_subpopulations(ranked, ranked.shape[-1])
