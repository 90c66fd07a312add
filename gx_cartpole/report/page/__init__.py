"""This package writes runs, policies and studies as self-contained HTML pages."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ...search.result import Result
from ...search.run_directory import Run, load_run
from ...studies.directory import load_studies
from ...studies.study import Study, apply_cost
from ...tasks.registry import EnvLike
from ...tasks.typed_keywords import EnvKeywords, Unpack
from ...utils import storage
from .episode import DEFAULT_STEPS
from .run import format_run_page
lazy from .study import format_study_page  # matplotlib loads slowly

__all__ = ["is_study_directory", "write_page"]


def is_study_directory(directory: Path) -> bool:
    return (directory / "results").is_dir() and not (directory / "run.json").exists()


def write_page(
    source: Run | Result | Study | Sequence[Study] | storage.PathLike,
    path: storage.PathLike,
    /,
    steps: int = DEFAULT_STEPS,
    seed: int | None = None,
    *,
    env: EnvLike | None = None,
    cost: str = "evaluations",
    **keywords: Unpack[EnvKeywords],
) -> None:
    """Write one offline HTML file for a run, a result, or studies.

    A run's page replays the saved policy and each generation's best. The page of studies has their
    table and plots, and takes only `cost` after `path`.

    Args:
        source: A run, a result, a study, a list of studies, or the output directory of any.
        path: The file to write, which must end in `.html`.
        steps: How many of each episode's first steps, and of its last steps, the page holds.
        seed: The reset seed of the episodes. The default is the run's seed.
        env: The env on which to replay the policies. The default is the run's.
        cost: For studies, the unit of the running times, "evaluations" or "steps".
        **keywords: Keywords that replace those of the env.

    Raises:
        ValueError: An argument is invalid, or does not apply to `source`.
        OSError: `source` is a directory without a run or a study, or `path` cannot be written.
    """
    if Path(path).suffix.lower() != ".html":
        raise ValueError(f"the path of a page must end in .html, unlike {path}")
    if isinstance(source, str | os.PathLike):
        directory = storage.expand_path(source)
        source = load_studies(directory) if is_study_directory(directory) else load_run(directory)
    if isinstance(source, Run | Result):
        if cost != "evaluations":
            raise ValueError("a run's page has no running times, so it takes no cost")
        run = source if isinstance(source, Run) else Run(source, [])
        storage.write_text(path, format_run_page(run, steps, seed, env, keywords))
        return
    studies: Any = [source] if isinstance(source, Study) else source
    if not (isinstance(studies, Sequence) and all(isinstance(x, Study) for x in studies)):
        raise ValueError(
            "source must be a run, a result, a study, a list of studies or a directory, not a "
            f"{type(source).__name__}; for a policy, call replay(env, policy, path)"
        )
    if steps != DEFAULT_STEPS or seed is not None or env is not None or keywords:
        raise ValueError(
            "a study's page has no episodes, so it takes no steps, seed, env or keyword"
        )
    storage.write_text(path, format_study_page(apply_cost(studies, cost)))
