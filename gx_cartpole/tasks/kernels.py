"""A task's formulas as intrinsics, which Numba kernels can call."""

import functools
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from ..compiler.ir import Memory, Value, Values
from ..compiler.jit import kernel, make_input_type, make_output_type
from ..compiler.lowering import Width, intrinsic, store
from ..utils.validation import FloatArray
from .compiled import CompiledTask
from .dynamics import Dynamics


@intrinsic
def load_parameters(dynamics: Dynamics, memory: Memory, offset: Value) -> Values:
    return [memory.load(offset + i) for i in range(dynamics.parameter_layout.size)]


@intrinsic
def load_env_state(
    dynamics: Dynamics, width: Width, memory: Memory, offset: Value, stride: Value
) -> Values:
    return [memory.load(offset + i * stride, width.lanes) for i in range(dynamics.env_state_size)]


@intrinsic
def step_state(
    dynamics: Dynamics, parameters: Values, env_state: Values, action: Value
) -> tuple[Values, Value, Value, Value]:
    """Return the next env state, the reward, a bit mask of the terminated lanes, and the force."""
    next_state, reward, terminated, force = dynamics.step_state(parameters, env_state, action)
    return next_state, reward, terminated.pack_bits(), force


@intrinsic
def sample_initial_state(dynamics: Dynamics, parameters: Values, key: Value) -> Values:
    return dynamics.sample_initial_state(parameters, key)


get_observation = intrinsic(Dynamics.get_observation)


@functools.cache
def _compile_state_sampler(dynamics: Dynamics) -> Callable[..., None]:
    @kernel(
        *(make_input_type(float, 2), make_input_type(np.int64), make_output_type(float, 2)),
        optimizes_loops=False,
    )
    def sample_states(table: Any, keys: Any, env_states: Any) -> None:
        for row in range(len(table)):
            parameters = load_parameters(dynamics, table, row * table.shape[1])
            for i in range(len(keys)):
                env_state = sample_initial_state(dynamics, parameters, keys[i])
                store(env_states, (row * len(keys) + i) * env_states.shape[1], 1, env_state)

    return sample_states


def sample_initial_states(
    task: CompiledTask, keys: np.ndarray, table: FloatArray | None = None
) -> FloatArray:
    """Return an initial env state for each uint64 key, and each row of parameters in `table`."""
    table = task.parameters[None] if table is None else table
    env_states = np.empty((len(table) * len(keys), task.dynamics.env_state_size))
    _compile_state_sampler(task.dynamics)(table, keys.view(np.int64), env_states)
    return env_states


def draw_keys(generator: np.random.Generator, count: int) -> np.ndarray:
    """Draw episode keys. Many at once are the same as one by one."""
    return generator.bit_generator.random_raw(count)


@functools.lru_cache(maxsize=4096)
def _draw_seeded_key(seed: int) -> np.uint64:
    return draw_keys(np.random.default_rng(seed), 1)[0]


def draw_seeded_keys(seeds: Iterable[int]) -> np.ndarray:
    """Return the episode key of each `env.reset(seed=seed)`."""
    return np.fromiter(map(_draw_seeded_key, seeds), np.uint64)


@functools.cache
def get_first_keys(count: int) -> np.ndarray:
    """Return the episode keys of the seeds in `range(count)`."""
    return draw_seeded_keys(range(count))


def get_seeded_state(task: CompiledTask, seed: int) -> FloatArray:
    """Return the env state, as one row, in which `env.reset(seed=seed)` starts."""
    if not task.is_random:
        return _get_fixed_state(task, task.dynamics)
    return sample_initial_states(task, draw_seeded_keys([seed]))


@functools.lru_cache(maxsize=64)
def _get_fixed_state(task: CompiledTask, dynamics: Dynamics) -> FloatArray:
    """`dynamics` is part of the cache key, since tasks compare equal across an edit."""
    return sample_initial_states(task, np.zeros(1, np.uint64))
