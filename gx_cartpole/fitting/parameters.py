"""The fitted numbers among a task's keywords, and the solver's coordinates for them."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from ..perturbations import PERTURBATIONS
from ..tasks.compiled import CompiledTask
from ..utils.validation import FloatArray, validate_choice
from .windows import DIFFERENCE

# The change of a parameter per unit of its coordinate, if its guess is zero.
_ZERO_GUESS_SCALE = 0.01


class Parameters:
    """A coordinate is the logarithm of a value over its guess, or linear if the guess is zero."""

    def __init__(self, task: CompiledTask, labels: Any, given: Mapping[str, Any]) -> None:
        if isinstance(labels, str | Mapping) or not isinstance(labels, Iterable):
            raise ValueError(
                f"parameters must be a list of keyword names, not {labels!r}. Give each guess as "
                "a keyword argument"
            )
        integer_names = {x.name for x in PERTURBATIONS if x.is_integer}
        names = (x for x in task.spec.randomizable_names if x not in integer_names)
        guesses = {x: task.randomization.means.get(x, task.keywords[x]) for x in names}
        choices = {x: [(x, i) for i in range(np.size(guess))] for x, guess in guesses.items()}
        choices |= {f"{x}[{i}]": [(x, i)] for y in choices.values() if len(y) > 1 for x, i in y}
        selected = (choices[validate_choice("parameter to fit", x, choices)] for x in labels)
        self.entries = list(dict.fromkeys(entry for entries in selected for entry in entries))
        self.keyword_guesses: dict[str, Any] = {}
        for name, _ in self.entries:
            if (guess := guesses[name]) is None:
                raise ValueError(f"{name} is None, so its fit needs a guess; pass {name}=<number>")
            # One link's value is a number, unless it was a sequence in the call or in the class.
            original = given.get(name, task.spec.class_defaults[name])
            is_number = np.size(guess) == 1 and np.ndim(original) == 0
            self.keyword_guesses[name] = np.ravel(guess)[0] if is_number else guess
        # The keywords that could be fitted too, and whose values the caller has not stated.
        self.default_names = [x for x in guesses if x not in task.given | self.keyword_guesses]
        self.labels = [f"{x}[{i}]" if len(choices[x]) > 1 else x for x, i in self.entries]
        self.guesses = np.array([np.ravel(guesses[x])[i] for x, i in self.entries], float)
        limits = [task.spec.parameter_limits.get(x) for x, _ in self.entries]
        self.limits = np.reshape([x or (-math.inf, math.inf) for x in limits], (-1, 2)).T
        # A task refuses to change a keyword that has no effect, which would stall the solver.
        steps = self.compute_difference_steps(self.guesses)
        task.replace_keywords(**self.create_keywords(self.guesses + steps))

    @np.errstate(all="ignore")
    def compute_bounds(self) -> FloatArray:
        """Return the lowest and the highest coordinates."""
        logarithms = np.log(np.maximum(self.limits / self.guesses, 0))
        return np.sort(np.where(self.guesses, logarithms, self.limits / _ZERO_GUESS_SCALE), axis=0)

    def compute_values(self, coordinates: FloatArray) -> FloatArray:
        ratios = np.exp(np.where(self.guesses, coordinates, 0))
        return np.where(self.guesses, self.guesses * ratios, _ZERO_GUESS_SCALE * coordinates)

    def compute_slopes(self, values: FloatArray) -> FloatArray:
        """Return the derivative of each value by its coordinate."""
        return np.where(self.guesses, values, _ZERO_GUESS_SCALE)

    def compute_magnitudes(self, values: FloatArray) -> FloatArray:
        """Return a typical size of each value, which stays above zero."""
        return np.maximum(abs(values), 0.1 * abs(self.compute_slopes(self.guesses)))

    def compute_difference_steps(self, values: FloatArray) -> FloatArray:
        """Return the step of each value's finite difference, which stays within its limits."""
        steps = DIFFERENCE * self.compute_magnitudes(values)
        return np.where(values + steps > self.limits[1], -steps, steps)

    def create_keywords(self, values: FloatArray, fill: float | None = None) -> dict[str, Any]:
        """Return keywords with `values`. An entry that is not fitted has `fill`, or its guess."""
        arrays = {name: np.array(x, float) for name, x in self.keyword_guesses.items()}
        if fill is not None:
            arrays = {name: np.full_like(x, fill) for name, x in arrays.items()}
        for (name, index), value in zip(self.entries, values, strict=True):
            arrays[name].flat[index] = value
        return {name: tuple(x.tolist()) if x.ndim else x.item() for name, x in arrays.items()}
