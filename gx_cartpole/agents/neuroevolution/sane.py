"""This module implements symbiotic adaptive neuroevolution (SANE)."""

import numpy as np

from ...policies.architecture import Architecture
from ...utils.validation import FloatArray, IntArray, validate_integer
from ..initialization import MAX_POPULATION, validate_population
from .neurons import get_neuron_layout
from .operators import MutatingAgent, Operators, rank_by_fitness

# A neuron's fitness is the sum over this many of its best networks.
_COUNTED_NETWORKS = 5
# The probabilities that a child blueprint's pointer moves to a child of its neuron, and that a
# pointer of a blueprint outside the elite moves to any neuron.
_CHILD_POINTER_RATE, _RANDOM_POINTER_RATE = 0.5, 0.01
_INITIAL_STD = 2.0


class Sane(MutatingAgent):
    """SANE evolves neurons, and their combinations (Moriarty and Miikkulainen 1997).

    There is one `population` of neurons, and one of `blueprints`: lists of the neurons that make
    a network. A generation evaluates each blueprint. The first weights are normal, or with a
    `bound` uniform.
    """

    def __init__(
        self,
        network: Architecture,
        seed: int,
        *,
        population: int = 100,
        blueprints: int = 50,
        bound: float | None = None,
        mutation_rate: float = 0.1,
        mutation_scale: float = 1.0,
    ) -> None:
        self._operators = Operators(
            seed, 1.0 if bound is None else bound, mutation_rate, mutation_scale
        )
        self._layout, size = get_neuron_layout(network), validate_population(population, 8)
        shape = validate_integer("blueprints", blueprints, 8, MAX_POPULATION), self._layout.shape[0]
        neuron_shape = size, self._layout.shape[1]
        if bound is None:
            self._neurons = self._operators.rng.normal(0, _INITIAL_STD, neuron_shape)
        else:
            self._neurons = self._operators.draw_weights(*neuron_shape)
        self._blueprints = self._operators.rng.integers(size, size=shape)

    def ask(self) -> FloatArray:
        return self._layout.assemble_weights(self._neurons[self._blueprints])

    def _score_neurons(self, blueprints: IntArray, fitness: FloatArray) -> FloatArray:
        """Return each neuron's fitness, given `blueprints` and their `fitness` in rank order."""
        pairs = np.unique(blueprints * len(blueprints) + np.arange(len(blueprints))[:, None])
        neurons, ranks = np.divmod(pairs, len(blueprints))
        is_counted = np.arange(len(pairs)) - np.searchsorted(neurons, neurons) < _COUNTED_NETWORKS
        # A negative fitness would put a neuron below the unused ones.
        shares = (fitness - min(0.0, fitness[-1]))[ranks] * is_counted
        return np.bincount(neurons, shares, len(self._neurons))

    def _breed_children(self, parents: np.ndarray) -> np.ndarray:
        """Return each ranked parent's child with a better mate, and then a copy of each parent."""
        mates = parents[self._operators.select_better_mates(len(parents))]
        crossed = self._operators.apply_crossover(parents, mates, parents.shape[1])
        return np.concatenate([crossed[: len(parents)], parents])

    def tell(self, fitness: FloatArray) -> None:
        rng, order = self._operators.rng, rank_by_fitness(fitness)
        blueprints, size = self._blueprints[order], len(self._neurons)
        ranking = rank_by_fitness(self._score_neurons(blueprints, fitness[order]))
        parents, replaced = ranking[: size // 4], ranking[-2 * (size // 4) :]
        self._neurons[replaced] = self._breed_children(self._neurons[parents])
        others = ranking[len(parents) :]
        self._neurons[others] = self._operators.perturb_or_negate_genes(self._neurons[others])

        elite_count = len(blueprints) // 4
        children = self._breed_children(blueprints[:elite_count])
        # Each neuron's two children, or itself twice if it has none.
        descendants = np.tile(np.arange(size), (2, 1))
        descendants[:, parents] = replaced.reshape(2, -1)
        moved = descendants[rng.integers(2, size=children.shape), children]
        is_moved = rng.random(children.shape) < _CHILD_POINTER_RATE
        blueprints[-len(children) :] = np.where(is_moved, moved, children)
        is_random = rng.random(blueprints.shape) < _RANDOM_POINTER_RATE
        is_random[:elite_count] = False
        self._blueprints = np.where(
            is_random, rng.integers(size, size=blueprints.shape), blueprints
        )
