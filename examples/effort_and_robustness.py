"""Find the trade-off between a linear controller's effort and its robustness with NSGA-II.

It needs: pip install pymoo
"""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from pymoo.algorithms.moo.nsga2 import NSGA2
from pymoo.core.problem import Problem
from pymoo.optimize import minimize

import gx_cartpole as gx

ENV, NETWORK, STEPS = "GomezCartPole-v0", gx.Linear(4), 500
RANDOM_PLANT = {
    "cart_mass": gx.Uniform(0.5, 4),
    "half_length": gx.Uniform(0.2, 1),
    "start_spread": [1, 0.5, 0.05, 0.3],
}


def measure_objectives(weights, seeds):
    """Return the RMS force on the nominal plant, and the fraction of random plants that fall."""
    nominal = gx.collect_trajectories(ENV, NETWORK, weights, max_steps=STEPS)
    random = gx.collect_trajectories(
        ENV, NETWORK, weights, max_steps=STEPS, seeds=seeds, **RANDOM_PLANT
    )
    effort = np.sqrt(np.nanmean(nominal.forces[:, 0] ** 2, axis=1))
    return effort, random.terminated.mean(1), nominal.terminated[:, 0]


class EffortAndRobustness(Problem):
    def __init__(self):
        super().__init__(n_var=NETWORK.n_weights, n_obj=2, n_ieq_constr=1, xl=0, xu=5)

    def _evaluate(self, weights, out):
        effort, failure_rate, has_failed = measure_objectives(weights, range(50))
        out["F"] = np.column_stack([effort, failure_rate])
        out["G"] = has_failed.astype(float)  # Falling at once would take the least effort.


front = minimize(EffortAndRobustness(), NSGA2(pop_size=40), ("n_gen", 40), seed=1).X
effort, failure_rate, _ = measure_objectives(front, range(1000, 1200))  # held-out plants
for index in (effort.argmin(), failure_rate.argmin()):
    print(f"RMS force {effort[index]:.3f} N: balances {1 - failure_rate[index]:.0%} of new plants")

figure, axes = plt.subplots(figsize=(6, 4), layout="constrained")
axes.plot(effort, 100 * (1 - failure_rate), "o")
axes.set(xlabel="RMS force on the nominal plant (N)", ylabel="held-out plants balanced (%)")
Path("output").mkdir(exist_ok=True)
figure.savefig("output/effort_and_robustness.png")
print("wrote output/effort_and_robustness.png")
