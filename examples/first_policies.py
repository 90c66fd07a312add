"""A first lesson: three simple policies, their returns, and what discounting does to them."""

from pathlib import Path

import gymnasium as gym
import matplotlib.pyplot as plt
import numpy as np

import gx_cartpole  # noqa: F401 (registers the ids)

EPISODES, GAMMAS = 50, (0.5, 0.9, 0.99)


def make_policies():
    """Each takes x, ẋ, θ, θ̇ in metres, radians and seconds; then its first reset seed."""
    rng = np.random.default_rng(23)
    return {
        "random": (lambda state: int(rng.integers(2)), 0),
        "right if angle + angular velocity > 0": (lambda state: int(state[2] + state[3] > 0), 100),
        "right if angle > 0": (lambda state: int(state[2] > 0), 100),
    }


def collect_rewards(env, get_state, policy, seed):
    observation, _ = env.reset(seed=seed)
    rewards, done = [], False
    while not done:
        observation, reward, terminated, truncated, _ = env.step(policy(get_state(observation)))
        rewards.append(reward)
        done = terminated or truncated
    return np.array(rewards)


def compare_policies(env, get_state, axes):
    print(f"\n{env.spec.id:<38}{'mean return':>12}", *(f"{f'gamma {g}':>11}" for g in GAMMAS))
    for name, (policy, seed) in make_policies().items():
        episodes = [collect_rewards(env, get_state, policy, seed + i) for i in range(EPISODES)]
        returns = [rewards.sum() for rewards in episodes]
        discounted = [np.mean([r @ g ** np.arange(len(r)) for r in episodes]) for g in GAMMAS]
        print(f"{name:<38}{np.mean(returns):>12.1f}", *(f"{x:>11.2f}" for x in discounted))
        axes.plot(returns, "o", markersize=4, label=name)
    print(f"{'ceiling, 1 / (1 - gamma)':<50}", *(f"{1 / (1 - g):>11.2f}" for g in GAMMAS))
    axes.set(title=env.spec.id, xlabel="episode", ylabel="return", yscale="log")


figure, (left, right) = plt.subplots(1, 2, figsize=(11, 4), sharey=True, layout="constrained")
compare_policies(gym.make("CartPole-v1"), lambda observation: observation, left)

# Our observations are scaled, so the rules read the state instead.
gomez_env = gym.make(
    "GomezCartPoleDiscrete-v0", start=[0, 0, 0, 0], start_spread=0.05, max_episode_steps=500
)
compare_policies(gomez_env, lambda observation: gomez_env.unwrapped.state, right)

figure.legend(*left.get_legend_handles_labels(), loc="outside lower center", ncols=3)
Path("output").mkdir(exist_ok=True)
figure.savefig("output/first_policies.png")
print("\nwrote output/first_policies.png")
