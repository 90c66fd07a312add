"""This module formats the summary table of a study's page, with units and the best rows."""

import contextlib
import html
from collections.abc import Iterable, Sequence

from ...evaluation.metrics import FITNESS
from ...studies.blocks import Block
from ...studies.columns import Column
from ...studies.comparison import get_shared_metric
from ...studies.html_tables import build_html_blocks
from ...studies.study import Study

_DIRECTION_TEXTS = frozendict(minimize="lower is better", maximize="higher is better")


def _select_criterion(studies: Sequence[Study]) -> str | None:
    """Return the key in `Study.summary` that ranks `studies`, or None if there is none."""
    if metric := studies[0].validation_metric:
        return f"mean_{metric.name}"
    if any(record.solved for study in studies for record in study.records):
        return "ert"
    with contextlib.suppress(ValueError):  # The fitness is unknown, or has several definitions.
        return f"median_{get_shared_metric(studies, FITNESS.name).name}"
    return None


def _find_best_rows(block: Block) -> tuple[list[int], str]:
    """Return the indices of the best comparable rows, and a sentence that names the criterion."""
    studies = {
        index: study
        for index, study in enumerate(block.studies)
        if study.has_comparable_cost and not study.missing_seeds
    }
    if not (studies and (key := _select_criterion(list(studies.values())))):
        return [], ""
    metric = next(iter(studies.values())).metrics[key]
    values = {index: study.summary(cost=block.cost)[key] for index, study in studies.items()}
    scores = {index: metric.sign * value for index, value in values.items() if value is not None}
    best_score = max(scores.values())
    indices = [index for index, score in scores.items() if score == best_score]
    if len(indices) == len(studies):
        return [], ""
    extreme = "highest" if metric.sign > 0 else "lowest"
    scope = " among the complete studies without *" * (len(studies) < len(block.studies))
    return indices, (
        f"Best: the {extreme} {metric.label}{scope}. "
        "To test whether a difference is significant, use gx.compare_studies."
    )


def _format_remarks(texts: Iterable[str]) -> str:
    return "".join(f"<small>{html.escape(text)}</small>" for text in texts if text)


def _format_header(column: Column, cost: str) -> str:
    unit = cost if column.is_cost else column.unit
    remarks = _format_remarks([unit, _DIRECTION_TEXTS.get(column.direction or "", "")])
    return f"<th>{html.escape(column.name)}{remarks}</th>"


def _format_block(block: Block) -> str:
    # The columns that identify a row share one cell, which stays visible while the table scrolls.
    agent, *details = (column for column in block.columns if column.is_heading)
    columns = [column for column in block.columns if not column.is_heading]
    best_indices, criterion = _find_best_rows(block)
    header = f"<th>{agent.name}{_format_remarks(column.name for column in details)}</th>"
    header += "".join(_format_header(column, block.cost) for column in columns)
    rows = []
    for index, row in enumerate(block.rows):
        heading = html.escape(row[agent]) + " <mark>best</mark>" * (index in best_indices)
        heading += _format_remarks(row.get(column, "") for column in details)
        cells = "".join(f"<td>{html.escape(row.get(column, ''))}</td>" for column in columns)
        rows.append(f'<tr><th scope="row">{heading}</th>{cells}</tr>')
    return (
        f'<h2>{html.escape(block.title)}</h2><p class="note">{html.escape(criterion)}</p>'
        f'<div class="scroll" tabindex="0"><table><thead><tr>{header}</tr></thead>'
        f"<tbody>{''.join(rows)}</tbody></table></div>"
    )


def format_study_table(studies: Sequence[Study]) -> str:
    """Return the HTML of a table per env, followed by the notes."""
    blocks, notes = build_html_blocks(studies, has_worst_seed=True)
    paragraphs = (f'<p class="note">{html.escape(note)}</p>' for note in notes)
    return f'<section id="table">{"".join([*map(_format_block, blocks), *paragraphs])}</section>'
