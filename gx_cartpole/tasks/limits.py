"""The substep count and the bounds on the state that a balancing task's parameters imply."""

import math
from typing import Any

import numpy as np

from ..math import Number, Numbers, floor, maximum, sqrt
from ..utils.validation import FloatArray
from .chain import compute_link_moments
from .physics import Pole, count_substeps
lazy from .balancing import Balancing

_MAX_SUBSTEP_SECONDS = 0.01
_MAX_ITERATIONS = 100


def count_stable_substeps(task: Any, accelerations: Numbers, damping_rates: Numbers) -> Number:
    """Return the Runge-Kutta steps per env step, each below the fastest time constant.

    `accelerations` and `damping_rates` have a bound for each rod. The method diverges from 2.8
    time constants per substep, and has a 2% error at one.
    """
    count = count_substeps(task.step_seconds, _MAX_SUBSTEP_SECONDS)
    rods = zip(accelerations, damping_rates, task.start[3::2], task.start_spread[3::2], strict=True)
    for acceleration, damping_rate, start, spread in rods:
        rate = damping_rate + 2 * sqrt(acceleration) + (abs(start) + spread)
        count = maximum(count, -floor(-rate * task.step_seconds))
    return count


def validate_start_within_limits(task: Any) -> None:
    position, *angles = (
        abs(x) + y for x, y in zip(task.start[::2], task.start_spread[::2], strict=True)
    )
    if position > task.track_limit or max(angles) > task.failure_angle:
        raise ValueError(
            f"start {task.start} with start_spread {task.start_spread} must lie within track_limit "
            f"{task.track_limit:g} m and failure_angle {task.failure_angle:g} rad"
        )


def compute_substep_count(task: Balancing) -> Number:
    """Return the Runge-Kutta steps per env step for poles side by side."""
    poles_mass = sum(task.pole_mass[1:], task.pole_mass[0])
    min_inertia = task.cart_mass + poles_mass / 4
    accelerations, damping_rates = [], []
    for mass, length in zip(task.pole_mass, task.half_length, strict=True):
        # θ̈ per unit of acceleration at the hinge, with the cart's recoil.
        gain = 0.75 / length * (task.cart_mass + poles_mass) / min_inertia
        accelerations.append(gain * (task.gravity + task.max_force / min_inertia))
        damping_rates.append(gain * task.hinge_friction / mass / length)
    return count_stable_substeps(task, accelerations, damping_rates)


def _compute_chain_rates(task: Balancing) -> tuple[list[Number], list[Number]]:
    """Return bounds on each link's angular acceleration at rest, and on its rate of damping.

    However the chain is bent, a link has at least its inertia about its own centre.
    """
    links = list(map(Pole, task.pole_mass, task.half_length, strict=True))
    inertias = [link.mass * link.half_length**2 / 3 for link in links]
    acceleration = task.gravity + task.max_force / task.cart_mass
    pairs = zip(compute_link_moments(links), inertias, strict=True)
    return [x * acceleration / inertia for x, inertia in pairs], [
        4 * task.hinge_friction / x for x in inertias
    ]


def compute_chain_substep_count(task: Balancing) -> Number:
    """Return the Runge-Kutta steps per env step for a chain."""
    return count_stable_substeps(task, *_compute_chain_rates(task))


def _compute_max_speed(
    initial_speed: FloatArray, acceleration: FloatArray, limit: FloatArray | float, seconds: float
) -> FloatArray:
    """Bound the speed of a coordinate that is within ±`limit` after every step but the last."""
    return np.sqrt(initial_speed**2 + 4 * acceleration * limit) + 1.5 * acceleration * seconds


@np.errstate(over="ignore")
def compute_state_bounds(task: Balancing, start_extent: FloatArray, max_speed: float) -> FloatArray:
    """Return the largest magnitude of each state entry under any actions, the last step included.

    Episodes start within ±`start_extent`. A pole that swings freely has no finite bound, so
    angular velocities are capped at `max_speed`.
    """
    mass, length = np.array(task.pole_mass), np.array(task.half_length)
    total_mass, min_inertia = task.cart_mass + mass.sum(), task.cart_mass + mass.sum() / 4
    angle_limit = np.maximum(task.failure_angle, start_extent[2::2])
    angular_velocity = start_extent[3::2]
    # The centrifugal force makes the bound on θ̇ depend on itself: iterate to the fixed point.
    for _ in range(_MAX_ITERATIONS):
        angle = angle_limit + angular_velocity * task.step_seconds
        sine = np.sin(np.minimum(angle, math.pi / 2))
        centrifugal = mass * length * angular_velocity**2
        reaction = 0.75 * (mass * task.gravity + task.hinge_friction * angular_velocity / length)
        normal_force = total_mass * task.gravity + np.sum(centrifugal + reaction)
        # The factor 2 covers the part of the normal force that depends on ẍ.
        friction_factor = 1 if task.friction_law == "constant" else 2 * normal_force
        external_force = task.max_force + task.track_friction * friction_factor
        cart_acceleration = (external_force + np.sum(centrifugal * sine + reaction)) / min_inertia
        angular_acceleration = 0.75 / length * (task.gravity * sine + cart_acceleration)
        previous = angular_velocity
        angular_velocity = _compute_max_speed(
            start_extent[3::2], angular_acceleration, angle_limit, task.step_seconds
        )
        angular_velocity = np.fmin(angular_velocity, max_speed)
        if np.all(angular_velocity <= previous * 1.001):
            break
    return _add_cart_bounds(task, start_extent, mass * length, angular_velocity, external_force)


@np.errstate(over="ignore")
def compute_chain_bounds(task: Balancing, start_extent: FloatArray, max_speed: float) -> FloatArray:
    """Do for a chain what `compute_state_bounds` does for poles side by side.

    Any link can pass its energy to any other. So each gets the highest acceleration of all, and
    the speed at which it would hold all kinetic energy of the start. This is an estimate with a
    wide margin, and no proof.
    """
    mass, length = np.array(task.pole_mass), np.array(task.half_length)
    moments = np.array(compute_link_moments(list(map(Pole, mass, length, strict=True))))
    inertias, accelerations = mass * length**2 / 3, np.array(_compute_chain_rates(task)[0])
    start_speed = 2 * length @ start_extent[3::2] * np.sqrt(mass.sum() / inertias)
    acceleration = np.maximum(accelerations.max(), accelerations @ inertias / inertias)
    angle_limit = max(task.failure_angle, *start_extent[2::2])
    speed = _compute_max_speed(start_speed, acceleration, angle_limit, task.step_seconds)
    speed = np.where((speed < max_speed) & (angle_limit <= math.pi / 2), speed, max_speed)
    return _add_cart_bounds(task, start_extent, moments, speed, task.max_force)


def _add_cart_bounds(
    task: Balancing,
    start_extent: FloatArray,
    moments: FloatArray,
    angular_velocity: FloatArray,
    external_force: float,
) -> FloatArray:
    """Only external forces accelerate the centre of mass, which lies near the cart."""
    total_mass = task.cart_mass + np.sum(task.pole_mass)
    moments, angle_limit = moments / total_mass, np.maximum(task.failure_angle, start_extent[2::2])
    position_limit = max(task.track_limit, start_extent[0])
    centre_speed = _compute_max_speed(
        start_extent[1] + moments @ start_extent[3::2],
        external_force / total_mass,
        position_limit + moments.sum(),
        task.step_seconds,
    )
    speed = centre_speed + moments @ angular_velocity
    poles = np.column_stack([angle_limit + angular_velocity * task.step_seconds, angular_velocity])
    return np.array([position_limit + speed * task.step_seconds, speed, *poles.ravel()])
