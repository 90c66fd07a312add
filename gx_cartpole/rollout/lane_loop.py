"""The loop that assigns episodes to SIMD lanes, and refills a lane when its episode ends.

It is compiled once. What depends on the task, the policy or the width is in `lane_steps`.
"""

import functools
from collections.abc import Callable
from typing import Any

import numba
import numpy as np

from ..compiler.jit import (
    find_aligned_index,
    inline_function,
    kernel,
    make_input_type,
    make_output_type,
)
from ..compiler.lowering import call_address
from .lane_steps import MASK_BITS

# The columns of an episode's status. STEP_COUNT includes a terminating step.
STATUS_COLUMNS = POLICY_INDEX, STEP_COUNT, STEP_LIMIT, TERMINATED = range(4)
_OUTCOME_SIZE = 3  # A record ends with the action, the reward and the force.


@inline_function
def _is_active(status: Any, episode: int, pause_step: int) -> bool:
    limit = min(status[episode, STEP_LIMIT], pause_step)
    return status[episode, TERMINATED] == 0 and status[episode, STEP_COUNT] < limit


@functools.cache
def compile_lane_loop() -> Callable[..., int]:
    floats, integers = make_input_type(float), make_input_type(np.int64)

    @kernel(
        *(numba.int64, numba.int64, floats),
        *(integers, integers, integers, make_input_type(float, 2), numba.float64),
        *(make_output_type(float, 2), make_output_type(np.int64, 2)),
        *(make_output_type(float, 3), make_output_type(float), *[numba.int64] * 7),
        nogil=True,
    )
    def run_lanes(
        steps_address: int,
        lanes: int,
        parameters: Any,
        code: Any,
        weight_offsets: Any,
        weight_indices: Any,
        weights: Any,
        bias_input: float,
        episode_states: Any,
        status: Any,
        records: Any,
        workspace: Any,
        memory_size: int,
        bias_index: int,
        episode_size: int,
        pause_step: int,
        max_iterations: int,
        min_active_lanes: int,
        first_recorded_step: int,
    ) -> int:
        """Advance the active episodes until a limit is reached, and return how many remain.

        `workspace` must be zeroed. Unless `records` is empty, it gets a row of `record_layout`
        per episode and step, then the last state, and then NaN.
        """
        memory = workspace[find_aligned_index(workspace) :]
        lane_states = memory[memory_size * lanes :]
        lane_records = lane_states[episode_size * lanes :]
        record_size, is_recording = records.shape[2], len(records) > 0
        counters = lane_records[record_size * lanes :].view(np.int64)
        lane_episodes, start_iterations, stop_iterations = (
            counters,
            counters[lanes:],
            counters[2 * lanes :],
        )
        arrays = parameters, code, memory, lane_states, lane_records
        for lane in range(lanes):
            memory[bias_index * lanes + lane] = bias_input
        iteration = next_episode = active_mask = active_count = 0
        is_done = False
        while not is_done:
            stop_iteration = iteration + 1 if is_recording else max_iterations
            for lane in range(lanes):
                while not active_mask >> lane & 1 and next_episode < len(status):
                    if _is_active(status, next_episode, pause_step):
                        lane_episodes[lane] = next_episode
                        start = start_iterations[lane] = (
                            iteration - status[next_episode, STEP_COUNT]
                        )
                        limit = min(status[next_episode, STEP_LIMIT], pause_step)
                        stop_iterations[lane] = start + limit
                        policy_index = status[next_episode, POLICY_INDEX]
                        for i in range(len(weight_offsets)):
                            weight = weights[policy_index, np.uint64(weight_indices[i])]
                            memory[np.uint64(weight_offsets[i] * lanes + lane)] = weight
                        for i in range(episode_states.shape[1]):
                            row = i + (
                                memory_size if i < episode_size else bias_index + 1 - episode_size
                            )
                            memory[np.uint64(row * lanes + lane)] = episode_states[next_episode, i]
                        active_mask, active_count = active_mask | 1 << lane, active_count + 1
                    next_episode += 1
                if active_mask >> lane & 1:
                    stop_iteration = min(stop_iteration, stop_iterations[lane])
                else:
                    # NaN keeps an idle lane from taking every lane into the rare branches.
                    for i in range(episode_size):
                        lane_states[i * lanes + lane] = np.nan

            is_done, result = active_count < min_active_lanes, 0
            if not is_done:
                limits = stop_iteration - iteration, active_mask, is_recording
                result = call_address(steps_address, arrays, limits)
                for lane in range(lanes * is_recording):
                    if active_mask >> lane & 1:
                        row = iteration - start_iterations[lane] - first_recorded_step
                        for i in range(record_size):
                            records[lane_episodes[lane], row, i] = lane_records[i * lanes + lane]
                iteration += result >> MASK_BITS
                is_done = iteration >= max_iterations

            for lane in range(lanes):
                has_ended = result >> lane & 1 or iteration >= stop_iterations[lane]
                if (has_ended or is_done) and active_mask >> lane & 1:
                    episode = lane_episodes[lane]
                    status[episode, STEP_COUNT] = step_count = iteration - start_iterations[lane]
                    status[episode, TERMINATED] = result >> lane & 1
                    for i in range(episode_states.shape[1]):
                        row = i + (
                            memory_size if i < episode_size else bias_index + 1 - episode_size
                        )
                        episode_states[episode, i] = memory[np.uint64(row * lanes + lane)]
                    active_mask, active_count = active_mask ^ 1 << lane, active_count - 1
                    if is_recording and has_ended:
                        call_address(steps_address, arrays, (0, 0, is_recording))
                        last_row = step_count - first_recorded_step
                        for row in range(last_row, records.shape[1]):
                            for i in range(record_size):
                                records[episode, row, i] = np.nan
                        for i in range(record_size - _OUTCOME_SIZE):
                            records[episode, last_row, i] = lane_records[i * lanes + lane]
        remaining_count = 0
        for episode in range(len(status)):
            remaining_count += _is_active(status, episode, pause_step)
        return remaining_count

    return run_lanes
