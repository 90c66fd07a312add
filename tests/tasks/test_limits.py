"""Observation bounds and substep counts, over seeded random plants."""

import gymnasium as gym
import numpy as np
import oracles
import pytest
from helpers import ONE_POLE, TWO_POLES
from scipy.integrate import solve_ivp


def sample_keywords(rng, pole_count):
    def sample_factor(size=None):
        return 10 ** rng.uniform(-1, 1, size)

    return {
        "cart_mass": sample_factor(),
        "pole_mass": (0.1 * sample_factor(pole_count)).tolist(),
        "half_length": (0.3 * sample_factor(pole_count)).tolist(),
        "gravity": 9.8 * sample_factor(),
        "hinge_friction": 1e-4 * sample_factor() ** 2,
        "force_limit": 10 * sample_factor(),
        "track_limit": 2.4 * sample_factor(),
        "failure_angle": rng.choice([0.2, 0.6, 1.5, 100]),
        "start_spread": 0.05,
    }


@pytest.mark.parametrize(("env_id", "pole_count"), [(ONE_POLE, 1), (TWO_POLES, 2)])
def test_observation_space_contains_random_rollouts(env_id, pole_count):
    rng = np.random.default_rng(0)
    for _ in range(40):
        envs = gym.make_vec(env_id, 32, **sample_keywords(rng, pole_count))
        observations, _ = envs.reset(seed=0)
        offsets = rng.uniform(-1, 1, 32)
        for _ in range(300):
            # Balancing about a tilt accelerates the cart for the whole track.
            actions = np.sign(offsets + observations[:, 2:4] @ [2, 1])
            observations = envs.step(actions[:, None])[0]
            assert observations in envs.observation_space


def test_discretize_observation_separates_states():
    env = gym.wrappers.DiscretizeObservation(gym.make(ONE_POLE), 11)
    env.reset(seed=0), env.action_space.seed(0)
    states = set()
    for _ in range(3000):
        state, _, terminated, _, _ = env.step(env.action_space.sample())
        states.add(int(state))
        if terminated:
            env.reset()
    assert len(states) > 15


@pytest.mark.parametrize(
    "keywords",
    [
        {"gravity": 0, "hinge_friction": 0.01},
        {"half_length": [0.5, 0.001], "hinge_friction": 1e-6},
        {"gravity": 2000},
    ],
)
def test_stiff_plant_matches_implicit_solver(keywords):
    plant = oracles.ONE_POLE | {"pole_mass": [0.1, 0.01], "half_length": [0.5, 0.05]}
    plant |= {"track_friction": 0} | keywords
    state = np.array([0, 0, np.pi, 0, np.pi, 0.001])
    env = gym.make(TWO_POLES, **plant, force_floor=0, failure_angle=100)
    env.reset(options={"state": state})
    for _ in range(18):
        env.step(np.zeros(1))
    expected = solve_ivp(
        lambda _, y: oracles.compute_derivatives(y, 0, plant)[0],
        (0, 0.36),
        state,
        "Radau",
        rtol=1e-8,
        atol=1e-9,
    ).y[:, -1]
    np.testing.assert_allclose(env.unwrapped.state, expected, rtol=0, atol=2e-5)


def test_too_stiff_plant_is_rejected():
    with pytest.raises(ValueError, match=r"too stiff.*hinge_friction=100"):
        gym.make(TWO_POLES, hinge_friction=100)
