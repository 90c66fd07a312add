"""This module states the units of a table of studies, and selects its columns."""

from collections.abc import Sequence

from ..studies.blocks import EVALUATION_COLUMNS, Block

_UNITS = frozendict.fromkeys((*EVALUATION_COLUMNS, "published"), "evaluations") | {
    "solved": "runs",
    "interval": "of the mean",
    "success": "of test episodes",
    "held out": "success rate",
    "ratio": "to published",
    "steps": "per run",
    "test steps": "per run",
    "time": "of all runs",
}
_SWING_UP_UNITS = _UNITS | {
    "score": "lower is better",
    "interval": "of the score",
    "success": "of validation episodes",
    "published": "score, success",
}


def list_units(block: Block) -> list[str]:
    """Return the unit of each column of `block`, or "" for a column without one."""
    units = _SWING_UP_UNITS if "score" in block.names else _UNITS
    return [units.get(name, "") for name in block.names]


def select_columns(block: Block, indices: Sequence[int]) -> Block:
    """Return the columns of `block` at `indices`, in that order."""
    names, *rows = ([row[index] for index in indices] for row in (block.names, *block.rows))
    return Block(block.title, names, rows)
