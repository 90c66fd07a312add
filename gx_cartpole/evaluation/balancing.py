"""Steps balanced, and Gruau, Whitley and Pyeatt's (1996) damping fitness and 625 starts."""

import functools
import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..policies.architecture import Architecture
from ..policies.base import Policy
from ..rollout.episodes import EpisodeBatch
from ..rollout.scheduling import Job
from ..rollout.threads import Workers
from ..tasks.compiled import CompiledTask
from ..tasks.kernels import get_first_keys, get_seeded_state, sample_initial_states
from ..utils.metrics import Metric
from ..utils.validation import FloatArray, IntArray
from .backends import DEFAULT_BACKEND
from .base import (
    SOLVED_SUCCESS_RATE,
    Evaluator,
    RandomStartEvaluator,
    Scores,
    Verification,
    average_per_policy,
)
from .episodes import AnyPolicy, EpisodeRecorder, Episodes
from .trajectories import record_policies

TEST_STEPS = 1000
_DAMPING_WINDOW = 100
_START_RANGES = (2.16, 1.35, math.radians(3.6), math.radians(8.6))
_START_FRACTIONS = (0.05, 0.25, 0.5, 0.75, 0.95)
# Most policies that survive 1,000 steps fail soon after, which is cheaper to test than 625 starts.
_SCREENING_STEPS = 2500


@functools.cache
def _list_generalization_starts() -> FloatArray:
    values = [[(2 * x - 1) * limit for x in _START_FRACTIONS] for limit in _START_RANGES]
    return np.array(list(itertools.product(*values)))


def _get_generalization_states(task: CompiledTask) -> FloatArray:
    """Start i has the plant and the noise of `env.reset(seed=i)`."""
    starts = _list_generalization_starts()
    keys = get_first_keys(len(starts)) if task.uses_key else np.zeros(len(starts), np.uint64)
    env_states = sample_initial_states(task, keys)
    env_states[:, : task.task_state_size] = 0.0
    env_states[:, : starts.shape[1]] = starts
    return env_states


def _get_max_failure_angle(task: CompiledTask) -> float:
    return max(vars(x)["failure_angle"] for x in task.extreme_definitions)


def _get_damping_sums(batch: EpisodeBatch) -> FloatArray:
    return batch.env_states[:, batch.task.task_state_size - 1]


def _run_with_damping_window(batch: EpisodeBatch, limits: IntArray | int) -> Job[None]:
    """Run up to `limits`, with the damping sum over the last 100 steps only."""
    batch.set_step_limit(np.maximum(limits - _DAMPING_WINDOW, 0))
    yield batch
    _get_damping_sums(batch)[:] = 0.0
    batch.set_step_limit(limits)
    yield batch


class BalancingEvaluator(Evaluator):
    metrics = (
        Metric("steps", "steps survived", format=",", direction="maximize"),
        Metric("max_position", unit="m", format=".4g"),
        Metric("max_angle_degrees", "max angle", "degrees", ".4g"),
        Metric("generalization", unit="of 625 starts", format=",", direction="maximize"),
        Metric("seed", "reset seed", format=""),
        Metric("starts", "test episodes", format=","),
    )
    allows_short_episodes = True

    def __init__(self, task: CompiledTask, seed: int, **settings: Any) -> None:
        super().__init__(task, seed, **settings)
        # Reading a task's attribute in each generation would be slow.
        self._has_damping = task.fitness == "damping"
        self._counts_failing_step = task.counts_failing_step

    @classmethod
    def validate_solvable(cls, task: CompiledTask) -> None:
        if (angle := _get_max_failure_angle(task)) > math.pi / 2:
            raise ValueError(
                f"failure_angle={angle:g} is past horizontal (π/2), so a fallen pole would count "
                f"as balanced. It is in radians: for {angle:g}°, give {math.radians(angle):.4g}. "
                "To let poles swing, search with a reward_function or a fitness_function"
            )

    @classmethod
    def resolve_training_limit(cls, task: CompiledTask, limit: int, is_given: bool) -> int | None:
        if task.fitness == "steps":
            return super().resolve_training_limit(task, limit, is_given)
        if is_given and limit > TEST_STEPS:
            raise ValueError(
                f"the damping fitness has episodes of at most {TEST_STEPS:,} steps, so it cannot "
                f'take max_steps={limit}; for longer ones, give fitness="steps"'
            )
        return limit if limit < TEST_STEPS else None

    @classmethod
    def has_one_test(cls, task: CompiledTask) -> bool:
        """Gruau, Whitley and Pyeatt tested the best candidate of each generation."""
        return task.fitness == "damping"

    def compute_fitness(self, episodes: Episodes, episode_count: int) -> FloatArray:
        # Each survived step has a reward of 1.
        counts = episodes.step_counts if self._counts_failing_step else episodes.returns
        return average_per_policy(counts, episode_count)

    def _compute_damping_fitness(
        self, survived_steps: IntArray, terminated: np.ndarray, damping_sums: FloatArray
    ) -> FloatArray:
        # A system that never moves would score infinity, which no file or optimizer accepts.
        stability = 0.75 / np.maximum(damping_sums, 1e-100)
        stability = np.where(survived_steps >= _DAMPING_WINDOW, stability, 0.0)
        counted_steps = survived_steps + (terminated & self._counts_failing_step)
        return 0.1 * counted_steps / TEST_STEPS + 0.9 * stability

    def score_callables(
        self, policies: Sequence[AnyPolicy], env_states: FloatArray, limit: int, workers: Workers
    ) -> FloatArray:
        if not self._has_damping:
            return super().score_callables(policies, env_states, limit, workers)
        # A callable may be random, so its episodes cannot be run again to find the window.
        episodes = record_policies(self.task, policies, env_states, min(limit, TEST_STEPS))
        survived_steps = episodes.step_counts - episodes.terminated
        window = np.maximum(survived_steps[..., None] + np.arange(1 - _DAMPING_WINDOW, 1), 0)
        terms = np.take_along_axis(abs(episodes.states[..., :4]).cumsum(-1)[..., -1], window, 2)
        sums = terms.cumsum(-1)[..., -1]  # Unlike sum, it adds in the kernel's order.
        return self._compute_damping_fitness(survived_steps, episodes.terminated, sums).mean(1)

    def compute_scores(
        self, network: Architecture, weights: FloatArray, env_states: FloatArray, limit: int
    ) -> Job[Scores]:
        compute = self._compute_damping_scores if self._has_damping else super().compute_scores
        return compute(network, weights, env_states, limit)

    def _compute_damping_scores(
        self, network: Architecture, weights: FloatArray, env_states: FloatArray, limit: int
    ) -> Job[Scores]:
        batch = EpisodeBatch.create(self.task, network, weights, env_states, limit)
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
        fitness = self._compute_damping_fitness(survived_steps, batch.terminated, damping_sums)
        return Scores(average_per_policy(fitness, len(env_states)), batch)

    def select_candidates(self, scores: Scores) -> list[int]:
        has_one_test = self._has_damping and not self.objective
        required_steps = min(self.step_limit, TEST_STEPS if has_one_test else self.task.max_steps)
        if max(scores.batch.step_counts.tolist()) < required_steps:  # This only saves time.
            return []
        min_steps = scores.batch.survived_steps.reshape(len(scores.fitness), -1).min(1)
        if has_one_test:
            best = self.nominate_candidate(scores.fitness)
            return [best] if min_steps[best] == required_steps else []
        return np.flatnonzero(min_steps >= required_steps).tolist() if self._has_criterion else []

    @functools.cached_property
    def _has_criterion(self) -> bool:
        """Where poles swing freely, lasting shows nothing, so no policy counts as a solution."""
        return _get_max_failure_angle(self.task) <= math.pi / 2

    def test_policy(self, policy: Policy) -> Job[bool]:
        """Run the cheapest stage of the criterion first."""
        task = self.task
        has_more_tests = self._has_damping or task.is_random or task.min_generalization
        is_full_length = not self.objective and self.step_limit >= task.max_steps
        if is_full_length and not has_more_tests and self.backend == DEFAULT_BACKEND:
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
        outcomes = self.run_policy(policy, env_states, TEST_STEPS)
        return int(np.sum(outcomes.survived_steps == TEST_STEPS))

    def list_step_limits(self, env_states: FloatArray | None) -> list[int]:
        start_count = len(_list_generalization_starts()) if self.task.min_generalization else 0
        random_limits = super().list_step_limits(env_states) if self.task.is_random else []
        return [self.task.max_steps, *[TEST_STEPS] * start_count, *random_limits]

    def verify_policy(
        self, policy: AnyPolicy, env_states: FloatArray | None = None
    ) -> Verification:
        task, first_state = self.task, get_seeded_state(self.task, self.seed)[0]
        recorder = EpisodeRecorder(task, policy, first_state, task.max_steps)
        positions = range(0, len(task.state_names), 2)
        maxima = np.abs(first_state[positions])
        for block in recorder:
            maxima = np.fmax(maxima, [np.abs(block[:, column]).max() for column in positions])
        generalization = self.compute_generalization(policy) if task.min_generalization else None
        metrics: dict[str, Any] = {"solved": not recorder.terminated}
        if task.is_random:
            env_states = self.get_test_states() if env_states is None else env_states
            metrics = self.summarize_successes(self.run_policy(policy, env_states))
            metrics |= {"seed": self.seed, "starts": len(env_states)}
        metrics["solved"] &= (generalization or 0) >= task.min_generalization
        if not self._has_criterion:
            metrics = {"solved": False}
        return Verification(
            **metrics,
            steps=recorder.survived_steps,
            max_position=float(maxima[0]),
            max_angle_degrees=math.degrees(maxima[1:].max()),
            generalization=generalization,
        )


class RandomBalancingEvaluator(RandomStartEvaluator, BalancingEvaluator):
    """Policies balance from each generation's training starts, and from the fixed test starts."""
