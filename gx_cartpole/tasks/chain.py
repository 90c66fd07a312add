"""The equations of motion of uniform rods that are jointed end to end on a cart.

docs/tasks.md states them. Each angle is measured from the vertical, not from the link below.
"""

from collections.abc import Sequence

from ..math import Number, Numbers, fma, sin_cos
lazy from .physics import Plant, Pole


def compute_link_moments(links: Sequence[Pole]) -> list[Number]:
    """Return each link's first moment about its joint, with the later links' mass at its tip."""
    return [
        link.half_length * sum((2 * x.mass for x in links[index + 1 :]), link.mass)
        for index, link in enumerate(links)
    ]


def _solve_symmetric(matrix: list[list[Number]], vector: list[Number]) -> list[Number]:
    """Eliminate in place. `matrix` is the lower triangle of a positive definite one."""
    reciprocals = []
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
    links, speeds = plant.poles, state[3::2]
    moments = compute_link_moments(links)
    sines, cosines = zip(*map(sin_cos, state[2::2]), strict=True)
    squares = [speed * speed for speed in speeds]
    inverse_mass = 1.0 / sum((link.mass for link in links), plant.cart_mass)
    # The cart's equation is ẍ = free_acceleration − Σ recoils[i] θ̈ᵢ.
    for moment, sin, square in zip(moments, sines, squares, strict=True):
        force = fma(moment * sin, square, force)
    free_acceleration = force * inverse_mass
    couplings = [moment * cos for moment, cos in zip(moments, cosines, strict=True)]
    recoils = [coupling * inverse_mass for coupling in couplings]

    matrix: list[list[Number]] = []
    torques: list[Number] = []
    for i, link in enumerate(links):
        friction = plant.hinge_friction * (speeds[i] - speeds[i - 1] if i else speeds[i])
        torque = fma(plant.gravity * moments[i], sines[i], -friction)
        torques.append(fma(-couplings[i], free_acceleration, torque))
        matrix.append([])
        for j in range(i):
            product = 2 * links[j].half_length * moments[i]
            cos = fma(cosines[i], cosines[j], sines[i] * sines[j])
            sin_term = product * fma(sines[i], cosines[j], -cosines[i] * sines[j])
            matrix[i].append(fma(-couplings[i], recoils[j], product * cos))
            torques[i] = fma(-sin_term, squares[j], torques[i])
            torques[j] = fma(
                sin_term, squares[i], torques[j] + friction if j == i - 1 else torques[j]
            )
        inertia = link.half_length * (2 * moments[i] - 2 / 3 * link.mass * link.half_length)
        matrix[i].append(fma(-couplings[i], recoils[i], inertia))

    result = [state[1], free_acceleration]
    for speed, recoil, x in zip(speeds, recoils, _solve_symmetric(matrix, torques), strict=True):
        result[1] = fma(-recoil, x, result[1])
        result += [speed, x]
    return result
