"""Steps balanced, and Gruau, Whitley and Pyeatt's (1996) damping fitness and 625 starts."""

import functools
import itertools
import math
from dataclasses import dataclass

import numpy as np

from ..policies.base import Network, Policy
from ..rollout.episodes import EpisodeBatch
from ..rollout.scheduling import Job
from ..tasks.balancing import Balancing
from ..tasks.kernels import get_first_keys, sample_initial_states
from ..utils.validation import FloatArray, IntArray
from .backends import DEFAULT_BACKEND
from .base import (
    SOLVED_SUCCESS_RATE,
    TEST_START_COUNT,
    Evaluator,
    RandomStartEvaluator,
    Scores,
    VerificationResult,
    average_per_policy,
    compute_rate_interval,
)
from .episodes import AnyPolicy, EpisodeRecorder, run_policy

TEST_STEPS = 1000
_DAMPING_WINDOW = 100
_START_RANGES = (2.16, 1.35, math.radians(3.6), math.radians(8.6))
_START_FRACTIONS = (0.05, 0.25, 0.5, 0.75, 0.95)
# Most policies that survive 1,000 steps fail soon after, which is cheaper to test than 625 starts.
_SCREENING_STEPS = 2500


@dataclass(frozen=True)
class BalancingVerification(VerificationResult):
    steps: int
    max_position: float  # m
    max_angle_degrees: float
    generalization: int | None = None


@dataclass(frozen=True, kw_only=True)
class RandomBalancingVerification(BalancingVerification):
    """`steps` and the maxima describe the one episode of `env.reset(seed=seed)`."""

    seed: int
    starts: int
    success_rate: float
    success_interval: tuple[float, float]


@functools.cache
def _list_generalization_starts() -> FloatArray:
    values = [[(2 * x - 1) * limit for x in _START_FRACTIONS] for limit in _START_RANGES]
    return np.array(list(itertools.product(*values)))


def _get_generalization_states(task: Balancing) -> FloatArray:
    """Start i has the plant and the noise of `env.reset(seed=i)`."""
    starts = _list_generalization_starts()
    keys = get_first_keys(len(starts)) if task.uses_key else np.zeros(len(starts), np.uint64)
    env_states = sample_initial_states(task, keys)
    env_states[:, : task.task_state_size] = 0.0
    env_states[:, : starts.shape[1]] = starts
    return env_states


def _get_damping_sums(batch: EpisodeBatch) -> FloatArray:
    return batch.env_states[:, batch.task.task_state_size - 1]


def _compute_damping_fitness(
    counted_steps: IntArray, survived_steps: IntArray, damping_sums: FloatArray
) -> FloatArray:
    # A system that never moves would score infinity, which no file or optimizer accepts.
    stability = 0.75 / np.maximum(damping_sums, 1e-100)
    stability = np.where(survived_steps >= _DAMPING_WINDOW, stability, 0.0)
    return 0.1 * counted_steps / TEST_STEPS + 0.9 * stability


def _run_with_damping_window(batch: EpisodeBatch, limits: IntArray | int) -> Job[None]:
    """Run up to `limits`, with the damping sum over the last 100 steps only."""
    batch.set_step_limit(np.maximum(limits - _DAMPING_WINDOW, 0))
    yield batch
    _get_damping_sums(batch)[:] = 0.0
    batch.set_step_limit(limits)
    yield batch


class BalancingEvaluator(Evaluator):
    task: Balancing

    def _count_steps(self, batch: EpisodeBatch) -> IntArray:
        return batch.step_counts if self.task.counts_failing_step else batch.survived_steps

    def compute_scores(
        self, network: Network, weights: FloatArray, env_states: FloatArray, limit: int
    ) -> Job[Scores]:
        batch = EpisodeBatch.create(self.task, network, weights, env_states, limit)
        if self.task.fitness == "steps":
            yield batch
            return Scores(average_per_policy(self._count_steps(batch), env_states), batch)
        limit = min(limit, TEST_STEPS)
        yield from _run_with_damping_window(batch, limit)
        survived_steps, damping_sums = batch.survived_steps, _get_damping_sums(batch)
        # Where a failed episode's window starts is known only now, so those run again.
        (failed_rows,) = np.nonzero((survived_steps >= _DAMPING_WINDOW) & (survived_steps < limit))
        if len(failed_rows):
            rerun = EpisodeBatch.create(self.task, network, weights, env_states, 0)
            rerun = rerun.select_rows(failed_rows)
            yield from _run_with_damping_window(rerun, survived_steps[failed_rows])
            damping_sums[failed_rows] = _get_damping_sums(rerun)
        fitness = _compute_damping_fitness(self._count_steps(batch), survived_steps, damping_sums)
        return Scores(average_per_policy(fitness, env_states), batch)

    def select_candidates(self, scores: Scores) -> list[int]:
        min_steps = scores.batch.survived_steps.reshape(len(scores.fitness), -1).min(1)
        if self.task.fitness == "steps":
            indices = np.flatnonzero(min_steps == self.task.max_steps).tolist()
            return (
                indices if self.task.is_random or self.backend != DEFAULT_BACKEND else indices[:1]
            )
        best = self.nominate_candidate(scores.fitness)
        return [best] if min_steps[best] == TEST_STEPS else []

    def may_succeed(self, episodes: EpisodeBatch) -> bool:
        return not episodes.terminated.any()

    def test_policy(self, policy: Policy) -> Job[bool]:
        """Runs the cheapest stage of the criterion first."""
        task = self.task
        is_plain = task.fitness == "steps" and not (task.is_random or task.min_generalization)
        if is_plain and not self.objective and self.backend == DEFAULT_BACKEND:
            return True  # Its training episode was the full criterion.
        self.uncounted["tests"] += 1
        batch = EpisodeBatch.from_policy(task, policy, self.get_test_states(), _SCREENING_STEPS)
        yield batch
        is_passing = np.mean(batch.survived_steps == _SCREENING_STEPS) >= SOLVED_SUCCESS_RATE
        if is_passing and task.min_generalization:
            env_states = _get_generalization_states(task)
            grid = EpisodeBatch.from_policy(task, policy, env_states, TEST_STEPS)
            yield grid
            self.uncounted["test_steps"] += int(grid.step_counts.sum())
            is_passing = np.sum(grid.survived_steps == TEST_STEPS) >= task.min_generalization
        if is_passing:
            batch.set_step_limit(task.max_steps)
            yield batch
        self.uncounted["test_steps"] += int(batch.step_counts.sum())
        success_rate = float(np.mean(batch.survived_steps == task.max_steps))
        self.last_success_rate = success_rate if task.is_random else None
        return success_rate >= SOLVED_SUCCESS_RATE

    def compute_generalization(self, policy: AnyPolicy) -> int:
        env_states = _get_generalization_states(self.task)
        outcomes = run_policy(self.task, policy, env_states, TEST_STEPS)
        return int(np.sum(outcomes.survived_steps == TEST_STEPS))

    def verify_policy(self, policy: AnyPolicy, env_states: FloatArray) -> BalancingVerification:
        task = self.task
        recorder = EpisodeRecorder(task, policy, env_states[0], task.max_steps)
        positions = range(0, len(task.state_names), 2)
        maxima = np.abs(env_states[0, positions])
        for block in recorder:
            maxima = np.fmax(maxima, [np.abs(block[:, column]).max() for column in positions])
        generalization = self.compute_generalization(policy) if task.min_generalization else None
        generalizes = (generalization or 0) >= task.min_generalization
        return BalancingVerification(
            solved=recorder.survived_steps == task.max_steps and generalizes,
            steps=recorder.survived_steps,
            max_position=float(maxima[0]),
            max_angle_degrees=math.degrees(maxima[1:].max()),
            generalization=generalization,
        )


class RandomBalancingEvaluator(RandomStartEvaluator, BalancingEvaluator):
    task: Balancing

    def verify_policy(self, policy: AnyPolicy, env_states: FloatArray) -> BalancingVerification:
        task, episode = self.task, super().verify_policy(policy, env_states)
        outcomes = run_policy(task, policy, self.get_test_states(), task.max_steps)
        success_rate = float(np.mean(outcomes.survived_steps == task.max_steps))
        generalizes = (episode.generalization or 0) >= task.min_generalization
        return RandomBalancingVerification(
            **vars(episode) | {"solved": success_rate >= SOLVED_SUCCESS_RATE and generalizes},
            seed=self.seed,
            starts=TEST_START_COUNT,
            success_rate=success_rate,
            success_interval=compute_rate_interval(success_rate, TEST_START_COUNT),
        )
