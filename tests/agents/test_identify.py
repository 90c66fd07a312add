from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pytest
from helpers import GOMEZ, ONE_POLE, TWO_POLES, TWO_POLES_NO_VELOCITY, OpaqueEnv

import gx_cartpole as gx
from gx_cartpole.agents.identify import Identify


@pytest.mark.parametrize("env_id", GOMEZ)
@pytest.mark.parametrize("is_changed", [False, True])
def test_identify_solves_within_five_episodes(env_id, is_changed):
    one_pole = {"cart_mass": 1.6, "pole_mass": 0.3, "half_length": 0.8}
    two_poles = {"cart_mass": 0.8, "pole_mass": [0.2, 0.03], "half_length": [0.7, 0.1]}
    keywords = two_poles if "Double" in env_id else one_pole
    env = gym.make(env_id, **(keywords if is_changed else {}))
    results = gx.study(env, "identify", range(20_000, 20_010)).results
    assert all(gx.verify(env, result.policy).solved for result in results)
    assert np.mean([result.evaluations for result in results]) <= 5


def test_identify_generalizes():
    result = gx.solve(TWO_POLES_NO_VELOCITY, "identify", seed=20_000)
    assert gx.verify(TWO_POLES_NO_VELOCITY, result.policy).generalization > 300


def test_identify_uses_only_reset_and_step():
    result, env = gx.solve(TWO_POLES, "identify", seed=1), OpaqueEnv(gym.make(TWO_POLES))
    policies = []

    def submit_policy(policy, should_verify):
        policies.append(policy)
        if len(policies) == result.evaluations:
            raise StopIteration

    with pytest.raises(StopIteration):
        Identify(6, 1).train(SimpleNamespace(make_env=lambda: env, submit_policy=submit_policy))
    assert policies[-1] == result.policy
    assert env.reset_count == result.evaluations


def test_identify_keeps_delayed_actions_in_its_state():
    study = gx.study("GomezCartPole-v0", "identify", range(1, 6), action_delay=3)
    assert all(study.results) and study.get_value("history") == 3


@pytest.mark.slow
def test_identify_solves_under_observation_noise():
    study = gx.study(ONE_POLE, "identify", range(20_000, 20_004), observation_noise=0.01)
    assert [result.reason for result in study.results] == ["solved"] * 4
    assert max(result.evaluations for result in study.results) <= 10


@pytest.mark.slow
def test_identify_solves_under_observation_noise_with_short_steps():
    keywords = {"observation_noise": 0.01, "step_seconds": 0.002, "max_evaluations": 10}
    assert all(gx.study(ONE_POLE, "identify", range(20_000, 20_002), **keywords).results)


def test_identify_does_not_select_by_uncounted_fitness():
    generations = []
    settings = {"observation_noise": 0.01, "history": 0, "linear_range": 0.02, "max_evaluations": 6}
    result = gx.solve(ONE_POLE, "identify", seed=1000, callback=generations.append, **settings)
    assert result.policy == generations[-1].best
    assert generations[0].best_fitness > generations[-1].best_fitness
