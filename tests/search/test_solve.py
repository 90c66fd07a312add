import gymnasium as gym
import numpy as np
import pytest
from helpers import (
    AGENT_PARAMS,
    GOMEZ,
    ONE_POLE,
    TWO_POLES,
    TWO_POLES_NO_VELOCITY,
    load_controller,
    make_scripted_optimizer,
)

import gx_cartpole as gx
from gx_cartpole.agents.cmaes import Cmaes
from gx_cartpole.tasks.registry import TASKS


@pytest.mark.parametrize("agent", AGENT_PARAMS)
def test_solve_is_deterministic_per_seed(agent):
    result = gx.solve(ONE_POLE, agent, seed=0)
    assert result.solved and gx.verify(ONE_POLE, result.policy).solved
    assert 0 < result.evaluations_to_success <= result.evaluations
    assert result == gx.solve(ONE_POLE, agent, seed=0, workers=2)
    assert result.policy != gx.solve(ONE_POLE, agent, seed=1).policy


def make_agent_task_params():
    for param in AGENT_PARAMS:
        for env_id in TASKS:
            uses_pgpe = param.values == ("tuned",) and "SwingUp" in env_id
            marks = pytest.mark.needs("evosax") if uses_pgpe else param.marks
            yield pytest.param(*param.values, env_id, marks=marks)


@pytest.mark.parametrize(("agent", "env_id"), list(make_agent_task_params()))
def test_solve_respects_budget_and_agrees_with_verify(agent, env_id):
    if agent == "identify" and "SwingUp" in env_id:
        with pytest.raises(ValueError, match="cannot solve"):
            gx.solve(env_id, agent)
        return
    generations = []
    result = gx.solve(
        env_id, agent, seed=2**64 - 1, max_evaluations=301, callback=generations.append
    )
    assert result.evaluations == 301 or (result.solved and result.evaluations < 301)
    assert result.reason == ("solved" if result.evaluations_to_success else "budget")
    assert gx.verify(env_id, result.policy).solved == result.solved
    assert len(generations) == result.generations
    assert generations[-1].evaluations == result.evaluations


@pytest.mark.parametrize("env_id", GOMEZ)
@pytest.mark.parametrize("agent", ["cmaes", "tuned"])
def test_solve_solves_gomez_tasks(env_id, agent):
    assert gx.verify(env_id, gx.solve(env_id, agent, seed=10_001).policy).solved


def test_solve_counts_evaluations_and_steps():
    passing = load_controller(ONE_POLE)
    failing = passing.network.policy(0 * passing.weights)
    optimizer = make_scripted_optimizer(
        [failing] * 4, [failing, passing, failing, passing, failing]
    )
    result = gx.solve(ONE_POLE, optimizer)
    assert (result.evaluations, result.evaluations_to_success, result.generations) == (9, 6, 2)
    assert result.steps == 200_000 + 7 * (gx.verify(ONE_POLE, failing).steps + 1)
    assert result.policy == passing


def test_solve_returns_best_policy_at_budget():
    generations = []
    result = gx.solve(TWO_POLES, "random", max_evaluations=500, callback=generations.append)
    assert (result.solved, result.reason, result.evaluations) == (False, "budget", 500)
    assert gx.verify(TWO_POLES, result.policy).steps == max(g.best_fitness for g in generations)


def test_solve_applies_min_generalization():
    policy = load_controller(TWO_POLES_NO_VELOCITY)
    score = gx.verify(TWO_POLES_NO_VELOCITY, policy).generalization
    for threshold, solved in ((score, True), (score + 1, False)):
        result = gx.solve(
            TWO_POLES_NO_VELOCITY,
            make_scripted_optimizer([policy]),
            max_evaluations=1,
            min_generalization=threshold,
        )
        assert (result.solved, result.evaluations, result.uncounted["tests"]) == (solved, 1, 1)
        verification = gx.verify(TWO_POLES_NO_VELOCITY, policy, min_generalization=threshold)
        assert verification.solved == solved


def test_solve_uses_env_keywords():
    env = gym.make(ONE_POLE, half_length=0.05, force_limit=3.0, start_spread=0.02)
    result = gx.solve(env, "cmaes", seed=3)
    assert result.policy.task == env.unwrapped.task
    assert gx.verify(env, result.policy, seed=3).solved
    assert result.policy != gx.solve(ONE_POLE, "cmaes", seed=3).policy


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"agent": "cma"}, "Did you mean 'cmaes'"),
        ({"sigam": 1}, "Did you mean 'sigma'"),
        ({"sigma": -1}, "sigma"),
        ({"seed": -1}, "seed"),
        ({"patience": 0}, "patience"),
        ({"options": {"popsize": 50}}, "population"),
        ({"agent": "neat", "network": gx.Mlp([4, 1])}, "its own networks"),
        ({"max_evaluations": 0}, "max_evaluations"),
        ({"population": 10**9}, "limit"),
        ({"network": gx.Mlp([6, 1])}, "another task"),
        ({"agent": make_scripted_optimizer(np.full((2, 40), np.nan))}, "finite"),
        ({"agent": make_scripted_optimizer(np.zeros((2, 39)))}, "shape"),
        ({"agent": make_scripted_optimizer([])}, "no candidates"),
    ],
)
def test_solve_rejects_invalid_arguments(arguments, message):
    with pytest.raises(ValueError, match=message):
        gx.solve(ONE_POLE, **arguments)


def test_solve_forwards_variadic_settings():
    def create_optimizer(network, seed, **settings):
        return Cmaes(network, seed, **settings)

    expected = gx.solve(ONE_POLE, sigma=0.2, margin=None).policy
    assert gx.solve(ONE_POLE, create_optimizer, sigma=0.2).policy == expected
