"""Jobs at a size and at ten times that size, with the peak of the memory that they allocate."""

import tracemalloc
from functools import partial

import gymnasium as gym
import numpy as np
from timing import ONE_POLE, Row, measure_seconds

import gx_cartpole as gx

NETWORK = gx.Mlp([4, 8, 1])


def make_population_job(count):
    weights = np.random.default_rng(0).uniform(-1, 1, (count, NETWORK.n_weights))
    return partial(gx.evaluate, ONE_POLE, NETWORK, weights)


def make_episode_job(count):
    return partial(gx.evaluate, ONE_POLE, [gx.solve(ONE_POLE).policy], max_steps=count)


def make_vector_env_job(count):
    def run():
        env = gym.make_vec(ONE_POLE, count, start_spread=0.05)
        env.reset(seed=0)
        for _ in range(1000):
            env.step(np.zeros((count, 1)))

    return run


def generate_rows():
    for job, name, size in (
        (make_population_job, "`evaluate`, {:,} random networks", 100_000),
        (make_episode_job, "`evaluate`, an episode of {:,} steps", 100_000),
        (make_vector_env_job, "making, seeding and 1,000 steps of {:,} envs", 6_554),
    ):
        for count in (size, 10 * size):
            call = job(count)
            job(1)()  # Imports and kernels would count as memory of the job.
            tracemalloc.start()
            call()
            peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
            yield Row(f"{name.format(count)} ({peak / 1e6:.2f} MB)", measure_seconds(call))
