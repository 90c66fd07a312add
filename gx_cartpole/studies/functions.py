"""`study` and `sweep`: searches over many seeds, of which a directory keeps the finished ones."""

import contextlib
import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Executor
from typing import Any, NamedTuple

import numpy as np

from ..agents.registry import AgentLike
from ..evaluation.functions import MAX_WORKERS
from ..search.config import Setup, list_agent_settings, resolve_setup
from ..search.locking import acquire_directory
from ..search.loop import Search
from ..search.result import Result
from ..search.typed_settings import SearchSettings
from ..tasks.registry import EnvLike
from ..tasks.typed_keywords import Unpack
from ..utils import storage
from ..utils.progress import show_progress
from ..utils.validation import (
    validate_grid_axis,
    validate_integer,
    validate_mapping,
    validate_seed_list,
)
from . import executors
from .directory import MAX_RUNS, StoredRow, StudyDirectory, compute_setup_key
from .scheduling import RunRequest, run_requests
from .study import Study, StudyList, find_ambiguous_names, validate_label

MAX_ROWS = 100_000


class StudyRow(NamedTuple):
    setup: Setup
    seeds: Sequence[int]
    swept_names: Sequence[str] = ()
    label: str | None = None


def validate_seeds(seeds: Iterable[int]) -> list[int]:
    entries = sorted(validate_seed_list(seeds))
    if len(set(entries)) < len(entries):
        raise ValueError("a seed appears twice, and would count the same run twice")
    return entries


def _resume_row(
    request: RunRequest, seeds: Sequence[int], directory: StudyDirectory, stored: StoredRow
) -> tuple[dict[int, Result], list[RunRequest]]:
    """The results that the directory has for a row, and copies of `request` for its other seeds."""
    setup, finished, reused = request.setup, stored.load_results(seeds), {}
    requests = {x: request._replace(seed=x, target=stored) for x in seeds if x not in finished}
    for other in directory.find_other_budgets(stored):
        if not requests:
            break
        for seed, result in other.load_results(requests).items():
            if setup.can_reuse_result(result, other.budget):
                reused[seed] = result
                del requests[seed]
            elif other.budget < stored.budget and not requests[seed].source:
                requests[seed] = requests[seed]._replace(
                    source=other, earlier_seconds=result.seconds
                )
    for result in reused.values():
        stored.save_result(result)
    return finished | reused, list(requests.values())


def _validate_rows(rows: Sequence[StudyRow], documents: Sequence[dict[str, Any]]) -> None:
    validate_integer("the number of runs", sum(len(row.seeds) for row in rows), 1, MAX_RUNS)
    keys: set[str] = set()
    for row, document in zip(rows, documents, strict=True):
        if (key := compute_setup_key(document)) in keys:
            label = Study(document, [], row.swept_names).label
            raise ValueError(f"{label} appears twice; remove the repeated value")
        keys.add(key)
        Search(row.setup, row.seeds[0])  # Validates the settings before any row runs.


def run_studies(
    rows: Sequence[StudyRow],
    workers: int = 1,
    executor: Executor | None = None,
    out: storage.PathLike | None = None,
    progress: bool = True,
) -> StudyList:
    """One study per row."""
    workers = validate_integer("workers", workers, 1, MAX_WORKERS)
    if executor is not None and workers > 1:
        raise ValueError("give either workers or an executor, not both")
    executor = None if executor is None else executors.resolve_executor(executor)
    documents = [row.setup.serialize() for row in rows]
    if out is not None or len(rows) > 1:
        _validate_rows(rows, documents)
    finished: list[dict[int, Result]] = [{} for _ in rows]
    prefixes = [f"study-{i + 1}-" * (len(rows) > 1) for i in range(len(rows))]
    templates = [RunRequest(i, row.setup, 0, prefixes[i]) for i, row in enumerate(rows)]
    with contextlib.ExitStack() as exit_stack:
        if out is None:
            requests = [
                x._replace(seed=seed) for x in templates for seed in rows[x.row_index].seeds
            ]
        else:
            exit_stack.enter_context(acquire_directory(root := storage.expand_path(out).resolve()))
            directory, requests = StudyDirectory(root), []
            stored_rows = list(map(directory.resolve_row, documents))
            for row, stored in zip(rows, stored_rows, strict=True):
                stored.record_request(row.seeds, row.label)
            directory.save_manifest()
            for index, (row, stored) in enumerate(zip(rows, stored_rows, strict=True)):
                finished[index], row_requests = _resume_row(
                    templates[index], row.seeds, directory, stored
                )
                requests += row_requests
        bar = show_progress("study", len(requests), "runs", progress)
        update_progress = exit_stack.enter_context(bar)
        results = exit_stack.enter_context(
            contextlib.closing(run_requests(requests, workers, executor))
        )
        for count, (index, result) in enumerate(results, 1):
            finished[index][result.seed] = result
            update_progress(count)
    names = find_ambiguous_names(documents)
    return StudyList(
        Study(
            document,
            [by_seed[seed] for seed in row.seeds],
            [*row.swept_names, *names],
            (),
            row.label,
        )
        for row, document, by_seed in zip(rows, documents, finished, strict=True)
    )


def study(
    env: EnvLike,
    agent: AgentLike = "cmaes",
    seeds: Iterable[int] = range(1, 101),
    *,
    max_evaluations: int | None = None,
    workers: int = 1,
    executor: Executor | None = None,
    out: storage.PathLike | None = None,
    progress: bool = True,
    label: str | None = None,
    **settings: Unpack[SearchSettings],
) -> Study:
    """`solve` for each seed, with the same results however the work is distributed.

    With `out`, each seed is saved as it finishes. Any later study or sweep can use the same
    directory, and runs only what it lacks. `label` is the study's name in tables and plots.
    """
    setup = resolve_setup(env, agent, max_evaluations, settings)
    row = StudyRow(setup, validate_seeds(seeds), label=validate_label(label))
    return run_studies([row], workers, executor, out, progress)[0]


def _validate_grid(grid: Any, settings: Mapping[str, Any]) -> dict[str, list[Any]]:
    axes = {}
    for name, values in validate_mapping("grid", grid).items():
        if name in settings:
            raise ValueError(f"{name} is both in the grid and a fixed setting")
        if not isinstance(values, list | tuple | range | np.ndarray) or not len(values):
            raise ValueError(f"the grid must give {name} a list of values, not {values!r}")
        axes[name] = validate_grid_axis(name, values, MAX_ROWS)
    return axes


def expand_grid(
    pairs: Sequence[tuple[EnvLike, AgentLike, Sequence[int]]], grid: Any, settings: dict[str, Any]
) -> list[StudyRow]:
    """The rows of each env, agent and seeds. Each omits the settings of other agents."""
    axes = _validate_grid(grid, settings)
    row_count = len(pairs) * math.prod(map(len, axes.values()))
    validate_integer("the number of studies in a sweep", row_count, 1, MAX_ROWS)
    own_names = [list_agent_settings(agent, axes) for _, agent, _ in pairs]
    agent_names, rows = set().union(*own_names), []
    for (env, agent, seeds), own in zip(pairs, own_names, strict=True):
        names = [name for name in axes if name in own or name not in agent_names]
        for values in itertools.product(*(axes[name] for name in names)):
            given = settings | dict(zip(names, values, strict=True))
            budget = given.pop("max_evaluations", None)
            rows.append(StudyRow(resolve_setup(env, agent, budget, given), seeds, names))
    return rows


def sweep(
    env: EnvLike | Sequence[EnvLike],
    agents: AgentLike | Sequence[AgentLike] = "cmaes",
    grid: Mapping[str, Sequence[Any]] = frozendict(),
    seeds: Iterable[int] = range(1, 101),
    *,
    workers: int = 1,
    executor: Executor | None = None,
    out: storage.PathLike | None = None,
    progress: bool = True,
    **settings: Unpack[SearchSettings],
) -> StudyList:
    """A `study` for each env, each agent and each combination of the values in `grid`, in order.

    `grid` maps keywords, settings or "max_evaluations" to lists of values. An agent that lacks one
    of the settings runs once for all its values. `settings` hold in every study.
    """
    envs: Any = env if isinstance(env, list | tuple) else [env]
    agent_list: Any = agents if isinstance(agents, list | tuple) else [agents]
    seed_list = validate_seeds(seeds)
    pairs = [(x, agent, seed_list) for x in envs for agent in agent_list]
    return run_studies(expand_grid(pairs, grid, settings), workers, executor, out, progress)
