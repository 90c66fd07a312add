import numpy as np

from ...policies.base import Network
from ...validation import FloatArray, IntArray, validate_integer
from ..initialization import MAX_POPULATION, validate_population
from .neurons import get_neuron_layout
from .operators import Operators, rank_by_fitness

# A neuron's fitness is the sum over this many of its best networks.
_COUNTED_NETWORKS = 5
# The probabilities that a child blueprint's pointer moves to a child neuron, or to any neuron.
_CHILD_POINTER_RATE, _RANDOM_POINTER_RATE = 0.5, 0.01


class Sane:
    """Symbiotic adaptive neuroevolution (Moriarty and Miikkulainen 1997).

    There is one `population` of neurons, and one of `blueprints`: lists of the neurons that make
    a network. A generation evaluates each blueprint.
    """

    def __init__(
        self,
        network: Network,
        seed: int,
        *,
        population: int = 100,
        blueprints: int = 50,
        bound: float = 6.0,
        mutation_rate: float = 0.1,
        mutation_scale: float = 0.3,
    ) -> None:
        self._operators = Operators(seed, bound, mutation_rate, mutation_scale)
        self._layout, size = get_neuron_layout(network.wiring), validate_population(population, 8)
        shape = validate_integer("blueprints", blueprints, 8, MAX_POPULATION), self._layout.shape[0]
        self._neurons = self._operators.draw_weights(size, self._layout.shape[1])
        self._blueprints = self._operators.rng.integers(size, size=shape)

    def ask(self) -> FloatArray:
        return self._layout.assemble_weights(self._neurons[self._blueprints])

    def _score_neurons(self, blueprints: IntArray, fitness: FloatArray) -> FloatArray:
        """`blueprints` and their `fitness` are ranked."""
        pairs = np.unique(blueprints * len(blueprints) + np.arange(len(blueprints))[:, None])
        neurons, ranks = np.divmod(pairs, len(blueprints))
        is_counted = np.arange(len(pairs)) - np.searchsorted(neurons, neurons) < _COUNTED_NETWORKS
        # A negative fitness would put a neuron below the unused ones.
        shares = (fitness - min(0.0, fitness[-1]))[ranks] * is_counted
        return np.bincount(neurons, shares, len(self._neurons))

    def _breed_children(self, parents: np.ndarray) -> np.ndarray:
        """For each parent: a child of a crossover with any of them, and after those a copy."""
        mates = parents[self._operators.rng.integers(len(parents), size=len(parents))]
        crossed = self._operators.apply_crossover(parents, mates, parents.shape[1])
        return np.concatenate([crossed[: len(parents)], parents])

    def tell(self, fitness: FloatArray) -> None:
        rng, order = self._operators.rng, rank_by_fitness(fitness)
        blueprints, size = self._blueprints[order], len(self._neurons)
        ranking = rank_by_fitness(self._score_neurons(blueprints, fitness[order]))
        parents, replaced = ranking[: size // 4], ranking[-2 * (size // 4) :]
        neurons = self._breed_children(self._neurons[parents])
        self._operators.mutate_each_gene(neurons)
        self._neurons[replaced] = neurons

        children = self._breed_children(blueprints[: len(blueprints) // 4])
        # Each neuron's two children, or itself twice if it has none.
        descendants = np.tile(np.arange(size), (2, 1))
        descendants[:, parents] = replaced.reshape(2, -1)
        choices, draws = rng.integers(2, size=children.shape), rng.random((2, *children.shape))
        children = np.where(
            draws[0] < _CHILD_POINTER_RATE, descendants[choices, children], children
        )
        any_neurons = rng.integers(size, size=children.shape)
        children = np.where(draws[1] < _RANDOM_POINTER_RATE, any_neurons, children)
        self._blueprints = np.concatenate([blueprints[: -len(children)], children])
