"""This module defines the resolved configuration of a search, and its stored form."""

import dataclasses
import json
import re
from typing import Any, NamedTuple, NotRequired, TypedDict, cast

import numpy as np

from ..agents.registry import AgentSpec
from ..evaluation.backends import DEFAULT_BACKEND
from ..evaluation.objectives import FitnessFunction
from ..evaluation.registry import EVALUATORS
from ..policies.architecture import Architecture
from ..tasks.compiled import CompiledTask
from ..tasks.registry import serialize_task
from ..utils.validation import MAX_SEED, get_function_name, validate_integer
from .result import PARTIAL_REASONS, Result
from .transfer import reduce_by_value
from .user_code import describe_bound_data


class ConfigDocument(TypedDict):
    """Files, `Study.setup` and `Run.setup` hold a `SearchConfig` in this form."""

    env: dict[str, Any]  # the id and the keywords
    agent: str
    network: dict[str, Any] | None
    max_evaluations: int
    settings: dict[str, Any]  # of the agent, the evaluator and the objective
    formula_digest: NotRequired[str]  # of a user's task
    network_digest: NotRequired[str]  # of a user's network kind or controller
    code_version: NotRequired[str]  # of the user's code
    code_index: NotRequired[int]  # among a call's studies whose functions have equal names
    code_data: NotRequired[str]  # the values that partials and callable objects hold
    agent_defaults: NotRequired[dict[str, Any]]  # of a user's optimizer
    release: NotRequired[str]  # an earlier one, whose search differed
    seed: NotRequired[int]  # in a run's directory
    versions: NotRequired[dict[str, str]]  # in a run's directory


class ObjectiveSettings(NamedTuple):
    """The settings that determine any task's fitness, and when the search ends."""

    fitness_function: FitnessFunction | None = None
    max_steps: int | None = None
    stop_on_success: bool = True
    backend: str = DEFAULT_BACKEND
    max_simulated_steps: int | None = None

    def serialize(self) -> dict[str, Any]:
        """Return the settings that differ from their defaults, with a function as its name."""
        return {
            name: get_function_name(value) if callable(value) else value
            for name, value in self._asdict().items()
            if value != self._field_defaults[name]
        }


@dataclasses.dataclass(frozen=True)
class SearchConfig:
    """All that determines a search except its seed, with each default filled in."""

    task: CompiledTask
    agent: AgentSpec
    network: Architecture | None  # None unless the agent searches weights
    max_evaluations: int
    agent_settings: dict[str, Any]
    evaluator_settings: dict[str, Any]
    objective: ObjectiveSettings
    untraced_code: dict[str, Any]  # the user's functions, classes and objects, by setting
    network_digest: str  # empty for a built-in network
    code_version: str | None = None

    @property
    def has_user_code(self) -> bool:
        task = self.task
        has_formula = self.network_digest or task.reward_function or task.dynamics.formula_digest
        return bool(self.untraced_code or has_formula)

    @property
    def is_replayable(self) -> bool:
        """Whether checkpoints can replace simulations.

        A replay would skip the calls of a `fitness_function`, which may keep state.
        """
        return self.objective.fitness_function is None

    def copy_for_run(self, run_name: str) -> SearchConfig:
        """Return the configuration of one of a study's runs."""
        settings = self.agent.load_hooks().copy_settings(self.agent_settings, run_name)
        return dataclasses.replace(self, agent_settings=settings)

    def __reduce__(self) -> tuple[Any, ...]:
        if not self.has_user_code:
            return SearchConfig, tuple(vars(self).values())
        entry_points = self.agent.load_factory(), self.objective.fitness_function
        return reduce_by_value(SearchConfig, vars(self), entry_points)

    def can_reuse_result(self, result: Result, result_budget: int) -> bool:
        """Return whether a result obtained under `result_budget` holds for this budget."""
        if result_budget == self.max_evaluations:
            return result.reason not in PARTIAL_REASONS
        return result.evaluations < result_budget and self.is_final(result)

    def is_final(self, result: Result) -> bool:
        """Return whether `result` ended within this budget, so that it holds for a larger one."""
        # A generation may have been cut to the budget, and a monitor's points depend on it.
        return (
            result.reason not in PARTIAL_REASONS
            and result.evaluations < self.max_evaluations
            and not EVALUATORS[self.task.evaluator_name].uses_monitor
        )

    def serialize(self) -> ConfigDocument:
        """Return the stored form in JSON's own types, so that it equals what a file gives back."""
        agent_settings = self.agent.load_hooks().serialize_settings(self.agent_settings)
        document: ConfigDocument = {
            "env": serialize_task(self.task, has_given=False),
            "agent": self.agent.name,
            "network": None if self.network is None else self.network.serialize(),
            "max_evaluations": self.max_evaluations,
            "settings": {**agent_settings, **self.evaluator_settings, **self.objective.serialize()},
        }
        if digest := self.task.remove_reward_function().dynamics.formula_digest:
            document["formula_digest"] = digest
        if self.network_digest:
            document["network_digest"] = self.network_digest
        if self.code_version:
            document["code_version"] = self.code_version
        bound_data = (describe_bound_data(*x) for x in self.untraced_code.items() if callable(x[1]))
        if code_data := ", ".join(filter(None, bound_data)):
            document["code_data"] = f"({code_data})"
        if not self.agent.is_built_in:
            document["agent_defaults"] = self.agent.read_named_defaults()
        return json.loads(json.dumps(document, default=_convert_to_json), parse_constant=str)


def _convert_to_json(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    return re.sub(" at 0x[0-9a-fA-F]+", "", repr(value))  # An address differs in each process.


def parse_config_document(content: dict[str, Any]) -> ConfigDocument:
    """Validate the entries of a stored configuration that `resolve_config` does not read."""
    validate_integer("max_evaluations", content["max_evaluations"], 1, MAX_SEED)
    if not isinstance(content.get("code_version", ""), str):
        raise ValueError(f"code_version must be a string, not {content['code_version']!r}")
    return cast(ConfigDocument, content)


def flatten_settings(document: ConfigDocument) -> dict[str, Any]:
    """Return the network, the budget and the settings of `document` by name."""
    network = {} if document["network"] is None else {"network": document["network"]}
    return network | {"max_evaluations": document["max_evaluations"]} | document["settings"]
