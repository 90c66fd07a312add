import copy
import gc
import pickle

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import AutoresetMode
from helpers import ONE_POLE, assert_identical

import gx_cartpole as gx


@pytest.mark.parametrize(
    "keywords",
    [
        {"start_spread": np.full(4, 0.05)},
        {"start_spread": [np.float32(0.05)] * 4, "gravity": np.int64(3)},
        {"observation_scale": range(1, 5), "render_force": np.False_},
        {"dtype": np.float32},
        {"dtype": np.dtype("float32")},
        {"cart_mass": gx.Uniform(np.float32(1), 2), "impulses": [(np.int64(0), np.float32(0.1))]},
    ],
)
def test_spec_survives_json(keywords):
    vector_env = gym.make_vec(ONE_POLE, 2, autoreset_mode=AutoresetMode.SAME_STEP, **keywords)
    for env, make_env in ((gym.make(ONE_POLE, **keywords), gym.make), (vector_env, gym.make_vec)):
        remade = make_env(EnvSpec.from_json(env.spec.to_json()))
        assert remade.unwrapped.task == env.unwrapped.task
        assert_identical(remade.reset(seed=0), env.reset(seed=0))


def test_cached_specs_follow_assignment_after_gc_freeze():
    env = gym.wrappers.RecordEpisodeStatistics(gym.make(ONE_POLE))
    assert "gravity" not in env.spec.kwargs
    gc.freeze()
    try:
        env.unwrapped.gravity = 3.0
    finally:
        gc.unfreeze()
    assert env.spec.kwargs["gravity"] == env.env.spec.kwargs["gravity"] == 3
    assert gym.make(env.spec).spec == env.spec


@pytest.mark.parametrize(
    "duplicate",
    [
        copy.deepcopy,
        lambda env: pickle.loads(pickle.dumps(env)),
        lambda env: copy.copy(env.unwrapped),
        lambda env: gym.make(env.spec),
        lambda env: gym.make_vec(env.spec, 2),
    ],
)
def test_spec_follows_only_its_own_env(duplicate):
    env = gym.make(ONE_POLE, gravity=1.0)
    assert env.spec.kwargs["gravity"] == 1
    other = duplicate(env)
    env.unwrapped.cart_mass, other.unwrapped.gravity = 2.0, 3.0
    assert env.spec.kwargs == {"task": ONE_POLE, "gravity": 1, "cart_mass": 2}
    assert other.spec.kwargs["gravity"] == 3 and "cart_mass" not in other.spec.kwargs


def test_copy_of_spec_can_be_edited():
    env = gym.make(ONE_POLE)
    env.unwrapped.gravity = 2.0
    spec = copy.deepcopy(env.spec)
    spec.kwargs["gravity"] = 5.0
    assert (gym.make(spec).unwrapped.gravity, env.spec.kwargs["gravity"]) == (5, 2)


def test_assigned_arguments_reach_spec_or_are_rejected():
    env, envs = gym.make(ONE_POLE).unwrapped, gym.make_vec(ONE_POLE, 2)
    envs.max_episode_steps = 7
    assert gym.make_vec(envs.spec).max_episode_steps == 7
    for target in (env, envs):
        target.render_mode, target.render_force = "rgb_array", False
        assert target.spec.kwargs.items() >= {("render_mode", "rgb_array"), ("render_force", False)}
    for target, name, value in [
        (env, "max_episode_steps", 7),
        (env, "state_in_info", True),
        (envs, "autoreset_mode", AutoresetMode.SAME_STEP),
        (envs, "num_envs", 3),
    ]:
        with pytest.raises(AttributeError, match=name):
            setattr(target, name, value)
