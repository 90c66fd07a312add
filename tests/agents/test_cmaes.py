import numpy as np
import pytest
from helpers import ONE_POLE

import gx_cartpole as gx
from gx_cartpole.agents.cmaes import Cmaes, apply_bounds, invert_bounds

NETWORK = gx.Mlp([4, 1])


def test_cmaes_restart_doubles_population():
    optimizer, sizes = Cmaes(gx.Mlp([4, 8, 1]), 0), []
    while optimizer.restarts < 3:
        weights = optimizer.ask()
        assert np.abs(weights).max() <= 1
        sizes.append(len(weights))
        optimizer.tell(np.zeros(len(weights)))
    assert sorted(set(sizes)) == [15, 30, 60]
    stalled_result = gx.solve(ONE_POLE, "cmaes", force_limit=0, force_floor=0, max_evaluations=500)
    assert stalled_result.restarts >= 2


@pytest.mark.parametrize("bound", [0.02, 1.0, 3.0])
def test_apply_bounds_is_smooth_and_keeps_inner_half(bound):
    weights = np.linspace(-7 * bound, 7 * bound, 14_001)
    actual, is_inner = apply_bounds(weights, bound, bound / 2), np.abs(weights) <= bound / 2
    np.testing.assert_allclose(actual[is_inner], weights[is_inner], atol=1e-13)
    assert np.abs(actual).max() == pytest.approx(bound, abs=1e-13)
    assert np.abs(np.diff(actual, 2)).max() < 2e-6 * bound  # A kink would give 1e-3.


@pytest.mark.parametrize("bound", [0.02, 1.0, 3.0])
def test_apply_bounds_matches_pycma(bound):
    from cma.transformations import BoxConstraintsLinQuadTransformation

    weights = np.random.default_rng(0).normal(0, 3 * bound, 5000)
    expected = BoxConstraintsLinQuadTransformation([[-bound, bound]])(weights)
    np.testing.assert_allclose(
        Cmaes(NETWORK, 0, bound=bound)._apply_bounds(weights), expected, rtol=0, atol=1e-13
    )


def test_cmaes_reaches_optimum_on_bound():
    target = np.random.default_rng(0).normal(0, 1, 20)
    optimizer = Cmaes(gx.Mlp([20, 1]), 0, margin=0.5)
    for _ in range(250):
        optimizer.tell(-np.square(optimizer.ask() - target).sum(1))
    np.testing.assert_allclose(optimizer.centre(), target.clip(-1, 1), atol=0.01)


def test_cmaes_respects_min_sigma():
    optimizer = Cmaes(gx.Elman(3, 3), 0, min_sigma=0.1)
    for _ in range(200):
        optimizer.tell(-np.square(optimizer.ask()).sum(1))
    assert optimizer.restarts == 0
    assert np.vstack([optimizer.ask() for _ in range(20)]).std(0).min() > 0.08


def test_cmaes_centre_persists_across_restart():
    optimizer = Cmaes(gx.Mlp([4, 1]), 0)
    while not optimizer.restarts:
        optimizer.tell(-np.square(optimizer.ask() - 0.5).sum(1))
    optimizer.tell(-np.square(optimizer.ask() - 0.5).sum(1))
    np.testing.assert_allclose(optimizer.centre(), 0.5, atol=1e-3)


@pytest.mark.parametrize("bound", [0.02, 1.0, 3.0])
def test_invert_bounds_round_trip(bound):
    weights = np.append(np.random.default_rng(0).uniform(-bound, bound, 1000), [-bound, bound])
    actual = apply_bounds(invert_bounds(weights, bound, bound / 3), bound, bound / 3)
    np.testing.assert_allclose(actual, weights, atol=1e-13)


def test_cmaes_sigma_above_bound_changes_run():
    results = [gx.solve(ONE_POLE, sigma=sigma, seed=1) for sigma in (1, 2, 5)]
    assert len({result.policy.weights.tobytes() for result in results}) == 3


@pytest.mark.parametrize("initial", ["uniform", [3.5] * 4])
def test_cmaes_applies_bounds_option(initial):
    optimizer = Cmaes(NETWORK, 0, initial=initial, options={"bounds": [2, 5]})
    for _ in range(60):
        weights = optimizer.ask()
        assert weights.min() >= 2 and weights.max() <= 5
        optimizer.tell(weights @ [1, 1, -1, -1])
    np.testing.assert_allclose(optimizer.centre(), [5, 5, 2, 2], atol=0.01)


def test_cmaes_popsize_factor_applies_once():
    optimizer, sizes = Cmaes(NETWORK, 0, population=8, options={"popsize_factor": 2}), set()
    while optimizer.restarts < 3:
        sizes.add(size := len(optimizer.ask()))
        optimizer.tell(np.zeros(size))
    assert sizes == {16, 32, 64}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"options": {"seed": 1}}, "option seed=1 is not supported"),
        ({"options": {"maxfevals": 100}}, "set max_evaluations"),
        ({"options": {"ftarget": -5}}, "ftarget"),
        ({"options": {"fixed_variables": {0: 1}}}, "fixed_variables"),
        ({"options": {"CMA_diagonl": 5}}, "Did you mean 'CMA_diagonal'"),
        ({"options": {"bounds": "wide"}}, "bounds"),
        ({"options": {"maxstd": 0.1}}, "sigma=0.6 is above the option maxstd"),
        ({"options": {"bounds": [-2, 2]}, "bound": 3}, "not both"),
        ({"min_sigma": 1}, "sigma=0.6 is below min_sigma"),
    ],
)
def test_cmaes_rejects_setting_by_name(settings, message):
    with pytest.raises(ValueError, match=message):
        gx.solve(ONE_POLE, **settings)


@pytest.mark.parametrize("sizes", [[4, 1], [4, 8, 1]])
def test_copied_strategy_equals_constructed_one(sizes):
    # An option, even with its default value, makes the agent construct each strategy.
    agents = [Cmaes(gx.Mlp(sizes), 3, patience=4, options=x) for x in (None, {"CMA_active": True})]
    for _ in range(40):
        copied, constructed = (agent.ask() for agent in agents)
        assert np.array_equal(copied, constructed)
        for agent in agents:
            agent.tell(-np.abs(copied - 0.3).sum(1).round())
    assert agents[0].restarts > 0
