"""The default evaluators: fitness is the episode's return, and the task defines success."""

from dataclasses import dataclass

import numpy as np

from ..policies.base import Network, Policy
from ..rollout.episodes import EpisodeBatch
from ..rollout.scheduling import Job
from ..utils.validation import FloatArray
from .base import (
    SOLVED_SUCCESS_RATE,
    Evaluator,
    RandomStartEvaluator,
    Scores,
    VerificationResult,
    average_per_policy,
    compute_rate_interval,
)
from .episodes import AnyPolicy, EpisodeOutcomes, get_successes, run_policy, validate_returns


@dataclass(frozen=True)
class ReturnVerification(VerificationResult):
    mean_return: float
    success_rate: float | None  # None for a task with only one episode
    success_interval: tuple[float, float] | None


class ReturnEvaluator(Evaluator):
    def compute_scores(
        self, network: Network, weights: FloatArray, env_states: FloatArray, limit: int
    ) -> Job[Scores]:
        batch = EpisodeBatch.create(self.task, network, weights, env_states, limit)
        yield batch
        returns = validate_returns(self.task, batch)
        return Scores(average_per_policy(returns, env_states), batch)

    def select_candidates(self, scores: Scores) -> list[int]:
        successes = get_successes(self.task, scores.batch).reshape(len(scores.fitness), -1)
        return np.flatnonzero(successes.all(1)).tolist()

    def test_policy(self, policy: Policy) -> Job[bool]:
        test_states = self.get_test_states()
        batch = EpisodeBatch.from_policy(self.task, policy, test_states, self.task.max_steps)
        yield batch
        self.uncounted.update(tests=1, test_steps=int(batch.step_counts.sum()))
        verification = self._summarize(batch)
        self.last_success_rate = verification.success_rate
        return verification.solved

    def verify_policy(self, policy: AnyPolicy, env_states: FloatArray) -> ReturnVerification:
        test_states = self.get_test_states()
        return self._summarize(run_policy(self.task, policy, test_states, self.task.max_steps))

    def _summarize(self, episodes: EpisodeBatch | EpisodeOutcomes) -> ReturnVerification:
        successes, is_random = get_successes(self.task, episodes), self.task.is_random
        success_rate = float(successes.mean())
        return ReturnVerification(
            solved=success_rate >= SOLVED_SUCCESS_RATE,
            mean_return=float(validate_returns(self.task, episodes).mean()),
            success_rate=success_rate if is_random else None,
            success_interval=compute_rate_interval(success_rate, len(successes))
            if is_random
            else None,
        )


class RandomReturnEvaluator(RandomStartEvaluator, ReturnEvaluator):
    # The best return of a search would mostly reflect a generation's easy starts.
    is_fitness_comparable = False
