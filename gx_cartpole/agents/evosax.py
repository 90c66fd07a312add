"""This module adapts the PGPE and CR-FM-NES of evosax, whose algorithms minimize."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from ..policies.architecture import Architecture
from ..utils.validation import (
    FloatArray,
    import_extra,
    validate_boolean,
    validate_integer,
    validate_number,
    validate_positive,
)
from .initialization import (
    get_zero_start,
    make_initial_weights,
    validate_bound,
    validate_population,
)
from .protocols import AgentHooks, Exhausted

# The weight of a sample's rank in bound violation, relative to its rank in fitness. Ranks make the
# penalty independent of scale.
_PENALTY_WEIGHT = 0.3


@functools.cache
def _import_libraries() -> tuple[Any, ...]:
    """Import on first use, so that a stored study's settings can be read without the extra."""
    names = "evosax.algorithms", "evosax.core.fitness_shaping", "optax", "jax"
    return tuple(import_extra(name, "evosax") for name in names)


@contextlib.contextmanager
def _configure_jax() -> Iterator[Any]:
    """Apply thread-local settings, so that a search neither reads nor changes the caller's."""
    jax = _import_libraries()[-1]
    with (
        jax.enable_x64(True),
        jax.default_device("cpu"),
        jax.threefry_partitionable(True),
        jax.numpy_rank_promotion("allow"),
        jax.numpy_dtype_promotion("standard"),
    ):
        yield jax


@functools.lru_cache(maxsize=64)
def _compile_algorithm(
    name: str,
    population: int,
    n_weights: int,
    schedule: tuple[float, float, int] | None,
    ranking: bool,
) -> tuple[Callable[..., Any], Callable[..., Any]]:
    """Return the functions that start and update a search.

    Both return the search's state, and then a generation with the mean as an extra last row. A
    generation is one JAX call, since a call costs more than a small update. `schedule` is Adam's
    learning rate, its decay factor, and the number of generations between decays.
    """
    algorithms, shaping, optax, jax = _import_libraries()
    arguments = {} if ranking else {"fitness_shaping_fn": shaping.identity_fitness_shaping_fn}
    if schedule:
        rate, decay, period = schedule
        arguments["optimizer"] = optax.adam(lambda count: rate * decay ** (count // period))
    algorithm = getattr(algorithms, name)(population, np.zeros(n_weights), **arguments)

    def sample(key: Any, state: Any, params: Any) -> tuple[Any, Any]:
        key, sample_key = jax.random.split(key)
        samples, state = algorithm.ask(sample_key, state, params)
        return (key, samples, state, params), jax.numpy.vstack([samples, state.mean])

    def initialize(key_data: Any, mean: Any, overrides: dict[str, float]) -> tuple[Any, Any]:
        key, init_key = jax.random.split(jax.random.wrap_key_data(key_data, impl="threefry2x32"))
        params = algorithm.default_params.replace(**overrides)
        (key, *arrays), rows = sample(key, algorithm.init(init_key, mean, params), params)
        # Weakly typed scalars would make `update` compile twice.
        typed_arrays = jax.tree.map(lambda x: jax.numpy.array(x, jax.numpy.result_type(x)), arrays)
        return (key, *typed_arrays), rows

    def update(search: Any, loss: Any, bound: float, std_factor: float) -> tuple[Any, Any]:
        key, samples, state, params = search
        state, _ = algorithm.tell(key, samples, loss, state, params)
        state = state.replace(mean=state.mean.clip(-bound, bound), std=state.std * std_factor)
        return sample(key, state, params)

    return jax.jit(initialize), jax.jit(update)


class _Adapter(AgentHooks):
    """The mean stays within ±`bound`. Samples are clipped to it for evaluation only."""

    get_offset_defaults = staticmethod(get_zero_start)

    def __init__(
        self,
        name: str,
        network: Architecture,
        seed: int,
        sigma: float,
        bound: float,
        initial: Any,
        population: int,
        schedule: tuple[float, float, int] | None = None,
        ranking: bool = True,
        std_factor: float = 1.0,
        **overrides: float,
    ) -> None:
        self._std_factor = std_factor
        if (size := validate_population(population, 4)) % 2:
            raise ValueError(
                f"population must be even, since samples come in pairs; got {population}"
            )
        overrides["std_init"] = validate_positive("sigma", sigma)
        self._bound, rng = validate_bound(bound), np.random.default_rng(seed)
        mean = make_initial_weights(initial, network.n_weights, rng, (-self._bound, self._bound))
        with _configure_jax():
            initialize, self._update = _compile_algorithm(name, size, len(mean), schedule, ranking)
            key_data = rng.integers(2**32, size=2, dtype=np.uint32)
            self._search, rows = initialize(key_data, mean, overrides)
        self._rows, self._mean = np.asarray(rows), mean

    def ask(self) -> FloatArray:
        if not np.isfinite(self._rows).all():
            raise Exhausted("the search distribution has diverged")
        self._mean = self._rows[-1]
        return self._rows[:-1].clip(-self._bound, self._bound)

    def tell(self, fitness: FloatArray) -> None:
        with _configure_jax():
            self._search, rows = self._update(self._search, -fitness, self._bound, self._std_factor)
        self._rows = np.asarray(rows)

    def centre(self) -> FloatArray:
        """Return the mean of the generation that `ask` last returned."""
        return self._mean


class Pgpe(_Adapter):
    """PGPE follows parameter-exploring policy gradients with Adam.

    `sigma` is in units of the weights, and `learning_rate` is a fraction of `bound`.
    """

    def __init__(
        self,
        network: Architecture,
        seed: int,
        *,
        sigma: float = 0.6,
        bound: float = 1.0,
        initial: Any = "uniform",
        population: int = 32,
        ranking: bool = True,
        learning_rate: float = 0.15,
        sigma_learning_rate: float = 0.1,
        decay: float = 1.0,
        decay_generations: int = 1000,
        sigma_decay: float = 1.0,
    ) -> None:
        schedule = (
            validate_positive("learning_rate", learning_rate) * validate_bound(bound),
            validate_number("decay", decay, 0, 1),
            validate_integer("decay_generations", decay_generations, 1, 2**31 - 1),
        )
        super().__init__(
            *("PGPE", network, seed, sigma, bound, initial, population),
            schedule=schedule,
            ranking=validate_boolean("ranking", ranking),
            std_factor=validate_number("sigma_decay", sigma_decay, 1e-9, 1) ** (1 / schedule[2]),
            std_lr=validate_number("sigma_learning_rate", sigma_learning_rate, 0),
        )

    @staticmethod
    def list_unused_settings(settings: Mapping[str, Any], has_one_test: bool) -> dict[str, str]:
        has_decay = settings["decay"] != 1 or settings["sigma_decay"] != 1
        return {} if has_decay else {"decay_generations": "with decay=1 and sigma_decay=1"}

    def tell(self, fitness: FloatArray) -> None:
        """Use one sample of each pair at a zero centre, if tied pairs give no gradient there."""
        first, opposite = fitness.reshape(2, -1)
        if not self._mean.any() and np.array_equal(first, opposite):
            fitness = np.concatenate([first, np.full_like(opposite, first.min())])
        super().tell(fitness)


class Crfmnes(_Adapter):
    """CR-FM-NES is the cost-reduced fast-moving natural evolution strategy."""

    def __init__(
        self,
        network: Architecture,
        seed: int,
        *,
        sigma: float = 0.6,
        bound: float = 1.0,
        initial: Any = "uniform",
        population: int = 32,
    ) -> None:
        super().__init__("CR_FM_NES", network, seed, sigma, bound, initial, population)

    def tell(self, fitness: FloatArray) -> None:
        """Penalize steps past the bound, which would otherwise accumulate and diverge."""
        violation = np.square(np.maximum(np.abs(self._rows[:-1]) - self._bound, 0)).sum(1)
        fitness_rank, violation_rank = np.argsort([fitness, violation], stable=True).argsort()
        super().tell(fitness_rank - _PENALTY_WEIGHT * violation_rank * (violation > 0))
