"""What a search requires of an agent, and the optional capabilities that it uses."""

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Protocol, runtime_checkable

import gymnasium as gym

from ..policies.base import Policy
from ..utils.validation import FloatArray


class Optimizer(Protocol):
    """A weight search, created as `Optimizer(network, seed, **settings)`."""

    def ask(self) -> FloatArray | Sequence[Policy]:
        """The next generation: rows of weights for the network, or policies of any topology."""

    def tell(self, fitness: FloatArray) -> None:
        """The fitness of each candidate of the last `ask`. Higher is better."""


class TopologyOptimizer(Protocol):
    """A search that builds its own networks, created as `Optimizer(n_inputs, seed, **settings)`."""

    def ask(self) -> Sequence[Policy]: ...

    def tell(self, fitness: FloatArray) -> None: ...


class Trial(NamedTuple):
    """One episode of a model learner, and the controller fitted to all its episodes so far."""

    policy: Policy
    steps: int
    is_promising: bool  # whether to apply the task's criterion to the policy


class ModelLearner(Protocol):
    """Learns from transitions. It is created as `ModelLearner(n_inputs, seed, **settings)`."""

    def run_trials(self, env: gym.Env) -> Iterator[Trial]: ...


@runtime_checkable
class SupportsCentre(Protocol):
    def centre(self) -> FloatArray:
        """The estimate of the best weights, which a search on changing episodes returns."""


@runtime_checkable
class SupportsNomination(Protocol):
    def nominate_candidate(self, fitness: FloatArray) -> int:
        """Return the index of the candidate to test, where a generation has only one test."""


@runtime_checkable
class SupportsRestarts(Protocol):
    @property
    def restarts(self) -> int:
        """The number of restarts so far, which the result reports."""


@runtime_checkable
class ValidatesSettings(Protocol):
    """A capability of an agent's class."""

    def validate_given_settings(self, settings: Mapping[str, Any]) -> None:
        """Raise ValueError if settings conflict. The defaults are not yet among them."""


@runtime_checkable
class DerivesDefaults(Protocol):
    """A capability of an agent's class."""

    def derive_defaults(self, task: Any) -> dict[str, Any]:
        """Return the default settings that follow from the task's keywords."""


@runtime_checkable
class ResolvesSettings(Protocol):
    """A capability of an agent's class."""

    def resolve_settings(
        self, defaults: Mapping[str, Any], given: Mapping[str, Any]
    ) -> dict[str, Any]:
        """Combine a task's `defaults` with the `given` settings, once for all seeds."""


@runtime_checkable
class WrapsOptimizer(Protocol):
    """A capability of an agent's class."""

    def list_user_code(self, settings: Mapping[str, Any]) -> dict[str, Any]:
        """Return the user's classes that `settings` refer to by name, by setting."""


@runtime_checkable
class CopiesSettings(Protocol):
    """A capability of an agent's class."""

    def copy_settings(self, settings: Mapping[str, Any], run_name: str) -> dict[str, Any]:
        """Return settings for one run of a study, which share no state or file with another's."""


@runtime_checkable
class SupportsReporters(Protocol):
    @property
    def reporters(self) -> Sequence[Any]:
        """The observers of the search, which the result keeps."""


@runtime_checkable
class SerializesSettings(Protocol):
    """A capability of an agent's class."""

    def serialize_settings(self, settings: Mapping[str, Any]) -> dict[str, Any]:
        """The settings as files store and compare them."""


@runtime_checkable
class SupportsFinish(Protocol):
    def finish(self, fitness: FloatArray, is_solved: bool) -> None:
        """Replaces `tell` for the last generation, which may be cut to the budget."""


class Exhausted(Exception):
    """Raised by `ask` when no candidates remain. Its message is the result's reason."""


def get_restart_count(agent: object) -> int:
    return agent.restarts if isinstance(agent, SupportsRestarts) else 0


def get_keyword_defaults(factory: Callable[..., Any]) -> dict[str, Any]:
    """A factory's settings: its parameters after the two positional ones."""
    parameters = list(inspect.signature(factory).parameters.values())[2:]
    return {p.name: p.default for p in parameters if p.kind is not p.VAR_KEYWORD}
