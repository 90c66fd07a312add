"""This module defines the interfaces between a search and its agent."""

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from ..policies.base import Policy
from ..utils.validation import FloatArray


class Optimizer(Protocol):
    """An optimizer proposes candidates, and learns from their fitness.

    A search creates it as `cls(network, seed, **settings)`, so its keyword parameters are its
    settings. It may also have a method `centre()`, which returns its estimate of the best weights,
    and an attribute `restarts`, which the result reports.
    """

    def ask(self) -> FloatArray | Sequence[Policy]:
        """Propose the next generation.

        Returns:
            A matrix with one row of weights per candidate, or a list of policies of any topology.

        Raises:
            Exhausted: No candidates remain.
        """

    def tell(self, fitness: FloatArray) -> None:
        """Learn from the generation that the last `ask` proposed.

        Args:
            fitness: The fitness of each candidate, in order. Higher is better.
        """


class Exhausted(Exception):
    """An optimizer's `ask` raises this when it has no more candidates.

    The search then ends, and the message becomes the `reason` of its result.
    """


class AgentHooks:
    """An agent overrides these methods to customize its settings and its search.

    The defaults apply to every agent that is not a subclass. For a subclass, a setting of None
    selects that setting's default.
    """

    reporters: Sequence[Any] = ()  # the observers of the search, which the result keeps
    uses_global_generators = False  # whether a learner needs them seeded, and then restored
    # Whether the last generation is no better than the others, so that the best of all is kept.
    has_independent_candidates = False

    @staticmethod
    def validate_given_settings(settings: Mapping[str, Any]) -> None:
        """Raise ValueError if `settings`, which do not yet include the defaults, conflict."""

    @staticmethod
    def list_unused_settings(settings: Mapping[str, Any], has_one_test: bool) -> dict[str, str]:
        """Return each setting that has no effect, with a phrase that names the cause.

        `has_one_test` is whether the search tests only the candidate of `nominate_candidate`.
        """
        return {}

    @staticmethod
    def get_offset_defaults(given: Mapping[str, Any]) -> dict[str, Any]:
        """Return the default settings for a search of offsets from a controller's fields."""
        return {}

    @staticmethod
    def derive_defaults(task: Any) -> dict[str, Any]:
        """Return the default settings that follow from the task's keywords."""
        return {}

    @staticmethod
    def resolve_settings(defaults: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
        """Combine a task's `defaults` with the `given` settings, once for all seeds."""
        return {**defaults, **given}

    @staticmethod
    def serialize_settings(settings: Mapping[str, Any]) -> dict[str, Any]:
        """Return the settings as files store and compare them."""
        return dict(settings)

    @staticmethod
    def list_user_code(settings: Mapping[str, Any]) -> dict[str, Any]:
        """Return the user's classes that `settings` refer to by name, keyed by setting."""
        return {}

    @staticmethod
    def copy_settings(settings: Mapping[str, Any], run_name: str) -> dict[str, Any]:
        """Return settings for one run of a study, which share no state or file with another's."""
        return dict(settings)

    def nominate_candidate(self, fitness: FloatArray) -> int:
        """Return the index of the candidate to test, where a generation has only one test."""
        return int(fitness.argmax())

    def finish(self, fitness: FloatArray, is_solved: bool) -> None:
        """Receive the last generation's fitness in place of `tell`. It may be truncated."""


class DeclaredSettings(NamedTuple):
    """An agent declares its settings by its keyword parameters."""

    defaults: dict[str, Any]  # `inspect.Parameter.empty` for a required setting
    accepts_any_name: bool


def read_declared_settings(factory: Callable[..., Any]) -> DeclaredSettings:
    """Return the settings of `factory`, which are its parameters after the first two."""
    parameters = list(inspect.signature(factory).parameters.values())
    bound_settings = factory.keywords if isinstance(factory, functools.partial) else {}
    return DeclaredSettings(
        {p.name: p.default for p in parameters[2:] if p.kind is not p.VAR_KEYWORD} | bound_settings,
        any(p.kind is p.VAR_KEYWORD for p in parameters),
    )


def has_centre(optimizer: Any) -> bool:
    """Return whether an optimizer, or its class, has the optional method `centre`."""
    return callable(getattr(optimizer, "centre", None))
