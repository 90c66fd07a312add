"""One plan, beside the same method in NumPy. Both draw the same samples."""

import gymnasium as gym
import numpy as np
from timing import ONE_POLE, compare_times

from gx_cartpole import planning


def plan_with_numpy(planner, start, noise):
    mean, deviation, model = np.zeros(planner.horizon), planner.spread, planner.model
    for draws in noise:
        forces = np.clip(mean + deviation * draws.T, -1, 1)
        states, costs = np.tile(start, (planner.samples, 1)), 0
        for force in forces.T:
            states = states + np.column_stack(model.features(states.T, force)) @ model.coefficients
            costs += states**2 @ planner.costs[:-1] + planner.costs[-1] * force**2
        elites = forces[np.argsort(costs)[: planner.elites]]
        mean, deviation = elites.mean(0), elites.std(0)
    return mean


def generate_rows():
    env = gym.make(ONE_POLE, failure_angle=np.radians(60))
    scale, start = planning.observation_scale(env), np.array([0, 0, 0.25, 0])
    planner = planning.Planner(planning.fit(planning.record(env, scale)), scale)
    yield compare_times(
        "a plan",
        lambda: planner(start / scale),
        lambda: plan_with_numpy(planner, start, planner.sample_noise()),
        "NumPy",
    )
