"""This module implements cooperative synapse neuroevolution (CoSyNE)."""

import numpy as np

from ...policies.architecture import Architecture
from ...utils.validation import FloatArray, validate_boolean
from .burst import BurstSearch
from .operators import Operators, rank_by_fitness


class Cosyne(BurstSearch):
    """CoSyNE has a subpopulation per weight (Gomez, Schmidhuber and Miikkulainen 2008).

    A subpopulation is a column of the population. This class follows the authors' code where that
    differs from their text, which has `crossover` and a `mutation_rate` of 0.3.
    """

    def __init__(
        self,
        network: Architecture,
        seed: int,
        *,
        population: int = 20,
        bound: float = 10.0,
        mutation_rate: float = 0.8,
        mutation_scale: float = 0.3,
        stagnation: int = 20,
        burst_scale: float = 0.05,
        crossover: bool = False,
    ) -> None:
        self._has_crossover = validate_boolean("crossover", crossover)
        operators = Operators(seed, bound, mutation_rate, mutation_scale)
        super().__init__(network, operators, population, stagnation, burst_scale)
        self._population = operators.draw_weights(self._size, network.n_weights)

    def ask(self) -> FloatArray:
        return self._population

    def _breed_population(self, fitness: FloatArray) -> FloatArray:
        operators, layout, parent_count = self._operators, self._layout, self._size // 4
        survivors = self._population[rank_by_fitness(fitness)[: self._size]]
        parents = layout.split_weights(survivors[:parent_count])
        mates = parents[operators.select_better_mates(parent_count)]
        if self._has_crossover:
            children = operators.apply_crossover(parents, mates, layout.sizes)
        else:
            children = np.concatenate([parents, mates])
        population = np.concatenate([survivors, layout.assemble_weights(children)])
        operators.mutate_each_gene(population[parent_count:])
        operators.rng.permuted(population[: self._size], axis=0, out=population[: self._size])
        return population
