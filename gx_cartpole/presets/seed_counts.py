"""Seeds per cell of the command's tables. Slow cells get fewer, so that a table takes minutes."""

from .setups import TASK_IDS

_HARDEST_TASK = TASK_IDS[3]
# By setup, env id and agent. None is the ids' own setup, and ... is any value.
_SEED_COUNTS: dict[tuple[object, object, object], int] = {
    (None, _HARDEST_TASK, "neat"): 5,
    (None, _HARDEST_TASK, "biteopt"): 4,
    (None, _HARDEST_TASK, "cosyne"): 20,
    **{
        (None, _HARDEST_TASK, agent): 10
        for agent in ("random", "pgpe", "crfmnes", "esp", "cne", "sane")
    },
    (None, "RandomizedSwingUp-v0", ...): 20,
    (None, ..., "neat"): 20,
    (None, TASK_IDS[2], "cne"): 20,
    (None, TASK_IDS[2], "sane"): 20,
    (None, ..., ...): 100,
    ("gomez2008", TASK_IDS[2], "cne"): 20,
    ("gomez2008", _HARDEST_TASK, "random"): 20,
    ("gomez2008", _HARDEST_TASK, "neat"): 20,
    ("gomez2008", _HARDEST_TASK, "cne"): 5,
    ("gomez2008", _HARDEST_TASK, "sane"): 20,
    ("stanley2002", _HARDEST_TASK, ...): 30,
}
_PAPER_SEED_COUNT = 50


def get_seed_count(setup: str | None, env_id: str, agent: str) -> int:
    keys = (setup, env_id, agent), (setup, env_id, ...), (setup, ..., agent), (setup, ..., ...)
    return next((_SEED_COUNTS[key] for key in keys if key in _SEED_COUNTS), _PAPER_SEED_COUNT)
