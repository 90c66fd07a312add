import numpy as np

from ...policies.base import Network
from ...utils.validation import FloatArray, validate_boolean
from ..initialization import validate_population
from .neurons import get_neuron_layout
from .operators import BurstMutation, Operators, rank_by_fitness


class Cosyne:
    """Cooperative synapse neuroevolution (Gomez, Schmidhuber and Miikkulainen 2008).

    It follows the authors' code where that differs from their text, which has `crossover` and a
    `mutation_rate` of 0.3. Each weight has a subpopulation: a column of the population.
    """

    def __init__(
        self,
        network: Network,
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
        self._size, self._layout = (
            validate_population(population, 8),
            get_neuron_layout(network.wiring),
        )
        self._operators = Operators(seed, bound, mutation_rate, mutation_scale)
        self._burst = BurstMutation(self._operators, stagnation, burst_scale)
        self._population = self._operators.draw_weights(self._size, network.n_weights)

    def ask(self) -> FloatArray:
        return self._population

    def tell(self, fitness: FloatArray) -> None:
        if self._burst.record_generation(self._population, fitness):
            self._population = self._burst.draw_population(self._size)
            return
        operators, layout, parent_count = self._operators, self._layout, self._size // 4
        survivors = self._population[rank_by_fitness(fitness)[: self._size]]
        parents = layout.split_weights(survivors[:parent_count])
        mates = parents[operators.select_better_mates(parent_count)]
        if self._has_crossover:
            children = operators.apply_crossover(parents, mates, layout.sizes)
        else:
            children = np.concatenate([parents, mates])
        self._population = np.concatenate([survivors, layout.assemble_weights(children)])
        operators.mutate_each_gene(self._population[parent_count:])
        survivors = self._population[: self._size]
        operators.rng.permuted(survivors, axis=0, out=survivors)

    @property
    def restarts(self) -> int:
        return self._burst.count
