"""The interface that every task implements."""

import dataclasses
import functools
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

import numpy as np

from ..compiler.dependencies import Dependent, has_dependency
from ..math import Number, Numbers
from ..utils.validation import (
    FloatArray,
    format_suggestion,
    set_fields,
    validate_array,
    validate_choice,
    validate_field,
    validate_integer,
    validate_number,
)
from .distributions import Sampler
from .dynamics import Dynamics, create_dynamics, explain_tracing_errors, intern_dynamics
from .perturbed import PerturbedDynamics
from .randomization import Randomization, resolve_randomization
from .reward import resolve_reward_function

MAX_ACTION_DELAY = 128
MAX_NOISE = 10**6
# Files omit these keywords where they have their class's default.
OPTIONAL_KEYWORDS = (
    *("observation_noise", "force_noise", "action_delay", "reward_function"),
    *("setup", "friction_law", "counts_failing_step", "counting"),
)

# Fields that no formula reads, so that tasks which differ only in them share kernels.
_METADATA_FIELDS = frozenset(
    {"id", "summary", "search_defaults", "given_keywords", "dtype", "reward_function"}
)


class UnknownKeywordError(TypeError, ValueError):
    """Has Python's own type and wording, from which TorchRL detects an env's keywords."""


@dataclass(frozen=True)
class SearchDefaults:
    """What `solve` and `study` use on a task, unless the caller gives other settings."""

    # A network or its serialized form. None is an `Mlp` with 8 hidden units.
    network: Any = None
    max_evaluations: int = 100_000
    # By the name of a registered agent. They may override the two fields above.
    agent_settings: Mapping[str, Mapping[str, Any]] = frozendict()


@dataclass(frozen=True, kw_only=True)
class Task(ABC):
    """A control task with one action in [−1, 1]. Subclass it as a frozen dataclass.

    The subclass's fields are the env's keywords. Floats and tuples of floats are run-time
    parameters; a field of another type is a compile-time constant.

    The abstract methods are formulas: they use only operators and `gx.math`, and cannot branch
    on a state or a float field. An env state starts with the entries of `state_names`, and may
    continue with anything else that an episode must keep.
    """

    state_names: ClassVar[tuple[str, ...]]
    max_steps: ClassVar[int]
    step_seconds: ClassVar[float] = 0.02
    # Observations are clipped to plus or minus this.
    observation_bound: ClassVar[float] = 1e30
    reward_threshold: ClassVar[float | None] = None
    # Whether `max_steps` is part of the task, so that the env truncates without a wrapper.
    has_horizon: ClassVar[bool] = False
    reset_options: ClassVar[tuple[str, ...]] = ("state",)
    # The lowest and highest possible value of keywords, at which a `Normal` is truncated.
    parameter_limits: ClassVar[Mapping[str, tuple[float, float]]] = frozendict()
    # Fields that are set at registration, and are not keywords.
    fixed_fields: ClassVar[tuple[str, ...]] = (
        "id",
        "summary",
        "search_defaults",
        "discrete",
        "given_keywords",
    )

    id: str = ""
    summary: str = ""
    search_defaults: SearchDefaults = field(default=SearchDefaults(), compare=False, repr=False)
    discrete: bool = False  # The env takes 0 or 1, and the formulas get −1 or 1.
    # Keywords that the caller gave, and that a setup or a policy would otherwise replace.
    given_keywords: frozenset[str] = field(default=frozenset(), repr=False)
    dtype: str = "float64"
    observation_noise: Any = 0.0
    action_delay: int = 0
    reward_function: Any = None

    @abstractmethod
    def sample_initial_state(self, key: Number) -> Numbers:
        """An episode's first env state. Draw random numbers by `gx.math.uniform(key, ...)`."""

    @abstractmethod
    def get_observation(self, state: Numbers) -> Numbers: ...

    @abstractmethod
    def step_state(self, state: Numbers, action: Number) -> tuple[Numbers, Number, Number]:
        """The next env state, the reward, and whether the episode terminates."""

    def get_force(self, action: Number) -> Number:
        """Return the actuator's force, or torque, for an action. This is a formula.

        It sets the unit of the `forces` of trajectories, and of B in `gx.linearize_dynamics`.
        """
        return action

    @property
    def observation_names(self) -> Sequence[str]:
        """A name for each entry of the observation, for pages and exported models."""
        return [f"observation {index}" for index in range(self.observation_size)]

    def get_observation_scale(self) -> tuple[float, ...] | None:
        """Return what each entry of the observation is divided by, if the task declares that."""
        return None

    def adopt_observation_scale(self, scale: tuple[float, ...]) -> Self:
        """Return the task on which to run a policy that was trained with `scale`."""
        return self

    def is_success(self, state: Any, episode_return: Any, terminated: Any) -> Any:
        """A formula for whether an ended episode succeeded."""
        return episode_return >= self.reward_threshold

    def __post_init__(self) -> None:
        dtype = getattr(self.dtype, "__name__", str(self.dtype))
        set_fields(
            self,
            dtype=validate_choice("dtype", dtype, ("float64", "float32")),
            action_delay=validate_integer("action_delay", self.action_delay, 0, MAX_ACTION_DELAY),
            reward_function=resolve_reward_function(self.reward_function, tuple(self.state_names)),
        )
        set_fields(self, _randomization=resolve_randomization(self))
        if not self.randomization:
            self.validate_keywords()
        self._validate_observation_noise()

    def _validate_observation_noise(self) -> None:
        """It becomes one number, unless its entries differ."""
        name, stds = "observation_noise", self.observation_noise
        is_sequence = isinstance(stds, list | tuple | np.ndarray)
        stds = validate_array(name, stds, self.observation_size).tolist() if is_sequence else [stds]
        stds = [validate_number(name, std, 0, MAX_NOISE) for std in stds]
        set_fields(self, observation_noise=tuple(stds) if len(set(stds)) > 1 else stds[0])

    def validate_keywords(self) -> None:
        """Give each keyword the type of its field, or raise ValueError."""
        for keyword in self._get_own_fields():
            set_fields(self, **{keyword.name: validate_field(keyword, getattr(self, keyword.name))})

    @classmethod
    def _get_own_fields(cls) -> list[dataclasses.Field]:
        inherited = {*Task.__dataclass_fields__, *cls.fixed_fields}
        return [x for x in dataclasses.fields(cls) if x.name not in inherited]

    @classmethod
    def get_randomizable_keywords(cls) -> Sequence[str]:
        """Those that take a distribution."""
        return [
            x.name
            for x in cls._get_own_fields()
            if isinstance(x.default, float | tuple) or x.type in (float, "float")
        ]

    def list_corners(
        self, names: Sequence[str], ranges: Sequence[tuple[float, float]]
    ) -> Iterable[Sequence[float]]:
        """The combinations of the ends of these keywords' ranges that are validated."""
        return zip(*ranges, strict=True)

    @property
    def randomization(self) -> Randomization | None:
        return vars(self).get("_randomization")

    @property
    def nominal(self) -> Self:
        """With the mean in place of each distribution."""
        return self.randomization.nominal if self.randomization else self  # type: ignore[return-value]

    @functools.cached_property
    def random_keywords(self) -> tuple[str, ...]:
        entries = self.randomization.samplers if self.randomization else ()
        return tuple(dict.fromkeys(name for name, _ in entries))

    @property
    def corners(self) -> Sequence[Self]:
        """Tasks without distributions, with the extreme values that this one can draw."""
        return self.randomization.corners if self.randomization else [self]  # type: ignore[return-value]

    def remove_reward_function(self) -> Self:
        """The task with its own reward, to which its success criterion refers."""
        return self._without_reward_function if self.reward_function else self

    @functools.cached_property
    def _without_reward_function(self) -> Self:
        task = self._copy_without("plain_dynamics", "dynamics", "parameters")
        set_fields(task, reward_function=None)
        return task

    def _copy_without(self, *cached_properties: str) -> Self:
        task = object.__new__(type(self))
        vars(task).update((k, x) for k, x in vars(self).items() if k not in cached_properties)
        return task

    def add_noise(self, value: Number, std: Number, draw_index: int) -> Number:
        """A formula, which `PerturbedDynamics` replaces. Draw 0 is the force's."""
        return value

    @property
    def keywords(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _list_keywords(type(self))}

    def get_default_keywords(self, registered: Self) -> dict[str, Any]:
        """What the keywords would be if none were given. `registered` is the id's task."""
        return registered.keywords

    def replace_keywords(self, **keywords: Any) -> Self:
        if not keywords:
            return self
        for name in keywords.keys() - _list_keywords(type(self)):
            hint = format_suggestion(name, self.keywords)
            raise UnknownKeywordError(
                f"{self.id} got an unexpected keyword argument {name!r}. {hint}"
            )
        return dataclasses.replace(self, **keywords)

    def get_formula_fields(self) -> dict[str, Any]:
        """The attributes that formulas can read."""
        names = (x.name for x in dataclasses.fields(self) if x.name not in _METADATA_FIELDS)
        task, noise = self.nominal, self.observation_noise
        return {name: getattr(task, name) for name in names} | {
            "observation_noise": noise
            if type(noise) is tuple
            else (noise,) * self.observation_size,
            "action_delay": float(self.action_delay),
        }

    def derive_parameters(self) -> dict[str, Number]:
        """A formula for those of `get_formula_fields` that depend on keywords."""
        return {}

    @functools.cached_property
    def _fields_by_binding(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """The compile-time constants, and the run-time parameters."""
        groups: tuple[dict[str, Any], dict[str, Any]] = {}, {}
        for name, value in self.get_formula_fields().items():
            first = value[0] if value and isinstance(value, tuple) else value
            groups[isinstance(first, float)][name] = value
        return groups

    def describe_fields(self) -> tuple[tuple[tuple[str, Any], ...], tuple[tuple[str, int], ...]]:
        """The compile-time constants, and the sizes of the parameters."""
        constants, parameters = self._fields_by_binding
        sizes = tuple((k, 0 if isinstance(x, float) else len(x)) for k, x in parameters.items())
        return tuple(constants.items()), sizes

    @functools.cached_property
    def plain_dynamics(self) -> Dynamics:
        return create_dynamics(
            *(type(self), *self.describe_fields(), self.task_state_size, self.observation_size),
            reward_operations=self.reward_function.get_trace()[0] if self.reward_function else (),
        )

    def get_perturbed_dynamics(self, max_delay: int) -> PerturbedDynamics:
        # A power of two, so that few delays need kernels of their own.
        capacity = max_delay and max(4, 1 << (max_delay - 1).bit_length())
        return intern_dynamics(PerturbedDynamics, *self.plain_dynamics.get_fields(), capacity)

    @functools.cached_property
    def dynamics(self) -> Dynamics:
        if self.uses_key or self.action_delay:
            return self.get_perturbed_dynamics(self.action_delay)
        return self.plain_dynamics

    def replace_dynamics(self, dynamics: Dynamics) -> Self:
        """A copy that runs on `dynamics`, so that its episodes share lanes with another task's."""
        task = self._copy_without("parameters", "_without_reward_function")
        set_fields(task, dynamics=dynamics)
        return task

    @functools.cached_property
    def parameters(self) -> FloatArray:
        """In the order of `dynamics.parameter_layout`."""
        fields = self._fields_by_binding[1]
        values = [*fields.values(), self.dtype == "float32"]
        if self.reward_function:
            values.append(self.reward_function.get_trace().constants)
        if isinstance(self.dynamics, PerturbedDynamics):
            samplers = self.randomization.samplers if self.randomization else {}
            for name, index in self.dynamics.sampled_entries:
                x = fields[name][index] if isinstance(fields[name], tuple) else fields[name]
                values.append(samplers.get((name, index)) or Sampler(x, x, x))
        return np.array([x for v in values for x in (v if isinstance(v, tuple) else [v])], float)

    def bind_episodes(self, env_states: FloatArray) -> Self:
        """For formulas: the task with the parameters of an env state, or of each row."""
        if not isinstance(self.dynamics, PerturbedDynamics):
            return self
        return self.dynamics.bind_episode(list(self.parameters), list(env_states.T))

    def read_parameters(self, env_states: FloatArray, names: Iterable[str]) -> dict[str, Any]:
        """Each keyword's values in the episodes of `env_states`, a row each."""
        dynamics: Any = self.dynamics
        return {name: env_states[..., dynamics.parameter_indices[name]] for name in names}

    @functools.cached_property
    def _traced_start(self) -> tuple[list[Any], int]:
        """The first state, with a `Dependent` where the key matters, and the observation's size."""
        with explain_tracing_errors(), np.errstate(all="ignore"):
            state = list(self.nominal.sample_initial_state(Dependent()))
            return state, len(self.nominal.get_observation([Dependent() for _ in state]))

    @functools.cached_property
    def task_state_size(self) -> int:
        return len(self._traced_start[0])

    @functools.cached_property
    def observation_size(self) -> int:
        return self._traced_start[1]

    @functools.cached_property
    def has_random_start(self) -> bool:
        return has_dependency(self._traced_start[0])

    @property
    def has_noise(self) -> bool:
        return bool(self.observation_noise)

    @property
    def uses_key(self) -> bool:
        """Whether an episode draws more than its start."""
        return bool(self.randomization or self.has_noise)

    @functools.cached_property
    def is_random(self) -> bool:
        """Whether episodes depend on their key."""
        return self.uses_key or self.has_random_start

    @property
    def evaluator_name(self) -> str:
        """The key of the task's fitness and criterion in `evaluation.registry.EVALUATORS`."""
        return "random_return" if self.is_random else "return"

    @property
    def substep_count(self) -> int:
        """Integrator steps per env step, from which a kernel call's duration is estimated."""
        return 1

    def validate_solvable(self) -> None:  # noqa: B027 (an optional hook)
        """Raise ValueError if the parameters make the success criterion meaningless."""

    def compute_observation_bounds(self, state_extent: FloatArray) -> FloatArray:
        """Each observation's largest magnitude, if states within ±`state_extent` are set too."""
        return np.full(self.observation_size, self.observation_bound)

    def compute_smooth_step(self, state: Numbers, force: Number) -> Numbers:
        """The next state without what is not differentiable at rest, for `linearize_dynamics`."""
        tiny_action = 2.0**-30
        gain = (self.get_force(tiny_action) - self.get_force(-tiny_action)) / (2 * tiny_action)
        if not gain:
            raise ValueError(f"the force of {self.id} does not change with an action near zero")
        rest, size = [Dependent() for _ in range(len(state), self.task_state_size)], len(state)
        next_state = self.step_state([*state, *rest], force / gain)[0][:size]
        if has_dependency(next_state):
            raise ValueError(
                f"a step of {self.id} depends on state entries after its state_names, which A "
                "and B would omit; name those entries too"
            )
        return next_state

    def get_initial_info(self, keys: np.ndarray) -> dict[str, Any]:
        """The `info` of resets: an array per name, with an entry per key."""
        return {}

    def get_final_info(self, env_state: Any) -> dict[str, Any]:
        """A formula for the last `info` of an ended episode."""
        return {}

    @functools.cached_property
    def has_final_info(self) -> bool:
        return type(self).get_final_info is not Task.get_final_info

    def compute_final_info(self, env_states: FloatArray) -> dict[str, np.ndarray]:
        """Apply `get_final_info` to rows of env states, each with its episode's parameters."""
        columns = list(env_states.T[: self.task_state_size].copy())
        info = self.bind_episodes(env_states).get_final_info(columns)
        return {k: x if np.ndim(x) else np.full(len(env_states), x) for k, x in info.items()}


@functools.cache
def _list_keywords(task_class: Any) -> tuple[str, ...]:
    names = (field.name for field in dataclasses.fields(task_class))
    return tuple(name for name in names if name not in task_class.fixed_fields)


def draw_keys(generator: np.random.Generator, count: int) -> np.ndarray:
    """Episode keys. Drawing many at once gives the same keys as drawing them one by one."""
    return generator.bit_generator.random_raw(count)
