"""A task's `Dynamics` on JAX arrays, with its parameters by name."""

import copy
import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ..math import Numbers
from ..perturbations.distributions import Sampler
from ..tasks.compiled import CompiledTask
from ..tasks.dynamics import Dynamics
from ..tasks.perturbed import PerturbedDynamics
from . import backend
from .values import FloatBits, Integer, Value, get_array, materialize
from .words import Uint64Pair, get_float_type

# A traced `start_spread` would make each reset draw a start, so one of zero stays a constant.
_STATIC_IF_ZERO = "start_spread"

type Entries = list[Any]  # an array for a number, and `Uint64Pair` for a key


def _wrap_number(value: Any) -> Value:
    bound = value if isinstance(value, int | float) else None
    return Value(jnp.asarray(value, get_float_type()), bound)


def _split_parameter(name: str, value: Any, size: int) -> list[Any]:
    is_sequence = isinstance(value, list | tuple) and not isinstance(value, Sampler)
    entries = list(value) if is_sequence or (size and getattr(value, "ndim", 0)) else [value]
    is_valid = all(isinstance(x, Sampler) or not jnp.ndim(x) for x in entries)
    if not (is_valid and len(entries) == (size or 1)):
        raise ValueError(f"params.{name} must be {size or 1} number(s); use jax.vmap for a batch")
    return entries


def _determines_horizon(task: CompiledTask, name: str) -> bool:
    """Return whether `max_steps` is symbolic when the field `name` is."""
    if isinstance(type(task.definition).max_steps, int) or name not in task.parameter_values:
        return False
    definition = copy.copy(task.definition)
    vars(definition)[name] = jax.tree.map(_wrap_number, task.parameter_values[name])
    return isinstance(definition.max_steps, Value)


def get_parameters(task: CompiledTask) -> dict[str, Any]:
    """Return the keywords that can be traced. A distribution is its `Sampler`.

    The horizon must be a constant, so the keywords that determine it are omitted.
    """
    values = task.parameter_values | {
        x.name: x.get_parameters(task.keywords[x.name]) for x in task.perturbations if x.is_traced
    }
    parameters, samplers = {}, task.randomization.samplers
    for name, value in values.items():
        is_static = (name == _STATIC_IF_ZERO and not np.any(value)) or name not in task.keywords
        if not (is_static or _determines_horizon(task, name)):
            numbers = enumerate(value if isinstance(value, tuple) else [value])
            entries = tuple(samplers.get((name, i), x) for i, x in numbers)
            parameters[name] = entries if len(entries) > 1 else entries[0]
    return parameters


@dataclass(frozen=True)
class JaxDynamics:
    """A trace is specialized for this. Its `Entries` are the env state without fixed parameters."""

    dynamics: Dynamics
    constants: tuple[float, ...]  # the parameter vector, with zeros where `params` has the value
    random_entries: tuple[tuple[str, int], ...]
    constant_samplers: tuple[tuple[tuple[str, int], Sampler], ...]  # those that `params` lacks
    max_substeps: int

    @classmethod
    def create(cls, task: CompiledTask, max_substeps: int) -> JaxDynamics:
        layout, constants = task.dynamics.parameter_layout, task.parameters.copy()
        traced = get_parameters(task)
        for name in [*traced, *task.dynamics.derived_names, "_samplers"]:
            constants[layout[name]] = 0.0
        samplers = task.randomization.samplers
        untraced = tuple((entry, x) for entry, x in samplers.items() if entry[0] not in traced)
        return cls(task.dynamics, tuple(constants.tolist()), (*samplers,), untraced, max_substeps)

    @functools.cached_property
    def _random_offsets(self) -> list[int]:
        layout = self.dynamics.parameter_layout
        return [layout.get_offset(name) + index for name, index in self.random_entries]

    @functools.cached_property
    def _first_parameter_column(self) -> int:
        if isinstance(self.dynamics, PerturbedDynamics):
            return self.dynamics.state_layout.get_offset("parameters")
        return self.dynamics.env_state_size

    @functools.cached_property
    def columns(self) -> list[int]:
        """The indices of the entries in the env state."""
        first = self._first_parameter_column
        return [*range(first), *(first + offset for offset in self._random_offsets)]

    def _bind_parameters(
        self, params: Mapping[str, Any], drawn: Sequence[Value] | None
    ) -> list[Any]:
        """Return the parameter vector. `drawn` has the episode's values of the random entries."""
        dynamics, parameters = self.dynamics, list[Any](self.constants)
        layout = dynamics.parameter_layout
        samplers = {entry: Sampler(*map(_wrap_number, x)) for entry, x in self.constant_samplers}
        for name, size in dynamics.all_parameter_sizes:
            entries = _split_parameter(name, params[name], size) if name in params else ()
            for index, entry in enumerate(entries):
                if isinstance(entry, Sampler):
                    if (name, index) not in self.random_entries:
                        raise ValueError(f"give make_env the distribution of {name}")
                    samplers[name, index] = Sampler(*map(_wrap_number, entry))
                    entry = entry.offset
                parameters[layout.get_offset(name) + index] = _wrap_number(entry)
        if drawn is None:
            rows = (
                samplers.get((name, i)) or Sampler(*[parameters[layout.get_offset(name) + i]] * 3)
                for name, i in dynamics.sampled_entries
            )
            parameters[layout["_samplers"]] = [x for row in rows for x in row]
        for entry, offset, value in zip(
            self.random_entries, self._random_offsets, drawn or (), strict=False
        ):
            parameters[offset] = value if entry in samplers else parameters[offset]
        for name, value in dynamics.derive_parameters(parameters).items():
            parameters[layout.get_offset(name)] = Value(get_array(value), self.max_substeps)
        return parameters

    def _bind_episode(self, params: Mapping[str, Any], entries: Entries) -> tuple[Numbers, Numbers]:
        """Return the parameters and the whole env state."""
        values = [FloatBits(x) if isinstance(x, Uint64Pair) else _wrap_number(x) for x in entries]
        first = self._first_parameter_column
        parameters = self._bind_parameters(params, values[first:])
        return parameters, values[:first] + parameters[: self.dynamics.env_state_size - first]

    def sample_initial_state(self, params: Mapping[str, Any], key: Uint64Pair) -> Entries:
        state = self.dynamics.sample_initial_state(
            self._bind_parameters(params, None), Integer(key)
        )
        values = (state[column] for column in self.columns)
        return [x.words if isinstance(x, FloatBits) else get_array(x) for x in values]

    def get_observation(self, params: Mapping[str, Any], entries: Entries) -> list[jax.Array]:
        observation = self.dynamics.get_observation(*self._bind_episode(params, entries))
        return [get_array(x) for x in observation]

    def step_state(
        self, params: Mapping[str, Any], entries: Entries, action: jax.Array
    ) -> tuple[Entries, jax.Array, jax.Array]:
        """Return the next entries, the reward, and whether the episode terminates."""
        episode = self._bind_episode(params, entries)
        state, reward, terminated, _ = self.dynamics.step_state(*episode, _wrap_number(action))
        updated = [
            backend.float_to_bits(x).words if isinstance(entry, Uint64Pair) else get_array(x)
            for x, entry in zip(state[: self.dynamics.mutable_state_size], entries, strict=False)
        ]
        updated, is_terminated = materialize((updated, terminated.array))
        return updated + entries[len(updated) :], get_array(reward), is_terminated

    def bind_concrete_episode(
        self, params: Mapping[str, Any], entries: Entries
    ) -> tuple[Any, list]:
        """Return the task and its state as plain floats, with zeros in place of keys."""
        parameters, env_state = (
            [0.0 if isinstance(x, FloatBits) else float(get_array(x)) for x in values]
            for values in self._bind_episode(params, entries)
        )
        task = self.dynamics.bind_episode(parameters, env_state)
        return task, env_state[: self.dynamics.task_state_size]

    def get_final_info(self, params: Mapping[str, Any], entries: Entries) -> dict[str, jax.Array]:
        parameters, env_state = self._bind_episode(params, entries)
        task = self.dynamics.bind_episode(parameters, env_state)
        info = task.get_final_info(env_state[: self.dynamics.task_state_size])
        return {k: x.array if isinstance(x, Value) else jnp.asarray(x) for k, x in info.items()}
