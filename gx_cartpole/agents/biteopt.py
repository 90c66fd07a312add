"""This module adapts the BiteOpt of fcmaes, which minimizes."""

import functools
from typing import Any

import numpy as np

from ..policies.architecture import Architecture
from ..utils.validation import FloatArray, import_extra
from .initialization import (
    get_zero_start,
    make_initial_weights,
    validate_bound,
    validate_population,
)
from .protocols import AgentHooks, Exhausted

_WORST_LOSS = 1e30


@functools.cache
def _import_library() -> Any:
    return import_extra("fcmaes.bitecpp", "fcmaes")


class BiteOpt(AgentHooks):
    """BiteOpt sizes its own population, so `population` is only the largest batch of candidates."""

    get_offset_defaults = staticmethod(get_zero_start)

    def __init__(
        self,
        network: Architecture,
        seed: int,
        *,
        bound: float = 1.0,
        initial: Any = "uniform",
        population: int = 8,
    ) -> None:
        self._bound, rng = validate_bound(bound), np.random.default_rng(seed)
        upper = np.full(network.n_weights, self._bound)
        initial_weights = make_initial_weights(initial, network.n_weights, rng, (-upper, upper))
        library = _import_library()
        self._optimizer = library.Bite_C(
            network.n_weights,
            library.Bounds(-upper, upper),
            initial_weights,
            max_evaluations=2**31 - 1,  # unreachable: `solve` enforces the budget
            batch_size=validate_population(population, 1),
            rg=rng,
        )

    def ask(self) -> FloatArray:
        """Return the batch's distinct rows. fcmaes repeats one row until its population is full."""
        batch = self._optimizer.ask()
        if batch is None or not len(batch):
            raise Exhausted("the optimizer has stopped")
        self._is_distinct = np.append(True, (batch[1:] != batch[:-1]).any(1))
        return batch[self._is_distinct].clip(-self._bound, self._bound)

    def tell(self, fitness: FloatArray) -> None:
        # A repeated row gets the worst loss, so that it does not fill the population with copies.
        loss = np.full(len(self._is_distinct), _WORST_LOSS)
        loss[self._is_distinct] = -fitness
        self._optimizer.tell(loss)
