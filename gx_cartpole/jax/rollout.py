"""Episode batches on JAX's default device."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from ..policies.computation import Computation
from ..rollout.episodes import EpisodeBatch
from ..rollout.lane_loop import POLICY_INDEX, STEP_COUNT, STEP_LIMIT, TERMINATED
from ..utils.validation import FloatArray, IntArray
from .dynamics import Entries, JaxDynamics, get_parameters
from .networks import run_computation
from .words import Uint64Pair, get_float_type, split_integer

# Each block size compiles once, so they are powers of this. A block runs until its active
# episodes fit the next smaller size.
_SIZE_FACTOR = 8
_MAX_BLOCK_SIZE = 8**6
_MAX_BLOCK_NUMBERS = 2**26
# An accelerator takes as long for one episode as for thousands.
_MIN_CPU_BLOCK_SIZE, _MIN_ACCELERATOR_BLOCK_SIZE = 8, 8**4
# Between two counts of the active episodes, for which an accelerator waits on the host.
_STEPS_PER_ITERATION = 32
# Python handles Ctrl-C between calls.
_OPERATIONS_PER_CALL = 2**32


class _Episodes(NamedTuple):
    """Each array has an entry per episode."""

    entries: Entries
    memory: list[jax.Array]
    returns: Any
    remaining_steps: Any
    terminated: Any

    def get_active_mask(self) -> jax.Array:
        return (self.remaining_steps > 0) & ~self.terminated


@functools.partial(jax.jit, static_argnums=(0, 1))
def _advance_episodes(
    dynamics: JaxDynamics,
    computation: Computation,
    params: dict[str, Any],
    weights: jax.Array,
    episodes: _Episodes,
    limits: tuple[int, int],
) -> tuple[_Episodes, jax.Array]:
    """`limits` are the active count at which to stop, and the most iterations."""

    def step_episodes(_: Any, old: _Episodes) -> _Episodes:
        observation = dynamics.get_observation(params, old.entries)
        observation = [jnp.broadcast_to(x, old.returns.shape) for x in observation]
        action, memory = run_computation(computation, weights, observation, old.memory)
        entries, reward, terminated = dynamics.step_state(params, old.entries, action)
        new = _Episodes(entries, memory, old.returns + reward, old.remaining_steps - 1, terminated)
        return jax.tree.map(functools.partial(jnp.where, old.get_active_mask()), new, old)

    def run_iteration(carry: Any) -> Any:
        episodes = jax.lax.fori_loop(0, _STEPS_PER_ITERATION, step_episodes, carry[0])
        return episodes, episodes.get_active_mask().sum(), carry[2] + 1

    return jax.lax.while_loop(
        lambda carry: (carry[1] > limits[0]) & (carry[2] < limits[1]),
        run_iteration,
        (episodes, episodes.get_active_mask().sum(), 0),
    )[:2]


@functools.lru_cache(maxsize=64)
def _find_key_columns(dynamics: JaxDynamics, task: Any) -> list[bool]:
    sample_state = functools.partial(dynamics.sample_initial_state, get_parameters(task))
    return [isinstance(x, Uint64Pair) for x in jax.eval_shape(sample_state, split_integer(0))]


def _convert_column(column: FloatArray, is_key: bool) -> Any:
    if is_key:
        return Uint64Pair(*(x.astype(np.uint32) for x in np.divmod(column.view(np.uint64), 2**32)))
    return column.astype(get_float_type())


def _run_block(batch: EpisodeBatch, rows: IntArray, size: int, min_active_count: int) -> None:
    task, count = batch.task, len(rows)
    dynamics, padded = JaxDynamics.create(task, task.substep_count), np.resize(rows, size)
    columns, status = batch.states[padded].T.copy(), batch.status[padded]
    memory_columns = range(len(columns) - batch.computation.recurrent_size, len(columns))
    is_key = _find_key_columns(dynamics, task)
    episodes = _Episodes(
        [*map(_convert_column, columns[dynamics.columns], is_key, strict=True)],
        [_convert_column(columns[index], False) for index in memory_columns],
        np.zeros(size, get_float_type()),
        (status[:, STEP_LIMIT] - status[:, STEP_COUNT]).astype(np.int32),
        np.arange(size) >= count,
    )
    weights = jnp.asarray(batch.weights[status[:, POLICY_INDEX]], get_float_type()).T
    operation_count = size * _STEPS_PER_ITERATION * (len(weights) + 300 * task.substep_count)
    limits, active_count = (min_active_count, 1 + _OPERATIONS_PER_CALL // operation_count), np.inf
    arguments = dynamics, batch.computation, jax.device_put(get_parameters(task)), weights
    while active_count > min_active_count:
        episodes, active_count = _advance_episodes(*arguments, episodes, limits)

    episodes = jax.tree.map(lambda x: x[:count], jax.device_get(episodes))
    entries = zip(
        dynamics.columns[: task.dynamics.mutable_state_size], episodes.entries, strict=False
    )
    for index, x in (*entries, *zip(memory_columns, episodes.memory, strict=True)):
        is_words = isinstance(x, Uint64Pair)
        batch.states[rows, index] = (
            (x.high.astype(np.uint64) << 32 | x.low).view(float) if is_words else x
        )
    batch.returns[rows] += episodes.returns
    batch.status[rows, STEP_COUNT] = status[:count, STEP_LIMIT] - episodes.remaining_steps
    batch.status[rows, TERMINATED] = episodes.terminated


def _round_size(count: int) -> int:
    """Round `count` up to a power of `_SIZE_FACTOR`."""
    return 1 if count <= 1 else _SIZE_FACTOR * _round_size(-(-count // _SIZE_FACTOR))


def run_batch(batch: EpisodeBatch, precision: str) -> None:
    """Run every episode to its end, in blocks of bounded memory that drop the finished ones."""
    number_count = batch.weights.shape[1] + batch.states.shape[1]
    max_size = min(_MAX_BLOCK_SIZE, _round_size(_MAX_BLOCK_NUMBERS // _SIZE_FACTOR // number_count))
    is_cpu = jax.default_backend() == "cpu"
    min_size = min(max_size, _MIN_CPU_BLOCK_SIZE if is_cpu else _MIN_ACCELERATOR_BLOCK_SIZE)
    with jax.enable_x64(precision == "float64"):
        while len(rows := batch.get_active_rows()):
            size = min(max(_round_size(len(rows)), min_size), max_size)
            if is_cpu and size > min_size and len(rows) < size // 2:
                size //= _SIZE_FACTOR  # Several full blocks are faster than a sparse one.
            min_active_count = size // _SIZE_FACTOR * (size > min_size)
            for first in range(0, len(rows), size):
                _run_block(batch, rows[first : first + size], size, min_active_count)
