"""The equations of motion of rigid links that are jointed end to end on a cart.

docs/tasks.md states them. Each angle is measured from the vertical, not from the link below.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from ..math import Number, Numbers, fma, sin_cos
lazy from .physics import Plant, Pole


class Chain(NamedTuple):
    """The constants of the equations. A link's terms include the later links' mass at its tip."""

    total_mass: Number
    gravity: Number
    lengths: Numbers  # from each link's joint to the next
    moments: Numbers  # each link's first moment about its joint
    inertias: Numbers  # each link's second moment about its joint
    hinge_frictions: Numbers


def compute_link_moments(links: Sequence[Pole]) -> list[Number]:
    """Return each link's first moment about its joint, with the later links' mass at its tip."""
    return [
        link.half_length * sum((2 * x.mass for x in links[index + 1 :]), link.mass)
        for index, link in enumerate(links)
    ]


def _solve_symmetric(matrix: list[list[Number]], vector: list[Number]) -> list[Number]:
    """Solve by elimination. `matrix` is the lower triangle of a positive definite one."""
    matrix, vector, reciprocals = [list(row) for row in matrix], list(vector), []
    for pivot in range(len(vector)):
        reciprocals.append(1.0 / matrix[pivot][pivot])
        for row in range(pivot + 1, len(vector)):
            factor = -matrix[row][pivot] * reciprocals[pivot]
            vector[row] = fma(factor, vector[pivot], vector[row])
            for column in range(pivot + 1, row + 1):
                matrix[row][column] = fma(factor, matrix[column][pivot], matrix[row][column])
    for pivot in reversed(range(len(vector))):
        for row in range(pivot + 1, len(vector)):
            vector[pivot] = fma(-matrix[row][pivot], vector[row], vector[pivot])
        vector[pivot] = vector[pivot] * reciprocals[pivot]
    return vector


def compute_chain_derivatives(plant: Plant, state: Numbers, force: Number) -> list[Number]:
    """Return the time derivative of each entry of `state`, for poles that form a chain.

    This is a formula. The track has no friction, and `hinge_friction` acts on each joint's
    relative velocity.

    Args:
        plant: The cart, and as its `poles` the links from the cart outwards.
        state: x, ẋ, and then each link's θ and θ̇.
        force: The force on the cart in newtons.
    """
    links, moments = plant.poles, compute_link_moments(plant.poles)
    pairs = zip(links, moments, strict=True)
    chain = Chain(
        total_mass=sum((link.mass for link in links), plant.cart_mass),
        gravity=plant.gravity,
        lengths=[2 * link.half_length for link in links],
        moments=moments,
        inertias=[
            x.half_length * (2 * moment - 2 / 3 * x.mass * x.half_length) for x, moment in pairs
        ],
        hinge_frictions=[plant.hinge_friction] * len(links),
    )
    return compute_link_derivatives(chain, state, force)


def compute_link_derivatives(
    chain: Chain,
    state: Numbers,
    force: Number,
    constrain_cart: Callable[[Number, Number], Number] | None = None,
) -> list[Number]:
    """Return the time derivative of each entry of `state`. This is a formula.

    `constrain_cart` takes the cart's acceleration and its change per newton, and returns the
    acceleration that a further force on the cart brings about.
    """
    moments, speeds = chain.moments, state[3::2]
    sines, cosines = zip(*map(sin_cos, state[2::2]), strict=True)
    squares = [speed * speed for speed in speeds]
    inverse_mass = 1.0 / chain.total_mass
    # The cart's equation is ẍ = free_acceleration − Σ recoils[i] θ̈ᵢ.
    for moment, sin, square in zip(moments, sines, squares, strict=True):
        force = fma(moment * sin, square, force)
    free_acceleration = force * inverse_mass
    couplings = [moment * cos for moment, cos in zip(moments, cosines, strict=True)]
    recoils = [coupling * inverse_mass for coupling in couplings]

    matrix: list[list[Number]] = []
    torques: list[Number] = []
    for i, inertia in enumerate(chain.inertias):
        friction = chain.hinge_frictions[i] * (speeds[i] - speeds[i - 1] if i else speeds[i])
        torque = fma(chain.gravity * moments[i], sines[i], -friction)
        torques.append(fma(-couplings[i], free_acceleration, torque))
        matrix.append([])
        for j in range(i):
            product = chain.lengths[j] * moments[i]
            cos = fma(cosines[i], cosines[j], sines[i] * sines[j])
            sin_term = product * fma(sines[i], cosines[j], -cosines[i] * sines[j])
            matrix[i].append(fma(-couplings[i], recoils[j], product * cos))
            torques[i] = fma(-sin_term, squares[j], torques[i])
            torques[j] = fma(
                sin_term, squares[i], torques[j] + friction if j == i - 1 else torques[j]
            )
        matrix[i].append(fma(-couplings[i], recoils[i], inertia))

    def solve_accelerations(cart: Number, torques: list[Number]) -> tuple[Number, list[Number]]:
        links = _solve_symmetric(matrix, torques)
        for recoil, link in zip(recoils, links, strict=True):
            cart = fma(-recoil, link, cart)
        return cart, links

    cart, links = solve_accelerations(free_acceleration, torques)
    if constrain_cart:
        mobility, responses = solve_accelerations(inverse_mass, [-x for x in recoils])
        free_cart, cart = cart, constrain_cart(cart, mobility)
        further_force = (cart - free_cart) / mobility
        links = [fma(further_force, *pair) for pair in zip(responses, links, strict=True)]
    return [state[1], cart, *(x for pair in zip(speeds, links, strict=True) for x in pair)]
