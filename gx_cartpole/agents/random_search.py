"""Random weight guessing is the baseline for the other agents."""

import numpy as np

from ..policies.architecture import Architecture
from ..utils.validation import FloatArray
from .initialization import validate_bound
from .protocols import AgentHooks


class RandomSearch(AgentHooks):
    """Each weight of each candidate is drawn independently and uniformly within ±`bound`."""

    has_independent_candidates = True

    def __init__(self, network: Architecture, seed: int, *, bound: float = 1.0) -> None:
        self._n_weights, self._bound = network.n_weights, validate_bound(bound)
        self._rng = np.random.default_rng(seed)
        self._sample_count = 0

    def ask(self) -> FloatArray:
        # Whole generations count, so each adds at most 2% to the samples so far.
        count = min(1 + self._sample_count // 50, 8192)
        self._sample_count += count
        return self._rng.uniform(-self._bound, self._bound, (count, self._n_weights))

    def tell(self, fitness: FloatArray) -> None:
        """Ignore `fitness`, since samples do not depend on earlier results."""
