"""Each argument of an env changes what it does."""

import gymnasium as gym
import numpy as np
import pytest
from helpers import ONE_POLE, SWING_UP, run_python

import gx_cartpole as gx
lazy from gx_cartpole.envs.sb3 import Sb3VecEnv

ARGUMENTS = {
    "max_episode_steps": 2,
    "render_mode": None,
    "render_force": False,
    "state_in_info": True,
}


def record_outcome(env, seed=0, **options):
    is_gymnasium = isinstance(env, gym.Env | gym.vector.VectorEnv)
    if is_gymnasium:
        outcome = [env.reset(seed=seed, options=options)]
    else:
        env.seed(seed), env.set_options(options)
        outcome = [env.reset()]
    shape = env.action_space.shape if is_gymnasium else (env.num_envs, 1)
    outcome += [env.step(np.full(shape, 0.5)) for _ in range(3)]
    frames = env.render_mode and (env.render() if is_gymnasium else env.get_images())
    return repr(outcome), frames is not None and np.array(frames).tobytes()


@pytest.mark.parametrize(
    "make_env",
    [
        lambda **x: gym.make(ONE_POLE, **x),
        lambda **x: gym.make_vec(ONE_POLE, 2, **x),
        pytest.param(
            lambda **x: Sb3VecEnv(ONE_POLE, 2, **x), marks=pytest.mark.needs("stable_baselines3")
        ),
    ],
)
def test_each_argument_changes_outcome(make_env):
    defaults = {"render_mode": "rgb_array", "start_spread": 0.01}
    state = np.random.default_rng(0).uniform(-0.1, 0.1, 4)
    resets = [{}, {"seed": 5}, {"state": state}, {"low": -0.1}, {"high": 0.1}]
    outcomes = [record_outcome(make_env(**defaults), **x) for x in resets]
    outcomes += [record_outcome(make_env(**defaults | {k: x})) for k, x in ARGUMENTS.items()]
    assert len(set(outcomes)) == len(outcomes)
    assert record_outcome(make_env(**defaults)) == outcomes[0]
    with pytest.raises(ValueError, match="scenario"):
        record_outcome(make_env(), scenario=1)


def count_steps(env):
    env.reset(options={"state": [0, 0, np.pi, 0]}, seed=0)
    action = np.zeros(env.action_space.shape)
    return next(i for i in range(1, 10_000) if np.any(env.step(action)[2:4]))


def test_horizon_follows_assignment_and_spec():
    for make_env in (gym.make, gym.make_vec):
        env = make_env(SWING_UP)
        assert count_steps(make_env(env.spec, step_seconds=0.01)) == 600
        env.unwrapped.step_seconds = 0.01
        assert count_steps(env) == count_steps(make_env(env.spec)) == 600
        env.reset(seed=0)
        for _ in range(400):
            env.step(np.zeros(env.action_space.shape))
        env.unwrapped.step_seconds = 0.02
        *_, truncated, info = env.step(np.zeros(env.action_space.shape))
        assert truncated and np.isfinite(info["loss"])
    envs = gym.make_vec(SWING_UP, 2)
    with pytest.raises(ValueError, match="episodes of one length"):
        envs.set_attr("step_seconds", [0.02, 0.01])
    assert count_steps(envs) == 300


def test_evaluate_runs_in_atexit_handler():
    code = f"""
import atexit, numpy as np, gx_cartpole as gx
evaluate, network = gx.evaluate, gx.Mlp([4, 1])
weights = np.tile([1.0, 1.0, 1.0, 1.0], (512, 1))
def print_fitness(workers):
    print(evaluate({ONE_POLE!r}, network, weights, workers=workers).min())
for workers in (None, 2):
    atexit.register(print_fitness, workers)
"""
    expected = gx.evaluate(ONE_POLE, gx.Mlp([4, 1]), np.ones((1, 4)))[0]
    assert expected > 10_000  # Shorter episodes would end before a thread starts.
    assert run_python("-c", code).stdout.split() == [str(expected)] * 2
