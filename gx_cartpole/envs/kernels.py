"""The compiled steps of the single and the vector env."""

import functools
from collections.abc import Callable
from typing import Any

import numba
import numpy as np

from ..compiler.ir import Memory, Value, Values, interleave_lanes
from ..compiler.jit import (
    get_entry_point,
    get_register_lanes,
    kernel,
    make_input_type,
    make_output_type,
)
from ..compiler.layouts import Layout
from ..compiler.lowering import Width, intrinsic, load, store
from ..math import float_to_bits
from ..tasks.dynamics import Dynamics
from ..tasks.kernels import (
    get_observation,
    load_env_state,
    load_parameters,
    sample_initial_state,
    step_state,
)
from ..utils.validation import IntArray

PADDING = 16  # a multiple of every lane count
NO_STATES, NO_KEYS = np.empty((0, 0)), np.empty(0, np.uint64)
_SCALAR, _interleave_lanes = Width(1), intrinsic(interleave_lanes)
_FLOATS, _INTEGERS = make_input_type(float), make_input_type(np.int64)
_TABLE = make_input_type(float, 2)


def _list_offsets(dynamics: Dynamics, column: Value, stride: Value, column_masks: Memory) -> Values:
    """Return the offsets of an env state's entries in a vector env's snapshots.

    A mask is −1, or 0 for a row that is the same in all envs. That row is then used only at its
    first columns, which stay in the cache.
    """
    rows, mutable_size = range(dynamics.env_state_size), dynamics.mutable_state_size
    masks = (-1 if i < mutable_size else float_to_bits(column_masks.load(i)) for i in rows)
    return [row * stride + (column & mask) for row, mask in zip(rows, masks, strict=True)]


@intrinsic
def _load_columns(
    dynamics: Dynamics, width: Width, memory: Memory, column: Value, stride: Value, masks: Memory
) -> Values:
    return [memory.load(x, width.lanes) for x in _list_offsets(dynamics, column, stride, masks)]


@intrinsic
def _store_column(
    dynamics: Dynamics, memory: Memory, column: Value, stride: Value, masks: Memory, values: Values
) -> None:
    for offset, value in zip(_list_offsets(dynamics, column, stride, masks), values, strict=True):
        memory.store(offset, value)


@intrinsic
def convert_discrete_action(choice: Any) -> Any:
    """0 is left, and 1 is right."""
    return 2.0 * choice - 1.0


@functools.cache
def get_full_masks(dynamics: Dynamics) -> IntArray:
    return np.full(dynamics.env_state_size, -1)


@functools.cache
def get_single_env_layout(dynamics: Dynamics) -> Layout:
    """One buffer holds everything, since each kernel argument costs a tenth of a step."""
    return Layout(
        parameters=dynamics.parameter_layout.size,
        snapshot=dynamics.snapshot_layout.size,
        observation=dynamics.observation_size,
    )


@functools.cache
def compile_single_step(dynamics: Dynamics) -> Callable[..., tuple[float, bool]]:
    offset = get_single_env_layout(dynamics).get_offset("snapshot")

    @kernel(make_output_type(float), numba.float64, optimizes_loops=False)
    def step_env(buffer: Any, action: float) -> tuple[float, bool]:
        parameters = load_parameters(dynamics, buffer, 0)
        env_state = load_env_state(dynamics, _SCALAR, buffer, offset, 1)
        env_state, reward, terminated, force = step_state(dynamics, parameters, env_state, action)
        observation = get_observation(dynamics, parameters, env_state)
        store(buffer, offset, 1, (*env_state, force, *observation))
        return reward, terminated != 0

    return get_entry_point(step_env)


@functools.cache
def compile_reset(dynamics: Dynamics) -> Callable[..., None]:
    @kernel(
        *(_TABLE, _INTEGERS, _INTEGERS, _INTEGERS, _TABLE),
        *(make_output_type(float, 2), make_output_type(float, 2)),
        optimizes_loops=False,
    )
    def reset_envs(
        parameter_table: Any,
        masks: Any,
        envs: Any,
        keys: Any,
        states: Any,
        snapshots: Any,
        observations: Any,
    ) -> None:
        """Sample env states from `keys`, then assign `states`; either may be empty.

        `envs` indexes the columns of `snapshots`, and the rows of `parameter_table` unless it has
        only one.
        """
        stride, row_size = snapshots.shape[1], parameter_table.shape[1] * (len(parameter_table) > 1)
        parameters = load_parameters(dynamics, parameter_table, 0)
        for i in range(len(envs)):
            env = envs[i]
            if row_size:
                parameters = load_parameters(dynamics, parameter_table, env * row_size)
            if len(keys):
                initial_state = sample_initial_state(dynamics, parameters, keys[i])
                _store_column(dynamics, snapshots, env, stride, masks, initial_state)
                snapshots[-1, env] = 0.0
            for row in range(states.shape[1]):
                snapshots[row, env] = states[i, row]
            env_state = _load_columns(dynamics, _SCALAR, snapshots, env, stride, masks)
            observation = get_observation(dynamics, parameters, env_state)
            store(observations, env * observations.shape[1], 1, observation)

    return reset_envs


@functools.cache
def compile_vector_step(dynamics: Dynamics, is_discrete: bool) -> Callable[..., int]:
    lanes = 2 * get_register_lanes()
    width, flags = Width(lanes), make_output_type(bool)
    mutable_size = dynamics.mutable_state_size
    force_row = dynamics.snapshot_layout.get_offset("force")

    @kernel(
        *(
            _FLOATS,
            _INTEGERS,
            make_output_type(float, 2),
            _FLOATS,
            make_output_type(np.int64),
            flags,
        ),
        *(numba.int64, make_output_type(float, 2), make_output_type(float), flags, flags),
    )
    def step_envs(
        parameter_buffer: Any,
        masks: Any,
        snapshots: Any,
        actions: Any,
        step_counts: Any,
        has_ended: Any,
        step_limit: int,
        observations: Any,
        rewards: Any,
        terminated: Any,
        truncated: Any,
    ) -> int:
        """Return how many envs end now or, with nothing changed, −1 − an invalid action's index.

        Envs that had ended get neither reward nor flags. `step_counts` and `has_ended` have an
        entry per env; the other arrays are padded to a multiple of PADDING.
        """
        env_count, stride, invalid_index = len(step_counts), snapshots.shape[1], -1
        for env in range(env_count):
            action = actions[env]
            is_invalid = (action != 0) & (action != 1) if is_discrete else action != action
            invalid_index = max(invalid_index, env if is_invalid & ~has_ended[env] else -1)
        if invalid_index >= 0:
            return -1 - invalid_index
        parameters, ended_count = load_parameters(dynamics, parameter_buffer, 0), 0
        for first in range(0, env_count, lanes):
            lane_actions = load(width, actions, first)
            if is_discrete:
                lane_actions = convert_discrete_action(lane_actions)
            env_state = _load_columns(dynamics, width, snapshots, first, stride, masks)
            env_state, reward, terminated_mask, force = step_state(
                dynamics, parameters, env_state, lane_actions
            )
            store(snapshots, first, stride, env_state[:mutable_size])
            store(snapshots, first + force_row * stride, 0, (force,))
            observation = get_observation(dynamics, parameters, env_state)
            store(observations, first * len(observation), 0, (_interleave_lanes(observation),))
            store(rewards, first, 0, (reward,))
            for lane in range(lanes):
                terminated[np.uint64(first + lane)] = terminated_mask >> lane & 1
        for env in range(env_count):
            is_active = ~has_ended[env]
            step_counts[env] = step_count = (step_counts[env] + 1) * is_active
            rewards[env] = rewards[env] if is_active else 0.0
            terminated[env] = is_terminated = terminated[env] & is_active
            truncated[env] = is_truncated = step_count >= step_limit
            has_ended[env] = is_terminated | is_truncated
            ended_count += is_terminated | is_truncated
        return ended_count

    return step_envs
