import math

import gymnasium as gym
import numpy as np
import oracles
import pytest
from genoxide.problems.control import CartPole, DoublePole
from helpers import ONE_POLE, TWO_POLES

NO_LIMITS = {"failure_angle": 1e9, "track_limit": 1e9}
NO_FRICTION = {"track_friction": 0.0, "hinge_friction": 0.0}
PLANTS = {
    ONE_POLE: oracles.ONE_POLE,
    TWO_POLES: oracles.ONE_POLE | {"pole_mass": [0.1, 0.01], "half_length": [0.5, 0.05]},
}


def step_from_state(env, state, action):
    env.reset(options={"state": state})
    env.step(np.array([action]))
    return env.unwrapped.state


@pytest.mark.parametrize(("env_id", "peer"), [(ONE_POLE, CartPole()), (TWO_POLES, DoublePole())])
def test_step_matches_genoxide(env_id, peer):
    rng, env, comparison_count = np.random.default_rng(0), gym.make(env_id), 0
    for _ in range(200):
        actions = rng.uniform(-1.2, 1.2, 100) * rng.choice([1, 0.3, 0.003, 0], 100)
        remaining = iter(actions)

        def policy(_, action, remaining=remaining):
            action[0] = next(remaining)

        env.reset()
        state = env.unwrapped.state
        for action, expected in zip(actions, peer.episode(policy, 100), strict=False):
            actual = step_from_state(env, state, action)
            np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-12)
            state, comparison_count = expected, comparison_count + 1
    assert comparison_count > 1000


@pytest.mark.parametrize("env_id", PLANTS)
def test_step_matches_oracle_for_random_plants(env_id):
    rng, pole_count, negative_normal_force_count = (
        np.random.default_rng(1),
        len(PLANTS[env_id]["pole_mass"]),
        0,
    )
    for _ in range(200):
        plant = {
            "cart_mass": rng.uniform(0.2, 3),
            "pole_mass": rng.uniform(0.05, 1, pole_count).tolist(),
            "half_length": rng.uniform(0.2, 1, pole_count).tolist(),
            "gravity": rng.uniform(0, 20),
            "track_friction": rng.uniform(0, 0.3),
            "hinge_friction": rng.uniform(0, 0.01),
        }
        limit, floor, action = rng.uniform(5, 30), rng.uniform(0, 5), rng.uniform(-1, 1)
        env = gym.make(env_id, **plant, **NO_LIMITS, force_limit=limit, force_floor=floor)
        state = rng.uniform(-1, 1, 2 + 2 * pole_count) * [2, 3, *[100, 12] * pole_count]
        force = math.copysign(max(abs(action) * limit, floor), action)
        negative_normal_force_count += oracles.compute_derivatives(state, force, plant)[1] < 0
        expected = oracles.step_state(state, force, plant)
        actual = step_from_state(env, state, action)
        np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-11)
    assert negative_normal_force_count > 10


def measure_drift(env_id, state, time_scale, steps):
    """The largest change of energy and momentum. Slowing time is the same as a shorter step."""
    plant = PLANTS[env_id] | NO_FRICTION | {"gravity": 9.8 / time_scale**2}
    env = gym.make(env_id, **plant, **NO_LIMITS, force_floor=0)
    state = np.array(state) / np.tile([1, time_scale], len(state) // 2)
    env.reset(options={"state": state})
    first, max_drift = oracles.compute_energy_and_momentum(state, plant), np.zeros(2)
    for _ in range(steps * time_scale):
        env.step(np.zeros(1))
        change = oracles.compute_energy_and_momentum(env.unwrapped.state, plant) - first
        max_drift = np.maximum(max_drift, np.abs(change) * [time_scale**2, time_scale])
    return max_drift, env.unwrapped.state * np.tile([1, time_scale], len(state) // 2)


@pytest.mark.parametrize(
    ("env_id", "state"), [(ONE_POLE, [0, 0.3, 1, 2]), (TWO_POLES, [0, 0.3, 1, 2, 2.5, -1])]
)
def test_integrator_conserves_energy_at_fourth_order(env_id, state):
    assert measure_drift(env_id, state, 1, 250)[0].max() < 1e-5
    coarse, fine, exact = (
        measure_drift(env_id, state, time_scale, 50)[1] for time_scale in (2, 4, 32)
    )
    order = np.log2(np.abs(coarse - exact).max() / np.abs(fine - exact).max())
    assert order == pytest.approx(4, abs=0.3)


@pytest.mark.parametrize("action", [0.0, -0.0, 1e-9, -1e-9])
def test_force_floor_applies_to_small_actions(action):
    env, start = gym.make(ONE_POLE), [0, 0, 0.01, 0]
    floor = -1 / 256 if action < 0 else 1 / 256
    expected = step_from_state(env, start, floor).tolist()
    assert step_from_state(env, start, action).tolist() == expected
