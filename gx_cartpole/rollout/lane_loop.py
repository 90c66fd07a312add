"""The lane loop assigns episodes to SIMD lanes, and refills a lane when its episode ends.

It is compiled once. What depends on the task, the policy or the width is in `lane_steps`.
"""

import functools
from collections.abc import Callable
from typing import Any

import numba
import numpy as np

from ..compiler.control_flow import emit_loop
from ..compiler.ir import Memory, Value
from ..compiler.jit import (
    find_aligned_index,
    get_entry_point,
    inline_function,
    kernel,
    make_input_type,
    make_output_type,
)
from ..compiler.lowering import call_address, intrinsic
from ..math import minimum
from .lane_steps import MASK_BITS

# The columns of an episode's status. STEP_COUNT includes a terminating step.
STATUS_COLUMNS = POLICY_INDEX, STEP_COUNT, STEP_LIMIT, TERMINATED = range(4)
# The columns of a lane's status. Its episode has step 0 in iteration _START.
LANE_COLUMNS = _EPISODE, _START, _STOP = range(3)
RECORDED_STEPS_PER_CALL = 32
_OUTCOME_SIZE = 3  # A record ends with the action, the reward and the force.

_minimum = intrinsic(minimum)

type Strided = tuple[Memory, Value, Value]  # an array, an offset and a stride


@inline_function
def _is_active(status: Any, episode: int, pause_step: int) -> bool:
    step_count = status[episode, STEP_COUNT]
    is_below_limits = (step_count < status[episode, STEP_LIMIT]) & (step_count < pause_step)
    return is_below_limits & (status[episode, TERMINATED] == 0)


# These are intrinsics, since Numba compiles its own loops and indexing much more slowly.
@intrinsic
def _copy_entries(count: Value, source: Strided, target: Strided) -> None:
    with emit_loop(count) as (i, _):
        target[0].store(target[1] + i * target[2], source[0].load(source[1] + i * source[2]))


@intrinsic
def _fill_entries(count: Value, value: Value, target: Strided) -> None:
    with emit_loop(count) as (i, _):
        target[0].store(target[1] + i * target[2], value)


@functools.cache
def compile_lane_loop() -> Callable[..., int]:
    floats, integers = make_input_type(float), make_input_type(np.int64)
    outputs = [make_output_type(*x) for x in ((float, 2), (np.int64, 2), (float, 3), (float, 1))]

    @kernel(
        *(numba.int64, numba.int64, floats),
        *(integers, integers, integers, numba.float64),
        *(*outputs, make_output_type(np.int64, 2), *[numba.int64] * 4),
        *(make_input_type(float, 2), *[numba.int64] * 3),
        nogil=True,
        optimizes_loops=False,
    )
    def run_lanes(
        steps_address: int,
        lanes: int,
        parameters: Any,
        code: Any,
        weight_offsets: Any,
        weight_indices: Any,
        bias_input: float,
        episode_states: Any,
        status: Any,
        records: Any,
        workspace: Any,
        lane_status: Any,
        memory_size: int,
        bias_index: int,
        episode_size: int,
        first_recorded_step: int,
        weights: Any,
        pause_step: int,
        max_iterations: int,
        min_active_lanes: int,
    ) -> int:
        """Advance the active episodes until a limit is reached, and return how many remain.

        `workspace` must be zeroed before its first use. It holds the policy's memory, the episode's
        state and the latest records, each with its lanes contiguous. Unless `records` is empty, it
        gets a row of `record_layout` per episode and step, then the last state, and then NaN.
        """
        memory = workspace[find_aligned_index(workspace) :]
        state_offset, recurrent_offset = memory_size * lanes, (bias_index + 1) * lanes
        record_offset = state_offset + episode_size * lanes
        _, row_count, record_size = records.shape
        row_size, is_recording = episode_states.shape[1], len(records) > 0
        arrays = parameters, code, memory, memory[state_offset:], memory[record_offset:]
        _fill_entries(lanes, bias_input, (memory, bias_index * lanes, 1))
        iteration = next_episode = active_mask = active_count = result = 0
        is_done = False
        while True:
            stop_iteration = iteration + RECORDED_STEPS_PER_CALL if is_recording else max_iterations
            for lane in range(lanes):
                lane_state = memory, state_offset + lane, lanes
                lane_recurrent_state = memory, recurrent_offset + lane, lanes
                has_ended = (result >> lane & 1) | (iteration >= lane_status[lane, _STOP])
                if (has_ended | is_done) & (active_mask >> lane):
                    episode = lane_status[lane, _EPISODE]
                    status[episode, STEP_COUNT] = step_count = iteration - lane_status[lane, _START]
                    status[episode, TERMINATED] = result >> lane & 1
                    first = episode * row_size
                    _copy_entries(episode_size, lane_state, (episode_states, first, 1))
                    recurrent_state = episode_states, first + episode_size, 1
                    _copy_entries(row_size - episode_size, lane_recurrent_state, recurrent_state)
                    active_mask, active_count = active_mask ^ 1 << lane, active_count - 1
                    if is_recording & has_ended:
                        call_address(steps_address, arrays, (0, 0, is_recording))
                        row = step_count - first_recorded_step
                        rest = records, (episode * row_count + row) * record_size, 1
                        _fill_entries((row_count - row) * record_size, np.nan, rest)
                        lane_record = memory, record_offset + lane, lanes
                        _copy_entries(record_size - _OUTCOME_SIZE, lane_record, rest)
                while not (active_mask >> lane & 1 or is_done) and next_episode < len(status):
                    if _is_active(status, next_episode, pause_step):
                        start = iteration - status[next_episode, STEP_COUNT]
                        limit = _minimum(status[next_episode, STEP_LIMIT], pause_step)
                        lane_status[lane, _EPISODE] = next_episode
                        lane_status[lane, _START], lane_status[lane, _STOP] = start, start + limit
                        policy_index = status[next_episode, POLICY_INDEX]
                        for i in range(len(weight_offsets)):
                            weight = weights[policy_index, np.uint64(weight_indices[i])]
                            memory[np.uint64(weight_offsets[i] * lanes + lane)] = weight
                        first = next_episode * row_size
                        _copy_entries(episode_size, (episode_states, first, 1), lane_state)
                        recurrent_state = episode_states, first + episode_size, 1
                        _copy_entries(
                            row_size - episode_size, recurrent_state, lane_recurrent_state
                        )
                        active_mask, active_count = active_mask | 1 << lane, active_count + 1
                    next_episode += 1
                if active_mask >> lane & 1:
                    stop_iteration = _minimum(stop_iteration, lane_status[lane, _STOP])
                else:
                    # NaN keeps an idle lane from taking every lane into the rare branches.
                    _fill_entries(episode_size, np.nan, lane_state)
            if is_done:
                break
            if active_count < min_active_lanes:  # One more pass stores the remaining episodes.
                is_done, result = True, 0
                continue
            limits = stop_iteration - iteration, active_mask, is_recording
            result = call_address(steps_address, arrays, limits)
            for lane in range(lanes * is_recording):
                if active_mask >> lane & 1:
                    row = iteration - lane_status[lane, _START] - first_recorded_step
                    rows = records, (lane_status[lane, _EPISODE] * row_count + row) * record_size, 1
                    size = (result >> MASK_BITS) * record_size
                    _copy_entries(size, (memory, record_offset + lane, lanes), rows)
            iteration += result >> MASK_BITS
            is_done = iteration >= max_iterations
        remaining_count = 0
        for episode in range(len(status)):
            remaining_count += _is_active(status, episode, pause_step)
        return remaining_count

    return get_entry_point(run_lanes)
