"""`evaluate` on JAX's default device in float32, beside the default backend on one core."""

from functools import partial

import jax
import numpy as np
from timing import ONE_POLE, SWING_UP, TWO_POLES, compare_times

import gx_cartpole as gx

WORK = (
    ("one pole, 4-8-1", ONE_POLE, gx.Mlp([4, 8, 1]), {}),
    ("one pole, 4-8-1, 1,000 steps", ONE_POLE, gx.Mlp([4, 8, 1]), {"max_steps": 1000}),
    ("two poles, 6-6-1", TWO_POLES, gx.Mlp([6, 6, 1]), {}),
    ("swing-up, 5-16-1, 4 scenarios", SWING_UP, gx.Mlp([5, 16, 1]), {"scenarios": range(4)}),
)


def generate_rows():
    for name, env_id, network, arguments in WORK:
        for size in (1000, 10_000) if jax.default_backend() == "cpu" else (1000, 10**4, 10**5):
            weights = np.random.default_rng(0).uniform(-1, 1, (size, network.n_weights))
            evaluate = partial(gx.evaluate, env_id, network, weights, **arguments)
            label = f"`evaluate` in JAX, {size:,} random networks, {name}"
            yield compare_times(label, partial(evaluate, backend="jax"), evaluate, "numba")
