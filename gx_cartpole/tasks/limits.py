"""The substep count and the bounds on the state that a balancing task's parameters imply."""

import math

import numpy as np

from ..math import Number, floor, maximum, sqrt
from ..utils.validation import FloatArray
from .physics import count_substeps
lazy from .balancing import Balancing

MIN_SUBSTEPS = 2  # at the default `step_seconds`
_MAX_SUBSTEP_SECONDS = 0.01
_MAX_ITERATIONS = 100


def compute_substep_count(task: Balancing) -> Number:
    """Return the Runge-Kutta steps per env step, each below the fastest time constant.

    The method diverges from 2.8 time constants per substep, and has a 2% error at one.
    """
    poles_mass = sum(task.pole_mass[1:], task.pole_mass[0])
    min_inertia = task.cart_mass + poles_mass / 4
    count = count_substeps(task.step_seconds, _MAX_SUBSTEP_SECONDS)
    starts = zip(task.start[3::2], task.start_spread[3::2], strict=True)
    for mass, length, (start, spread) in zip(task.pole_mass, task.half_length, starts, strict=True):
        # θ̈ per unit of acceleration at the hinge, with the cart's recoil.
        gain = 0.75 / length * (task.cart_mass + poles_mass) / min_inertia
        damping_rate = gain * task.hinge_friction / mass / length
        frequency = sqrt(gain * (task.gravity + task.max_force / min_inertia))
        rate = damping_rate + 2 * frequency + (abs(start) + spread)
        count = maximum(count, -floor(-rate * task.step_seconds))
    return count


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
    # Only external forces accelerate the centre of mass, which lies near the cart.
    moments = mass * length / total_mass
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
