"""Episodes of any policy: compiled for a `Policy`, and through the env for another callable."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..envs.kernels import convert_discrete_action
from ..envs.single import CartPoleEnv
from ..policies.architecture import Architecture
from ..policies.base import Policy
from ..policies.layered import StackedPolicies
from ..rollout.episodes import EpisodeBatch
from ..rollout.threads import Workers
from ..tasks.compiled import CompiledTask
from ..utils.validation import FloatArray, IntArray
from .lockstep import Outcome, can_run_in_lockstep, run_in_lockstep

type AnyPolicy = Callable[[np.ndarray], Any]
_BLOCK_ROWS = 8192
_POLICY_KEYWORDS = frozenset({"observation_scale", "step_seconds"})


class EpisodeOutcomes(NamedTuple):
    """Each array has an entry per episode. An `EpisodeBatch` has the same attributes."""

    env_states: FloatArray
    returns: FloatArray
    survived_steps: IntArray
    terminated: np.ndarray

    @property
    def step_counts(self) -> IntArray:
        return self.survived_steps + self.terminated

    @classmethod
    def from_rows(cls, rows: Iterable[Outcome]) -> EpisodeOutcomes:
        return cls(*map(np.array, zip(*rows, strict=True)))


type Episodes = EpisodeOutcomes | EpisodeBatch


def validate_policy(task: CompiledTask, policy: AnyPolicy) -> None:
    if isinstance(policy, Policy):
        policy.network.validate_for_task(task)
    elif not callable(policy):
        raise ValueError(
            f"a policy must be callable with an observation, not {policy!r}; "
            "gx.import_torch_policy converts a Stable-Baselines3 model"
        )


def _select_expected_value(name: str, policies: Any, own_value: Any) -> Any:
    """Return the value of the keyword `name` that `policies` were made for."""
    members = policies if isinstance(policies, Sequence) else [policies]
    values = dict.fromkeys(getattr(x, f"expected_{name}", None) or own_value for x in members)
    # A policy with another number of inputs is refused elsewhere, with that cause.
    value, *others = [x for x in values if x == own_value or np.size(x) == np.size(own_value)] or [
        own_value
    ]
    if others:
        first, second = (np.array(x).tolist() for x in (value, others[0]))
        raise ValueError(
            f"the policies need different values of {name}, {first} and {second}; run them "
            f"separately, or give one {name} for all"
        )
    return value


def adopt_policy_scale(task: CompiledTask, policies: Any) -> CompiledTask:
    """Return `task` with the observation scale and the period of a policy, or of a list of them.

    A value that the caller gave is kept, and so is the task's for a policy that declares none.
    """
    if isinstance(policies, (Architecture, StackedPolicies)):
        return task
    changes = {}
    for name in task.spec.replaceable_names & _POLICY_KEYWORDS - task.given.keys():
        value = _select_expected_value(name, policies, task.keywords[name])
        if value != task.keywords[name]:
            changes[name] = value
    if "observation_scale" in changes and task.observation_noise:
        # The noise is in scaled units, and its physical size belongs to the env.
        noise = task.observation_noise * np.array(task.observation_scale)
        changes["observation_noise"] = (noise / changes["observation_scale"]).tolist()
    return task.replace_keywords(**changes)


class ProgressPolicy:
    """A wrapper of `policy` that reports the steps so far. An ended episode counts in full."""

    def __init__(
        self, policy: AnyPolicy, step_limits: Sequence[int], report: Callable[[int], None]
    ) -> None:
        self.policy, self._report, self._step_count = policy, report, 0
        self._first_steps = itertools.accumulate(step_limits, initial=0)

    def start_episodes(self, count: int) -> None:
        self._step_count, *_ = itertools.islice(self._first_steps, count)

    def count_steps(self, count: int) -> None:
        self._step_count += count
        self._report(self._step_count)

    def reset(self) -> None:
        self.start_episodes(1)
        if hasattr(self.policy, "reset"):
            self.policy.reset()

    def __call__(self, observation: np.ndarray) -> Any:
        self.count_steps(1)
        return self.policy(observation)


class EpisodeRecorder:
    """A recorder iterates over one episode as blocks of rows of `record_layout`.

    A block's last row has only a state and its observation, which the next block repeats. The
    attributes describe the episode up to the last block.
    """

    def __init__(
        self, task: CompiledTask, policy: AnyPolicy, env_state: FloatArray, limit: int
    ) -> None:
        self.task, self.policy, self.env_state, self.limit = task, policy, env_state, limit
        self.episode_return, self.step_count, self.terminated = 0.0, 0, False

    @property
    def survived_steps(self) -> int:
        return self.step_count - self.terminated

    @property
    def outcome(self) -> Outcome:
        return self.env_state, self.episode_return, self.survived_steps, self.terminated

    def __iter__(self) -> Iterator[FloatArray]:
        policy = self.policy
        run_block = (
            self._start_compiled(policy) if isinstance(policy, Policy) else self._start_env()
        )
        while not self.terminated and self.step_count < self.limit:
            first_step = self.step_count
            block = run_block(min(first_step + _BLOCK_ROWS, self.limit))
            yield block[: self.step_count - first_step + 1]

    def _start_compiled(self, policy: Policy) -> Callable[[int], FloatArray]:
        batch = EpisodeBatch.from_policy(self.task, policy, self.env_state[None], self.limit)

        def run_block(last_step: int) -> FloatArray:
            batch.start_recording(self.step_count, last_step)
            batch.run_episodes()
            self.env_state, self.episode_return = batch.env_states[0], float(batch.returns[0])
            self.step_count, self.terminated = int(batch.step_counts[0]), bool(batch.terminated[0])
            return batch.records[0]

        return run_block

    def _start_env(self) -> Callable[[int], FloatArray]:
        env, layout = CartPoleEnv(self.task), self.task.dynamics.record_layout
        observation = env.start_from_state(self.env_state)
        if hasattr(self.policy, "reset"):
            self.policy.reset()

        def run_block(last_step: int) -> FloatArray:
            nonlocal observation
            snapshots, observations, actions, rewards = [env.snapshot], [observation.copy()], [], []
            while not self.terminated and self.step_count < last_step:
                action = self.policy(observation)
                observation, reward, self.terminated, _, _ = env.step(action)
                self.step_count += 1
                self.episode_return += reward
                snapshots.append(env.snapshot)
                observations.append(observation.copy())
                actions.append(np.asarray(action).item())
                rewards.append(reward)
            rows, block = np.array(snapshots), np.full((len(snapshots), layout.size), np.nan)
            commands = convert_discrete_action(np.array(actions)) if self.task.discrete else actions
            block[:, layout["state"]] = rows[:, layout["state"]]
            block[:, layout["observation"]] = observations
            outcomes = np.clip(commands, -1, 1), rewards, rows[1:, -1]
            block[:-1, layout.get_offset("action") :] = np.column_stack(outcomes)
            self.env_state = rows[-1, :-1]
            return block

        return run_block


def run_policy(
    task: CompiledTask, policy: AnyPolicy, env_states: FloatArray, limit: int, workers: Workers = 1
) -> Episodes:
    """Run one episode from each env state."""
    if not isinstance(policy, Policy):
        return run_policies(task, [policy], env_states, limit, workers)
    batch = EpisodeBatch.from_policy(task, policy, env_states, limit)
    batch.run_episodes(workers=workers)
    return batch


def _run_callable(
    task: CompiledTask, policy: AnyPolicy, env_states: FloatArray, limit: int, workers: Workers
) -> Iterator[Outcome]:
    progress = policy if isinstance(policy, ProgressPolicy) else None
    if can_run_in_lockstep(task, planner := progress.policy if progress else policy):
        if progress:
            progress.start_episodes(len(env_states))
        count_steps = progress.count_steps if progress else lambda count: None
        yield from run_in_lockstep(task, planner, env_states, limit, workers, count_steps)
        return
    for env_state in env_states:
        for _ in (episode := EpisodeRecorder(task, policy, env_state, limit)):
            pass
        yield episode.outcome


def run_policies(
    task: CompiledTask,
    policies: Sequence[AnyPolicy],
    env_states: FloatArray,
    limit: int,
    workers: Workers,
) -> EpisodeOutcomes:
    """Run each policy from each env state, one policy at a time."""
    rows = (row for x in policies for row in _run_callable(task, x, env_states, limit, workers))
    return EpisodeOutcomes.from_rows(rows)


def get_successes(task: CompiledTask, episodes: Episodes) -> np.ndarray:
    """Return whether each ended episode meets the task's `is_success`."""
    validate_returns(task, episodes)
    states, bound_task = episodes.env_states, task.bind_episodes(episodes.env_states)
    task_states = list(states.T[: task.task_state_size].copy())
    successes = bound_task.is_success(task_states, episodes.returns, episodes.terminated)
    return np.broadcast_to(successes, len(states))


def validate_returns(task: CompiledTask, episodes: Episodes) -> FloatArray:
    """A NaN state fails every comparison, so it would neither terminate nor lower the return."""
    states = episodes.env_states[~episodes.terminated, : len(task.state_names)]
    source, cause = f"{task.spec.task_class.__name__}.step_state", "; an action may have been NaN"
    if not np.isfinite(states).all():
        raise ValueError(f"{source} gave a state that is not finite{cause}")
    if not np.isfinite(episodes.returns).all():
        if task.reward_function:
            source = f"the reward_function {task.reward_function.name}"
        raise ValueError(f"{source} gave a reward that is not finite{cause}")
    return episodes.returns
