"""This module plots a sweep's results against one of its values."""

import dataclasses
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.transforms import offset_copy

from ..studies.study import Study, apply_cost
from ..studies.summary import ERT, EVALUATIONS
from ..utils.labels import find_common_items, format_changes, format_label, format_value
from ..utils.metrics import Metric
from ..utils.validation import FloatArray, validate_choice
from .figures import Figure, add_legend, configure_axis, escape_text, make_styles, set_log_ticks

_COST_NAMES = (ERT.name, EVALUATIONS.name)
_MIN_LOG_RATIO = 100
_MISSING: Any = object()


def format_legend_remark(study: Study, has_cost_axis: bool = True) -> str:
    """Return the suffix of a label in a legend, if the study's line is missing or misleading."""
    if study.missing_seeds:
        return ": seeds missing, not drawn"
    if has_cost_axis and not study.has_comparable_cost:
        return ": learns from steps, not comparable"
    return ""


def _group_into_lines(
    studies: Sequence[Study], name: str, has_cost_axis: bool
) -> tuple[str, dict[str, list[Study]]]:
    """Return the title, and by label the studies that differ in `name` only."""
    changes = [
        {k: x for k, x in (study.changed_keywords | study.changed_settings).items() if k != name}
        for study in studies
    ]
    common = find_common_items(changes)
    labels = [study.custom_label for study in studies]
    common_by_label = {
        label: find_common_items(x for x, own in zip(changes, labels, strict=True) if own == label)
        for label in set(labels)
    }
    env_ids = dict.fromkeys(study.task.id for study in studies)
    lines: dict[str, list[Study]] = {}
    counts: Counter[tuple[str, str]] = Counter()
    for study, changed in zip(studies, changes, strict=True):
        # A custom label stands for whatever the studies that have it share.
        implied = common_by_label[study.custom_label] if study.custom_label else common
        own_changes = {k: x for k, x in changed.items() if k not in implied}
        label = format_label(study.custom_label or study.setup["agent"], own_changes)
        label += f" on {study.task.id}" * (len(env_ids) > 1)
        label += format_legend_remark(study, has_cost_axis)
        counts[key := (label, format_value(study.get_value(name)))] += 1
        lines.setdefault(label + f" #{counts[key]}" * (counts[key] > 1), []).append(study)
    if len(env_ids) > 1:
        return format_changes(common), lines
    return format_label(studies[0].task.id, common), lines


def _draw_line(
    axes: Any, x: FloatArray, rows: FloatArray, style: dict[str, Any], shift: float
) -> Any:
    order = np.argsort(x)
    x, (y, low, high) = x[order], rows[order].T
    # Intervals are a few points apart, so that they do not hide each other.
    bars = axes.vlines(x, low, high, color=style["color"], alpha=0.6)
    bars.set_transform(offset_copy(axes.transData, axes.figure, x=shift, units="points"))
    # Without a success, the expected running time is infinite.
    top = {"transform": axes.get_xaxis_transform(), "clip_on": False, "color": style["color"]}
    axes.plot(x[np.isnan(y)], np.ones(np.isnan(y).sum()), "^", in_layout=False, **top)
    return axes.plot(x, y, marker="o", **style)[0]


def _resolve_metric(studies: Sequence[Study], name: str) -> tuple[str, Metric]:
    """Return the summary's key and the metric, for a key or a name that all `studies` have."""
    metrics = studies[0].metrics
    if name in metrics and metrics[name].name in _COST_NAMES:
        return name, metrics[name]
    metric, *_ = [study.get_metric(name) for study in studies]
    return next((key, x) for key, x in metrics.items() if x == metric)


def plot_sweep(
    studies: Sequence[Study], name: str, metric: str | None = None, *, cost: str = "evaluations"
) -> Figure:
    """Plot a metric, with its 95% interval, against a swept keyword or setting.

    Studies that differ in anything else get separate lines, and one that lacks the setting is
    horizontal. A triangle at the top marks a study without a success.

    Args:
        studies: The studies of the sweep.
        name: The keyword or setting on the horizontal axis.
        metric: The name of a metric, such as "fitness", or a key of the studies' `metrics`, such
            as "ert" or "mean_evaluations". The default is "score" for swing-up, or else "ert".
        cost: The unit of "ert", "evaluations" or "steps".

    Returns:
        A Matplotlib figure.

    Raises:
        ValueError: No study has `name`, a study lacks `metric`, or there are more than 60 lines.
    """
    names = dict.fromkeys(k for study in studies for k in study.named_values)
    validate_choice("keyword or setting", name, names)
    if metric is None:
        is_scored = all(study.validation_metric for study in studies) and cost == "evaluations"
        metric = studies[0].validation_metric.name if is_scored else ERT.name  # type: ignore[union-attr]
    studies = apply_cost(studies, cost, None if metric == ERT.name else metric)
    metric, shown = _resolve_metric(studies, metric)
    estimates = [study.summary(cost=cost)[metric] for study in studies if not study.missing_seeds]
    scale = "linear"
    if shown.name in _COST_NAMES:  # A cost's label needs no remark that lower is better.
        shown, scale = dataclasses.replace(shown, direction=None), "log"
    elif estimates and 0 < _MIN_LOG_RATIO * min(estimates) <= max(estimates):
        scale = "log"
    prefix, label = shown.name, escape_text(shown.axis_label, 44)
    title, lines = _group_into_lines(studies, name, shown.name in _COST_NAMES)
    styles, handles = make_styles(lines), dict[str, Any]()
    figure = Figure(figsize=(5.6, 4), layout="constrained")
    axes = figure.add_subplot(title=escape_text(title, 52), ylabel=label, yscale=scale)
    axes.grid(alpha=0.3)
    if scale == "log":
        set_log_ticks(axes.yaxis)
    values = {
        format_value(x): x for y in studies if (x := y.get_value(name, _MISSING)) is not _MISSING
    }
    numbers = np.array([x for x in values.values() if isinstance(x, int | float)])
    if len(numbers) == len(values) and 0 < 10 * numbers.min() <= numbers.max():
        axes.set_xscale("log")
        set_log_ticks(axes.xaxis)
    positions = dict(zip(values, configure_axis(axes, "x", name, [*values.values()]), strict=True))
    for line_label, group in lines.items():
        if group[0].missing_seeds:
            (handles[line_label],) = axes.plot([], linestyle="none")
            continue
        summaries = [study.summary(cost=cost) for study in group]
        rows = np.array(
            [[x[metric], x[f"{prefix}_low"], x[f"{prefix}_high"]] for x in summaries], float
        )
        if group[0].get_value(name, _MISSING) is _MISSING:
            x, rows = np.array([*positions.values()]), rows[:1].repeat(len(positions), axis=0)
        else:
            x = np.array([positions[format_value(study.get_value(name))] for study in group])
        shift = (len(handles) - (len(lines) - 1) / 2) * min(2.5, 10 / len(lines))
        handles[line_label] = _draw_line(axes, x, rows, styles[line_label], shift)
    add_legend(figure, handles)
    return figure
