import csv
import io
import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.stats
from helpers import ONE_POLE, SWING_UP, TWO_POLES_NO_VELOCITY

import gx_cartpole as gx
from gx_cartpole.agents.random_search import RandomSearch
from gx_cartpole.report import tables
from gx_cartpole.studies.statistics import compute_bootstrap_interval


def list_result_files(directory):
    return sorted(directory.glob("results/*/seed-*.json"))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("env_id", "agent", "budget"),
    [
        (ONE_POLE, "cmaes", None),
        (ONE_POLE, "neat", None),
        (TWO_POLES_NO_VELOCITY, "tuned", 1000),
        (TWO_POLES_NO_VELOCITY, "identify", None),
        (SWING_UP, "cmaes", 256),
    ],
)
def test_study_matches_solve_on_any_executor(env_id, agent, budget):
    expected = [gx.solve(env_id, agent, seed=seed, max_evaluations=budget) for seed in range(6)]
    with ThreadPoolExecutor(3) as threads:
        for execution in ({}, {"workers": 2}, {"executor": threads}):
            study = gx.study(env_id, agent, [5, 4, 3, 2, 1, 0], max_evaluations=budget, **execution)
            assert study.results == expected


@pytest.mark.parametrize(("agent", "seeds", "published"), [("cmaes", 100, 45), ("neat", 20, 187)])
def test_study_reproduces_published_means(agent, seeds, published):
    summary = gx.study(ONE_POLE, agent, range(1, seeds + 1)).summary()
    assert summary["solved"] == seeds
    assert summary["mean_evaluations"] == pytest.approx(published, rel=0.25)


def test_bootstrap_interval_matches_scipy():
    values = np.random.default_rng(0).exponential(100, 60)
    expected = scipy.stats.bootstrap([values], np.mean, method="percentile", random_state=1)
    actual = compute_bootstrap_interval(values)
    assert actual == pytest.approx(expected.confidence_interval, rel=0.02)


def test_summary_marks_unsolved_runs():
    study = gx.study(ONE_POLE, "cmaes", range(20), max_evaluations=30)
    summary = study.summary()
    assert 0 < summary["solved"] < 20
    assert summary["mean_evaluations"] == np.mean([result.evaluations for result in study.results])
    assert summary["mean_is_lower_bound"] and summary["worst_evaluations"] is None
    row = tables.text([study]).splitlines()[2]
    assert f"{summary['solved']}/20" in row and "≥" in row and "unsolved" in row
    (entry,) = json.loads(tables.format_json([study]))
    assert entry["setup"]["settings"]["sigma"] == 0.6
    assert entry["versions"]["numpy"] == np.__version__


def test_csv_escapes_formula_names(tmp_path):
    study = gx.study(ONE_POLE, type("=1+1/../x", (RandomSearch,), {}), [1], workers=2, out=tmp_path)
    assert next(csv.DictReader(io.StringIO(tables.format_csv([study]))))["agent"] == "'=1+1/../x"
    assert gx.load_studies(tmp_path) == [study]


@pytest.mark.parametrize("seeds", [[], [1, 1], [-1], 20, range(10**12)])
def test_study_rejects_invalid_seeds(seeds):
    with pytest.raises(ValueError, match="seed"):
        gx.study(ONE_POLE, seeds=seeds)


def test_edited_optimizer_adds_study(tmp_path):
    def make_optimizer(bound):
        return lambda network, seed, hook=print: RandomSearch(network, seed, bound=bound)

    study = gx.study(ONE_POLE, make_optimizer(1), range(3), out=tmp_path, code_version=1)
    assert gx.study(ONE_POLE, make_optimizer(1), range(3), out=tmp_path, code_version=1) == study
    assert gx.load(list_result_files(tmp_path)[0]) == study.results[0].policy
    edited = gx.study(ONE_POLE, make_optimizer(2), range(3), out=tmp_path)
    assert gx.load_studies(tmp_path) == [study, edited]
    assert edited.results == gx.study(ONE_POLE, make_optimizer(2), range(3)).results
