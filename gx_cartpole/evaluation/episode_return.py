"""The default evaluators: fitness is the episode's return, and the task defines success."""

import numpy as np

from ..policies.base import Policy
from ..rollout.episodes import EpisodeBatch
from ..rollout.scheduling import Job
from ..utils.validation import FloatArray
from .base import Evaluator, RandomStartEvaluator, Scores, Verification, average_per_policy
from .episodes import AnyPolicy, Episodes, get_successes, run_policy, validate_returns


class ReturnEvaluator(Evaluator):
    def compute_fitness(self, episodes: Episodes, episode_count: int) -> FloatArray:
        return average_per_policy(validate_returns(self.task, episodes), episode_count)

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

    def verify_policy(
        self, policy: AnyPolicy, env_states: FloatArray | None = None
    ) -> Verification:
        env_states = self.get_test_states() if env_states is None else env_states
        return self._summarize(run_policy(self.task, policy, env_states, self.task.max_steps))

    def _summarize(self, episodes: Episodes) -> Verification:
        mean_return = float(validate_returns(self.task, episodes).mean())
        return Verification(**self.summarize_successes(episodes), mean_return=mean_return)


class RandomReturnEvaluator(RandomStartEvaluator, ReturnEvaluator):
    # The best return of a search would mostly reflect a generation's easy starts.
    is_fitness_comparable = False
