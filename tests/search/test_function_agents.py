"""An agent that is a function `run(objective, seed)`."""

import copy
import functools
import multiprocessing
import pickle
import random
import threading
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.pool import ThreadPool

import numpy as np
import pytest
import scipy.optimize
from helpers import ONE_POLE, SWING_UP, TWO_POLES

import gx_cartpole as gx
from gx_cartpole.agents import registry
from gx_cartpole.report import tables

UNSOLVABLE = {"force_limit": 0.1}


def guess_weights(objective, seed, *, batch_size=7):
    rng = np.random.default_rng(seed)
    while True:
        objective(rng.uniform(-1, 1, (batch_size, objective.n_weights)))


class BatchGuesser:
    def __init__(self, network, seed):
        self.rng, self.shape = np.random.default_rng(seed), (7, network.n_weights)

    def ask(self):
        return self.rng.uniform(-1, 1, self.shape)

    def tell(self, fitness):
        pass


def evolve(objective, seed):
    bounds = [(-1, 1)] * objective.n_weights
    scipy.optimize.differential_evolution(lambda x: -objective(x), bounds, popsize=1, rng=seed)


def guess_from_global_generator(objective, seed):
    while True:
        objective([random.uniform(-1, 1) for _ in range(objective.n_weights)])


@pytest.mark.parametrize(
    ("env_id", "settings"),
    [
        (ONE_POLE, {}),
        (TWO_POLES, {"max_evaluations": 31}),
        (SWING_UP, {"max_evaluations": 20, "protocol": "fixed"}),
    ],
)
def test_function_equals_optimizer_with_same_candidates(env_id, settings):
    actual, expected = (
        gx.solve(env_id, x, seed=1, **settings) for x in (guess_weights, BatchGuesser)
    )
    assert vars(actual) | {"agent": "", "seconds": 0} == vars(expected) | {
        "agent": "",
        "seconds": 0,
    }


@pytest.mark.parametrize("budget", [2, 100])
def test_returned_weights_are_the_result_on_random_balancing(budget):
    def return_untried_point(objective, seed):
        objective(np.zeros((2, objective.n_weights)))
        return np.full(objective.n_weights, 0.5)

    result = gx.solve(ONE_POLE, return_untried_point, max_evaluations=budget, start_spread=0.01)
    assert set(result.policy.weights) == {0.5}


@pytest.mark.parametrize("settings", [{}, {"max_evaluations": 5, **UNSOLVABLE}])
def test_last_call_returns_and_next_call_ends_function(settings):
    log = []

    def log_calls(objective, seed):
        rng = np.random.default_rng(seed)
        while True:
            log.append(objective(rng.uniform(-1, 1, objective.n_weights)))

    result = gx.solve(ONE_POLE, log_calls, **settings)
    assert len(log) == result.evaluations and max(log) == result.fitness


def test_search_ends_under_thread_pool_and_wrapped_error():
    def map_in_threads(objective, seed):
        rng = np.random.default_rng(seed)
        with ThreadPool(2) as pool:
            try:
                while True:
                    pool.map_async(objective, rng.uniform(-1, 1, (8, 40))).get(timeout=20)
            except multiprocessing.TimeoutError:
                pytest.fail("a thread of the pool has died")
            except Exception as error:
                raise RuntimeError("as SciPy wraps it") from error

    assert gx.solve(ONE_POLE, map_in_threads, max_evaluations=11, **UNSOLVABLE).evaluations == 11


def test_partial_is_labelled_by_its_function_and_keywords():
    study = gx.study(ONE_POLE, functools.partial(guess_weights, batch_size=3), [1])
    assert study.agent_label == "guess_weights (batch_size=3)"
    assert study.results[0].evaluations == 3 * study.results[0].generations


def test_run_that_returns_counts_what_it_spent():
    def try_zeros(objective, seed):
        objective(np.zeros((5, objective.n_weights)))

    table = tables.text([gx.study(ONE_POLE, try_zeros, [1, 2])])
    assert "≥5 " in table and "100,000" not in table and "whole budget" not in table


@pytest.mark.parametrize(
    "settings", [{"min_generalization": 300}, {"fitness_function": lambda x: -x.step_counts}]
)
def test_first_success_does_not_depend_on_batch_size(settings):
    counts = {
        gx.solve(ONE_POLE, guess_weights, batch_size=size, **settings).evaluations_to_success
        for size in (1, 200)
    }
    assert len(counts) == 1 and None not in counts


@pytest.mark.parametrize("returns_weights", [False, True])
def test_result_on_changing_episodes_is_not_last_trial(returns_weights):
    def try_two_points(objective, seed):
        objective(np.zeros(objective.n_weights)), objective(np.ones(objective.n_weights))
        return np.full(objective.n_weights, 0.5) if returns_weights else None

    assert set(gx.solve(SWING_UP, try_two_points).policy.weights) == {0.5 * returns_weights}


def test_objective_is_called_from_threads(tmp_path):
    def evaluate_in_threads(objective, seed):
        with ThreadPoolExecutor(2) as pool:
            list(pool.map(objective, np.random.rand(6, objective.n_weights)))  # noqa: NPY002

    def add_noise(episodes):
        return episodes.step_counts + random.random()

    result = gx.solve(TWO_POLES, evaluate_in_threads, out=tmp_path, fitness_function=add_noise)
    assert result.evaluations == len(gx.load_run(tmp_path).generations) == 6


def test_objective_gives_fitness_and_counts():
    weights, values = np.random.default_rng(0).uniform(-0.1, 0.1, (4, 42)), []

    def evaluate_twice(objective, seed):
        values.extend([objective(weights[0]), copy.deepcopy(objective)(weights[1:])])
        with pytest.raises(TypeError, match="another process"):
            pickle.dumps(objective)

    result = gx.solve(TWO_POLES, evaluate_twice)
    assert (result.evaluations, result.generations, result.reason) == (4, 2, "returned")
    assert type(values[0]) is float
    assert [values[0], *values[1]] == gx.evaluate(TWO_POLES, gx.Mlp([6, 6, 1]), weights).tolist()


@pytest.mark.slow
@pytest.mark.parametrize("agent", [evolve, guess_from_global_generator])
def test_study_matches_solve_and_leaves_no_thread(agent):
    threads = threading.enumerate()
    expected = [
        gx.solve(ONE_POLE, agent, seed=x, callback=lambda _: random.random()) for x in range(4)
    ]
    assert gx.study(ONE_POLE, agent, range(4)).results == expected and all(expected)
    assert set(threading.enumerate()) <= set(threads)
    assert gx.study(ONE_POLE, agent, range(4), workers=2).results == expected


def test_sweep_is_stored_and_continued(tmp_path, simulated_seeds):
    arguments = {"grid": {"batch_size": [1, 4]}, "seeds": [1], "code_version": "1", **UNSOLVABLE}
    gx.sweep(ONE_POLE, guess_weights, max_evaluations=8, out=tmp_path, **arguments)
    simulated_seeds.clear()
    studies = gx.sweep(ONE_POLE, guess_weights, max_evaluations=12, out=tmp_path, **arguments)
    assert len(simulated_seeds) == 4 + 1
    assert studies == gx.sweep(ONE_POLE, guess_weights, max_evaluations=12, **arguments)


def test_stopped_run_continues(tmp_path):
    arguments = {"max_evaluations": 60, "code_version": "1", **UNSOLVABLE}
    stopped = gx.solve(
        ONE_POLE, evolve, out=tmp_path, callback=lambda x: x.number == 9, **arguments
    )
    assert (stopped.reason, stopped.evaluations) == ("callback", 9)
    assert gx.solve(ONE_POLE, evolve, out=tmp_path, **arguments) == gx.solve(
        ONE_POLE, evolve, **arguments
    )


def test_optimizer_that_catches_errors_neither_overspends_nor_hides_them():
    def ignore_errors(objective, seed):
        for _ in range(20):
            try:
                objective(np.zeros(objective.n_weights))
            except BaseException:
                continue

    assert gx.solve(ONE_POLE, ignore_errors, max_evaluations=5).evaluations == 5
    with pytest.raises(ZeroDivisionError):
        gx.solve(ONE_POLE, ignore_errors, fitness_function=lambda _: 1 / 0)


def test_kind_is_declared_by_parameter_name_or_registration(monkeypatch):
    def run(f, seed):
        f(np.zeros(f.n_weights))

    with pytest.raises(TypeError, match="name its first parameter objective"):
        gx.solve(ONE_POLE, run)
    monkeypatch.setitem(registry._AGENTS, "own", registry.AgentSpec("own", run))
    gx.register_agent("own", run, kind="function")
    assert gx.solve(ONE_POLE, "own").evaluations == 1


@pytest.mark.parametrize(
    ("agent", "message"),
    [
        (lambda objective, seed: None, "without calling its objective"),
        (
            lambda objective, seed: objective(np.zeros((40, 3))),
            r"\(n, 40\), not \(40, 3\).*weights\.T",
        ),
        (lambda objective, seed: objective(np.full(40, np.nan)), "must be finite"),
    ],
)
def test_invalid_use_is_rejected(agent, message):
    with pytest.raises(ValueError, match=message):
        gx.solve(ONE_POLE, agent)
