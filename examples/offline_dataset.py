"""Record a noisy expert as a Minari dataset, then clone its behaviour from the dataset alone.

It needs: pip install "minari[arrow,create]"
"""

import os
import tempfile

import gymnasium as gym
import minari
import numpy as np

import gx_cartpole as gx

ENV, DATASET_ID = "GomezCartPole-v0", "gx-cartpole/one-pole/noisy-expert-v0"


def record_dataset():
    expert, rng = gx.solve(ENV, "identify", seed=1).policy, np.random.default_rng(0)
    env = gym.make(ENV, max_episode_steps=200, start_spread=0.05)
    env = minari.DataCollector(env, data_format="arrow")
    for seed in range(10):
        (observation, _), is_done = env.reset(seed=seed), False
        while not is_done:
            action = np.clip(expert(observation) + rng.normal(0, 0.1), -1, 1)
            observation, _, terminated, truncated, _ = env.step(action.astype(np.float32))
            is_done = terminated or truncated
    env.create_dataset(
        DATASET_ID,
        eval_env=ENV,
        algorithm_name="LQR with action noise",
        description="Ten episodes of one pole from random starts.",
    )
    env.close()


with tempfile.TemporaryDirectory() as directory:
    os.environ["MINARI_DATASETS_PATH"] = directory  # Without this, Minari keeps it in ~/.minari.
    record_dataset()
    dataset = minari.load_dataset(DATASET_ID)
    observations = np.vstack([episode.observations[:-1] for episode in dataset])
    actions = np.vstack([episode.actions for episode in dataset])

clone = gx.Linear(4).policy(np.linalg.lstsq(observations, actions[:, 0])[0])
print(f"cloned from {len(actions):,} steps: solved={gx.verify(ENV, clone).solved}")
