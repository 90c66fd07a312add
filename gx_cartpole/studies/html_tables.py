"""This module prepares the tables of studies for notebooks and pages."""

import html
from collections.abc import Sequence

from ..utils.display import format_html_table
from .blocks import Block, build_blocks
from .notes import list_notes
from .study import Study

MAX_HTML_ROWS = 200


def build_html_blocks(
    studies: Sequence[Study], *, has_worst_seed: bool = False
) -> tuple[list[Block], list[str]]:
    """Return the blocks and the notes of the first `MAX_HTML_ROWS` studies."""
    blocks = build_blocks(studies[:MAX_HTML_ROWS], has_worst_seed=has_worst_seed)
    notes = list_notes(blocks)
    if len(studies) > MAX_HTML_ROWS:
        notes.append(f"The first {MAX_HTML_ROWS} of {len(studies):,} studies are shown.")
    return blocks, notes


def format_html(studies: Sequence[Study]) -> str:
    blocks, notes = build_html_blocks(studies)
    tables = "".join(format_html_table(x.title, x.names, x.list_cells(x.columns)) for x in blocks)
    return f"{tables}<p><small>{'<br>'.join(map(html.escape, notes))}</small></p>"
