"""This module routes the keywords of `solve` and `study` to their owners in a `SearchConfig`."""

import inspect
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from ..agents.protocols import AgentHooks
from ..agents.registry import AGENTS, AgentKind, AgentLike, AgentSpec, resolve_agent
from ..evaluation.backends import resolve_backend
from ..evaluation.episodes import adopt_policy_scale
from ..evaluation.functions import resolve_step_limit
from ..evaluation.objectives import FitnessFunction, validate_fitness_function
from ..evaluation.registry import EVALUATORS
from ..policies.architecture import Architecture
from ..policies.controller import Controller, resolve_network
from ..policies.mlp import Mlp
from ..policies.registry import deserialize_network
from ..tasks.compiled import CompiledTask
from ..tasks.registry import EnvLike, deserialize_task, resolve_task
from ..tasks.typed_keywords import EnvKeywords
from ..utils.validation import validate_boolean, validate_integer, validate_keywords
from .config import (
    ConfigDocument,
    ObjectiveSettings,
    SearchConfig,
    flatten_settings,
)
from .user_code import compute_network_digest, is_plain_data

MAX_EVALUATIONS, MAX_SIMULATED_STEPS = 10**9, 10**18
_DEFAULT_HIDDEN_UNITS = 8
# Trajectories of 100,000 steps would take hundreds of megabytes in each generation.
_DEFAULT_RECORDED_STEPS = 1000


class SearchSettings(EnvKeywords, total=False):
    """Editors complete and check these keywords. Any other name may be an agent's setting."""

    network: Architecture | Controller | Mapping[str, Any] | None
    fitness_function: FitnessFunction | None
    max_steps: int | None
    max_simulated_steps: int | None
    stop_on_success: bool | None
    backend: str | None
    protocol: str | None
    rollouts: int | None


def _validate_no_collision(given: Iterable[str], declared: Mapping[str, Collection[str]]) -> None:
    for name in given:
        owners = [owner for owner, names in declared.items() if name in names]
        if len(owners) > 1:
            raise ValueError(
                f"{name} is ambiguous: it is {' and '.join(owners)}. Rename the one in your own "
                "class; an env's keyword can also be given to gym.make"
            )


def _get_task_defaults(
    task: CompiledTask, agent: AgentSpec, given: Mapping[str, Any]
) -> dict[str, Any]:
    """Return the task's defaults, without initial weights for a network that `given` replaces."""
    declared = task.search_defaults
    if (network := given.get("network")) and network.has_start:
        # The task's settings were tuned for weights, and not for offsets from a start.
        defaults = agent.load_hooks().get_offset_defaults(given)
        return {"network": network, "max_evaluations": declared.max_evaluations, **defaults}
    defaults = {
        "network": declared.network or Mlp([task.observation_size, _DEFAULT_HIDDEN_UNITS, 1]),
        "max_evaluations": declared.max_evaluations,
        **(declared.agent_settings.get(agent.name, {}) if AGENTS.get(agent.name) is agent else {}),
        **agent.load_hooks().derive_defaults(task),
    }
    defaults["network"] = _convert_to_network(defaults["network"])
    if "initial" in defaults and given.get("network", defaults["network"]) != defaults["network"]:
        defaults["initial"] = "zero"
    return defaults


def _convert_to_network(network: Any) -> Architecture:
    if not isinstance(network := resolve_network(network), Architecture):
        return deserialize_network(network)
    # A new instance of a user's kind is wired again, and so follows an edit.
    return network if network.is_built_in else network.copy_uncompiled()


def _resolve_objective(
    env: EnvLike, task: CompiledTask, settings: Mapping[str, Any], step_budget: int | None
) -> ObjectiveSettings:
    function, max_steps = settings.get("fitness_function"), settings.get("max_steps")
    if function is not None:
        validate_fitness_function(function)
    evaluator_class, limit = (
        EVALUATORS[task.evaluator_name],
        resolve_step_limit(env, task, max_steps),
    )
    if function is None and not task.reward_function:
        max_steps = evaluator_class.resolve_training_limit(task, limit, max_steps is not None)
    elif limit != task.max_steps or max_steps:
        max_steps = limit
    elif function is not None:
        max_steps = min(limit, _DEFAULT_RECORDED_STEPS)
    should_stop = settings.get("stop_on_success")
    should_stop = None if should_stop is None else validate_boolean("stop_on_success", should_stop)
    if should_stop and not evaluator_class.tests_candidates:
        raise ValueError(f"a search on {task.id} spends its whole budget; omit stop_on_success")
    if (given := settings.get("max_simulated_steps")) is not None:
        step_budget = validate_integer("max_simulated_steps", given, 1, MAX_SIMULATED_STEPS)
    return ObjectiveSettings(
        function,
        max_steps,
        should_stop is not False,
        resolve_backend(settings.get("backend")),
        step_budget,
    )


def _list_untraced_code(
    agent: AgentSpec, agent_settings: Mapping[str, Any], objective: ObjectiveSettings
) -> dict[str, Any]:
    """Return the user's functions, classes and objects by setting, except for formulas."""
    hooks = agent.load_hooks()
    settings = hooks.serialize_settings(agent_settings)
    code = {name: value for name, value in settings.items() if not is_plain_data(value)}
    code |= hooks.list_user_code(agent_settings)
    if not agent.is_built_in:
        code["agent"] = agent.factory
    if objective.fitness_function:
        code["fitness_function"] = objective.fitness_function
    return code


def _validate_settings_have_effect(
    config: SearchConfig, given: Mapping[str, Any], defaults: Mapping[str, Any]
) -> None:
    """Raise ValueError if a setting differs from its default, but the search would not read it."""
    task = config.task
    if config.objective.fitness_function and config.agent.kind is AgentKind.LEARNER:
        raise ValueError(
            f"fitness_function has no effect on {config.agent.name}, which learns from the steps "
            "of its envs and never reads a fitness; omit it"
        )
    has_objective = task.reward_function or config.objective.fitness_function
    has_one_test = not has_objective and EVALUATORS[task.evaluator_name].has_one_test(task)
    unused = config.agent.load_hooks().list_unused_settings(config.agent_settings, has_one_test)
    for name, reason in unused.items():
        if name in given and given[name] != defaults[name]:
            raise ValueError(f"{name} has no effect {reason}; omit it")


def _resolve_network_setting(agent: AgentSpec, given: dict[str, Any]) -> None:
    if "network" in given:
        if not agent.searches_weights:
            raise ValueError(f"{agent.name} makes its own networks, so it takes no network setting")
        given["network"] = _convert_to_network(given["network"])


def resolve_config(
    env: EnvLike, agent: AgentLike, max_evaluations: int | None, settings: Mapping[str, Any]
) -> SearchConfig:
    """Route each of `settings` to the env, the agent, the evaluator or the objective."""
    task, spec = resolve_task(env), resolve_agent(agent)
    if requirement := spec.find_task_requirement(task):
        raise ValueError(f"{spec.name} cannot solve {task.id}, which is not a {requirement} task")
    keywords = task.keywords
    agent_defaults, accepts_any_name = spec.read_settings()
    declared = {f"a setting of {spec.name}": agent_defaults, f"a keyword of {task.id}": keywords}
    _validate_no_collision(settings, declared)
    # The keywords come first, since they select the evaluator.
    task = task.replace_keywords(**{k: x for k, x in settings.items() if k in keywords})
    task = adopt_policy_scale(task, settings.get("network"))
    evaluator_defaults = EVALUATORS[task.evaluator_name].settings_class._field_defaults
    evaluation_names = [*evaluator_defaults, *ObjectiveSettings._fields]
    _validate_no_collision(settings, declared | {"a setting of the evaluation": evaluation_names})
    if "setup" in settings.keys() - {*agent_defaults, *keywords}:
        raise ValueError(f"{task.id} has no published setup")
    if "rollouts" in settings.keys() - {*agent_defaults, *evaluator_defaults}:
        raise ValueError("rollouts needs a random start, a random keyword or noise")

    # None selects the default, unless it may be a value of the setting.
    hooks = spec.load_hooks()
    defaults = {"network": ..., **evaluator_defaults}
    defaults |= {} if hooks is AgentHooks else agent_defaults
    given = {
        name: value
        for name, value in settings.items()
        if name not in (*keywords, *ObjectiveSettings._fields)
        and (value is not None or defaults.get(name) is None)
    }
    hooks.validate_given_settings(given)
    _resolve_network_setting(spec, given)
    task_defaults = _get_task_defaults(task, spec, given)
    values = hooks.resolve_settings(task_defaults, given)
    if accepts_any_name:
        variadic_names = values.keys() - {"network", "max_evaluations", *evaluator_defaults}
        agent_defaults |= dict.fromkeys(sorted(variadic_names))
    known = ["network", "max_evaluations", *agent_defaults, *evaluation_names, *keywords]
    validate_keywords(f"{spec.name} setting", values, known)
    if max_evaluations is not None:
        values["max_evaluations"] = max_evaluations

    network = values["network"] if spec.searches_weights else None
    if network is not None:
        network.validate_for_task(task)
        if network.has_start and not network.n_weights:
            raise ValueError(f"{network.kind} has no float field, so a search has nothing to tune")
    agent_settings = _select_values(values, agent_defaults)
    objective = _resolve_objective(env, task, settings, values.get("max_simulated_steps"))
    digest = ""
    if network is not None and not network.is_built_in:
        digest = compute_network_digest(network, task.observation_size)
    config = SearchConfig(
        task,
        spec,
        network,
        validate_integer("max_evaluations", values["max_evaluations"], 1, MAX_EVALUATIONS),
        agent_settings,
        _select_values(values, evaluator_defaults),
        objective,
        _list_untraced_code(spec, agent_settings, objective),
        digest,
    )
    _validate_settings_have_effect(config, given, agent_defaults | task_defaults)
    return config


def _select_values(values: Mapping[str, Any], defaults: Mapping[str, Any]) -> dict[str, Any]:
    """Return one owner's settings. A required one that `values` lacks is left out."""
    selected = {name: values.get(name, default) for name, default in defaults.items()}
    return {name: x for name, x in selected.items() if x is not inspect.Parameter.empty}


def list_agent_settings(agent: AgentLike) -> set[str]:
    """Return the names of the settings that `agent` declares, and `network` if it takes one."""
    spec = resolve_agent(agent)
    return {*spec.read_settings().defaults, *(["network"] if spec.searches_weights else [])}


def find_changed_settings(document: ConfigDocument) -> dict[str, Any]:
    """Return the entries of `flatten_settings(document)` that differ from the defaults."""
    spec = AGENTS.get(document["agent"])
    is_registered = spec is not None and spec.is_built_in != ("agent_defaults" in document)
    agent = document["agent"] if is_registered else lambda network, seed: None
    default_config = resolve_config(deserialize_task(document["env"]), agent, None, {})
    defaults = document.get("agent_defaults", {}) | flatten_settings(default_config.serialize())
    return {k: x for k, x in flatten_settings(document).items() if defaults.get(k, ...) != x}
