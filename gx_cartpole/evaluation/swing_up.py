"""The swing-up score, and the published training protocols."""

import math
from typing import Any, NamedTuple

import numpy as np

from .. import scenarios
from ..policies.base import Policy
from ..tasks.compiled import CompiledTask
from ..tasks.kernels import sample_initial_states
from ..tasks.swing_up import unpack_state
from ..utils.metrics import Metric
from ..utils.validation import FloatArray, validate_choice, validate_integer
from .base import Evaluator, Verification
from .episodes import AnyPolicy, Episodes


def _compute_score(losses: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Return the score, the mean loss and the mean of the worst fifth, over the last axis."""
    worst = np.sort(losses)[..., -math.ceil(losses.shape[-1] / 5) :].mean(-1)
    mean = losses.mean(-1)
    return mean + 0.35 * worst, mean, worst


class _SwingUpSettings(NamedTuple):
    protocol: str = "rotating"
    rollouts: int = 4


class SwingUpEvaluator(Evaluator):
    """The seed is the root of every set of scenarios."""

    validation_metric = Metric("score", format=".3f", direction="minimize")
    metrics = (
        validation_metric,
        Metric("mean_loss", format=".3f"),
        Metric("worst_fifth_loss", "mean loss of the worst fifth", format=".3f"),
        Metric("mean_steps", format=",.1f"),
        Metric("rms_force", "RMS force", "N", ".3g"),
        Metric("monitor_rollouts", "progress episodes (outside budget)", format=","),
        Metric("validation_rollouts", "validation episodes (outside budget)", format=","),
    )
    settings_class = _SwingUpSettings
    tests_candidates = False  # The published protocols spend the whole budget.
    uses_monitor = True
    test_episode_count = len(scenarios.frozen_test())

    def __init__(self, task: CompiledTask, seed: int, **settings: Any) -> None:
        super().__init__(task, seed, **settings)
        protocol = validate_choice("protocol", self.settings.protocol, ("rotating", "fixed"))
        self.is_fitness_comparable = protocol == "fixed"
        self.has_changing_episodes = protocol == "rotating"
        self.rollouts = validate_integer("rollouts", self.settings.rollouts, 1, 1024)

    @classmethod
    def resolve_training_limit(cls, task: CompiledTask, limit: int, is_given: bool) -> None:
        if limit != task.max_steps:
            raise ValueError(
                f"the score of {task.id} needs episodes of {task.max_steps} steps, not a limit of "
                f"{limit}; shorter ones need a reward_function or a fitness_function"
            )

    def describe_failure(self, env_state: FloatArray) -> str:
        count = unpack_state(env_state).upright_steps
        return f"too few upright steps in the last quarter ({count:.0f})"

    def get_test_states(self) -> FloatArray:
        return sample_initial_states(self.task, scenarios.frozen_test())

    def get_training_states(self, generation: int) -> FloatArray:
        if self.is_fitness_comparable:
            return sample_initial_states(self.task, scenarios.fixed(self.seed, self.rollouts))
        ids = scenarios.rotating(self.seed, generation, self.rollouts)
        return sample_initial_states(self.task, ids)

    def compute_fitness(self, episodes: Episodes, episode_count: int) -> FloatArray:
        losses = self.task.get_final_info(episodes.env_states.T)["loss"]
        return -_compute_score(losses.reshape(-1, episode_count))[0]

    def verify_policy(
        self, policy: AnyPolicy, env_states: FloatArray | None = None
    ) -> Verification:
        env_states = self.get_test_states() if env_states is None else env_states
        episodes = self.run_policy(policy, env_states)
        info = self.task.get_final_info(episodes.env_states.T)
        score, mean_loss, worst_fifth_loss = map(float, _compute_score(info["loss"]))
        return Verification(
            **self.summarize_successes(episodes),
            score=score,
            mean_loss=mean_loss,
            worst_fifth_loss=worst_fifth_loss,
            mean_steps=float(episodes.step_counts.mean()),
            rms_force=float(info["rms_force"].mean()),
        )

    def _evaluate_unbudgeted(self, purpose: str, policy: Policy, ids: np.ndarray) -> Any:
        self.uncounted[f"{purpose}_rollouts"] += len(ids)
        return self.verify_policy(policy, sample_initial_states(self.task, ids))

    def compute_monitor_score(self, policy: Policy) -> float:
        return -self._evaluate_unbudgeted("monitor", policy, scenarios.monitor(self.seed)).score

    def measure_holdout(self, policy: Policy) -> tuple[float | None, None]:
        env_states = sample_initial_states(self.task, scenarios.validation(self.seed))
        scores = self._score_policy(policy, env_states)
        return float(scores.fitness[0]) if scores else None, None

    def run_validation(self, policy: Policy) -> Verification:
        return self._evaluate_unbudgeted("validation", policy, scenarios.validation(self.seed))
