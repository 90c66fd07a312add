"""This module records transitions, and fits models to them by least squares."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from numpy.typing import ArrayLike

from ..perturbations.action_delay import MAX_ACTION_DELAY
from ..tasks.balancing import Balancing
from ..tasks.registry import EnvLike, resolve_task
from ..utils.validation import FloatArray, set_fields, validate_array, validate_integer
from .features import Features, physics_features


class _TransitionArrays(NamedTuple):
    states: FloatArray
    forces: FloatArray
    next_states: FloatArray


class Transitions(_TransitionArrays):
    """Transitions are recorded steps, with a row per step in each array.

    Attributes:
        states: The unscaled state before each step.
        forces: The force that acted in each step, as a fraction of the force limit.
        next_states: The unscaled state after each step.
        action_delay: The number of steps by which each force followed its action.
    """

    action_delay = 0

    def _replace(self, **arrays: Any) -> Transitions:  # type: ignore[misc]
        transitions = Transitions(**self._asdict() | arrays)
        transitions.action_delay = self.action_delay
        return transitions


def observation_scale(env: EnvLike) -> FloatArray:
    """Return the factors that convert an observation to metres, radians and seconds.

    Args:
        env: An env, or its id.

    Raises:
        ValueError: The env is not a balancing task with velocities and a continuous force.
    """
    task = resolve_task(env)
    if not isinstance(task.definition, Balancing) or not task.observes_velocities or task.discrete:
        raise ValueError(f"planning needs the whole state and a continuous force; not {task.id}")
    return np.array(task.observation_scale)


def record(
    env: gym.Env, scale: ArrayLike, *, episodes: int = 30, steps: int = 40, seed: int = 0
) -> Transitions:
    """Run short episodes of uniformly random actions.

    Args:
        env: The env, which is reset and stepped.
        scale: The factors that convert an observation to a state, as `observation_scale` gives.
        episodes: The number of episodes.
        steps: The largest number of steps in an episode.
        seed: The seed of the actions and of the episodes' starts.

    Returns:
        A transition per step. If the env has an `action_delay`, each has the earlier action that
        took effect in its step.

    Raises:
        ValueError: A count is out of range, or `scale` does not have the observation's shape.
    """
    delay = getattr(getattr(env, "unwrapped", env), "action_delay", 0)
    shape = (
        validate_integer("episodes", episodes, 1, 10**5),
        validate_integer("steps", steps, 1, 10**5),
    )
    validate_integer("the number of transitions", episodes * steps, 1, 10**7)
    rng, rows = np.random.default_rng(seed), []
    for forces in rng.uniform(-1, 1, shape):
        observation, _ = env.reset(seed=int(rng.integers(2**63)))
        for action, force in zip(forces, [*[0.0] * delay, *forces], strict=False):
            previous_observation = observation
            observation, _, terminated, truncated, _ = env.step(np.array([action]))
            rows.append((previous_observation, force, observation))
            if terminated or truncated:
                break
    observations, forces, next_observations = map(np.array, zip(*rows, strict=True))
    factors = validate_array("scale", scale, observations.shape[1])
    transitions = Transitions(observations * factors, forces, next_observations * factors)
    transitions.action_delay = delay
    return transitions


def _compute_terms(features: Features, states: FloatArray, forces: Any) -> FloatArray:
    *terms, _ = np.broadcast_arrays(*features(list(states.T), forces), states.T[0])
    return np.stack(terms, axis=-1)


@dataclass(frozen=True, eq=False)
class Model:
    """A model predicts the change of state over one step, as its features times `coefficients`.

    Attributes:
        features: A function of the state's components and the force, which returns the terms.
        coefficients: An array with a row per feature and a column per state component.
        action_delay: The number of steps until an action is the force. A planner looks that far
            ahead.

    Raises:
        ValueError: `coefficients` is not finite or does not have a row per feature, or
            `action_delay` is out of range.
    """

    features: Features
    coefficients: FloatArray
    action_delay: int = 0

    def __post_init__(self) -> None:
        state_size = validate_array("coefficients", self.coefficients, None, None).shape[1]
        with np.errstate(all="ignore"):
            terms = _compute_terms(self.features, np.ones((1, state_size)), np.ones(1))
        coefficients = validate_array("coefficients", self.coefficients, terms.shape[1], state_size)
        delay = validate_integer("action_delay", self.action_delay, 0, MAX_ACTION_DELAY)
        set_fields(self, coefficients=coefficients, action_delay=delay)

    def predict(self, states: ArrayLike, forces: ArrayLike) -> FloatArray:
        """Predict the state after one step.

        Args:
            states: One state, or an array with a state per row.
            forces: The force for each state, as a fraction of the force limit.

        Returns:
            The next states, in the shape of `states`.
        """
        current_states = np.asarray(states, dtype=np.float64)
        terms = _compute_terms(self.features, current_states, np.asarray(forces))
        return current_states + terms @ self.coefficients

    def errors(self, transitions: Transitions) -> FloatArray:
        """Return the predicted minus the recorded next state for each row of `transitions`."""
        return self.predict(transitions.states, transitions.forces) - transitions.next_states


def fit(transitions: Transitions, features: Features = physics_features) -> Model:
    """Fit a step's change of state as a linear function of `features`, by least squares.

    Args:
        transitions: The recorded steps.
        features: A function of the state's components and the force, which returns the terms.

    Returns:
        The model, with the `action_delay` of `transitions`.

    Raises:
        ValueError: The arrays or the features are not finite or do not match in shape, or there
            are fewer transitions than features.
    """
    states = validate_array("states", transitions.states, None, None)
    forces = validate_array("forces", transitions.forces, len(states))
    changes = validate_array("next_states", transitions.next_states, *states.shape) - states
    terms = _compute_terms(features, states, forces)
    terms = validate_array("the features", terms, len(states), None)
    if len(terms) < terms.shape[1]:
        raise ValueError(f"{len(terms)} transitions cannot determine {terms.shape[1]} features")
    coefficients = np.linalg.lstsq(terms, changes)[0].astype(np.float64)
    return Model(features, coefficients, getattr(transitions, "action_delay", 0))
