"""Benchmark SciPy's differential evolution, which calls an objective, against CMA-ES."""

from scipy.optimize import differential_evolution

import gx_cartpole as gx


def evolve(objective, seed):
    bounds = [(-1, 1)] * objective.n_weights
    # With vectorized=True, SciPy passes a candidate per column. The objective takes one per row.
    differential_evolution(
        lambda columns: -objective(columns.T),
        bounds,
        popsize=1,
        rng=seed,
        vectorized=True,
        updating="deferred",
        polish=False,
    )


studies = gx.sweep("GomezDoublePole-v0", [evolve, "cmaes"], seeds=range(1, 11))
print(gx.compare_studies(*studies))
