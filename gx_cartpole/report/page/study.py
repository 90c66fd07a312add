"""The page of studies shows their table, their plots, and each seed's result."""

import base64
import dataclasses
import functools
import html
import io
from collections.abc import Callable, Sequence

from ...evaluation.metrics import FITNESS, HOLDOUT_SUCCESS_RATE, SUCCESS_RATE
from ...search.result import Result
from ...studies.records import RunRecord
from ...studies.study import Study
from ...utils.display import format_html_table
from ...utils.labels import format_value
from ...utils.metrics import Metric
from .. import plots
from ..descriptions import describe_stop_reason
from ..figures import Figure, move_legend_below
from .document import format_document, format_script
from .study_table import format_study_table

MAX_SWEEP_PLOTS = 6
MAX_LISTED_RUNS = 5000
_CSS_PIXELS_PER_INCH = 96
# Twice the CSS resolution keeps the text sharp on dense screens.
_DPI = 2 * _CSS_PIXELS_PER_INCH


def _find_varied_names(studies: Sequence[Study]) -> list[str]:
    """Return the keywords and settings that differ between studies of one agent and env id."""
    names = dict.fromkeys(k for x in studies for k in x.changed_keywords | x.changed_settings)
    first_values: dict[tuple[str, str, str], str] = {}
    varied: dict[str, None] = {}
    for study in studies:
        for name in names:
            key, value = (study.task.id, study.setup["agent"], name), study.get_value(name)
            if first_values.setdefault(key, format_value(value)) != format_value(value):
                varied[name] = None
    return list(varied)


def _format_figure(title: str, create_figure: Callable[[], Figure]) -> str:
    heading = f"<h2>{html.escape(title)}</h2>"
    try:
        figure = create_figure()
        move_legend_below(figure)  # A narrow figure fits a phone.
        figure.savefig(buffer := io.BytesIO(), format="png", dpi=_DPI)
    except ValueError as error:  # A plot has lower size limits than the table.
        return f'{heading}<p class="note">Not plotted: {html.escape(str(error))}.</p>'
    source = f"data:image/png;base64,{base64.b64encode(buffer.getvalue()).decode()}"
    width = round(figure.get_figwidth() * _CSS_PIXELS_PER_INCH)
    size = f'width="{width}" style="--width: {width}px"'
    image = f'<img alt="{html.escape(title)}" {size} src="{source}">'
    return f'{heading}<div class="scroll" tabindex="0">{image}</div>'


def _get_run_cells(study: Study, result: Result, record: RunRecord) -> dict[str, object]:
    values = {**(result.validation or {}), **result.task_metrics}
    values |= {x.name: getattr(result, x.name) for x in (SUCCESS_RATE, HOLDOUT_SUCCESS_RATE)}
    metrics = study.validation_metric, SUCCESS_RATE, HOLDOUT_SUCCESS_RATE, *study.task_metrics
    return {
        "seed": result.seed,
        "outcome": "solved" if record.solved else "not solved",
        f"{study.cost} to success": f"{record.running_time:,}" if record.solved else "",
        "evaluations": f"{result.evaluations:,}",
        "generations": f"{result.generations:,}",
        "training fitness": f"{result.fitness:,.6g}",
        "held-out fitness": _format_cell(FITNESS, result.holdout_fitness),
        **{x.axis_label: _format_cell(x, values.get(x.name)) for x in metrics if x},
        "stopped because": "" if record.solved else describe_stop_reason(result.reason),
    }


def _format_cell(metric: Metric, value: float | None) -> str:
    return "" if value is None else metric.format_value(value)


def _format_runs(studies: Sequence[Study]) -> str:
    parts = ['<h2>Runs</h2><p class="note">Select the header of a column to sort by it.</p>']
    remaining_count = MAX_LISTED_RUNS
    for study in studies:
        pairs = zip(study.results[:remaining_count], study.records, strict=False)
        if not (rows := [_get_run_cells(study, *pair) for pair in pairs]):
            break
        remaining_count -= len(rows)
        names = [name for name in rows[0] if any(row[name] != "" for row in rows)]
        table = format_html_table("", names, ([row[name] for name in names] for row in rows))
        parts.append(
            f"<details><summary>{html.escape(study.label)}</summary>"
            f'<div class="scroll" tabindex="0">{table}</div></details>'
        )
    if sum(len(study.results) for study in studies) > MAX_LISTED_RUNS:
        parts.append(f'<p class="note">The first {MAX_LISTED_RUNS:,} runs are listed.</p>')
    return "\n".join(parts)


def format_study_page(studies: Sequence[Study]) -> str:
    if not studies or not all(study.results for study in studies):
        raise ValueError("a study's page needs studies that each have a finished seed")
    names = _find_varied_names(studies)
    studies = [dataclasses.replace(x, swept_names=[*x.swept_names, *names]) for x in studies]
    cost = studies[0].cost
    plotters: dict[str, Callable[..., Figure]] = {
        "Fraction of seeds solved": functools.partial(plots.plot_solved_fraction, cost=cost),
        "Learning curves: the median and the quartiles over seeds": functools.partial(
            plots.learning_curves, cost=cost
        ),
    }
    for name in names[:MAX_SWEEP_PLOTS]:
        plotters[f"Sweep of {name}"] = functools.partial(plots.plot_sweep, name=name, cost=cost)
    figures = (_format_figure(k, functools.partial(plot, studies)) for k, plot in plotters.items())
    parts = [format_study_table(studies), *figures, _format_runs(studies)]
    body = "\n".join(['<main class="study">', *parts, "</main>", format_script({}, ["sorting.js"])])
    env_ids = list(dict.fromkeys(study.task.id for study in studies))
    records = [record for study in studies for record in study.records]
    sentences = [f"{sum(x.solved for x in records):,} of {len(records):,} runs are solved."]
    if missing_count := sum(len(study.missing_seeds or ()) for study in studies):
        sentences.append(f"{missing_count:,} more were requested of these studies.")
    return format_document(
        f"Study of {', '.join(env_ids) if len(env_ids) <= 3 else f'{len(env_ids)} envs'}",
        sentences,
        body,
    )
