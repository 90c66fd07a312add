"""An optimizer without `ask` and `tell` evaluates weights through an `Objective`."""

import threading
from collections.abc import Callable
from typing import Any, NoReturn, Self

import numpy as np
from numpy.typing import ArrayLike

from ..policies.architecture import Architecture
from ..utils.validation import FloatArray, validate_array


class SearchEnded(BaseException):
    """The exception that unwinds the optimizer. `except Exception` does not catch it."""


class SearchEndedInThread(SearchEnded, Exception):
    """The form for other threads, since `ThreadPool` hangs on what is not an `Exception`."""


class Objective:
    """An agent that is a function `run(objective, seed)` gets this as its first argument.

    Call it with one weight vector to get its fitness as a float, or with a matrix to get an array
    with the fitness of each row. Higher is better. Each call is one generation of the search. A
    call after a success, or one that exceeds the budget, does not return: it ends `run`. A call
    raises ValueError if the weights have the wrong shape or are not finite.

    Attributes:
        network: The network whose weights are searched.
        n_weights: The length of a weight vector.
    """

    def __init__(
        self, network: Architecture, evaluate_rows: Callable[[FloatArray], FloatArray]
    ) -> None:
        self.network, self.n_weights = network, network.n_weights
        self._evaluate_rows, self._lock = evaluate_rows, threading.Lock()

    def __call__(self, weights: ArrayLike) -> Any:
        is_vector = np.ndim(weights) < 2
        if np.ndim(weights) == 2 and len(weights) == self.n_weights != np.shape(weights)[1]:  # type: ignore[arg-type]
            raise ValueError(
                f"the weights given to the objective must have shape (n, {self.n_weights}), not "
                f"{np.shape(weights)}. If each column is a candidate, as with SciPy's "
                "vectorized=True, pass the transpose: objective(weights.T)"
            )
        shape = (self.n_weights,) if is_vector else (None, self.n_weights)
        rows = validate_array("the weights given to the objective", weights, *shape)
        if not rows.size:
            return np.empty(0)
        with self._lock:  # An optimizer may call from several threads.
            fitness = self._evaluate_rows(rows.reshape(-1, self.n_weights))
        return float(fitness[0]) if is_vector else fitness.copy()

    def __deepcopy__(self, memo: Any) -> Self:
        """An optimizer that copies its problem must still count in the same search."""
        return self

    def __reduce__(self) -> NoReturn:
        raise TypeError(
            "the objective counts evaluations, so it cannot be sent to another process; pass it "
            "a matrix of candidates, and give workers to gx.solve or gx.study"
        )
