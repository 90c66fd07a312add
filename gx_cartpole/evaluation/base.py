"""The interface of a task's fitness and success criterion."""

import functools
import math
import statistics
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .. import scenarios
from ..policies.architecture import Architecture
from ..policies.base import Policy
from ..rollout.episodes import EpisodeBatch, PreparedEpisodes
from ..rollout.scheduling import Job, run_job
from ..rollout.threads import Workers
from ..tasks.compiled import CompiledTask
from ..tasks.kernels import (
    draw_seeded_keys,
    get_first_keys,
    get_seeded_state,
    sample_initial_states,
)
from ..utils.metrics import Metric
from ..utils.validation import FloatArray, validate_integer
from .backends import DEFAULT_BACKEND, run_job_in_jax
from .episodes import AnyPolicy, Episodes, get_successes, run_policies, run_policy
from .metrics import COMMON_METRICS, get_task_metrics
lazy from .objectives import CustomFitness

# The fraction of the test episodes that must succeed, on a task with random episodes.
SOLVED_SUCCESS_RATE = 0.95
TEST_START_COUNT = 200
_HOLDOUT_SEEDS = range(1000, 1000 + TEST_START_COUNT)
# A larger batch gains nothing from being kept, and would hold on to memory.
_MAX_PREPARED_ENTRIES = 2**14

type GetPolicy = Callable[[int], Policy]


@dataclass(slots=True)
class Scores:
    fitness: FloatArray  # per policy; higher is better
    batch: EpisodeBatch  # the finished episodes


@dataclass(frozen=True, repr=False)
class Verification:
    """The result of `gx.verify`. It is true if `solved`. A metric that does not apply is None.

    Attributes:
        solved: Whether the policy meets the task's full criterion.
        steps: For balancing, the steps that the episode of `seed` survives.
        max_position: That episode's largest distance from the track's centre, in metres.
        max_angle_degrees: That episode's largest angle of any pole.
        generalization: How many of the 625 starts last 1,000 steps, if the criterion asks for it.
        seed: For balancing with random episodes, the reset seed of that episode.
        starts: For balancing with random episodes, the number of episodes behind `success_rate`.
        mean_return: For a task of your own, the mean sum of an episode's rewards.
        score: For the randomized swing-up, the published score. Lower is better.
        mean_loss: The first part of that score.
        worst_fifth_loss: The mean of the worst fifth of the losses, which is its second part.
        success_rate: With random episodes, the fraction that succeed.
        success_interval: The 95% interval of `success_rate`.
        mean_steps: For the randomized swing-up, the mean length of an episode.
        rms_force: For the randomized swing-up, the mean of each episode's RMS force in newtons.
        task_metrics: For a task of your own, the value of each of its `metrics`, by name.
    """

    solved: bool
    steps: int | None = None
    max_position: float | None = None
    max_angle_degrees: float | None = None
    generalization: int | None = None
    seed: int | None = None
    starts: int | None = None
    mean_return: float | None = None
    score: float | None = None
    mean_loss: float | None = None
    worst_fifth_loss: float | None = None
    success_rate: float | None = None
    success_interval: tuple[float, float] | None = None
    mean_steps: float | None = None
    rms_force: float | None = None
    task_metrics: Mapping[str, float] = frozendict()

    def __bool__(self) -> bool:
        return self.solved

    def get_metrics(self) -> dict[str, Any]:
        """Return the metrics that apply, by name."""
        values = vars(self) | {"solved": None, "task_metrics": None, **self.task_metrics}
        return {name: value for name, value in values.items() if value is not None}

    def __repr__(self) -> str:
        metrics = "".join(f", {name}={x!r}" for name, x in self.get_metrics().items())
        return f"Verification(solved={self.solved}{metrics})"


class _NoSettings(NamedTuple):
    pass


class _RandomStartSettings(NamedTuple):
    rollouts: int = 8


class Evaluator(ABC):
    """A task's fitness and success criterion, for one seed.

    Whatever an evaluator simulates outside the budget, it counts in `uncounted`.
    """

    # What `verify_policy` reports and `uncounted` counts, besides `COMMON_METRICS`.
    metrics: Sequence[Metric] = ()
    # The metric of `run_validation` by which runs are ranked, and which their curves follow.
    validation_metric: Metric | None = None
    # The record of the settings that `solve` passes to the evaluator, with their defaults.
    settings_class: Any = _NoSettings
    # Whether a search tests candidates against the criterion, and so can end early.
    tests_candidates = True
    # Whether each generation gets other training episodes.
    has_changing_episodes = False
    # Whether fitness values of different generations can be compared.
    is_fitness_comparable = True
    # Whether progress is measured by `compute_monitor_score`, not by the training fitness.
    uses_monitor = False
    # The episodes behind a success rate.
    test_episode_count = TEST_START_COUNT
    # Whether an episode that is cut to fewer than `max_steps` steps can still count as a success.
    allows_short_episodes = False
    # A user's fitness, in place of `compute_fitness`. The criterion stays the task's.
    objective: CustomFitness | None = None
    backend = DEFAULT_BACKEND  # of `score_candidates`
    workers: Workers = 1  # of `verify_policy`
    # The last episodes of `compute_scores`, which it overwrites if only the weights differ.
    _prepared: PreparedEpisodes | None = None

    def __init__(self, task: CompiledTask, seed: int, **settings: Any) -> None:
        self.task, self.seed, self.settings = task, seed, self.settings_class(**settings)
        self.step_limit = task.max_steps  # of a search's training episodes
        self.uncounted: Counter[str] = Counter()
        # The success rate of the last tested policy, on a task with random episodes.
        self.last_success_rate: float | None = None
        # Selects from a generation's fitness values, where only one candidate is tested.
        self.nominate_candidate: Callable[[FloatArray], int] = lambda x: int(x.argmax())

    @classmethod
    def list_metrics(cls, task: CompiledTask) -> list[Metric]:
        """Return each metric that a search or a verification can report on `task`."""
        return [*COMMON_METRICS, *cls.metrics, *get_task_metrics(task)]

    @classmethod  # noqa: B027 (an optional hook)
    def validate_solvable(cls, task: CompiledTask) -> None:
        """Raise ValueError if the task's parameters make the success criterion meaningless."""

    @classmethod
    def resolve_training_limit(cls, task: CompiledTask, limit: int, is_given: bool) -> int | None:
        """Return the step limit for the task's own fitness, or None if it equals the default.

        `is_given` is whether `limit` is the setting `max_steps`, and not the env's time limit.
        """
        return None if limit == task.max_steps else limit

    @classmethod
    def has_one_test(cls, task: CompiledTask) -> bool:
        """Return whether a paper's rule for the task's own fitness tests one candidate only."""
        return False

    def describe_failure(self, env_state: FloatArray) -> str:
        """Say why an episode fails that has run to its end, and has this last state."""
        return "the episode ends without meeting the task's success criterion"

    @functools.cached_property
    def _seeded_state(self) -> FloatArray:
        return get_seeded_state(self.task, self.seed)

    def get_training_states(self, generation: int) -> FloatArray:
        return self._seeded_state

    def get_test_states(self) -> FloatArray:
        """Return the initial states to which the success criterion applies."""
        return self._seeded_state

    @abstractmethod
    def compute_fitness(self, episodes: Episodes, episode_count: int) -> FloatArray:
        """Return each policy's fitness from its `episode_count` consecutive `episodes`."""

    @abstractmethod
    def verify_policy(
        self, policy: AnyPolicy, env_states: FloatArray | None = None
    ) -> Verification:
        """Apply the criterion to the episodes from `env_states`, by default the test states."""

    def list_step_limits(self, env_states: FloatArray | None) -> list[int]:
        """Return the step limit of each episode that `verify_policy` runs, in order."""
        env_states = self.get_test_states() if env_states is None else env_states
        return [self.task.max_steps] * len(env_states)

    def compute_scores(
        self, network: Architecture, weights: FloatArray, env_states: FloatArray, limit: int
    ) -> Job[Scores]:
        last = self._prepared
        if (
            last
            and last.batch.network is network
            and last.env_states is env_states
            and last.limit == limit
            and last.shape == weights.shape
        ):
            batch = last.restart(np.ascontiguousarray(weights, float))
        else:
            batch = EpisodeBatch.create(self.task, network, weights, env_states, limit)
            is_small = 0 < batch.states.size + weights.size <= _MAX_PREPARED_ENTRIES
            if is_small and self.backend == DEFAULT_BACKEND:
                self._prepared = PreparedEpisodes(batch, env_states, limit)
        yield batch
        return Scores(self.compute_fitness(batch, len(env_states)), batch)

    def rerun_episodes(self, network: Any, weights: FloatArray, workers: Workers) -> Scores | None:
        """Score valid `weights` on the last episodes of `compute_scores`, without a job.

        Return None if the network or the shape of `weights` differs.
        """
        last = self._prepared
        if not (last and last.batch.network is network and last.shape == weights.shape):
            return None
        if not (batch := last.restart(weights)).has_ended:
            batch.run_episodes(workers=workers)
        return Scores(self.compute_fitness(batch, len(last.env_states)), batch)

    def score_callables(
        self, policies: Sequence[AnyPolicy], env_states: FloatArray, limit: int, workers: Workers
    ) -> FloatArray:
        """Return the fitness of `compute_scores` for policies that cannot share lanes."""
        episodes = run_policies(self.task, policies, env_states, limit, workers)
        return self.compute_fitness(episodes, len(env_states))

    def run_policy(self, policy: AnyPolicy, env_states: FloatArray, limit: int = 0) -> Episodes:
        """Run an episode from each env state, by default for the task's `max_steps`."""
        return run_policy(self.task, policy, env_states, limit or self.task.max_steps, self.workers)

    def summarize_successes(self, episodes: Episodes) -> dict[str, Any]:
        """Return the fields of a `Verification` that follow from the episodes' successes."""
        successes = get_successes(self.task, episodes)
        rate = float(successes.mean())
        interval = compute_rate_interval(rate, len(successes))
        metrics = {"success_rate": rate, "success_interval": interval}
        return {"solved": rate >= SOLVED_SUCCESS_RATE, **(metrics if self.task.is_random else {})}

    def score_candidates(
        self, network: Architecture, weights: FloatArray, env_states: FloatArray, limit: int
    ) -> Job[Scores]:
        job = (self.objective or self).compute_scores(network, weights, env_states, limit)
        return job if self.backend == DEFAULT_BACKEND else run_job_in_jax(job, self.backend)

    def select_candidates(self, scores: Scores) -> list[int]:
        """Return the indices of the policies whose training episodes do not rule out a success."""
        return []

    def test_policy(self, policy: Policy) -> Job[bool]:
        """Return whether a selected candidate meets the full criterion."""
        raise NotImplementedError

    def compute_monitor_score(self, policy: Policy) -> float:
        """Return a fitness on other episodes than the training ones, if `uses_monitor`."""
        raise NotImplementedError

    def run_validation(self, policy: Policy) -> Verification | None:
        """Return the metrics on the seed's validation set, for a task that has one."""
        return None

    def measure_task_metrics(self, policy: Policy) -> Mapping[str, float]:
        """Return the values of the metrics that the task declares."""
        return self.verify_policy(policy).task_metrics if get_task_metrics(self.task) else {}

    def measure_holdout(self, policy: Policy) -> tuple[float | None, float | None]:
        """Return the fitness and the success rate in episodes that no search runs."""
        return None, None

    def _score_policy(self, policy: Policy, env_states: FloatArray) -> Scores | None:
        """Return None for a `fitness_function`, which may compare its rows or keep state."""
        if self.objective and self.objective.fitness_function:
            return None
        arguments = policy.network, policy.weights[None], env_states, self.step_limit
        return run_job((self.objective or self).compute_scores(*arguments), self.workers)


class RandomStartEvaluator(Evaluator):
    """A generation's candidates share `rollouts` new starts. The test starts are fixed."""

    settings_class = _RandomStartSettings
    has_changing_episodes = True

    def __init__(self, task: CompiledTask, seed: int, **settings: Any) -> None:
        super().__init__(task, seed, **settings)
        self.rollouts = validate_integer("rollouts", self.settings.rollouts, 1, 1024)

    def get_training_states(self, generation: int) -> FloatArray:
        keys = scenarios.rotating(self.seed, generation, self.rollouts)
        return sample_initial_states(self.task, keys)

    def get_test_states(self) -> FloatArray:
        return sample_initial_states(self.task, get_first_keys(TEST_START_COUNT))

    def measure_holdout(self, policy: Policy) -> tuple[float | None, float]:
        env_states = sample_initial_states(self.task, draw_seeded_keys(_HOLDOUT_SEEDS))
        scores, episodes = self._score_policy(policy, env_states), None
        if scores and not self.objective and self.step_limit <= self.task.max_steps:
            # The fitness's episodes are the first steps of the criterion's.
            (episodes := scores.batch).set_step_limit(self.task.max_steps)
            episodes.run_episodes(workers=self.workers)
        successes = get_successes(self.task, episodes or self.run_policy(policy, env_states))
        return float(scores.fitness[0]) if scores else None, float(successes.mean())


def compute_rate_interval(rate: float, count: int) -> tuple[float, float]:
    """Return Wilson's 95% interval of a success rate over `count` episodes.

    SciPy has it too, but importing `scipy.stats` would add a second to each command.
    """
    spread = statistics.NormalDist().inv_cdf(0.975) ** 2 / count
    half_width = math.sqrt(spread * (rate * (1 - rate) + spread / 4))
    low, high = ((rate + spread / 2 + sign * half_width) / (1 + spread) for sign in (-1, 1))
    return low if rate > 0 else 0.0, high if rate < 1 else 1.0


def average_per_policy(per_episode: np.ndarray, episode_count: int) -> FloatArray:
    if episode_count == 1:
        return per_episode.astype(float)
    return per_episode.reshape(-1, episode_count).mean(1)
