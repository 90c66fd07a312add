from ...policies.base import Network
from ...utils.validation import FloatArray
from ..initialization import validate_population
from .neurons import get_neuron_layout
from .operators import BurstMutation, Operators, rank_by_fitness


class Cne:
    """Conventional neuroevolution (Gomez et al. 2008): ESP's operators on whole networks."""

    def __init__(
        self,
        network: Network,
        seed: int,
        *,
        population: int = 200,
        bound: float = 6.0,
        mutation_rate: float = 0.4,
        mutation_scale: float = 0.3,
        stagnation: int = 10,
        burst_scale: float = 0.3,
    ) -> None:
        self._operators = Operators(seed, bound, mutation_rate, mutation_scale)
        self._burst = BurstMutation(self._operators, stagnation, burst_scale)
        self._layout = get_neuron_layout(network.wiring)
        # One subpopulation, whose chromosomes hold neuron after neuron.
        shape = validate_population(population, 8), 1, self._layout.shape[0] * self._layout.shape[1]
        self._networks = self._operators.draw_weights(*shape)

    def ask(self) -> FloatArray:
        return self._layout.assemble_weights(self._networks)

    def tell(self, fitness: FloatArray) -> None:
        if self._burst.record_generation(self._networks, fitness):
            self._networks = self._burst.draw_population(len(self._networks))
        else:
            ranked = self._networks[rank_by_fitness(fitness)]
            self._networks = self._operators.breed_subpopulations(ranked, ranked.shape[-1])

    @property
    def restarts(self) -> int:
        return self._burst.count
