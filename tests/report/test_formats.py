"""Tables for papers, plots of sweeps, and notebook output."""

import xml.etree.ElementTree as ET

import numpy as np
import pytest
from helpers import ONE_POLE

import gx_cartpole as gx
from gx_cartpole.agents.random_search import RandomSearch
from gx_cartpole.report import plots, tables

NAME = r"[a]_b & 50% \input{x} <i>$1$ | *c*"


@pytest.fixture(scope="module")
def studies():
    grid = {"sigma": [3.0, 0.03, 0.3], "gravity": [1.62, 9.8]}
    agents = ["cmaes", type(NAME, (RandomSearch,), {})]
    return gx.sweep(ONE_POLE, agents, grid, range(1, 7), max_evaluations=200)


def test_latex_has_summary_and_escapes_text(studies):
    lines = tables.format_latex(studies).splitlines()
    assert lines[0] == r"\begin{tabular}{llrrrr}"
    assert lines[5].startswith("cmaes & sigma=3 & 6/6 & ") and r"max\_evaluations=200" in lines[4]
    assert f"& {studies[0].summary()['ert']:.1f}".removesuffix(".0") in lines[5]
    expected = r"{[}a{]}\_b \& 50\% \textbackslash{}input\{x\} \textless{}i\textgreater{}\$1\$"
    assert lines[8].startswith(expected)
    assert tables.format_latex(studies, ["agent", "mean"]).splitlines()[2] == r"agent & mean \\"


def test_markdown_has_same_cells_as_text(studies):
    header, _, row = tables.format_markdown(studies[:1]).split("\n\n")[1].splitlines()
    text_header, text_row = tables.text(studies[:1]).splitlines()[1:3]
    assert header.replace("|", "").split() == text_header.split()
    assert row.replace("|", "").replace("\\", "").split() == text_row.split()
    assert r"| \[a\]\_b \& 50% \\input{x} \<i\>\$1\$ \| \*c\* |" in tables.format_markdown(studies)


def test_html_keeps_names_as_text(studies):
    study, result = studies[-1], studies[-1].results[0]
    for value in (studies, study, result, gx.compare_studies(studies[0], study)):
        root = ET.fromstring(f"<div>{value._repr_html_().replace('<br>', '')}</div>")
        assert NAME in "".join(root.itertext())
    assert "40 weights" in result.policy._repr_html_()
    assert len(repr(gx.Graph(4, [(0, x) for x in range(6, 999)]).policy(np.ones(993)))) < 300


def test_sweep_plot_has_a_line_per_other_value(studies):
    figure = plots.plot_sweep(studies, "sigma")
    labels = [text.get_text() for text in figure.legends[0].texts]
    assert labels[:2] == ["cmaes (gravity=1.62)", "cmaes (gravity=9.8)"] and len(labels) == 4
    lines = [line for line in figure.axes[0].lines if line.get_marker() == "o"]
    assert lines[1].get_xdata().tolist() == [0.03, 0.3, 3]
    expected = np.array([studies[index].summary()["ert"] for index in (3, 5, 1)], float)
    np.testing.assert_array_equal(lines[1].get_ydata(), expected)
    assert set(lines[3].get_ydata()) == {studies[-1].summary()["ert"]}
    assert figure._repr_png_().startswith(b"\x89PNG")
    with pytest.raises(ValueError, match="Did you mean 'sigma'"):
        plots.plot_sweep(studies, "sigam")


def test_sweep_plot_draws_metric_and_its_interval(studies):
    by_gravity = studies[:2]
    axes = plots.plot_sweep(by_gravity, "gravity", "mean_evaluations").axes[0]
    summaries = [study.summary() for study in by_gravity]
    assert axes.lines[-1].get_xydata().tolist() == [
        [1.62, summaries[0]["mean_evaluations"]],
        [9.8, summaries[1]["mean_evaluations"]],
    ]
    bars = [segment[:, 1].tolist() for segment in axes.collections[0].get_segments()]
    assert bars == [[x["evaluations_low"], x["evaluations_high"]] for x in summaries]


def test_each_row_has_own_colour_and_label():
    studies = gx.sweep(ONE_POLE, "random", {"bound": range(1, 14)}, [1], max_evaluations=2)
    figure = plots.plot_solved_fraction([*studies, studies[0]])
    assert len({line.get_color() for line in figure.axes[0].lines}) == 14
    assert len({text.get_text() for text in figure.legends[0].texts}) == 14
