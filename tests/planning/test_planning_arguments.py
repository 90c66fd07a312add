"""Each argument that bears on a result changes that result, or is refused."""

import inspect

import gymnasium as gym
import numpy as np
import pytest
from helpers import ONE_POLE, ONE_POLE_NO_VELOCITY

import gx_cartpole as gx
from gx_cartpole import planning
from gx_cartpole.agents.identify import Identify
from gx_cartpole.perturbations import PERTURBATIONS

NOISY = {"observation_noise": 0.01}
PLANT_KEYWORDS = {
    "cart_mass": 1.3,
    "pole_mass": 0.2,
    "half_length": 0.4,
    "gravity": 9.0,
    "hinge_friction": 0.001,
    "step_seconds": 0.01,
    "motor_time_constant": 0.03,
    "action_delay": 1,
}
# These do not change A and B, which refer to the force and the state.
INTERFACE_KEYWORDS = {
    "force_limit": 15,
    "force_noise": 0.5,
    "observation_delay": 1,
    "observation_noise": 0.02,
    "observation_resolution": 0.01,
    "observation_scale": 1,
}


def list_parameters(function):
    parameters = inspect.signature(function).parameters.values()
    return {x.name for x in parameters if x.kind is x.KEYWORD_ONLY}


def find_ignored(compute_result, changes, refused=()):
    """The names in `changes` whose value leaves the result equal to that of the defaults."""
    for name in refused:
        with pytest.raises(ValueError, match=name):
            compute_result(**{name: changes[name]})
    default = compute_result()
    accepted = {name: x for name, x in changes.items() if name not in refused}
    return [k for k, x in accepted.items() if np.array_equal(compute_result(**{k: x}), default)]


def compute_actions(policy, size=4):
    return [policy(x)[0] for x in np.random.default_rng(0).normal(0, 0.02, (8, size))]


def test_every_perturbation_is_listed():
    listed = PLANT_KEYWORDS.keys() | INTERFACE_KEYWORDS.keys()
    assert {x.name for x in PERTURBATIONS} - listed == {"impulses"}  # No design foresees them.


def test_linearize_dynamics_ignores_no_keyword():
    def compute_result(**keywords):
        return np.hstack(gx.linearize_dynamics(ONE_POLE, **keywords))

    assert not find_ignored(compute_result, PLANT_KEYWORDS, ["motor_time_constant", "action_delay"])


def test_design_lqg_ignores_no_argument():
    arguments = {"state_weights": 2, "force_weight": 2, "integral_weight": 1, "process_noise": 1}
    assert arguments.keys() == list_parameters(gx.design_lqg)

    def compute_result(**keywords):
        return compute_actions(gx.design_lqg(ONE_POLE_NO_VELOCITY, **NOISY | keywords), 2)

    assert not find_ignored(compute_result, arguments | PLANT_KEYWORDS | INTERFACE_KEYWORDS)


def test_record_ignores_no_argument():
    env, arguments = gym.make(ONE_POLE), {"episodes": 3, "steps": 5, "seed": 1}
    assert arguments.keys() == list_parameters(planning.record)
    assert not find_ignored(
        lambda scale=(1, 1, 1, 1), **x: planning.record(env, scale, **x).states,
        arguments | {"scale": [2, 1, 1, 1]},
    )


@pytest.mark.parametrize("is_true", [False, True])
def test_planner_ignores_no_env_keyword(is_true):
    def compute_result(**keywords):
        env = gym.make(ONE_POLE, **NOISY | keywords)
        scale = planning.observation_scale(env)
        transitions = planning.record(env, scale, episodes=8)
        model = planning.TrueModel(env) if is_true else planning.fit(transitions)
        return compute_actions(planning.Planner(model, scale))

    changes = {"track_limit": 0.005, "track_friction": 0.01, "force_floor": 0.5}
    assert not find_ignored(compute_result, PLANT_KEYWORDS | INTERFACE_KEYWORDS | changes)


def test_planner_ignores_no_argument():
    arguments = {
        "horizon": 10,
        "samples": 64,
        "elites": 2,
        "iterations": 3,
        "spread": 0.1,
        "state_costs": [2, 1, 1, 1],
        "effort": 0.1,
        "cost_function": lambda state, action: (state.x - 1) ** 2 + 10 * state.theta**2,
        "terminal_cost": lambda state: 1000 * (state.x - 1) ** 2,
        "track_limit": 0.05,
        "feedback": False,
        "seed": 1,
        "action_delay": 1,
    }
    assert arguments.keys() == list_parameters(planning.Planner)
    model = planning.TrueModel(ONE_POLE)

    def compute_result(**settings):
        # Near upright the regulator alone is best, whatever is sampled. This start saturates it.
        planner = planning.Planner(model, np.ones(4), **settings)
        episode = gx.collect_trajectories(ONE_POLE, planner, max_steps=40, start=[0, 0, 0.15, 0.5])
        return np.nan_to_num(episode.actions)

    assert not find_ignored(compute_result, arguments)


def test_identify_ignores_no_setting():
    settings = {"history": 1, "effort": 1, "push": 0.3, "linear_range": 1, "free_cart": True}
    assert settings.keys() == list_parameters(Identify)
    assert not find_ignored(
        lambda seed=0, **x: gx.solve(ONE_POLE, "identify", seed=seed, **x).policy.weights,
        settings | {"seed": 1} | PLANT_KEYWORDS,
    )
