"""Swing up three links: optimize one trajectory, and track it with time-varying feedback."""

from dataclasses import dataclass

import gymnasium as gym
import numpy as np
from scipy.linalg import solve_discrete_are

import gx_cartpole as gx

ENV, PLANT = "JointedSwingUp-v0", {"half_length": [0.5, 0.5, 0.5]}
SETTLING_STEPS, SWING_STEPS = 150, 200
HANGING = np.array([0, 0, *[np.pi, 0] * 3])
# The optimizer's env has room to spare, so that neither limit flattens a derivative.
FORCE_RATIO = 10
MODEL = PLANT | {"force_limit": 20 * FORCE_RATIO, "track_limit": 1e3}


@gx.register_network
@dataclass(frozen=True)
class GainSchedule(gx.Controller):
    """The first row damps the hanging chain, the last holds it, and the others last a step each."""

    rows: tuple[tuple[float, ...], ...]  # a weight for each observation, and then a constant
    memory_size = 1

    def compute_action(self, observation, memory):
        weights = self.rows[0]
        for step, row in enumerate(self.rows[1:], SETTLING_STEPS):
            is_due = memory[0] >= step
            weights = [gx.math.where(is_due, *pair) for pair in zip(row, weights, strict=True)]
        action = sum(w * x for w, x in zip(weights, [*observation, 1], strict=True))
        return action, [memory[0] + 1]


class Model:
    """It steps a row per state on the vector env."""

    def __init__(self, row_count):
        self.envs = gym.make_vec(ENV, row_count, max_episode_steps=-1, **MODEL)

    def step_states(self, states, actions):
        self.envs.reset(options={"state": np.nan_to_num(states).clip(-500, 500)})
        self.envs.step(np.nan_to_num(actions)[:, None] / FORCE_RATIO)
        return self.envs.state

    def linearize_steps(self, states, actions):
        """Return [A B] of each step, by central differences."""
        offsets = 1e-5 * np.vstack([np.eye(9), -np.eye(9)])
        points = (np.column_stack([states, actions])[:, None] + offsets).reshape(-1, 9)
        results = self.step_states(points[:, :8], points[:, 8]).reshape(-1, 2, 9, 8)
        return (results[:, 0] - results[:, 1]).mT / 2e-5


def solve_backwards(jacobians, points, weights, final_weights, final_state, damping=0.0):
    """Return the LQR's changes of the actions, and its gains, for a quadratic cost of `points`."""
    hessian, gradient, solutions = final_weights, final_weights @ final_state, []
    for jacobian, point in zip(jacobians[::-1], points[::-1], strict=True):
        q, g = (
            np.diag(weights) + jacobian.T @ hessian @ jacobian,
            weights * point + jacobian.T @ gradient,
        )
        solutions.append(-np.append(q[8, :8], g[8]) / (q[8, 8] + damping))
        hessian = q[:8, :8] + np.outer(q[:8, 8], solutions[-1][:8])
        hessian, gradient = (hessian + hessian.T) / 2, g[:8] + q[:8, 8] * solutions[-1][8]
    return np.array(solutions[::-1])


def optimize_trajectory(rng):
    """Iterative LQR raises the weight of the last state, until that is upright and at rest."""
    step_sizes = np.append(0.5 ** np.arange(15), 0)
    rollouts, model = Model(len(step_sizes)), Model(18 * SWING_STEPS)
    weights = np.array([0.2, 0, *[0, 0.002] * 3, 1])
    states, actions = np.tile(HANGING, (SWING_STEPS + 1, 1)), rng.normal(0, 0.1, SWING_STEPS)
    solution = np.zeros((SWING_STEPS, 9))
    for final_weight in np.geomspace(1, 1e4, 150):
        candidates, inputs = [np.tile(HANGING, (len(step_sizes), 1))], []
        for state, action, row in zip(states, actions, solution, strict=False):
            inputs.append(action + step_sizes * row[8] + (candidates[-1] - state) @ row[:8])
            candidates.append(rollouts.step_states(candidates[-1], inputs[-1]))
        points = np.dstack([candidates[:-1], inputs])
        costs = (points**2 @ weights).sum(0) + final_weight * np.square(candidates[-1]).sum(1)
        best = np.nanargmin(costs)
        states, actions = np.array(candidates)[:, best], points[:, best, 8]
        jacobians = model.linearize_steps(states[:-1], actions)
        solution = solve_backwards(
            jacobians, points[:, best], weights, final_weight * np.eye(8), states[-1]
        )
    return states, actions, jacobians


def design_controller(states, actions, jacobians):
    weights = np.array([*[1.0] * 8, 100.0])
    rest_states = np.array([HANGING, np.zeros(8)])
    rest_jacobians = Model(36).linearize_steps(rest_states, np.zeros(2))
    rest_gains, costs = [], []
    for jacobian in rest_jacobians:
        costs.append(solve_discrete_are(jacobian[:, :8], jacobian[:, 8:], np.eye(8), weights[8:]))
        rest_gains.append(solve_backwards([jacobian], [0], weights, costs[-1], np.zeros(8))[0])
    gains = solve_backwards(jacobians, np.zeros(SWING_STEPS), weights, costs[1], np.zeros(8))
    targets = [HANGING, *states[:-1], np.zeros(8)]
    rows = []
    for target, action, gain in zip(
        targets, [0, *actions, 0], [rest_gains[0], *gains, rest_gains[1]], strict=True
    ):
        # An angle's error is sin(θ − target), which is linear in the observed sine and cosine.
        angles, angle_gains = target[2::2], gain[2:8:2]
        links = angle_gains * np.cos(angles), -angle_gains * np.sin(angles), 8 * gain[3:8:2]
        constant = action - gain[0] * target[0] - gain[1:8:2] @ target[1::2]
        rows.append([2.4 * gain[0], 3 * gain[1], *np.column_stack(links).ravel(), constant])
    return GainSchedule(rows).attach_env(ENV, **PLANT)


if __name__ == "__main__":
    for seed in range(10):
        states, actions, jacobians = optimize_trajectory(np.random.default_rng(seed))
        controller = design_controller(states, actions, jacobians)
        # These starts select the trajectory, and those of the task's criterion do not.
        trial = gx.verify(controller.task, controller, seeds=range(10_000, 10_100))
        force, rate = 20 * abs(actions).max(), trial.success_rate
        print(f"trajectory {seed}: force up to {force:.1f} N, success {rate:.0%}")
        if trial:
            break
    print(gx.verify(controller.task, controller))
    controller.save("output/three_links.json")
    gx.replay(controller.task, controller, "output/three_links.gif")
