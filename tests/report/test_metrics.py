"""A task's own metric reaches results, tables, plots, pages and the command."""

import re
from dataclasses import dataclass

import gymnasium as gym
import numpy as np
import pytest
from helpers import ONE_POLE, SWING_UP

import gx_cartpole as gx
from gx_cartpole.cli.main import main
from gx_cartpole.report import plots, tables
from gx_cartpole.studies.blocks import build_blocks
from gx_cartpole.studies.notes import list_notes
from gx_cartpole.studies.study import apply_cost
from gx_cartpole.tasks import registry
from gx_cartpole.utils.metrics import Metric

ENV = "MeteredDrift-v0"
DISTANCE = Metric("distance", "final <distance>", "m", ".2f", "minimize")


@dataclass(frozen=True)
class MeteredDrift(gx.Task):
    state_names, max_steps, reward_threshold, metrics = ("x",), 10, 99.0, (DISTANCE,)
    gain: float = 0.05

    def sample_initial_state(self, key):
        return [1.0]

    def get_observation(self, state):
        return state

    def step_state(self, state, action):
        x = state[0] + self.gain * action
        return [x], -(x**2), abs(x) > 3

    def get_final_info(self, state):
        return {"distance": abs(state[0]), "undeclared": state[0]}


@pytest.fixture(scope="module", autouse=True)
def registered_task():
    gx.register_task(ENV, MeteredDrift)
    yield
    del registry._TASKS[ENV], gym.registry[ENV]


def measure_distance(policy):
    env = gym.make(policy.task.id, gain=policy.task.gain)
    observation, _ = env.reset(seed=0)
    for _ in range(10):
        observation, *_ = env.step(policy(observation))
    return abs(observation[0])


def test_task_metric_is_reported_everywhere(tmp_path):
    grid = {"gain": [0.02, 0.05]}
    studies = gx.sweep(ENV, "random", grid, [1, 2], max_evaluations=5, out=tmp_path / "study")
    assert gx.load_studies(tmp_path / "study") == studies
    results = studies[0].results
    distances = [measure_distance(result.policy) for result in results]
    assert [x.task_metrics for x in results] == [{"distance": x} for x in distances]
    assert gx.verify(ENV, results[0].policy, gain=0.02).task_metrics == results[0].task_metrics
    mean = studies[0].summary()["mean_distance"]
    assert mean == np.mean(distances)
    for table in (tables.text(studies), tables.format_latex(studies)):
        assert "distance" in table and f" {mean:.2f} " in table and "undeclared" not in table
    (axes,) = plots.plot_sweep(studies, "gain", "mean_distance").axes
    assert axes.get_ylabel() == "final <distance> (m, lower is better)"
    assert axes.lines[-1].get_ydata()[0] == mean
    for source in (studies, results[0]):
        gx.write_page(source, tmp_path / "page.html")
        page = (tmp_path / "page.html").read_text()
        assert "<distance>" not in page and f"{distances[0]:.2f}" in page


def test_command_prints_task_metric(tmp_path, capsys):
    main(["solve", ENV, "--max-evaluations", "5", "--out", str(tmp_path)])
    distance = measure_distance(gx.load(tmp_path / "policy.json"))
    assert f"final <distance>  {distance:.2f} m (lower is better)" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("metrics", "message"),
    [
        ((Metric("absent"),), "absent, which get_final_info lacks"),
        ((Metric("steps"),), "'steps' in MeteredDrift.metrics is taken"),
        ((DISTANCE, DISTANCE), "is taken"),
        (("distance",), "tuple of gx.Metric"),
    ],
)
def test_invalid_metrics_are_rejected_before_search(metrics, message, monkeypatch):
    monkeypatch.setattr(MeteredDrift, "metrics", metrics)
    with pytest.raises(ValueError, match=message):
        gx.solve(ENV, callback=pytest.fail)


@pytest.mark.parametrize("fields", [{"name": "a b"}, {"format": "d"}, {"direction": "up"}])
def test_invalid_metric_is_rejected(fields):
    with pytest.raises(ValueError, match=next(iter(fields))):
        Metric(**{"name": "effort"} | fields)


def test_footnotes_explain_only_shown_columns():
    studies = [gx.study(ONE_POLE, seeds=[1])]
    table = tables.format_latex(studies, ["agent", "median", "time"])
    assert "Median: " in table and "Time: " in table
    assert not any(word in table for word in ("worst", "teps", "ERT", "Mean"))
    assert "Test steps" not in tables.text(studies)


@pytest.mark.parametrize("cost", ["evaluations", "steps"])
@pytest.mark.parametrize("env_id", [ONE_POLE, SWING_UP])
def test_each_column_has_exactly_its_own_footnote(env_id, cost):
    studies = [gx.study(env_id, seeds=[1, 2], max_evaluations=15)]
    (block,) = build_blocks(apply_cost(studies, cost))
    for name in {*block.names} - {"agent", "solved", "settings"}:
        notes = list_notes([block], [name])
        terms = [re.match(r"(.*?)( on \S+| \(.*\))?:", x)[1] for x in notes if ":" in x]
        assert terms == [name[0].upper() + name[1:]]
    notes = list_notes([block])
    assert not any("\n" in note for note in notes)
    assert ("ublished" in "".join(notes)) == ("published" in block.names)
    footnotes = tables.text(studies, cost=cost).split("\n\n")[-1]
    assert footnotes.replace("\n  ", " ").splitlines() == notes
    assert max(map(len, footnotes.splitlines())) <= 100
