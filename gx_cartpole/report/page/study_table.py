"""This module formats the summary table of a study's page, with units and worst seeds."""

import html
from collections.abc import Sequence

from ...studies.blocks import MAX_HTML_ROWS, Block, build_html_blocks, group_studies_into_blocks
from ...studies.study import Study
from ..columns import list_units, select_columns

_WORST_SEED_NOTE = (
    "Worst seed: an unsolved run if there is one, and otherwise the run with the most evaluations "
    "to success. Among unsolved runs, the one with the lowest fitness. On swing-up, the run with "
    "the highest score."
)


def _find_worst_seed(study: Study) -> int:
    def get_rank(index: int) -> tuple[float, ...]:
        result, record = study.results[index], study.records[index]
        if result.validation:
            return (result.validation["score"],)
        return (0, record.running_time) if record.solved else (1, -result.fitness)

    return study.results[max(range(len(study.results)), key=get_rank)].seed


def _add_worst_seeds(block: Block, studies: Sequence[Study]) -> Block:
    """Insert the column after the results. `studies` are in the order of the block's rows."""
    anchor = next(name for name in ("worst", "ERT", "solved") if name in block.names)
    index = block.names.index(anchor) + 1
    cells = ["worst seed", *("" if x.missing_seeds else str(_find_worst_seed(x)) for x in studies)]
    pairs = zip([block.names, *block.rows], cells, strict=True)
    names, *rows = ([*row[:index], cell, *row[index:]] for row, cell in pairs)
    return Block(block.title, names, rows)


def _move_settings_first(block: Block) -> Block:
    """Put the settings beside the agent, since a phone shows only the first few columns."""
    order = sorted(
        range(len(block.names)), key=lambda i: block.names[i] not in ("agent", "settings")
    )
    return select_columns(block, order)


def _format_block(block: Block) -> str:
    pairs = zip(block.names, list_units(block), strict=True)
    header = "".join(f"<th>{html.escape(name)}<small>{unit}</small></th>" for name, unit in pairs)
    rows = ("".join(f"<td>{html.escape(cell)}</td>" for cell in row) for row in block.rows)
    return (
        f'<h2>{html.escape(block.title)}</h2><div class="scroll" tabindex="0"><table>'
        f"<thead><tr>{header}</tr></thead>"
        f"<tbody>{''.join(f'<tr>{row}</tr>' for row in rows)}</tbody></table></div>"
    )


def format_study_table(studies: Sequence[Study]) -> str:
    """Return the HTML of a table per env, followed by the notes."""
    blocks, notes = build_html_blocks(studies)
    groups = group_studies_into_blocks(studies[:MAX_HTML_ROWS]).values()
    extended = map(_add_worst_seeds, blocks, groups, strict=True)
    tables = (_format_block(_move_settings_first(block)) for block in extended)
    texts = [*(note.text for note in notes), _WORST_SEED_NOTE]
    paragraphs = (f'<p class="note">{html.escape(text)}</p>' for text in texts)
    return f'<section id="table">{"".join([*tables, *paragraphs])}</section>'
