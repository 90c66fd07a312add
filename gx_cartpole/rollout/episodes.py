"""An episode batch can be paused, resumed and merged with others."""

import functools
import itertools
import time
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple
lazy from concurrent.futures import ThreadPoolExecutor

import numpy as np

from ..policies.architecture import Architecture
from ..policies.base import Policy
from ..policies.computation import Computation, Runnable
from ..policies.forward_pass import select_width
from ..policies.layered import can_rebuild, rebuild_graphs
from ..tasks.compiled import CompiledTask
from ..utils.validation import FloatArray, IntArray
from .lane_loop import (
    LANE_COLUMNS,
    POLICY_INDEX,
    RECORDED_STEPS_PER_CALL,
    STATUS_COLUMNS,
    STEP_COUNT,
    STEP_LIMIT,
    TERMINATED,
    compile_lane_loop,
)
from .lane_steps import compile_lane_steps, get_episode_layout
from .threads import Workers, count_threads

NO_LIMIT = 2**62
_NO_RECORDS = np.empty((0, 0, 0))

# Limits a kernel call to about 20 ms. Python handles Ctrl-C between calls.
_OPERATIONS_PER_CALL = 300_000_000
# With fewer, a thread's lanes are so empty that it gains little.
_MIN_EPISODES_PER_THREAD = 4
_SHORT_JOB_SECONDS = 0.002
# So few iterations need neither threads nor a measurement of their time.
_FIRST_ITERATIONS = 256


@dataclass
class _CompilationDelay:
    """For this much simulation, the one-lane kernel replaces wider ones that are not cached."""

    remaining_seconds: float = 0.0


# The command sets it, since a short run would not repay their compilation.
compilation_delay = _CompilationDelay()


class _LaneCall(NamedTuple):
    runnable: Runnable
    run_lanes: Callable[..., int]
    max_iterations: int
    kernel_key: Hashable


@dataclass
class EpisodeBatch:
    task: CompiledTask
    network: Architecture
    weights: FloatArray  # a row per policy
    states: FloatArray  # a row per episode: see `get_episode_layout`
    status: IntArray  # a row per episode: see `STATUS_COLUMNS`
    # By episode and step from `first_recorded_step`: see `record_layout` and `start_recording`.
    records: FloatArray = field(default_factory=lambda: _NO_RECORDS)
    first_recorded_step: int = 0
    has_ended: bool = field(default=False, init=False)  # True spares a run, but False may be wrong.
    _calls: dict[int, _LaneCall | None] = field(default_factory=dict, init=False)  # by lane count

    def __post_init__(self) -> None:
        self.weights = np.ascontiguousarray(self.weights, float)  # The kernel checks no types.

    @classmethod
    def create(
        cls,
        task: CompiledTask,
        network: Architecture,
        weights: FloatArray,
        env_states: FloatArray,
        limit: int,
    ) -> EpisodeBatch:
        """Create an episode for each row of `weights` and of `env_states`, ordered by policy."""
        layout = get_episode_layout(task.dynamics)
        row_size = layout.size + network.get_memory_size()
        states = np.zeros((len(weights), len(env_states), row_size))
        states[:, :, layout["env_state"]] = env_states
        status = np.zeros((len(weights) * len(env_states), len(STATUS_COLUMNS)), np.int64)
        if len(weights) > 1:
            status[:, POLICY_INDEX] = np.arange(len(status)) // len(env_states)
        status[:, STEP_LIMIT] = limit
        return cls(task, network, weights, states.reshape(-1, row_size), status)

    @classmethod
    def from_policy(
        cls, task: CompiledTask, policy: Policy, env_states: FloatArray, limit: int
    ) -> EpisodeBatch:
        return cls.create(task, policy.network, policy.weights[None], env_states, limit)

    @property
    def computation(self) -> Computation:
        return self.network.get_computation(self.task.observation_size)

    @property
    def env_states(self) -> FloatArray:
        return self.states[:, get_episode_layout(self.task.dynamics)["env_state"]]

    @functools.cached_property
    def returns(self) -> FloatArray:
        return self.states[:, get_episode_layout(self.task.dynamics).get_offset("episode_return")]

    @functools.cached_property
    def step_counts(self) -> IntArray:
        """Return each episode's number of steps, including a terminating one."""
        return self.status[:, STEP_COUNT]

    @property
    def survived_steps(self) -> IntArray:
        return self.status[:, STEP_COUNT] - self.status[:, TERMINATED]

    @property
    def terminated(self) -> np.ndarray:
        return self.status[:, TERMINATED] != 0

    def get_active_rows(self, pause_step: int = NO_LIMIT) -> IntArray:
        is_below_limit = self.step_counts < np.minimum(self.status[:, STEP_LIMIT], pause_step)
        return ((self.status[:, TERMINATED] == 0) & is_below_limit).nonzero()[0]

    def set_step_limit(self, limit: int | IntArray) -> None:
        self.status[:, STEP_LIMIT], self.has_ended = limit, False

    def start_recording(self, first_step: int, last_step: int) -> None:
        """Run up to `last_step`, and record the steps. No episode may be before `first_step`."""
        shape = len(self.status), last_step - first_step + 1, self.task.dynamics.record_layout.size
        self.records, self.first_recorded_step = np.empty(shape), first_step
        self._calls.clear()
        self.set_step_limit(last_step)

    def get_call(self, lanes: int) -> Any:
        """Return the lane loop bound to this batch, or None if its kernel is not to be compiled."""
        if not (call := self._calls.get(lanes)):
            call = self._calls[lanes] = self._prepare_call(lanes)
        return call

    def _prepare_call(self, lanes: int) -> _LaneCall | None:
        dynamics = self.task.dynamics
        runnable = self.computation.select_form((dynamics, lanes), 0.0)
        is_optional = lanes > 1 and compilation_delay.remaining_seconds > 0
        steps_address = compile_lane_steps(dynamics, lanes, runnable.kernel_features, is_optional)
        if steps_address is None:
            return None
        code, weight_offsets, weight_indices, memory_layout = runnable.get_program(lanes)
        step_operations = runnable.count_operations(lanes) + 50 * self.task.substep_count
        episode_size = get_episode_layout(dynamics).size
        lane_size = (
            memory_layout.size + episode_size + RECORDED_STEPS_PER_CALL * self.records.shape[2]
        )
        run_lanes = functools.partial(
            compile_lane_loop(),
            *(steps_address, lanes, self.task.parameters),
            *(code, weight_offsets, weight_indices, runnable.bias_input),
            *(self.states, self.status, self.records),
            np.zeros(8 + lane_size * lanes),  # 8 spare entries for alignment
            np.zeros((lanes, len(LANE_COLUMNS)), np.int64),
            *(memory_layout.size, dynamics.observation_size, episode_size),
            self.first_recorded_step,
        )
        max_iterations = _OPERATIONS_PER_CALL // (lanes + 8) // step_operations
        return _LaneCall(runnable, run_lanes, max_iterations, (dynamics, lanes))

    def run_chunk(self, active_count: int, pause_step: int, is_long_job: bool) -> int:
        """Call the lane loop once, at the width for `active_count`, and return the new count."""
        weights = self.weights
        # A larger state would not fit the registers at the widest.
        allows_widest = is_long_job and self.task.dynamics.env_state_size <= 4
        lanes, min_active_lanes = select_width(active_count, weights.shape[1], allows_widest)
        if not (call := self.get_call(lanes)):
            self.get_call(1)  # This is not simulation time.
            start_time, count = time.perf_counter(), self.run_chunk(1, pause_step, is_long_job)
            compilation_delay.remaining_seconds -= time.perf_counter() - start_time
            return count
        runnable, run_lanes, max_iterations, kernel_key = call
        max_iterations //= 1 if is_long_job else 8
        start_time = time.perf_counter()
        count = run_lanes(weights, pause_step, 1 + max_iterations, min_active_lanes)
        if runnable.select_form(kernel_key, time.perf_counter() - start_time) is not runnable:
            del self._calls[lanes]
        return count

    def run_episodes(self, pause_step: int = NO_LIMIT, workers: Workers = 1) -> None:
        """Run every episode to its end or, unless it is recorded, until `pause_step`.

        A short job starts no thread.
        """
        if self.has_ended:
            return
        pause_step = NO_LIMIT if len(self.records) else pause_step
        active_count, deadline = len(self.status), time.perf_counter() + _SHORT_JOB_SECONDS
        while active_count and time.perf_counter() < deadline:
            active_count = self.run_chunk(active_count, pause_step, False)
        if active_count >= 2 * _MIN_EPISODES_PER_THREAD and workers != 1:
            active_count = self._run_in_threads(pause_step, count_threads(workers))
        while active_count:
            active_count = self.run_chunk(active_count, pause_step, True)

    def _run_in_threads(self, pause_step: int, workers: int) -> int:
        """Divide the active episodes anew for each chunk, and return how many are left for one."""
        running: set[int] = set()  # the identities of the parts that are in their first chunk

        def run_part(part: EpisodeBatch, active_count: int) -> None:
            try:
                active_count = part.run_chunk(active_count, pause_step, True)
            finally:
                running.discard(id(part))
            # If it waited for the others, its few long episodes would later run on their own.
            while active_count and running:
                active_count = part.run_chunk(active_count, pause_step, False)

        with ThreadPoolExecutor(workers) as pool:
            while True:
                rows = self.get_active_rows(pause_step)
                if (count := min(workers, len(rows) // _MIN_EPISODES_PER_THREAD)) < 2:
                    return len(rows)
                starts = [*rows[np.arange(count) * len(rows) // count], len(self.status)]
                first, *others = (self.select_rows(slice(*x)) for x in itertools.pairwise(starts))
                running.update(map(id, [first, *others]))
                try:
                    futures = [pool.submit(run_part, x, len(rows) // count) for x in others]
                    run_part(first, len(rows) // count)
                    for future in futures:
                        future.result()
                finally:
                    running.clear()  # After Ctrl-C, a part may never start.

    def select_rows(self, rows: slice | IntArray) -> EpisodeBatch:
        """Return the episodes `rows`, as a view for a slice and as a copy for indices."""
        records = self.records[rows] if len(self.records) else self.records
        return replace(self, states=self.states[rows], status=self.status[rows], records=records)


class PreparedEpisodes:
    """Episodes that are run again and again with other weights, on the same buffers."""

    def __init__(self, batch: EpisodeBatch, env_states: FloatArray, limit: int) -> None:
        """`batch` has not yet run, and was created from `env_states` and `limit`."""
        self.batch, self.env_states, self.limit = batch, env_states, limit
        # Assigning to a memoryview avoids NumPy's overhead for each call.
        self._views = [x.data.cast("B") for x in (batch.states, batch.status)]
        self._initial_bytes = list(map(bytes, self._views))
        self.shape = batch.weights.shape
        self._run_lanes: Callable[..., int] | None = None

    def restart(self, weights: FloatArray) -> EpisodeBatch:
        """Overwrite the batch with the first steps of `weights`, contiguous floats of `shape`."""
        batch, (states, status) = self.batch, self._views
        batch.weights, (states[:], status[:]) = weights, self._initial_bytes
        if not self._run_lanes:
            lanes, self._min_active_lanes = select_width(len(batch.status), weights.shape[1])
            self._run_lanes = (batch.get_call(lanes) or batch.get_call(1)).run_lanes
        count = self._run_lanes(weights, NO_LIMIT, _FIRST_ITERATIONS, self._min_active_lanes)
        batch.has_ended = not count
        return batch


def get_merge_key(batch: EpisodeBatch) -> tuple[CompiledTask, Architecture | None]:
    """Return a key that is equal for batches that can be merged."""
    return batch.task, None if can_rebuild(batch.network) else batch.network


def run_batches_merged(batches: Sequence[EpisodeBatch], workers: Workers = 1) -> None:
    """Finish batches in shared lanes. Graphs move to the smallest network that holds them."""
    active = [(batch, batch.get_active_rows()) for batch in batches]
    parts = [(b.network, b.weights[b.status[rows, POLICY_INDEX]]) for b, rows in active]
    if can_rebuild(network := batches[0].network):
        network, weights = rebuild_graphs(parts)
    else:
        weights = np.concatenate([rows for _, rows in parts])
    merged = EpisodeBatch(
        batches[0].task,
        network,
        weights,
        states=np.concatenate([b.states[rows] for b, rows in active]),
        status=np.concatenate([b.status[rows] for b, rows in active]),
    )
    merged.status[:, POLICY_INDEX] = np.arange(len(merged.status))
    merged.run_episodes(workers=workers)
    start = 0
    for batch, rows in active:
        batch.states[rows] = merged.states[start : start + len(rows)]
        batch.status[rows, STEP_COUNT:] = merged.status[start : start + len(rows), STEP_COUNT:]
        start += len(rows)
