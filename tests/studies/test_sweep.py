from concurrent.futures import ThreadPoolExecutor

import pytest
from helpers import DISCRETE, ONE_POLE

import gx_cartpole as gx
from gx_cartpole.agents.random_search import RandomSearch

GRID = {"sigma": [0.3, 0.6], "gravity": [1.62, 9.8]}


@pytest.mark.slow
def test_sweep_equals_a_study_per_cell_on_any_executor():
    expected = [
        gx.study(ONE_POLE, "cmaes", [1, 2, 3], sigma=sigma, gravity=gravity)
        for sigma in GRID["sigma"]
        for gravity in GRID["gravity"]
    ]
    expected += [gx.study(ONE_POLE, "neat", [1, 2, 3], gravity=x) for x in GRID["gravity"]]
    with ThreadPoolExecutor(2) as threads:
        for execution in ({}, {"workers": 2}, {"executor": threads}):
            actual = gx.sweep(ONE_POLE, ["cmaes", "neat"], GRID, [1, 2, 3], **execution)
            assert actual == expected
    assert actual[3].label == f"cmaes (sigma=0.6) on {ONE_POLE} (gravity=9.8)"
    assert [study.get_value("sigma") for study in actual] == [0.3, 0.3, 0.6, 0.6, None, None]


@pytest.mark.needs("pandas")
def test_dataframe_has_a_row_per_run(tmp_path):
    grid = {"max_evaluations": [5, 100_000], "half_length": [0.5, 1]}
    studies = gx.sweep([ONE_POLE, DISCRETE], "cmaes", grid, [1, 2], out=tmp_path)
    frame = studies.to_dataframe()
    assert frame.evaluations.tolist() == [x.evaluations for y in studies for x in y.results]
    assert frame.half_length.tolist() == [0.5, 0.5, 1, 1] * 4 and frame.label.nunique() == 8
    loaded = gx.load_studies(tmp_path).to_dataframe()
    assert loaded.drop(columns="label").equals(frame[loaded.columns].drop(columns="label"))
    assert studies[0].to_dataframe().seed.tolist() == [1, 2]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"grid": {"sigam": [1]}}, "Did you mean 'sigma'"),
        ({"grid": {"sigma": 1}}, "a list of values"),
        ({"grid": {"sigma": []}}, "a list of values"),
        ({"grid": {"sigma": [1, 1.0]}}, r"sigma=1\).* appears twice"),
        ({"grid": {"sigma": [1, -1]}}, "sigma must be above zero"),
        ({"grid": {"sigma": [1]}, "sigma": 2}, "both in the grid"),
        ({"grid": {"sigma": range(1000), "gravity": range(1000)}}, "limit of 100,000"),
        ({"agents": [type("Own", (RandomSearch,), {})] * 2}, "appears twice"),
    ],
)
def test_invalid_sweep_is_rejected_before_it_runs(arguments, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        gx.sweep(ONE_POLE, out=tmp_path, **arguments)
    assert not list(tmp_path.iterdir())
