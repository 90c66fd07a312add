"""The agent `identify` fits a linear model through `reset` and `step`, and applies LQR."""

from typing import Any

import gymnasium as gym
import numpy as np

from ..control.gains import solve_lqr
from ..control.keywords import DELAY_KEYWORDS
from ..control.linear_plant import LinearPlant
from ..perturbations.action_delay import get_max_delay
from ..policies.linear import Linear
from ..tasks.compiled import CompiledTask
from ..utils.validation import FloatArray, validate_boolean, validate_number, validate_positive
from .protocols import AgentHooks

_TRIAL_STEPS = 300
_EARLY_FAILURE_STEPS = 30
# Noise biases a fit on one observation, and the earlier ones average it out. Velocities that are
# not observed need more of them. Both were chosen on seeds from 10,000 up.
_NOISE_HISTORY, _NOISE_HISTORY_WITHOUT_VELOCITIES = 2, 8
# A shorter step changes the state less against the noise, so the history keeps its duration. The
# limit bounds the size of the model.
_REFERENCE_STEP_SECONDS, _MAX_NOISE_HISTORY = 0.02, 32


class Identify(AgentHooks):
    """Probe, fit a linear model, solve for its LQR controller, run that, and fit again.

    The model's state is the observation and the last `history` observations and actions. The
    cost is the squared observation, plus `effort` times the squared action. `push` is the amplitude
    of the excitation noise, which continues during trials so that the model stays identifiable.
    Observations above `linear_range` weigh less in the fit. `free_cart` assumes that the first two
    observations are a position and a velocity on which no acceleration depends. Short episodes
    from one start cannot tell their effect from that of a long pole.
    """

    def __init__(
        self,
        n_inputs: int,
        seed: int,
        *,
        history: int = 0,
        effort: float = 3.0,
        push: float = 0.15,
        linear_range: float = 0.02,
        free_cart: bool = False,
    ) -> None:
        self._has_free_cart = validate_boolean("free_cart", free_cart)
        self._network = Linear(n_inputs, history)
        self._effort = validate_positive("effort", effort)
        self._noise_amplitude = validate_number("push", push, 1e-6, 1)
        self._linear_range = validate_positive("linear_range", linear_range)
        self._rng = np.random.default_rng(seed)
        self._regressors = np.empty((0, self._network.n_weights + 1))  # state, then action
        self._targets = np.empty((0, n_inputs))  # the next observation

    @staticmethod
    def derive_defaults(task: CompiledTask) -> dict[str, Any]:
        """Return a `history` that covers the unobserved velocities and the pending actions."""
        has_velocities = task.observation_size >= len(task.state_names)
        history = sum(get_max_delay(task.keywords[name]) for name in DELAY_KEYWORDS)
        history += (not has_velocities) + bool(task.motor_time_constant)
        if not (task.observation_noise or task.observation_resolution):
            return {"history": history}
        count = _NOISE_HISTORY if has_velocities else _NOISE_HISTORY_WITHOUT_VELOCITIES
        scaled_count = round(count * _REFERENCE_STEP_SECONDS / task.step_seconds)
        history += min(max(count, scaled_count), _MAX_NOISE_HISTORY)
        # Transitions near upright are mostly noise, so they must not dominate the fit.
        return {"history": history, "linear_range": 1.0}

    def train(self, objective: Any) -> None:
        """Submit a controller after each episode, until the objective ends the search."""
        env, probe_gains = objective.make_env(), np.zeros(self._network.n_weights)
        trial_gains, effort = probe_gains, self._effort
        while True:
            steps, terminated = self._run_episode(env, trial_gains)
            gains = self._compute_lqr_gains(effort)
            gains = probe_gains if gains is None else gains
            objective.submit_policy(self._network.policy(gains), should_verify=not terminated)
            # An unstable controller leaves the linear range, so a probe follows an early failure.
            needs_probe = steps < _EARLY_FAILURE_STEPS and trial_gains is not probe_gains
            trial_gains = probe_gains if needs_probe else gains
            if not terminated:
                # The controller balances but missed the criterion: try another weight on effort.
                effort = self._effort * 10 ** self._rng.uniform(-1.5, 1.5)

    def _run_episode(self, env: gym.Env, gains: FloatArray) -> tuple[int, bool]:
        history, discrete = self._network.history, isinstance(env.action_space, gym.spaces.Discrete)
        observation, _ = env.reset(seed=int(self._rng.integers(2**63)))
        state = np.concatenate([observation, *[np.append(observation, 0.0)] * history])
        regressors, targets = [], []
        for noise in self._rng.uniform(-self._noise_amplitude, self._noise_amplitude, _TRIAL_STEPS):
            action = min(max(gains @ state + noise, -1.0), 1.0)
            if discrete:
                action = 1.0 if action >= 0 else -1.0
            env_action = int(action > 0) if discrete else np.array([action])
            observation, _, terminated, truncated, _ = env.step(env_action)
            regressors.append(np.append(state, action))
            targets.append(observation)
            state = _shift_history(state, action, observation)
            if terminated or truncated:
                break
        # The first states have a padded history.
        self._regressors = np.vstack([self._regressors, *regressors[history:]])
        self._targets = np.vstack([self._targets, *targets[history:]])
        return len(regressors), terminated

    def _compute_lqr_gains(self, effort: float) -> FloatArray | None:
        """Return None if there are too few transitions, or their model cannot be stabilized."""
        observation_size, state_size = self._network.n_inputs, self._network.n_weights
        if len(self._regressors) <= state_size + 1:
            return None
        # A linear model's error grows with the cube of the distance from upright.
        squared_distances = np.square(self._targets).sum(1, keepdims=True)
        sample_weights = (self._linear_range**2 + squared_distances) ** -1.5
        regressors, targets = self._regressors * sample_weights, self._targets * sample_weights
        fit = (_fit_with_free_cart if self._has_free_cart else _fit_model)(regressors, targets)
        basis = np.eye(state_size + 1)
        plant = LinearPlant.from_jacobian(_shift_history(basis[:-1], basis[-1], fit))
        state_cost = np.diag(np.arange(state_size) < observation_size).astype(np.float64)
        solution = solve_lqr(plant, state_cost, effort * np.eye(1))
        return None if solution is None else -solution.gain[0]


def _fit_model(regressors: FloatArray, targets: FloatArray) -> FloatArray:
    return np.linalg.lstsq(regressors, targets)[0].T


def _fit_with_free_cart(regressors: FloatArray, targets: FloatArray) -> FloatArray:
    """Fit changes that do not depend on the cart's position, nor but for that on its velocity."""
    size, column_count = targets.shape[1], regressors.shape[1]
    fit, changes = np.eye(size, column_count), targets - regressors[:, :size]
    fit[:1, 1:] += _fit_model(regressors[:, 1:], changes[:, :1])
    fit[1:, 2:] += _fit_model(regressors[:, 2:], changes[:, 1:])
    return fit


def _shift_history(state: FloatArray, action: Any, observation: FloatArray) -> FloatArray:
    """Return the next model state, in the order of `Linear`'s weights.

    Entries may be numbers, or the rows of a linear map.
    """
    observation_size = len(observation)
    parts: list[Any] = [observation, state[:observation_size], [action], state[observation_size:]]
    return np.concatenate(parts)[: len(state)]
