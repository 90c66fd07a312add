"""Output names what was run."""

import csv
import io
import json

import gymnasium as gym
import numpy as np
import pytest
from helpers import ONE_POLE, SWING_UP, load_controller

import gx_cartpole as gx
from gx_cartpole.evaluation.trajectories import record_replay
from gx_cartpole.report import plots, tables
from gx_cartpole.tasks.registry import TASKS


@pytest.fixture(scope="module")
def studies():
    changes = [{}, {"gravity": 1.62}, {"sigma": 0.25}]
    return [gx.study(ONE_POLE, "cmaes", [1, 2], **keywords) for keywords in changes]


def test_text_table_names_changes(studies):
    default_block, changed_block, *_ = tables.text(studies).split("\n\n")
    title, _, default_row, sigma_row = default_block.splitlines()
    assert title == ONE_POLE and changed_block.startswith(f"{ONE_POLE} (gravity=1.62)\n")
    assert "=" not in default_row and sigma_row.endswith("sigma=0.25")


def test_text_table_has_results_before_costs_and_states_unit(studies):
    text = tables.text(studies)
    header = text.splitlines()[1].split()
    assert header[:3] == ["agent", "solved", "mean"] and header[-3:] == [
        "steps",
        "time",
        "settings",
    ]
    assert "Counts are in evaluations" in text


def test_swing_up_output_defines_terms_and_plots_score():
    study = gx.study(SWING_UP, "cmaes", [1], max_evaluations=128)
    text = tables.text([study])
    assert "1,024 test episodes" in text and "root" not in text and "frozen" not in text
    (axes,) = plots.learning_curves([study]).axes
    assert axes.get_ylabel() == "score (lower is better)"
    assert axes.lines[0].get_ydata()[-1] == -study.results[0].curve[-1][1]


def test_episode_plot_has_continuous_angle():
    task = TASKS[SWING_UP]
    episode = record_replay(task, gx.Linear(5).policy([0] * 5), 100, 0)
    assert abs(np.diff(episode.states[:, 2])).max() > np.pi
    (line,) = plots.plot_episode(task, episode).axes[2].lines
    assert abs(np.diff(line.get_ydata())).max() < 5


def test_csv_and_json_name_changes(studies):
    expected = [({}, {}), ({"gravity": 1.62}, {}), ({}, {"sigma": 0.25})]
    rows = csv.DictReader(io.StringIO(tables.format_csv(studies)))
    names = "keywords", "settings"
    assert [tuple(json.loads(row[x] or "{}") for x in names) for row in rows] == expected
    summaries = [entry["summary"] for entry in json.loads(tables.format_json(studies))]
    assert [tuple(summary[x] for x in names) for summary in summaries] == expected


@pytest.mark.parametrize("plot", [plots.plot_solved_fraction, plots.learning_curves])
def test_plot_names_changes(studies, plot):
    figure = plot(studies)
    assert [axes.get_title() for axes in figure.axes] == [ONE_POLE, f"{ONE_POLE} (gravity=1.62)"]
    assert [x.get_text() for x in figure.legends[0].texts] == ["cmaes", "cmaes (sigma=0.25)"]


def list_lines(figure):
    """Return the lines in the order of `studies`, of which the second has its own panel."""
    (default_line, sigma_line), (gravity_line,) = (axes.lines for axes in figure.axes)
    return default_line, gravity_line, sigma_line


def test_solved_fraction_steps_at_each_success(studies):
    for study, line in zip(studies, list_lines(plots.plot_solved_fraction(studies)), strict=True):
        successes = sorted(result.evaluations_to_success for result in study.results)
        assert list(line.get_xdata()) == [1, *successes, study.setup["max_evaluations"]]
        assert list(line.get_ydata()) == [0, 0.5, 1, 1]
        assert line.get_drawstyle() == "steps-post"


def test_learning_curve_is_median_of_best_fitness_so_far(studies):
    for study, line in zip(studies, list_lines(plots.learning_curves(studies)), strict=True):
        counts, actual = line.get_data()
        assert [counts[0], counts[-1]] == [1, max(x.evaluations for x in study.results)]
        best_fitness = [
            [max(y for x, y in result.improvements if x <= count) for count in counts]
            for result in study.results
        ]
        np.testing.assert_allclose(actual, np.median(best_fitness, axis=0))
        assert actual[-1] > actual[0]


def test_episode_plot_names_changes(tmp_path):
    env = gym.make(ONE_POLE, gravity=1.62)
    gx.replay(env, load_controller(ONE_POLE), tmp_path / "episode.svg", steps=5)
    assert "gravity=1.62" in (tmp_path / "episode.svg").read_text()


@pytest.mark.parametrize(
    ("env_id", "changes"),
    [
        (ONE_POLE, {"gravity": 5}),
        (ONE_POLE, {"sigma": 0.25}),
        (ONE_POLE, {"network": gx.Mlp([4, 1])}),
        (SWING_UP, {"max_evaluations": 64}),
    ],
)
def test_published_figures_need_default_setup(studies, env_id, changes):
    assert {"published", "ratio"} <= set(tables.text(studies[:1]).splitlines()[1].split())
    header = tables.text([gx.study(env_id, "cmaes", [1], **changes)]).splitlines()[1].split()
    assert not {"published", "ratio"} & set(header)


def test_single_seed_has_no_interval():
    study = gx.study(ONE_POLE, "cmaes", [1])
    assert study.summary()["evaluations_low"] is None
    assert "interval" not in tables.text([study]).splitlines()[1]
