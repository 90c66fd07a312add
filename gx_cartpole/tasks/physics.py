"""Uniform rods hinged on a cart: the equations of motion, and two integrators.

Track friction follows Florian (2007), or is Wieland's constant force. docs/tasks.md states the
equations. A state is x, ẋ, θ₁, θ̇₁, θ₂, θ̇₂, … in SI units, with θ = 0 upright.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from ..math import Number, Numbers, branch_if_any, floor, fma, maximum, sign, sin_cos, where
from .cart_scene import list_cart_state_names, make_cart_quantities, make_cart_scene
from .chain import compute_chain_derivatives

__all__ = [
    "Plant", "Pole", "compute_chain_derivatives", "compute_derivatives", "count_substeps",
    "list_cart_state_names", "make_cart_quantities", "make_cart_scene", "step_euler",
    "step_runge_kutta",
]  # fmt: skip


class Pole(NamedTuple):
    """A uniform rod, with its `mass` in kilograms and its `half_length` in metres."""

    mass: Number
    half_length: Number


class Plant(NamedTuple):
    """A cart with poles. Any number may be a task's field or a state entry.

    Attributes:
        cart_mass: The cart's mass in kilograms.
        poles: The poles, in the order of the state.
        gravity: The acceleration of gravity in m/s².
        track_friction: The coefficient of the track's dry friction.
        hinge_friction: The viscous friction of each hinge in N m s.
        has_constant_friction: Whether `track_friction` is a force in newtons instead.
    """

    cart_mass: Number
    poles: Sequence[Pole]
    gravity: Number
    track_friction: Number = 0.0
    hinge_friction: Number = 0.0
    has_constant_friction: bool = False


class _CartEquation(NamedTuple):
    """The cart's equations with each θ̈ eliminated.

    inertia·ẍ = net_force − friction·N, where N = normal_force + normal_force_slope·ẍ.
    """

    inertia: Number
    net_force: Number
    normal_force: Number
    normal_force_slope: Number


def _add_pole_terms(
    cart: _CartEquation,
    pole: Pole,
    angular_velocity: Number,
    sin: Number,
    cos: Number,
    gravity_term: Number,
) -> _CartEquation:
    effective_mass = 0.75 * pole.mass
    centrifugal = pole.mass * pole.half_length * angular_velocity * angular_velocity
    horizontal_mass, vertical_mass = effective_mass * cos, effective_mass * sin
    return _CartEquation(
        inertia=fma(-horizontal_mass, cos, cart.inertia),
        net_force=fma(centrifugal, sin, fma(-horizontal_mass, gravity_term, cart.net_force)),
        normal_force=fma(-centrifugal, cos, fma(-vertical_mass, gravity_term, cart.normal_force)),
        normal_force_slope=fma(horizontal_mass, sin, cart.normal_force_slope),
    )


def _solve_cart_acceleration(cart: _CartEquation, friction: Number) -> Number:
    """`friction` is the friction coefficient, with the sign of the cart's velocity."""
    # The normal force has the sign that it would have without friction.
    scaled_normal_force = fma(
        cart.normal_force_slope, cart.net_force, cart.normal_force * cart.inertia
    )
    is_negative = scaled_normal_force < 0
    (friction,) = branch_if_any(
        is_negative, lambda: [where(is_negative, -friction, friction)], [friction]
    )
    numerator = fma(-friction, cart.normal_force, cart.net_force)
    denominator = fma(friction, cart.normal_force_slope, cart.inertia)
    return numerator / denominator


def compute_derivatives(plant: Plant, state: Numbers, force: Number) -> list[Number]:
    """Return the time derivative of each entry of `state`, for poles side by side.

    This is a formula.

    Args:
        plant: The masses, the lengths and the friction.
        state: x, ẋ, and then each pole's θ and θ̇.
        force: The force on the cart in newtons.
    """
    mass = sum((pole.mass for pole in plant.poles), plant.cart_mass)
    cart = _CartEquation(mass, force, mass * plant.gravity, 0.0)
    pole_terms = []
    for pole, angle, angular_velocity in zip(plant.poles, state[2::2], state[3::2], strict=True):
        sin, cos = sin_cos(angle)
        damping = plant.hinge_friction / (pole.mass * pole.half_length)
        gravity_term = fma(-damping, angular_velocity, plant.gravity * sin)
        cart = _add_pole_terms(cart, pole, angular_velocity, sin, cos, gravity_term)
        angular_gain = 0.75 / pole.half_length
        pole_terms.append((angular_velocity, angular_gain * gravity_term, angular_gain * cos))
    if plant.has_constant_friction:
        friction = where(state[1] < 0, -plant.track_friction, plant.track_friction)
        acceleration = (cart.net_force - friction) / cart.inertia
    else:
        acceleration = _solve_cart_acceleration(cart, sign(state[1], plant.track_friction))
    result = [state[1], acceleration]
    for angular_velocity, free_acceleration, coupling in pole_terms:
        result += [angular_velocity, fma(-coupling, acceleration, free_acceleration)]
    return result


def count_substeps(seconds: Number, max_substep_seconds: Number) -> Number:
    """Return the fewest equal substeps into which `seconds` divides. This is a formula."""
    # The tolerance keeps a rounding error, also of float32, from adding a substep.
    return maximum(-floor(1e-4 - seconds / max_substep_seconds), 1.0)


def step_euler(state: Numbers, derivatives: Numbers, seconds: Number) -> list[Number]:
    """Return `state` after an explicit Euler step of `seconds` along its `derivatives`."""
    return [
        fma(seconds, derivative, value)
        for value, derivative in zip(state, derivatives, strict=True)
    ]


def step_runge_kutta(
    get_derivatives: Callable[[Numbers], Numbers], state: Numbers, seconds: Number
) -> list[Number]:
    """Return `state` after one classical fourth-order Runge-Kutta step. This is a formula.

    Args:
        get_derivatives: A formula from a state to its time derivative.
        state: The state before the step.
        seconds: The length of the step.
    """
    k1 = get_derivatives(state)
    k2 = get_derivatives(step_euler(state, k1, seconds / 2))
    k3 = get_derivatives(step_euler(state, k2, seconds / 2))
    k4 = get_derivatives(step_euler(state, k3, seconds))
    partial_sum = [fma(2.0, c, fma(2.0, b, a)) for a, b, c in zip(k1, k2, k3, strict=True)]
    return step_euler(step_euler(state, partial_sum, seconds / 6), k4, seconds / 6)
