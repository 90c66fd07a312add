"""This module implements model predictive control by the cross-entropy method."""

import numpy as np
from numpy.typing import ArrayLike

from ..perturbations.action_delay import MAX_ACTION_DELAY
from ..utils.validation import (
    MAX_SEED,
    FloatArray,
    validate_array,
    validate_integer,
    validate_number,
    validate_positive,
)
from .costs import LANES, get_cost_kernel
from .model import Model

MAX_DRAWS = 10**7


class Planner:
    """A planner is a policy that plans by the cross-entropy method, and applies the first force.

    It plans again at each step. A plan's cost is the sum over its steps of `state_costs` times the
    squared state, and of `effort` times the squared force.

    Args:
        model: The model on which plans are simulated.
        scale: The factors that convert an observation to the model's state.
        horizon: The number of steps in a plan.
        samples: The number of force sequences that an iteration draws.
        elites: The number of cheapest sequences to which the distribution is refitted.
        iterations: The number of refits for each plan.
        spread: The initial standard deviation of each force, as a fraction of the force limit.
        state_costs: The cost of each squared state component. The default is 1 and 0.3 for the
            cart, and 10 and 0.1 for each pole.
        effort: The cost of the squared force.
        seed: The seed of the samples, which each `reset` applies again.
        action_delay: The number of steps until an action is the force, by default the model's. A
            plan starts from the state to which the pending actions will lead.

    Raises:
        ValueError: An argument is out of range or has the wrong shape, or `horizon` × `samples` ×
            `iterations` exceeds 10,000,000.
    """

    def __init__(
        self,
        model: Model,
        scale: ArrayLike,
        *,
        horizon: int = 35,
        samples: int = 256,
        elites: int = 24,
        iterations: int = 4,
        spread: float = 0.4,
        state_costs: ArrayLike | None = None,
        effort: float = 0.01,
        seed: int = 0,
        action_delay: int | None = None,
    ) -> None:
        delay = model.action_delay if action_delay is None else action_delay
        self.action_delay = validate_integer("action_delay", delay, 0, MAX_ACTION_DELAY)
        state_size = model.coefficients.shape[1]
        self.model, self.scale = model, validate_array("scale", scale, state_size)
        self.horizon = validate_integer("horizon", horizon, 1, 10_000)
        self.samples = validate_integer("samples", samples, 2, 10**6)
        self.elites = validate_integer("elites", elites, 1, samples)
        self.iterations = validate_integer("iterations", iterations, 1, 1000)
        draw_count = horizon * samples * iterations
        validate_integer("horizon × samples × iterations", draw_count, 1, MAX_DRAWS)
        self.spread = validate_positive("spread", spread)
        self.seed = validate_integer("seed", seed, 0, MAX_SEED)
        if state_costs is None:
            state_costs = [1.0, 0.3, *[10.0, 0.1] * (state_size // 2 - 1)]
        state_costs = validate_array("state_costs", state_costs, state_size)
        self.costs = np.array([validate_number("a cost", x, 0) for x in (*state_costs, effort)])
        self.reset()

    @property
    def expected_observation_scale(self) -> tuple[float, ...]:
        """Return the `observation_scale` in which the planner must be given observations."""
        return tuple(self.scale.tolist())

    def reset(self) -> None:
        """Start an episode: clear the last plan and the pending actions, and reapply the seed."""
        self._pending_forces = [0.0] * self.action_delay  # the oldest first
        self._rng, self._mean = np.random.default_rng(self.seed), np.zeros(self.horizon)

    def sample_noise(self) -> FloatArray:
        """Return one plan's standard normal noise, in antithetic pairs of samples.

        Its shape is (iterations, horizon, samples).
        """
        half = self._rng.standard_normal((self.iterations, self.horizon, -(-self.samples // 2)))
        return np.concatenate([half, -half], axis=2)[:, :, : self.samples]

    def plan(self, state: FloatArray, mean: FloatArray, noise: FloatArray) -> FloatArray:
        """Optimize a force sequence by refitting a Gaussian distribution to the elites.

        Args:
            state: The unscaled state from which the plan starts.
            mean: The initial mean of the `horizon` forces.
            noise: The standard normal draws, as `sample_noise` returns them.

        Returns:
            The final mean of the forces, as fractions of the force limit.

        Raises:
            ValueError: `state` has the wrong shape, or is not finite.
        """
        state = validate_array("state", state, len(self.scale))
        padded = np.zeros((self.horizon, -(-self.samples // LANES) * LANES))
        forces, costs = padded[:, : self.samples], np.empty(padded.shape[1])
        compute_costs = get_cost_kernel(self.model)
        mean = mean[:, None]
        deviation = np.array(self.spread)
        for draws in noise:
            np.multiply(draws, deviation, out=forces)
            forces += mean
            forces.clip(-1.0, 1.0, out=forces)
            compute_costs(self.model.coefficients, self.costs, state, padded, costs)
            elite_indices = np.argpartition(costs[: self.samples], self.elites - 1)[: self.elites]
            elites = forces[:, elite_indices]
            mean = elites.sum(1, keepdims=True) / self.elites
            deviation = np.sqrt(np.square(elites - mean).sum(1, keepdims=True) / self.elites)
        return mean[:, 0]

    def __call__(self, observation: ArrayLike) -> FloatArray:
        """Plan from `observation`, and return the first force as an action of shape (1,)."""
        state = validate_array("observation", observation, len(self.scale)) * self.scale
        for force in self._pending_forces:
            state = self.model.predict(state, force)
        forces = self.plan(state, self._mean, self.sample_noise())
        self._pending_forces = [*self._pending_forces, forces[0]][1:]
        self._mean = np.append(forces[1:], 0.0)
        return forces[:1].copy()
