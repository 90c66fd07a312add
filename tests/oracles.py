"""Reference implementations that share no code with the package."""

import math

import numpy as np
from scipy.linalg import expm

ONE_POLE = {
    "cart_mass": 1.0,
    "pole_mass": [0.1],
    "half_length": [0.5],
    "gravity": 9.8,
    "track_friction": 0.0005,
    "hinge_friction": 2e-6,
}


def compute_derivatives(state, force, plant):
    """Solves the equations as one linear system in ẍ, each θ̈, and the normal force."""
    m, length = np.array(plant["pole_mass"]), np.array(plant["half_length"])
    mass, g = plant["cart_mass"] + m.sum(), plant["gravity"]
    sin, cos, angular_velocity = np.sin(state[2::2]), np.cos(state[2::2]), state[3::2]
    matrix, rhs = np.zeros((len(m) + 2, len(m) + 2)), np.zeros(len(m) + 2)
    matrix[0, :-1] = [mass, *(m * length * cos)]
    rhs[0] = force + m * length @ (angular_velocity**2 * sin)
    matrix[1:-1, 0], matrix[1:-1, 1:-1] = cos, np.diag(4 / 3 * length)
    rhs[1:-1] = g * sin - plant["hinge_friction"] * angular_velocity / (m * length)
    matrix[-1, 1:] = [*(m * length * sin), 1]
    rhs[-1] = mass * g - m * length @ (angular_velocity**2 * cos)
    normal = np.linalg.solve(matrix, rhs)[-1]
    if plant.get("friction_law") == "constant":
        rhs[0] -= math.copysign(plant["track_friction"], state[1] + 0.0)
    else:
        matrix[0, -1] = plant["track_friction"] * np.sign(normal) * np.sign(state[1])
    return np.column_stack([state[1::2], np.linalg.solve(matrix, rhs)[:-1]]).ravel(), normal


def step_state(state, force, plant):
    for _ in range(2):
        k1 = compute_derivatives(state, force, plant)[0]
        k2 = compute_derivatives(state + 0.005 * k1, force, plant)[0]
        k3 = compute_derivatives(state + 0.005 * k2, force, plant)[0]
        k4 = compute_derivatives(state + 0.01 * k3, force, plant)[0]
        state = state + 0.01 / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
    return state


def step_motor(force, command, time_constant, seconds):
    """The mean and the final force of a step, from the ODE of the force and of its integral."""
    matrix = [[-1 / time_constant, 0, 1 / time_constant], [1, 0, 0], [0, 0, 0]]
    final_force, impulse, _ = expm(seconds * np.array(matrix)) @ [force, 0, command]
    return impulse / seconds, final_force


def compute_energy_and_momentum(state, plant):
    speed = state[1]
    energy, momentum = plant["cart_mass"] * speed**2 / 2, plant["cart_mass"] * speed
    poles = zip(plant["pole_mass"], plant["half_length"], state[2::2], state[3::2], strict=True)
    for mass, length, angle, angular_velocity in poles:
        velocity_x = speed + length * angular_velocity * math.cos(angle)
        velocity_y = -length * angular_velocity * math.sin(angle)
        energy += (
            mass * (velocity_x**2 + velocity_y**2) / 2 + mass * length**2 * angular_velocity**2 / 6
        )
        energy += mass * plant["gravity"] * length * math.cos(angle)
        momentum += mass * velocity_x
    return np.array([energy, momentum])


ACTIVATIONS = {
    "tanh": np.tanh,
    "relu": lambda x: np.maximum(x, 0),
    "relu4": lambda x: np.clip(x, 0, 4),
    "linear": lambda x: x,
    "clip": lambda x: np.clip(x, -1, 1),
    "sigmoid49": lambda x: 1 / (1 + np.exp(-4.9 * x)),
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "softsign": lambda x: x / (1 + np.abs(x)),
    "leaky_relu": lambda x: np.where(x > 0, x, 0.01 * x),
    "elu": lambda x: np.where(x > 0, x, np.expm1(x)),
    "silu": lambda x: x / (1 + np.exp(-x)),
    "sign": lambda x: np.where(x > 0, 1.0, -1.0),
}


def compute_mlp_action(network, weights, observation):
    values, weights = observation, list(weights)
    for depth, size in enumerate(network.sizes[1:], 2):
        values = np.append(values, [1.0] * network.bias)
        sums = np.array([sum(weights.pop(0) * x for x in values) for _ in range(size)])
        if depth < len(network.sizes):
            values = ACTIVATIONS[network.activation](sums)
    total = sums + (np.dot(weights, observation) if network.skip else 0)
    return ACTIVATIONS[network.output_activation](total)


def compute_single_layer_actions(network, weights, observations):
    activate, values, actions = ACTIVATIONS[network.activation], np.zeros(network.n_units), []
    bias = [network.bias_input] if network.bias_input else []
    for observation in observations:
        if network.recurrent:
            for _ in range(network.passes):
                values = activate(weights.reshape(len(values), -1) @ [*observation, *values, *bias])
            output = values[-1]
        else:
            hidden, last = np.split(weights, [-network.n_units])
            output = activate(
                last @ activate(hidden.reshape(len(last), -1) @ [*observation, *bias])
            )
        actions.append(2 * output - 1 if "sigmoid" in network.activation else output)
    return np.array(actions)
