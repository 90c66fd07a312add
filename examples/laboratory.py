"""Compare four controllers on a rig with a slow motor, a delay, and only encoders."""

from dataclasses import dataclass

import gymnasium as gym
import numpy as np
from matplotlib.figure import Figure

import gx_cartpole as gx
from gx_cartpole import planning
from gx_cartpole.report import plots

STEP_SECONDS = 0.02
ACTUATOR = {"step_seconds": STEP_SECONDS, "motor_time_constant": 0.03, "action_delay": 1}
ENCODER_STEPS = np.array([1e-4, 2 * np.pi / 4096])  # m and rad
# Each controller is made for the nominal plant, and then meets these others.
GRID = {"half_length": np.geomspace(0.125, 4, 6), "cart_mass": np.geomspace(0.25, 4, 5)}


@dataclass(frozen=True)
class Pid(gx.Controller):
    """A PID loop on the pole's lean, whose target points towards the track's centre."""

    proportional: float = 1.0
    integral: float = 0.1
    derivative: float = 0.5
    position_gain: float = 0.2
    velocity_gain: float = 0.2
    memory_size = 4

    def compute_action(self, observation, memory):
        (position, angle), (total, *previous, has_previous) = observation, memory
        velocity, angular_velocity = (
            has_previous * (x - y) / STEP_SECONDS
            for x, y in zip(observation, previous, strict=True)
        )
        error = angle + self.position_gain * position + self.velocity_gain * velocity
        total = total + STEP_SECONDS * error
        action = self.proportional * error + self.integral * total
        return action + self.derivative * angular_velocity, [total, position, angle, 1.0]


class EncoderPlanner:
    """A planner needs velocities, so this policy takes them from the differences of readings."""

    def __init__(self):
        resolution = np.kron(ENCODER_STEPS, [1, 1 / STEP_SECONDS])
        model = planning.TrueModel(
            "GomezCartPole-v0", **ACTUATOR, observation_resolution=resolution
        )
        self.planner, self.previous = planning.Planner(model, np.ones(4)), None

    def reset(self):
        self.planner.reset()
        self.previous = None

    def __call__(self, observation):
        change = 0 * observation if self.previous is None else observation - self.previous
        self.previous = observation.copy()
        return self.planner(np.column_stack([observation, change / STEP_SECONDS]).ravel())


sensors = {"observation_resolution": ENCODER_STEPS, "observation_scale": 1}
env = gym.make("GomezCartPoleNoVelocity-v0", **ACTUATOR, **sensors)
controllers = {
    "PID": gx.solve(env, network=Pid(), seed=1).policy,
    "LQG": gx.design_lqg(env),
    "planner": EncoderPlanner(),
    "evolved network": gx.solve(env, seed=1).policy,
}
figure = Figure(figsize=(9, 7), layout="constrained")
for axes, (name, controller) in zip(figure.subplots(2, 2).flat, controllers.items(), strict=True):
    robustness = gx.map_robustness(env, controller, max_steps=500, **GRID)
    print(f"{name}: lasts 10 s in {robustness.success_rate.mean():.0%} of the map's episodes")
    robustness.plot(axes=axes)
    axes.set_title(name)
plots.save(figure, "output/laboratory.png")
print("wrote output/laboratory.png")
