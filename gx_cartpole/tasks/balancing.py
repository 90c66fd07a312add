"""Pole balancing as in Gomez, Schmidhuber and Miikkulainen (2008)."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..math import Number, Numbers, fma, maximum, repeat, uniform, where
from ..utils.validation import (
    FloatArray,
    set_fields,
    validate_choice,
    validate_integer,
    validate_number,
    validate_per_entry,
    validate_positive,
)
from . import physics
from .base import DETERMINISTIC, FIXED, OPTIONAL, Task, validate_step_seconds
from .cart_scene import list_cart_state_names, make_cart_quantities, make_cart_scene
from .cart_validation import list_extreme_parameters, validate_signs, validate_start_within_limits
from .limits import compute_state_bounds, compute_substep_count
from .shapes import Quantity, Scene

MAX_POLES = 8
_POSITIVE_KEYWORDS = ("cart_mass", "track_limit", "failure_angle")
_NON_NEGATIVE_KEYWORDS = ("gravity", "hinge_friction", "force_limit")
_POLE_KEYWORDS = ("pole_mass", "half_length")


@dataclass(frozen=True, kw_only=True)
class Balancing(Task):
    """Uniform poles stand side by side on a cart.

    With the damping fitness, the state ends with a sum of |x| + |ẋ| + |θ₁| + |θ̇₁|.
    """

    max_steps = 100_000
    reward_threshold = 100_000.0
    # This bound keeps observations finite. The observation space has tighter bounds.
    observation_bound = 1000.0
    parameter_limits = frozendict.fromkeys(
        (*_POSITIVE_KEYWORDS, *_NON_NEGATIVE_KEYWORDS, *_POLE_KEYWORDS, "force_floor"),
        (0.0, math.inf),
    ) | {"track_friction": (0.0, 1.0)}

    # Unless `is_pole_count_free`, the id has exactly this many. Else the keywords can have others.
    pole_count: int = field(default=1, metadata=FIXED)
    is_pole_count_free: bool = field(default=False, metadata=FIXED)
    observes_velocities: bool = field(default=True, metadata=FIXED)
    cart_mass: float = 1.0
    pole_mass: tuple[float, ...] = (0.1,)
    half_length: tuple[float, ...] = (0.5,)
    gravity: float = 9.8
    track_friction: float = 0.0005
    friction_law: str = field(default="normal_force", metadata=OPTIONAL)
    hinge_friction: float = 2e-6
    force_limit: float = 10.0
    force_floor: float = 10 / 256
    track_limit: float = 2.4
    failure_angle: float = math.radians(12)
    start: Any = None  # None is at rest, with `_start_angles`.
    start_spread: Any = field(default=0.0, metadata=DETERMINISTIC)
    observation_scale: Any = None  # None is the id's own, whatever the limits are.
    step_seconds: float = field(default=0.02, metadata=OPTIONAL)  # type: ignore[misc]
    fitness: str = "steps"

    _size_keywords = _POLE_KEYWORDS
    _max_impulse = 0.0  # in N s; the observation's bounds add it to `max_force`
    # `JointedBalancing` replaces these.
    _start_angles = math.radians(4), 0.0  # of the first pole, and of each other one
    _shares_pole_values = False  # whether one number may stand for several poles
    _compute_derivatives = staticmethod(physics.compute_derivatives)
    _compute_state_bounds = compute_state_bounds

    @property
    def state_names(self) -> tuple[str, ...]:  # type: ignore[override]
        return list_cart_state_names(len(self.half_length))

    @property
    def observation_names(self) -> Sequence[str]:  # type: ignore[override]
        return self._select_observed(self.state_names)

    substep_count = functools.cached_property(compute_substep_count)

    @property
    def max_force(self) -> Number:
        return self.force_limit + self._max_disturbance

    def sample_initial_state(self, key: Number) -> Numbers:
        ranges = enumerate(zip(self.start, self.start_spread, strict=True), 1)
        state = [fma(spread, uniform(key, i), centre) for i, (centre, spread) in ranges]
        return state + [0.0] * (self.fitness == "damping")

    def get_observation(self, state: Numbers) -> Numbers:
        pairs = zip(self._select_observed(state), self.observation_scale, strict=True)
        return [value / scale for value, scale in pairs]

    def get_force(self, action: Number) -> Number:
        # In this order, a zero action without a floor keeps its gradient.
        magnitude = maximum(self.force_floor, abs(action) * self.force_limit)
        return where(action < 0, -magnitude, magnitude)

    def _integrate_step(self, state: Numbers, force: Number, track_friction: Number) -> Numbers:
        poles = list(map(physics.Pole, self.pole_mass, self.half_length, strict=True))
        frictions = track_friction, self.hinge_friction, self.friction_law == "constant"
        plant = physics.Plant(self.cart_mass, poles, self.gravity, *frictions)
        get_derivatives = functools.partial(self._compute_derivatives, plant, force=force)
        seconds = self.step_seconds / self.substep_count
        return repeat(
            self.substep_count,
            lambda x: physics.step_runge_kutta(get_derivatives, x, seconds),
            state[: len(self.state_names)],
        )

    def compute_smooth_step(self, state: Numbers, force: Number) -> Numbers:
        return self._integrate_step(state, force, track_friction=0.0)

    def step_state(self, state: Numbers, action: Number) -> tuple[Numbers, Number, Number]:
        force = self.get_force(action)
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

    def get_scene(self, state: Numbers) -> Scene:
        return make_cart_scene(state, self.half_length, self.track_limit, self.failure_angle)

    def get_quantities(self) -> dict[str, Quantity]:
        return make_cart_quantities(len(self.half_length), self.track_limit, self.failure_angle)

    def get_observation_scale(self) -> tuple[float, ...]:
        return self.observation_scale

    def compute_observation_bounds(self, state_extent: FloatArray) -> FloatArray:
        limit, scale = self.observation_bound, np.array(self.observation_scale)
        start_extent = np.maximum(np.abs(self.start) + self.start_spread, state_extent)
        state_bounds = self._compute_state_bounds(start_extent, limit * scale.max())
        return np.fmin(self._select_observed(state_bounds) / scale, limit)

    def _select_observed(self, state: Any) -> Any:
        return state[: 2 + 2 * len(self.half_length) : 1 if self.observes_velocities else 2]

    def _describe_start(self) -> tuple[int, int, bool]:
        """Return the sizes and the randomness without tracing, which would be slower."""
        state_size = len(self.start) + (self.fitness == "damping")
        return state_size, len(self.observation_scale), any(self.start_spread)

    _list_extreme_parameters = staticmethod(
        functools.partial(list_extreme_parameters, _POLE_KEYWORDS, ("cart_mass", "force_floor"))
    )

    def __post_init__(self) -> None:
        validate_signs(self, _POSITIVE_KEYWORDS, _NON_NEGATIVE_KEYWORDS)
        self._validate_poles()
        set_fields(
            self,
            step_seconds=validate_step_seconds(self.step_seconds),
            # Up to 1, the equations have one solution whatever the masses are.
            track_friction=validate_number("track_friction", self.track_friction, 0, 1),
            force_floor=validate_number("force_floor", self.force_floor, 0, self.force_limit),
        )
        validate_choice("friction_law", self.friction_law, ("normal_force", "constant"))
        validate_choice("fitness", self.fitness, ("steps", "damping"))
        self._validate_start()
        self._validate_observation_scale()

    def _validate_poles(self) -> None:
        given, count = {name: getattr(self, name) for name in _POLE_KEYWORDS}, self.pole_count
        counts = {k: len(x) for k, x in given.items() if isinstance(x, list | tuple) or np.ndim(x)}
        if self.is_pole_count_free and counts:
            count = validate_integer("the number of poles", max(counts.values()), 1, MAX_POLES)
            if min(counts.values()) != count:
                raise ValueError(
                    f"give pole_mass and half_length equally many entries, not {counts}"
                )
        for name, value in given.items():
            if count > 1 and name not in counts and not self._shares_pole_values:
                raise ValueError(
                    f"{name} needs a value for each of the {count} poles, such as "
                    f"{[value] * count}; in a grid or set_attr, a list of those"
                )
            values = validate_per_entry(name, value, count)
            set_fields(self, **{name: tuple(validate_positive(name, x) for x in values)})

    def _validate_observation_scale(self) -> None:
        angle_scale = math.radians(12 if self.pole_count == 1 else 36)
        default = self._select_observed((2.4, 2.0, *[angle_scale, 2.0] * len(self.half_length)))
        scale = default if self.observation_scale is None else self.observation_scale
        scale = validate_per_entry("observation_scale", scale, len(default))
        validate_positive("observation_scale", min(scale))
        set_fields(self, observation_scale=scale)

    def _validate_start(self) -> None:
        size, (first_angle, angle) = 2 + 2 * len(self.half_length), self._start_angles
        default = 0.0, 0.0, first_angle, 0.0, *(angle, 0.0) * (len(self.half_length) - 1)
        if np.isscalar(self.start):
            raise ValueError(f"start must have shape ({size},), not be {self.start!r}")
        start = validate_per_entry("start", default if self.start is None else self.start, size)
        spread = validate_per_entry("start_spread", self.start_spread, size, 0)
        set_fields(self, start=start, start_spread=spread)
        validate_start_within_limits(self)
