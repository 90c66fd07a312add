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


def compute_chain_substep_count(task: Balancing) -> Number:
    """Return the Runge-Kutta steps per env step for a chain.

    However the chain is bent, a link has at least its inertia about its own centre.
    """
    links = list(map(Pole, task.pole_mass, task.half_length, strict=True))
    inertias = [link.mass * link.half_length**2 / 3 for link in links]
    acceleration = task.gravity + task.max_force / task.cart_mass
    pairs = zip(compute_link_moments(links), inertias, strict=True)
    accelerations = [moment * acceleration / inertia for moment, inertia in pairs]
    damping_rates = [4 * task.hinge_friction / inertia for inertia in inertias]
    return count_stable_substeps(task, accelerations, damping_rates)


def _compute_max_speed(
    initial_speed: FloatArray, step_speed: FloatArray | float, work: FloatArray | float
) -> FloatArray:
    """Bound the speed of a coordinate for as long as it is within its limits after every step.

    `work` bounds the integral of its acceleration from one limit to the other. It may reverse
    outside them within a step, and so enter with `step_speed`, which it can gain in that step.
    """
    return np.sqrt(initial_speed**2 + step_speed**2 + 2 * work)


@np.errstate(over="ignore")
def compute_state_bounds(task: Balancing, start_extent: FloatArray, max_speed: float) -> FloatArray:
    """Return the largest magnitude of each state entry under any actions, the last step included.

    Episodes start within ±`start_extent`. A pole that swings freely has no finite bound, so
    angular velocities are capped at `max_speed`.
    """
    mass, length, seconds = np.array(task.pole_mass), np.array(task.half_length), task.step_seconds
    total_mass, min_inertia = task.cart_mass + mass.sum(), task.cart_mass + mass.sum() / 4
    angle_limit = np.maximum(task.failure_angle, start_extent[2::2])
    gain = 0.75 / length  # θ̈ = gain (g sin θ − ẍ cos θ), less friction
    # The most that the two terms in θ can integrate to between the limits.
    sine_integral = 1 - np.cos(np.minimum(angle_limit, math.pi))
    cosine_integral = 2 * np.where(angle_limit < math.pi / 2, np.sin(angle_limit), angle_limit)

    def compute_accelerations(angle: FloatArray, speed: FloatArray) -> tuple[Any, Any, Any]:
        """Return bounds on each θ̈, on ẍ, and on the external force."""
        sine = np.sin(np.minimum(angle, math.pi / 2))
        centrifugal, weight = mass * length * speed**2, mass * task.gravity
        hinge_force = gain * task.hinge_friction * speed
        normal_force = total_mass * task.gravity + np.sum(centrifugal + 0.75 * weight + hinge_force)
        # The factor 2 covers the part of the normal force that depends on ẍ.
        friction_factor = 1 if task.friction_law == "constant" else 2 * normal_force
        external_force = task.max_force + task.track_friction * friction_factor
        reaction = centrifugal * sine + 0.75 * weight * np.minimum(sine, 0.5) + hinge_force
        cart_acceleration = (external_force + reaction.sum()) / min_inertia
        return gain * (task.gravity * sine + cart_acceleration), cart_acceleration, external_force

    # The centrifugal force makes the bounds on θ̇ depend on themselves: iterate to the fixed point.
    speed = last_speed = start_extent[3::2]
    acceleration = np.zeros(len(mass))
    for _ in range(_MAX_ITERATIONS):
        previous, angle = last_speed, angle_limit + acceleration * seconds**2 / 2
        acceleration, cart_acceleration, _ = compute_accelerations(angle, speed)
        work = gain * (task.gravity * sine_integral + cart_acceleration * cosine_integral)
        speed = _compute_max_speed(start_extent[3::2], acceleration * seconds, work)
        speed = np.fmin(speed + gain * task._max_impulse / min_inertia, max_speed)
        last_angle = angle_limit + previous * seconds
        last_acceleration, _, force = compute_accelerations(last_angle, previous)
        last_speed = np.fmin(speed + last_acceleration * seconds, max_speed)
        if np.all(last_speed <= previous * 1.001):
            break
    return _add_cart_bounds(task, start_extent, mass * length, last_speed, force)


@np.errstate(over="ignore")
def compute_chain_bounds(task: Balancing, start_extent: FloatArray, max_speed: float) -> FloatArray:
    """Do for a chain what `compute_state_bounds` does for poles side by side.

    Any link can pass its energy to any other. So each gets half the highest acceleration of all,
    and the speed at which it would hold all kinetic energy of the start. The result is an estimate
    with a wide margin, and has no proof.
    """
    mass, length, seconds = np.array(task.pole_mass), np.array(task.half_length), task.step_seconds
    moments = np.array(compute_link_moments(list(map(Pole, mass, length, strict=True))))
    inertias = mass * length**2 / 3
    start_speed = 2 * length @ start_extent[3::2] * np.sqrt(mass.sum() / inertias)
    gains = np.maximum((moments / inertias).max(), moments.sum() / inertias) / 2  # θ̈ per ẍ
    acceleration = gains * (task.gravity + task.max_force / task.cart_mass)
    angle_limit = max(task.failure_angle, *start_extent[2::2])
    speed = _compute_max_speed(start_speed, acceleration * seconds, 2 * acceleration * angle_limit)
    speed += acceleration * seconds + gains * task._max_impulse / task.cart_mass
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
    total_mass, seconds = task.cart_mass + np.sum(task.pole_mass), task.step_seconds
    moments, angle_limit = moments / total_mass, np.maximum(task.failure_angle, start_extent[2::2])
    position_limit = max(task.track_limit, start_extent[0])
    acceleration = external_force / total_mass
    centre_speed = _compute_max_speed(
        start_extent[1] + moments @ start_extent[3::2],
        acceleration * seconds,
        2 * acceleration * (position_limit + moments.sum()),
    )
    centre_speed += acceleration * seconds + task._max_impulse / total_mass
    speed = centre_speed + moments @ angular_velocity
    poles = np.column_stack([angle_limit + angular_velocity * seconds, angular_velocity])
    return np.array([position_limit + speed * seconds, speed, *poles.ravel()])
