"""This module formats tables as HTML, for notebooks."""

import html
from collections.abc import Iterable, Mapping, Sequence
from typing import Any


def _format_row(tag: str, cells: Iterable[Any]) -> str:
    return "<tr>" + "".join(f"<{tag}>{html.escape(str(x))}</{tag}>" for x in cells) + "</tr>"


def format_html_table(title: str, names: Sequence[str], rows: Iterable[Iterable[Any]]) -> str:
    header = _format_row("th", names) if names else ""
    body = "".join(_format_row("td", row) for row in rows)
    # The classes keep Jupyter from typesetting text between dollar signs.
    return (
        f'<table class="tex2jax_ignore mathjax_ignore"><caption>{html.escape(title)}</caption>'
        f"<thead>{header}</thead><tbody>{body}</tbody></table>"
    )


def format_html_fields(title: str, fields: Mapping[str, Any]) -> str:
    """Return a table with a row for each field that is not None."""
    return format_html_table(title, [], (x for x in fields.items() if x[1] is not None))
