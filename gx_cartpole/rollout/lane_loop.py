"""The compiled loop that runs episodes in SIMD lanes, and refills a lane when its episode ends."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numba
import numpy as np

from ..compiler.jit import (
    find_aligned_index,
    inline_function,
    kernel,
    make_input_type,
    make_output_type,
)
from ..compiler.layouts import Layout
from ..compiler.lowering import formula, load, store
from ..policies.forward_pass import KernelFeatures, NetworkWidth, forward_pass
from ..tasks.dynamics import Dynamics
from ..tasks.kernels import get_observation, load_env_state, load_parameters, step_state

# The columns of an episode's status. STEP_COUNT includes a terminating step.
STATUS_COLUMNS = POLICY_INDEX, STEP_COUNT, STEP_LIMIT, TERMINATED = range(4)

_add = formula(lambda a, b: a + b)
_normalize_action = formula(Dynamics.normalize_action)


class LoopLimits(NamedTuple):
    pause_step: int  # An episode pauses once it has this many steps.
    max_iterations: int
    min_active_lanes: int
    first_recorded_step: int


@functools.cache
def get_episode_layout(dynamics: Dynamics) -> Layout:
    """The start of a row of `episode_states`. The policy's recurrent state follows it."""
    return Layout(env_state=dynamics.env_state_size, episode_return=1)


@functools.cache
def get_workspace_layout(dynamics: Dynamics) -> Layout:
    """The start of the loop's workspace, per lane. The policy's memory follows it, aligned."""
    record_size, episode_size = dynamics.record_layout.size, get_episode_layout(dynamics).size
    padding = -(2 + record_size + episode_size) % 8
    return Layout(
        episode_index=1,
        start_iteration=1,
        record=record_size,
        padding=padding,
        episode=episode_size,
    )


@inline_function
def _is_active(status: Any, episode: int, pause_step: int) -> bool:
    limit = min(status[episode, STEP_LIMIT], pause_step)
    return status[episode, TERMINATED] == 0 and status[episode, STEP_COUNT] < limit


@inline_function
def _copy_record(source: Any, lanes: int, lane: int, size: int, target: Any) -> None:
    for i in range(size):
        target[i] = source[i * lanes + lane]


@functools.cache
def compile_lane_loop(
    dynamics: Dynamics,
    lanes: int,
    can_record: bool,
    features: KernelFeatures,
    is_cached_only: bool = False,
) -> Callable[..., int]:
    width, layout = NetworkWidth(lanes, features), get_workspace_layout(dynamics)
    start_offset, record_offset, episode_offset = (
        layout.get_offset(x) * lanes for x in ("start_iteration", "record", "episode")
    )
    memory_offset, episode_size = layout.size * lanes, get_episode_layout(dynamics).size
    return_offset = get_episode_layout(dynamics).get_offset("episode_return") * lanes
    state_size, bias_index = dynamics.named_state_size, dynamics.observation_size
    record_size = dynamics.record_layout.size
    action_column = dynamics.record_layout.get_offset("action")
    floats, integers = make_input_type(float), make_input_type(np.int64)

    @kernel(
        *(floats, integers, integers, integers, make_input_type(float, 2), numba.float64),
        *(make_output_type(float, 2), make_output_type(np.int64, 2)),
        *(
            make_output_type(float),
            make_output_type(float, 3),
            numba.typeof(LoopLimits(0, 0, 0, 0)),
        ),
        nogil=True,
        is_cached_only=is_cached_only,
    )
    def run_lanes(
        parameter_buffer: Any,
        code: Any,
        weight_offsets: Any,
        weight_indices: Any,
        weights: Any,
        bias_input: float,
        episode_states: Any,
        status: Any,
        workspace: Any,
        records: Any,
        limits: LoopLimits,
    ) -> int:
        """Advance the active episodes until a limit is reached, and return how many remain.

        `workspace` must be zeroed. If `can_record`, and `records` is not empty, it gets a row of
        `record_layout` per episode and step, then the last state, and then NaN.
        """
        parameters = load_parameters(dynamics, parameter_buffer, 0)
        pause_step, max_iterations, min_active_lanes, first_recorded_step = limits
        is_recording = can_record and len(records) > 0
        workspace = workspace[find_aligned_index(workspace) :]
        lane_episodes = workspace[:start_offset].view(np.int64)
        start_iterations = workspace[start_offset:record_offset].view(np.int64)
        lane_records = workspace[record_offset:]
        lane_states, memory = workspace[episode_offset:], workspace[memory_offset:]
        for lane in range(lanes):
            memory[bias_index * lanes + lane] = bias_input
        iteration = next_episode = active_mask = active_count = 0
        is_done = False
        while not is_done:
            stop_iteration = max_iterations
            for lane in range(lanes):
                while not active_mask >> lane & 1 and next_episode < len(status):
                    if _is_active(status, next_episode, pause_step):
                        lane_episodes[lane] = next_episode
                        start_iterations[lane] = iteration - status[next_episode, STEP_COUNT]
                        policy_index = status[next_episode, POLICY_INDEX]
                        for i in range(len(weight_offsets)):
                            weight = weights[policy_index, weight_indices[i]]
                            memory[weight_offsets[i] * lanes + lane] = weight
                        for i in range(episode_states.shape[1]):
                            row = i if i < episode_size else i + bias_index + 1
                            lane_states[row * lanes + lane] = episode_states[next_episode, i]
                        active_mask, active_count = active_mask | 1 << lane, active_count + 1
                    next_episode += 1
                if active_mask >> lane & 1:
                    limit = min(status[lane_episodes[lane], STEP_LIMIT], pause_step)
                    stop_iteration = min(stop_iteration, start_iterations[lane] + limit)
                else:
                    # NaN keeps an idle lane from taking every lane into the rare branches.
                    for i in range(episode_size):
                        lane_states[i * lanes + lane] = np.nan

            terminated_mask = 0
            env_state = load_env_state(dynamics, width, lane_states, 0, lanes)
            episode_return = load(width, lane_states, return_offset)
            while (
                active_count >= min_active_lanes
                and iteration < stop_iteration
                and not terminated_mask
            ):
                observation = get_observation(dynamics, parameters, env_state)
                store(memory, 0, lanes, observation)
                if is_recording:
                    store(lane_records, 0, lanes, (*env_state[:state_size], *observation))
                action = forward_pass(width, code, memory)
                env_state, reward, terminated_mask, force = step_state(
                    dynamics, parameters, env_state, action
                )
                episode_return = _add(episode_return, reward)
                terminated_mask &= active_mask
                if is_recording:
                    outcome = _normalize_action(dynamics, action), reward, force
                    store(lane_records, action_column * lanes, lanes, outcome)
                    for lane in range(lanes):
                        if active_mask >> lane & 1:
                            row = iteration - start_iterations[lane] - first_recorded_step
                            target = records[lane_episodes[lane], row]
                            _copy_record(lane_records, lanes, lane, record_size, target)
                iteration += 1
            store(lane_states, 0, lanes, (*env_state, episode_return))
            if is_recording:
                last_observation = get_observation(dynamics, parameters, env_state)
                store(lane_records, 0, lanes, (*env_state[:state_size], *last_observation))

            is_done = active_count < min_active_lanes or iteration >= max_iterations
            for lane in range(lanes):
                if active_mask >> lane & 1:
                    episode = lane_episodes[lane]
                    status[episode, STEP_COUNT] = iteration - start_iterations[lane]
                    status[episode, TERMINATED] = terminated_mask >> lane & 1
                    has_ended = not _is_active(status, episode, pause_step)
                    if is_recording and has_ended:
                        rest = records[episode, status[episode, STEP_COUNT] - first_recorded_step :]
                        rest[:] = np.nan
                        _copy_record(lane_records, lanes, lane, action_column, rest[0])
                    if is_done or has_ended:
                        for i in range(episode_states.shape[1]):
                            row = i if i < episode_size else i + bias_index + 1
                            episode_states[episode, i] = lane_states[row * lanes + lane]
                        active_mask, active_count = active_mask ^ 1 << lane, active_count - 1
        remaining_count = 0
        for episode in range(len(status)):
            remaining_count += _is_active(status, episode, pause_step)
        return remaining_count

    return run_lanes
