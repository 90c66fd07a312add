"""This module declares the commands and their options."""

import argparse
from collections import Counter
from typing import Any

from ..agents.registry import AGENTS
from ..presets.setups import SETUP_NAMES
from ..tasks.registry import TASKS
from ..utils.storage import expand_path
from ..utils.validation import resolve_name
from .values import parse_integer, parse_seeds, parse_setting, parse_sweep


def _parse_agent(text: str) -> str:
    try:
        return resolve_name("agent", text, AGENTS)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def _add_settings(parser: argparse.ArgumentParser, description: str) -> None:
    parser.add_argument(
        "--set",
        type=parse_setting,
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help=f"{description}; the value is JSON, a Python literal or a bare string",
    )


def _add_search_options(parser: argparse.ArgumentParser, default_agent: str) -> None:
    parser.add_argument(
        "--agent",
        action="append",
        type=_parse_agent,
        metavar="AGENT",
        help=f"{', '.join(AGENTS)}; may be repeated (default: {default_agent})",
    )
    parser.add_argument(
        "--max-evaluations",
        type=parse_integer,
        metavar="N",
        help="the evaluation budget of a search",
    )
    parser.add_argument(
        "--setup",
        type=str.lower,
        choices=SETUP_NAMES,
        help="a paper's physics, rules, networks and settings; `study` makes its table",
    )
    parser.add_argument(
        "--code-version",
        metavar="VERSION",
        help="the version of your fitness_function; --out reuses only results of an equal one",
    )
    _add_settings(parser, "an agent's setting or an env's keyword, such as gravity=1.62")


def get_given_values(arguments: argparse.Namespace) -> dict[str, Any]:
    """Return the values of --set by name."""
    for name, count in Counter(name for name, _ in arguments.set).items():
        if count > 1:
            raise ValueError(f"--set gives {name} {count} times; give it once")
    return dict(arguments.set)


def get_search_settings(arguments: argparse.Namespace) -> tuple[int | None, dict[str, Any]]:
    """Return the budget, and the other settings and keywords."""
    settings = get_given_values(arguments)
    if arguments.max_evaluations is not None and "max_evaluations" in settings:
        raise ValueError("give either --max-evaluations or --set max_evaluations, not both")
    if arguments.setup and settings.setdefault("setup", arguments.setup) != arguments.setup:
        raise ValueError("--setup and --set setup name different setups; give one of them")
    return settings.pop("max_evaluations", arguments.max_evaluations), settings


def _add_policy(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("env", nargs="?", help="an env id (default: the env that the file names)")
    parser.add_argument(
        "file", type=expand_path, help="a policy or planner file, or an output directory"
    )
    parser.add_argument(
        "--seed",
        type=parse_integer,
        help="the reset seed of the episode shown (default: 0; on a page, the run's)",
    )
    _add_settings(parser, "an env's keyword")


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="gx-cartpole",
        description="The pole-balancing benchmark, and agents that solve it.",
        epilog="Exit status: 0 done, 1 not solved, 2 an error.",
    )
    commands = parser.add_subparsers(dest="command", required=True)

    solve = commands.add_parser("solve", help="search for a policy")
    default_env = next(iter(TASKS))
    solve.add_argument(
        "env", nargs="?", default=default_env, help=f"an env id (default: {default_env})"
    )
    _add_search_options(solve, "cmaes")
    solve.add_argument(
        "--seed", type=parse_integer, default=0, help="the seed of the search (default: 0)"
    )
    solve.add_argument(
        "--workers",
        type=parse_integer,
        help="threads for a long job's episodes (default: all cores)",
    )
    solve.add_argument(
        "--out",
        type=expand_path,
        metavar="DIRECTORY",
        help="save the run and its policy; the same command continues it",
    )

    study = commands.add_parser("study", help="search with many seeds, and tabulate the results")
    study.add_argument("env", nargs="*", help="env ids (default: the four Gomez tasks)")
    _add_search_options(study, "all but ppo and dqn")
    seeds = study.add_mutually_exclusive_group()
    seeds.add_argument(
        "--seeds",
        type=parse_seeds,
        help="the seeds, such as 1-20 (default: 1-100, or 1-50 with --setup; fewer if slow)",
    )
    seeds.add_argument(
        "--first-seed",
        type=parse_integer,
        default=1,
        metavar="N",
        help="the first of the default seeds, whose number stays the same (default: 1)",
    )
    study.add_argument(
        "--sweep",
        type=parse_sweep,
        action="append",
        default=[],
        metavar="NAME=VALUES",
        help="a study per value, such as sigma=0.3,1; repeat it for a grid",
    )
    execution = study.add_mutually_exclusive_group()
    execution.add_argument(
        "--workers", type=parse_integer, help="processes (default: all cores if many rows)"
    )
    execution.add_argument("--dask", metavar="ADDRESS", help="a Dask scheduler (extra: dask)")
    study.add_argument(
        "--format",
        type=str.lower,
        choices=("table", "csv", "json", "markdown", "latex"),
        default="table",
        help="the format of the printed table (default: table)",
    )
    study.add_argument(
        "--cost",
        type=str.lower,
        choices=("evaluations", "steps"),
        default="evaluations",
        help="the unit of the running times in tables and plots (default: evaluations)",
    )
    study.add_argument(
        "--out",
        type=expand_path,
        metavar="DIRECTORY",
        help="save seeds, tables and plots; runs that are already saved are reused",
    )

    _add_policy(commands.add_parser("verify", help="simulate a task's full criterion"))

    replay = commands.add_parser("replay", help="watch a policy or a run, or write a study's page")
    _add_policy(replay)
    replay.add_argument(
        "--steps",
        type=parse_integer,
        default=500,
        help="the steps to show; a page keeps this many at each end of an episode (default: 500)",
    )
    replay.add_argument(
        "--out",
        type=expand_path,
        metavar="FILE",
        help=".html, .gif, or a plot as .png, .svg or .pdf "
        "(default: a window for a policy, and replay.html in a directory)",
    )

    commands.add_parser("list", help="show the envs and the agents")
    return parser
