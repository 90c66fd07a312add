"""Figures of studies and episodes."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..evaluation.trajectories import Replay
from ..studies.study import Study, group_by_env, number_duplicates
from ..tasks.cart_pole import CartPoleTask
from ..tasks.compiled import CompiledTask
from ..tasks.registry import format_task_label
from ..utils.labels import format_label
from ..utils.validation import FloatArray, validate_integer
from .figures import Figure, add_legend, escape_text, make_styles, save
from .sweeps import INCOMPLETE_SUFFIX, plot_sweep

__all__ = ["learning_curves", "plot_episode", "plot_solved_fraction", "plot_sweep", "save"]

MAX_PANELS = 24


def _format_row_label(study: Study) -> str:
    protocol = {k: x for k, x in study.setup["settings"].items() if k == "protocol"}
    label = study.custom_label or format_label(
        study.setup["agent"], protocol | study.changed_settings
    )
    return label + INCOMPLETE_SUFFIX * bool(study.missing_seeds)


def _plot_per_task(
    studies: Sequence[Study], draw_study: Callable[[Any, Study, dict], None]
) -> Figure:
    """A panel per env. An agent with the same settings has the same colour in each."""
    groups = group_by_env(studies)
    validate_integer("the number of envs in a plot", len(groups), 1, MAX_PANELS)
    labels = {k: number_duplicates(map(_format_row_label, group)) for k, group in groups.items()}
    styles = make_styles(label for group in labels.values() for label in group)
    columns = min(len(groups), 2)
    rows = -(-len(groups) // columns)
    figure = Figure(figsize=(5 * columns, 3.6 * rows), layout="constrained")
    lines = {}
    for index, (env_label, group) in enumerate(groups.items(), 1):
        axes = figure.add_subplot(rows, columns, index)
        axes.set(title=escape_text(env_label, 48), xlabel="evaluations", xscale="log")
        axes.grid(alpha=0.3)
        for study, label in zip(group, labels[env_label], strict=True):
            if study.missing_seeds:
                axes.plot([], linestyle="none", **styles[label])
            else:
                draw_study(axes, study, styles[label])
            lines[label] = axes.lines[-1]
    add_legend(figure, lines)
    return figure


def plot_solved_fraction(studies: Sequence[Study]) -> Figure:
    """Plot the fraction of seeds that have had a success against evaluations, a panel per env."""

    def draw_study(axes: Any, study: Study, style: dict) -> None:
        evaluations = sorted(record.running_time for record in study.records if record.solved)
        fractions = np.arange(len(evaluations) + 1) / len(study.results)
        end = study.setup["max_evaluations"]
        axes.step([1, *evaluations, end], [*fractions, fractions[-1]], where="post", **style)
        axes.set(ylabel="fraction of seeds solved", ylim=(-0.03, 1.03))

    return _plot_per_task(studies, draw_study)


def learning_curves(studies: Sequence[Study]) -> Figure:
    """The median over seeds, in a band from the first to the third quartile."""

    is_positive = all(
        y > 0
        for s in studies
        for r in s.results
        if not r.validation
        for _, y in r.improvements or r.curve
    )

    def draw_study(axes: Any, study: Study, style: dict) -> None:
        # A swing-up run has a monitor's curve, and older results have only that of generations.
        points = (x.curve if x.validation else x.improvements or x.curve for x in study.results)
        curves = [np.array(curve).T for curve in points]
        first, last = max(x[0] for x, _ in curves), max(r.evaluations for r in study.results)
        grid = np.geomspace(first, last, 200).clip(first, last)
        values = [y[np.searchsorted(x, grid, side="right") - 1] for x, y in curves]
        low, median, high = np.percentile(values, [25, 50, 75], axis=0)
        if study.results[0].validation:
            grid *= study.setup["settings"]["rollouts"]
        axes.fill_between(grid, low, high, alpha=0.15, linewidth=0, **style)
        axes.plot(grid, median, marker="o", markevery=[-1], markersize=3, **style)
        if study.results[0].validation:
            axes.set(xlabel="rollouts", xscale="linear", ylabel="minus the monitor's score")
        else:
            axes.set(ylabel="best fitness so far", yscale="log" if is_positive else "linear")

    return _plot_per_task(studies, draw_study)


def _plot_cart_pole_states(panels: Any, seconds: np.ndarray, states: FloatArray) -> list[str]:
    for column, panel in enumerate(panels[:2]):
        panel.plot(seconds, states[:, column], color="C7")
    for pole, column in enumerate(range(2, states.shape[1], 2)):
        style = {"color": ("C1", "C0")[pole], "label": f"pole {pole + 1}", "zorder": 3 - pole}
        panels[2].plot(seconds, np.degrees(states[:, column]), **style)
        panels[3].plot(seconds, np.degrees(states[:, column + 1]), **style)
    if len(panels[2].lines) > 1:
        panels[2].legend(loc="upper right")
    return ["position (m)", "velocity (m/s)", "angle (°)", "angular velocity (°/s)", "force (N)"]


def plot_episode(task: CompiledTask, episode: Replay) -> Figure:
    """Each state entry and the force over time, as `gx.replay` plots them."""
    states, is_cart_pole = episode.states, isinstance(task, CartPoleTask)
    panel_count = 1 + (4 if is_cart_pole else len(task.state_names))
    figure = Figure(figsize=(8, 1.6 * panel_count), layout="constrained")
    panels = figure.subplots(panel_count, sharex=True)
    seconds = np.arange(len(states)) * task.step_seconds
    if is_cart_pole:
        labels = _plot_cart_pole_states(panels, seconds, states)
    else:
        force_label = "action" if type(task).get_force is CompiledTask.get_force else "force"
        labels = [*task.state_names, force_label]
        for panel, values in zip(panels, states.T, strict=False):
            panel.plot(seconds, values)
    panels[-1].stairs(episode.forces[1:], seconds, baseline=None, color="C2")
    for panel, label in zip(panels, labels, strict=True):
        panel.set_ylabel(escape_text(label, 24))
        panel.grid(alpha=0.3)
    panels[0].set_title(escape_text(format_task_label(task), 80))
    panels[-1].set_xlabel("time (s)")
    return figure
