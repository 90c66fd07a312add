"""What is registered under an env id, besides the formulas of its `Task` class."""

import dataclasses
import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from ..perturbations import PERTURBATIONS
from ..utils.annotations import is_float_field
from ..utils.validation import resolve_name, validate_choice
from .base import Task


@dataclass(frozen=True)
class SearchDefaults:
    """What `solve` and `study` use on a task, unless the caller gives other settings.

    Attributes:
        network: A network, or its form in a policy file. None is an `Mlp` with 8 hidden units.
        max_evaluations: The budget.
        agent_settings: The settings of registered agents, by name. They may override the other two.
    """

    network: Any = None
    max_evaluations: int = 100_000
    agent_settings: Mapping[str, Mapping[str, Any]] = frozendict()


class PublishedSetup(NamedTuple):
    """The values that a paper's experiments had in place of an id's defaults."""

    keywords: Mapping[str, Any]
    search_defaults: SearchDefaults


class Keyword(NamedTuple):
    """An env keyword that is no field of the task. A `Perturbation` class has these members too."""

    name: str
    default: Any
    validator: Callable[[str, Any], Any]  # takes the name and the value
    is_optional: bool = True  # whether files omit it at its default

    def validate(self, value: Any, observation_size: int) -> Any:
        return self.validator(self.name, value)


def _validate_dtype(name: str, dtype: Any) -> str:
    return validate_choice(name, getattr(dtype, "__name__", str(dtype)), ("float64", "float32"))


@dataclass(frozen=True, eq=False)
class TaskSpec:
    id: str
    task_class: type[Task]
    given_defaults: Mapping[str, Any] = frozendict()
    summary: str = ""
    discrete: bool = False  # The env takes 0 or 1, and the formulas get −1 or 1.
    search_defaults: SearchDefaults = SearchDefaults()
    criterion: str = "return"  # selects the evaluators
    rules: tuple[Keyword, ...] = ()  # the keywords that only evaluators and studies read
    setups: Mapping[str, PublishedSetup] | None = None  # With None, `setup` is no keyword.
    reset_options: tuple[str, ...] = ("state",)
    # The default of an option that follows from the task, as a function of that task.
    derived_defaults: Mapping[str, Callable[[Any], Any]] = frozendict()
    is_editable: bool = False  # whether the class may change, so that each use must trace it

    def __reduce__(self) -> tuple[Any, ...]:
        """Omit the cached properties, since a `dataclasses.Field` cannot be pickled."""
        return TaskSpec, tuple(getattr(self, field.name) for field in dataclasses.fields(self))

    @functools.cached_property
    def fields(self) -> dict[str, dataclasses.Field]:
        return {field.name: field for field in dataclasses.fields(self.task_class) if field.init}

    @functools.cached_property
    def options(self) -> dict[str, Any]:
        """The `Keyword`s by name. A field of the task hides the one that has its name."""
        dtype = Keyword("dtype", "float64", _validate_dtype, is_optional=False)
        options: Any = dtype, *PERTURBATIONS, *self.rules
        return {x.name: x for x in options if x.name not in self.fields}

    @functools.cached_property
    def class_defaults(self) -> dict[str, Any]:
        """Each keyword's default without `given_defaults`, in the order of labels."""
        rules = {x.name: x.default for x in self.rules}
        defaults = {name: x.default for name, x in self.options.items() if name not in rules}
        defaults |= dict.fromkeys(["reward_function", *["setup"] * (self.setups is not None)])
        for name, field in self.fields.items():
            if not field.metadata.get("fixed"):
                factory = field.default_factory
                defaults[name] = factory() if callable(factory) else field.default
        return defaults | rules

    @functools.cached_property
    def optional_names(self) -> set[str]:
        """The keywords that files omit at their class's default."""
        names = [name for name, option in self.options.items() if option.is_optional]
        names += (name for name, field in self.fields.items() if field.metadata.get("optional"))
        return {*names, "reward_function", *["setup"] * (self.setups is not None)}

    @functools.cached_property
    def setup_names(self) -> set[str]:
        """The keywords that a setup sets."""
        return {name for setup in (self.setups or {}).values() for name in setup.keywords}

    @functools.cached_property
    def randomizable_names(self) -> tuple[str, ...]:
        """The keywords that take a distribution."""
        names = [
            name
            for name, x in self.fields.items()
            if isinstance(x.default, float | tuple)
            or is_float_field(self.task_class, name)
            or name in self.task_class.parameter_limits
            if not x.metadata.keys() & {"deterministic", "fixed", "unread"}
            and name != "step_seconds"
        ]
        return *names, *(x.name for x in PERTURBATIONS if x.limits and x.name in self.options)

    @functools.cached_property
    def parameter_limits(self) -> dict[str, Any]:
        limits = {x.name: x.limits for x in PERTURBATIONS if x.name in self.options}
        return limits | dict(self.task_class.parameter_limits)

    @functools.cached_property
    def replaceable_names(self) -> frozenset[str]:
        """The keywords that a setup or a policy sets, unless the caller has given them."""
        scale = ["observation_scale"] * (self.setups is not None)
        return frozenset(
            [*self.setup_names, *scale, *self.class_defaults.keys() & {"step_seconds"}]
        )

    def resolve_setup(self, name: Any) -> PublishedSetup:
        if name is None or self.setups is None:
            return PublishedSetup({}, self.search_defaults)
        if not self.setups:
            raise ValueError(f"{self.id} has no published setup, so it cannot take {name!r}")
        setup = self.setups[name := resolve_name("setup", name, self.setups)]
        return setup._replace(keywords={**setup.keywords, "setup": name})
