"""Simulated steps as a cost and as a budget, and the objective's envs and submissions."""

import copy
import pickle
import shutil

import gymnasium as gym
import numpy as np
import pytest
from helpers import (
    ONE_POLE,
    ROOT,
    SWING_UP,
    TWO_POLES,
    compute_effort_reward,
    load_controller,
    make_scripted_optimizer,
    run_episode,
    sample_weights,
)

import gx_cartpole as gx

NETWORK = gx.Mlp([4, 8, 1])
FAILING_WEIGHTS = sample_weights(NETWORK, 6, scale=0.1)
ZERO_ACTION = np.zeros(1)


def count_steps(weights, **keywords):
    """Count the steps of a failing episode through the env."""
    return int(run_episode(ONE_POLE, NETWORK.policy(weights), 10**5, **keywords)[0]) + 1


def step_env(env, count):
    env.reset()
    for _ in range(count):
        if any(env.step(ZERO_ACTION)[2:4]):
            env.reset()


def train_and_submit(objective, seed):
    step_env(objective.make_env(start_spread=0.01), 100 + seed)
    objective.submit_policy(NETWORK.policy(FAILING_WEIGHTS[0]))
    step_env(objective.make_env(reward_function=compute_effort_reward), 50)
    objective.submit_policy(load_controller(ONE_POLE))
    step_env(objective.make_env(), 1000)


def test_steps_to_success_omit_the_solution_and_later_candidates():
    last = [*FAILING_WEIGHTS[3:5], load_controller(ONE_POLE).weights, FAILING_WEIGHTS[5]]
    result = gx.solve(ONE_POLE, make_scripted_optimizer(FAILING_WEIGHTS[:3], np.array(last)))
    assert result.steps_to_success == sum(map(count_steps, FAILING_WEIGHTS[:5]))
    assert result.steps == sum(map(count_steps, FAILING_WEIGHTS)) + 100_000


def test_each_rollout_counts():
    def solve(rollouts):
        agent = make_scripted_optimizer(FAILING_WEIGHTS)
        return gx.solve(ONE_POLE, agent, start_spread=1e-9, rollouts=rollouts)

    assert solve(32).steps == 32 * solve(1).steps == 32 * sum(map(count_steps, FAILING_WEIGHTS))


@pytest.mark.parametrize("agent", ["cmaes", "neat", "identify"])
def test_step_budget_admits_exactly_the_successes_within_it(agent):
    unlimited = gx.solve(TWO_POLES, agent, seed=1)
    budget = unlimited.steps_to_success + (agent != "identify")  # A submission needs no step.
    enough = gx.solve(TWO_POLES, agent, seed=1, max_simulated_steps=budget)
    assert (enough.policy, enough.steps_to_success) == (
        unlimited.policy,
        unlimited.steps_to_success,
    )
    short = gx.solve(TWO_POLES, agent, seed=1, max_simulated_steps=budget - 1)
    assert (short.reason, short.evaluations_to_success) == ("budget", None)
    assert short.evaluations == unlimited.evaluations_to_success - 1


def test_step_budget_ends_the_monitor_curve():
    result = gx.solve(SWING_UP, "random", max_simulated_steps=20_000)
    assert result.reason == "budget" and len(result.curve) > 2
    assert result.curve[-1][0] == result.evaluations < 1000


@pytest.mark.parametrize("settings", [{}, {"max_simulated_steps": 3000}])
def test_resumed_search_has_the_same_steps(tmp_path, settings):
    expected = gx.solve(TWO_POLES, seed=1, **settings)
    gx.solve(TWO_POLES, seed=1, out=tmp_path, max_evaluations=30, **settings)
    assert gx.solve(TWO_POLES, seed=1, out=tmp_path, **settings) == expected
    assert gx.load_run(tmp_path).result == expected
    with pytest.raises(ValueError, match="max_simulated_steps is"):
        gx.solve(TWO_POLES, seed=1, out=tmp_path, max_simulated_steps=5000)


def test_checkpoint_of_version_3_continues(tmp_path):
    shutil.copytree(ROOT / "tests/fixtures/version-3/unsolved_run", tmp_path / "run")
    run = gx.load_run(tmp_path / "run")
    arguments = run.result.policy.task, run.result.agent
    expected = gx.solve(*arguments, seed=run.result.seed)
    assert expected.steps_to_success
    assert gx.solve(*arguments, seed=run.result.seed, out=tmp_path / "run") == expected


def test_env_steps_count_and_submissions_do_not():
    result = gx.solve(ONE_POLE, train_and_submit)
    assert (result.reason, result.evaluations) == ("solved", 2)
    assert result.steps == result.steps_to_success == 150
    assert result.uncounted["test_steps"] == count_steps(FAILING_WEIGHTS[0]) + 100_000
    assert result.training_keywords.keys() == {"start_spread", "reward_function"}
    assert result.policy.task == gym.make(ONE_POLE).unwrapped.task


def test_learner_runs_on_workers_and_in_a_directory(tmp_path):
    arguments = {"seeds": [1, 2], "out": tmp_path, "code_version": 1}
    study = gx.study(ONE_POLE, train_and_submit, workers=2, **arguments)
    assert [result.steps_to_success for result in study.results] == [151, 152]
    assert gx.load_studies(tmp_path)[0].results == study.results
    assert gx.study(ONE_POLE, train_and_submit, [1, 2]).results == study.results


def test_step_budget_ends_a_learner():
    result = gx.solve(ONE_POLE, train_and_submit, max_simulated_steps=149)
    assert (result.reason, result.steps, result.evaluations) == ("budget", 149, 1)
    assert gx.solve(ONE_POLE, train_and_submit, max_simulated_steps=150).solved
    with pytest.raises(ValueError, match="spent max_simulated_steps=99 before it submitted"):
        gx.solve(ONE_POLE, train_and_submit, max_simulated_steps=99)


@pytest.mark.parametrize(("mode", "expected"), [("SameStep", 3 * 12), ("NextStep", 3 * 10)])
def test_vector_env_counts_simulated_steps_only(mode, expected):
    def run(objective, seed):
        envs = objective.make_vec(3, max_episode_steps=4, autoreset_mode=mode)
        envs.reset()
        for _ in range(12):
            envs.step(np.zeros((3, 1)))
        envs.set_attr("gravity", [1.0, 2.0, 3.0])
        objective.submit_policy(NETWORK.policy(FAILING_WEIGHTS[0]))

    result = gx.solve(ONE_POLE, run)
    assert (result.steps, result.reason) == (expected, "returned")
    assert result.training_keywords == {"max_episode_steps": "4", "gravity": "varied"}


def test_envs_follow_the_seed_and_the_time_limit():
    def list_starts(seed):
        starts = []

        def run(objective, seed):
            env, envs = objective.make_env(), objective.make_vec(2)
            starts.extend([env.reset()[0][0], *envs.reset()[0][:, 0]])
            assert [env.step(ZERO_ACTION)[3] for _ in range(3)] == [False, False, True]
            copy.deepcopy(env).step(ZERO_ACTION)
            with pytest.raises(TypeError, match="count their steps"):
                pickle.dumps(env)
            env.unwrapped.gravity = 2
            objective.submit_policy(NETWORK.policy(FAILING_WEIGHTS[0]))

        result = gx.solve(
            gym.make(ONE_POLE, max_episode_steps=3, start_spread=0.01), run, seed=seed
        )
        assert (result.steps, result.training_keywords) == (4, {"gravity": "2"})
        return starts

    assert list_starts(1) == list_starts(1)
    assert len({*list_starts(1), *list_starts(2)}) == 6


def test_objective_scores_policies_and_the_last_submission_is_the_result():
    policies = [gx.Linear(4).policy(weights) for weights in ([0, 0, 1, 1], [0, 0, -1, 0])]
    expected = gx.evaluate(ONE_POLE, policies).tolist()

    def run(objective, seed):
        assert objective(policies).tolist() == expected
        objective.submit_policy(policies[1])
        assert objective(policies[0]) == expected[0] > expected[1]

    result = gx.solve(ONE_POLE, run)
    assert (result.policy, result.fitness, result.evaluations) == (policies[1], expected[1], 4)
    assert result.steps == 2 * expected[0] + expected[1] + 3 and result.training_keywords is None


@pytest.mark.parametrize(
    ("use_objective", "message"),
    [
        (lambda x: x.make_env(observation_scale=1.0), "another observation_scale"),
        (lambda x: x.make_vec(2, step_seconds=0.01), "another step_seconds"),
        (lambda x: x.make_env(gravty=1), "gravity"),
        (lambda x: x.make_vec(0), "num_envs"),
        (lambda x: x.submit_policy(FAILING_WEIGHTS[0]), "expected a policy"),
        (lambda x: x.submit_policy(load_controller(TWO_POLES)), "inputs"),
        (
            lambda x: x(load_controller(ONE_POLE).attach_env(ONE_POLE, observation_scale=1.0)),
            "the policy has observation_scale",
        ),
        (lambda x: step_env(x.make_env(), 5), "without calling its objective or submitting"),
    ],
)
def test_invalid_use_of_the_objective_is_refused(use_objective, message):
    with pytest.raises(ValueError, match=message):
        gx.solve(ONE_POLE, lambda objective, seed: use_objective(objective))


def test_identify_ends_its_trials_at_the_time_limit():
    result = gx.solve(ONE_POLE, "identify", max_steps=10, max_evaluations=3, stop_on_success=False)
    assert result.steps == 30


@pytest.mark.parametrize("episode_count", [1, 2, 3])
def test_columns_of_a_fitness_function_are_not_averaged(episode_count):
    def compute_objectives(episodes):
        return np.tile(episodes.step_counts.mean(1, keepdims=True), max(episode_count, 2))

    settings = {"start_spread": 0.01, "rollouts": episode_count}
    with pytest.raises(ValueError, match=r"one value per row.*\.mean\(1\)"):
        gx.solve(ONE_POLE, fitness_function=compute_objectives, **settings)
