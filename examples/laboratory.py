"""Compare four controllers on a rig with a slow motor, a delay, noise and encoders."""

from dataclasses import dataclass

import gymnasium as gym
import numpy as np
from matplotlib.figure import Figure

import gx_cartpole as gx
from gx_cartpole import planning
from gx_cartpole.report import plots

RIG = {
    "motor_time_constant": 0.03,
    "action_delay": 1,
    "observation_noise": 0.005,
    "observation_resolution": [1e-4, 0, 2 * np.pi / 4096, 0],
}
# Each controller is made for the nominal plant, and then meets these others.
GRID = {"half_length": np.geomspace(0.125, 4, 6), "cart_mass": np.geomspace(0.25, 4, 5)}


@dataclass(frozen=True)
class Pid(gx.Controller):
    """It leans the pole towards the track's centre, with a PID loop on the error of that lean."""

    proportional: float = 1.0
    integral: float = 0.1
    derivative: float = 0.5
    position_gain: float = 0.2
    velocity_gain: float = 0.2
    memory_size = 1

    def compute_action(self, observation, memory):
        position, velocity, angle, angular_velocity = observation
        error = angle + self.position_gain * position + self.velocity_gain * velocity
        total = memory[0] + 0.02 * error
        action = self.proportional * error + self.integral * total
        return action + self.derivative * angular_velocity, [total]


env = gym.make("GomezCartPole-v0", **RIG)
scale = planning.observation_scale(env)
controllers = {
    "PID": gx.solve(env, network=Pid(), seed=1).policy,
    "LQG": gx.design_lqg(env),
    "planner": planning.Planner(planning.fit(planning.record(env, scale)), scale),
    "evolved network": gx.solve(env, seed=1).policy,
}
figure = Figure(figsize=(9, 7), layout="constrained")
for axes, (name, controller) in zip(figure.subplots(2, 2).flat, controllers.items(), strict=True):
    robustness = gx.map_robustness(env, controller, max_steps=500, seeds=range(4), **GRID)
    print(f"{name}: lasts 10 s in {robustness.success_rate.mean():.0%} of the map's episodes")
    robustness.plot(axes=axes)
    axes.set_title(name)
plots.save(figure, "output/laboratory.png")
print("wrote output/laboratory.png")
