"""Each function with its default workers, beside `workers=1`. It needs an idle machine."""

import os
from functools import partial
from unittest import mock

import numpy as np
from timing import ONE_POLE, TWO_POLES, compare_times

import gx_cartpole as gx
from gx_cartpole import planning


def compare_workers(label, function, *arguments, **keywords):
    call = partial(function, *arguments, **keywords)
    # run.py sets this variable to hold the other groups to one core.
    with mock.patch.dict(os.environ, OMP_NUM_THREADS=""):
        return compare_times(label, call, partial(call, workers=1), "`workers=1`")


def generate_rows():
    rng, policy = np.random.default_rng(0), gx.solve(ONE_POLE, seed=1).policy
    network = policy.network
    for count in (1, 64, 640):
        weights = policy.weights * rng.normal(1, 1e-3, (count, network.n_weights))
        label = f"`evaluate`, {count} lasting"
        yield compare_workers(label, gx.evaluate, ONE_POLE, network, weights)
    for count in (1, 100, 10_000):
        weights = rng.uniform(-1, 1, (count, network.n_weights))
        label = f"`evaluate`, {count:,} random"
        yield compare_workers(label, gx.evaluate, ONE_POLE, network, weights)
    plant = {"cart_mass": gx.Uniform(0.9, 1.1)}
    yield compare_workers("`verify`, a random plant", gx.verify, ONE_POLE, policy, **plant)
    planner = planning.Planner(planning.TrueModel(ONE_POLE))
    settings = {"seeds": range(200), "max_steps": 200, **plant}
    yield compare_workers("`evaluate`, a planner", gx.evaluate, ONE_POLE, planner, **settings)
    grid = {name: np.geomspace(0.5, 2, 30) for name in ("half_length", "cart_mass")}
    label = "`map_robustness`, 30 × 30 plants, 10,000 steps"
    yield compare_workers(label, gx.map_robustness, ONE_POLE, policy, max_steps=10_000, **grid)
    yield compare_workers("`solve`, two poles", gx.solve, TWO_POLES, seed=1)
    yield compare_workers("`solve`, a random plant", gx.solve, ONE_POLE, seed=1, **plant)
    settings = {"seed": 1, "max_evaluations": 1000}
    label = "`solve`, jointed swing-up, 1,000 evaluations"
    yield compare_workers(label, gx.solve, "JointedSwingUp-v0", "cosyne", **settings)
