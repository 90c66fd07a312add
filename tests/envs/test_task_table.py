"""Keywords that differ between the envs of a vector env. `SyncVectorEnv` is the oracle."""

import copy

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode
from helpers import (
    ONE_POLE,
    RANDOMIZED,
    TWO_POLES,
    assert_identical,
    assert_same_steps,
    make_native_and_sync,
)

import gx_cartpole as gx


@pytest.mark.parametrize("mode", AutoresetMode)
def test_randomized_step_matches_sync_vector_env(mode):
    native, sync = make_native_and_sync(ONE_POLE, 19, mode, max_episode_steps=20, **RANDOMIZED)
    assert_identical(native.reset(seed=5), sync.reset(seed=5))
    assert assert_same_steps(native, sync, 200).min() > 0


def test_info_has_a_column_per_pole():
    native, sync = make_native_and_sync(TWO_POLES, 3, half_length=[gx.Uniform(0.4, 0.6), 0.05])
    assert_identical(actual := native.reset(seed=1), sync.reset(seed=1))
    assert actual[1]["parameters"]["half_length"][:, 1].tolist() == [0.05] * 3


CHOICES = {
    "cart_mass": [1.0, 0.4, gx.Uniform(0.5, 2)],
    "half_length": [0.5, 0.002, gx.Normal(0.5, 0.1)],
    "observation_noise": [0.0, 0.01, (0.0, 0.0, 0.1, 0.0)],
    "force_noise": [0.0, 1.0],
    "action_delay": [0, 1, 3, gx.Uniform(0, 2)],
    "motor_time_constant": [0.0, 0.03],
    "impulses": [(), ((3, 0.1), (11, -0.1))],
    "start_spread": [0.0, 0.02],
    "observation_scale": [1.0, 2.0],
}


@pytest.mark.parametrize(
    "seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 6))]
)
def test_set_attr_matches_sync_vector_env(seed):
    rng, n = np.random.default_rng(seed), 18
    native, sync = make_native_and_sync(ONE_POLE, n, list(AutoresetMode)[seed % 3])
    assert_identical(native.reset(seed=seed), sync.reset(seed=seed))
    for name in rng.choice(list(CHOICES), 14).tolist():
        indices = rng.integers(len(CHOICES[name]), size=rng.choice([1, n]))
        values = [CHOICES[name][index] for index in np.resize(indices, n)]
        native.set_attr(name, values), sync.set_attr(name, values)
        assert native.get_attr(name) == sync.get_attr(name)
        assert_same_steps(native, sync, 9)
    assert_identical(native.call("state"), sync.call("state"))
    assert_same_steps(copy.deepcopy(native), sync, 30)


def test_numeric_columns_match_sync_vector_env():
    rng = np.random.default_rng(0)
    native, sync = make_native_and_sync(ONE_POLE, 18, cart_mass=gx.Uniform(1, 2), force_noise=0.1)
    assert_identical(native.reset(seed=1), sync.reset(seed=1))
    for name, values in [
        ("half_length", 10 ** rng.uniform(-3, 0, 18)),  # These need different substep counts.
        ("cart_mass", rng.uniform(0.5, 2, 18)),
        ("force_limit", np.linspace(2, 20, 18)),
        ("half_length", rng.uniform(0.3, 1, 18)),
        ("force_floor", np.linspace(1, 3, 18)),  # The highest is above another env's limit.
        ("gravity", rng.uniform(5, 9, 18)),
    ]:
        native.set_attr(name, values), sync.set_attr(name, values.tolist())
        assert_same_steps(native, sync, 25)
        assert [x.keywords for x in native.get_attr("task")] == [
            x.keywords for x in sync.get_attr("task")
        ]
        assert all(
            x.high[3] <= native.single_observation_space.high[3]
            for x in sync.get_attr("observation_space")
        )


def test_set_attr_applies_each_value():
    envs, masses = gym.make_vec(ONE_POLE, 3, render_mode="rgb_array"), np.array([0.01, 1, 5])
    envs.set_attr("cart_mass", masses)
    envs.set_attr("half_length", [0.5, 0.7, 0.9])
    envs.reset()
    observations = envs.step(np.ones((3, 1)))[0]
    assert observations in envs.observation_space
    for spec, observation, frame in zip(
        envs.call("spec"), observations, envs.render(), strict=True
    ):
        single = gym.make(spec)
        single.reset()
        assert_identical(single.step(np.ones(1))[0], observation)
        assert_identical(single.render(), frame)
    assert [task.cart_mass for task in envs.get_attr("task")] == masses.tolist()


@pytest.mark.parametrize(
    ("name", "values", "message"),
    [
        ("cart_mass", [2, -1], "above zero"),
        ("cart_mass", [1, 2, 3], "each of the 2 envs, not 3"),
        ("half_length", [1, 1e-9], "too stiff"),
        ("length", [1, 2], "Did you mean 'half_length'"),
        ("reward_function", [None, lambda state, action: 1], "^reward_function must be the same"),
    ],
)
def test_invalid_set_attr_changes_nothing(name, values, message):
    native, sync = make_native_and_sync(ONE_POLE, 2)
    native.reset(), sync.reset()
    with pytest.raises((ValueError, AttributeError), match=message):
        native.set_attr(name, values)
    assert_same_steps(native, sync, 30)


def test_differing_keyword_has_no_common_value():
    envs = gym.make_vec(ONE_POLE, 2)
    envs.set_attr("gravity", [1, 2])
    assert envs.cart_mass == 1
    for call in (lambda: envs.gravity, lambda: gx.solve(envs)):
        with pytest.raises(ValueError, match="get_attr"):
            call()
    envs.set_attr("gravity", np.full(2, 3.0))
    assert envs.task.gravity == envs.spec.kwargs["gravity"] == 3


def test_generator_continues_after_resets():
    native, sync = make_native_and_sync(ONE_POLE, 3, start_spread=0.05)
    native.reset(seed=2), sync.reset(seed=2)
    for _ in range(2):
        assert_same_steps(native, sync, 100)
        assert_identical(*([x.random() for x in e.get_attr("np_random")] for e in (native, sync)))
