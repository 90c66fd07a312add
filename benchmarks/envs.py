"""Envs under random actions, resets included."""

from functools import partial

import gymnasium as gym
import numpy as np
from stable_baselines3.common.vec_env import DummyVecEnv
from timing import ONE_POLE, ONE_POLE_NO_VELOCITY, SWING_UP, TWO_POLES, compare_times

from gx_cartpole.envs.sb3 import Sb3VecEnv
from gx_cartpole.tasks.registry import TASKS

PEER = "CartPole-v1"
# Only the ids that balance one pole do the work of the peer.
COMPARABLE_IDS = ONE_POLE, ONE_POLE_NO_VELOCITY, "GomezCartPoleDiscrete-v0"


def make_step_loop(env_id, count=20_000, **keywords):
    env = gym.make(env_id, **keywords)
    env.reset(seed=0), env.action_space.seed(0)
    actions = [env.action_space.sample() for _ in range(count)]

    def run():
        for action in actions:
            _, _, terminated, truncated, _ = env.step(action)
            if terminated or truncated:
                env.reset()

    return run


def make_vector_step_loop(env, n, continuous, count=200):
    rng = np.random.default_rng(0)
    shape = (count, n, 1) if continuous else (count, n)
    actions = (
        rng.uniform(-1, 1, shape).astype(np.float32) if continuous else rng.integers(2, size=shape)
    )
    env.reset()

    def run():
        for batch in actions:
            env.step(batch)

    return run


def make_render_call(env_id):
    env = gym.make(env_id, render_mode="rgb_array")
    env.reset(seed=0)
    env.step(env.action_space.sample())
    return env.render


def compare_vector_envs(env_id, n, peer, peer_env):
    step_loop = make_vector_step_loop(gym.make_vec(env_id, n), n, not TASKS[env_id].discrete)
    label = f"vector env, {n:,} of {env_id}, an env-step"
    peer_loop = env_id in COMPARABLE_IDS and make_vector_step_loop(peer_env, n, False)
    return compare_times(label, step_loop, peer_loop, peer, unit_count=200 * n)


def generate_rows():
    for env_id in TASKS:
        yield compare_times(
            f"`env.step`, {env_id}",
            make_step_loop(env_id),
            env_id in COMPARABLE_IDS and make_step_loop(PEER),
            PEER,
            unit_count=20_000,
        )
    for n in (16, 256, 4096, 65_536):
        yield compare_vector_envs(ONE_POLE, n, f"{PEER}, NumPy", gym.make_vec(PEER, n))
    for env_id in list(TASKS)[1:]:
        yield compare_vector_envs(env_id, 256, f"{PEER}, NumPy", gym.make_vec(PEER, 256))
    for env_id in (TWO_POLES, SWING_UP):
        yield compare_vector_envs(env_id, 4096, f"{PEER}, NumPy", gym.make_vec(PEER, 4096))
    yield compare_times(
        "`Sb3VecEnv`, 256 envs, an env-step",
        make_vector_step_loop(Sb3VecEnv(ONE_POLE, 256), 256, True),
        make_vector_step_loop(DummyVecEnv([lambda: gym.make(PEER)] * 256), 256, False),
        "`DummyVecEnv`",
        unit_count=200 * 256,
    )
    envs = (gym.make_vec(ONE_POLE, 4096, mode, start_spread=0.05) for mode in (None, "sync"))
    resets = (partial(x.reset, seed=1) for x in envs)
    yield compare_times("a seeded reset of 4,096 random envs", *resets, "ours in `SyncVectorEnv`")
    yield compare_times("a frame", make_render_call(ONE_POLE), make_render_call(PEER), PEER)
