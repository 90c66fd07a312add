"""The settings `population`, `bound` and `initial`, which several optimizers share."""

from typing import Any

import numpy as np

from ..utils.validation import (
    FloatArray,
    validate_array,
    validate_choice,
    validate_integer,
    validate_number,
    validate_positive,
)

MAX_POPULATION = 100_000
MAX_BOUND = 1e12


def validate_population(population: Any, low: int = 2) -> int:
    return validate_integer("population", population, low, MAX_POPULATION)


def validate_bound(bound: Any) -> float:
    return validate_number("bound", validate_positive("bound", bound), 0, MAX_BOUND)


def make_initial_weights(
    initial: Any, n_weights: int, low: Any, high: Any, rng: np.random.Generator
) -> FloatArray:
    """`initial` is "uniform" (from `low` to `high`), "zero", or the weights themselves."""
    if not isinstance(initial, str):
        return validate_array("initial", initial, n_weights)
    if validate_choice("initial", initial, ("uniform", "zero")) == "zero":
        return np.zeros(n_weights)
    return rng.uniform(low, high, n_weights)


def validate_initial_bounds(weights: FloatArray, low: Any, high: Any, setting: str) -> None:
    low, high = np.broadcast_to(low, weights.shape), np.broadcast_to(high, weights.shape)
    for index in np.flatnonzero((weights < low) | (weights > high)):
        raise ValueError(
            f"initial has {weights[index]:g} at index {index}, outside the range "
            f"[{low[index]:g}, {high[index]:g}] that {setting} sets; widen {setting}"
        )


def make_bounded_initial_weights(
    initial: Any, n_weights: int, bound: float, rng: np.random.Generator
) -> FloatArray:
    weights = make_initial_weights(initial, n_weights, -bound, bound, rng)
    validate_initial_bounds(weights, -bound, bound, "bound")
    return weights
