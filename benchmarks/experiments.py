"""A user's experiment: random plants, own objectives, trajectories and imported policies."""

import tempfile
from functools import partial
from pathlib import Path

import gymnasium as gym
import numpy as np
import torch
from peers import TASKS, make_peer_network
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import DummyVecEnv
from timing import ONE_POLE, compare_times

import gx_cartpole as gx
from envs import make_step_loop, make_vector_step_loop
from gx_cartpole.envs.sb3 import Sb3VecEnv

NETWORK = gx.Mlp([4, 8, 1])
RANDOM = {
    "cart_mass": gx.Uniform(0.5, 2),
    "half_length": gx.Normal(0.5, 0.05),
    "observation_noise": 0.01,
    "force_noise": 0.1,
}


def compute_reward(state, action):
    return gx.math.cos(state.theta) - 0.1 * state.x**2 - 0.01 * action**2


def compute_fitness(trajectories):
    return trajectories.step_counts - np.nansum(trajectories.actions**2, axis=2)


def sample_lasting_weights(count, steps):
    solution = gx.solve(ONE_POLE, seed=1).policy.weights
    weights = solution + np.random.default_rng(0).normal(0, 0.01, (2 * count, len(solution)))
    weights = weights[gx.evaluate(ONE_POLE, NETWORK, weights, max_steps=steps) == steps][:count]
    assert len(weights) == count
    return weights


def generate_env_rows():
    loops = make_step_loop(ONE_POLE, **RANDOM), make_step_loop(ONE_POLE)
    yield compare_times("`env.step`, randomized", *loops, "our plain env", unit_count=20_000)
    for n in (16, 4096, 65_536):
        envs = (gym.make_vec(ONE_POLE, n, **keywords) for keywords in (RANDOM, {}))
        loops = (make_vector_step_loop(env, n, True) for env in envs)
        label = f"vector env, {n:,} randomized, an env-step"
        yield compare_times(label, *loops, "our plain env", unit_count=200 * n)
    envs = Sb3VecEnv(ONE_POLE, 256, **RANDOM), DummyVecEnv([partial(gym.make, "CartPole-v1")] * 256)
    loops = map(make_vector_step_loop, envs, (256, 256), (True, False), strict=True)
    label = "`Sb3VecEnv`, 256 randomized, an env-step"
    yield compare_times(label, *loops, "`DummyVecEnv`", unit_count=200 * 256)
    masses = np.linspace(0.5, 2, 4096).tolist()
    envs = (gym.make_vec(ONE_POLE, 4096, mode) for mode in (None, "sync"))
    calls = (partial(env.set_attr, "cart_mass", masses) for env in envs)
    yield compare_times("`set_attr`, 4,096 masses", *calls, "ours in `SyncVectorEnv`")


def generate_objective_rows():
    for count, steps in ((1, 1000), (15, 100_000), (1000, 1000)):
        weights = sample_lasting_weights(count, steps)
        call = partial(gx.evaluate, network=NETWORK, weights=weights, max_steps=steps)
        yield compare_times(
            f"`evaluate`, `reward_function`, {count:,} × {steps:,} steps, a step",
            partial(call, ONE_POLE, reward_function=compute_reward),
            partial(call, ONE_POLE),
            "our built-in reward",
            unit_count=count * steps,
        )
    peer_network = make_peer_network(NETWORK)
    for count in (1, 1000, 10_000):
        weights = sample_lasting_weights(count, 1000)
        peer_policies = [peer_network.policy(row) for row in weights]
        yield compare_times(
            f"`collect_trajectories`, {count:,} × 1,000 steps, a step",
            partial(gx.collect_trajectories, ONE_POLE, NETWORK, weights, max_steps=1000),
            lambda policies=peer_policies: [TASKS[ONE_POLE].episode(x, 1000) for x in policies],
            unit_count=count * 1000,
        )
    settings = {"stop_on_success": False, "max_evaluations": 3000, "max_steps": 1000}
    for name, function in (
        ("reward_function", compute_reward),
        ("fitness_function", compute_fitness),
    ):
        call = partial(gx.solve, ONE_POLE, **settings, **{name: function})
        yield compare_times(f"`solve`, `{name}`, 3,000 evaluations", call)
    yield compare_times("`solve`, `cmaes`, randomized", partial(gx.solve, ONE_POLE, **RANDOM))
    policy = gx.solve(ONE_POLE, seed=1).policy
    for size in (10, 100):
        grid = {name: np.geomspace(0.2, 5, size) for name in ("half_length", "cart_mass")}
        call = partial(gx.map_robustness, ONE_POLE, policy, max_steps=1000, **grid)
        yield compare_times(f"`map_robustness`, {size} × {size} plants, 1,000 steps", call)
    grid = {name: np.geomspace(0.9, 1.1, 100) for name in ("half_length", "cart_mass")}
    weights = np.tile(policy.weights, (10_000, 1))
    yield compare_times(
        "`map_robustness`, 100 × 100 plants that last 200 steps",
        partial(gx.map_robustness, ONE_POLE, policy, max_steps=200, **grid),
        partial(gx.evaluate, ONE_POLE, policy.network, weights, max_steps=200),
        "our `evaluate`",
    )


def generate_policy_rows():
    torch.set_num_threads(1)
    envs = Sb3VecEnv(ONE_POLE, 32, max_episode_steps=500, start_spread=[1.8, 0.5, 0.08, 0.3])
    settings = {"n_steps": 128, "batch_size": 512, "policy_kwargs": {"log_std_init": -1}}
    model = PPO("MlpPolicy", envs, lambda x: 1e-3 * x, seed=1, **settings).learn(300_000)
    policy = gx.import_torch_policy(model)

    def predict_action(observation):
        return model.predict(observation, deterministic=True)[0]

    def verify_policy(candidate):
        assert gx.verify(ONE_POLE, candidate).steps == 100_000

    calls = (partial(verify_policy, x) for x in (policy, predict_action))
    yield compare_times("`verify`, an imported 64-64 PPO", *calls, "`model.predict`")
    for n in (16, 4096):
        observations = np.random.default_rng(0).uniform(-1, 1, (n, 4))
        calls = (partial(x, observations) for x in (policy, predict_action))
        yield compare_times(f"that policy on {n:,} observations", *calls, "`model.predict`")
    with tempfile.TemporaryDirectory() as directory:
        yield compare_times("its `export_onnx`", partial(policy.export_onnx, Path(directory, "a")))


def generate_rows():
    yield from generate_env_rows()
    yield from generate_objective_rows()
    yield from generate_policy_rows()
