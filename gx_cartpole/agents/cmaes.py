"""This module adapts pycma, which minimizes, and adds restarts."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from ..policies.architecture import Architecture
from ..utils.isolation import preserve_warning_filters
from ..utils.validation import (
    FloatArray,
    validate_boolean,
    validate_integer,
    validate_number,
    validate_positive,
)
from .cmaes_options import cma, validate_options
from .initialization import (
    get_zero_start,
    make_initial_weights,
    validate_bound,
    validate_population,
)
from .protocols import AgentHooks


class Cmaes(AgentHooks):
    """The agent runs pycma's active CMA-ES, which restarts with `growth` times the population.

    With `bounded`, weights stay within ±`bound`; without, the bound only spans a uniform start.
    Within `margin` times the bound of it, weights are sampled more densely; None is pycma's.
    With `patience`, that many generations without improvement also cause a restart. `options`
    go to pycma; its "bounds" replace `bound` and `bounded`.
    """

    def __init__(
        self,
        network: Architecture,
        seed: int,
        *,
        sigma: float = 0.6,
        min_sigma: float = 0.0,
        bound: float = 1.0,
        bounded: bool = True,
        margin: float | None = None,
        initial: Any = "uniform",
        population: int | None = None,
        growth: int = 2,
        patience: int | None = None,
        options: dict[str, Any] | None = None,
    ) -> None:
        self._n_weights, self._initial = network.n_weights, initial
        self._sigma = validate_positive("sigma", sigma)
        self._bound = validate_bound(bound)
        self._margin = min(self._bound, max(1, self._bound) / 20)  # pycma's
        if margin is not None:
            self._margin = self._bound * validate_number("margin", margin, 1e-6, 1)
        self._growth = validate_integer("growth", growth, 1, 10)
        self._max_stagnant_generations = (
            None if patience is None else validate_integer("patience", patience, 1, 10**9)
        )
        validate_integer("the number of weights for CMA-ES", self._n_weights, 2, 10_000)
        options = validate_options(options)
        self._is_bounded = validate_boolean("bounded", bounded) and "bounds" not in options
        self._low, self._high = self._resolve_bounds(options)
        self._rng = np.random.default_rng(seed)
        size = 4 + 3 * math.log(self._n_weights)
        size = size if population is None else validate_population(population)
        factor = validate_positive("popsize_factor", options.pop("popsize_factor", 1))
        self._options = {
            # pycma would otherwise seed and use NumPy's global generator, and read a signals file.
            "seed": math.nan,
            "randn": lambda *shape: self._rng.standard_normal(shape),
            "signals_filename": "",
            "verbose": -9,
            # At these sizes, a decomposition in each generation costs much and gains little.
            "updatecovwait": 3 if 30 <= self._n_weights <= 100 else None,
            **options,
            **self._resolve_deviation_limits(min_sigma, options),
        }
        self.restarts = 0
        # The mean fitness and the centre of the best earlier start.
        self._best_previous_start: tuple[float, FloatArray] | None = None
        try:
            self._start_strategy(validate_population(int(factor * size)))
        except (TypeError, IndexError, AttributeError, AssertionError, SyntaxError) as error:
            raise ValueError(f"pycma rejects the options {options}: {error}") from error

    @staticmethod
    def validate_given_settings(settings: Mapping[str, Any]) -> None:
        """Raise `ValueError` if a pycma option would override a setting that was given."""
        options = settings.get("options")
        for setting, option in (("bound", "bounds"), ("min_sigma", "minstd")):
            if setting in settings and isinstance(options, Mapping) and option in options:
                raise ValueError(f"give either {setting} or the pycma option {option}, not both")

    @staticmethod
    def list_unused_settings(settings: Mapping[str, Any], has_one_test: bool) -> dict[str, str]:
        if isinstance(options := settings["options"], Mapping) and "bounds" in options:
            return dict.fromkeys(("bounded", "margin"), "with the pycma option bounds")
        if settings["bounded"]:
            return {}
        unused = {"margin": "with bounded=False"}
        if not (isinstance(initial := settings["initial"], str) and initial.lower() == "uniform"):
            unused["bound"] = 'with bounded=False, unless initial is "uniform"'
        return unused

    @staticmethod
    def get_offset_defaults(given: Mapping[str, Any]) -> dict[str, Any]:
        return get_zero_start(given) | {"bounded": "bound" in given}

    def _resolve_bounds(self, options: dict[str, Any]) -> tuple[Any, Any]:
        """Return the lowest and the highest value of each weight."""
        if "bounds" not in options:
            return (-self._bound, self._bound) if self._is_bounded else (-math.inf, math.inf)
        try:
            handler = cma.BoundTransform(options["bounds"])
            low, high = (handler.get_bounds(side, self._n_weights) for side in ("lower", "upper"))
            return np.array(low, float), np.array(high, float)
        except (TypeError, ValueError, IndexError, AssertionError) as error:
            raise ValueError(f"the pycma option bounds must be [lower, upper]: {error}") from None

    def _resolve_deviation_limits(self, min_sigma: Any, options: dict[str, Any]) -> dict[str, Any]:
        """Return minstd and maxstd. Reject a `sigma` outside them, which pycma would clip."""

        def get_vector(name: str, default: Any) -> Any:
            if (value := options.get(name)) is None:
                return default
            is_numeric = np.asarray(value).dtype.kind in "fiu"
            if not is_numeric or np.size(value) not in (1, self._n_weights):
                raise ValueError(f"the pycma option {name} must be 1 or {self._n_weights} numbers")
            return np.asarray(value, float) if np.ndim(value) else float(value)

        deviation = self._sigma * get_vector("CMA_stds", 1.0)
        # The default maximum is that of pycma's own bounds, raised to the initial deviation.
        width = self._high - self._low
        max_deviation = np.maximum(width / 3, deviation)
        if "maxstd_boundrange" in options:
            fraction = validate_positive("maxstd_boundrange", options["maxstd_boundrange"])
            max_deviation = width * fraction
        max_deviation = get_vector("maxstd", max_deviation)
        min_deviation = get_vector("minstd", validate_number("min_sigma", min_sigma, 0))
        if np.any(deviation < min_deviation):
            raise ValueError(f"sigma={self._sigma:g} is below min_sigma or the option minstd")
        if np.any(deviation > max_deviation):
            raise ValueError(
                f"sigma={self._sigma:g} is above the option maxstd or maxstd_boundrange"
            )
        limits = {"minstd": min_deviation, "maxstd": max_deviation}
        return {name: x if np.ndim(x) else float(x) for name, x in limits.items()}

    def _make_mean(self) -> FloatArray:
        # Where a side has no bound, a uniform start still spans twice `bound`.
        low, high, span = self._low, self._high, 2 * self._bound
        low = np.where(np.isfinite(low), low, np.where(np.isfinite(high), high - span, -span / 2))
        high = np.where(np.isfinite(high), high, low + span)
        mean = make_initial_weights(
            self._initial,
            self._n_weights,
            self._rng,
            (self._low, self._high),
            uniform_range=(low, high),
            setting="bound" if self._is_bounded else "the option bounds",
        )
        if self._is_bounded and not isinstance(self._initial, str):
            return invert_bounds(mean, self._bound, self._margin)
        return mean

    def _start_strategy(self, population: int) -> None:
        options = {**self._options, "popsize": population}
        with preserve_warning_filters():  # pycma adds a filter with each new strategy.
            self._strategy = cma.CMAEvolutionStrategy(self._make_mean(), self._sigma, options)
        if self._strategy.sp.weights.lambda_ != population:
            raise ValueError(
                f"the pycma option CMA_mu must be at most half of population={population}"
            )
        # From 300 weights on, this self-test would draw from NumPy's global generator.
        self._strategy.adapt_sigma.check_consistency = lambda strategy: None
        self._best_fitness, self._mean_fitness, self._stagnant_generations = -math.inf, -math.inf, 0

    def _apply_bounds(self, weights: FloatArray) -> FloatArray:
        return apply_bounds(weights, self._bound, self._margin) if self._is_bounded else weights

    def ask(self) -> FloatArray:
        self._samples = self._strategy.ask()
        return self._apply_bounds(np.array(self._samples))

    def tell(self, fitness: FloatArray) -> None:
        self._strategy.tell(self._samples, (-fitness).tolist())
        # After the iterations of CMA_diagonal, pycma makes a sampler on NumPy's global generator.
        self._strategy.sm.randn = self._options["randn"]
        has_improved = fitness.max() > self._best_fitness
        self._stagnant_generations = 0 if has_improved else self._stagnant_generations + 1
        self._best_fitness = max(self._best_fitness, fitness.max())
        self._mean_fitness = fitness.sum() / len(fitness)
        if self._stagnant_generations == self._max_stagnant_generations or self._strategy.stop():
            self._best_previous_start = self._select_best_centre()
            self.restarts += 1
            self._start_strategy(self._strategy.popsize * self._growth)

    def _select_best_centre(self) -> tuple[float, FloatArray]:
        if self._best_previous_start and self._best_previous_start[0] > self._mean_fitness:
            return self._best_previous_start
        return self._mean_fitness, self._strategy.to_phenotype(self._strategy.mean)

    def centre(self) -> FloatArray:
        """Return the mean of the start whose last generation had the highest mean fitness."""
        return self._apply_bounds(self._select_best_centre()[1])


def invert_bounds(weights: FloatArray, bound: float, margin: float) -> FloatArray:
    """Return the point that `apply_bounds` maps to `weights`, which lie within ±`bound`."""
    magnitude = np.abs(weights)
    on_parabola = bound + margin - 2 * np.sqrt(margin * (bound - magnitude))
    return np.where(magnitude > bound - margin, np.copysign(on_parabola, weights), weights)


def apply_bounds(weights: FloatArray, bound: float, margin: float) -> FloatArray:
    """Apply pycma's bound transformation to a whole generation at once.

    Weights are reflected `margin` outside ±`bound`, and a parabola smooths each reflection.
    pycma's own implementation doubles a generation's time.
    """
    mirror_point = bound + margin
    phase = (weights - mirror_point) % (4 * mirror_point)
    reflected = np.abs(phase - 2 * mirror_point) - mirror_point
    overshoot = np.maximum(np.abs(reflected) - (bound - margin), 0)
    return reflected - np.copysign(overshoot**2 / (4 * margin), reflected)
