"""Keyword assignment, and CartPole-v1's attributes and reset options."""

import copy
import pickle

import gymnasium as gym
import numpy as np
import pytest
from helpers import ONE_POLE, assert_identical, load_controller

import gx_cartpole as gx

ENV_FACTORIES = {
    "single": lambda **keywords: gym.make(ONE_POLE, **keywords),
    "vector": lambda **keywords: gym.make_vec(ONE_POLE, 2, **keywords),
}


@pytest.fixture(params=ENV_FACTORIES)
def make_env(request):
    return ENV_FACTORIES[request.param]


def get_transitions(env):
    action = np.ones(env.action_space.shape)
    return [env.reset(seed=0), *(env.step(action) for _ in range(3))]


@pytest.mark.parametrize(
    "keywords",
    [
        {"gravity": 1.62},
        {"half_length": 2},
        {"start_spread": 0.1},
        {"force_limit": 50},
        {"hinge_friction": 10},
    ],
)
def test_assigned_keyword_persists_in_copies_and_specs(make_env, keywords):
    env, expected = make_env(), make_env(**keywords)
    old_json = env.spec.to_json()  # Wrappers cache the spec.
    for name, value in keywords.items():
        setattr(env.unwrapped, name, value)
    make_from_spec = gym.make if isinstance(env, gym.Env) else gym.make_vec
    assert env.spec.to_json() != old_json
    for actual in (
        env,
        copy.deepcopy(env),
        pickle.loads(pickle.dumps(env)),
        make_from_spec(env.spec),
    ):
        assert actual.observation_space == expected.observation_space
        assert_identical(get_transitions(actual), get_transitions(expected))
    assert gx.solve(env, max_evaluations=1) == gx.solve(expected, max_evaluations=1)


def test_assignment_applies_from_next_step():
    actual, expected = gym.make(ONE_POLE), gym.make(ONE_POLE, gravity=1.62)
    actual.reset(), expected.reset()
    actual.set_wrapper_attr("gravity", 1.62)
    assert_identical(actual.step(np.ones(1)), expected.step(np.ones(1)))


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("length", 2, "Did you mean 'half_length'"),
        ("force_mag", 2, "Did you mean 'force_limit'"),
        ("gravty", 2, "Did you mean 'gravity'"),
        ("tau", 0.01, "no assignable parameter 'tau'"),
        ("dtype", "float32", "when the env is made"),
        ("cart_mass", -1, "cart_mass must be above zero"),
    ],
)
def test_invalid_assignment_is_rejected(make_env, name, value, message):
    env = make_env()
    with pytest.raises((AttributeError, ValueError), match=message):
        setattr(env.unwrapped, name, value)
    assert_identical(get_transitions(env), get_transitions(make_env()))


def test_reset_takes_low_and_high():
    options = {"low": -0.1, "high": 0.02}
    native, sync = (gym.make_vec(ONE_POLE, 300, mode) for mode in (None, "sync"))
    assert_identical(native.reset(seed=1, options=options), sync.reset(seed=1, options=options))
    np.testing.assert_allclose(native.state.min(0), -0.1, atol=0.003)
    np.testing.assert_allclose(native.state.max(0), 0.02, atol=0.003)
    with pytest.raises(ValueError, match="high"):
        native.reset(options={"low": 0.1, "high": -0.1})


def test_assigned_np_random_repeats_resets(make_env):
    def reset_with_generator(seed):
        env = make_env(start_spread=0.05)
        env.np_random = np.random.default_rng(seed)
        return [env.reset()[0].tolist() for _ in range(2)]

    assert reset_with_generator(1) == reset_with_generator(1) != reset_with_generator(2)


def test_limits_do_not_scale_observations():
    keywords = {"track_limit": 10, "failure_angle": np.radians(90)}
    actual = get_transitions(gym.make(ONE_POLE, **keywords))
    assert_identical(actual, get_transitions(gym.make(ONE_POLE)))
    policy = load_controller(ONE_POLE)
    assert gx.verify(ONE_POLE, policy, **keywords) == gx.verify(ONE_POLE, policy)


def test_observation_scale_divides_state():
    env = gym.make(ONE_POLE, observation_scale=[1, 2, 4, 8])
    assert env.reset(options={"state": [0.1] * 4})[0].tolist() == [0.1, 0.05, 0.025, 0.0125]
