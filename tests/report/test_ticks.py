"""Tick labels are legible on every logarithmic axis."""

import itertools

import numpy as np
import pytest
from helpers import ONE_POLE, load_controller

import gx_cartpole as gx
from gx_cartpole.report import plots
from gx_cartpole.report.figures import Figure, set_log_ticks


def assert_legible_ticks(figure):
    figure.draw_without_rendering()
    axes_pairs = ((axes.xaxis, axes.yaxis) for axes in figure.axes)
    log_axes = [x for x in itertools.chain(*axes_pairs) if x.get_scale() == "log"]
    assert log_axes
    for axis in log_axes:
        low, high = axis.get_view_interval()
        ticks = [*axis.get_major_ticks(), *axis.get_minor_ticks()]
        labels = [
            label
            for tick in ticks
            for label in (tick.label1, tick.label2)
            if low <= tick.get_loc() <= high and label.get_visible() and label.get_text()
        ]
        assert len(labels) >= 2 and not any("$" in label.get_text() for label in labels)
        boxes = [label.get_window_extent() for label in labels]
        assert not any(a.overlaps(b) for a, b in itertools.combinations(boxes, 2))


@pytest.mark.parametrize("limits", [(98, 101), (8, 45), (15, 130), (1, 2e7), (1e-9, 1e12)])
def test_log_ticks_fit_any_range(limits):
    axes = Figure(figsize=(4, 3), layout="constrained").add_subplot()
    axes.set(xscale="log", yscale="log", xlim=limits, ylim=limits)
    set_log_ticks(axes.xaxis)
    set_log_ticks(axes.yaxis)
    assert_legible_ticks(axes.figure)


def test_study_plots_have_legible_ticks():
    studies = gx.sweep(ONE_POLE, "cmaes", {"sigma": [0.01, 0.95, 1]}, [1, 2], max_evaluations=45)
    assert_legible_ticks(plots.learning_curves(studies))
    assert_legible_ticks(plots.plot_solved_fraction(studies))
    assert_legible_ticks(plots.plot_sweep(studies, "sigma", "mean_evaluations"))


@pytest.mark.parametrize("grid", [{}, {"theta": [0.0, 0.1]}])
def test_robustness_plots_have_legible_ticks(grid):
    gravity = np.geomspace(10, 70, 8)
    cells = gx.map_robustness(
        ONE_POLE, load_controller(ONE_POLE), max_steps=50, gravity=gravity, **grid
    )
    assert_legible_ticks(cells.plot())
