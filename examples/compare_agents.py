"""From a new optimizer to a LaTeX table and a figure. Run it again, and only new runs are made."""

from pathlib import Path

import numpy as np

import gx_cartpole as gx
from gx_cartpole.report import plots, tables


class CrossEntropy:
    def __init__(self, network, seed, *, sigma=0.6, population=20):
        self.rng, self.population, self.min_std = np.random.default_rng(seed), population, sigma / 5
        self.mean, self.std = np.zeros(network.n_weights), np.full(network.n_weights, sigma)

    def ask(self):
        self.samples = self.rng.normal(self.mean, self.std, (self.population, len(self.mean)))
        return self.samples

    def tell(self, fitness):
        elite = self.samples[np.argsort(fitness)[-self.population // 4 :]]
        self.mean, self.std = elite.mean(0), np.maximum(elite.std(0), self.min_std)


out, grid = Path("output/comparison"), {"sigma": [0.1, 0.3, 1.0]}
# Change code_version whenever you edit CrossEntropy, so that its runs are made again.
settings = {"max_evaluations": 2000, "out": out, "code_version": "1"}
studies = gx.sweep("GomezDoublePole-v0", [CrossEntropy, "cmaes"], grid, range(1, 21), **settings)
print(tables.text(studies), gx.compare_studies(studies[2], studies[5]), sep="\n\n")
(out / "table.tex").write_text(tables.format_latex(studies), encoding="utf-8")
plots.save(plots.plot_sweep(studies, "sigma"), out / "sigma.png")
print(f"wrote table.tex and sigma.png in {out}")
