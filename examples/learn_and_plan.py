"""Learn the cart-pole's dynamics from random forces, then stabilize a falling pole by planning."""

from pathlib import Path

import gymnasium as gym
import matplotlib.pyplot as plt
import numpy as np
from tqdm import tqdm

import gx_cartpole as gx
from gx_cartpole import planning

TRIALS, TRIAL_STEPS, SETTLING_STEPS = 100, 250, 75  # 5 s, and 1.5 s

env = gym.make("GomezCartPole-v0", failure_angle=np.radians(60))
scale = planning.observation_scale(env)
training, held_out = planning.record(env, scale, seed=1), planning.record(env, scale, seed=2)
models = {
    "linear": planning.fit(training, planning.linear_features),
    "physics": planning.fit(training, planning.physics_features),
}
print(f"fitted on {len(training.forces)} transitions from 30 episodes")


def run_trial(model, seed):
    """From 12° to 16°: is the pole within 5° from 1.5 s on, and the cart on the track?"""
    rng, planner = np.random.default_rng(seed), planning.Planner(model, scale, seed=seed)
    angle = np.radians(rng.uniform(12, 16)) * rng.choice([-1, 1])
    observation, _ = env.reset(options={"state": [0, 0, angle, 0]})
    for step in range(1, TRIAL_STEPS + 1):
        observation, _, terminated, _, _ = env.step(planner(observation))
        if terminated or (step >= SETTLING_STEPS and abs(observation * scale)[2] > np.radians(5)):
            return False
    return True


figure, axes = plt.subplots(figsize=(7, 4), layout="constrained")
for name, model in models.items():
    errors = np.degrees(np.abs(model.errors(held_out)[:, 3]))
    axes.plot(np.degrees(held_out.states[:, 2]), errors, ".", markersize=3, label=name)
    seeds = tqdm(range(1, TRIALS + 1), name, leave=False, disable=None)
    success_count = sum(run_trial(model, seed) for seed in seeds)
    print(f"{name:<8} mean error {errors.mean():.3f}°/s, caught {success_count} of {TRIALS}")

axes.set(xlabel="angle (°)", ylabel="one-step error of the angular velocity (°/s)", yscale="log")
axes.legend(title="features", markerscale=4)
Path("output").mkdir(exist_ok=True)
figure.savefig("output/model_errors.png")
planner = planning.Planner(models["physics"], scale)
gx.replay(env, planner, "output/planner.gif", steps=TRIAL_STEPS, start=[0, 0, np.radians(16), 0])
print("wrote output/model_errors.png and output/planner.gif")
