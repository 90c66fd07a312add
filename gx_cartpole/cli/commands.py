"""This module implements every command except `study`."""

from argparse import Namespace
from typing import Any

from ..agents.registry import AGENTS
from ..evaluation.episodes import adopt_policy_scale
from ..evaluation.functions import verify
from ..evaluation.registry import create_evaluator
from ..policies.base import Policy
from ..policies.graph import Graph
from ..policies.registry import load
from ..report.descriptions import describe_stop_reason
from ..search.agent_kinds import create_search
from ..search.result import Result
from ..search.settings import find_changed_settings, resolve_config
from ..search.solve import solve
from ..tasks.compiled import CompiledTask
from ..tasks.registry import TASKS, format_task_label, resolve_task
from ..utils import storage
from ..utils.labels import format_changes, format_label
from .metrics import format_fields, format_metrics, list_validation_metrics
from .parser import get_given_values, get_search_settings
lazy from ..planning.planner import Planner
lazy from ..planning.planner import load as load_planner
lazy from ..report.page import is_study_directory, write_page
lazy from ..report.replay import replay


def _format_outcome(solved: bool) -> str:
    return "solved" if solved else "not solved"


def _get_search_metrics(task: CompiledTask, result: Result) -> dict[str, Any]:
    network = result.policy.network
    metrics: dict[str, Any] = {"evaluations": result.evaluations}
    if result.evaluations_to_success:
        metrics["evaluations_to_success"] = result.evaluations_to_success
    if result.training_keywords is not None:
        metrics["training_steps"] = result.steps
    metrics |= {"generations": result.generations, **result.uncounted}
    if isinstance(network, Graph):
        metrics |= {"hidden_nodes": len(network.hidden), "enabled_connections": network.n_weights}
    if (validation_metrics := list_validation_metrics(task)) and result.validation:
        metrics |= {x.name: result.validation[key] for key, x in validation_metrics.items()}
        metrics["success_rate"] = result.success_rate
        metrics["success_interval"] = result.success_interval
    else:
        # Unlike `verify`, this also describes a search whose poles swing freely.
        evaluator = create_evaluator(task, result.seed)
        metrics |= evaluator.verify_policy(result.policy).get_metrics()
    if result.holdout_success_rate is not None:
        metrics["holdout_success_rate"] = result.holdout_success_rate
    return metrics


def run_solve(arguments: Namespace) -> int:
    agents, all_solved = dict.fromkeys(arguments.agent or ["cmaes"]), True
    budget, settings = get_search_settings(arguments)
    configs = {agent: resolve_config(arguments.env, agent, budget, settings) for agent in agents}
    for config in list(configs.values())[1:]:
        create_search(config, 0)  # This validates the settings before any search runs.
    for agent, config in configs.items():
        out = arguments.out and arguments.out / (agent if len(agents) > 1 else "")
        result = solve(
            arguments.env,
            agent,
            seed=arguments.seed,
            max_evaluations=budget,
            workers=arguments.workers,
            out=out,
            code_version=arguments.code_version,
            **settings,
        )
        reason = "" if result.solved else f" ({describe_stop_reason(result.reason)})"
        label = format_label(agent, find_changed_settings(config.serialize()))
        title = f"{label} on {format_task_label(config.task)}, seed {result.seed}"
        print(f"{title}: {_format_outcome(result.solved)}{reason}")
        print(format_metrics(config.task, _get_search_metrics(config.task, result)))
        if result.training_keywords:
            print(f"  trained with {format_changes(result.training_keywords)}")
        if out:
            print(f"  saved in {out}")
        all_solved &= result.solved
    return 0 if all_solved else 1


def _load_task_and_policy(arguments: Namespace) -> tuple[CompiledTask, Policy | Planner]:
    path = arguments.file / "policy.json" if arguments.file.is_dir() else arguments.file
    policy = load_planner(path) if storage.is_of_kind(path, "planner") else load(path)
    env = arguments.env or policy.task
    if env is None:
        raise ValueError(f"{arguments.file} names no env; give an env id before it")
    task = resolve_task(env).replace_keywords(**get_given_values(arguments))
    return adopt_policy_scale(task, policy), policy


def run_verify(arguments: Namespace) -> int:
    task, policy = _load_task_and_policy(arguments)
    verification = verify(task, policy, seed=arguments.seed or 0)
    print(f"{format_task_label(task)}: {_format_outcome(verification.solved)}")
    print(format_metrics(task, verification.get_metrics()))
    return 0 if verification.solved else 1


def run_replay(arguments: Namespace) -> int:
    file, out = arguments.file, arguments.out
    if file.is_dir() and out is None:
        out = file / "replay.html"
    is_other_task = arguments.env or arguments.set
    if is_study_directory(file) and (is_other_task or out.suffix.lower() != ".html"):
        raise ValueError(
            f"{file} holds a study, which has only an .html page, without env or --set"
        )
    if file.is_dir() and out.suffix.lower() == ".html":
        env = _load_task_and_policy(arguments)[0] if is_other_task else None
        write_page(file, out, arguments.steps, arguments.seed, env=env)
    else:
        task, policy = _load_task_and_policy(arguments)
        replay(task, policy, out, steps=arguments.steps, seed=arguments.seed or 0)
    if out:
        print(f"wrote {out}")
    return 0


def run_list(arguments: Namespace) -> int:
    print("envs")
    print(format_fields({env_id: task.spec.summary for env_id, task in TASKS.items()}))
    print("agents")
    summaries = {k: x.summary + f" (extra: {x.extra})" * bool(x.extra) for k, x in AGENTS.items()}
    print(format_fields(summaries))
    return 0
