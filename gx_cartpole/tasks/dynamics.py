"""A task's formulas as functions of a flat parameter vector, which is how kernels call them."""

import contextlib
import dataclasses
import functools
import inspect
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from ..compiler.fingerprints import Static
from ..compiler.layouts import Layout
from ..compiler.purity import trace_without_state
from ..compiler.tracing import Operations, Trace, run_operations, trace_function
from ..math import (
    Number,
    Numbers,
    branch_if_any,
    broadcast_like,
    clip,
    float_to_bits,
    round_to_float32,
    validate_condition,
    where,
)
from ..perturbations.base import Perturbation, Stage
from ..perturbations.distributions import Entry, Sampler
from .base import Task

_TRACING_NOTE = """\
This arose in tracing the task's formulas. There, the action and each state entry is one symbolic
number for operators and gx.math; self has only its fields, class attributes and properties; and
step_state returns (state, reward, terminated)."""


@contextlib.contextmanager
def explain_tracing_errors() -> Iterator[None]:
    try:
        yield
    except (TypeError, ValueError, AttributeError) as error:
        error.add_note(_TRACING_NOTE)
        raise


def _fill_caches(task: Any) -> Any:
    """Read the cached properties, since one first read in a loop's body would not outlive it."""
    for name, member in inspect.getmembers_static(type(task)):
        if isinstance(member, functools.cached_property):
            with contextlib.suppress(TypeError, ValueError, AttributeError):  # It is no formula.
                getattr(task, name)
    return task


def normalize_action(action: Number, is_discrete: bool) -> Number:
    """Return the action that a task's formulas get for a policy's output. NaN stays NaN."""
    if is_discrete:
        return where(action < 0, -1.0, where(action >= 0, 1.0, action))
    # At ±1 the constant is selected, so that the gradient is zero there too.
    return where(action >= 1, 1.0, where(action <= -1, -1.0, action))


@dataclass(frozen=True, eq=False)
class Dynamics(Static):
    """All that a task's kernels are specialized for. Its float parameters are data to them."""

    task_class: Any
    static_fields: tuple[tuple[str, Any], ...]
    parameter_sizes: tuple[tuple[str, int], ...]  # 0 for a scalar, else a tuple's length
    is_discrete: bool
    task_state_size: int
    observation_size: int
    formula_digest: str = ""  # of a user's class; the package's source digest covers its own
    reward_operations: Operations = ()  # of a `reward_function`, whose constants are parameters
    # Only a `PerturbedDynamics` has any of these two.
    perturbations: tuple[Perturbation, ...] = ()
    sampled_entries: tuple[Entry, ...] = ()

    def get_fields(self) -> tuple[Any, ...]:
        return tuple(getattr(self, x.name) for x in dataclasses.fields(self))

    def __reduce__(self) -> tuple[Any, ...]:
        return intern_dynamics, (type(self), *self.get_fields())

    @functools.cached_property
    def all_parameter_sizes(self) -> list[tuple[str, int]]:
        return [*self.parameter_sizes, *((x.name, x.parameter_count) for x in self.perturbations)]

    @functools.cached_property
    def parameter_layout(self) -> Layout:
        return Layout(
            **{name: size or 1 for name, size in self.all_parameter_sizes},
            _is_float32=1,
            _reward_constants=sum(name == "constant" for name, *_ in self.reward_operations),
            _samplers=len(self.sampled_entries) * len(Sampler._fields),
        )

    @functools.cached_property
    def task_parameter_count(self) -> int:
        return sum(size or 1 for _, size in self.parameter_sizes)

    @functools.cached_property
    def state_layout(self) -> Layout:
        """An env state is the state of the task's formulas, and whatever a subclass adds."""
        return Layout(task_state=self.task_state_size)

    @functools.cached_property
    def env_state_size(self) -> int:
        return self.state_layout.size

    @property
    def mutable_state_size(self) -> int:
        """A step changes only this many first entries of the env state."""
        return self.env_state_size

    @functools.cached_property
    def named_state_size(self) -> int:
        return len(self.bind_parameters([0.0] * self.parameter_layout.size).state_names)

    @functools.cached_property
    def snapshot_layout(self) -> Layout:
        """An env keeps these entries between steps."""
        return Layout(env_state=self.env_state_size, force=1)

    @functools.cached_property
    def record_layout(self) -> Layout:
        """A row of a trajectory has a state, its observation, and the step that follows."""
        sizes = {"state": self.named_state_size, "observation": self.observation_size}
        return Layout(**sizes, action=1, reward=1, force=1)

    def bind_episode(self, parameters: Numbers, env_state: Numbers) -> Any:
        """Return the task with the parameters of the episode that is in `env_state`."""
        return self.bind_parameters(parameters)

    def bind_parameters(self, parameters: Numbers) -> Any:
        """Return a task whose float fields are entries of `parameters`. It skips validation."""
        task = object.__new__(self.task_class)
        vars(task).update(self.static_fields)
        for name, size in self.parameter_sizes:
            values = tuple(parameters[self.parameter_layout[name]])
            vars(task)[name] = values if size else values[0]
        return task

    @property
    def derived_names(self) -> list[str]:
        return [name for name, _ in self.parameter_sizes if name == "substep_count"]

    def derive_parameters(self, parameters: Numbers) -> dict[str, Number]:
        """Return the parameters that follow from the others. This is a formula."""
        if not self.derived_names:
            return {}
        task = self.bind_parameters(parameters)
        vars(task)["_max_disturbance"] = sum(
            (
                x.get_max_change(parameters[self.parameter_layout[x.name]], task)
                for x in self.perturbations
                if x.stage is Stage.DISTURBANCE
            ),
            0.0,
        )
        return {"substep_count": self.task_class.substep_count.func(task)}

    def _broadcast(self, method: str, values: Numbers, size: int, reference: Number) -> Numbers:
        """Kernels have no bounds checks, and a formula may return a constant for all lanes."""
        if len(values) != size:
            name = self.task_class.__name__
            raise ValueError(
                f"the list from {name}.{method} needs {size} entries, not {len(values)}"
            )
        return [broadcast_like(value, reference) for value in values]

    def normalize_action(self, action: Number) -> Number:
        return normalize_action(action, self.is_discrete)

    def _observe_task(self, task: Any, env_state: list[Number]) -> Numbers:
        values = task.get_observation(env_state[: self.task_state_size])
        return self._broadcast("get_observation", values, self.observation_size, env_state[0])

    def _step_task(
        self, task: Any, env_state: Numbers, action: Number
    ) -> tuple[Any, Callable[[], Number], Numbers]:
        """Return the task's step, a function for its force, and the env state's later entries."""
        step = task.step_state(env_state[: self.task_state_size], action)
        return step, functools.partial(task.get_force, action), []

    def sample_initial_state(self, parameters: Numbers, key: Number) -> Numbers:
        state = _fill_caches(self.bind_parameters(parameters)).sample_initial_state(key)
        return self._broadcast("sample_initial_state", state, self.task_state_size, key)

    def get_observation(self, parameters: Numbers, env_state: Numbers) -> Numbers:
        task = _fill_caches(self.bind_episode(parameters, env_state))
        values = self._observe_task(task, list(env_state))
        clipped = [clip(x, -task.observation_bound, task.observation_bound) for x in values]
        is_float32 = parameters[self.parameter_layout.get_offset("_is_float32")] > 0
        return branch_if_any(is_float32, lambda: map(round_to_float32, clipped), clipped)

    def step_state(
        self, parameters: Numbers, env_state: Numbers, action: Number
    ) -> tuple[Numbers, Number, Number, Number]:
        """Return the next env state, the reward, whether the episode terminates, and the force."""
        task = _fill_caches(self.bind_episode(parameters, env_state))
        action = self.normalize_action(action)
        (state, reward, terminated), get_force, extension = self._step_task(task, env_state, action)
        state = self._broadcast("step_state", state, self.task_state_size, action)
        if self.reward_operations:
            constants = parameters[self.parameter_layout["_reward_constants"]]
            inputs = [*state[: self.named_state_size], action]
            reward = run_operations(self.reward_operations, constants, inputs)
        return (
            [*state, *(broadcast_like(x, action) for x in extension)],
            broadcast_like(reward, action),
            broadcast_like(validate_condition("terminated", terminated), action) != 0,
            broadcast_like(get_force(), action),
        )

    def compute_fingerprint(self) -> str:
        task_only = Dynamics(*self.get_fields()[:6])
        if self.formula_digest and self.formula_digest != task_only.compute_formula_digest():
            raise ValueError(
                f"the formulas of {self.task_class.__name__} trace differently than before. After "
                "an edit, make the env again. For random numbers use gx.math.uniform, not np.random"
            )
        return repr(self)

    def trace_formula(self, function: Callable[..., Numbers], input_count: int) -> Trace:
        """Trace `function(task, state, *inputs)`. The task's parameters and state come first."""
        size, state_size = self.task_parameter_count, self.task_state_size

        def call_function(*inputs: Number) -> Numbers:
            task, state = self.bind_parameters(inputs), list(inputs[size : size + state_size])
            return function(task, state, *inputs[size + state_size :])

        count = size + state_size + input_count
        with explain_tracing_errors():
            return trace_without_state(
                self.task_class, lambda: trace_function(call_function, count, True, is_task=True)
            )

    def compute_formula_digest(self) -> str:
        """Return a hash of all that the task computes, which shows an edit wherever it was made."""

        def list_outputs(task: Any, state: Numbers, action: Any, key: Any, total: Any) -> Numbers:
            next_state, reward, terminated = task.step_state(list(state), action)
            size, is_terminated = len(state), validate_condition("terminated", terminated)
            outputs = [
                *task.sample_initial_state(float_to_bits(key)),
                *task.get_observation(list(state)),
                *self._broadcast("step_state", next_state, size, action),
                *(reward, is_terminated, task.transmit_force(state, task.get_force(action))),
                validate_condition("is_success", task.is_success(state, total, action != 0)),
                *(task.observation_bound, task.step_seconds),
                *(task.get_final_info(state).values() if task.metrics else ()),
            ]
            # These need not be formulas, unless a keyword or another formula needs them so.
            for get_values in (
                task.get_observation_scale,
                lambda: [task.max_steps],
                lambda: [self.task_class.substep_count.func(task)] if self.derived_names else [],
            ):
                with contextlib.suppress(TypeError, ValueError):
                    outputs += get_values()
            return outputs

        return self.trace_formula(list_outputs, 3).compute_digest()


def create_dynamics(
    task: Task,
    *,
    is_editable: bool,
    is_discrete: bool,
    task_state_size: int,
    observation_size: int,
    reward_operations: Operations,
) -> Dynamics:
    constants, sizes = [], []
    for name in (
        field.name for field in dataclasses.fields(task) if "unread" not in field.metadata
    ):
        value = getattr(task, name)
        if isinstance(value[0] if value and isinstance(value, tuple) else value, float):
            sizes.append((name, len(value) if isinstance(value, tuple) else 0))
        else:
            constants.append((name, value))
    sizes += [("substep_count", 0)] * isinstance(
        type(task).substep_count, functools.cached_property
    )
    fields: Any = (
        type(task),
        (*constants,),
        (*sizes,),
        is_discrete,
        task_state_size,
        observation_size,
    )
    digest = Dynamics(*fields).compute_formula_digest() if is_editable else ""
    return intern_dynamics(Dynamics, *fields, digest, reward_operations, (), ())


@functools.cache
def intern_dynamics(dynamics_class: Any, *fields: Any) -> Any:
    """Equal dynamics are one object, so that looking up a kernel hashes only an address."""
    return dynamics_class(*fields)
