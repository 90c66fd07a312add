"""Dynamics with parameters per episode, noise and an action delay, for any task."""

import functools
import itertools
import zlib
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..compiler.layouts import Layout
from ..math import (
    Number,
    Numbers,
    branch_if_any,
    float_from_bits,
    float_to_bits,
    fma,
    normal,
    to_integer,
    where,
)
from ..utils.validation import FloatArray
from .distributions import Sampler
from .dynamics import Dynamics

# Counters of an episode's key, far above those that a task's own formulas use.
_FIRST_PARAMETER_COUNTER, _FIRST_NOISE_COUNTER = 2**61, 2**62


@dataclass(frozen=True, eq=False)
class PerturbedDynamics(Dynamics):
    """The env state also holds the task's parameters, so each lane may have another plant.

    Which keywords are random, and how much noise there is, is data: neither compiles a kernel.
    """

    delay_capacity: int = 0  # the largest `action_delay`

    @functools.cached_property
    def state_layout(self) -> Layout:
        return Layout(
            task_state=self.task_state_size,
            step_index=1,
            past_actions=self.delay_capacity,  # the latest first
            key=1,
            parameters=self.parameter_layout.get_offset("_is_float32"),
        )

    @property
    def mutable_state_size(self) -> int:
        return self.state_layout.get_offset("key")

    @functools.cached_property
    def sampled_entries(self) -> list[tuple[str, int]]:
        sizes, names = dict(self.parameter_sizes), self.task_class.get_randomizable_keywords()
        return [(name, index) for name in names for index in range(sizes[name] or 1)]

    @functools.cached_property
    def parameter_indices(self) -> dict[str, int | slice]:
        """Into the env state: an index for one number, and a slice for several."""
        first, indices = self.state_layout.get_offset("parameters"), {}
        for name, size in self.parameter_sizes:
            start = first + self.parameter_layout.get_offset(name)
            indices[name] = slice(start, start + size) if size > 1 else start
        return indices  # type: ignore[return-value]

    def bind_episode(self, parameters: Numbers, env_state: Numbers) -> Any:
        layout = self.state_layout
        task = self.bind_parameters(env_state[layout["parameters"]])
        (key,), (step_index,) = env_state[layout["key"]], env_state[layout["step_index"]]

        def add_noise(value: Number, std: Number, draw_index: int) -> Number:
            def compute_noisy() -> list[Number]:
                counter = to_integer(step_index) * (self.observation_size + 1)
                noise = normal(float_to_bits(key), counter + (_FIRST_NOISE_COUNTER + draw_index))
                return [where(std > 0, fma(std, noise, value), value)]

            return branch_if_any(std > 0, compute_noisy, [value], is_likely=True)[0]

        vars(task)["add_noise"] = add_noise
        return task

    def sample_initial_state(self, parameters: Numbers, key: Number) -> Numbers:
        layout = self.parameter_layout
        values = list(parameters[: layout.get_offset("_is_float32")])
        rows = itertools.batched(parameters[layout["_samplers"]], len(Sampler._fields), strict=True)
        for (name, index), row in zip(self.sampled_entries, rows, strict=True):
            # By name, so that a draw does not depend on the task's other keywords.
            counter = _FIRST_PARAMETER_COUNTER + zlib.crc32(f"{name} {index}".encode())
            values[layout.get_offset(name) + index] = Sampler(*row).draw_value(key, counter)
        for name, value in self.bind_parameters(values).derive_parameters().items():
            values[layout.get_offset(name)] = value
        env_state = [*super().sample_initial_state(values, key), *[0.0] * (1 + self.delay_capacity)]
        env_state += [float_from_bits(key), *values]
        return self._broadcast("sample_initial_state", env_state, self.env_state_size, key)

    def _delay_action(self, task: Any, env_state: Numbers, action: Number) -> Number:
        for age, past_action in enumerate(env_state[self.state_layout["past_actions"]], 1):
            action = where(task.action_delay == age, past_action, action)
        return action

    def _advance_extension(self, env_state: Numbers, action: Number) -> Numbers:
        layout = self.state_layout
        past_actions = [action, *env_state[layout["past_actions"]]][:-1]
        step_index = env_state[layout.get_offset("step_index")] + 1.0
        return [step_index, *past_actions, *env_state[self.mutable_state_size :]]

    @property
    def sampler_size(self) -> int:
        return len(self.sampled_entries) * len(Sampler._fields)


def extract_episodes(
    source: Dynamics, target: Dynamics, env_states: FloatArray, uses_key: np.ndarray
) -> tuple[FloatArray, np.ndarray]:
    """What episodes keep when a keyword is assigned: their first entries, and their keys.

    An episode for which `uses_key` is false has key 0.
    """
    states = env_states[:, : min(source.mutable_state_size, target.mutable_state_size)].copy()
    if not isinstance(source, PerturbedDynamics):
        return states, np.zeros(len(states), np.uint64)
    # Clear what an episode would not have recorded without the other episodes in its lanes.
    layout, delays = source.state_layout, env_states[:, source.parameter_indices["action_delay"]]
    states[:, layout["step_index"]] *= uses_key[:, None]
    past_actions = states[:, layout["past_actions"]]
    past_actions[np.arange(past_actions.shape[1]) >= delays[:, None]] = 0.0
    return states, env_states[:, layout.get_offset("key")].view(np.uint64) * uses_key
