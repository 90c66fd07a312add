"""The horizon and the criterion of a swing-up are durations."""

import gymnasium as gym
import numpy as np
import pytest
from helpers import JOINTED_SWING_UP, SWING_UP, load_controller

import gx_cartpole as gx


def count_steps(env):
    env.reset(seed=0)
    action = np.zeros(env.action_space.shape)
    return next(i for i in range(1, 10**5) if np.any(env.step(action)[2:4]))


@pytest.mark.parametrize("make_env", [gym.make, gym.make_vec])
@pytest.mark.parametrize(
    ("env_id", "keywords", "expected"),
    [
        (JOINTED_SWING_UP, {}, 500),
        (JOINTED_SWING_UP, {"step_seconds": 0.005}, 2000),
        (JOINTED_SWING_UP, {"step_seconds": 0.005, "max_episode_steps": 2000}, 2000),
        (JOINTED_SWING_UP, {"step_seconds": 0.005, "max_episode_steps": 700}, 700),
        (JOINTED_SWING_UP, {"episode_seconds": 3}, 150),
        (SWING_UP, {"step_seconds": 0.01}, 600),
    ],
)
def test_horizon_is_a_duration(make_env, env_id, keywords, expected):
    env = make_env(env_id, **keywords)
    assert count_steps(env) == expected
    episode = gx.collect_trajectories(env, lambda _: np.zeros(1))
    assert episode.step_counts == expected


def test_policy_brings_horizon_of_its_period():
    policy = gx.Linear(8).policy(np.zeros(8)).attach_env(JOINTED_SWING_UP, step_seconds=0.01)
    for env in (JOINTED_SWING_UP, gym.make(JOINTED_SWING_UP), gym.make_vec(JOINTED_SWING_UP)):
        assert gx.collect_trajectories(env, policy).step_counts == 1000


@pytest.mark.parametrize("step_seconds", [0.001, 0.02])
def test_criterion_needs_two_seconds_upright(step_seconds):
    keywords = {"start": [0, 0, 0.02, 0, 0.02, 0], "start_spread": 0, "step_seconds": step_seconds}
    idle = gx.Linear(8).policy(np.zeros(8))
    assert not gx.verify(JOINTED_SWING_UP, idle, **keywords)
    # Without gravity, the links turn at a constant rate, and are upright within 0.2456 rad.
    for seconds, expected in ((1.9, False), (2.1, True)):
        start = [0, 0, *[0.2456 + 0.01 * (10 - seconds), -0.01] * 2]
        keywords |= {"start": start, "gravity": 0}
        assert gx.verify(JOINTED_SWING_UP, idle, **keywords).solved is expected


def test_swing_up_loss_is_similar_at_half_the_period():
    policy, scenarios = load_controller(SWING_UP), gx.scenarios.validation(42)
    default, halved = (
        gx.verify(SWING_UP, policy, scenarios=scenarios, step_seconds=x) for x in (0.02, 0.01)
    )
    assert halved.mean_steps > 580 and halved.success_rate > 0.5
    assert halved.mean_loss == pytest.approx(default.mean_loss, abs=0.3)


def test_diverged_chain_earns_no_more_than_any_step():
    generator, envs = np.random.default_rng(0), gym.make_vec(JOINTED_SWING_UP, 256)
    states = generator.uniform(-1, 1, (256, 6)) * [1, 1, 3, 1000, 3, 1000]
    states[0] = 0, 0, 0, 500 / 3, 1, -500
    envs.reset(options={"state": states})
    _, rewards, terminated, _, _ = envs.step(np.zeros((256, 1)))
    assert terminated[0] and rewards[0] == 0
    assert ((rewards >= 0) & (rewards <= 1)).all()
