"""Register a task of your own: a pendulum whose motor is too weak to lift it directly."""

from dataclasses import dataclass

import gymnasium as gym

import gx_cartpole as gx
from gx_cartpole.report import tables


@dataclass(frozen=True)
class TorqueLimitedPendulum(gx.Task):
    """A point mass on a rod. The angle is 0 upright, and an episode starts at any angle."""

    state_names = ("angle", "angular_velocity")
    observation_names = ("sin angle", "cos angle", "angular_velocity")
    max_steps = 400
    step_seconds = 0.025
    observation_bound = 4.0

    # The env's keywords. Changing one compiles nothing.
    mass: float = 1.0
    length: float = 1.0
    gravity: float = 9.81
    damping: float = 0.05
    max_torque: float = 3.0

    def sample_initial_state(self, key):
        return [gx.math.uniform(key, 1, -gx.math.pi, gx.math.pi), gx.math.uniform(key, 2, -1, 1)]

    def get_observation(self, state):
        angle, angular_velocity = state
        return [*gx.math.sin_cos(angle), angular_velocity / 4]

    def get_force(self, action):
        return self.max_torque * action

    def step_state(self, state, action):
        angle, angular_velocity = state
        torque = self.get_force(action) - self.damping * angular_velocity
        acceleration = self.gravity / self.length * gx.math.sin(angle)
        acceleration += torque / (self.mass * self.length**2)
        # Semi-implicit Euler, which does not add energy.
        angular_velocity += self.step_seconds * acceleration
        angle = gx.math.wrap_angle(angle + self.step_seconds * angular_velocity)
        reward = gx.math.cos(angle) - 0.01 * angular_velocity**2
        return [angle, angular_velocity], reward, False

    def is_success(self, state, episode_return, terminated):
        angle, angular_velocity = state
        return (abs(angle) < 0.1) & (abs(angular_velocity) < 0.5)

    def get_scene(self, state):
        tip = self.length * gx.math.sin(state[0]), self.length * gx.math.cos(state[0])
        rod = gx.shapes.make_line((0, 0), tip, width=0.04, color="#e89628")
        bob = gx.shapes.make_circle(tip, radius=0.1 * self.mass ** (1 / 3), color="steelblue")
        hinge = gx.shapes.make_circle((0, 0), radius=0.04)
        return gx.shapes.Scene([rod, bob, hinge], width=5 * self.length)

    def get_quantities(self):
        return {
            "angle": gx.shapes.Quantity("angle", "rad", symbol="θ"),
            "angular_velocity": gx.shapes.Quantity("angular velocity", "rad/s", symbol="ω"),
            "force": gx.shapes.Quantity("torque", "N m", symbol="torque"),
        }


ENV = "TorqueLimitedPendulum-v0"
defaults = gx.SearchDefaults(network=gx.Mlp([3, 8, 1], bias=True), max_evaluations=20_000)
gx.register_task(ENV, TorqueLimitedPendulum, search_defaults=defaults)

if __name__ == "__main__":
    result = gx.solve(ENV, "cmaes", seed=1, bounded=False)
    print(f"after {result.evaluations:,} evaluations: {gx.verify(ENV, result.policy)}")
    print(f"with a heavier mass: {gx.verify(ENV, result.policy, mass=1.5)}")

    env = gym.make(ENV)
    observation, _ = env.reset(options={"state": [gx.math.pi, 0]})
    for _ in range(env.spec.max_episode_steps):
        observation, *_ = env.step(result.policy(observation))
    print(f"from hanging, the final angle is {env.unwrapped.state[0]:.3f} rad\n")

    print(tables.text([gx.study(ENV, "cmaes", range(1, 11), workers=2, bounded=False)]))
    for path in ("output/pendulum.gif", "output/pendulum.png", "output/pendulum.html"):
        gx.replay(ENV, result.policy, path, steps=400)
        print("wrote", path)
