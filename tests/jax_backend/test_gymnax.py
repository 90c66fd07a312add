"""The JAX envs in gymnax's own wrappers, and in the libraries that its users have."""

import copy
import pickle

import numpy as np
import pytest
from helpers import DISCRETE, ONE_POLE, RANDOMIZED, SWING_UP
lazy import flax.serialization
lazy from gymnax import wrappers
lazy from gymnax.environments import environment

lazy from gx_cartpole.jax import make_env

pytestmark = pytest.mark.needs("gymnax")


def test_env_has_every_member_of_base_class(jax):
    env, params = make_env(DISCRETE)
    assert [x for x in dir(environment.Environment) if x[0] != "_" and not hasattr(env, x)] == []
    observation, state = env.reset(key := jax.random.key(0), params)
    np.testing.assert_allclose(env.observe(key, state, None, params), observation)
    space = env.state_space(params)
    assert space.contains(state) and space.contains(space.sample(key))
    assert not env.is_terminated(state, params) and env.discount(state, params) == 1
    _, state, _, terminated, _ = env.step_env(key, state.replace(theta=1.0), 0, params)
    assert terminated and env.is_terminal(state, params) and env.discount(state, params) == 0


@pytest.mark.parametrize("is_x64", [False, True])
def test_wrappers_run_in_scan(jax, is_x64):
    with jax.enable_x64(is_x64):
        env, params = make_env(DISCRETE)
        env = wrappers.FlattenObservationWrapper(wrappers.StickyActionWrapper(env, 0.1))
        env, key = wrappers.LogWrapper(env), jax.random.key(0)

        def step_env(state, key):
            _, state, reward, *_, info = env.step(key, state, 0, params)
            return state, (reward, info["returned_episode"], info["returned_episode_returns"])

        _, outputs = jax.lax.scan(step_env, env.reset(key, params)[1], jax.random.split(key, 30))
        rewards, has_ended, returns = map(np.asarray, outputs)
        assert env.observation_space(params).shape == (4,)
    last_step = has_ended.argmax()
    assert returns[last_step] == rewards[: last_step + 1].sum() == last_step > 3
    assert rewards.dtype == (np.float64 if is_x64 else np.float32)


@pytest.mark.parametrize("env_id", [DISCRETE, SWING_UP])
def test_gymnasium_wrappers_step(env_id):
    env, params = make_env(env_id)
    for wrapper in (
        wrappers.GymnaxToGymWrapper(env, params),
        wrappers.GymnaxToVectorGymWrapper(env, 3, params),
    ):
        wrapper.reset(seed=0), wrapper.action_space.seed(0)
        observation, *_ = wrapper.step(wrapper.action_space.sample())
        assert wrapper.observation_space.contains(np.asarray(observation))


def test_env_and_state_survive_pickle_and_flax(jax):
    env, params = make_env(ONE_POLE, max_episode_steps=7, **RANDOMIZED)
    _, state = env.reset(key := jax.random.key(0), params)
    expected = jax.tree.leaves(env.step(key, state, 0.5, params))
    template = env.reset(jax.random.key(1))[1], params
    restored = flax.serialization.from_bytes(template, flax.serialization.to_bytes((state, params)))
    for copied_env, copied_state, copied_params in (
        pickle.loads(pickle.dumps((env, state, params))),
        (copy.deepcopy(env), *restored),
    ):
        assert copied_env.default_params.max_steps_in_episode == 7
        actual = jax.tree.leaves(copied_env.step(key, copied_state, 0.5, copied_params))
        np.testing.assert_equal([*map(np.asarray, actual)], [*map(np.asarray, expected)])
