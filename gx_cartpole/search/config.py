"""Resolves the arguments of `solve` and `study` into a complete configuration."""

import functools
import inspect
import json
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..agents.protocols import (
    CopiesSettings,
    DerivesDefaults,
    ResolvesSettings,
    SerializesSettings,
    ValidatesSettings,
    WrapsOptimizer,
    get_keyword_defaults,
)
from ..agents.registry import AGENTS, AgentLike, AgentSpec, resolve_agent
from ..evaluation.backends import DEFAULT_BACKEND, resolve_backend
from ..evaluation.functions import resolve_step_limit
from ..evaluation.objectives import validate_fitness_function
from ..evaluation.registry import EVALUATORS
from ..policies.base import Network
from ..policies.mlp import Mlp
from ..policies.registry import deserialize_network
from ..tasks.compiled import CompiledTask
from ..tasks.registry import EnvLike, deserialize_task, resolve_task, serialize_task
from ..utils.validation import (
    get_function_name,
    is_built_in,
    set_fields,
    validate_boolean,
    validate_integer,
    validate_keywords,
)
from .result import PARTIAL_REASONS, Result
from .transfer import reduce_with_bindings
from .user_code import UserCode, identify_user_code

MAX_EVALUATIONS = 10**9
_DEFAULT_HIDDEN_UNITS = 8
_FUNCTION_AGENT_NOTE = (
    "The agent was called with a network, to make an optimizer with ask and tell. If it is a "
    "function that calls an objective, name its first parameter objective."
)
OBJECTIVE_DEFAULTS: frozendict[str, Any] = frozendict(
    fitness_function=None, max_steps=None, stop_on_success=True, backend=DEFAULT_BACKEND
)
# Trajectories of 100,000 steps would take hundreds of megabytes in each generation.
_DEFAULT_RECORDED_STEPS = 1000


@dataclass(frozen=True)
class Setup:
    """Everything that determines a search but its seed, with each default filled in."""

    task: CompiledTask
    agent: AgentSpec
    network: Network | None  # None unless the agent searches weights
    max_evaluations: int
    agent_settings: dict[str, Any]
    evaluator_settings: dict[str, Any]
    objective_settings: dict[str, Any]  # only those that differ from OBJECTIVE_DEFAULTS

    @functools.cached_property
    def _stored_agent_settings(self) -> dict[str, Any]:
        settings, factory = self.agent_settings, self.agent.load_factory()
        is_custom = isinstance(factory, SerializesSettings)
        return factory.serialize_settings(settings) if is_custom else settings

    @functools.cached_property
    def user_code(self) -> UserCode:
        """The identity of the user's functions, classes and objects, from before any has run."""
        factory, settings = self.agent.load_factory(), self._stored_agent_settings
        subjects = {name: value for name, value in settings.items() if not _is_plain_data(value)}
        if isinstance(factory, WrapsOptimizer):
            subjects |= factory.list_user_code(settings)
        if not self.agent.is_built_in:
            subjects["agent"] = factory
        if self.network is not None and not is_built_in(type(self.network)):
            subjects["network"] = self.network.wiring.get_definition()
        if function := self.objective_settings.get("fitness_function"):
            subjects["fitness_function"] = function
        return identify_user_code(subjects)

    def copy_for_run(self, run_name: str) -> Setup:
        """Return the setup of one of a study's runs."""
        if not isinstance(factory := self.agent.load_factory(), CopiesSettings):
            return self
        settings = factory.copy_settings(self.agent_settings, run_name)
        return _restore_setup(vars(self) | {"agent_settings": settings})

    def __reduce__(self) -> tuple[Any, ...]:
        code = self.user_code
        attributes = vars(self) | {"user_code": code._replace(bindings=())}
        return _load_setup, reduce_with_bindings(attributes, code.bindings)

    def can_reuse_result(self, result: Result, result_budget: int, *, larger: bool = False) -> bool:
        """Whether a result under `result_budget` holds for this budget, or for any `larger`."""
        if result.reason in PARTIAL_REASONS:
            return False
        if result_budget == self.max_evaluations and not larger:
            return True
        # A generation may have been cut to the budget, and a monitor's points depend on it.
        has_ended_early = result.evaluations < min(result_budget, self.max_evaluations)
        return has_ended_early and not EVALUATORS[self.task.evaluator_name].uses_monitor

    def create_agent(self, seed: int) -> Any:
        network_or_size = self.task.observation_size if self.network is None else self.network
        try:
            return self.agent.load_factory()(network_or_size, seed, **self.agent_settings)
        except TypeError as error:
            if not self.agent.is_built_in:
                error.add_note(_FUNCTION_AGENT_NOTE)
            raise

    def serialize(self) -> dict[str, Any]:
        """In JSON's own types, so that it compares equal to what a file gives back."""
        objective = {
            name: get_function_name(x) if callable(x) else x
            for name, x in self.objective_settings.items()
        }
        document = {
            "env": serialize_task(self.task, has_given=False),
            "agent": self.agent.name,
            "network": None if self.network is None else self.network.serialize(),
            "max_evaluations": self.max_evaluations,
            "settings": self._stored_agent_settings | self.evaluator_settings | objective,
        }
        if digest := self.task.remove_reward_function().dynamics.formula_digest:
            document["formula_digest"] = digest
        if self.user_code.digests:
            document["code"] = self.user_code.digests
        if not self.agent.is_built_in:
            document["agent_defaults"] = get_keyword_defaults(self.agent.load_factory())
        return json.loads(json.dumps(document, default=_convert_to_json), parse_constant=str)


def _restore_setup(attributes: Mapping[str, Any]) -> Setup:
    """The attributes include the cached identity of the user's code."""
    setup = object.__new__(Setup)
    set_fields(setup, **attributes)
    return setup


def _load_setup(load_attributes: Callable[..., Any], arguments: tuple[Any, ...]) -> Setup:
    return _restore_setup(load_attributes(*arguments))


def _is_plain_data(value: Any) -> bool:
    """Return whether a file can hold all of `value`."""
    if isinstance(value, list | tuple | dict):
        return all(map(_is_plain_data, value.items() if isinstance(value, dict) else value))
    if isinstance(value, np.ndarray | np.generic):
        return value.dtype.kind in "biufU"
    return isinstance(value, int | float | str | None)


def _convert_to_json(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    return re.sub(" at 0x[0-9a-fA-F]+", "", repr(value))  # An address differs in each process.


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
    """Without the defaults that suit only another default, which `given` replaces."""
    declared = task.search_defaults
    defaults = {
        "network": declared.network or Mlp([task.observation_size, _DEFAULT_HIDDEN_UNITS, 1]),
        "max_evaluations": declared.max_evaluations,
        **(declared.agent_settings.get(agent.name, {}) if AGENTS.get(agent.name) is agent else {}),
    }
    if isinstance(factory := agent.load_factory(), DerivesDefaults):
        defaults |= factory.derive_defaults(task)
    defaults["network"] = _convert_to_network(defaults["network"])
    if "initial" in defaults and given.get("network", defaults["network"]) != defaults["network"]:
        defaults["initial"] = "zero"
    return defaults


def _convert_to_network(network: Any) -> Network:
    if not isinstance(network, Network):
        return deserialize_network(network)
    # A new instance of a user's kind is wired again, and so follows an edit.
    return network if is_built_in(type(network)) else network.copy_unwired()


def _resolve_network(
    task: CompiledTask, agent: AgentSpec, network: Any, is_given: bool
) -> Network | None:
    if not agent.searches_weights:
        if is_given:
            raise ValueError(f"{agent.name} makes its own networks, so it takes no network setting")
        return None
    network.validate_for_task(task)
    return network


def _resolve_objective(
    env: EnvLike, task: CompiledTask, settings: Mapping[str, Any]
) -> dict[str, Any]:
    function, max_steps, should_stop, backend = (settings.get(name) for name in OBJECTIVE_DEFAULTS)
    if function is not None:
        validate_fitness_function(function)
    if function is None and not task.reward_function:
        if max_steps is not None:
            raise ValueError("max_steps needs a reward_function or a fitness_function")
    elif (limit := resolve_step_limit(env, task, max_steps)) != task.max_steps or max_steps:
        max_steps = limit
    elif function is not None:
        max_steps = min(limit, _DEFAULT_RECORDED_STEPS)
    should_stop = should_stop is None or validate_boolean("stop_on_success", should_stop)
    values = function, max_steps, should_stop, resolve_backend(backend)
    pairs = zip(OBJECTIVE_DEFAULTS.items(), values, strict=True)
    return {name: value for (name, default), value in pairs if value is not default}


def resolve_setup(
    env: EnvLike, agent: AgentLike, max_evaluations: int | None, settings: dict[str, Any]
) -> Setup:
    """Route each of `settings` to the env, the agent or the evaluator that declares it."""
    task, spec = resolve_task(env), resolve_agent(agent)
    if not isinstance(task, spec.task_class):
        raise ValueError(
            f"{spec.name} cannot solve {task.id}, which is not a {spec.task_class.__name__} task"
        )
    factory, keywords = spec.load_factory(), task.keywords
    agent_defaults = get_keyword_defaults(factory)
    declared = {f"a setting of {spec.name}": agent_defaults, f"a keyword of {task.id}": keywords}
    _validate_no_collision(settings, declared)
    task = task.replace_keywords(**{k: x for k, x in settings.items() if k in keywords})
    evaluator_defaults = get_keyword_defaults(EVALUATORS[task.evaluator_name])
    evaluation_names = [*evaluator_defaults, *OBJECTIVE_DEFAULTS]
    _validate_no_collision(settings, declared | {"a setting of the evaluation": evaluation_names})
    if "setup" in settings.keys() - {*agent_defaults, *keywords}:
        raise ValueError(f"{task.id} has no published setup")
    if "rollouts" in settings.keys() - {*agent_defaults, *evaluator_defaults}:
        raise ValueError("rollouts needs a random start, a random keyword or noise")

    # None selects the default, unless it may be a value of the setting.
    built_in_defaults = agent_defaults if spec.is_built_in else {}
    nullable = {"network": ..., **evaluator_defaults, **built_in_defaults}
    given = {
        k: x
        for k, x in settings.items()
        if k not in (*keywords, *OBJECTIVE_DEFAULTS) and (x is not None or nullable.get(k) is None)
    }
    if isinstance(factory, ValidatesSettings):
        factory.validate_given_settings(given)
    if "network" in given:
        given["network"] = _convert_to_network(given["network"])
    defaults = _get_task_defaults(task, spec, given)
    is_custom = isinstance(factory, ResolvesSettings)
    values = factory.resolve_settings(defaults, given) if is_custom else defaults | given
    if max_evaluations is not None:
        values["max_evaluations"] = max_evaluations
    if any(p.kind is p.VAR_KEYWORD for p in inspect.signature(factory).parameters.values()):
        variadic_names = values.keys() - {"network", "max_evaluations", *evaluator_defaults}
        agent_defaults |= dict.fromkeys(sorted(variadic_names))
    known = ["network", "max_evaluations", *agent_defaults, *evaluation_names, *keywords]
    validate_keywords(f"{spec.name} setting", values, known)
    agent_settings = {name: values.get(name, x) for name, x in agent_defaults.items()}
    return Setup(
        task,
        spec,
        _resolve_network(task, spec, values["network"], "network" in given),
        validate_integer("max_evaluations", values["max_evaluations"], 1, MAX_EVALUATIONS),
        {name: x for name, x in agent_settings.items() if x is not inspect.Parameter.empty},
        {name: values.get(name, x) for name, x in evaluator_defaults.items()},
        _resolve_objective(env, task, settings),
    )


def list_agent_settings(agent: AgentLike, names: Iterable[str]) -> set[str]:
    """Those of `names` that an agent declares."""
    spec = resolve_agent(agent)
    network = ["network"] if spec.searches_weights else []
    return {*get_keyword_defaults(spec.load_factory()), *network}.intersection(names)


def flatten_settings(document: dict[str, Any]) -> dict[str, Any]:
    """The network, the budget and the settings of a serialized `Setup`."""
    network = {} if document["network"] is None else {"network": document["network"]}
    return network | {"max_evaluations": document["max_evaluations"]} | document["settings"]


def find_changed_settings(document: dict[str, Any]) -> dict[str, Any]:
    """Those of `flatten_settings` that differ from the defaults."""
    spec = AGENTS.get(document["agent"])
    is_registered = spec is not None and spec.is_built_in != ("agent_defaults" in document)
    agent = document["agent"] if is_registered else lambda network, seed: None
    default_setup = resolve_setup(deserialize_task(document["env"]), agent, None, {})
    defaults = flatten_settings(default_setup.serialize())
    defaults = document.get("agent_defaults", {}) | defaults
    return {k: x for k, x in flatten_settings(document).items() if defaults.get(k, ...) != x}
