"""This module compiles the two steps of the cross-entropy method that need no model."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from ..compiler.jit import get_entry_point, kernel, make_input_type, make_output_type


@functools.cache
def compile_sampler() -> Callable[..., None]:
    vector = make_input_type(float)

    @kernel(vector, vector, make_input_type(float, 2), vector.dtype, make_output_type(float, 2))
    def sample_offsets(mean: Any, deviation: Any, noise: Any, bound: Any, offsets: Any) -> None:
        """Fill the first columns of `offsets`, one for each column of `noise`, within ±`bound`."""
        for step in range(len(noise)):
            centre, width = mean[step], deviation[step]
            for i in range(noise.shape[1]):
                offset = noise[step, i] * width + centre
                offsets[step, i] = (
                    -bound if offset < -bound else bound if offset > bound else offset
                )

    return get_entry_point(sample_offsets)


@functools.cache
def compile_refit() -> Callable[..., None]:
    vector = make_output_type(float)

    @kernel(make_input_type(float, 2), make_input_type(np.intp), vector, vector)
    def refit_distribution(offsets: Any, elites: Any, mean: Any, deviation: Any) -> None:
        """Fill `mean` and `deviation` from the columns `elites` of `offsets`."""
        for step in range(len(offsets)):
            total = squares = 0.0
            for i in range(len(elites)):
                total += offsets[step, elites[i]]
            mean[step] = centre = total / len(elites)
            for i in range(len(elites)):
                difference = offsets[step, elites[i]] - centre
                squares += difference * difference
            deviation[step] = np.sqrt(squares / len(elites))

    return get_entry_point(refit_distribution)
