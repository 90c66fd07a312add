"""This module builds the cells of a table of studies, for every format."""

from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

from ..evaluation.metrics import FITNESS, SUCCESS_RATE
from ..presets import published
from ..utils.labels import find_common_items, format_changes
from ..utils.metrics import Metric
from . import columns
from .columns import Column
from .study import Study, group_by_env

type Cells = dict[Column, str]


class Block(NamedTuple):
    """A block is the part of a table that has the studies of one env, each as a row."""

    title: str
    columns: list[Column]
    rows: list[Cells]
    studies: list[Study]

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @property
    def cost(self) -> str:
        return self.studies[0].cost

    def list_cells(self, selected_columns: Sequence[Column]) -> list[list[str]]:
        """Return each row's cells in the `selected_columns`."""
        return [[row.get(column, "") for column in selected_columns] for row in self.rows]


def _get_settings_without_protocol(study: Study) -> dict[str, Any]:
    """Omit the protocol, which has a column and published figures of its own."""
    return {name: value for name, value in study.changed_settings.items() if name != "protocol"}


def _format_count(value: float | None) -> str:
    if value is None:
        return "unsolved"
    return f"{value:,.0f}" if value >= 100 or value == int(value) else f"{value:.1f}"


def _format_interval(
    summary: dict[str, Any], name: str, format_bound: Callable[[float], str]
) -> str:
    bounds = summary[f"{name}_low"], summary[f"{name}_high"]
    return "" if None in bounds else "–".join(map(format_bound, bounds))


def _format_mean(summary: dict[str, Any], name: str, metric: Metric) -> str:
    value = summary.get(f"mean_{name}")
    return "" if value is None else metric.format_value(value)


def _get_published_cells(summary: dict[str, Any], mark: str) -> Cells:
    if "published_mean" not in summary:
        return {columns.PUBLISHED_MEAN: "", columns.RATIO: ""}
    ratio = f"{mark}{summary['published_ratio']:.2f}"
    if "published_ratio_omits" in summary:
        ratio = f"{summary['published_ratio']:.2f} ({summary['published_ratio_omits']} failed)"
    return {columns.PUBLISHED_MEAN: _format_count(summary["published_mean"]), columns.RATIO: ratio}


def _format_ert(summary: dict[str, Any]) -> str:
    interval = _format_interval(summary, "ert", _format_count)
    ert = "∞" if summary["ert"] is None else _format_count(summary["ert"])
    return f"{ert} ({interval})" if interval else ert


def _find_worst_seed(study: Study) -> int:
    def get_rank(index: int) -> tuple[float, ...]:
        result, record = study.results[index], study.records[index]
        if (metric := study.validation_metric) and result.validation:
            return (-metric.sign * result.validation[metric.name],)
        return (0, record.running_time) if record.solved else (1, -result.fitness)

    return study.results[max(range(len(study.results)), key=get_rank)].seed


def _format_fitness(summary: dict[str, Any]) -> str:
    if "median_fitness" not in summary:
        return "unknown"

    def format_value(value: float) -> str:
        return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"

    bounds = [summary[f"{FITNESS.name}_{side}"] for side in ("low", "high")]
    interval = "" if None in bounds else " ({} to {})".format(*map(format_value, bounds))
    return format_value(summary["median_fitness"]) + interval


def _get_evaluation_cells(
    study: Study, summary: dict[str, Any], worst_seed: str, has_fitness: bool
) -> Cells:
    lower_bound_mark, cost = "≥" * summary["mean_is_lower_bound"], study.cost
    to_success = lower_bound_mark + _format_count(summary[f"mean_{cost}_to_success"])
    means = {  # Papers give these, and only for evaluations.
        columns.MEAN: lower_bound_mark + _format_count(summary["mean_evaluations"]),
        columns.MEAN_INTERVAL: _format_interval(summary, "evaluations", _format_count),
    }
    means = means if cost == "evaluations" else {}
    return means | {
        columns.ERT: _format_ert(summary),
        columns.MEDIAN: _format_count(summary[f"median_{cost}"]),
        columns.WORST: _format_count(summary[f"worst_{cost}"]),
        columns.WORST_SEED: worst_seed,
        columns.TO_SUCCESS: "" if means and study.counts_to_success else to_success,
        columns.FITNESS: _format_fitness(summary) if has_fitness else "",
        columns.TEST_SUCCESS: _format_mean(summary, "success_rate", SUCCESS_RATE),
        columns.HELD_OUT: _format_mean(summary, "holdout_success_rate", SUCCESS_RATE),
        **_get_published_cells(summary, lower_bound_mark),
    }


def create_interval_column(metric: Metric) -> Column:
    return Column("interval", f"of the {metric.label}")


def _get_validation_cells(
    study: Study, summary: dict[str, Any], worst_seed: str, metric: Metric
) -> Cells:
    protocol, key = study.get_value("protocol"), summary["agent"]
    figures = study.has_defaults("protocol") and published.SWING_UP.get((key, protocol))
    format_rate, interval = SUCCESS_RATE.format_value, create_interval_column(metric)
    return {
        columns.PROTOCOL: protocol,
        columns.create_metric_column(metric): _format_mean(summary, metric.name, metric),
        interval: _format_interval(summary, metric.name, metric.format_value),
        columns.VALIDATION_SUCCESS: _format_mean(summary, "success_rate", SUCCESS_RATE),
        columns.SUCCESS_INTERVAL: _format_interval(summary, "success_rate", format_rate),
        columns.ERT: _format_ert(summary),
        columns.WORST_SEED: worst_seed,
        columns.PUBLISHED_SCORE: (
            f"{metric.format_value(figures[0])}, {format_rate(figures[1])}" if figures else ""
        ),
    }


def _get_estimate_cells(study: Study, has_worst_seed: bool, has_fitness: bool) -> Cells:
    summary = study.summary(cost=study.cost)
    worst_seed = str(_find_worst_seed(study)) if has_worst_seed else ""
    if metric := study.validation_metric:
        cells = _get_validation_cells(study, summary, worst_seed, metric)
    else:
        cells = _get_evaluation_cells(study, summary, worst_seed, has_fitness)
    for metric in study.task_metrics:
        cells[columns.create_metric_column(metric)] = _format_mean(summary, metric.name, metric)
    test_steps = round(summary["mean_test_steps"])
    return cells | {
        columns.STEPS: _format_count(round(summary["mean_steps"])),
        columns.TEST_STEPS: _format_count(test_steps) if test_steps else "",
        columns.TIME: f"{summary['seconds']:.1f} s",
    }


def _get_cells(
    study: Study,
    omitted_settings: Collection[str],
    has_network: bool,
    has_worst_seed: bool,
    has_fitness: bool,
) -> Cells:
    settings = _get_settings_without_protocol(study)
    lacks_success_rate = study.task.is_random and study.results[0].success_rate is None
    marks = "§" * lacks_success_rate + "†" * (study.missing_seeds is None)
    agent_mark = "" if study.has_comparable_cost else "*"
    return {
        columns.AGENT: (study.custom_label or study.setup["agent"]) + agent_mark,
        columns.NETWORK: study.network_label if has_network else "",
        columns.SOLVED: study.format_solved_count() + marks,
        **({} if study.missing_seeds else _get_estimate_cells(study, has_worst_seed, has_fitness)),
        columns.SETTINGS: format_changes(
            {k: x for k, x in settings.items() if k not in omitted_settings}
        ),
    }


def build_blocks(
    studies: Sequence[Study], *, is_compact: bool = False, has_worst_seed: bool = False
) -> list[Block]:
    """Return a block per env. A compact block's title has its rows' common settings."""
    blocks = []
    for env_label, group in group_by_env(studies).items():
        group.sort(key=lambda study: study.learns_from_steps)
        common = find_common_items(map(_get_settings_without_protocol, group)) if is_compact else {}
        title = f"{env_label}: {format_changes(common)}" if common else env_label
        has_network = len({repr(study.searched_network) for study in group}) > 1
        # If each run stopped at a success, the fitness would not separate the studies.
        has_fitness = any(x.reason != "solved" for study in group for x in study.results)
        rows = [
            _get_cells(study, common, has_network, has_worst_seed, has_fitness) for study in group
        ]
        shown = [column for column in max(rows, key=len) if any(row.get(column) for row in rows)]
        blocks.append(Block(title, shown, rows, group))
    return blocks
