"""A registered task with its keywords, in the form that kernels and files need."""

import copy
import functools
import pickle
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from ..perturbations import PERTURBATIONS
from ..perturbations.base import Perturbation, Stage
from ..perturbations.distributions import Normal, Randomization, Sampler, Uniform
from ..utils.validation import FloatArray, format_suggestion, set_fields, validate_integer
from .base import Task, is_overridden
from .dynamics import Dynamics, create_dynamics, explain_tracing_errors
from .perturbed import PerturbedDynamics, create_perturbed_dynamics
from .reward import resolve_reward_function
from .spec import TaskSpec

MAX_STEPS, MAX_SUBSTEPS = 10**9, 1000


class UnknownKeywordError(TypeError, ValueError):
    """An error with Python's type and wording, from which TorchRL detects an env's keywords."""


class CompiledTask:
    """An env id with its keywords, which are also its attributes. It is immutable.

    `definition` is the author's `Task`, with the mean in place of each distribution. No name of
    this class can therefore collide with one of the author's.
    """

    def __init__(self, spec: TaskSpec, given: Mapping[str, Any] = frozendict()) -> None:
        for name in given.keys() - spec.class_defaults.keys():
            hint = format_suggestion(name, spec.class_defaults)
            raise UnknownKeywordError(
                f"{spec.id} got an unexpected keyword argument {name!r}. {hint}"
            )
        setup = spec.resolve_setup(given.get("setup"))
        values = {**spec.class_defaults, **spec.given_defaults, **setup.keywords, **given}
        self.spec, self.id, self.discrete = spec, spec.id, spec.discrete
        self.search_defaults = setup.search_defaults

        self.randomization = Randomization(values, spec.randomizable_names, spec.parameter_limits)
        self.definition = definition = self._create_definition(values | self.randomization.means)
        self.state_names = tuple(definition.state_names)
        self.max_steps = validate_integer("max_steps", definition.max_steps, 1, MAX_STEPS)
        self.has_horizon = definition.has_horizon
        with explain_tracing_errors():
            self.task_state_size, self.observation_size, has_random_start = (
                definition._describe_start()
            )

        values |= {name: getattr(definition, name) for name in spec.fields}
        values |= {
            k: derive(definition) for k, derive in spec.derived_defaults.items() if k not in given
        }
        for name in self.randomization.means.keys() & spec.fields.keys():
            if np.size(self.randomization.means[name]) < np.size(values[name]):
                raise ValueError(f"{name} has {len(values[name])} entries; give a list of as many")
        distributions = self.randomization.distributions.values()
        values |= self.randomization.substitute_entries(values, distributions)
        for name, option in spec.options.items():
            if values[name] is not option.default:
                values[name] = option.validate(values[name], self.observation_size)
        self.dtype = values["dtype"]
        self.reward_function = resolve_reward_function(values["reward_function"], self.state_names)
        values["reward_function"] = self.reward_function
        if "setup" in setup.keywords:
            values["setup"] = setup.keywords["setup"]
        elif given.get("observation_scale", ...) is None:  # None selects the default.
            given = {name: x for name, x in given.items() if name != "observation_scale"}
        self.keywords = frozendict({name: values[name] for name in spec.class_defaults})
        self.given = {name: values[name] for name in given}

        self.perturbations = tuple(
            x.create(values[x.name], self.observation_size)
            for x in PERTURBATIONS
            if x.name in spec.options and values[x.name]
        )
        for perturbation in self.perturbations:
            perturbation.validate_for_task(definition)
        # `uses_key` is whether an episode draws more than its start.
        self.uses_key = bool(self.random_keywords) or any(x.is_random for x in self.perturbations)
        self.is_random = self.uses_key or has_random_start
        self.extreme_definitions, self.substep_count = self._validate_extremes(values)

    def _create_definition(self, values: Mapping[str, Any]) -> Task:
        return self.spec.task_class(**{k: values[k] for k in self.spec.fields if k in values})

    def _validate_extremes(self, values: dict[str, Any]) -> tuple[list[Task], int]:
        """Return the tasks with the extreme draws, and the most substeps that one of them needs."""
        list_extremes = self.definition._list_extreme_parameters
        with self.randomization.explain_errors():
            extremes = self.randomization.list_extremes(list_extremes)
            definitions = [self._create_definition(values | x) for x in extremes]
            for definition in (self.definition, *definitions):
                disturbance = self.compute_max_change(Stage.DISTURBANCE, definition)
                set_fields(definition, _max_disturbance=disturbance)
            definitions = definitions or [self.definition]
            return definitions, max(map(_validate_substep_count, definitions))

    def compute_max_change(self, stage: Stage, definition: Task) -> Any:
        """Return the most that the perturbations of `stage` add to their signal."""
        changes = (
            x.get_max_change(x.get_parameters(self.keywords[x.name]), definition)
            for x in self.perturbations
            if x.stage is stage
        )
        return sum(changes, 0.0)

    def __getattr__(self, name: str) -> Any:
        if name in (keywords := vars(self).get("keywords", {})):
            return vars(self).setdefault(name, keywords[name])  # Later reads skip this method.
        # This raises a property's own error again. Pickle looks for private names on an empty task.
        if name[0] == "_" or hasattr(CompiledTask, name):
            return object.__getattribute__(self, name)
        return getattr(self.definition, name)

    def __deepcopy__(self, memo: Any) -> CompiledTask:
        return self

    def get_definition(self) -> tuple[Any, ...]:
        """Return all that distinguishes the task from another."""
        return self.id, self.discrete, self.definition, self.keywords, self.given_keywords

    def __eq__(self, other: object) -> bool:
        return isinstance(other, CompiledTask) and self.get_definition() == other.get_definition()

    def __hash__(self) -> int:
        return hash((self.id, *self.keywords.values()))

    def __repr__(self) -> str:
        return f"<{self.id} with {self.given}>" if self.given else f"<{self.id}>"

    @property
    def given_keywords(self) -> frozenset[str]:
        """The keywords that the caller gave, and that a setup or a policy would otherwise set."""
        return self.spec.replaceable_names.intersection(self.given)

    @functools.cached_property
    def random_keywords(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for name, _ in self.randomization.samplers))

    @property
    def observation_names(self) -> Sequence[str]:
        numbered = [f"observation {index}" for index in range(self.observation_size)]
        return self.definition.observation_names or numbered

    @functools.cached_property
    def evaluator_name(self) -> str:
        """The key of the task's fitness and criterion in `evaluation.registry.EVALUATORS`."""
        return f"random_{self.spec.criterion}" if self.is_random else self.spec.criterion

    @functools.cached_property
    def has_final_info(self) -> bool:
        return is_overridden(self.definition, "get_final_info")

    @property
    def has_scene(self) -> bool:
        return is_overridden(self.definition, "get_scene")

    def replace_keywords(self, **keywords: Any) -> CompiledTask:
        """Return the task with these keywords too. Another `setup` keeps the given ones."""
        if not keywords:
            return self
        return create_task(self.spec, self.given | self.definition._complete_keywords(keywords))

    def remove_reward_function(self) -> CompiledTask:
        """Return the task with its own reward, to which its success criterion refers."""
        return self._without_reward_function if self.reward_function else self

    @functools.cached_property
    def _without_reward_function(self) -> CompiledTask:
        return self.replace_keywords(reward_function=None)

    @functools.cached_property
    def plain_dynamics(self) -> Dynamics:
        return create_dynamics(
            self.definition,
            is_editable=self.spec.is_editable,
            is_discrete=self.discrete,
            task_state_size=self.task_state_size,
            observation_size=self.observation_size,
            reward_operations=self.reward_function.get_trace()[0] if self.reward_function else (),
        )

    def get_perturbed_dynamics(self, perturbations: Iterable[Perturbation]) -> PerturbedDynamics:
        names = self.spec.randomizable_names
        return create_perturbed_dynamics(self.plain_dynamics, names, perturbations)

    @functools.cached_property
    def dynamics(self) -> Dynamics:
        if self.random_keywords or self.perturbations:
            return self.get_perturbed_dynamics(self.perturbations)
        return self.plain_dynamics

    def replace_dynamics(self, dynamics: Dynamics) -> CompiledTask:
        """Return a copy that runs on `dynamics`, and so can share lanes with another task."""
        task = copy.copy(self)
        task.dynamics = dynamics
        vars(task).pop("parameters", None)
        return task

    @functools.cached_property
    def parameter_values(self) -> dict[str, Any]:
        """The run-time parameters of the task's formulas, each a float or a tuple."""
        values = vars(self.definition) | {"substep_count": float(self.substep_count)}
        return {name: values[name] for name, _ in self.plain_dynamics.parameter_sizes}

    @functools.cached_property
    def parameters(self) -> FloatArray:
        """All run-time numbers, in the order of `dynamics.parameter_layout`."""
        dynamics = self.dynamics
        perturbed = {
            x.name: x.get_parameters(self.keywords[x.name]) for x in dynamics.perturbations
        }
        values = self.parameter_values | perturbed
        rows = [*values.values(), self.dtype == "float32"]
        if self.reward_function:
            rows.append(self.reward_function.get_trace().constants)
        for name, index in dynamics.sampled_entries:
            x = values[name][index] if isinstance(values[name], tuple) else values[name]
            rows.append(self.randomization.samplers.get((name, index)) or Sampler(x, x, x))
        return np.array(
            [x for row in rows for x in (row if isinstance(row, tuple) else [row])], float
        )

    def bind_episodes(self, env_states: FloatArray) -> Task:
        """Return the definition with the parameters of an env state, or of each row of them."""
        if not isinstance(self.dynamics, PerturbedDynamics):
            return self.definition
        return self.dynamics.bind_episode((), list(env_states.T))

    def read_parameters(self, env_states: FloatArray, names: Collection[str]) -> dict[str, Any]:
        """Return each keyword's values in the episodes of `env_states`, which has a row each."""
        dynamics: Any = self.dynamics
        if not names:
            return {}
        values = {name: env_states[..., dynamics.parameter_indices[name]] for name in names}
        for name in values.keys() & dynamics.integer_names:
            values[name] = np.nan_to_num(values[name]).astype(int)  # An unused lane has NaN.
        return values

    def compute_final_info(self, env_states: FloatArray) -> dict[str, np.ndarray]:
        """Apply `get_final_info` to rows of env states, each with its episode's parameters."""
        columns = list(env_states.T[: self.task_state_size].copy())
        info = self.bind_episodes(env_states).get_final_info(columns)
        return {k: x if np.ndim(x) else np.full(len(env_states), x) for k, x in info.items()}


@np.errstate(all="ignore")
def _validate_substep_count(definition: Task) -> int:
    if not (count := float(definition.substep_count)) <= MAX_SUBSTEPS:
        raise ValueError(
            f"the plant is too stiff to integrate: a stable step needs {count:.3g} substeps, and "
            f"the limit is {MAX_SUBSTEPS:,}. This follows from {definition}"
        )
    return int(count)


@functools.lru_cache(maxsize=256)
def get_default_task(spec: TaskSpec, setup: str | None = None) -> CompiledTask:
    return CompiledTask(spec, {"setup": setup} if setup else {})


def _is_literal(value: Any) -> bool:
    if type(value) in (list, tuple):
        return all(map(_is_literal, value))
    return value is None or type(value) in (bool, int, float, str, Uniform, Normal)


@functools.lru_cache(maxsize=64)
def _create_cached_task(spec: TaskSpec, pickled_keywords: bytes) -> CompiledTask:
    """Unlike the keywords themselves, their pickle is hashable, and tells 1 from True."""
    return CompiledTask(spec, pickle.loads(pickled_keywords))


def create_task(spec: TaskSpec, keywords: Mapping[str, Any]) -> CompiledTask:
    """Reuse a built-in task, whose validation takes ten times as long as a short episode.

    A user's formulas are traced again for each instance, which thus follows an edit.
    """
    if not spec.is_editable and all(map(_is_literal, keywords.values())):
        return _create_cached_task(spec, pickle.dumps(dict(keywords)))
    return CompiledTask(spec, keywords)


def share_dynamics(tasks: Sequence[CompiledTask]) -> list[CompiledTask]:
    """Return copies of tasks of one id, whose episodes can run in the same lanes."""
    first = tasks[0]
    for task in tasks:
        if task.max_steps != first.max_steps:
            raise ValueError(
                f"episodes that run together need one horizon, not {first.max_steps:,} and "
                f"{task.max_steps:,} steps; give them equal step_seconds and episode_seconds"
            )
        is_same_reward = task.reward_function == first.reward_function
        if task.plain_dynamics is not first.plain_dynamics or not is_same_reward:
            names = [name for name, x in task.keywords.items() if x != first.keywords[name]]
            parameters = [*first.parameter_values, *(x.name for x in PERTURBATIONS)]
            names = [name for name in names if name not in parameters] or names
            raise ValueError(
                f"{', '.join(names)} must be the same in episodes that run together; a keyword can "
                "differ only if it is a perturbation, or has floats in all of them"
            )
    perturbations = {x for task in tasks for x in task.perturbations}
    dynamics = first.get_perturbed_dynamics([*first.dynamics.perturbations, *perturbations])
    return [task.replace_dynamics(dynamics) for task in tasks]
