"""A user's task, that of examples/custom_task.py, beside Gymnasium's own pendulum."""

import runpy
from functools import partial
from pathlib import Path

import gymnasium as gym
import numpy as np
from timing import compare_times

import gx_cartpole as gx
from envs import make_step_loop, make_vector_step_loop

ENV = runpy.run_path(str(Path(__file__).parents[1] / "examples" / "custom_task.py"))["ENV"]
PEER, NETWORK = "Pendulum-v1", gx.Mlp([3, 8, 1], bias=True)


def generate_rows():
    loops = make_step_loop(ENV), make_step_loop(PEER)
    yield compare_times("own task, `env.step`", *loops, PEER, unit_count=20_000)
    loops = (make_vector_step_loop(gym.make_vec(x, 256), 256, True) for x in (ENV, PEER))
    label = "own task, vector env of 256, an env-step"
    yield compare_times(label, *loops, f"{PEER}, sync", unit_count=200 * 256)
    weights = np.random.default_rng(0).uniform(-1, 1, (100_000, NETWORK.n_weights))
    for name, env, count in (("id", ENV, 15), ("env", gym.make(ENV), 15), ("id", ENV, 100_000)):
        call = partial(gx.evaluate, env, NETWORK, weights[:count])
        yield compare_times(f"own task, `evaluate` by {name}, {count:,} networks", call)
    call = partial(gx.solve, ENV, "cmaes", seed=1, bounded=False)
    yield compare_times("own task, `solve`, `cmaes`", call)
