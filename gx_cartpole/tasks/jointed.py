"""Balancing and swinging up a chain of jointed links."""

import functools
import math
import numbers
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..math import Number, Numbers, clip, fma, sin_cos, where
from ..utils.validation import FloatArray, set_fields, validate_number
from .balancing import Balancing
from .base import DETERMINISTIC, FIXED, OPTIONAL, count_steps
from .cart_scene import make_cart_quantities, make_cart_scene
from .chain import compute_chain_derivatives
from .limits import compute_chain_bounds, compute_chain_substep_count
from .shapes import Quantity, Scene

UPRIGHT_COSINE, MIN_UPRIGHT_SECONDS = 0.97, 2.0


@dataclass(frozen=True, kw_only=True)
class JointedBalancing(Balancing):
    """Each pole is hinged on the tip of the one before."""

    track_friction: float = field(default=0.0, metadata=FIXED)
    friction_law: str = field(default="normal_force", metadata=FIXED)

    substep_count = functools.cached_property(compute_chain_substep_count)
    _compute_derivatives = staticmethod(compute_chain_derivatives)
    _compute_state_bounds = compute_chain_bounds
    _shares_pole_values = True

    def _complete_keywords(self, keywords: dict[str, Any]) -> dict[str, Any]:
        """One number stands for each link that the chain has, unless a list sets another count."""
        given = {name: keywords[name] for name in self._size_keywords if name in keywords}
        if not all(isinstance(value, numbers.Real) for value in given.values()):
            return keywords
        return keywords | {name: [x] * len(self.half_length) for name, x in given.items()}

    def get_scene(self, state: Numbers) -> Scene:
        return make_cart_scene(state, self.half_length, self.track_limit, is_chain=True)


@dataclass(frozen=True, kw_only=True)
class JointedSwingUp(JointedBalancing):
    """The state ends with the number of consecutive steps after which all links were upright."""

    has_horizon = True
    reward_threshold = None  # type: ignore[assignment]
    observation_bound = 100.0
    _start_angles = math.pi, math.pi

    failure_angle: float = field(default=1e9, metadata=FIXED)
    observation_scale: None = field(default=None, metadata=FIXED)
    fitness: str = field(default="steps", metadata=FIXED)
    start_spread: float = field(default=0.05, metadata=DETERMINISTIC)
    episode_seconds: float = field(default=10.0, metadata=OPTIONAL | DETERMINISTIC)

    def __post_init__(self) -> None:
        super().__post_init__()
        seconds = validate_number("episode_seconds", self.episode_seconds, MIN_UPRIGHT_SECONDS)
        validate_number("step_seconds", self.step_seconds, 0, MIN_UPRIGHT_SECONDS)
        set_fields(self, episode_seconds=seconds)

    @property
    def max_steps(self) -> Number:  # type: ignore[override]
        return count_steps(self.episode_seconds, self.step_seconds)

    @property
    def observation_names(self) -> Sequence[str]:  # type: ignore[override]
        links = ((f"sin {x}", f"cos {x}", f"{x}_dot") for x in self.state_names[2::2])
        return ["x", "x_dot", *(name for names in links for name in names)]

    def sample_initial_state(self, key: Number) -> Numbers:
        return [*super().sample_initial_state(key), 0.0]

    def get_observation_scale(self) -> tuple[float, ...]:
        return 2.4, 3.0, *(1.0, 1.0, 8.0) * len(self.half_length)

    def get_observation(self, state: Numbers) -> Numbers:
        # Only the last state of a failed episode can be clipped: it may be off the track, or NaN.
        values = [clip(state[0], -2 * self.track_limit, 2 * self.track_limit), state[1]]
        for angle, speed in zip(state[2:-1:2], state[3::2], strict=True):
            values += [*(clip(x, -1.0, 1.0) for x in sin_cos(angle)), speed]
        return [x / scale for x, scale in zip(values, self.get_observation_scale(), strict=True)]

    def step_state(self, state: Numbers, action: Number) -> tuple[Numbers, Number, Number]:
        next_state = self._integrate_step(state, self.get_force(action), 0.0)
        is_on_track = is_upright = abs(next_state[0]) <= self.track_limit
        height, velocity_penalty = 0.0, 1.0
        for angle, speed in zip(next_state[2::2], next_state[3::2], strict=True):
            cos = sin_cos(angle)[1]
            is_upright = is_upright & (cos > UPRIGHT_COSINE)
            height = fma(0.5 / len(self.half_length), 1.0 + cos, height)
            velocity_penalty = fma(0.1 * speed, speed, velocity_penalty)
        centring = 1.0 - 0.1 * (next_state[0] / self.track_limit) ** 2
        reward = height * (0.5 + 0.5 / velocity_penalty) * centring
        # A chain that whips too fast for the integrator diverges, and so leaves the track.
        reward = where((reward > 0) & (reward <= 1.0 + 1e-9), reward, 0.0)
        return [*next_state, where(is_upright, state[-1] + 1.0, 0.0)], reward, ~is_on_track

    def is_success(self, state: Numbers, episode_return: Number, terminated: Number) -> Number:
        return state[-1] >= count_steps(MIN_UPRIGHT_SECONDS, self.step_seconds)

    def get_final_info(self, state: Numbers) -> dict[str, Number]:
        return {"is_success": self.is_success(state, None, None)}

    def get_quantities(self) -> dict[str, Quantity]:
        return make_cart_quantities(len(self.half_length), self.track_limit)

    def compute_observation_bounds(self, state_extent: FloatArray) -> FloatArray:
        limit = self.observation_bound
        return np.array([self.track_limit / 1.2, limit, *(1, 1, limit) * len(self.half_length)])

    def _describe_start(self) -> tuple[int, int, bool]:
        return (
            len(self.start) + 1,
            2 + 3 * len(self.half_length),
            any(np.atleast_1d(self.start_spread)),
        )
