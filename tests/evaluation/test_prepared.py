"""Repeated calls reuse their buffers, and must give what a plain loop over the env gives."""

import dataclasses

import gymnasium as gym
import numpy as np
import pytest
from helpers import ONE_POLE, load_controller, sample_weights

import gx_cartpole as gx

LIMIT = 400  # more than the first kernel call of prepared episodes takes


def count_survived_steps(policy):
    env = gym.make(ONE_POLE)
    observation = env.reset(seed=0)[0]
    for step in range(LIMIT):
        observation, _, terminated, _, _ = env.step(policy(observation))
        if terminated:
            return step
    return LIMIT


@pytest.fixture(scope="module")
def population():
    solution = load_controller(ONE_POLE)
    weights = (
        solution.weights + sample_weights(solution.network, 24) * np.linspace(0, 2, 24)[:, None]
    )
    weights = np.random.default_rng(0).permutation(weights)
    expected = [count_survived_steps(solution.network.policy(row)) for row in weights]
    assert min(expected) < 100 and max(expected) == LIMIT
    return solution.network, weights, expected


@pytest.mark.parametrize("size", [1, 2, 12])
def test_repeated_evaluate_returns_independent_results(population, size):
    network, weights, expected = population
    batches = weights.reshape(-1, size, network.n_weights)
    results = [gx.evaluate(ONE_POLE, network, x, max_steps=LIMIT) for x in batches]
    assert np.concatenate(results).tolist() == expected


def test_repeated_objective_counts_each_episode(population):
    (network, weights, expected), results = population, []
    result = gx.solve(
        ONE_POLE,
        lambda objective, seed: results.extend(map(objective, weights)),
        network=network,
        max_steps=LIMIT,
        stop_on_success=False,
    )
    assert results == expected
    assert result.steps == sum(min(x + 1, LIMIT) for x in expected)


@pytest.mark.parametrize("settings", [{}, {"stop_on_success": False}, {"max_steps": 100}])
def test_callback_does_not_change_the_result_of_a_function(population, settings):
    """Without a callback, a failure that is no improvement is counted without a record."""

    def run_agent(objective, seed):
        rows = sample_weights(population[0], 150, seed) * 0.5
        for first in range(0, 90, 3):
            objective(rows[first : first + 3])
        for row in rows[90:]:
            objective(row)

    arguments = {"network": population[0], "max_evaluations": 140, "seed": 3, **settings}
    actual, expected = (
        dataclasses.replace(gx.solve(ONE_POLE, run_agent, callback=x, **arguments), seconds=0)
        for x in (None, lambda generation: None)
    )
    assert actual.generations > len(actual.curve) > 1
    assert vars(actual) == vars(expected)


def test_prepared_evaluate_still_converts_and_validates(population):
    network, weights, expected = population
    gx.evaluate(ONE_POLE, network, weights, max_steps=LIMIT)
    assert (
        gx.evaluate(ONE_POLE, network, np.asfortranarray(weights), max_steps=LIMIT).tolist()
        == expected
    )
    with pytest.raises(ValueError, match="weights must be finite"):
        gx.evaluate(ONE_POLE, network, weights * np.nan, max_steps=LIMIT)
    with pytest.raises(ValueError, match="workers must be"):
        gx.evaluate(ONE_POLE, network, weights, max_steps=LIMIT, workers=0)
