"""These functions format studies as a terminal table, CSV, JSON, Markdown or LaTeX."""

import csv
import io
import itertools
import json
import re
import textwrap
import unicodedata
from collections.abc import Sequence
from typing import Any

from ..search.serialization import serialize_result
from ..studies.blocks import Block, build_blocks
from ..studies.columns import NETWORK, SETTINGS
from ..studies.notes import list_notes
from ..studies.study import Study, apply_cost
from ..utils.labels import align_columns
from ..utils.validation import validate_keywords

_TEXT_NAMES = (NETWORK.name, SETTINGS.name)
_MAX_UNWRAPPED_LENGTH = 20
_NOTE_WIDTH = 100
_GREEK_ESCAPES = {
    letter: f"$\\{name.capitalize() if letter.isupper() else name}$"
    for letter in "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΥΦΨΩ"
    for name in [unicodedata.name(letter).split()[-1].lower().replace("lamda", "lambda")]
}
# With these, the table needs no package.
_LATEX_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "#$%&_{}"}
    | {character: f"{{{character}}}" for character in "[]*`'"}  # Else they join a neighbour.
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", '"': r"\texttt{\char34}"}
    | _GREEK_ESCAPES
    | {"≥": r"$\geq$", "∞": r"$\infty$", "–": "--", "†": r"\dag{}", "‡": r"\ddag{}", "§": r"\S{}"}
)


def _is_left_aligned(index: int, name: str) -> bool:
    return index == 0 or name in _TEXT_NAMES


def format_aligned(rows: Sequence[Sequence[str]]) -> str:
    """Align cells in columns of plain text.

    Args:
        rows: The cells of each row. The first row has the names of the columns.

    Returns:
        A line per row, with numbers aligned to the right.

    Raises:
        ValueError: The rows differ in length.
    """
    return align_columns(rows, [i for i, name in enumerate(rows[0]) if _is_left_aligned(i, name)])


def text(studies: Sequence[Study], *, cost: str = "evaluations") -> str:
    """Format studies as the table that the command prints.

    Args:
        studies: The studies, each of which becomes a row.
        cost: The unit of the running times, "evaluations" or "steps".

    Returns:
        A block of aligned text per env, followed by the notes.
    """
    blocks = build_blocks(apply_cost(studies, cost))
    parts = [f"{x.title}\n{format_aligned([x.names, *x.list_cells(x.columns)])}" for x in blocks]
    notes = (
        textwrap.fill(x, _NOTE_WIDTH, subsequent_indent="  ", break_on_hyphens=False)
        for x in list_notes(blocks)
    )
    return "\n\n".join([*parts, "\n".join(notes)]).rstrip()


def _escape_markdown(value: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&$~#]", r"\\\g<0>", " ".join(value.split()))


def format_markdown(studies: Sequence[Study], *, cost: str = "evaluations") -> str:
    """Format the table of `text` in Markdown.

    Args:
        studies: The studies, each of which becomes a row.
        cost: The unit of the running times, "evaluations" or "steps".

    Returns:
        A titled table per env, followed by the notes.
    """
    blocks, parts = build_blocks(apply_cost(studies, cost)), []
    for block in blocks:
        title, names, rows = block.title, block.names, block.list_cells(block.columns)
        lines = [" | ".join(map(_escape_markdown, row)) for row in (names, *rows)]
        rule = ("---" if _is_left_aligned(*column) else "--:" for column in enumerate(names))
        lines.insert(1, " | ".join(rule))
        parts += [f"**{_escape_markdown(title)}**", "\n".join(f"| {line} |" for line in lines)]
    return "\n\n".join([*parts, *map(_escape_markdown, list_notes(blocks))]) + "\n"


def _escape_latex(value: str) -> str:
    return " ".join(value.split()).translate(_LATEX_ESCAPES)


def _select_latex_alignment(blocks: Sequence[Block], index: int, name: str) -> str:
    """A long network or list of settings is wrapped, so that the table fits a page."""
    cells = [x for block in blocks for row in block.rows for k, x in row.items() if k.name == name]
    if name in _TEXT_NAMES and max(map(len, cells), default=0) > _MAX_UNWRAPPED_LENGTH:
        return r"p{0.18\linewidth}"
    return "l" if _is_left_aligned(index, name) else "r"


def format_latex(
    studies: Sequence[Study], columns: Sequence[str] | None = None, *, cost: str = "evaluations"
) -> str:
    """Format studies as a LaTeX table that needs no package.

    Args:
        studies: The studies, each of which becomes a row.
        columns: The columns, named as in `text`. The default is a selection that fits a page.
        cost: The unit of the running times, "evaluations" or "steps".

    Returns:
        A `tabular`, followed by the footnotes of its columns.

    Raises:
        ValueError: `columns` has an unknown name.
    """
    blocks = build_blocks(apply_cost(studies, cost), is_compact=True)
    columns = [columns] if isinstance(columns, str) else columns
    ranks = {
        x.name: x.latex_rank for block in blocks for x in block.columns if x.latex_rank is not None
    }
    names = sorted(ranks, key=ranks.__getitem__) if columns is None else list(columns)
    known = dict.fromkeys(x.name for block in blocks for row in block.rows for x in row)
    validate_keywords("column", names, known)
    if not names:
        raise ValueError("a LaTeX table needs at least one study and one column")
    alignment = "".join(_select_latex_alignment(blocks, *column) for column in enumerate(names))
    lines = [rf"\begin{{tabular}}{{{alignment}}}", r"\hline", _format_latex_row(names)]
    for block in blocks:
        title = rf"\multicolumn{{{len(names)}}}{{l}}{{\emph{{{_escape_latex(block.title)}}}}} \\"
        cells = ({column.name: cell for column, cell in row.items()} for row in block.rows)
        lines += [
            r"\hline",
            title,
            *(_format_latex_row([x.get(k, "") for k in names]) for x in cells),
        ]
    lines += [r"\hline", r"\end{tabular}"]
    if footnotes := [rf"{_escape_latex(x)}\par" for x in list_notes(blocks, names)]:
        lines += [r"\par\smallskip{\footnotesize\raggedright", *footnotes, "}"]
    return "\n".join(lines) + "\n"


def _format_latex_row(cells: Sequence[str]) -> str:
    return " & ".join(map(_escape_latex, cells)) + r" \\"


def _escape_csv_cell(cell: Any) -> Any:
    """A spreadsheet would run a name that begins like a formula."""
    if isinstance(cell, dict):
        return json.dumps(cell) if cell else ""
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(tuple("=+-@\t\r")) else cell


def format_csv(studies: Sequence[Study], *, cost: str = "evaluations") -> str:
    """Format the summaries of studies as CSV.

    Args:
        studies: The studies, each of which becomes a row.
        cost: The unit of the running times, "evaluations" or "steps".

    Returns:
        A header and a row per study, with a column for each entry of `Study.summary`.
    """
    summaries = [study.summary(cost=cost) for study in studies]
    output = io.StringIO()
    names = list(dict.fromkeys(itertools.chain(*summaries)))
    writer = csv.DictWriter(output, names, lineterminator="\n")
    writer.writeheader()
    writer.writerows(
        {name: _escape_csv_cell(cell) for name, cell in row.items()} for row in summaries
    )
    return output.getvalue()


def format_json(studies: Sequence[Study], *, cost: str = "evaluations") -> str:
    """Format studies and their runs as JSON.

    Args:
        studies: The studies, each of which becomes an object.
        cost: The unit of the running times, "evaluations" or "steps".

    Returns:
        An array of objects with the keys "summary", "setup", "versions" and "runs".
    """

    def serialize_run(result: Any, record: Any) -> dict[str, Any]:
        fields = serialize_result(result) | record._asdict()
        omitted = "policy", "curve", "curve_steps", "improvements"
        return {k: x for k, x in fields.items() if k not in omitted}

    return json.dumps(
        [
            {
                "summary": study.summary(cost=cost),
                "setup": study.setup,
                "versions": study.versions,
                "runs": [*map(serialize_run, study.results, study.records, strict=True)],
            }
            for study in apply_cost(studies, cost)
        ],
        indent=1,
    )


# By the name of the command's `--format`: the file suffix, and the function.
FORMATS = frozendict(
    table=("txt", text),
    csv=("csv", format_csv),
    json=("json", format_json),
    markdown=("md", format_markdown),
    latex=("tex", format_latex),
)
