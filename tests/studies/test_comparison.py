"""On simulated running times, whose true expected running time is known."""

import dataclasses
import math

import numpy as np
import pytest
import scipy.stats
from helpers import ONE_POLE

import gx_cartpole as gx
from gx_cartpole.studies.statistics import compute_ert_interval

# A distribution of the evaluations to success, and the budget.
CASES = {
    "all solved": (scipy.stats.lognorm(0.8, scale=500), 10**6),
    "half solved": (scipy.stats.expon(scale=1000), 700),
    "rare long runs": (scipy.stats.lognorm(1.2, scale=300), 3000),
}


def convert_to_runs(case, normal_draws):
    distribution, budget = CASES[case]
    needed = distribution.ppf(scipy.stats.norm.cdf(normal_draws))
    return np.minimum(needed, budget), (needed <= budget) * 1.0


def sample_runs(case, count, rng):
    return convert_to_runs(case, rng.normal(size=count))


def compute_true_ert(case):
    distribution, budget = CASES[case]
    spent = distribution.expect(ub=min(budget, distribution.isf(1e-12)))
    return (spent + budget * distribution.sf(budget)) / distribution.cdf(budget)


@pytest.fixture(scope="module")
def make_study():
    template = gx.study(ONE_POLE, seeds=[1])

    def make(evaluations, is_solved, first_seed=0):
        runs = zip(
            np.ceil(evaluations).astype(int).tolist(), np.bool_(is_solved).tolist(), strict=True
        )
        results = [
            dataclasses.replace(
                template.results[0],
                seed=seed,
                evaluations=x,
                evaluations_to_success=x if y else None,
                solved=y,
            )
            for seed, (x, y) in enumerate(runs, first_seed)
        ]
        return gx.Study(template.setup, results)

    return make


def test_ert_counts_every_evaluation_spent(make_study):
    study = make_study([100, 300, 50, 1000], [1, 1, 0, 0])
    assert study.summary()["ert"] == 725
    assert make_study([100], [0]).summary()["ert"] is None


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES)
def test_ert_interval_covers(case):
    rng, expected = np.random.default_rng(0), compute_true_ert(case)
    intervals = [compute_ert_interval(sample_runs(case, 25, rng)) for _ in range(500)]
    # The standard error of this rate is 1%.
    assert 0.91 <= np.mean([low <= expected <= high for low, high in intervals]) <= 0.98


@pytest.mark.slow
@pytest.mark.parametrize(
    ("cases", "correlation", "first_seed"),
    [
        (("all solved", "half solved"), 0, 30),  # other seeds
        (("all solved", "half solved"), 0, 15),  # half of the seeds in common
        (("rare long runs", "rare long runs"), 0, 0),
        (("rare long runs", "rare long runs"), 0.9, 0),
        (("all solved", "half solved"), 0.9, 0),
    ],
)
def test_ratio_interval_covers_and_agrees_with_p_value(make_study, cases, correlation, first_seed):
    rng, expected = (
        np.random.default_rng(1),
        compute_true_ert(cases[0]) / compute_true_ert(cases[1]),
    )
    covered_count = 0
    for first, own in rng.normal(size=(400, 2, 30)):
        second = correlation * first + math.sqrt(1 - correlation**2) * own
        comparison = gx.compare_studies(
            make_study(*convert_to_runs(cases[0], first)),
            make_study(*convert_to_runs(cases[1], second), first_seed),
        )
        low, high = comparison.interval
        assert (comparison.p_value >= 0.05) == (low <= 1 <= high)
        covered_count += low <= expected <= high
    assert 0.92 <= covered_count / 400 <= 0.985


@pytest.mark.slow
@pytest.mark.parametrize("first_seed", [0, 5])
def test_stagnating_agent_does_not_differ_from_itself(make_study, first_seed):
    rng, p_values = np.random.default_rng(2), []
    for _ in range(60):
        is_solved = rng.random((2, 5)) < 0.8
        times = np.where(is_solved, rng.lognormal(5, 0.5, (2, 5)), 20_000)
        studies = map(make_study, times, is_solved, (0, first_seed), strict=True)
        p_values.append(gx.compare_studies(*studies).p_value)
    assert np.mean(np.array(p_values) < 0.05) <= 0.1


def test_paired_studies_that_differ_in_one_seed_have_narrow_interval(make_study):
    times = np.random.default_rng(0).lognormal(6, 0.7, 50)
    changed = np.append(1.5 * times[0], times[1:])
    paired, unpaired = (
        gx.compare_studies(make_study(changed, np.ones(50)), make_study(times, np.ones(50), x))
        for x in (0, 50)
    )
    assert paired.ratio == unpaired.ratio
    assert unpaired.interval[0] < 0.85 < 0.98 < paired.interval[0] < paired.interval[1] < 1.04


def test_comparison_has_power(make_study):
    rng = np.random.default_rng(1)
    times = rng.exponential(100, 30), rng.exponential(500, 30)
    comparison = gx.compare_studies(*(make_study(x, np.ones(30)) for x in times))
    assert comparison.p_value < 0.01 and comparison.ratio < comparison.interval[1] < 1


@pytest.mark.filterwarnings("error")
def test_study_without_success_has_no_interval(make_study):
    unsolved, solved = make_study([900] * 9, [0] * 9), make_study(range(10, 19), [1] * 9)
    comparison = gx.compare_studies(unsolved, solved)
    assert (comparison.ratio, comparison.interval) == (math.inf, None)
    assert comparison.p_value < 0.01
    comparison = gx.compare_studies(unsolved, unsolved)
    assert comparison.p_value == 1 and "undefined" in str(comparison)


def test_tied_runs_have_finite_interval(make_study):
    summary = make_study([24, 200, 24, 24, 32, 40], [1] * 6).summary()
    assert 5 < summary["ert_low"] < summary["ert"] < summary["ert_high"] < 600


def test_run_that_goes_on_counts_up_to_its_success():
    study = gx.study(ONE_POLE, "random", range(3), max_evaluations=150, stop_on_success=False)
    assert study.summary()["ert"] == np.mean([x.evaluations_to_success for x in study.results]) < 99
