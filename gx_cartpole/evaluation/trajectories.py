"""Whole episodes as arrays."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..policies.architecture import Architecture
from ..rollout.episodes import EpisodeBatch
from ..rollout.scheduling import Job
from ..tasks.compiled import CompiledTask
from ..tasks.kernels import get_seeded_state
from ..utils.validation import FloatArray, IntArray, import_extra
from .episodes import AnyPolicy, EpisodeRecorder

MAX_TRAJECTORY_BYTES = 4 * 2**30


@dataclass(frozen=True, eq=False, repr=False)
class Trajectories:
    """Whole episodes, as arrays whose first indices are the policy and the episode.

    At step t, the policy sees `observations[:, :, t]` of `states[:, :, t]`. Its action leads to
    `states[:, :, t + 1]`, so the states and the observations have one more step than the rest.
    NaN fills the steps after an episode's end.

    Attributes:
        state_names: The names of the entries of a state.
        states: The unscaled states, by policy, episode, step and entry.
        observations: The observations, by policy, episode, step and entry.
        actions: The actions as `env.step` takes them: from −1 to 1, or on a discrete task 0 or 1.
        rewards: The reward of each step.
        forces: The actuator's force in each step, after any delay and before noise.
        step_counts: The length of each episode, with a terminating step.
        terminated: Whether the task ended each episode.
        truncated: Whether each episode reached `max_steps`.
        parameters: For each keyword that is a distribution, its value in each episode.
        seeds: The reset seed of each episode, unless they come from `scenarios` or a search.
        scenarios: The scenario of each episode, if scenarios were given.
    """

    state_names: tuple[str, ...]
    states: FloatArray
    observations: FloatArray
    actions: FloatArray
    rewards: FloatArray
    forces: FloatArray
    step_counts: IntArray
    terminated: np.ndarray
    truncated: np.ndarray
    parameters: dict[str, FloatArray]
    seeds: np.ndarray | None = None
    scenarios: np.ndarray | None = None

    @property
    def final_states(self) -> FloatArray:
        """The last states, by policy, episode and entry."""
        return np.take_along_axis(self.states, self.step_counts[..., None, None], axis=2)[:, :, 0]

    def to_dataframe(self) -> Any:
        """Return a pandas row per state, with the step that starts there.

        The columns "terminated" and "truncated" are the flags that this step returns. An episode's
        last row has only the final state and its observation.
        """
        pandas = import_extra("pandas", "pandas")
        steps = np.arange(self.states.shape[2])
        row, episode, step = np.nonzero(steps <= self.step_counts[..., None])
        columns: list[tuple[str, Any]] = [("row", row), ("episode", episode), ("step", step)]
        for name, ids in (("seed", self.seeds), ("scenario", self.scenarios)):
            columns += [] if ids is None else [(name, ids[episode])]
        columns += zip(self.state_names, self.states[row, episode, step].T, strict=True)
        observations = enumerate(self.observations[row, episode, step].T)
        columns += ((f"observation_{i}", values) for i, values in observations)
        has_action, last_step = step < self.step_counts[row, episode], self.actions.shape[2] - 1
        for name in ("action", "reward", "force"):
            values = getattr(self, f"{name}s")[row, episode, np.minimum(step, last_step)]
            columns.append((name, np.where(has_action, values, np.nan)))
        is_last_step = step == self.step_counts[row, episode] - 1
        for name in ("terminated", "truncated"):
            columns.append((name, getattr(self, name)[row, episode] & is_last_step))
        for name, values in self.parameters.items():
            entries = enumerate(values[episode].reshape(len(episode), -1).T)
            columns += ((f"{name}_{i}" if values.ndim > 1 else name, x) for i, x in entries)
        # By position, since a task's state may have the name of another column.
        frame = pandas.DataFrame(dict(enumerate(values for _, values in columns)), copy=False)
        return frame.set_axis([name for name, _ in columns], axis="columns")

    def __repr__(self) -> str:
        rows, episodes, steps = self.actions.shape
        return f"<Trajectories of {rows:,} rows × {episodes:,} episodes × up to {steps:,} steps>"


def validate_record_size(
    task: CompiledTask, row_count: int, episode_count: int, limit: int
) -> list[int]:
    shape = [row_count, episode_count, limit + 1, task.dynamics.record_layout.size]
    if (size := 8 * math.prod(shape)) > MAX_TRAJECTORY_BYTES:
        raise ValueError(
            f"trajectories of {row_count:,} rows × {episode_count:,} episodes × {limit:,} steps "
            f"need {size / 2**30:,.1f} GiB, and the limit is {MAX_TRAJECTORY_BYTES // 2**30} GiB; "
            "lower max_steps, or take fewer rows or episodes at a time"
        )
    return shape


def _create_trajectories(
    task: CompiledTask,
    env_states: FloatArray,
    records: FloatArray,
    step_counts: Any,
    terminated: Any,
) -> Trajectories:
    layout = task.dynamics.record_layout
    actions, rewards, forces = records[:, :, :-1, layout.get_offset("action") :].transpose(
        3, 0, 1, 2
    )
    step_counts = np.array(step_counts).reshape(records.shape[:2])
    return Trajectories(
        state_names=tuple(task.state_names),
        states=records[..., layout["state"]],
        observations=records[..., layout["observation"]],
        actions=(actions + 1) / 2 if task.discrete else actions,
        rewards=rewards,
        forces=forces,
        step_counts=step_counts,
        terminated=np.array(terminated).reshape(records.shape[:2]),
        truncated=step_counts == actions.shape[2],
        parameters=task.read_parameters(env_states.copy(), task.random_keywords),
    )


def record_networks(
    task: CompiledTask,
    network: Architecture,
    weights: FloatArray,
    env_states: FloatArray,
    limit: int,
) -> Job[tuple[Trajectories, EpisodeBatch]]:
    shape = validate_record_size(task, len(weights), len(env_states), limit)
    batch = EpisodeBatch.create(task, network, weights, env_states, limit)
    batch.start_recording(0, limit)
    yield batch
    outcomes = batch.records.reshape(shape), batch.step_counts, batch.terminated
    return _create_trajectories(task, env_states, *outcomes), batch


def record_policies(
    task: CompiledTask, policies: Sequence[AnyPolicy], env_states: FloatArray, limit: int
) -> Trajectories:
    """Record one episode at a time, for callables of any kind."""
    records = np.full(validate_record_size(task, len(policies), len(env_states), limit), np.nan)
    recorders = [EpisodeRecorder(task, x, state, limit) for x in policies for state in env_states]
    for recorder, rows in zip(recorders, records.reshape(-1, *records.shape[2:]), strict=True):
        for block in recorder:
            rows[recorder.step_count + 1 - len(block) : recorder.step_count + 1] = block
    outcomes = [x.step_count for x in recorders], [x.terminated for x in recorders]
    return _create_trajectories(task, env_states, records, *outcomes)


class Replay(NamedTuple):
    """One episode, as it is drawn."""

    states: FloatArray  # the first one, then one per step
    forces: FloatArray  # the one that led to each state
    first_env_state: FloatArray


def record_replay(task: CompiledTask, policy: AnyPolicy, steps: int, seed: int) -> Replay:
    task = task.remove_reward_function()
    env_states = get_seeded_state(task, seed)
    episode = record_policies(task, [policy], env_states, min(steps, task.max_steps))
    step_count = episode.step_counts.item()
    return Replay(
        episode.states[0, 0, : step_count + 1],
        np.append(0.0, episode.forces[0, 0, :step_count]),
        env_states[0],
    )
