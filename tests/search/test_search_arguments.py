"""Another value of any argument that bears on a search changes its outcome, or is refused."""

import inspect
import random

import gymnasium as gym
import numpy as np
import pytest
from helpers import AGENT_PARAMS, ONE_POLE, TWO_POLES, TWO_POLES_NO_VELOCITY

import gx_cartpole as gx
from gx_cartpole.agents.registry import AGENTS
from gx_cartpole.evaluation.registry import EVALUATORS
from gx_cartpole.search.config import ObjectiveSettings
from gx_cartpole.search.settings import SearchSettings, resolve_config
from gx_cartpole.tasks.registry import TASKS
from gx_cartpole.tasks.typed_keywords import EnvKeywords

# Other tests show that these leave the result unchanged, or cover them by their own effect.
WITHOUT_EFFECT = {"workers", "executor", "progress", "out", "settings"}
# The tests of the JAX back end, and of neat-python's files and reporters, cover these.
TESTED_ELSEWHERE = {"backend", "config_path", "reporters"}
SEARCH_SETTINGS = {"network", *ObjectiveSettings._fields} | {
    name for evaluator in EVALUATORS.values() for name in evaluator.settings_class._fields
}
OTHER_VALUES = {
    "env": TWO_POLES,
    "agent": "cosyne",
    "agents": ["cosyne"],
    "seed": 7,
    "seeds": [7],
    "max_evaluations": 3,
    "callback": lambda generation: True,
    "code_version": "2",
    "label": "Ours",
    "grid": {"bound": [0.5]},
    "fitness_function": lambda episodes: -episodes.step_counts,
    "max_steps": 2,
    "max_simulated_steps": 1,
    "protocol": "fixed",
    "rollouts": 3,
}
OTHER_AGENT_VALUES = {
    "min_sigma": 0.5,
    "margin": 0.9,
    "initial": "zero",
    "population": 12,
    "growth": 3,
    "patience": 2,
    "options": {"CMA_active": False},
    "stagnation": 1,
    "threshold": 0.5,
    "survival": 0.8,
    "mutation_noise": "uniform",
    "weight_limit": 0.5,
    "bound": 0.7,
    "decay_generations": 3,
    "optimizer": "random",
    "optimizer_settings": {"sigma": 0.1},
    "mirror": [1] * 6,
    "history": 1,
    "new_link": 0.9,
    "new_node": 0.9,
    "starts": 3,
}
# A setting takes effect only after the event that these bring about, such as a restart.
CONTEXTS = {
    "growth": {"patience": 1},
    "burst_scale": {"stagnation": 1},
    "heat": {"starts": 2, "heat": 2},
    "decay": {"decay": 0.5, "decay_generations": 1},
    "starts": {"starts": 2, "heat": 2},
    "weight_coefficient": {"threshold": 0.5},
}


def describe_outcome(function, *arguments, **settings):
    """Return what a caller can observe, or None if the call is refused."""
    try:
        outcome = function(*arguments, **settings)
    except ValueError:
        return None
    if isinstance(outcome, gx.Result):
        return outcome
    studies = outcome if isinstance(outcome, list) else [outcome]
    return [(study.custom_label, study.results) for study in studies]


def test_typed_keywords_equal_declared_settings():
    assert SearchSettings.__optional_keys__ - EnvKeywords.__optional_keys__ == SEARCH_SETTINGS


@pytest.mark.parametrize("function", [gx.solve, gx.study, gx.sweep])
def test_each_argument_is_honoured_or_refused(function):
    parameters = inspect.signature(function).parameters
    defaults = {"env": ONE_POLE, "seeds": [1], "agent": "random", "agents": "random"}
    arguments = {name: x for name, x in defaults.items() if name in parameters}
    expected = describe_outcome(function, **arguments)
    assert expected
    other_values = OTHER_VALUES | {"network": gx.Mlp([4, 1]), "stop_on_success": False}
    for name in (parameters.keys() | SEARCH_SETTINGS) - WITHOUT_EFFECT - TESTED_ELSEWHERE:
        budget = {"max_evaluations": 500} if name == "stop_on_success" else {}
        actual = describe_outcome(function, **arguments | budget | {name: other_values[name]})
        assert actual != expected, name


def test_each_search_setting_is_honoured_or_refused(env_id):
    task = TASKS[env_id]
    other_values = OTHER_VALUES | {"network": gx.Mlp([task.observation_size, 1])}
    arguments = {"agent": "random", "seed": random.Random(env_id).randrange(99)}
    arguments["max_evaluations"] = 2
    expected = gx.solve(env_id, **arguments)
    for name in SEARCH_SETTINGS - TESTED_ELSEWHERE - {"stop_on_success"}:
        assert (
            describe_outcome(gx.solve, env_id, **arguments, **{name: other_values[name]})
            != expected
        ), name
    assert (
        describe_outcome(gx.solve, gym.make(env_id, max_episode_steps=2), **arguments) != expected
    )
    is_refused = describe_outcome(gx.solve, env_id, **arguments, stop_on_success=True) is None
    assert is_refused == (env_id == "RandomizedSwingUp-v0")


def make_other_value(name, value):
    if name in OTHER_AGENT_VALUES and OTHER_AGENT_VALUES[name] != value:
        return OTHER_AGENT_VALUES[name]
    if isinstance(value, bool):
        return not value
    return "uniform" if name == "initial" else 2 * value if isinstance(value, int) else value / 2


@pytest.mark.parametrize("agent", AGENT_PARAMS)
def test_each_agent_setting_is_honoured_or_refused(agent):
    spec = AGENTS[agent]
    names = spec.read_settings().defaults.keys() - TESTED_ELSEWHERE
    base = {"max_evaluations": 4 if agent == "identify" else 400, "stop_on_success": False}
    base |= {"max_steps": 50} | ({"population": 20} if agent in ("neat", "cne") else {})
    base |= {"trials": 1} if agent == "esp" else {}

    def list_generations(settings):
        generations = []
        outcome = describe_outcome(
            gx.solve, TWO_POLES, agent, callback=generations.append, **settings
        )
        return None if outcome is None else generations

    default_generations = list_generations(base)
    for name in sorted(names):
        settings = base | CONTEXTS.get(name, {})
        value = resolve_config(TWO_POLES, agent, None, settings).agent_settings[name]
        expected = list_generations(settings) if name in CONTEXTS else default_generations
        assert expected
        assert list_generations(settings | {name: make_other_value(name, value)}) != expected, name


@pytest.mark.parametrize(
    ("agent", "settings", "name"),
    [
        ("cmaes", {"bounded": False, "margin": 0.1}, "margin"),
        ("cmaes", {"bounded": False, "initial": np.zeros(40), "bound": 2}, "bound"),
        ("cmaes", {"options": {"bounds": [-1, 1]}, "bounded": False}, "bounded"),
        ("tuned", {"heat": 5}, "heat"),
        ("tuned", {"optimizer_settings": {"bounded": False, "margin": 0.1}}, "margin"),
        ("pgpe", {"decay_generations": 5}, "decay_generations"),
        ("cosyne", {"mutation_rate": 0, "mutation_scale": 1}, "mutation_scale"),
        ("neat", {"tests_champions": True}, "tests_champions"),
    ],
)
def test_setting_without_effect_is_refused(agent, settings, name):
    with pytest.raises(ValueError, match=f"^{name} has no effect"):
        gx.solve(ONE_POLE, agent, **settings)


def test_champions_are_accepted_under_damping_fitness():
    config = resolve_config(TWO_POLES_NO_VELOCITY, "neat", None, {"tests_champions": True})
    assert config.agent_settings["tests_champions"]
