"""This module formats the summary table of a study's page, with units and worst seeds."""

import html
from collections.abc import Sequence

from ...studies.blocks import Block
from ...studies.html_tables import build_html_blocks
from ...studies.study import Study


def _format_block(block: Block) -> str:
    # A phone shows only the first few columns.
    columns = sorted(block.columns, key=lambda column: not column.is_heading)
    units = {x: block.cost if x.is_cost else x.unit for x in columns}
    header = "".join(
        f"<th>{html.escape(x.name)}<small>{html.escape(units[x])}</small></th>" for x in columns
    )
    rows = ("".join(f"<td>{html.escape(x)}</td>" for x in row) for row in block.list_cells(columns))
    return (
        f'<h2>{html.escape(block.title)}</h2><div class="scroll" tabindex="0"><table>'
        f"<thead><tr>{header}</tr></thead>"
        f"<tbody>{''.join(f'<tr>{row}</tr>' for row in rows)}</tbody></table></div>"
    )


def format_study_table(studies: Sequence[Study]) -> str:
    """Return the HTML of a table per env, followed by the notes."""
    blocks, notes = build_html_blocks(studies, has_worst_seed=True)
    paragraphs = (f'<p class="note">{html.escape(note)}</p>' for note in notes)
    return f'<section id="table">{"".join([*map(_format_block, blocks), *paragraphs])}</section>'
