"""Figures of studies and episodes."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..evaluation.trajectories import Replay
from ..search.result import Result
from ..studies.study import Study, apply_cost, group_by_env, number_duplicates
from ..tasks.compiled import CompiledTask
from ..tasks.registry import format_task_label
from ..utils.labels import format_label
from ..utils.validation import FloatArray, validate_integer
from .figures import Figure, add_legend, escape_text, make_styles, save, set_log_ticks
from .quantities import get_force_quantity, list_state_quantities, unwrap_angle
from .sweeps import format_legend_remark, plot_sweep
lazy from ..studies.ranking import Ranking  # It imports scipy.stats.

__all__ = [
    "learning_curves",
    "plot_episode",
    "plot_ranking",
    "plot_solved_fraction",
    "plot_sweep",
    "save",
]

MAX_PANELS = 24
_ENTRY_COLORS = ("C1", "C0", "C4", "C8")  # as those of the poles in a frame


def _format_row_label(study: Study) -> str:
    protocol = {k: x for k, x in study.setup["settings"].items() if k == "protocol"}
    label = study.custom_label or format_label(
        study.setup["agent"], protocol | study.changed_settings
    )
    return label + format_legend_remark(study)


def _plot_per_task(
    studies: Sequence[Study], draw_study: Callable[[Any, Study, dict], None]
) -> Figure:
    """Draw a panel per env. An agent with the same settings has the same colour in each."""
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
        axes.set(title=escape_text(env_label, 48), xlabel=group[0].cost, xscale="log")
        axes.grid(alpha=0.3)
        for study, label in zip(group, labels[env_label], strict=True):
            if study.missing_seeds:
                axes.plot([], linestyle="none", **styles[label])
            else:
                draw_study(axes, study, styles[label])
            lines[label] = axes.lines[-1]
        for axis in (axes.xaxis, axes.yaxis):
            if axis.get_scale() == "log":
                set_log_ticks(axis)
    add_legend(figure, lines)
    return figure


def plot_solved_fraction(studies: Sequence[Study], *, cost: str = "evaluations") -> Figure:
    """Plot the fraction of seeds that have had a success against the cost.

    Args:
        studies: The studies. Each env gets a panel, and each study a line.
        cost: The unit of the horizontal axis, "evaluations" or "steps".

    Returns:
        The Matplotlib figure, which `save` writes to a file.

    Raises:
        ValueError: If there are no studies, or more than 24 envs or 60 different labels.
    """

    def draw_study(axes: Any, study: Study, style: dict) -> None:
        times = sorted(record.running_time for record in study.records if record.solved)
        fractions = np.arange(len(times) + 1) / len(study.results)
        # A line goes no further than its unsolved runs, which the other budget may have ended.
        # The last candidate's episodes may exceed the budget, but no success begins after it.
        limit = study.budget or np.inf
        spent = [min(record.running_time, limit) for record in study.records if not record.solved]
        has_two_budgets = study.get_value("max_simulated_steps") is not None
        end = max(times + spent) if (spent and has_two_budgets) else study.budget
        end = max([end or 0, *times, *spent])
        axes.step([1, *times, end], [*fractions, fractions[-1]], where="post", **style)
        axes.set(ylabel="fraction of seeds solved", ylim=(-0.03, 1.03))

    return _plot_per_task(apply_cost(studies, cost), draw_study)


def plot_ranking(ranking: Ranking) -> Figure:
    """Plot each agent's mean rank with its 95% interval, and name the agents that it beats.

    Args:
        ranking: The result of `rank_agents`.

    Returns:
        The Matplotlib figure, which `save` writes to a file.

    Raises:
        ValueError: If there are more than 60 tasks.
    """
    agents, rows = list(ranking.mean_ranks), np.arange(len(ranking.mean_ranks))
    figure = Figure(figsize=(7, 1.4 + 0.55 * len(agents)), layout="constrained")
    axes = figure.add_subplot(xlabel="mean rank (1 is the best)", ylim=(len(agents) - 0.4, -0.6))
    axes.set_title(escape_text(ranking.title, 44))
    axes.set_xticks(rows + 1)
    axes.set_xlim(0.8, len(agents) + 0.2)
    axes.set_yticks(rows, [escape_text(f"{i}. {x}", 28) for i, x in enumerate(agents, 1)])
    axes.grid(alpha=0.3)
    axes.hlines(rows, *np.transpose([*ranking.intervals.values()]), color="black")
    (mean_line,) = axes.plot([*ranking.mean_ranks.values()], rows, "o", color="black")
    handles = {"all tasks": mean_line}
    for index, (task, style) in enumerate(make_styles(ranking.task_ranks).items()):
        offset = 0.15 + 0.25 * index / len(ranking.task_ranks)  # Equal ranks stay visible.
        ranks = [*ranking.task_ranks[task].values()]
        (handles[task],) = axes.plot(ranks, rows + offset, ".", color=style["color"])
    beaten = (sorted(agents.index(x) + 1 for x in ranking.outperformed[y]) for y in agents)
    side = axes.secondary_yaxis("right", ylabel="beats (Holm, p < 0.05)")
    side.set_yticks(rows, [escape_text(", ".join(map(str, x)) or "none", 18) for x in beaten])
    add_legend(figure, handles)
    return figure


def _get_curve(study: Study, result: Result) -> tuple[FloatArray, FloatArray, int]:
    """Return the cost and the value at each point of a run's curve, and the run's whole cost."""
    if study.cost == "evaluations":
        # With a validation metric, the curve is the monitor's. Otherwise it is the coarser record.
        points = result.curve if study.validation_metric else result.improvements or result.curve
        costs, values = np.array(points).T
        return costs, values, result.evaluations
    if result.curve_steps is None:
        raise ValueError(
            f"seed {result.seed} of {study.label} has no curve_steps, since it was saved before "
            "results had that value; run it again in a new directory"
        )
    # As in the running time, a search that stops at a success is not charged for its solution.
    has_stopped = result.reason == "solved"
    end = (result.steps_to_success if has_stopped else None) or max(result.steps, 1)
    return np.clip(result.curve_steps, 1, end), np.array(result.curve)[:, 1], end


def learning_curves(studies: Sequence[Study], *, cost: str = "evaluations") -> Figure:
    """Plot the best fitness so far: its median over seeds, in a band between the quartiles.

    For the randomized swing-up, it plots the score on the run's monitor scenarios instead.

    Args:
        studies: The studies. Each env gets a panel, and each study a line.
        cost: The unit of the horizontal axis, "evaluations" or "steps". In steps, a fitness counts
            from the end of its generation.

    Returns:
        The Matplotlib figure, which `save` writes to a file.

    Raises:
        ValueError: If there are no studies, or more than 24 envs or 60 different labels, or a
            result's file lacks its steps.
    """

    is_positive = all(
        y > 0
        for study in studies
        if not study.validation_metric
        for result in study.results
        for _, y in result.improvements or result.curve
    )

    def draw_study(axes: Any, study: Study, style: dict) -> None:
        metric = study.validation_metric
        curves = [_get_curve(study, result) for result in study.results]
        first, last = max(x[0] for x, _, _ in curves), max(end for _, _, end in curves)
        grid = np.geomspace(first, last, 200).clip(first, last)
        values = [y[np.searchsorted(x, grid, side="right") - 1] for x, y, _ in curves]
        low, median, high = np.percentile(values, [25, 50, 75], axis=0)
        if metric and cost == "evaluations":
            grid *= study.setup["settings"]["rollouts"]
            axes.set(xlabel="training episodes")
        if metric:
            low, median, high = metric.sign * np.array([low, median, high])  # A curve is maximized.
        axes.fill_between(grid, low, high, alpha=0.15, linewidth=0, **style)
        axes.plot(grid, median, marker="o", markevery=[-1], markersize=3, **style)
        if metric:
            axes.set(xscale="linear", ylabel=metric.axis_label)
        else:
            axes.set(ylabel="best fitness so far", yscale="log" if is_positive else "linear")

    return _plot_per_task(apply_cost(studies, cost), draw_study)


def plot_episode(task: CompiledTask, episode: Replay) -> Figure:
    """Plot each state entry and the force over time, as `gx.replay` does."""
    definition = task.bind_episodes(episode.first_env_state)
    quantities = list_state_quantities(definition)
    axis_labels = list(dict.fromkeys(x.axis_label for x in quantities))
    force = get_force_quantity(definition)
    labels = [*axis_labels, force.axis_label]
    figure = Figure(figsize=(8, 1.6 * len(labels)), layout="constrained")
    panels = figure.subplots(len(labels), sharex=True)
    seconds = np.arange(len(episode.states)) * task.step_seconds
    for quantity, values in zip(quantities, episode.states.T, strict=True):
        panel = panels[axis_labels.index(quantity.axis_label)]
        shown_values = unwrap_angle(quantity, values) * quantity.scale
        # Earlier entries are in front, since a short pole's faster motion would hide them.
        style = {"color": _ENTRY_COLORS[len(panel.lines) % 4], "zorder": 9 - len(panel.lines)}
        panel.plot(seconds, shown_values, label=escape_text(quantity.name, 24), **style)
        if len(panel.lines) > 1:
            panel.legend(loc="upper right")
    panels[-1].stairs(episode.forces[1:] * force.scale, seconds, baseline=None, color="C2")
    for panel, label in zip(panels, labels, strict=True):
        panel.set_ylabel(escape_text(label, 24))
        panel.grid(alpha=0.3)
    panels[0].set_title(escape_text(format_task_label(task), 80))
    panels[-1].set_xlabel("time (s)")
    return figure
