"""Each field of `params` changes what a JAX env does."""

import gymnasium as gym
import numpy as np
import pytest
from helpers import ONE_POLE, SWING_UP
lazy import gymnax

lazy from gx_cartpole.jax import make_env

pytestmark = pytest.mark.needs("jax")


def test_each_field_of_params_changes_outcome(jax):
    env, params = make_env(ONE_POLE, start_spread=0.01, max_episode_steps=40)

    @jax.jit
    def run_episode(params):
        def step_env(state, action):
            observation, state, _, *flags, _ = env.step(jax.random.key(1), state, action, params)
            return state, (observation, flags)

        actions = np.concatenate([[0.0], np.random.default_rng(0).uniform(-1, 1, 99)])
        return jax.lax.scan(step_env, env.reset(jax.random.key(0), params)[1], actions)[1]

    expected = jax.tree.leaves(run_episode(params))
    for name, value in params.get_fields().items():
        factor = {"track_limit": 1e-3, "hinge_friction": 1e3}.get(name, 0.5)
        other = (
            3 if name == "max_steps_in_episode" else jax.tree.map(lambda x, k=factor: k * x, value)
        )
        actual = jax.tree.leaves(run_episode(params.replace(**{name: other})))
        assert not all(map(np.array_equal, actual, expected, strict=True)), name


def test_observation_space_follows_params():
    env, params = make_env(ONE_POLE)
    expected = gym.make(ONE_POLE, observation_scale=[0.01] * 4).observation_space.high
    actual = env.observation_space(params.replace(observation_scale=(0.01,) * 4)).high
    np.testing.assert_allclose(actual, expected, rtol=1e-6)


@pytest.mark.needs("gymnax")
def test_spaces_work_under_jit(jax):
    assert gymnax.environments.spaces
    env, params = make_env(ONE_POLE, max_episode_steps=9)

    @jax.jit
    def check_spaces(key, params):
        observation, state = env.reset(key, params)
        space = env.state_space(params)
        inside = [space.contains(x) for x in (state, space.sample(key), state.replace(time=10))]
        return [*inside, env.observation_space(params).contains(observation)]

    assert check_spaces(jax.random.key(0), params) == [True, True, False, True]


def test_horizon_is_fixed_by_make_env():
    for env in (SWING_UP, gym.make_vec(SWING_UP, 2)):
        params = make_env(env, step_seconds=0.01)[1]
        assert params.max_steps_in_episode == 600
    with pytest.raises(ValueError, match="step_seconds"):
        params.replace(step_seconds=0.02)
