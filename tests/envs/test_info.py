"""The keys of `info` never change, as TorchRL's GymWrapper and Minari's DataCollector require."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode
from helpers import (
    ONE_POLE,
    SWING_UP,
    TWO_POLES,
    assert_identical,
    assert_same_steps,
    make_native_and_sync,
)
lazy from stable_baselines3.common.vec_env import DummyVecEnv

import gx_cartpole as gx
lazy from gx_cartpole.envs.sb3 import Sb3VecEnv

DRAWN_LENGTH = {"half_length": [gx.Uniform(0.4, 0.6), 0.05]}
CASES = [(ONE_POLE, {}), (TWO_POLES, DRAWN_LENGTH), (SWING_UP, {})]


def get_structure(info):
    if isinstance(info, dict):
        return {k: get_structure(x) for k, x in info.items() if "final_" not in k}
    return type(info), np.shape(info), np.asarray(info).dtype


def assert_constant_structure(env):
    expected, end_count = get_structure(env.reset(seed=0)[1]), 0
    env.action_space.seed(0)
    while end_count < 2:
        _, _, terminated, truncated, info = env.step(env.action_space.sample())
        assert get_structure(info) == expected
        if np.any(terminated | truncated):
            end_count += 1
            if isinstance(env, gym.Env):
                assert get_structure(env.reset()[1]) == expected


def test_info_has_constant_structure(env_id):
    assert_constant_structure(gym.make(env_id))
    assert_constant_structure(gym.make_vec(env_id, 3))


@pytest.mark.parametrize(("env_id", "keywords"), CASES)
def test_info_with_state_matches_sync_vector_env(env_id, keywords):
    keywords = keywords | {"state_in_info": True}
    assert_constant_structure(gym.make(env_id, **keywords))
    for mode in AutoresetMode:
        native, sync = make_native_and_sync(env_id, 3, mode, **keywords)
        assert_identical(native.reset(seed=1), sync.reset(seed=1))
        assert assert_same_steps(native, sync, 310).sum() > 0
        if mode is not AutoresetMode.DISABLED:
            assert_constant_structure(native)


@pytest.mark.needs("stable_baselines3")
@pytest.mark.parametrize(("env_id", "keywords"), CASES)
def test_info_with_state_matches_dummy_vec_env(env_id, keywords):
    keywords = keywords | {"state_in_info": True}
    envs = Sb3VecEnv(env_id, 2, **keywords), DummyVecEnv([lambda: gym.make(env_id, **keywords)] * 2)
    for env in envs:
        env.seed(0)
        env.reset()
    for actions in np.random.default_rng(0).uniform(-1, 1, (310, 2, 1)):
        assert_identical(*([env.step(actions), env.reset_infos] for env in envs))


def test_state_in_info_is_unscaled_and_without_noise():
    noisy = gym.make(ONE_POLE, observation_noise=0.1, state_in_info=True)
    exact = gym.make(ONE_POLE, observation_scale=1)
    assert_identical(noisy.reset(seed=0)[1], {"state": exact.reset()[0]})
    assert_identical(noisy.step(np.ones(1))[4], {"state": exact.step(np.ones(1))[0]})


def test_results_are_placeholders_until_last_step():
    env = gym.make(SWING_UP)
    infos = [env.reset(options={"scenario": 5})[1], *(env.step(np.zeros(1))[4] for _ in range(300))]
    placeholders = {"scenario": 5, "loss": np.inf, "rms_force": np.inf, "is_success": False}
    assert infos[:-1] == [placeholders] * 300
    assert infos[-1]["scenario"] == 5 and 0 < infos[-1]["loss"] < 5
