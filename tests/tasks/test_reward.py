import math

import gymnasium as gym
import numpy as np
import pytest
from helpers import (
    ONE_POLE,
    assert_identical,
    assert_same_steps,
    compute_effort_reward,
    load_controller,
    make_native_and_sync,
    run_episode,
    sample_weights,
)

import gx_cartpole as gx

WEIGHT = 1.0


def compute_varied_reward(state, action):
    x, _, theta, theta_dot = state
    is_near = (abs(x) < 0.01) & ~(theta > 0.1) | (state.x_dot >= 0.5)
    smooth = (
        np.cos(theta) + gx.math.exp(-(x**2)) / 3 - gx.math.sqrt(1 + action**2) + theta_dot % 0.3
    )
    quadratic = np.array(state) @ np.diag([1, 2, 3, 4]) @ state
    return gx.math.where(is_near, smooth, -gx.math.tanh(quadratic)) + is_near - state[-1] // 1


def test_reward_is_function_of_next_state_and_clipped_action():
    env, rng = gym.make(ONE_POLE, reward_function=compute_varied_reward), np.random.default_rng(0)
    env.reset()
    state_class = type("State", (tuple,), {"x_dot": property(lambda self: self[1])})
    for action in rng.uniform(-1.5, 1.5, (200, 1)):
        _, reward, terminated, _, _ = env.step(action)
        expected = compute_varied_reward(state_class(env.unwrapped.state), action.clip(-1, 1)[0])
        assert reward == pytest.approx(expected, abs=1e-12)
        if terminated:
            env.reset()


def test_interfaces_give_same_bits():
    keywords, network = {"reward_function": compute_effort_reward}, gx.Mlp([4, 3, 1])
    weights = sample_weights(network, 21)
    expected = [run_episode(ONE_POLE, network.policy(x), 200, **keywords)[0] for x in weights]
    assert gx.evaluate(ONE_POLE, network, weights, max_steps=200, **keywords).tolist() == expected
    native, sync = make_native_and_sync(ONE_POLE, 3, **keywords)
    assert_identical(native.reset(), sync.reset())
    assert_same_steps(native, sync, 60)


def test_edit_takes_effect_and_env_keeps_its_function(monkeypatch):
    def compute_reward(state, action):
        return WEIGHT

    policies, env = [load_controller(ONE_POLE)], gym.make(ONE_POLE, reward_function=compute_reward)
    monkeypatch.setitem(globals(), "WEIGHT", 2.5)
    assert gx.evaluate(ONE_POLE, policies, max_steps=10, reward_function=compute_reward) == 25
    assert gx.evaluate(env, policies, max_steps=10) == 10
    compute_reward.__code__ = (lambda state, action: abs(action) < 2).__code__
    assert gx.evaluate(ONE_POLE, policies, max_steps=7, reward_function=compute_reward) == 7


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda s, a: math.cos(s.theta), r"math.cos\(s.theta\).*use gx.math, not math"),
        (lambda s, a: 1 if s.x > 0 else 0, "cannot use if.*where"),
        (lambda s, a: max(s.x, a), r"max\(s.x, a\).*maximum"),
        (lambda s, a: np.arctan(s.x), "cannot use np.arctan; it can use: arctan2, cos"),
        (lambda s, a: abs(s.x) ** 1.5, "exponent.*sqrt, exp and log"),
        (lambda s, a: 2**s.x, "exponent"),
        (lambda s, a: s.x ^ 2, r"power with \*\*"),
        (lambda s, a: a[0], "without an index"),
        (lambda s, a: round(a), "gx.math.floor"),
        (lambda s, a: s.angle, "'angle'.*x, x_dot, theta, theta_dot"),
        (lambda s, a: None, "one number, not None"),
        (lambda s: 1, "takes the state .* and the action"),
        (lambda s, a: np.random.default_rng().random(), "differs between two calls"),
        ("effort", "must be a function"),
    ],
)
def test_unsupported_function_is_rejected(function, message):
    with pytest.raises(ValueError, match=message):
        gym.make(ONE_POLE, reward_function=function)
