import gymnasium as gym
import numpy as np
import pytest
from helpers import ONE_POLE, SWING_UP, TWO_POLES_NO_VELOCITY
from scipy.linalg import expm

import gx_cartpole as gx


def compute_continuous_model(cart_mass, pole_mass, half_length, gravity, hinge_friction):
    """[[A, B], [0, 0]] from the mass matrix of the small-angle equations."""
    m, length, size = np.array(pole_mass), np.array(half_length), 2 + 2 * len(pole_mass)
    inertia = np.diag([cart_mass + m.sum(), *(4 / 3 * m * length**2)])
    inertia[0, 1:] = inertia[1:, 0] = m * length
    forces = np.zeros((len(m) + 1, size + 1))
    forces[0, -1] = 1
    forces[1:, 2:size:2] = np.diag(m * length * gravity)
    forces[1:, 3:size:2] = -hinge_friction * np.eye(len(m))
    model = np.zeros((size + 1, size + 1))
    model[0:size:2, 1:size:2], model[1:size:2] = (
        np.eye(len(m) + 1),
        np.linalg.solve(inertia, forces),
    )
    return model


@pytest.mark.parametrize(
    ("env_id", "keywords"),
    [
        (ONE_POLE, {}),
        (ONE_POLE, {"cart_mass": gx.Uniform(1, 3), "hinge_friction": 0.01, "force_limit": 3}),
        (TWO_POLES_NO_VELOCITY, {}),
    ],
)
def test_balancing_matches_exact_discretization(env_id, keywords):
    task = gym.make(env_id, **keywords).unwrapped.task.definition
    names = ("cart_mass", "pole_mass", "half_length", "gravity", "hinge_friction")
    expected = expm(0.02 * compute_continuous_model(*(getattr(task, x) for x in names)))[:-1]
    a, b = gx.linearize_dynamics(env_id, **keywords)
    assert b.shape == (len(a), 1)
    np.testing.assert_allclose(np.hstack([a, b]), expected, rtol=1e-4, atol=1e-8)


def test_model_predicts_env_step():
    env = gym.make(ONE_POLE, track_friction=0)
    a, b = gx.linearize_dynamics(env)
    env.reset(options={"state": (state := np.array([1, -2, 1, 3]) * 1e-4)})
    env.step(np.array([0.01]))
    np.testing.assert_allclose(env.unwrapped.state, a @ state + b @ [0.1], rtol=1e-6)


def test_swing_up_is_euler_step_of_mean_plant():
    model = compute_continuous_model(1.0, [0.1075], [0.52], 9.81, 0)
    model[:, 1] -= 0.0375 * model[:, -1]
    expected = (np.eye(5) + 0.02 * model)[:-1]
    np.testing.assert_allclose(np.hstack(gx.linearize_dynamics(SWING_UP)), expected, atol=1e-12)


def test_action_delay_is_rejected():
    with pytest.raises(ValueError, match="action_delay=0"):
        gx.linearize_dynamics(ONE_POLE, action_delay=2)
