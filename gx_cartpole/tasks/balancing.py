"""Pole balancing as in Gomez, Schmidhuber and Miikkulainen (2008)."""

import functools
import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np

from ..math import NORMAL_LIMIT, Number, Numbers, fma, maximum, repeat, uniform, where
from ..utils.validation import (
    FloatArray,
    resolve_name,
    set_fields,
    validate_array,
    validate_boolean,
    validate_choice,
    validate_integer,
    validate_number,
    validate_positive,
)
from . import physics
from .base import SearchDefaults, Task
from .cart_pole import CartPoleTask, Scene
from .limits import compute_state_bounds, compute_substep_count, validate_substep_count
from .registry import TASKS

_STATE_NAMES = ("x", "x_dot", "theta", "theta_dot", "theta2", "theta2_dot")
_PHYSICS_KEYWORDS = (
    *("cart_mass", "pole_mass", "half_length", "gravity", "track_friction", "hinge_friction"),
    *("force_limit", "force_floor", "track_limit", "failure_angle"),
)
# Fields that only evaluations and studies read.
_RULE_FIELDS = ("min_generalization", "counts_failing_step", "counting", "setup", "setups")


class PublishedSetup(NamedTuple):
    """What a paper's experiments had in place of an id's defaults."""

    keywords: Mapping[str, Any]
    search_defaults: SearchDefaults


def _validate_vector(name: str, value: Any, size: int) -> tuple[float, ...]:
    if type(value) is tuple and len(value) == size and all(type(x) is float for x in value):
        return tuple(validate_number(name, x) for x in value)  # faster, for an unchanged keyword
    return tuple(validate_array(name, [value] if np.isscalar(value) else value, size).tolist())


@dataclass(frozen=True, kw_only=True)
class Balancing(CartPoleTask):
    """With the damping fitness, the env state ends with a sum of |x| + |ẋ| + |θ₁| + |θ̇₁|."""

    max_steps = 100_000
    reward_threshold = 100_000.0
    # Keeps observations finite. The observation space has tighter bounds.
    observation_bound = 1000.0
    reset_options = ("state", "low", "high")
    fixed_fields = (*Task.fixed_fields, "pole_count", "observes_velocities", "setups")
    parameter_limits = frozendict.fromkeys(_PHYSICS_KEYWORDS, (0.0, math.inf)) | {
        "track_friction": (0.0, 1.0)
    }

    pole_count: int = 1
    observes_velocities: bool = True
    setups: Mapping[str, PublishedSetup] = field(default=frozendict(), compare=False, repr=False)
    setup: str | None = None
    cart_mass: float = 1.0
    pole_mass: tuple[float, ...] = (0.1,)
    half_length: tuple[float, ...] = (0.5,)
    gravity: float = 9.8
    track_friction: float = 0.0005
    friction_law: str = "normal_force"
    hinge_friction: float = 2e-6
    force_limit: float = 10.0
    force_floor: float = 10 / 256
    track_limit: float = 2.4
    failure_angle: float = math.radians(12)
    start: tuple[float, ...] = (0.0, 0.0, math.radians(4), 0.0)
    start_spread: Any = 0.0
    observation_scale: Any = None  # None is the id's own, whatever the limits are
    fitness: str = "steps"
    min_generalization: int = 0
    counts_failing_step: bool = False
    counting: str = "generations"

    def sample_initial_state(self, key: Number) -> Numbers:
        ranges = enumerate(zip(self.start, self.start_spread, strict=True), 1)
        state = [fma(spread, uniform(key, i), centre) for i, (centre, spread) in ranges]
        return state + [0.0] * (self.fitness == "damping")

    def get_observation(self, state: Numbers) -> Numbers:
        pairs = zip(self.select_observed(state), self.observation_scale, strict=True)
        return [value / scale for value, scale in pairs]

    def get_force(self, action: Number) -> Number:
        # In this order, a zero action without a floor keeps its gradient.
        magnitude = maximum(self.force_floor, abs(action) * self.force_limit)
        return where(action < 0, -magnitude, magnitude)

    def _integrate_step(self, state: Numbers, force: Number, track_friction: Number) -> Numbers:
        poles = list(map(physics.Pole, self.pole_mass, self.half_length, strict=True))
        frictions = track_friction, self.hinge_friction, self.friction_law == "constant"
        plant = physics.Plant(self.cart_mass, poles, self.gravity, *frictions)
        get_derivatives = functools.partial(physics.compute_derivatives, plant, force=force)
        seconds = self.step_seconds / self.substep_count
        return repeat(
            self.substep_count,
            lambda x: physics.step_runge_kutta(get_derivatives, x, seconds),
            state[: len(self.state_names)],
        )

    def compute_smooth_step(self, state: Numbers, force: Number) -> Numbers:
        return self._integrate_step(state, force, track_friction=0.0)

    def step_state(self, state: Numbers, action: Number) -> tuple[Numbers, Number, Number]:
        force = self.add_force_noise(self.get_force(action))
        next_state = self._integrate_step(state, force, self.track_friction)
        is_balanced = abs(next_state[0]) <= self.track_limit
        for angle in next_state[2::2]:
            is_balanced &= abs(angle) <= self.failure_angle
        if self.fitness == "damping":
            damping_sum = state[-1] + sum(map(abs, next_state[1:4]), abs(next_state[0]))
            next_state = [*next_state, damping_sum]
        return next_state, where(is_balanced, 1.0, 0.0), ~is_balanced

    def is_success(self, state: Any, episode_return: Any, terminated: Any) -> Any:
        return ~terminated

    def derive_parameters(self) -> dict[str, Number]:
        return {"substep_count": compute_substep_count(self)}

    def list_corners(
        self, names: Sequence[str], ranges: Sequence[tuple[float, float]]
    ) -> Iterable[Sequence[float]]:
        """The fastest plant and the one with the tightest limits, each with every extreme pole."""
        for is_fastest in (True, False):
            yield from itertools.product(*(
                ends if name in ("pole_mass", "half_length")
                else [ends[is_fastest != (name in ("cart_mass", "force_floor"))]]
                for name, ends in zip(names, ranges, strict=True)
            ))  # fmt: skip

    def get_formula_fields(self) -> dict[str, Any]:
        fields = super().get_formula_fields()
        fields = {name: value for name, value in fields.items() if name not in _RULE_FIELDS}
        return fields | {"substep_count": float(self.substep_count)}

    def get_default_keywords(self, registered: Self) -> dict[str, Any]:
        return _apply_setup(self.id, self.setup).keywords | {"setup": None}

    def replace_keywords(self, **keywords: Any) -> Self:
        """Another `setup` replaces the defaults, and keeps the keywords that were given."""
        if (name := keywords.pop("setup", self.setup)) == self.setup:
            task = super().replace_keywords(**keywords)
            if names := _list_replaceable_keywords(self.id).intersection(keywords):
                given_names = self.given_keywords | names
                if keywords.get("observation_scale", ...) is None and name is None:
                    given_names -= {"observation_scale"}  # None selects the default.
                set_fields(task, given_keywords=given_names)
            return task
        if name is not None:
            if not self.setups:
                raise ValueError(f"{self.id} has no published setup, so it cannot take {name!r}")
            name = resolve_name("setup", name, self.setups)
        replaced = _list_replaceable_keywords(self.id) - self.given_keywords | {"setup"}
        kept = {key: value for key, value in self.keywords.items() if key not in replaced}
        return _apply_setup(self.id, name).replace_keywords(**kept | keywords)

    @property
    def observation_names(self) -> Sequence[str]:
        return self.select_observed(self.state_names)

    def get_observation_scale(self) -> tuple[float, ...]:
        return self.observation_scale

    def adopt_observation_scale(self, scale: tuple[float, ...]) -> Self:
        is_kept = scale == self.observation_scale or "observation_scale" in self.given_keywords
        return self if is_kept else self.replace_keywords(observation_scale=scale)

    def select_observed(self, state: Any) -> Any:
        """The entries of a state that the observation has."""
        return state[: len(self.state_names) : 1 if self.observes_velocities else 2]

    def validate_keywords(self) -> None:
        for name in ("cart_mass", "track_limit", "failure_angle"):
            set_fields(self, **{name: validate_positive(name, getattr(self, name))})
        for name in ("gravity", "hinge_friction", "force_limit"):
            set_fields(self, **{name: validate_number(name, getattr(self, name), 0)})
        for name in ("pole_mass", "half_length"):
            if self.pole_count > 1 and np.isscalar(getattr(self, name)):
                raise ValueError(
                    f"{name} needs a value for each of the {self.pole_count} poles, such as "
                    f"{list(TASKS[self.id].keywords[name])}; in a grid or set_attr, a list of those"
                )
            values = _validate_vector(name, getattr(self, name), self.pole_count)
            set_fields(self, **{name: tuple(validate_positive(name, x) for x in values)})
        set_fields(
            self,
            # Up to 1, the equations have one solution whatever the masses are.
            track_friction=validate_number("track_friction", self.track_friction, 0, 1),
            force_floor=validate_number("force_floor", self.force_floor, 0, self.force_limit),
            friction_law=validate_choice(
                "friction_law", self.friction_law, ("normal_force", "constant")
            ),
            counts_failing_step=validate_boolean("counts_failing_step", self.counts_failing_step),
            counting=validate_choice("counting", self.counting, ("generations", "first_success")),
            fitness=validate_choice("fitness", self.fitness, ("steps", "damping")),
            min_generalization=validate_integer(
                "min_generalization", self.min_generalization, 0, 625
            ),
        )
        self._validate_start()
        self._validate_observation_scale()

    def _validate_observation_scale(self) -> None:
        scale, size = self.observation_scale, self.observation_size
        if scale is None:
            angle_scale = math.radians(12 if self.pole_count == 1 else 36)
            scale = self.select_observed([2.4, 2.0, *[angle_scale, 2.0] * self.pole_count])
        scale = [scale] * size if np.isscalar(scale) else scale
        scale = _validate_vector("observation_scale", scale, size)
        scale = tuple(validate_positive("observation_scale", x) for x in scale)
        set_fields(self, observation_scale=scale)

    def _validate_start(self) -> None:
        size, spread = len(self.state_names), self.start_spread
        spread = [spread] * size if np.isscalar(spread) else spread
        spread = _validate_vector("start_spread", spread, size)
        set_fields(
            self,
            start=_validate_vector("start", self.start, size),
            start_spread=tuple(validate_number("start_spread", value, 0) for value in spread),
        )
        extent = self.start_extent
        if extent[0] > self.track_limit or extent[2::2].max() > self.failure_angle:
            raise ValueError(
                f"start {self.start} with start_spread {spread} must lie within track_limit "
                f"{self.track_limit:g} m and failure_angle {self.failure_angle:g} rad"
            )

    def validate_solvable(self) -> None:
        if (angle := max(task.failure_angle for task in self.corners)) > math.pi / 2:
            raise ValueError(
                f"failure_angle={angle:g} is past horizontal (π/2), so a fallen pole would count "
                f"as balanced. It is in radians: for {angle:g}°, give {math.radians(angle):.4g}"
            )

    def compute_observation_bounds(self, state_extent: FloatArray) -> FloatArray:
        """The id's default bounds, each doubled until it contains every reachable observation.

        Similar plants thus have equal spaces, which `SyncVectorEnv` and saved models require.
        """
        default = _get_default_state_bounds(self.id) / self.observation_scale
        bounds = np.max([task.compute_tight_bounds(state_extent) for task in self.corners], axis=0)
        ratio = np.maximum((bounds + NORMAL_LIMIT * np.array(self.observation_noise)) / default, 1)
        return np.minimum(default * 2 ** np.ceil(np.log2(ratio)), self.observation_bound)

    def compute_tight_bounds(self, state_extent: FloatArray) -> FloatArray:
        limit, scale = self.observation_bound, np.array(self.observation_scale)
        start_extent = np.maximum(self.start_extent, state_extent)
        state_bounds = compute_state_bounds(self, start_extent, limit * scale.max())
        return np.fmin(self.select_observed(state_bounds) / scale, limit)

    def get_scene(self, env_state: FloatArray) -> Scene:
        task = self.bind_episodes(env_state)
        return Scene(task.track_limit, task.half_length, task.failure_angle, task.force_limit)

    @property
    def start_extent(self) -> FloatArray:
        """The largest magnitude of each state entry at a reset."""
        return np.abs(self.start) + self.start_spread

    @property
    def max_force(self) -> Number:
        return self.force_limit + NORMAL_LIMIT * self.force_noise

    @functools.cached_property
    def substep_count(self) -> int:
        """The most that an episode can need."""
        return max(map(validate_substep_count, self.corners))

    @property
    def state_names(self) -> tuple[str, ...]:  # type: ignore[override]
        return _STATE_NAMES[: 2 + 2 * self.pole_count]

    # The base class would trace the next three, which takes longer than a short episode.
    @functools.cached_property
    def task_state_size(self) -> int:
        return len(self.state_names) + (self.fitness == "damping")

    @functools.cached_property
    def observation_size(self) -> int:
        return len(self.select_observed(self.state_names))

    @functools.cached_property
    def has_random_start(self) -> bool:
        return any(self.start_spread)

    @property
    def evaluator_name(self) -> str:
        return "random_balancing" if self.is_random else "balancing"


@functools.cache
def _list_replaceable_keywords(env_id: str) -> frozenset[str]:
    """Return the keywords that a setup of the id sets, or a policy."""
    task: Any = TASKS[env_id]
    return frozenset({"observation_scale"}).union(*(x.keywords for x in task.setups.values()))


@functools.cache
def _apply_setup(env_id: str, name: str | None) -> Any:
    task: Any = TASKS[env_id]
    if name is None:
        return task
    keywords, search_defaults = task.setups[name]
    return replace(task, setup=name, search_defaults=search_defaults, **keywords)


@functools.cache
def _get_default_state_bounds(env_id: str) -> FloatArray:
    """The id's observation bounds rounded up to powers of two, in the state's units."""
    task: Any = TASKS[env_id]
    return 2 ** np.ceil(np.log2(task.compute_tight_bounds(np.zeros(1)))) * task.observation_scale
