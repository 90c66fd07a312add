"""The steps from a teaching rig's log to its firmware."""

import tempfile
from functools import partial
from pathlib import Path

import gymnasium as gym
import numpy as np
from timing import compare_times

import gx_cartpole as gx

LAB = "LabCartPole-v0"
PLANT = {"cart_mass": 0.7, "pole_length": 0.5, "viscosity": 9.0, "dry_friction": 0.3}


def simulate_log(seed, seconds, amplitude=0.5, **keywords):
    """Drive the hanging pendulum with a new random action every 0.1 s, and read the encoders."""
    env = gym.make("LabSwingUp-v0", track_limit=100, episode_seconds=seconds, **keywords)
    actions = np.random.default_rng(seed).uniform(-amplitude, amplitude, 10 * seconds).repeat(20)
    observations = [env.reset(seed=seed)[0], *(env.step([x])[0] for x in actions[:-1])]
    x, theta = np.transpose(observations)
    return {"time": 0.005 * np.arange(len(x)), "action": actions, "x": x, "theta": theta}


def generate_rows():
    for seconds in (10, 100):
        fit = partial(gx.fit_plant, LAB, simulate_log(0, seconds, 0.2, **PLANT), list(PLANT))
        yield compare_times(f"`fit_plant`, 4 keywords, a log of {seconds} s", fit)
    controller = gx.design_lqg(LAB)
    yield compare_times("`design_lqg`, the teaching rig", partial(gx.design_lqg, LAB))
    yield compare_times("`linearize_loop`", partial(gx.linearize_loop, LAB, controller))
    yield compare_times("`verify`, its 200 episodes", partial(gx.verify, LAB, controller))
    with tempfile.TemporaryDirectory() as directory:
        for name, policy in (
            ("an LQG", controller),
            ("a 4-256-256-1 network", gx.Mlp([4, 256, 256, 1]).policy(np.ones(66_816))),
        ):
            export = partial(policy.export_c, Path(directory, "policy.h"))
            yield compare_times(f"`export_c`, {name}", export)
