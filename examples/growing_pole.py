"""Lengthen the short pole step by step. The more alike two poles are, the harder they balance."""

import sys

import numpy as np
from matplotlib.figure import Figure

import gx_cartpole as gx
from gx_cartpole.report import plots

ENV, NETWORK = "GomezDoublePole-v0", gx.Mlp([6, 6, 1])
SEEDS = range(1, 1 + int(sys.argv[1] if sys.argv[1:] else 5))
# These agents take an `initial` vector of weights.
AGENTS = {
    "cmaes": {"sigma": 0.2, "bounded": False},
    "pgpe": {"sigma": 0.2, "bound": 10, "learning_rate": 0.005},
    "crfmnes": {"sigma": 0.2, "bound": 10},
}


def find_longest_pole(agent, seed):
    """Return the last half-length that is solved within 3,000 evaluations of the one before."""
    weights, longest = np.random.default_rng(seed).uniform(-1, 1, NETWORK.n_weights), 0.0
    for half_length in np.arange(0.05, 0.5, 0.025):
        poles = {"half_length": [0.5, half_length], "pole_mass": [0.1, 0.2 * half_length]}
        settings = AGENTS[agent] | {"network": NETWORK, "initial": weights, "max_evaluations": 3000}
        if not (result := gx.solve(ENV, agent, seed=seed, **poles, **settings)):
            break
        weights, longest = result.policy.weights, half_length
    return longest


figure = Figure(figsize=(5, 3.4), layout="constrained")
axes = figure.add_subplot(ylabel="longest second pole (% of the first)", ylim=(0, 100))
for agent in AGENTS:
    percentages = [200 * find_longest_pole(agent, seed) for seed in SEEDS]
    print(f"{agent:<8} reaches {', '.join(f'{x:.0f}%' for x in percentages)} of the long pole")
    bar = axes.bar(agent, np.median(percentages), alpha=0.5)
    axes.plot(bar[0].get_center()[0] + np.linspace(-0.2, 0.2, len(SEEDS)), percentages, "k.")
axes.set_title("Median, and each seed")
plots.save(figure, "output/growing_pole.png")
print("wrote output/growing_pole.png")
