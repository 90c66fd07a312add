"""A user's fitness: the sum of a `reward_function`, or a `fitness_function` of trajectories."""

import contextlib
import reprlib
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..policies.architecture import Architecture
from ..rollout.episodes import EpisodeBatch
from ..rollout.scheduling import Job
from ..rollout.threads import Workers
from ..tasks.compiled import CompiledTask
from ..utils.isolation import GlobalRandomState
from ..utils.validation import FloatArray, get_function_name, validate_array
from .base import Scores, average_per_policy
from .episodes import AnyPolicy, run_policies, validate_returns
from .trajectories import Trajectories, record_networks, record_policies

type FitnessFunction = Callable[[Trajectories], ArrayLike]


def validate_fitness_function(function: Any) -> None:
    if not callable(function):
        raise ValueError(
            f"fitness_function must be a function of trajectories, not {reprlib.repr(function)}"
        )


def _apply_fitness_function(function: FitnessFunction, trajectories: Trajectories) -> FloatArray:
    row_count = len(trajectories.step_counts)
    name = f"the result of the fitness_function {get_function_name(function)}"
    values = np.asarray(function(trajectories))
    # A shape cannot tell a column per episode from a column per objective.
    if values.shape not in ((row_count,), (row_count, 1)):
        raise ValueError(
            f"{name} must have one value per row: shape ({row_count},) or ({row_count}, 1), not "
            f"{values.shape}. If its columns are episodes, return its .mean(1). For several "
            "objectives, combine them, or use gx.collect_trajectories in your own loop"
        )
    if values.dtype.kind == "f" and np.isnan(values).any():
        raise ValueError(
            f"{name} has NaN. Trajectories hold NaN after an episode's end; use np.nansum, "
            "np.nanmean or step_counts"
        )
    values = validate_array(name, values + 0 if values.dtype == bool else values, *values.shape)
    return values.reshape(row_count)


class CustomFitness:
    def __init__(self, task: CompiledTask, fitness_function: FitnessFunction | None) -> None:
        if fitness_function is not None:
            validate_fitness_function(fitness_function)
        self._task, self.fitness_function = task, fitness_function
        # A search sets these for a function that may draw from the global generators.
        self.random_state: GlobalRandomState | None = None
        self.random_seed = 0

    def score_callables(
        self, policies: Sequence[AnyPolicy], env_states: FloatArray, limit: int, workers: Workers
    ) -> FloatArray:
        arguments = self._task, policies, env_states, limit
        if self.fitness_function:
            return _apply_fitness_function(self.fitness_function, record_policies(*arguments))
        returns = validate_returns(self._task, run_policies(*arguments, workers))
        return average_per_policy(returns, len(env_states))

    def compute_scores(
        self, network: Architecture, weights: FloatArray, env_states: FloatArray, limit: int
    ) -> Job[Scores]:
        task, function = self._task, self.fitness_function
        if function is None:
            yield (batch := EpisodeBatch.create(task, network, weights, env_states, limit))
            return Scores(average_per_policy(validate_returns(task, batch), len(env_states)), batch)
        trajectories, batch = yield from record_networks(task, network, weights, env_states, limit)
        validate_returns(task, batch)
        with self.random_state or contextlib.nullcontext():
            if self.random_state:
                self.random_state.reseed_generators(self.random_seed)
            return Scores(_apply_fitness_function(function, trajectories), batch)
