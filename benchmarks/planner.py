"""The time of one plan, beside the same method in NumPy. Both draw the same samples.

`python benchmarks/planner.py` counts the trials in which a planner on a learned model balances.
"""

from functools import partial

import gymnasium as gym
import numpy as np
from timing import ONE_POLE, TWO_POLES, compare_times

import gx_cartpole as gx
from gx_cartpole import planning

OPEN_LOOP = {"feedback": False, "horizon": 35, "samples": 256, "elites": 24, "iterations": 4}
TRIAL_SEEDS, TRIAL_STEPS = range(1, 101), 1000
NOISE_AND_DELAY = {"observation_noise": 0.01, "action_delay": 1}
PLANTS = {
    "two poles": (TWO_POLES, {}),
    "one pole with noise and a delay": (ONE_POLE, NOISE_AND_DELAY),
    "the same with a motor lag": (ONE_POLE, NOISE_AND_DELAY | {"motor_time_constant": 0.03}),
}


class SerialPlanner(planning.Planner):
    """The episodes of a subclass run one by one."""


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
    model = planning.fit(planning.record(env, scale))
    planner = planning.Planner(model, scale, **OPEN_LOOP)
    yield compare_times(
        "a plan",
        lambda: planner(start / scale),
        lambda: plan_with_numpy(planner, start, planner.sample_noise()),
        "NumPy",
    )
    default_planner = planning.Planner(model, scale)
    yield compare_times("a plan around a regulator", lambda: default_planner(start / scale))
    for name, planner_model in (("learned", model), ("true", planning.TrueModel(ONE_POLE))):
        planners = (x(planner_model, scale) for x in (planning.Planner, SerialPlanner))
        settings = {"start_spread": 0.05, "seeds": range(200), "max_steps": 100}
        yield compare_times(
            f"`evaluate`, a planner on the {name} model, 200 episodes, a step",
            *(partial(gx.evaluate, ONE_POLE, x, **settings) for x in planners),
            "one episode at a time",
            200 * 100,
        )


def run_trial(env, seed):
    """Record, fit and run one episode. Return whether it lasts `TRIAL_STEPS` steps."""
    scale = planning.observation_scale(env)
    model = planning.fit(planning.record(env, scale, seed=seed))
    planner = planning.Planner(model, scale, seed=seed)
    episode = gx.collect_trajectories(env, planner, max_steps=TRIAL_STEPS, seeds=[seed])
    return not episode.terminated.item()


if __name__ == "__main__":
    for label, (env_id, keywords) in PLANTS.items():
        env = gym.make(env_id, **keywords)
        success_count = sum(run_trial(env, seed) for seed in TRIAL_SEEDS)
        print(f"{label}: {success_count} of {len(TRIAL_SEEDS)}")
