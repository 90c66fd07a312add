"""Keywords that are drawn for each episode."""

import json
import math

import gymnasium as gym
import numpy as np
import oracles
import pytest
from gymnasium.envs.registration import EnvSpec
from gymnasium.utils.env_checker import check_env
from helpers import ONE_POLE, TWO_POLES, assert_identical, load_controller
from scipy import stats

import gx_cartpole as gx
from gx_cartpole.math import compute_normal_quantile

PLANT = {
    "cart_mass": gx.Uniform(0.5, 2),
    "pole_mass": gx.Normal(0.1, 0.05),
    "half_length": gx.Uniform(0.3, 1),
    "gravity": gx.Normal(9.8, 1),
    "track_friction": gx.Uniform(0, 0.01),
    "hinge_friction": gx.Uniform(0, 1e-4),
    "force_limit": gx.Uniform(8, 12),
    "force_floor": gx.Uniform(0, 0.1),
    "track_limit": gx.Uniform(2, 3),
    "failure_angle": gx.Uniform(0.2, 0.4),
}


def draw_parameters(count, env_id=ONE_POLE, **keywords):
    return gym.make_vec(env_id, count, **keywords).reset(seed=0)[1]["parameters"]


def test_normal_quantile_matches_scipy():
    x = np.concatenate([np.linspace(-0.999, 0.999, 2000), 1 - np.geomspace(1e-5, 1e-3, 50)])
    expected = stats.norm.ppf((1 + x * 0.999999998) / 2)
    np.testing.assert_allclose(compute_normal_quantile(x), expected, rtol=1e-5)
    assert 5.99 < compute_normal_quantile(1.0) == -compute_normal_quantile(-1.0) < 6


@pytest.mark.parametrize(
    ("name", "distribution", "expected"),
    [
        ("cart_mass", gx.Uniform(0.5, 2), stats.uniform(0.5, 1.5)),
        ("gravity", gx.Normal(9.8, 0.5), stats.norm(9.8, 0.5)),
        ("cart_mass", gx.Normal(1, 2), stats.truncnorm(-0.475, 6, 1, 2)),
        ("half_length", gx.Normal(1, 1, 0.5, 3), stats.truncnorm(-0.5, 2, 1, 1)),
        ("track_friction", gx.Normal(0, 0.01), stats.halfnorm(0, 0.01)),
    ],
)
def test_draws_follow_distribution(name, distribution, expected):
    values = draw_parameters(4000, **{name: distribution})[name]
    assert stats.kstest(values, expected.cdf).pvalue > 0.001
    assert expected.support()[0] <= values.min() < values.max() <= expected.support()[1]


def test_draws_are_independent_of_other_keywords():
    together = draw_parameters(2000, **PLANT, start_spread=0.01)
    alone = draw_parameters(2000, cart_mass=PLANT["cart_mass"])
    assert_identical(together["cart_mass"], alone["cart_mass"])
    correlations = np.corrcoef([together[name] for name in PLANT]) - np.eye(len(PLANT))
    assert np.abs(correlations).max() < 0.1


@pytest.mark.parametrize("seed", range(5))
def test_step_matches_oracle_with_drawn_plant(seed):
    env = gym.make(ONE_POLE, **PLANT).unwrapped
    drawn = env.reset(seed=seed)[1]["parameters"]
    plant = drawn | {name: [drawn[name]] for name in ("pole_mass", "half_length")}
    expected = oracles.step_state(env.state, 0.5 * drawn["force_limit"], plant)
    env.step(np.array([0.5]))
    np.testing.assert_allclose(env.state, expected, atol=1e-12)


@pytest.mark.parametrize(
    ("env_id", "keywords"),
    [
        (ONE_POLE, PLANT),
        # These need from 2 to about 20 substeps, which differ between the lanes.
        (ONE_POLE, {"hinge_friction": gx.Uniform(0, 30)}),
        (TWO_POLES, {"half_length": [0.5, gx.Uniform(0.001, 0.02)]}),
    ],
)
def test_episode_equals_that_of_reported_plant(env_id, keywords):
    policy = load_controller(env_id)
    actual = gx.collect_trajectories(env_id, policy, max_steps=40, seeds=range(20), **keywords)
    env = gym.make(env_id, **keywords)
    for seed in range(20):
        drawn = env.reset(seed=seed)[1]["parameters"]
        assert_identical({name: x[seed] for name, x in actual.parameters.items()}, drawn)
        expected = gx.collect_trajectories(env_id, policy, max_steps=40, **drawn)
        assert_identical(actual.states[0, seed], expected.states[0, 0])


def test_observations_stay_in_space():
    keywords = PLANT | {"cart_mass": gx.Normal(0.3, 1), "force_noise": 5, "observation_noise": 1}
    envs = gym.make_vec(ONE_POLE, 500, **keywords)
    envs.reset(seed=0)
    for step in range(60):
        observations = envs.step(np.full((500, 1), 1.0 if step % 20 < 15 else -1.0))[0]
        assert observations in envs.observation_space


def test_env_passes_check_env_and_survives_json():
    env = gym.make(ONE_POLE, render_mode="rgb_array", observation_noise=0.01, **PLANT)
    check_env(env.unwrapped, skip_render_check=True)
    restored = gym.make(EnvSpec.from_json(env.spec.to_json()))
    assert_identical(restored.reset(seed=3), env.reset(seed=3))
    assert_identical(restored.render(), env.render())


def test_policy_file_keeps_distributions(tmp_path):
    keywords = {"half_length": [gx.Normal(0.5, 0.1, low=0.2), 0.05], "action_delay": 1}
    task = gym.make(TWO_POLES, **keywords).unwrapped.task
    controller = load_controller(TWO_POLES)
    gx.Policy(controller.network, controller.weights, task).save(tmp_path / "policy.json")
    stored = json.loads((tmp_path / "policy.json").read_text())["env"]
    normal = {"distribution": "normal", "mean": 0.5, "std": 0.1, "low": 0.2, "high": None}
    assert stored["half_length"] == [normal, 0.05] and "force_noise" not in stored
    assert gx.load(tmp_path / "policy.json").task == task


@pytest.mark.parametrize(
    ("make_keywords", "message"),
    [
        (lambda: {"cart_mass": gx.Uniform(-1, 2)}, r"cart_mass must be from 0 .*Uniform\(-1, 2\)"),
        (lambda: {"cart_mass": gx.Uniform(0, 2)}, "above zero.*can be drawn from"),
        (lambda: {"cart_mass": gx.Normal(-1, 2)}, "the mean of cart_mass"),
        (lambda: {"cart_mass": gx.Uniform(2, 1)}, "high must be from 2"),
        (lambda: {"cart_mass": gx.Normal(1, -1)}, "std must be from 0"),
        (lambda: {"cart_mass": gx.Normal(1, math.nan)}, "finite"),
        (lambda: {"failure_angle": gx.Normal(0.2, 0.1)}, "must lie within.*set a low"),
        (lambda: {"force_limit": gx.Uniform(1, 9), "force_floor": gx.Uniform(0, 2)}, "force_floor"),
        (lambda: {"half_length": gx.Uniform(1e-7, 1)}, "too stiff.*set a low"),
        (lambda: {"cart_mass": {"distribution": "beta"}}, "unknown distribution"),
        (lambda: {"action_delay": gx.Normal(2, 1)}, "action_delay must be an integer"),
        (lambda: {"action_delay": gx.Uniform(0, 2.5)}, "each end of action_delay"),
        (lambda: {"action_delay": 1000}, "limit of 128"),
        (lambda: {"observation_noise": [0.1, 0.1]}, r"shape \(4,\)"),
        (lambda: {"force_noise": -1}, "force_noise must be from 0"),
    ],
)
def test_impossible_keyword_is_rejected(make_keywords, message):
    with pytest.raises(ValueError, match=message):
        gym.make(ONE_POLE, **make_keywords())
