"""This module implements model predictive control by the cross-entropy method."""

import copy
import functools
import math
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from ..compiler.tracing import trace_function
from ..control.keywords import compute_task_lag, get_track_limit
from ..control.linear_plant import LinearPlant, compute_jacobian
from ..perturbations.action_delay import MAX_ACTION_DELAY
from ..tasks.cart_scene import list_cart_state_names
from ..tasks.compiled import CompiledTask
from ..tasks.reward import trace_state_function
from ..utils import storage
from ..utils.validation import (
    MAX_SEED,
    FloatArray,
    validate_array,
    validate_boolean,
    validate_integer,
    validate_number,
    validate_positive,
)
from .costs import trace_quadratic, trace_weighted_squares
from .estimation import StateEstimator
from .feedback import MODEL_STEP, design_regulator
from .files import deserialize_arguments, serialize_planner, validate_functions
from .model import Model
from .plant import REFERENCE_STEP_SECONDS, count_steps
from .recovery import FallDetector, design_cart_gain
from .sampling import compile_plan_shift, compile_refit, compile_sampler
from .simulation import MAX_LANES, PlanCost, compile_cost_kernel
from .transitions import observation_scale
from .true_model import TrueModel

MAX_DRAWS, _MAX_OFFSETS = 10**7, 2**16
_DEFAULT_SAMPLES, _SAMPLES_PER_ELITE = 32, 8
_HORIZON_SECONDS, _TAIL_SECONDS = 0.4, 0.8
# The fraction of the track that plans around the cart's regulator use, to allow for model errors.
_RECOVERY_EXTENT = 0.9
# The multiples of the final mean from which a plan is chosen. They include 0 and 1.
_MEAN_FACTORS = np.arange(MAX_LANES) / (MAX_LANES * 0.75)


class _Objective(NamedTuple):
    """The feedback `gain @ state + bias` around which plans are sampled, and their costs."""

    gain: FloatArray  # for the whole simulated state
    bias: float
    parameters: FloatArray  # of the cost kernel
    # Without these final steps of the feedback alone, a plan could stay on the track by letting the
    # poles fall, or the cart run on, just after its end.
    tail_step_count: int

    def compute_feedback(self, states: FloatArray) -> FloatArray:
        # Unlike a matrix product, this rounds a row the same way among any number of others.
        return np.vecdot(states, self.gain) + self.bias


class Planner:
    """A planner is a policy that optimizes a sequence of actions on a model, and applies the first.

    It plans again at each step, by the cross-entropy method. A plan is a sequence of offsets to the
    action of a linear-quadratic regulator, which keeps the simulated poles upright. If the model's
    env has noise or hides a part of its state, the plan starts from a Kalman filter's estimate.

    Args:
        model: The model on which plans are simulated, from `fit` or `TrueModel`.
        scale: The factors that convert an observation to physical units. The default is the
            `observation_scale` of the model's env.
        horizon: The number of steps in a plan. The default lasts 0.4 s.
        samples: The number of plans that an iteration draws. The default is 32, or 8 × `elites`
            if that is more.
        elites: The number of cheapest plans to which the distribution is refitted. The default is
            an eighth of `samples`.
        iterations: The number of refits for each step.
        spread: The initial standard deviation of each offset, as a fraction of the force limit.
        state_costs: The cost of each squared state component. The default is 1 and 0.3 for the
            cart, and 10 and 0.1 for each pole; for another plant, it is 1. The cart's position
            counts from the env's `reference`, if it has one.
        effort: The cost of the squared action. The default is 0.01.
        cost_function: A formula of the state after a step and of the step's action, which returns
            the step's cost. It replaces `state_costs` and `effort`.
        terminal_cost: A formula of a plan's last state, which returns the cost of all later steps.
            The default is the regulator's cost-to-go, or zero without `feedback`.
        track_limit: The distance from the track's centre that a plan must not exceed, by default
            that of the model's env. If it is given, then with `feedback` each plan ends with 0.8 s
            of the regulator alone.
        feedback: Whether to sample around the regulator. Without it, the offsets are the actions.
        seed: The seed of the samples, which each `reset` applies again.
        action_delay: The number of steps until an action takes effect, by default that of the
            model's env. If that is random, the planner infers each episode's from its observations.
            A plan starts from the state to which the pending actions will lead.

    Raises:
        ValueError: An argument is out of range or has the wrong shape, a cost is not a formula, or
            `horizon` × `samples` × `iterations` exceeds 10,000,000.
    """

    def __init__(
        self,
        model: Model | TrueModel,
        scale: ArrayLike | None = None,
        *,
        horizon: int | None = None,
        samples: int | None = None,
        elites: int | None = None,
        iterations: int = 2,
        spread: float = 0.4,
        state_costs: ArrayLike | None = None,
        effort: float | None = None,
        cost_function: Callable[[Any, Any], Any] | None = None,
        terminal_cost: Callable[[Any], Any] | None = None,
        track_limit: float | None = None,
        feedback: bool = True,
        seed: int = 0,
        action_delay: int | None = None,
    ) -> None:
        if not isinstance(model, Model | TrueModel):
            raise ValueError(f"model must come from planning.fit or TrueModel, not be {model!r}")
        self.model, self._simulator = model, model._create_simulator()
        self._state_names, sensors = model._state_names, model._create_sensors()
        if scale is None and self.task:
            scale = observation_scale(self.task)
        self.scale = validate_array("scale", scale, len(sensors.matrix)).copy()
        if action_delay is not None:
            action_delay = validate_integer("action_delay", action_delay, 0, MAX_ACTION_DELAY)
        self.action_delay = action_delay
        horizon = count_steps(self.task, _HORIZON_SECONDS) if horizon is None else horizon
        self.horizon = validate_integer("horizon", horizon, 1, 10_000)
        if samples is None:
            elite_count = 1 if elites is None else validate_integer("elites", elites, 1, 10**5)
            samples = max(_DEFAULT_SAMPLES, _SAMPLES_PER_ELITE * elite_count)
        self.samples = validate_integer("samples", samples, 2, 10**6)
        elites = -(-self.samples // _SAMPLES_PER_ELITE) if elites is None else elites
        self.elites = validate_integer("elites", elites, 1, self.samples)
        self.iterations = validate_integer("iterations", iterations, 1, 1000)
        draw_count = self.horizon * self.samples * self.iterations
        validate_integer("horizon × samples × iterations", draw_count, 1, MAX_DRAWS)
        self._hold_step_count = count_steps(self.task, REFERENCE_STEP_SECONDS)
        self.spread = validate_positive("spread", spread)
        self.seed = validate_integer("seed", seed, 0, MAX_SEED)
        self.feedback = validate_boolean("feedback", feedback)
        has_limit = track_limit is not None
        self.track_limit = validate_positive("track_limit", track_limit) if has_limit else None
        if cost_function is not None and (state_costs is not None or effort is not None):
            raise ValueError("cost_function replaces state_costs and effort; give only one kind")
        self.costs = self._validate_costs(state_costs, effort) if cost_function is None else None
        functions = {"cost_function": cost_function, "terminal_cost": terminal_cost}
        self._user_costs = {
            keyword: trace_state_function(keyword, x, self._state_names, keyword == "cost_function")
            for keyword, x in functions.items()
            if x is not None
        }
        origin = np.zeros(len(self._state_names) + 1)
        plant = LinearPlant.from_jacobian(
            compute_jacobian(
                lambda x: model._compute_smooth_step(x[:-1], x[-1]), origin, MODEL_STEP
            )
        )
        # The simulated motor's force is in the model's own unit.
        actuated = plant.scale_input(1 / model._force_gain).add_actuator(
            compute_task_lag(self.task)
        )
        self._design_objectives(
            actuated.scale_input(model._force_gain), model._compute_smooth_step(origin[:-1], 0.0)
        )
        self._estimator = StateEstimator(
            self.task, self._simulator, sensors, plant, self.scale, action_delay
        )
        self.reset()

    @property
    def task(self) -> CompiledTask | None:
        """Return the task of the model's env, or None if it is unknown."""
        return self.model.task

    @property
    def expected_observation_scale(self) -> tuple[float, ...]:
        """Return the `observation_scale` in which the planner must be given observations."""
        return tuple(self.scale.tolist())

    @property
    def expected_step_seconds(self) -> float | None:
        """Return the control period that the model's step stands for, or None if it is unknown."""
        return self.task.step_seconds if self.task else None

    @property
    def _has_poles(self) -> bool:
        """Return whether the state is that of poles on a cart."""
        return self._state_names == list_cart_state_names(len(self._state_names) // 2 - 1)

    def _validate_costs(self, state_costs: ArrayLike | None, effort: float | None) -> FloatArray:
        size = len(self._state_names)
        if state_costs is None:
            state_costs = (
                [1.0, 0.3, *[10.0, 0.1] * (size // 2 - 1)] if self._has_poles else [1.0] * size
            )
        state_costs = validate_array("state_costs", state_costs, size)
        costs = [validate_number("each of state_costs", x, 0) for x in state_costs]
        return np.array([*costs, validate_number("effort", 0.01 if effort is None else effort, 0)])

    def _design_objectives(self, plant: LinearPlant, drift: FloatArray) -> None:
        """Set the cost kernel's operations, and the objectives for upright and fallen poles."""
        traces = {keyword: cost.get_trace() for keyword, cost in self._user_costs.items()}
        step = traces["cost_function"] if self.costs is None else trace_weighted_squares(self.costs)
        gain, bias, terminal = np.zeros(len(plant.a)), 0.0, trace_function(lambda: 0.0, 0)
        has_first_entry = self.task and self._state_names[0] == self.task.state_names[0]
        env_limit = get_track_limit(self.task) if has_first_entry else None
        limit = self.track_limit or env_limit
        if self.feedback and (regulator := design_regulator(plant, drift, step, limit)):
            gain, bias = regulator.gain, regulator.bias
            terminal = trace_quadratic(regulator.matrix, regulator.vector)
        elif self.feedback:
            self.feedback = False
            message = "no linear feedback stabilizes the model, so the planner has feedback=False"
            warnings.warn(message, stacklevel=3)
        terminal = traces.get("terminal_cost", terminal)
        # A `cost_function` sets its own target, so it gets the cart's position on the track.
        reference_index = None if self.costs is None else self.model._reference_index
        self._plan_cost = PlanCost(
            len(self._state_names), reference_index, step.operations, terminal.operations
        )

        selection = self._plan_cost.select_entries(list(np.eye(len(self._simulator.start))))

        def create_objective(gain: FloatArray, bias: float, limit: float, tail: int) -> _Objective:
            parameters = np.array([*gain, bias, limit, *step.constants, *terminal.constants])
            return _Objective(gain @ np.array(selection), bias, parameters, tail)

        tail = count_steps(self.task, _TAIL_SECONDS)
        has_tail = bool(self.feedback and self.track_limit)
        self._balancing = create_objective(gain, bias, limit or math.inf, tail * has_tail)
        self._recovery: tuple[FallDetector, _Objective] | None = None
        if not (self.task and self.feedback and self._has_poles and env_limit and limit):
            return
        if (cart_gain := design_cart_gain(plant, limit)) is not None:
            angle = self.task.get_quantities().get("theta")
            limits = env_limit, (angle and angle.limit) or math.inf
            self._recovery = (
                FallDetector(self.task, self._simulator, self._balancing.compute_feedback, *limits),
                create_objective(cart_gain, 0.0, _RECOVERY_EXTENT * limit, tail),
            )

    @functools.cached_property
    def _compute_costs(self) -> Callable[..., None]:
        return compile_cost_kernel(self._simulator.step, self._plan_cost)

    def __getstate__(self) -> dict[str, Any]:
        """Omit the kernel, which cannot be pickled."""
        return {name: x for name, x in vars(self).items() if name != "_compute_costs"}

    def reset(self) -> None:
        """Start an episode: clear the plan, the estimate and the pending actions, and reseed."""
        self._start_episodes(1)

    def _start_episodes(self, count: int) -> None:
        """Start episodes that take their steps together, and so get the same noise."""
        self._estimator.start_episodes(count)
        self._rng, self._means = np.random.default_rng(self.seed), np.zeros((count, self.horizon))
        self._is_recovering = np.zeros(count, bool)

    @property
    def _max_episode_count(self) -> int:
        """Return the number of episodes whose samples fit the processor's cache together."""
        return max(1, _MAX_OFFSETS // (self.horizon * max(self.samples, MAX_LANES)))

    def _copy_for_episodes(self, count: int) -> Self:
        planner = copy.copy(self)
        planner._estimator = copy.copy(self._estimator)
        planner._start_episodes(count)
        return planner

    def _select_episodes(self, mask: np.ndarray) -> None:
        self._estimator.select_episodes(mask)
        self._means, self._is_recovering = self._means[mask], self._is_recovering[mask]

    def sample_noise(self) -> FloatArray:
        """Return one plan's standard normal noise, in antithetic pairs of samples.

        Its shape is (iterations, horizon, samples). Steps shorter than 0.02 s share a draw for that
        long, since the plant would average out faster noise.
        """
        hold = self._hold_step_count
        shape = self.iterations, -(-self.horizon // hold), -(-self.samples // 2)
        half = self._rng.standard_normal(shape)
        if hold > 1:
            half = half.repeat(hold, axis=1)[:, : self.horizon]
        return np.concatenate([half, -half[:, :, : self.samples // 2]], axis=2)

    def plan(self, state: ArrayLike, mean: ArrayLike, noise: ArrayLike) -> FloatArray:
        """Optimize a sequence of offsets by refitting a Gaussian distribution to the elites.

        Args:
            state: The unscaled state from which the plan starts, with the motor at rest.
            mean: The initial mean of the `horizon` offsets.
            noise: The standard normal draws, as `sample_noise` returns them.

        Returns:
            The offsets to the feedback's actions, as fractions of the force limit.

        Raises:
            ValueError: An argument has the wrong shape, or is not finite.
        """
        size = len(self._state_names)
        return self._optimize_offsets(
            self._balancing,
            np.append(validate_array("state", state, size), self._simulator.start[size:])[None],
            validate_array("mean", mean, self.horizon)[None].copy(),
            validate_array("noise", noise, None, self.horizon, self.samples),
        )[0]

    def _optimize_offsets(
        self, objective: _Objective, starts: FloatArray, means: FloatArray, noise: FloatArray
    ) -> FloatArray:
        """Overwrite `means`, a row per episode. The kernels check neither types nor bounds."""
        (count, horizon), samples = means.shape, noise.shape[2]
        costs = np.empty((count, -(-samples // MAX_LANES) * MAX_LANES))
        offsets = np.zeros((count, horizon + objective.tail_step_count, costs.shape[1]))
        deviations = np.full(means.shape, self.spread)
        arguments = self._simulator.parameters, objective.parameters, starts
        # An offset must be able to cancel a feedback that is far beyond the force limit.
        bound = math.inf if self.feedback else 1.0
        for draws in noise:
            compile_sampler()(means, deviations, draws, bound, offsets)
            self._compute_costs(*arguments, offsets, costs)
            elites = costs[:, :samples].argpartition(self.elites - 1)[:, : self.elites].copy()
            compile_refit()(offsets, elites, means, deviations)
        if not self.feedback:
            return means
        # This line search removes the sampling error where the regulator alone is best.
        if samples > MAX_LANES:
            offsets, costs = offsets[:, :, :MAX_LANES].copy(), costs[:, :MAX_LANES].copy()
        np.multiply(means[:, :, None], _MEAN_FACTORS, out=offsets[:, :horizon])
        self._compute_costs(*arguments, offsets, costs)
        return means * _MEAN_FACTORS.take(costs.argmin(1, keepdims=True))

    def _update_plans(self, states: FloatArray, noise: FloatArray) -> FloatArray:
        """Optimize each episode's plan for its objective, and return its regulator's action."""
        balancing, feedback = self._balancing, self._balancing.compute_feedback(states)
        # The prediction is slow, and a regulator that does not saturate is in its linear range.
        is_recovering = self._is_recovering | (np.abs(feedback) > 1)
        if not (self._recovery and np.count_nonzero(is_recovering)):
            self._means = self._optimize_offsets(balancing, states, self._means, noise)
            return feedback
        (detector, recovery), means = self._recovery, self._means
        is_recovering[is_recovering] = detector.predict_falls(states[is_recovering])
        means[is_recovering != self._is_recovering], self._is_recovering = 0.0, is_recovering
        for objective, rows in ((balancing, ~is_recovering), (recovery, is_recovering)):
            if rows.any():
                means[rows] = self._optimize_offsets(objective, states[rows], means[rows], noise)
        return np.where(is_recovering, recovery.compute_feedback(states), feedback)

    def _compute_actions(self, observations: FloatArray) -> FloatArray:
        """Return an action from −1 to 1 for each episode's row of `observations`."""
        measurements = observations * self.scale
        states = self._estimator.estimate_states(measurements)
        actions = self._update_plans(states, self.sample_noise())
        if (row := compile_plan_shift()(self._means, actions)) >= 0:
            raise ValueError(
                f"the model's prediction diverged near the state {measurements[row].tolist()}; "
                "fit it to more transitions, which cover that state"
            )
        self._estimator.apply_actions(actions)
        return actions

    @property
    def _is_discrete(self) -> bool:
        return bool(self.task and self.task.discrete)

    def __call__(self, observation: ArrayLike) -> FloatArray | int:
        """Plan from `observation`, and return the first action: shape (1,), or 0 or 1 if discrete.

        Raises:
            ValueError: `observation` has the wrong shape or is not finite, or the model diverges.
        """
        observation = validate_array("observation", observation, len(self.scale))
        actions = self._compute_actions(observation[None])
        return int(actions[0] >= 0) if self._is_discrete else actions.copy()

    def save(self, path: storage.PathLike) -> None:
        """Write the model and the settings as JSON, which `planning.load` reads.

        Of a `cost_function` or a `terminal_cost`, the file holds only the name and a digest.

        Args:
            path: The file to write. Missing directories are created.

        Raises:
            ValueError: The model has features of your own.
            OSError: The file cannot be written.
        """
        storage.write_json(path, "planner", serialize_planner(self))


def load(
    path: storage.PathLike,
    *,
    cost_function: Callable[[Any, Any], Any] | None = None,
    terminal_cost: Callable[[Any], Any] | None = None,
) -> Planner:
    """Read a planner from a file.

    Args:
        path: A file that `Planner.save` wrote.
        cost_function: The planner's `cost_function`, if it had one.
        terminal_cost: The planner's `terminal_cost`, if it had one.

    Returns:
        The planner, at the start of an episode.

    Raises:
        ValueError: The content is invalid, or a function is missing or is not the saved one.
        OSError: The file cannot be read.
    """
    with storage.read_json(path, "planner") as document:
        functions: Any = {"cost_function": cost_function, "terminal_cost": terminal_cost}
        arguments = deserialize_arguments(document, functions)
        planner = Planner(**arguments, **functions)
        validate_functions(document, planner)
        return planner
