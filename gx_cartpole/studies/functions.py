"""`study` and `sweep` run searches over many seeds, and can keep them in a directory."""

import contextlib
import dataclasses
import functools
import itertools
import logging
import math
import uuid
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Executor
from typing import Any, NamedTuple

import numpy as np

from ..agents.registry import AgentLike
from ..rollout.threads import MAX_WORKERS
from ..search.agent_kinds import create_search
from ..search.config import ConfigDocument, SearchConfig
from ..search.locking import acquire_directory
from ..search.result import Result
from ..search.settings import SearchSettings, list_agent_settings, resolve_config
from ..search.user_code import label_functions, resolve_code_version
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
from .directory import MAX_RUNS, StoredStudy, StudyDirectory, compute_config_key
from .scheduling import RunRequest, run_requests
from .study import Study, StudyList, find_ambiguous_names, validate_label

MAX_STUDIES = 100_000

type AgentEntry = AgentLike | tuple[AgentLike, Mapping[str, Any]]


class StudyRequest(NamedTuple):
    config: SearchConfig
    seeds: Sequence[int]
    swept_names: Sequence[str] = ()
    label: str | None = None


def validate_seeds(seeds: Iterable[int]) -> list[int]:
    entries = sorted(validate_seed_list(seeds))
    if len(set(entries)) < len(entries):
        raise ValueError("a seed appears twice, and would count the same run twice")
    return entries


def _resume_study(
    runs: Sequence[RunRequest], directory: StudyDirectory, stored: StoredStudy
) -> tuple[dict[int, Result], list[RunRequest]]:
    """Return the results that `directory` has for one study's `runs`, and the remaining runs."""
    results = stored.load_results(run.seed for run in runs)
    remaining = {run.seed: run._replace(target=stored) for run in runs if run.seed not in results}
    for other in directory.find_other_budgets(stored):
        if not remaining:
            break
        for seed, result in other.load_results(remaining).items():
            run = remaining[seed]
            if run.config.can_reuse_result(result, other.budget):
                stored.save_result(result)
                results[seed] = result
                del remaining[seed]
            elif other.budget < stored.budget and not run.source:
                remaining[seed] = run._replace(source=other, earlier_seconds=result.seconds)
    return results, list(remaining.values())


def _serialize_requests(requests: Sequence[StudyRequest]) -> list[ConfigDocument]:
    """Return the stored forms, and number the different functions that have equal names."""
    documents, code_by_key = [], dict[str, list[Any]]()
    functions = (request.config.objective.fitness_function for request in requests)
    labels = iter(label_functions([x for x in functions if x is not None]))
    for config in (request.config for request in requests):
        # A fitness_function has a label of its own, which is equal for all agents that share it.
        other_code = {k: x for k, x in config.untraced_code.items() if k != "fitness_function"}
        document = dataclasses.replace(config, untraced_code=other_code).serialize()
        documents.append(document)
        if config.objective.fitness_function is not None:
            document["settings"]["fitness_function"] = next(labels)
        if code := [id(value) for value in other_code.values()]:
            distinct = code_by_key.setdefault(compute_config_key(document), [])
            distinct += [code] * (code not in distinct)
            if index := distinct.index(code):
                document["code_index"] = index + 1
    return documents


def _report_other_versions(
    directory: StudyDirectory, requests: Sequence[StudyRequest], documents: Sequence[ConfigDocument]
) -> None:
    """Log one line for each agent that `directory` has only under other code versions."""
    first_requests: dict[str, tuple[ConfigDocument, Mapping[str, Any]]] = {}
    for request, document in zip(requests, documents, strict=True):
        if request.config.has_user_code:
            first_requests.setdefault(document["agent"], (document, request.config.untraced_code))
    for document, code in first_requests.values():
        if message := directory.describe_other_version(document, needs_version=bool(code)):
            logging.getLogger("gx_cartpole").warning("gx-cartpole: %s", message)


def _validate_requests(
    requests: Sequence[StudyRequest], documents: Sequence[ConfigDocument]
) -> None:
    validate_integer("the number of runs", sum(len(x.seeds) for x in requests), 1, MAX_RUNS)
    keys: set[str] = set()
    for request, document in zip(requests, documents, strict=True):
        if (key := compute_config_key(document)) in keys:
            label = Study(document, [], request.swept_names).label
            raise ValueError(f"{label} appears twice; remove the repeated value")
        keys.add(key)
        create_search(request.config, request.seeds[0])  # This validates the settings.


def run_studies(
    requests: Sequence[StudyRequest],
    workers: int = 1,
    executor: Executor | None = None,
    out: storage.PathLike | None = None,
    progress: bool = True,
    code_version: str | int | None = None,
) -> StudyList:
    """Return a study for each of `requests`. All are validated before any of them runs."""
    workers = validate_integer("workers", workers, 1, MAX_WORKERS)
    if executor is not None and workers > 1:
        raise ValueError("give either workers or an executor, not both")
    executor = None if executor is None else executors.resolve_executor(executor)
    versions = resolve_code_version(code_version, [x.config for x in requests], out is not None)
    requests = [
        request._replace(config=dataclasses.replace(request.config, code_version=version))
        for request, version in zip(requests, versions, strict=True)
    ]
    documents = _serialize_requests(requests)
    if out is not None or len(requests) > 1:
        _validate_requests(requests, documents)
    results: list[dict[int, Result]] = [{} for _ in requests]
    runs = [
        [RunRequest(index, x.config, seed, is_in_sweep=len(requests) > 1) for seed in x.seeds]
        for index, x in enumerate(requests)
    ]
    with contextlib.ExitStack() as exit_stack:
        if out is not None:
            exit_stack.enter_context(acquire_directory(root := storage.expand_path(out).resolve()))
            directory = StudyDirectory(root)
            _report_other_versions(directory, requests, documents)
            stored_studies = list(map(directory.resolve_study, documents))
            for request, stored in zip(requests, stored_studies, strict=True):
                stored.record_request(request.seeds, request.label)
            directory.save_manifest()
            for index, stored in enumerate(stored_studies):
                results[index], runs[index] = _resume_study(runs[index], directory, stored)
        remaining = list(itertools.chain(*runs))
        bar = show_progress("study", len(remaining), "runs", progress)
        update_progress = exit_stack.enter_context(bar)
        outputs = contextlib.closing(run_requests(remaining, workers, executor))
        for count, (index, result) in enumerate(exit_stack.enter_context(outputs), 1):
            results[index][result.seed] = result
            update_progress(count)
    names = find_ambiguous_names(documents)
    create_study = functools.partial(Study, call_id=uuid.uuid4().hex)
    return StudyList(
        create_study(
            document, [by_seed[seed] for seed in x.seeds], [*x.swept_names, *names], (), x.label
        )
        for x, document, by_seed in zip(requests, documents, results, strict=True)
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
    code_version: str | int | None = None,
    progress: bool = True,
    label: str | None = None,
    **settings: Unpack[SearchSettings],
) -> Study:
    """Run `solve` for each seed. The results do not depend on how the work is distributed.

    Args:
        env: An env id, or an env of this package.
        agent: A registered name, an optimizer class or a function, as for `solve`.
        seeds: The seeds of the runs, each at most once.
        max_evaluations: The budget of each run. The default depends on the task.
        workers: The number of local processes.
        executor: A `concurrent.futures.Executor` or a Dask `Client`, in place of `workers`.
        out: A directory in which each seed is saved as it finishes. Any later study or sweep can
            use the same directory, and runs only what it lacks.
        code_version: The version of your own optimizer or `fitness_function`. Results in `out` are
            reused only for an equal one. The default is a new version for each call.
        progress: Whether to show a progress bar on a terminal.
        label: The study's name in tables and plots, in place of the agent's.
        **settings: The env's keywords and the search's settings, as for `solve`.

    Returns:
        The study, with its results in seed order.

    Raises:
        ValueError: An argument or a setting is unknown or invalid, or `out` holds other files.
        OSError: `out` cannot be written or is in use, a worker was killed (ChildProcessError), or
            the executor closed (ConnectionError).
    """
    config = resolve_config(env, agent, max_evaluations, settings)
    request = StudyRequest(config, validate_seeds(seeds), label=validate_label(label))
    return run_studies([request], workers, executor, out, progress, code_version)[0]


def _validate_grid(grid: Any, settings: Mapping[str, Any]) -> dict[str, list[Any]]:
    axes = {}
    for name, values in validate_mapping("grid", grid).items():
        if name in settings:
            raise ValueError(f"{name} is both in the grid and a fixed setting")
        if not isinstance(values, list | tuple | range | np.ndarray) or not len(values):
            raise ValueError(f"the grid must give {name} a list of values, not {values!r}")
        axes[name] = validate_grid_axis(name, values, MAX_STUDIES)
    return axes


def _is_agent_pair(entry: Any) -> bool:
    return isinstance(entry, list | tuple) and len(entry) == 2 and isinstance(entry[1], Mapping)


def expand_grid(
    cells: Sequence[tuple[EnvLike, AgentEntry, Sequence[int]]],
    grid: Any,
    settings: Mapping[str, Any],
) -> list[StudyRequest]:
    """Return the studies of each env, agent and seeds. Each omits other agents' settings."""
    axes = _validate_grid(grid, settings)
    study_count = len(cells) * math.prod(map(len, axes.values()))
    validate_integer("the number of studies in a sweep", study_count, 1, MAX_STUDIES)
    pairs: list[Any] = [x if _is_agent_pair(x) else (x, {}) for _, x, _ in cells]
    own_names = [list_agent_settings(agent) for agent, _ in pairs]
    agent_names, requests = set().union(*own_names), []
    for (env, _, seeds), (agent, own_settings), own in zip(cells, pairs, own_names, strict=True):
        for name in (x for x in own_settings if x in settings or x in axes):
            raise ValueError(f"{name} is given both for one agent and for the whole sweep")
        own_settings = dict(own_settings)
        label = validate_label(own_settings.pop("label", None))
        names = [name for name in axes if name in own or name not in agent_names]
        for values in itertools.product(*(axes[name] for name in names)):
            given = dict(settings) | own_settings | dict(zip(names, values, strict=True))
            config = resolve_config(env, agent, given.pop("max_evaluations", None), given)
            requests.append(StudyRequest(config, seeds, names, label))
    return requests


def sweep(
    env: EnvLike | Sequence[EnvLike],
    agents: AgentEntry | Sequence[AgentEntry] = "cmaes",
    grid: Mapping[str, Sequence[Any]] = frozendict(),
    seeds: Iterable[int] = range(1, 101),
    *,
    workers: int = 1,
    executor: Executor | None = None,
    out: storage.PathLike | None = None,
    code_version: str | int | None = None,
    progress: bool = True,
    **settings: Unpack[SearchSettings],
) -> StudyList:
    """Run a `study` for each env, each agent and each combination of the values in `grid`.

    Args:
        env: An env id or an env, or a list of them.
        agents: An agent as for `solve`, or a list of them. In place of an agent, a pair such as
            `("cmaes", {"sigma": 1})` gives it settings of its own, which may include a `label`.
        grid: A list of values for each swept keyword, setting or "max_evaluations". An agent that
            lacks one of the settings runs once for all its values.
        seeds: The seeds of each study, each at most once.
        workers: The number of local processes.
        executor: A `concurrent.futures.Executor` or a Dask `Client`, in place of `workers`.
        out: A directory in which each seed is saved as it finishes. Any later study or sweep can
            use the same directory, and runs only what it lacks.
        code_version: The version of your own optimizer or `fitness_function`. Results in `out` are
            reused only for an equal one. The default is a new version for each call.
        progress: Whether to show a progress bar on a terminal.
        **settings: The keywords and settings that hold in every study, as for `solve`.

    Returns:
        The studies, ordered by env, agent and `grid`, whose last entry varies fastest.

    Raises:
        ValueError: An argument or a setting is unknown or invalid, a name is both swept and fixed,
            two studies are the same, or `out` holds other files.
        OSError: `out` cannot be written or is in use, a worker was killed (ChildProcessError), or
            the executor closed (ConnectionError).
    """
    envs: Any = env if isinstance(env, list | tuple) else [env]
    is_list = isinstance(agents, list | tuple) and not _is_agent_pair(agents)
    agent_list: Any = agents if is_list else [agents]
    seed_list = validate_seeds(seeds)
    cells = [(x, agent, seed_list) for x in envs for agent in agent_list]
    requests = expand_grid(cells, grid, settings)
    return run_studies(requests, workers, executor, out, progress, code_version)
