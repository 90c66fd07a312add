"""This module defines the resolved configuration of a search, and its stored form."""

import dataclasses
import json
import re
from typing import Any, NamedTuple, NotRequired, TypedDict

import numpy as np

from ..agents.registry import AgentSpec
from ..evaluation.backends import DEFAULT_BACKEND
from ..evaluation.objectives import FitnessFunction
from ..evaluation.registry import EVALUATORS
from ..policies.base import Network
from ..tasks.compiled import CompiledTask
from ..tasks.registry import serialize_task
from ..utils.validation import get_function_name
from .result import PARTIAL_REASONS, Result
from .transfer import reduce_with_bindings
from .user_code import UserCode


class ConfigDocument(TypedDict):
    """Files, `Study.setup` and `Run.setup` hold a `SearchConfig` in this form."""

    env: dict[str, Any]  # the id and the keywords
    agent: str
    network: dict[str, Any] | None
    max_evaluations: int
    settings: dict[str, Any]  # of the agent, the evaluator and the objective
    formula_digest: NotRequired[str]  # of a user's task
    code: NotRequired[dict[str, str]]  # the digests of the user's code, by setting
    agent_defaults: NotRequired[dict[str, Any]]  # of a user's optimizer
    release: NotRequired[str]  # an earlier one, whose search differed
    seed: NotRequired[int]  # in a run's directory
    versions: NotRequired[dict[str, str]]  # in a run's directory


class EvaluatorSettings(TypedDict, total=False):
    """These select the training episodes. Each evaluator declares the ones that it takes."""

    protocol: str | None
    rollouts: int | None


class ObjectiveSettings(NamedTuple):
    """These determine how any task's fitness is computed, and when the search ends."""

    fitness_function: FitnessFunction | None = None
    max_steps: int | None = None
    stop_on_success: bool = True
    backend: str = DEFAULT_BACKEND

    def serialize(self) -> dict[str, Any]:
        """Return the settings that differ from their defaults, with a function as its name."""
        return {
            name: get_function_name(value) if callable(value) else value
            for name, value in self._asdict().items()
            if value != self._field_defaults[name]
        }


@dataclasses.dataclass(frozen=True)
class SearchConfig:
    """This holds all that determines a search except its seed, with each default filled in."""

    task: CompiledTask
    agent: AgentSpec
    network: Network | None  # None unless the agent searches weights
    max_evaluations: int
    agent_settings: dict[str, Any]
    evaluator_settings: EvaluatorSettings
    objective: ObjectiveSettings
    user_code: UserCode

    def copy_for_run(self, run_name: str) -> SearchConfig:
        """Return the configuration of one of a study's runs."""
        settings = self.agent.load_hooks().copy_settings(self.agent_settings, run_name)
        return dataclasses.replace(self, agent_settings=settings)

    def __reduce__(self) -> tuple[Any, ...]:
        fields = vars(self) | {"user_code": self.user_code._replace(bindings=())}
        return reduce_with_bindings(SearchConfig, fields, self.user_code.bindings)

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
        if self.user_code.digests:
            document["code"] = self.user_code.digests
        if not self.agent.is_built_in:
            document["agent_defaults"] = self.agent.read_settings().defaults
        return json.loads(json.dumps(document, default=_convert_to_json), parse_constant=str)


def _convert_to_json(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    return re.sub(" at 0x[0-9a-fA-F]+", "", repr(value))  # An address differs in each process.


def flatten_settings(document: ConfigDocument) -> dict[str, Any]:
    """Return the network, the budget and the settings of `document` by name."""
    network = {} if document["network"] is None else {"network": document["network"]}
    return network | {"max_evaluations": document["max_evaluations"]} | document["settings"]
