"""This module registers the agents that `solve`, `study` and the command accept by name."""

import enum
import functools
import importlib
import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any

from ..tasks.compiled import CompiledTask
from ..utils.validation import get_function_name, resolve_name, validate_choice
lazy from .protocols import AgentHooks, DeclaredSettings, read_declared_settings  # It loads Numba.


class AgentKind(enum.StrEnum):
    """The kind of an agent determines how a search creates and calls it."""

    WEIGHTS = "weights"
    FUNCTION = "function"  # searches weights by calling an objective
    TOPOLOGY = "topology"
    LEARNER = "learner"  # its `train(objective)` steps the objective's envs, and submits policies


@dataclass(frozen=True)
class AgentSpec:
    name: str
    # A built-in one is "module:class", imported on first use since some libraries load slowly.
    factory: str | Callable[..., Any]
    summary: str = ""
    kind: AgentKind = AgentKind.WEIGHTS
    extra: str = ""  # the optional dependency that it needs
    criterion: str | None = None  # that of the tasks which it supports, unless it supports all
    needs_discrete_actions: bool = False
    is_slow: bool = False  # whether the command `study` runs it only on request

    def supports_task(self, task: CompiledTask) -> bool:
        return not self.find_task_requirement(task)

    def find_task_requirement(self, task: CompiledTask) -> str | None:
        """Return the kind of task that the agent needs, unless `task` is of that kind."""
        if self.needs_discrete_actions and not task.discrete:
            return "discrete"
        has_settings = (
            self.name in task.search_defaults.agent_settings and not task.spec.is_editable
        )
        return None if has_settings or self.criterion == task.spec.criterion else self.criterion

    @property
    def extra_module(self) -> str:
        """The module that the agent's `extra` installs."""
        return "stable_baselines3" if self.extra == "sb3" else self.extra

    @property
    def is_built_in(self) -> bool:
        return isinstance(self.factory, str)

    @property
    def searches_weights(self) -> bool:
        return self.kind in (AgentKind.WEIGHTS, AgentKind.FUNCTION)

    def load_factory(self) -> Any:
        if not isinstance(self.factory, str):
            return self.factory
        module, name = self.factory.split(":")
        return getattr(importlib.import_module(f".{module}", __package__), name)

    def load_hooks(self) -> type[AgentHooks]:
        factory = self.load_factory()
        has_hooks = isinstance(factory, type) and issubclass(factory, AgentHooks)
        return factory if has_hooks else AgentHooks

    def read_settings(self) -> DeclaredSettings:
        """Read the declaration anew, since a notebook may reload a registered class in place."""
        return read_declared_settings(self.load_factory())

    def read_named_defaults(self) -> dict[str, Any]:
        """Return the defaults that the name stands for, without a partial's keywords."""
        factory = self.load_factory()
        if isinstance(factory, functools.partial) and self.name == get_function_name(factory):
            factory = functools.partial(factory.func, *factory.args)
        return read_declared_settings(factory).defaults


_AGENTS = {
    spec.name: spec
    for spec in (
        AgentSpec("cmaes", "cmaes:Cmaes", "active CMA-ES with IPOP restarts (pycma)"),
        AgentSpec(
            "neat",
            "neat:Neat",
            "NEAT at the 2002 paper's settings (neat-python)",
            AgentKind.TOPOLOGY,
        ),
        AgentSpec("random", "random_search:RandomSearch", "random weight guessing"),
        AgentSpec("cosyne", "neuroevolution.cosyne:Cosyne", "cooperative synapse neuroevolution"),
        AgentSpec("esp", "neuroevolution.esp:Esp", "enforced subpopulations of neurons"),
        AgentSpec("cne", "neuroevolution.cne:Cne", "conventional neuroevolution"),
        AgentSpec("sane", "neuroevolution.sane:Sane", "symbiotic adaptive neuroevolution"),
        AgentSpec("pgpe", "evosax:Pgpe", "parameter-exploring policy gradients", extra="evosax"),
        AgentSpec("crfmnes", "evosax:Crfmnes", "cost-reduced fast-moving NES", extra="evosax"),
        AgentSpec("biteopt", "biteopt:BiteOpt", "BiteOpt", extra="fcmaes"),
        AgentSpec("tuned", "tuned:Tuned", "the best configuration found for each task"),
        AgentSpec(
            "identify",
            "identify:Identify",
            "fits a linear model, then LQR",
            AgentKind.LEARNER,
            criterion="balancing",
        ),
        AgentSpec(
            "ppo", "sb3:Ppo", "PPO (Stable-Baselines3)", AgentKind.LEARNER, "sb3", is_slow=True
        ),
        AgentSpec(
            "dqn",
            "sb3:Dqn",
            "DQN (Stable-Baselines3)",
            AgentKind.LEARNER,
            "sb3",
            needs_discrete_actions=True,
            is_slow=True,
        ),
    )
}
AGENTS: Mapping[str, AgentSpec] = MappingProxyType(_AGENTS)

type AgentLike = str | Callable[..., Any]


def _get_declared_kind(agent: Callable[..., Any]) -> AgentKind:
    """An agent that calls an objective declares that by the name of its first parameter."""
    is_function = next(iter(inspect.signature(agent).parameters), None) == "objective"
    return AgentKind.FUNCTION if is_function else AgentKind.WEIGHTS


def register_agent(
    name: str, factory: Callable[..., Any], *, summary: str = "", kind: str | None = None
) -> None:
    """Make an optimizer available by name, for the rest of this process.

    Args:
        name: The name to pass as `agent`. It replaces an earlier registration of that name.
        factory: The optimizer's class or function. Its keyword parameters become its settings.
        summary: A description of one line, for the list of agents.
        kind: How a search calls `factory`. `"weights"` creates an `Optimizer` as
            `factory(network, seed, **settings)`. `"topology"` creates one whose `ask` returns
            policies, as `factory(n_inputs, seed, **settings)`. `"function"` calls
            `factory(objective, seed, **settings)`. The default is `"function"` if the first
            parameter is named `objective`, and otherwise `"weights"`.

    Raises:
        ValueError: `name` is empty or built in, `factory` is not callable, or `kind` is unknown.
    """
    if not (isinstance(name, str) and name and callable(factory)):
        raise ValueError(f"expected a name and then an optimizer class, not {name!r}, {factory!r}")
    if name in AGENTS and AGENTS[name].is_built_in:
        raise ValueError(f"the agent {name!r} is built in; choose another name")
    kinds = AgentKind.WEIGHTS, AgentKind.FUNCTION, AgentKind.TOPOLOGY
    kind = validate_choice("kind", kind or _get_declared_kind(factory), kinds)
    _AGENTS[name] = AgentSpec(name, factory, summary, AgentKind(kind))


def resolve_agent(agent: AgentLike) -> AgentSpec:
    if callable(agent):
        return AgentSpec(get_function_name(agent), agent, kind=_get_declared_kind(agent))
    return AGENTS[resolve_name("agent", agent, AGENTS)]
