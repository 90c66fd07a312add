"""The harder plants. test_mujoco.py checks their steps."""

import gymnasium as gym
import numpy as np
import pytest
from helpers import JOINTED, JOINTED_SWING_UP, ROOT, THREE_POLES, assert_identical, sample_weights
from scipy.integrate import solve_ivp

import gx_cartpole as gx

MASSES, LENGTHS = np.array([0.2, 0.1, 0.15]), np.array([0.5, 0.4, 0.6])
CHAIN = {"pole_mass": MASSES, "half_length": LENGTHS, "force_floor": 0, "failure_angle": 1e6}


def compute_energy(state):
    """From each link's centre, with no use of the equations of motion."""
    angles, speeds = state[2::2], state[3::2]
    parts = LENGTHS * np.array([np.cos(angles), speeds * np.cos(angles), -speeds * np.sin(angles)])
    heights, horizontal, vertical = 2 * parts.cumsum(1) - parts
    squares = (state[1] + horizontal) ** 2 + vertical**2 + (LENGTHS * speeds) ** 2 / 3
    return state[1] ** 2 / 2 + MASSES @ (squares / 2 + 9.8 * heights)


def run_unforced(step_count, state, **keywords):
    env = gym.make(JOINTED, track_limit=1e3, **keywords)
    env.reset(options={"state": state})
    for _ in range(step_count):
        env.step(np.zeros(1))
    return env.unwrapped.state


def test_chain_conserves_energy_at_fourth_order():
    state, errors = np.array([0, 0.3, 1, 0, 2, -1, 1.5, 1]), []
    for count in (200, 400, 800):
        final = run_unforced(count, state, **CHAIN, step_seconds=1 / count)
        errors.append(abs(compute_energy(final) - compute_energy(state)))
    assert errors[0] < 1e-4
    assert np.log2(np.divide(errors[:-1], errors[1:])).min() > 3.7


@pytest.mark.parametrize("changes", [{"hinge_friction": 5.0}, {"gravity": 3000.0}])
def test_stiff_chain_matches_implicit_solver(changes):
    values = {"gravity": 9.8, "hinge_friction": 0.0} | changes
    plant = gx.physics.Plant(
        1.0, list(map(gx.physics.Pole, MASSES, LENGTHS, strict=True)), **values
    )
    state = np.array([0, 0, np.pi, 0, np.pi, 0.001, np.pi, 0])
    expected = solve_ivp(
        lambda _, y: gx.physics.compute_chain_derivatives(plant, y, 0.0),
        (0, 0.1),
        state,
        "Radau",
        rtol=1e-8,
        atol=1e-9,
    ).y[:, -1]
    np.testing.assert_allclose(
        run_unforced(5, state, **CHAIN | changes), expected, rtol=0, atol=2e-5
    )


@pytest.mark.parametrize("env_id", [THREE_POLES, JOINTED])
def test_observations_of_violent_policies_stay_in_space(env_id):
    rng = np.random.default_rng(0)
    for count in [1, 2, 3, 4] * 5:
        factors = 10 ** rng.uniform(-1, 1, 2 * count + 2)
        keywords = {"pole_mass": 0.1 * factors[:count], "half_length": 0.3 * factors[count:-2]}
        keywords |= {"cart_mass": factors[-2], "force_limit": 10 * factors[-1], "start_spread": 0.3}
        envs = gym.make_vec(env_id, 64, **keywords)
        observations, gains = envs.reset(seed=0)[0], rng.normal(size=(64, 2 + 2 * count))
        for _ in range(60):
            observations = envs.step(np.sign((observations * gains).sum(1))[:, None])[0]
            assert observations in envs.observation_space


def test_swing_up_matches_its_definition():
    policy = gx.load(ROOT / "agents" / "controllers" / f"{JOINTED_SWING_UP}.json")
    weights = policy.weights * (
        1 + sample_weights(policy.network, 40) * np.linspace(0, 0.3, 40)[:, None]
    )
    episodes = gx.collect_trajectories(JOINTED_SWING_UP, policy.network, weights, seeds=[1])
    states = episodes.states[:, 0]
    angles, speeds = states[..., 2::2], states[..., 3::2]
    assert abs(states[0, 0] - [0, 0, np.pi, 0, np.pi, 0]).max() <= 0.05
    links = np.stack([np.sin(angles), np.cos(angles), speeds / 8], -1).reshape(40, 501, -1)
    np.testing.assert_allclose(
        episodes.observations[:, 0], np.dstack([states[..., :2] / [2.4, 3], links]), atol=1e-14
    )
    rewards = ((1 + np.cos(angles)) / 2).mean(2) * (1 + 1 / (1 + 0.1 * (speeds**2).sum(2))) / 2
    rewards *= 1 - 0.1 * (states[..., 0] / 2.4) ** 2
    np.testing.assert_allclose(episodes.rewards[:, 0], rewards[:, 1:], atol=1e-14)
    expected = (np.cos(angles[:, -100:]) > 0.97).all((1, 2)) & ~episodes.terminated[:, 0]
    actual = [
        gx.verify(JOINTED_SWING_UP, policy.network.policy(x), seeds=[1]).solved for x in weights
    ]
    assert actual == expected.tolist() and 0 < sum(actual) < 40


def test_chain_that_whips_has_finite_fitness():
    network = gx.Linear(8)
    weights = sample_weights(network, 500, scale=100)
    assert np.isfinite(
        gx.evaluate(JOINTED_SWING_UP, network, weights, force_limit=200, track_limit=1e3)
    ).all()


def test_keywords_set_number_of_links(tmp_path):
    env = gym.make(JOINTED, half_length=[0.3, 0.4, 0.5], observation_noise=0.001)
    assert (env.observation_space.shape, env.unwrapped.pole_mass) == ((8,), (0.1,) * 3)
    gx.design_lqg(env).save(tmp_path / "policy.json")
    task = gx.load(tmp_path / "policy.json").task
    assert task == env.unwrapped.task
    assert set(task.given) == {"pole_mass", "half_length", "observation_noise"}
    assert_identical(gym.make(JOINTED, task=task).reset(seed=1), env.reset(seed=1))
    with pytest.raises(AttributeError, match="when the env is made"):
        env.unwrapped.half_length = [0.5, 0.5]
    env.unwrapped.half_length = 0.2
    assert env.unwrapped.half_length == (0.2,) * 3
    assert gx.linearize_dynamics(env, half_length=0.3, pole_mass=1)[0].shape == (8, 8)


@pytest.mark.parametrize(
    ("env_id", "keywords", "message"),
    [
        (THREE_POLES, {"half_length": [0.5, 0.1]}, "equally many entries"),
        (THREE_POLES, {"half_length": 0.5}, "a value for each of the 3 poles"),
        (JOINTED, {"half_length": [0.5] * 9}, "limit of 8"),
        (JOINTED, {"half_length": gx.Uniform(0.4, 0.5)}, "half_length has 2 entries"),
        (JOINTED, {"track_friction": 0.1}, "unexpected keyword argument 'track_friction'"),
        (JOINTED_SWING_UP, {"failure_angle": 1}, "unexpected keyword argument 'failure_angle'"),
    ],
)
def test_invalid_plant_is_refused(env_id, keywords, message):
    with pytest.raises(ValueError, match=message):
        gym.make(env_id, **keywords)


@pytest.mark.parametrize("agent", ["identify", "tuned"])
@pytest.mark.parametrize("env_id", [THREE_POLES, JOINTED])
def test_agent_solves_balancing_id(env_id, agent):
    assert gx.verify(env_id, gx.solve(env_id, agent, seed=1).policy)
