"""A teaching rig: rigid links on a cart with friction, which only encoders observe."""

import functools
import itertools
import math
import numbers
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..math import Number, Numbers, clip, fma, repeat, sin_cos, uniform, where
from ..utils.validation import (
    FloatArray,
    set_fields,
    validate_array,
    validate_choice,
    validate_integer,
    validate_number,
    validate_per_entry,
    validate_positive,
)
from .base import DETERMINISTIC, FIXED, UNREAD, Task, count_steps, validate_step_seconds
from .cart_scene import list_cart_state_names, make_cart_quantities, make_cart_scene
from .cart_validation import list_extreme_parameters, validate_signs, validate_start_within_limits
from .chain import Chain, compute_link_derivatives
from .jointed import MIN_UPRIGHT_SECONDS, UPRIGHT_COSINE
from .limits import count_stable_substeps
from .physics import step_runge_kutta
from .shapes import Quantity, Scene

MAX_LINKS, MAX_TARGETS = 3, 64
_POSITIVE_KEYWORDS = ("cart_mass", "track_limit", "failure_angle", "episode_seconds")
_NON_NEGATIVE_KEYWORDS = (
    *("gravity", "viscosity", "dry_friction", "force_limit", "acceleration_limit"),
)
_LINK_KEYWORDS = ("pole_mass", "pole_length", "centre_of_mass", "pole_inertia", "hinge_friction")
# The keywords that only one actuator reads. The first is its limit.
_ACTUATOR_KEYWORDS = frozendict(
    force=("force_limit", "cart_mass", "viscosity", "dry_friction"),
    acceleration=("acceleration_limit",),
)


@dataclass(frozen=True, kw_only=True)
class LabBalancing(Task):
    """The state ends with the step count, the cart's target, and the consecutive good steps.

    A step is good if the links stay within `failure_angle`, or for a swing-up are upright.
    """

    has_horizon = True
    observation_bound = 1e4
    parameter_limits = frozendict.fromkeys(
        (*_POSITIVE_KEYWORDS, *_NON_NEGATIVE_KEYWORDS, *_LINK_KEYWORDS), (0.0, math.inf)
    )

    cart_mass: float = 0.503
    # Each link's keyword takes one number for all links, and becomes a tuple.
    pole_mass: Any = 0.127
    pole_length: Any = 0.336
    # With None, these are a uniform rod's, and so follow the mass and the length.
    centre_of_mass: tuple[float, ...] | None = None
    pole_inertia: tuple[float, ...] | None = None
    gravity: float = 9.81
    viscosity: float = 13.12
    dry_friction: float = 0.5
    hinge_friction: Any = 0.0024
    actuator: str = "force"
    force_limit: float = 17.2
    acceleration_limit: float = 10.0
    track_limit: float = 0.407
    failure_angle: float = 0.35
    step_seconds: float = 0.005  # type: ignore[misc]
    episode_seconds: float = field(default=60.0, metadata=DETERMINISTIC)
    start: Any = None  # None is at rest, with `_start_angles`.
    start_spread: Any = None
    reference: Any = field(default=(), metadata=UNREAD)
    # The pairs of `reference` as run-time numbers, padded so that few counts need own kernels.
    targets: tuple[float, ...] = field(default=(), metadata=FIXED)

    _size_keywords = ("pole_mass",)
    _reference_index = -2
    _start_angles = 0.07, 0.0  # of the first link, and of each other one

    @property
    def state_names(self) -> tuple[str, ...]:  # type: ignore[override]
        return list_cart_state_names(len(self.pole_mass))

    @property
    def observation_names(self) -> Sequence[str]:  # type: ignore[override]
        return "x - reference", *self.state_names[2::2]

    @property
    def max_steps(self) -> Number:  # type: ignore[override]
        return count_steps(self.episode_seconds, self.step_seconds)

    @property
    def _required_good_steps(self) -> Number:
        return self.max_steps

    def _list_links(self) -> list[Numbers]:
        """Return each link's mass, length, centre of mass and inertia about that centre."""
        masses, lengths = self.pole_mass, self.pole_length
        centres = self.centre_of_mass or [length / 2 for length in lengths]
        inertias = self.pole_inertia or [
            m * x * x / 12 for m, x in zip(masses, lengths, strict=True)
        ]
        return list(zip(masses, lengths, centres, inertias, strict=True))

    def _create_chain(self) -> Chain:
        links = self._list_links()
        later_masses = [sum(self.pole_mass[i + 1 :], 0.0) for i in range(len(links))]
        rows = list(zip(links, later_masses, strict=True))
        return Chain(
            total_mass=sum(self.pole_mass, self.cart_mass),
            gravity=self.gravity,
            lengths=self.pole_length,
            moments=[m * centre + later * x for (m, x, centre, _), later in rows],
            inertias=[own + m * centre**2 + later * x**2 for (m, x, centre, own), later in rows],
            hinge_frictions=self.hinge_friction,
        )

    @functools.cached_property
    def substep_count(self) -> Number:  # type: ignore[override]
        chain, links = self._create_chain(), self._list_links()
        acceleration, cart_rate = self.get_force(1.0) + self._max_disturbance, 0.0
        if self.actuator == "force":
            acceleration, cart_rate = acceleration / self.cart_mass, self.viscosity / self.cart_mass
        accelerations, damping_rates = [], []
        for i, (mass, _, centre, inertia) in enumerate(links):
            # What lies below a link moves its hinge at most as freely as a mass of this size.
            base_mass = self.cart_mass if i == 0 else links[i - 1][3] / links[i - 1][1] ** 2 / 2
            min_inertia = inertia + mass * centre**2 * base_mass / (base_mass + mass)
            accelerations.append(chain.moments[i] * (self.gravity + acceleration) / min_inertia)
            friction = sum(self.hinge_friction[i : i + 2]) * min(len(links), 2)
            damping_rates.append(friction / min_inertia + cart_rate)
        return count_stable_substeps(self, accelerations, damping_rates)

    def _get_target(self, step_count: Number) -> Number:
        """Return the cart's target after `step_count` steps."""
        target = 0.0
        for seconds, position in itertools.batched(self.targets, 2, strict=True):
            # The tolerance keeps a rounding error, also of float32, from delaying it by a step.
            target = where((step_count + 0.01) * self.step_seconds >= seconds, position, target)
        return target

    def sample_initial_state(self, key: Number) -> Numbers:
        ranges = enumerate(zip(self.start, self.start_spread, strict=True), 1)
        state = [fma(spread, uniform(key, i), centre) for i, (centre, spread) in ranges]
        return [*state, 0.0, self._get_target(0.0), 0.0]

    def get_observation(self, state: Numbers) -> Numbers:
        pairs = zip([state[0] - state[-2], *state[2:-3:2]], self._sensor_ranges, strict=True)
        return [clip(value, -bound, bound) for value, bound in pairs]

    @property
    def _sensor_ranges(self) -> Numbers:
        """Return the observation's bounds. Only a failed episode can reach them."""
        return [4 * self.track_limit, *[self.failure_angle + 1.0] * len(self.pole_mass)]

    def compute_observation_bounds(self, state_extent: FloatArray) -> FloatArray:
        return np.array(self._sensor_ranges)

    def get_observation_scale(self) -> tuple[float, ...]:
        return (1.0,) * (1 + len(self.pole_mass))

    def get_force(self, action: Number) -> Number:
        return getattr(self, _ACTUATOR_KEYWORDS[self.actuator][0]) * action

    def _integrate_step(self, state: Numbers, force: Number, has_dry_friction: bool) -> Numbers:
        chain, seconds = self._create_chain(), self.step_seconds / self.substep_count

        def take_substep(first: Numbers) -> Numbers:
            def constrain_cart(free_acceleration: Number, mobility: Number) -> Number:
                if self.actuator == "acceleration":
                    return force
                # Dry friction stops the cart by the substep's end, or else comes as near as it can.
                change = self.dry_friction * mobility
                low, high = free_acceleration - change, free_acceleration + change
                return clip(-first[1] / seconds, low, high)

            def get_derivatives(x: Numbers) -> Numbers:
                if self.actuator == "acceleration":
                    return compute_link_derivatives(chain, x, 0.0, constrain_cart)
                constraint = constrain_cart if has_dry_friction else None
                return compute_link_derivatives(
                    chain, x, fma(-self.viscosity, x[1], force), constraint
                )

            x, x_dot, *links = step_runge_kutta(get_derivatives, first, seconds)
            # A cart that has stopped would keep a rounding error as its velocity.
            return [x, where(abs(x_dot) < 1e-12 * abs(first[1]), 0.0, x_dot), *links]

        return repeat(self.substep_count, take_substep, state[: len(self.state_names)])

    def compute_smooth_step(self, state: Numbers, force: Number) -> Numbers:
        return self._integrate_step(state, force, has_dry_friction=False)

    def _is_good_step(self, cosines: Numbers, is_within_limits: Number) -> Number:
        return is_within_limits

    def step_state(self, state: Numbers, action: Number) -> tuple[Numbers, Number, Number]:
        next_state = self._integrate_step(state, self.get_force(action), has_dry_friction=True)
        step_count, angles = state[-3] + 1.0, next_state[2::2]
        is_within_limits = abs(next_state[0]) <= self.track_limit
        for angle in angles:
            is_within_limits &= abs(angle) <= self.failure_angle
        cosines, target = [sin_cos(angle)[1] for angle in angles], self._get_target(step_count)
        height = clip(0.5 + sum(cosines) / (2 * len(angles)), 0.0, 1.0)
        nearness = 0.5 + 0.5 / (1.0 + (4 * (next_state[0] - target) / self.track_limit) ** 2)
        good_steps = where(self._is_good_step(cosines, is_within_limits), state[-1] + 1.0, 0.0)
        reward = where(is_within_limits, height * nearness, 0.0)
        return [*next_state, step_count, target, good_steps], reward, ~is_within_limits

    def is_success(self, state: Numbers, episode_return: Number, terminated: Number) -> Number:
        return state[-1] >= self._required_good_steps

    def get_final_info(self, state: Numbers) -> dict[str, Number]:
        return {"is_success": self.is_success(state, None, None)}

    def get_scene(self, state: Numbers) -> Scene:
        half_lengths = [length / 2 for length in self.pole_length]
        angle_limit = self.failure_angle if len(half_lengths) == 1 else math.pi
        return make_cart_scene(state, half_lengths, self.track_limit, angle_limit, is_chain=True)

    def get_quantities(self) -> dict[str, Quantity]:
        angle_limit = self.failure_angle if self.failure_angle < math.pi else None
        quantities = make_cart_quantities(len(self.pole_mass), self.track_limit, angle_limit)
        if self.actuator == "acceleration":
            quantities["force"] = Quantity("acceleration", "m/s²")
        return quantities

    def _complete_keywords(self, keywords: dict[str, Any]) -> dict[str, Any]:
        """One number stands for each link that the rig has, unless a list sets another count."""
        given = {k: x for k in _LINK_KEYWORDS if (x := keywords.get(k)) is not None}
        if not all(isinstance(value, numbers.Real) for value in given.values()):
            return keywords
        return keywords | {name: [x] * len(self.pole_mass) for name, x in given.items()}

    def _describe_start(self) -> tuple[int, int, bool]:
        return len(self.start) + 3, len(self.start) // 2, any(self.start_spread)

    _list_extreme_parameters = staticmethod(
        functools.partial(
            list_extreme_parameters,
            ("pole_mass", "pole_length", "centre_of_mass"),
            ("cart_mass", "pole_inertia"),
        )
    )

    def __post_init__(self) -> None:
        validate_signs(self, _POSITIVE_KEYWORDS, _NON_NEGATIVE_KEYWORDS)
        set_fields(self, step_seconds=validate_step_seconds(self.step_seconds))
        validate_choice("actuator", self.actuator, _ACTUATOR_KEYWORDS)
        for actuator in _ACTUATOR_KEYWORDS.keys() - {self.actuator}:
            for name in _ACTUATOR_KEYWORDS[actuator]:
                if getattr(self, name) != getattr(LabBalancing, name):
                    raise ValueError(f'{name} has no effect unless actuator="{actuator}"')
        if not 1 <= self._required_good_steps <= self.max_steps:
            raise ValueError(
                f"episode_seconds={self.episode_seconds:g} with step_seconds="
                f"{self.step_seconds:g} is too short for the success criterion"
            )
        self._validate_links()
        self._validate_start()
        self._validate_reference()

    def _validate_links(self) -> None:
        given = {name: getattr(self, name) for name in _LINK_KEYWORDS}
        given = {k: x for k, x in given.items() if x is not None or getattr(LabBalancing, k)}
        counts = {k: len(x) for k, x in given.items() if isinstance(x, list | tuple) or np.ndim(x)}
        count = validate_integer(
            "the number of links", max(counts.values(), default=1), 1, MAX_LINKS
        )
        if min(counts.values(), default=1) != count:
            raise ValueError(
                f"each of these keywords needs an entry per link, but they have {counts}"
            )
        for name, value in given.items():
            values = validate_per_entry(name, value, count, 0)
            if name not in ("pole_inertia", "hinge_friction"):
                validate_positive(name, min(values))
            set_fields(self, **{name: values})
        if count > 1 and self.pole_inertia:  # Two point masses in a line have no finite stiffness.
            validate_positive("pole_inertia", min(self.pole_inertia[:-1]))

    def _validate_start(self) -> None:
        count, (first_angle, angle) = len(self.pole_mass), self._start_angles
        defaults = {
            "start": (0.0, 0.0, first_angle, 0.0, *(angle, 0.0) * (count - 1)),
            "start_spread": (0.05, 0.0, *(0.02, 0.0) * count),
        }
        if np.isscalar(self.start):
            raise ValueError(f"start must have shape ({2 + 2 * count},), not be {self.start!r}")
        for (name, default), low in zip(defaults.items(), (-math.inf, 0), strict=True):
            value = default if getattr(self, name) is None else getattr(self, name)
            set_fields(self, **{name: validate_per_entry(name, value, 2 + 2 * count, low)})
        validate_start_within_limits(self)

    def _validate_reference(self) -> None:
        pairs: list[list[float]] = []
        if np.size(self.reference):
            name = "reference, as pairs of a time in seconds and a position,"
            pairs = validate_array(name, self.reference, None, 2).tolist()
        validate_integer("the number of pairs in reference", len(pairs), 0, MAX_TARGETS)
        for seconds, position in pairs:
            validate_number("a time in reference", seconds, 0, self.episode_seconds)
            validate_number(
                "a position in reference", position, -self.track_limit, self.track_limit
            )
        if any(a[0] >= b[0] for a, b in itertools.pairwise(pairs)):
            raise ValueError(f"the times in reference must increase, but it is {self.reference}")
        capacity = max(4, 1 << (len(pairs) - 1).bit_length())
        padded = pairs + (pairs[-1:] or [[0.0, 0.0]]) * (capacity - len(pairs))
        set_fields(self, reference=tuple(map(tuple, pairs)), targets=(*itertools.chain(*padded),))


@dataclass(frozen=True, kw_only=True)
class LabSwingUp(LabBalancing):
    """The links start hanging, and must be upright throughout the episode's end."""

    _start_angles = math.pi, math.pi

    failure_angle: float = field(default=1e9, metadata=FIXED)
    episode_seconds: float = field(default=10.0, metadata=DETERMINISTIC)

    @property
    def _required_good_steps(self) -> Number:
        return count_steps(MIN_UPRIGHT_SECONDS, self.step_seconds)

    def _is_good_step(self, cosines: Numbers, is_within_limits: Number) -> Number:
        return functools.reduce(
            lambda a, cos: a & (cos > UPRIGHT_COSINE), cosines, is_within_limits
        )
