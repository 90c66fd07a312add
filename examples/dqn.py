"""DQN with a 4-10-10-2 network on the discrete env, until it averages 200 steps an episode."""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

from gx_cartpole.envs.sb3 import Sb3VecEnv

# isort: split
import torch
from stable_baselines3 import DQN
from stable_baselines3.common.vec_env import VecEnvWrapper, VecMonitor

TARGET_RETURN, WINDOW, BUDGET = 200, 100, 200_000


class TerminationPenalty(VecEnvWrapper):
    """Rewards of 0 and −1 rank policies as 1 and 0 do, but keep values near a new network's."""

    def reset(self):
        return self.venv.reset()

    def step_wait(self):
        observations, rewards, dones, infos = self.venv.step_wait()
        return observations, rewards - 1, dones, infos


def train(seed):
    """The return of each training episode, exploration included."""
    env = Sb3VecEnv("GomezCartPoleDiscrete-v0", 8, max_episode_steps=500, start_spread=0.05)
    model = DQN(
        "MlpPolicy",
        TerminationPenalty(VecMonitor(env)),
        policy_kwargs={"net_arch": [10, 10]},  # ReLU and Adam are the defaults
        learning_rate=0.001,
        batch_size=128,
        train_freq=1,
        gradient_steps=1,
        target_update_interval=500,
        exploration_fraction=0.1,
        exploration_final_eps=0.02,
        seed=seed,
        device="cpu",
    )
    returns = []

    def should_continue(local_variables, _):
        returns.extend(
            info["episode"]["r"] for info in local_variables["infos"] if "episode" in info
        )
        return len(returns) < WINDOW or np.mean(returns[-WINDOW:]) < TARGET_RETURN

    model.learn(BUDGET, callback=should_continue)
    return returns


torch.set_num_threads(1)  # faster for so small a network
figure, axes = plt.subplots(figsize=(7, 4), layout="constrained")
seeds, success_count = [int(seed) for seed in sys.argv[1:]] or range(1, 6), 0
for seed in seeds:
    returns = train(seed)
    averages = np.convolve(returns, np.ones(WINDOW) / WINDOW, "valid")
    success_count += np.mean(returns[-WINDOW:]) >= TARGET_RETURN
    print(
        f"seed {seed}: an average of {averages[-1]:.0f} after {len(returns)} episodes", flush=True
    )
    axes.plot(np.arange(WINDOW, len(returns) + 1), averages, label=f"seed {seed}")

axes.axhline(TARGET_RETURN, color="grey", linestyle=":")
axes.set(xlabel="episode", ylabel=f"steps balanced, mean of the last {WINDOW} episodes")
axes.legend()
Path("output").mkdir(exist_ok=True)
figure.savefig("output/dqn.png")
print(f"{success_count} of {len(seeds)} seeds reached {TARGET_RETURN}; wrote output/dqn.png")
