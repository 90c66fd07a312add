"""The swing-up score, and the published training protocols."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from .. import scenarios
from ..policies.base import Network, Policy
from ..rollout.episodes import EpisodeBatch
from ..rollout.scheduling import Job
from ..tasks.compiled import CompiledTask
from ..tasks.kernels import sample_initial_states
from ..tasks.swing_up import unpack_state
from ..utils.validation import FloatArray, validate_choice, validate_integer
from .base import SOLVED_SUCCESS_RATE, Evaluator, Scores, VerificationResult, compute_rate_interval
from .episodes import AnyPolicy, run_policy


@dataclass(frozen=True)
class SwingUpVerification(VerificationResult):
    score: float  # lower is better
    mean_loss: float
    worst_fifth_loss: float
    success_rate: float
    success_interval: tuple[float, float]
    mean_steps: float
    rms_force: float  # N


def _compute_score(losses: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Over the last axis: the score, the mean loss, and the mean of the worst fifth."""
    worst = np.sort(losses)[..., -math.ceil(losses.shape[-1] / 5) :].mean(-1)
    mean = losses.mean(-1)
    return mean + 0.35 * worst, mean, worst


class SwingUpEvaluator(Evaluator):
    """The seed is the root of every set of scenarios."""

    uses_monitor = True
    test_episode_count = len(scenarios.frozen_test())

    def __init__(
        self, task: CompiledTask, seed: int, *, protocol: str = "rotating", rollouts: int = 4
    ) -> None:
        super().__init__(task, seed)
        protocol = validate_choice("protocol", protocol, ("rotating", "fixed"))
        self.is_fitness_comparable = protocol == "fixed"
        self.rollouts = validate_integer("rollouts", rollouts, 1, 1024)

    def get_initial_states(self, scenario_ids: Any = None) -> FloatArray:
        if scenario_ids is None:
            return sample_initial_states(self.task, scenarios.frozen_test())
        return sample_initial_states(self.task, scenarios.validate_ids(scenario_ids))

    def get_training_states(self, generation: int) -> FloatArray:
        if self.is_fitness_comparable:
            return self.get_initial_states(scenarios.fixed(self.seed, self.rollouts))
        return self.get_initial_states(scenarios.rotating(self.seed, generation, self.rollouts))

    def compute_scores(
        self, network: Network, weights: FloatArray, env_states: FloatArray, limit: int
    ) -> Job[Scores]:
        if limit != self.task.max_steps:
            raise ValueError(f"the score of {self.task.id} needs max_steps={self.task.max_steps}")
        batch = EpisodeBatch.create(self.task, network, weights, env_states, limit)
        yield batch
        losses = self.task.get_final_info(batch.env_states.T)["loss"].reshape(-1, len(env_states))
        return Scores(-_compute_score(losses)[0], batch)

    def may_succeed(self, episodes: EpisodeBatch) -> bool:
        return False  # The published protocols spend the whole budget.

    def verify_policy(self, policy: AnyPolicy, env_states: FloatArray) -> SwingUpVerification:
        final_states = run_policy(self.task, policy, env_states, self.task.max_steps).env_states
        info = self.task.get_final_info(final_states.T)
        success_rate = float(info["is_success"].mean())
        score, mean_loss, worst_fifth_loss = map(float, _compute_score(info["loss"]))
        return SwingUpVerification(
            solved=success_rate >= SOLVED_SUCCESS_RATE,
            score=score,
            mean_loss=mean_loss,
            worst_fifth_loss=worst_fifth_loss,
            success_rate=success_rate,
            success_interval=compute_rate_interval(success_rate, len(env_states)),
            mean_steps=float(unpack_state(final_states.T).steps.mean()),
            rms_force=float(info["rms_force"].mean()),
        )

    def _evaluate_unbudgeted(
        self, purpose: str, policy: Policy, ids: np.ndarray
    ) -> SwingUpVerification:
        self.uncounted[f"{purpose}_rollouts"] += len(ids)
        return self.verify_policy(policy, self.get_initial_states(ids))

    def compute_monitor_score(self, policy: Policy) -> float:
        return -self._evaluate_unbudgeted("monitor", policy, scenarios.monitor(self.seed)).score

    def run_validation(self, policy: Policy) -> SwingUpVerification:
        return self._evaluate_unbudgeted("validation", policy, scenarios.validation(self.seed))
