"""This module records transitions under random actions."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from numpy.typing import ArrayLike

from ..control.keywords import compute_task_lag, get_keyword, validate_perturbations
from ..perturbations.motor_lag import step_lag
from ..tasks.compiled import CompiledTask
from ..tasks.registry import EnvLike, resolve_task
from ..utils.validation import MAX_SEED, FloatArray, validate_array, validate_integer
from .plant import REFERENCE_STEP_SECONDS, count_steps

_EPISODE_SECONDS = 0.8


class _TransitionArrays(NamedTuple):
    states: FloatArray
    forces: FloatArray
    next_states: FloatArray


class Transitions(_TransitionArrays):
    """Transitions are recorded steps, with a row per step in each array.

    Attributes:
        states: The unscaled state before each step, as it was observed.
        forces: The mean force that acted in each step, as a fraction of the force limit.
        next_states: The unscaled state after each step, as it was observed.
        task: The task of the recorded env, or None if that is not a gx-cartpole env.
    """

    task: CompiledTask | None = None

    def _replace(self, **arrays: Any) -> Transitions:  # type: ignore[misc]
        transitions = Transitions(**self._asdict() | arrays)
        transitions.task = self.task
        return transitions


def observation_scale(env: EnvLike) -> FloatArray:
    """Return the factors that convert an observation to metres, radians and seconds.

    Args:
        env: An env, or its id.

    Returns:
        A factor per entry of the observation, which is 1 if the task declares no scale.
    """
    task = resolve_task(env)
    return np.array(task.get_observation_scale() or np.ones(task.observation_size))


def _run_episode(
    env: gym.Env, task: CompiledTask | None, actions: FloatArray, seed: int
) -> Iterator[tuple[Any, float, Any]]:
    """Yield the observation before each step, the force in it, and the observation after it."""
    observation, info = env.reset(seed=seed)
    draws = info.get("parameters", {})
    sensor_delay = get_keyword(task, "observation_delay", draws)
    commands = [*[0.0] * (sensor_delay + get_keyword(task, "action_delay", draws)), *actions]
    force, lag = 0.0, compute_task_lag(task, draws)
    impulse_steps = dict(get_keyword(task, "impulses") or ())
    for step, action in enumerate(actions):
        previous_observation = observation
        mean_force, force = step_lag(force, commands[step], lag)
        observation, _, terminated, truncated, _ = env.step(np.array([action]))
        if step >= sensor_delay and step - sensor_delay not in impulse_steps:
            yield previous_observation, mean_force, observation
        if terminated or truncated:
            return


def record(
    env: gym.Env, scale: ArrayLike, *, episodes: int = 30, steps: int | None = None, seed: int = 0
) -> Transitions:
    """Run short episodes of uniformly random actions.

    With shorter steps, each action lasts 0.02 s, since the plant would average out faster noise.

    Args:
        env: The env, which is reset and stepped.
        scale: The factors that convert an observation to a state, as `observation_scale` gives.
        episodes: The number of episodes.
        steps: The largest number of steps in an episode. The default lasts 0.8 s.
        seed: The seed of the actions and of the episodes' starts.

    Returns:
        A transition per step, except the steps of the env's `impulses`. Each has the force that
        results from the episode's delays and `motor_time_constant`.

    Raises:
        ValueError: A count is out of range, `scale` does not have the observation's shape, every
            step has an impulse, or the env is discrete or hides a part of its state.
    """
    task = getattr(getattr(env, "unwrapped", env), "task", None)
    task = task.remove_reward_function() if isinstance(task, CompiledTask) else None
    if task:
        validate_perturbations(task, "planning")
        if task.discrete or task.observation_size < len(task.state_names):
            raise ValueError(
                "a learned model needs an env that observes the whole state and takes a continuous "
                f"action, which {task.id} does not; plan on its TrueModel"
            )
    episodes = validate_integer("episodes", episodes, 1, 10**5)
    steps = count_steps(task, _EPISODE_SECONDS) if steps is None else steps
    steps = validate_integer("steps", steps, 1, 10**5)
    validate_integer("the number of transitions", episodes * steps, 1, 10**7)
    rng, rows = np.random.default_rng(validate_integer("seed", seed, 0, MAX_SEED)), list[Any]()
    hold = count_steps(task, REFERENCE_STEP_SECONDS)
    for draws in rng.uniform(-1, 1, (episodes, -(-steps // hold))):
        actions = draws.repeat(hold)[:steps]
        rows += _run_episode(env, task, actions, int(rng.integers(2**63)))
    if not rows:
        raise ValueError("the env's impulses or observation_delay leave no step to record")
    observations, forces, next_observations = map(np.array, zip(*rows, strict=True))
    factors = validate_array("scale", scale, observations.shape[1])
    transitions = Transitions(observations * factors, forces, next_observations * factors)
    transitions.task = task
    return transitions
