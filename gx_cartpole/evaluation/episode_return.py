"""The default evaluators: fitness is the episode's return, and the task defines success."""

from typing import Any

import numpy as np

from ..policies.base import Policy
from ..rollout.episodes import EpisodeBatch
from ..rollout.scheduling import Job
from ..tasks.compiled import CompiledTask
from ..tasks.kernels import get_seeded_state
from ..utils.metrics import Metric
from ..utils.validation import FloatArray, validate_number
from .base import (
    SOLVED_SUCCESS_RATE,
    Evaluator,
    RandomStartEvaluator,
    Scores,
    Verification,
    average_per_policy,
)
from .episodes import AnyPolicy, Episodes, get_successes, validate_returns
from .metrics import get_task_metrics

_FIRST_TEST_COUNT = 16


class ReturnEvaluator(Evaluator):
    metrics = (Metric("mean_return", direction="maximize"),)

    def __init__(self, task: CompiledTask, seed: int, **settings: Any) -> None:
        super().__init__(task, seed, **settings)
        if get_task_metrics(task):  # A missing entry must not come to light only after a search.
            self._read_task_metrics(get_seeded_state(task, seed))

    @np.errstate(all="ignore")
    def _read_task_metrics(self, env_states: FloatArray) -> dict[str, float]:
        """Return the mean of each declared entry of `get_final_info` over the `env_states`."""
        names = [metric.name for metric in get_task_metrics(self.task)]
        info = self.task.compute_final_info(env_states) if names else {}
        for name in (name for name in names if name not in info):
            raise ValueError(f"{self.task.id} has the metric {name}, which get_final_info lacks")
        return {name: float(np.mean(info[name])) for name in names}

    def compute_fitness(self, episodes: Episodes, episode_count: int) -> FloatArray:
        return average_per_policy(validate_returns(self.task, episodes), episode_count)

    def select_candidates(self, scores: Scores) -> list[int]:
        if self.objective or self.step_limit != self.task.max_steps:
            return list(range(len(scores.fitness)))  # `is_success` does not apply to such episodes.
        successes = get_successes(self.task, scores.batch).reshape(len(scores.fitness), -1)
        return np.flatnonzero(successes.all(1)).tolist()

    def test_policy(self, policy: Policy) -> Job[bool]:
        """Stop once too many episodes have failed, since most candidates fail early."""
        task, test_states = self.task, self.get_test_states()
        batch = EpisodeBatch.from_policy(task, policy, test_states, task.max_steps)
        is_passing, success_count, first = True, 0, 0
        while is_passing and first < len(test_states):
            yield (part := batch.select_rows(slice(first, first + max(first, _FIRST_TEST_COUNT))))
            validate_returns(task, part)
            success_count += int(get_successes(task, part).sum())
            first += len(part.status)
            best_rate = (success_count + len(test_states) - first) / len(test_states)
            is_passing = best_rate >= SOLVED_SUCCESS_RATE
        self.uncounted.update(tests=1, test_steps=int(batch.step_counts.sum()))
        self.last_success_rate = best_rate if task.is_random else None
        return is_passing

    def verify_policy(
        self, policy: AnyPolicy, env_states: FloatArray | None = None
    ) -> Verification:
        env_states = self.get_test_states() if env_states is None else env_states
        episodes = self.run_policy(policy, env_states)
        mean_return = float(validate_returns(self.task, episodes).mean())
        values = self._read_task_metrics(episodes.env_states).items()
        return Verification(
            **self.summarize_successes(episodes),
            mean_return=mean_return,
            task_metrics=frozendict({k: validate_number(f"the metric {k}", x) for k, x in values}),
        )


class RandomReturnEvaluator(RandomStartEvaluator, ReturnEvaluator):
    # The best return of a search would mostly reflect a generation's easy starts.
    is_fitness_comparable = False
