"""This module orders the columns of a table of studies, and states their units."""

from collections.abc import Sequence

from .. import scenarios
from ..studies.blocks import Block, Note, build_blocks
from ..studies.study import Study

_TRAILING_COLUMNS = ("steps", "test steps", "time", "settings")
_EVALUATION_COLUMNS = ("mean", "ERT", "median", "worst", "to success")
_UNITS = frozendict.fromkeys((*_EVALUATION_COLUMNS, "published"), "evaluations") | {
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


def _move_costs_last(block: Block) -> Block:
    order = sorted(range(len(block.names)), key=lambda i: block.names[i] in _TRAILING_COLUMNS)
    return select_columns(block, order)


def arrange_blocks(studies: Sequence[Study]) -> tuple[list[Block], list[Note]]:
    """Return the blocks with results before simulation costs, and notes that define all terms."""
    blocks, notes = build_blocks(studies)
    names = {name for block in blocks for name in block.names}
    if counted := [name for name in _EVALUATION_COLUMNS if name in names]:
        unit = f"In evaluations: {', '.join(counted)}. An evaluation scores one candidate policy."
        notes.insert(0, Note(unit))
    if "score" in names:
        definitions = (
            "A scenario fixes an episode's plant, start and noise. A root is a run's seed, which "
            "selects its\ntraining and validation scenarios. The frozen test is "
            f"{len(scenarios.frozen_test()):,} other scenarios, the same for all runs."
        )
        notes.append(Note(definitions))
    return [*map(_move_costs_last, blocks)], notes
