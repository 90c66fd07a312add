"""Randomized swing-up, from Dietmar Wolz's policy-search tutorial for fcmaes-rust."""

import functools
import math
from collections import namedtuple
from dataclasses import dataclass, field
from typing import Any

from ..math import (
    Number,
    Numbers,
    float_from_bits,
    float_to_bits,
    floor,
    fma,
    repeat,
    sin_cos,
    sqrt,
    to_integer,
    uniform,
    where,
    wrap_angle,
)
from ..utils.validation import set_fields, validate_number, validate_positive
from . import physics
from .base import OPTIONAL, Task, count_steps, validate_step_seconds
from .cart_scene import make_cart_quantities, make_cart_scene
from .shapes import Quantity, Scene

_EPISODE_SECONDS = 6.0
TRACK_LIMIT = 2.4
FORCE_LIMIT = 10.0
UPRIGHT_ANGLE = 0.25
_OBSERVATION_SCALE = (TRACK_LIMIT, 3.0, 1.0, 1.0, 6.0)

# A scenario's first nine draws, in order.
_RANGES = {
    "cart_mass": (0.82, 1.18),
    "pole_mass": (0.075, 0.14),
    "half_length": (0.42, 0.62),
    "viscosity": (0.0, 0.075),
    "motor_gain": (0.88, 1.12),
    "x": (-0.18, 0.18),
    "x_dot": (-0.12, 0.12),
    "theta": (math.pi - 0.2, math.pi + 0.2),
    "theta_dot": (-0.25, 0.25),
}

_PLANT_KEYWORDS = tuple(_RANGES)[:5]
_EULER_SECONDS = 0.02

# `scenario` holds the id's bits. The last four fields are sums over the steps taken.
SwingUpState = namedtuple(
    "SwingUpState",
    "x x_dot theta theta_dot cart_mass pole_mass half_length viscosity motor_gain scenario "
    "steps cost upright_steps squared_force",
)


def unpack_state(env_state: Any) -> SwingUpState:
    return SwingUpState(*env_state[: len(SwingUpState._fields)])


def _draw_noise(env_state: SwingUpState, draw_index: int) -> Number:
    """Return one of the step's six draws: five for the sensors, then one for the wind."""
    counter = to_integer(env_state.steps) * 6 + (len(_RANGES) + 1 + draw_index)
    return uniform(float_to_bits(env_state.scenario), counter)


def _compute_cost(state: Numbers, action: Number) -> Number:
    x, x_dot, theta, theta_dot = state
    cost = 0.325 * (1.0 - sin_cos(theta)[1])
    weights = (0.04 / TRACK_LIMIT**2, 0.01 / 3**2, 0.006 / 6**2, 0.002)
    for weight, value in zip(weights, (x, x_dot, theta_dot, action), strict=True):
        cost = fma(weight * value, value, cost)
    return cost


@dataclass(frozen=True, kw_only=True)
class SwingUp(Task):
    """A scenario, which is the episode's key, fixes the plant, the start and the noise."""

    state_names = SwingUpState._fields[:4]
    observation_names = ("x", "x_dot", "sin theta", "cos theta", "theta_dot")
    has_horizon = True
    observation_bound = 2.0
    parameter_limits = frozendict.fromkeys(_PLANT_KEYWORDS, (0.0, math.inf))

    # With None, the scenario draws the value.
    cart_mass: float | None = field(default=None, metadata=OPTIONAL)
    pole_mass: float | None = field(default=None, metadata=OPTIONAL)
    half_length: float | None = field(default=None, metadata=OPTIONAL)
    viscosity: float | None = field(default=None, metadata=OPTIONAL)
    motor_gain: float | None = field(default=None, metadata=OPTIONAL)
    step_seconds: float = field(default=_EULER_SECONDS, metadata=OPTIONAL)  # type: ignore[misc]

    def __post_init__(self) -> None:
        for name in _PLANT_KEYWORDS:
            if (value := getattr(self, name)) is not None:
                validate = validate_positive if name in _PLANT_KEYWORDS[:3] else validate_number
                set_fields(self, **{name: validate_number(name, validate(name, value), 0)})
        set_fields(self, step_seconds=validate_step_seconds(self.step_seconds))
        # The friction is held for a step, so past this it would reverse the cart.
        cart_mass = self.cart_mass or _RANGES["cart_mass"][0]
        viscosity = _RANGES["viscosity"][1] if self.viscosity is None else self.viscosity
        if viscosity * self.step_seconds > cart_mass:
            raise ValueError(
                f"viscosity × step_seconds must not exceed cart_mass, but {viscosity:g} × "
                f"{self.step_seconds:g} is above {cart_mass:g}"
            )

    @property
    def max_steps(self) -> Number:  # type: ignore[override]
        return count_steps(_EPISODE_SECONDS, self.step_seconds)

    @property
    def _last_quarter_start(self) -> Number:
        return floor(0.75 * self.max_steps)

    @functools.cached_property
    def substep_count(self) -> Number:  # type: ignore[override]
        return physics.count_substeps(self.step_seconds, _EULER_SECONDS)

    def _apply_plant_keywords(self, state: SwingUpState) -> SwingUpState:
        given = {name: x for name in _PLANT_KEYWORDS if (x := getattr(self, name)) is not None}
        return state._replace(**given)

    def sample_initial_state(self, key: Number) -> Numbers:
        draws = {name: uniform(key, i + 1, *_RANGES[name]) for i, name in enumerate(_RANGES)}
        sums = dict.fromkeys(SwingUpState._fields[-4:], 0.0)
        return SwingUpState(**draws, scenario=float_from_bits(key), **sums)

    def get_observation(self, state: Numbers) -> Numbers:
        state = SwingUpState(*state)
        entries = state.x, state.x_dot, *sin_cos(state.theta), state.theta_dot
        exact = [x / scale for x, scale in zip(entries, _OBSERVATION_SCALE, strict=True)]
        return [fma(0.012, _draw_noise(state, i), value) for i, value in enumerate(exact)]

    def get_observation_scale(self) -> tuple[float, ...]:
        return _OBSERVATION_SCALE

    def get_force(self, action: Number) -> Number:
        return FORCE_LIMIT * action

    def _integrate_step(self, state: SwingUpState, force: Number) -> Numbers:
        pole = physics.Pole(state.pole_mass, state.half_length)
        plant = physics.Plant(state.cart_mass, [pole], 9.81)
        seconds = self.step_seconds / self.substep_count

        def take_substep(x: Numbers) -> Numbers:
            return physics.step_euler(x, physics.compute_derivatives(plant, x, force), seconds)

        return repeat(self.substep_count, take_substep, state[:4])

    def compute_smooth_step(self, state: Numbers, force: Number) -> Numbers:
        """Step the mean plant, without wind."""
        values = dict.fromkeys(SwingUpState._fields) | {k: sum(x) / 2 for k, x in _RANGES.items()}
        plant = SwingUpState(**values | dict(zip(self.state_names, state, strict=True)))
        plant = self._apply_plant_keywords(plant)
        return self._integrate_step(plant, plant.motor_gain * force - plant.viscosity * plant.x_dot)

    def is_success(self, state: Any, episode_return: Any, terminated: Any) -> Any:
        final = SwingUpState(*state)
        min_upright_steps = 4 * (self.max_steps - self._last_quarter_start) / 5
        return (final.steps == self.max_steps) & (final.upright_steps >= min_upright_steps)

    def transmit_force(self, state: Numbers, force: Number) -> Number:
        plant = self._apply_plant_keywords(SwingUpState(*state))
        disturbance = fma(0.45, _draw_noise(plant, 5), -plant.viscosity * plant.x_dot)
        return fma(plant.motor_gain, force, disturbance)

    def step_state(self, state: Numbers, action: Number) -> tuple[Numbers, Number, Number]:
        state, command = SwingUpState(*state), self.get_force(action)
        plant, force = self._apply_plant_keywords(state), self.transmit_force(state, command)
        x, x_dot, theta, theta_dot = self._integrate_step(plant, force)
        theta = wrap_angle(theta)
        cost = _compute_cost([x, x_dot, theta, theta_dot], action)
        is_upright = (abs(theta) < UPRIGHT_ANGLE) & (abs(x) < 1.8)
        is_upright &= state.steps >= self._last_quarter_start
        next_state = SwingUpState(x, x_dot, theta, theta_dot, *state[4:])._replace(
            steps=state.steps + 1.0,
            cost=state.cost + cost,
            upright_steps=state.upright_steps + where(is_upright, 1.0, 0.0),
            squared_force=fma(command, command, state.squared_force),
        )
        return next_state, 1.0 - cost, ~(abs(x) <= TRACK_LIMIT)

    def get_scene(self, state: Numbers) -> Scene:
        half_length = self._apply_plant_keywords(unpack_state(state)).half_length
        return make_cart_scene(state, [half_length], TRACK_LIMIT, UPRIGHT_ANGLE)

    def get_quantities(self) -> dict[str, Quantity]:
        return make_cart_quantities(1, TRACK_LIMIT, UPRIGHT_ANGLE)

    def get_final_info(self, state: Any) -> dict[str, Any]:
        final = unpack_state(state)
        upright_fraction = final.upright_steps / (self.max_steps - self._last_quarter_start)
        survival_loss = 3 * (1 - final.steps / self.max_steps)
        return {
            "loss": survival_loss + final.cost / final.steps + 0.8 * (1 - upright_fraction),
            "is_success": self.is_success(final, None, None),
            "rms_force": sqrt(final.squared_force / final.steps),
        }
