import dataclasses
import math
import statistics
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .. import scenarios
from ..policies.base import Network, Policy
from ..rollout.episodes import EpisodeBatch
from ..rollout.scheduling import Job
from ..tasks.compiled import CompiledTask
from ..tasks.kernels import get_first_keys, get_seeded_state, sample_initial_states
from ..utils.validation import FloatArray, validate_integer
from .backends import DEFAULT_BACKEND, run_job_in_jax
from .episodes import AnyPolicy
lazy from .objectives import CustomFitness

# The fraction of the test episodes that must succeed, on a task with random episodes.
SOLVED_SUCCESS_RATE = 0.95
TEST_START_COUNT = 200

type GetPolicy = Callable[[int], Policy]


class Scores(NamedTuple):
    fitness: FloatArray  # per policy; higher is better
    batch: EpisodeBatch  # the finished episodes


@dataclass(frozen=True)
class VerificationResult:
    """Whether a policy meets the task's full criterion. Subclasses add their metrics."""

    solved: bool

    def __bool__(self) -> bool:
        return self.solved

    def get_metrics(self) -> dict[str, Any]:
        values = dataclasses.asdict(self)
        return {name: x for name, x in values.items() if x is not None and name != "solved"}


class Evaluator(ABC):
    """A task's fitness and success criterion, for one seed.

    Keyword-only arguments of a subclass are settings of `solve`. Whatever an evaluator simulates
    outside the budget, it counts in `uncounted`.
    """

    # Whether fitness values of different generations can be compared.
    is_fitness_comparable = True
    # Whether progress is measured by `compute_monitor_score`, not by the training fitness.
    uses_monitor = False
    # The episodes behind a success rate.
    test_episode_count = TEST_START_COUNT
    # A user's fitness, in place of `compute_scores`. The criterion stays the task's.
    objective: CustomFitness | None = None
    backend = DEFAULT_BACKEND  # of `score_candidates`

    def __init__(self, task: CompiledTask, seed: int) -> None:
        self.task, self.seed = task, seed
        self.uncounted: Counter[str] = Counter()
        # The success rate of the last tested policy, on a task with random episodes.
        self.last_success_rate: float | None = None
        # Selects from a generation's fitness values, where only one candidate is tested.
        self.nominate_candidate: Callable[[FloatArray], int] = lambda x: int(x.argmax())

    def get_initial_states(self, scenario_ids: Any = None) -> FloatArray:
        """The initial env states of `evaluate` and `verify`."""
        if scenario_ids is not None:
            raise ValueError(f"{self.task.id} has no scenarios")
        return get_seeded_state(self.task, self.seed)

    def get_training_states(self, generation: int) -> FloatArray:
        return self.get_initial_states()

    def get_test_states(self) -> FloatArray:
        """The initial states to which the success criterion applies."""
        return self.get_initial_states()

    @abstractmethod
    def compute_scores(
        self, network: Network, weights: FloatArray, env_states: FloatArray, limit: int
    ) -> Job[Scores]: ...

    @abstractmethod
    def verify_policy(self, policy: AnyPolicy, env_states: FloatArray) -> VerificationResult: ...

    def score_candidates(
        self, network: Network, weights: FloatArray, env_states: FloatArray, limit: int
    ) -> Job[Scores]:
        job = (self.objective or self).compute_scores(network, weights, env_states, limit)
        return job if self.backend == DEFAULT_BACKEND else run_job_in_jax(job, self.backend)

    def may_succeed(self, episodes: EpisodeBatch) -> bool:
        """Whether to test the policy that ran these episodes for an `objective`."""
        return True

    def _select_best_candidate(self, scores: Scores) -> list[int]:
        best, count = (
            self.nominate_candidate(scores.fitness),
            len(scores.batch.status) // len(scores.fitness),
        )
        episodes = scores.batch.select_rows(slice(best * count, (best + 1) * count))
        return [best] if self.may_succeed(episodes) else []

    def select_candidates(self, scores: Scores) -> list[int]:
        """The indices of a generation's policies to pass to `test_policy`."""
        return []

    def test_policy(self, policy: Policy) -> Job[bool]:
        """Whether a selected candidate meets the full criterion."""
        raise NotImplementedError

    def find_solution_index(self, scores: Scores, get_policy: GetPolicy) -> Job[int | None]:
        """The first of a generation's policies that ends the search, if any does."""
        select = self._select_best_candidate if self.objective else self.select_candidates
        for index in select(scores):
            if (yield from self.test_policy(get_policy(index))):
                return index
        return None

    def compute_monitor_score(self, policy: Policy) -> float:
        """A fitness on other episodes than the training ones, if `uses_monitor`."""
        raise NotImplementedError

    def run_validation(self, policy: Policy) -> VerificationResult | None:
        """The metrics on the seed's validation set, for a task that has one."""
        return None


class RandomStartEvaluator(Evaluator):
    """A generation's candidates share `rollouts` new starts. The test starts are fixed."""

    def __init__(self, task: CompiledTask, seed: int, *, rollouts: int = 8) -> None:
        super().__init__(task, seed)
        self.rollouts = validate_integer("rollouts", rollouts, 1, 1024)

    def get_training_states(self, generation: int) -> FloatArray:
        keys = scenarios.rotating(self.seed, generation, self.rollouts)
        return sample_initial_states(self.task, keys)

    def get_test_states(self) -> FloatArray:
        return sample_initial_states(self.task, get_first_keys(TEST_START_COUNT))


def compute_rate_interval(rate: float, count: int) -> tuple[float, float]:
    """Wilson's 95% interval of a success rate over `count` episodes."""
    spread = statistics.NormalDist().inv_cdf(0.975) ** 2 / count
    half_width = math.sqrt(spread * (rate * (1 - rate) + spread / 4))
    low, high = ((rate + spread / 2 + sign * half_width) / (1 + spread) for sign in (-1, 1))
    return low if rate > 0 else 0.0, high if rate < 1 else 1.0


def average_per_policy(per_episode: np.ndarray, env_states: FloatArray) -> FloatArray:
    if len(env_states) == 1:
        return per_episode.astype(np.float64)
    return per_episode.reshape(-1, len(env_states)).mean(1)
