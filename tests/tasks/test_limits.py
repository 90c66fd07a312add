"""Observation bounds and substep counts, over seeded random plants."""

import gymnasium as gym
import numpy as np
import oracles
import pytest
from helpers import ONE_POLE, TWO_POLES
from scipy.integrate import solve_ivp

import gx_cartpole as gx
from gx_cartpole.tasks.observation_bounds import _separate_impulses
from gx_cartpole.tasks.registry import TASKS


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


PLANT_KEYWORDS = (
    *("cart_mass", "pole_mass", "half_length", "pole_length", "gravity", "force_limit"),
    *("track_friction", "hinge_friction", "viscosity", "dry_friction", "motor_gain"),
)
PERTURBATIONS = {
    "observation_noise": 0.01,
    "observation_resolution": 0.01,
    "force_noise": 0.2,
    "action_delay": 2,
    "observation_delay": 2,
    "motor_time_constant": 0.05,
}


def list_similar_plants(env_id):
    """Return the extremes of what docs/tasks.md calls similar."""
    defaults = gym.make(env_id).unwrapped.task.keywords

    def scale_keyword(name, factor):
        return np.multiply(defaults[name], factor).tolist()

    names = [x for x in PLANT_KEYWORDS if isinstance(defaults.get(x), float | tuple)]
    plants = [{name: scale_keyword(name, factor)} for name in names for factor in (0.5, 2)]
    interval = round(1 / defaults["step_seconds"])
    ranges = {"impulses": [(5 + i * interval, 0.5) for i in range(3)]}
    for name in [*names, *defaults.keys() & {"track_limit", "failure_angle"}]:
        entries = [gx.Uniform(0.9 * x, 1.1 * x) if x else 0.0 for x in np.ravel(defaults[name])]
        ranges[name] = entries if np.ndim(defaults[name]) else entries[0]
    spread = {"start_spread": 0.05} if "start_spread" in defaults else {}
    return [x | spread | PERTURBATIONS for x in (*plants, ranges)]


@pytest.mark.parametrize("env_id", TASKS)
def test_similar_plants_have_equal_spaces(env_id):
    expected = gym.make(env_id).observation_space
    spaces = [(x, gym.make(env_id, **x).observation_space) for x in list_similar_plants(env_id)]
    assert [(x, space.high) for x, space in spaces if space != expected] == []


@pytest.mark.parametrize("env_id", ["TriplePole-v0", "JointedPole-v0", "JointedSwingUp-v0"])
def test_space_of_another_rod_count_is_the_same_for_all_plants(env_id):
    rods = {"pole_mass": [0.1] * 4, "half_length": [0.5, 0.4, 0.3, 0.2]}
    expected = gym.make(env_id, **rods).observation_space
    assert gym.make(env_id, **rods, cart_mass=0.1, force_noise=3).observation_space == expected


@pytest.mark.parametrize(
    ("env_id", "pole_count"),
    [(ONE_POLE, 1), (TWO_POLES, 2), ("TriplePole-v0", 3), ("JointedPole-v0", 2)],
)
def test_unrounded_bounds_contain_rollouts_with_impulses(env_id, pole_count):
    """The rounding of a space to powers of two could hide an error in its derivation."""
    rng = np.random.default_rng(0)
    for _ in range(30):
        keywords = sample_keywords(rng, pole_count)
        step_indices = np.arange(rng.integers(1, 3)) * rng.integers(1, 6) + rng.integers(8)
        impulses = [(i, 10 ** rng.uniform(-1, 0.5)) for i in step_indices]
        envs = gym.make_vec(env_id, 256, **keywords, impulses=impulses)
        task = envs.unwrapped.task
        definition = _separate_impulses(task, task.definition)
        bounds = definition.compute_observation_bounds(np.zeros(2 + 2 * pole_count))
        envs.reset(seed=0)
        actions, switch_rates = np.ones(256), 10 ** rng.uniform(-1.5, 0, 256)
        for _ in range(100):
            actions = np.where(rng.random(256) < switch_rates, -actions, actions)
            assert (np.abs(envs.step(actions[:, None])[0]) <= bounds).all(), keywords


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
