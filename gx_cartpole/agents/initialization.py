"""Several optimizers share the settings `population`, `bound` and `initial`."""

from collections.abc import Mapping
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
    initial: Any,
    n_weights: int,
    rng: np.random.Generator,
    bounds: tuple[Any, Any],
    *,
    uniform_range: tuple[Any, Any] | None = None,
    setting: str = "bound",
) -> FloatArray:
    """Return the weights from which a search starts.

    Args:
        initial: "uniform", "zero", or the weights themselves.
        n_weights: The number of weights.
        rng: The generator of uniform weights.
        bounds: The lowest and the highest valid value, for all weights or for each.
        uniform_range: The range of uniform weights. The default is `bounds`.
        setting: The setting that gave `bounds`, for the error message.
    """
    if not isinstance(initial, str):
        weights = validate_array("initial", initial, n_weights)
    elif validate_choice("initial", initial, ("uniform", "zero")) == "zero":
        weights = np.zeros(n_weights)
    else:
        weights = rng.uniform(*(uniform_range or bounds), n_weights)
    low, high = (np.broadcast_to(x, n_weights) for x in bounds)
    for index in np.flatnonzero((weights < low) | (weights > high)):
        raise ValueError(
            f"initial has {weights[index]:g} at index {index}, outside the range "
            f"[{low[index]:g}, {high[index]:g}] that {setting} sets; widen {setting}"
        )
    return weights


def get_zero_start(given: Mapping[str, Any]) -> dict[str, Any]:
    """Return the default with which an optimizer that has `initial` searches offsets."""
    if "initial" in given:
        raise ValueError("a controller's fields are the start of a search; do not give initial")
    return {"initial": "zero"}
