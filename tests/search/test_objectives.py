"""`solve` and `study` with a user's fitness."""

import json

import gymnasium as gym
import numpy as np
import pytest
from helpers import ONE_POLE, compute_effort_reward, load_controller, make_scripted_optimizer

import gx_cartpole as gx
from gx_cartpole.cli.main import main

SETTINGS = {"network": gx.Mlp([4, 1]), "max_steps": 200, "stop_on_success": False}


def compute_effort_fitness(trajectories):
    return (trajectories.step_counts - np.nansum(trajectories.actions**2, axis=2)).mean(1)


OBJECTIVES = [
    {"reward_function": compute_effort_reward},
    {"fitness_function": compute_effort_fitness},
]


@pytest.mark.parametrize("objective", OBJECTIVES)
def test_search_improves_objective_after_success(objective):
    arguments = SETTINGS | objective | {"max_evaluations": 600, "seed": 1}
    result = gx.solve(ONE_POLE, **arguments)
    first = gx.solve(ONE_POLE, **arguments | {"stop_on_success": True})
    assert (result.evaluations, result.reason, first.reason) == (600, "budget", "solved")
    assert result.evaluations_to_success == first.evaluations_to_success
    assert result.fitness == gx.evaluate(ONE_POLE, [result.policy], max_steps=200, **objective)
    assert result.fitness > first.fitness
    assert gx.verify(ONE_POLE, first.policy)
    assert result.solved == gx.verify(ONE_POLE, result.policy).solved


def test_short_training_episode_is_not_success():
    optimizer = make_scripted_optimizer([[0, 0, 1, 1]])  # It ignores the cart, which drifts away.
    arguments = SETTINGS | OBJECTIVES[0] | {"max_steps": 20, "stop_on_success": True}
    result = gx.solve(ONE_POLE, optimizer, **arguments)
    assert (result.steps, result.uncounted["tests"], result.solved) == (20, 1, False)


@pytest.mark.parametrize("keywords", [{}, {"fitness": "damping"}, {"start_spread": 0.01}])
def test_search_trains_on_time_limit_and_tests_full_criterion(keywords):
    candidates = [gx.Mlp([4, 1]).policy([0, 0, 1, 1])], [load_controller(ONE_POLE)]
    optimizer = make_scripted_optimizer(*candidates)  # The first one drifts off the track.
    result = gx.solve(gym.make(ONE_POLE, max_episode_steps=20, **keywords), optimizer)
    assert result.steps == 2 * 20 * (8 if "start_spread" in keywords else 1)
    assert (result.evaluations_to_success, result.uncounted["tests"]) == (2, 2)
    assert result == gx.solve(ONE_POLE, optimizer, max_steps=20, **keywords)


def test_default_fitness_can_spend_whole_budget():
    result = gx.solve(ONE_POLE, seed=1, max_evaluations=120, stop_on_success=False)
    assert result.solved and result.evaluations == 120 > result.evaluations_to_success


@pytest.mark.parametrize(("time_limit", "expected"), [(None, 1000), (50, 50)])
def test_fitness_function_gets_training_episodes(time_limit, expected):
    received = []

    def compute_fitness(trajectories):
        received.append(trajectories.actions.shape)
        return trajectories.step_counts.min(1)

    env = gym.make(ONE_POLE, max_episode_steps=time_limit, start_spread=0.01)
    gx.solve(env, "random", max_evaluations=1, rollouts=3, fitness_function=compute_fitness)
    assert received == [(1, 3, expected)]


@pytest.mark.parametrize("objective", OBJECTIVES)
def test_study_stores_only_name(objective, tmp_path):
    ((name, function),), arguments = objective.items(), SETTINGS | {"max_evaluations": 40}
    study = gx.study(ONE_POLE, seeds=[1, 2], workers=2, out=tmp_path, **arguments, **objective)
    assert study.results[1] == gx.solve(ONE_POLE, seed=2, **arguments, **objective)
    (loaded,) = gx.load_studies(tmp_path)
    assert loaded.results == study.results and f"{name}={function.__name__}" in repr(loaded)
    json.dumps(loaded.summary())

    def compute_constant(*arguments):
        return 1.0 if len(arguments) == 2 else arguments[0].step_counts * 2.0

    compute_constant.__name__ = function.__name__
    arguments |= {"seeds": [1, 2], "out": tmp_path, name: compute_constant}
    assert [study, gx.study(ONE_POLE, **arguments)] == gx.load_studies(tmp_path)


def test_command_runs_named_function_only_when_given(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    source = "open('ran', 'w').close()\ndef Effort(state, action):\n    return 1 - action**2\n"
    (tmp_path / "My Rewards.py").write_text(source)
    options = ["--set", "reward_function=My Rewards.py:Effort", "--set", "max_steps=1,000"]
    assert main(["solve", "--seed", "1", "--out", "run", *options]) == 0
    assert "reward_function=Effort#" in capsys.readouterr().out
    (tmp_path / "ran").unlink()
    assert main(["verify", "run"]) == main(["replay", "run"]) == 0
    assert not (tmp_path / "ran").exists()
    policy = gx.load("run/policy.json")
    with pytest.raises(ValueError, match="only the name of the reward_function Effort"):
        gx.evaluate(policy.task, [policy])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"fitness_function": lambda t: t.actions.sum(2)}, "has NaN.*np.nansum"),
        ({"fitness_function": lambda t: 1.0}, r"shape \(\d+,\) or \(\d+, 1\), not \(\)"),
        ({"fitness_function": lambda t: t.step_counts * np.inf}, "must be finite"),
        ({"fitness_function": "effort"}, "must be a function"),
        ({"reward_function": lambda s, a: gx.math.log(-abs(a))}, "<lambda> gave a reward"),
        ({"max_steps": 1001, "fitness": "damping"}, "at most 1,000 steps"),
        ({"stop_on_success": "no"}, "True or False"),
    ],
)
def test_invalid_objective_is_rejected(arguments, message):
    with pytest.raises(ValueError, match=message):
        gx.solve(ONE_POLE, **arguments)


def test_verify_ignores_reward_function():
    policy = load_controller(ONE_POLE)
    assert gx.verify(ONE_POLE, policy, **OBJECTIVES[0]) == gx.verify(ONE_POLE, policy)
