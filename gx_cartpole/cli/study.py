"""This module implements the command `study`."""

import contextlib
import dataclasses
import functools
import os
import sys
from argparse import Namespace
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Executor
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from ..agents.registry import AGENTS, AgentSpec
from ..presets import published
from ..presets.seed_counts import get_seed_count
from ..presets.setups import TASK_IDS
from ..report import tables
from ..studies.directory import load_studies
from ..studies.functions import expand_grid, run_studies, validate_seeds
from ..studies.study import Study
from ..tasks.compiled import CompiledTask
from ..tasks.registry import resolve_task
from ..utils import storage
from ..utils.validation import import_extra
from .parser import get_search_settings
lazy from ..report import plots


def _get_default_agents(task: CompiledTask) -> list[str]:
    """Return the fast agents that support the task, and whose extras are installed."""

    def is_available(spec: AgentSpec) -> bool:
        inner = task.search_defaults.agent_settings.get(spec.name, {}).get("optimizer")
        is_installed = not spec.extra or find_spec(spec.extra_module) is not None
        return is_installed and (not inner or is_available(AGENTS[inner]))

    specs = (x for x in AGENTS.values() if x.supports_task(task) and not x.is_slow)
    return [spec.name for spec in specs if is_available(spec)]


def _list_published_cells(
    setup: str, settings: Mapping[str, Any]
) -> list[tuple[CompiledTask, str]]:
    """Return the tasks and agents of a paper's table, each in the setup of its figure."""
    return [
        (
            resolve_task(x.env_id).replace_keywords(setup=x.setup, fitness=x.fitness, **x.keywords),
            x.agent,
        )
        for x in published.list_table_cells(setup)
        if settings.get("fitness") in (None, x.fitness)
    ]


def _list_cells(
    arguments: Namespace, settings: Mapping[str, Any]
) -> list[tuple[CompiledTask, str]]:
    """With a setup, the default is the part of its paper's table that the arguments select."""
    tasks = {task.id: task for task in map(resolve_task, arguments.env or TASK_IDS)}
    agents = dict.fromkeys(arguments.agent or ())
    if arguments.setup and not agents:
        cells = _list_published_cells(arguments.setup, settings)
        if cells := [(task, agent) for task, agent in cells if task.id in tasks]:
            for env_id in tasks.keys() - {task.id for task, _ in cells} if arguments.env else ():
                raise ValueError(
                    f"the table of {arguments.setup} has no cell for {env_id} with these "
                    "settings; omit that env, or give --agent"
                )
            return cells
    if arguments.setup:
        if not arguments.env:
            tasks = {k: x for k, x in tasks.items() if arguments.setup in (x.spec.setups or ())}
        tasks = {k: x.replace_keywords(setup=arguments.setup) for k, x in tasks.items()}
    cells = [(x, agent) for x in tasks.values() for agent in agents or _get_default_agents(x)]
    if arguments.setup:
        _warn_of_other_setups(arguments.setup, cells)
    return cells


def _warn_of_other_setups(setup: str, cells: Sequence[tuple[CompiledTask, str]]) -> None:
    """Name each requested cell whose figure in the paper's table comes from another setup."""
    requested = {(task.id, agent) for task, agent in cells}
    for x in published.list_table_cells(setup):
        if x.setup != setup and (x.env_id, x.agent) in requested:
            note = f"the published mean of {x.agent} on {x.env_id} is for --setup {x.setup}"
            print(f"gx-cartpole: {note}", file=sys.stderr)


def _list_default_seeds(task: CompiledTask, agent: str, first_seed: int) -> Sequence[int]:
    count = get_seed_count(task.keywords.get("setup"), task.id, agent)
    return validate_seeds(range(first_seed, first_seed + count))


def _connect_to_dask(address: str | None) -> contextlib.AbstractContextManager[Executor | None]:
    if address is None:
        return contextlib.nullcontext()
    try:
        return import_extra("distributed", "dask").Client(address, timeout=10)
    except OSError as error:
        raise OSError(f"cannot connect to the Dask scheduler at {address}: {error}") from None


def _write_reports(
    studies: Sequence[Study], swept_names: Iterable[str], directory: Path, cost: str
) -> None:
    for suffix, format_table in tables.FORMATS.values():
        storage.write_text(directory / f"table.{suffix}", format_table(studies, cost=cost))
    plotters: dict[str, Any] = {
        "share_solved": functools.partial(plots.plot_solved_fraction, cost=cost),
        "learning_curves": functools.partial(plots.learning_curves, cost=cost),
    }
    for name in swept_names:
        plotters[f"sweep_{name}"] = functools.partial(plots.plot_sweep, name=name, cost=cost)
    for name, plot_studies in plotters.items():
        try:
            plots.save(plot_studies(studies), directory / f"{name}.png")
        except ValueError as error:  # The results and the tables are saved, so this is no failure.
            print(f"gx-cartpole: {name}.png is not written: {error}", file=sys.stderr)


def run_study(arguments: Namespace) -> int:
    seeds = arguments.seeds and validate_seeds(arguments.seeds)
    budget, settings = get_search_settings(arguments)
    if arguments.setup:
        del settings["setup"]  # Each cell's task has its own.
    cells = [
        (
            task,
            agent,
            seeds or _list_default_seeds(task, agent, arguments.first_seed),
        )
        for task, agent in _list_cells(arguments, settings)
    ]
    if len(grid := dict(arguments.sweep)) < len(arguments.sweep):
        raise ValueError("--sweep names a setting twice; list its values once, as in sigma=0.3,1")
    requests = expand_grid(
        cells, grid, settings | ({} if budget is None else {"max_evaluations": budget})
    )
    for name, agent in () if arguments.agent or arguments.setup else AGENTS.items():
        if agent.extra and not (agent.is_slow or find_spec(agent.extra_module)):
            print(f'For {name} too: pip install ".[{agent.extra}]"', file=sys.stderr)
    workers = arguments.workers
    if workers is None:
        workers = min(os.cpu_count() or 1, 16) if len(requests) > 2 and not arguments.dask else 1
    with _connect_to_dask(arguments.dask) as executor:
        studies = run_studies(
            requests, workers, executor, arguments.out, code_version=arguments.code_version
        )
    print(tables.FORMATS[arguments.format][1](studies, cost=arguments.cost).rstrip())
    if arguments.out:
        # The files describe the whole directory, which may hold more than this call asked for.
        plotted = (x.stem.removeprefix("sweep_") for x in sorted(arguments.out.glob("sweep_*.png")))
        names = list(dict.fromkeys([*grid, *plotted]))
        saved = [
            dataclasses.replace(x, swept_names=[*x.swept_names, *names])
            for x in load_studies(arguments.out)
        ]
        _write_reports(saved, names, arguments.out, arguments.cost)
    return 0
