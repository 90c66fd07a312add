"""This module compiles the steps of the cross-entropy method that need no model."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from ..compiler.jit import get_entry_point, kernel, make_input_type, make_output_type


@functools.cache
def compile_sampler() -> Callable[..., None]:
    table = make_input_type(float, 2)

    @kernel(table, table, table, table.dtype, make_output_type(float, 3), nogil=True)
    def sample_offsets(means: Any, deviations: Any, noise: Any, bound: Any, offsets: Any) -> None:
        """For each episode, fill a column of `offsets` per column of `noise`, within ±`bound`."""
        for row in range(len(means)):
            for step in range(len(noise)):
                centre, width = means[row, step], deviations[row, step]
                for i in range(noise.shape[1]):
                    offset = noise[step, i] * width + centre
                    offsets[row, step, i] = (
                        -bound if offset < -bound else bound if offset > bound else offset
                    )

    return get_entry_point(sample_offsets)


@functools.cache
def compile_refit() -> Callable[..., None]:
    inputs = make_input_type(float, 3), make_input_type(np.intp, 2)

    @kernel(*inputs, make_output_type(float, 2), make_output_type(float, 2), nogil=True)
    def refit_distribution(offsets: Any, elites: Any, means: Any, deviations: Any) -> None:
        """Fill each episode's `means` and `deviations` from its columns `elites` of `offsets`."""
        count = elites.shape[1]
        for row in range(len(means)):
            for step in range(means.shape[1]):
                total = squares = 0.0
                for i in range(count):
                    total += offsets[row, step, elites[row, i]]
                means[row, step] = centre = total / count
                for i in range(count):
                    difference = offsets[row, step, elites[row, i]] - centre
                    squares += difference * difference
                deviations[row, step] = np.sqrt(squares / count)

    return get_entry_point(refit_distribution)


@functools.cache
def compile_plan_shift() -> Callable[..., int]:
    @kernel(make_output_type(float, 2), make_output_type(float), optimizes_loops=False)
    def shift_plans(means: Any, actions: Any) -> int:
        """Move each plan's first offset into its action, and return a row that has NaN, or −1."""
        for row in range(len(means)):
            action = actions[row] + means[row, 0]
            if action != action:
                return row
            actions[row] = -1.0 if action < -1 else 1.0 if action > 1 else action
            for step in range(1, means.shape[1]):
                means[row, step - 1] = means[row, step]
            means[row, means.shape[1] - 1] = 0.0
        return -1

    return get_entry_point(shift_plans)
