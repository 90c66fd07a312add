import warnings

import gymnasium as gym
import numpy as np
import pytest
from helpers import ONE_POLE, RANDOMIZED, SWING_UP, assert_identical
lazy import stable_baselines3 as sb3
lazy from stable_baselines3.common.env_checker import check_env
lazy from stable_baselines3.common.evaluation import evaluate_policy
lazy from stable_baselines3.common.vec_env import DummyVecEnv, VecMonitor, VecNormalize

import gx_cartpole as gx
lazy from gx_cartpole.envs.sb3 import Sb3VecEnv

pytestmark = pytest.mark.needs("stable_baselines3")


def make_native_and_dummy(env_id, n, **keywords):
    return Sb3VecEnv(env_id, n, **keywords), DummyVecEnv([lambda: gym.make(env_id, **keywords)] * n)


def test_env_passes_sb3_check_env(env_id):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        check_env(gym.make(env_id, render_mode="rgb_array"), skip_render_check=False)


def test_step_matches_dummy_vec_env(env_id):
    keywords = {} if env_id == SWING_UP else {"start_spread": 0.03, "max_episode_steps": 12}
    envs = make_native_and_dummy(env_id, 5, render_mode="rgb_array", **keywords)
    state = np.full(envs[0].env.state.shape[1], 0.01)
    for env in envs:
        env.seed(3)
        env.set_options([{}, {"state": state}, {}, {}, {"state": -state}])
    assert_identical(*(env.reset() for env in envs))
    envs[0].action_space.seed(0)
    ended_count = 0
    for _ in range(400):
        actions = np.array([envs[0].action_space.sample() for _ in range(5)])
        actual, expected = (env.step(actions) for env in envs)
        assert_identical(actual, expected)
        assert envs[0].reset_infos == envs[1].reset_infos
        ended_count += actual[2].sum()
    assert ended_count >= 5
    assert_identical(*(env.get_images() for env in envs))
    assert_identical(*(env.get_attr("state", [1, 2]) for env in envs))


def test_training_matches_dummy_vec_env(env_id):
    def train(env):
        env = VecNormalize(VecMonitor(env))
        model = sb3.PPO("MlpPolicy", env, n_steps=32, n_epochs=2, seed=0).learn(256)
        return model.policy.parameters_to_vector(), evaluate_policy(model, env, 4)

    assert_identical(*map(train, make_native_and_dummy(env_id, 4, max_episode_steps=50)))


@pytest.mark.parametrize(
    "assign", [setattr, lambda env, name, value: env.set_attr(name, value)], ids=["set", "set_attr"]
)
def test_keyword_assignment_takes_effect(assign):
    actual, expected = Sb3VecEnv(ONE_POLE, 2), Sb3VecEnv(ONE_POLE, 2, half_length=2)
    assign(actual, "half_length", 2)
    assert_identical(actual.reset(), expected.reset())
    assert_identical(actual.step(np.ones((2, 1))), expected.step(np.ones((2, 1))))
    assert gym.make(actual.get_attr("spec")[1]).unwrapped.half_length == (2.0,)
    with pytest.raises(AttributeError, match="half_length"):
        assign(actual, "length", 2)


def test_get_attr_matches_dummy_vec_env():
    envs = make_native_and_dummy(ONE_POLE, 2, start_spread=0.05, max_episode_steps=50)
    for env in envs:
        env.seed(5)
        env.reset()
    assert envs[0].get_attr("np_random_seed") == [5, 6]
    for name in ("np_random_seed", "spec", "observation_space"):
        assert envs[0].get_attr(name) == envs[1].get_attr(name)
    assert_identical(*([rng.random() for rng in env.get_attr("np_random")] for env in envs))


def test_keywords_per_env_match_dummy_vec_env():
    envs = make_native_and_dummy(ONE_POLE, 4, **RANDOMIZED)
    for env in envs:
        env.seed(1)
        env.env_method("set_wrapper_attr", "cart_mass", 3.0, indices=[0, -1])
    envs[0].set_attr("gravity", gx.Uniform(1, 2), 1)
    envs[1].envs[1].unwrapped.gravity = gx.Uniform(1, 2)
    assert_identical(*(env.reset() for env in envs))
    for actions in np.random.default_rng(0).uniform(-1, 1, (100, 4, 1)):
        assert_identical(*(env.step(actions) for env in envs))
        assert envs[0].reset_infos == envs[1].reset_infos
    assert envs[0].get_attr("cart_mass") == envs[1].get_attr("cart_mass")
    assert envs[0].env_method("get_wrapper_attr", "cart_mass", indices=3) == [3.0]
    with pytest.raises(ValueError, match="cannot reset"):
        envs[0].env_method("reset")


def test_saved_model_loads_on_other_plants(tmp_path):
    path = tmp_path / "model.zip"
    sb3.PPO("MlpPolicy", Sb3VecEnv("TriplePole-v0"), policy_kwargs={"net_arch": []}).save(path)
    for keywords in ({"cart_mass": 0.5}, {"impulses": [(5, 0.5)]}):
        assert sb3.PPO.load(path, env := Sb3VecEnv("TriplePole-v0", **keywords)).get_env() is env
    env = Sb3VecEnv("TriplePole-v0", cart_mass=0.05)
    model = sb3.PPO.load(path, env, custom_objects={"observation_space": env.observation_space})
    assert model.predict(env.reset())[0].shape == (1, 1)
