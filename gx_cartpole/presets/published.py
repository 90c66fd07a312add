"""Published figures, which tables print beside ours, each with the setup that produced it."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from .setups import TASK_IDS

# A table's columns: the env id, and the fitness.
COLUMNS = (*((env_id, "steps") for env_id in TASK_IDS), (TASK_IDS[3], "damping"))


class PublishedCell(NamedTuple):
    """A published mean of evaluations, and how it was obtained."""

    agent: str
    env_id: str
    fitness: str
    mean: int
    setup: str | None  # None is the id's own
    # What the program behind the figure had in place of the setup's keywords.
    keywords: Mapping[str, Any] = frozendict()
    # Whether the figure also stands beside runs without `keywords`, which the paper does not state.
    has_optional_keywords: bool = False
    # If the program ended each run after this many evaluations, and left the failed ones out.
    failure_cutoff: int | None = None


# By paper and by our agent, the mean in each column.
_MEANS: dict[str | None, dict[str, tuple[int | None, ...]]] = {
    None: {"cmaes": (45, None, 637, None, 3043), "neat": (187, None, None, None, 92_115)},
    "gomez2008": {
        "random": (199, 8557, 474_329, 415_209, 1_232_296),
        "sane": (302, 1212, 12_600, 262_700, 451_612),
        "cne": (352, 724, 22_100, 76_906, 87_623),
        "esp": (289, 589, 3800, 7374, 26_342),
        "neat": (743, 1523, 3600, None, 6929),
        "cmaes": (283, None, 895, 3521, 6061),
        "cosyne": (98, 127, 954, 1249, 3416),
    },
    "stanley2002": {
        "neat": (None, None, 3600, None, 33_184),
        "esp": (None, None, None, None, 169_466),
    },
    "igel2009": {"cmaes": (91, 192, 585, 860, 1141)},
}
# By paper, agent and column, where a figure's origin is not the paper's own setup.
_ORIGINS: dict[tuple[str | None, str, int], dict[str, Any]] = {
    **{
        ("gomez2008", "esp", column): {
            "keywords": {"track_friction": 0.0},
            "has_optional_keywords": True,
        }
        for column in (0, 1, 3, 4)
    },
    ("gomez2008", "esp", 2): {"setup": "gomez1999"},
    ("gomez2008", "sane", 2): {"setup": "gomez1999"},
    ("gomez2008", "neat", 2): {"setup": "stanley2002"},
    ("gomez2008", "cmaes", 4): {"keywords": {"min_generalization": 200}},
    ("stanley2002", "neat", 4): {"failure_cutoff": 100_000},
}
_CELLS_BY_PAPER = {
    paper: [
        PublishedCell(agent, *COLUMNS[column], mean, paper)._replace(
            **_ORIGINS.get((paper, agent, column), {})
        )
        for column in range(len(COLUMNS))
        for agent, means in rows.items()
        if (mean := means[column])
    ]
    for paper, rows in _MEANS.items()
}
_CELLS = [cell for table in _CELLS_BY_PAPER.values() for cell in table]


def list_table_cells(setup: str) -> list[PublishedCell]:
    """Return the cells of a paper's table, or else those that other papers quote from it."""
    return _CELLS_BY_PAPER.get(setup) or [cell for cell in _CELLS if cell.setup == setup]


def find_cell(setup: str | None, env_id: str, fitness: str, agent: str) -> PublishedCell | None:
    """Return the figure that was produced in this setup, if there is one."""
    return next((x for x in _CELLS if (*x[:3], x.setup) == (agent, env_id, fitness, setup)), None)


SOURCES = {
    None: "Published: the means of genoxide, which has this setup.",
    "gomez1999": """\
Published under gomez1999: the means of Gomez and Miikkulainen (1999), second-hand.""",
    "gomez2008": """\
Published under gomez2008: the means in Gomez, Schmidhuber and Miikkulainen (2008), whose rows come
from several programs. That of CMA-ES is Igel's (2003), from starts that we do not know.""",
    "stanley2002": "Published under stanley2002: the means in Stanley and Miikkulainen (2002).",
    "igel2009": "Published under igel2009: the means in Heidrich-Meisner and Igel (2009).",
}

# Validation score and success rate.
SWING_UP = {
    ("pgpe", "fixed"): (0.749, 0.588),
    ("crfmnes", "fixed"): (1.344, 0.366),
    ("cmaes", "fixed"): (1.313, 0.009),
    ("biteopt", "fixed"): (1.853, 0.002),
    ("pgpe", "rotating"): (0.620, 0.683),
    ("crfmnes", "rotating"): (1.301, 0.397),
    ("cmaes", "rotating"): (1.290, 0.036),
    ("biteopt", "rotating"): (1.253, 0.087),
}
