"""A user's task, that of examples/custom_task.py, beside Gymnasium's own pendulum.

A user's controller is timed beside the network that has the same operations.
"""

import runpy
import time
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import gymnasium as gym
import numpy as np
from timing import ONE_POLE, compare_times, is_selected

import gx_cartpole as gx
from envs import make_step_loop, make_vector_step_loop

ENV = runpy.run_path(str(Path(__file__).parents[1] / "examples" / "custom_task.py"))["ENV"]
PEER, NETWORK = "Pendulum-v1", gx.Mlp([3, 8, 1], bias=True)


@dataclass(frozen=True)
class MlpFormula(gx.Controller):
    """This is `gx.Mlp([4, n, 1])` as a formula, with the same bits."""

    hidden: tuple[tuple[float, ...], ...]
    output: tuple[float, ...]

    def compute_action(self, observation, memory):
        def compute_unit(weights, sources):
            total = 0.0
            for weight, source in zip(weights, sources, strict=True):
                total = gx.math.fma(weight, source, total)
            return gx.math.tanh(total)

        return compute_unit(self.output, [compute_unit(x, observation) for x in self.hidden]), []


def compare_controller(unit_count, episode_count):
    """The weights balance the pole, so both run the same number of steps."""
    network = gx.Mlp([4, unit_count, 1])
    label = f"own controller, {network.n_weights} weights, {episode_count:,} at once, a step"
    if not is_selected(label):
        return None
    controller = MlpFormula([(0.5, 1.0, 1.0, 1.5)] * unit_count, [2 / unit_count] * unit_count)
    weights, steps = np.tile(controller.weights, (episode_count, 1)), 1_000_000 // episode_count
    calls = [
        partial(gx.evaluate, ONE_POLE, x, weights, max_steps=steps) for x in (controller, network)
    ]
    assert all((call() == steps).all() for call in calls)
    return compare_times(label, *calls, "the same `Mlp`", 1_000_000, time.process_time)


def generate_rows():
    yield from (compare_controller(units, count) for count in (1000, 1) for units in (1, 8, 64))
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
