"""A planner's episodes take their steps together, so that they share the cost of its Python."""

import functools
import threading
from collections.abc import Callable
from typing import Any
lazy from concurrent.futures import ThreadPoolExecutor, as_completed

import numpy as np

from ..envs.kernels import compile_single_step, get_single_env_layout
from ..envs.single import CartPoleEnv
from ..rollout.threads import Workers, count_threads
from ..tasks.compiled import CompiledTask
from ..tasks.wrappers import find_classes
from ..utils.validation import FloatArray

# An episode's last env state, its return, the steps that it survived, and whether it terminated.
type Outcome = tuple[FloatArray, float, int, bool]

# With fewer, threads mostly wait for the interpreter's lock.
_MIN_EPISODES_PER_THREAD = 16


def can_run_in_lockstep(task: CompiledTask, policy: Any) -> bool:
    """A subclass may override a method, and a planner for another env needs its validation."""
    is_planner = type(policy) in find_classes("gx_cartpole.planning.planner", "Planner")
    expected = task.discrete, task.observation_size
    return is_planner and (policy._is_discrete, len(policy.scale)) == expected


def _run_group(
    task: CompiledTask,
    planner: Any,
    limit: int,
    report_steps: Callable[[int], bool],
    env_states: FloatArray,
) -> list[Outcome]:
    """Run the episodes until they end, or until `report_steps` returns False."""
    step, layout = compile_single_step(task.dynamics), get_single_env_layout(task.dynamics)
    buffers, env = np.zeros((len(env_states), layout.size)), CartPoleEnv(task)
    buffers[:, layout["parameters"]] = task.parameters
    (states := buffers[:, layout["snapshot"]][:, :-1])[:] = env_states
    buffers[:, layout["observation"]] = list(map(env.start_from_state, env_states))
    planner, rows = planner._copy_for_episodes(len(buffers)), np.arange(len(buffers))
    returns, survived_steps, active = np.zeros(len(rows)), np.full(len(rows), limit), list(buffers)
    for index in range(limit):
        actions = planner._compute_actions(buffers[rows, layout["observation"]].astype(task.dtype))
        rewards, terminated = zip(*map(step, active, actions.tolist(), strict=True), strict=True)
        returns[rows] += rewards
        step_count = len(rows) + sum(terminated) * (limit - index - 1)
        if any(terminated):
            is_active = np.logical_not(terminated)
            survived_steps[rows[~is_active]] = index
            planner._select_episodes(is_active)
            rows = rows[is_active]
            active = [buffers[row] for row in rows]
        if not (report_steps(step_count) and active):
            break
    return list(zip(states, returns, survived_steps, survived_steps < limit, strict=True))


def run_in_lockstep(
    task: CompiledTask,
    planner: Any,
    env_states: FloatArray,
    limit: int,
    workers: Workers,
    count_steps: Callable[[int], None],
) -> list[Outcome]:
    """Return what the episodes give one by one. `count_steps` gets all steps of an ended one."""
    thread_count = max(1, min(count_threads(workers), len(env_states) // _MIN_EPISODES_PER_THREAD))
    group_count = thread_count * -(-len(env_states) // (thread_count * planner._max_episode_count))
    groups = [x for x in np.array_split(env_states, group_count) if len(x)]
    lock, is_running = threading.Lock(), True

    def report_steps(count: int) -> bool:
        with lock:
            count_steps(count)
        return is_running

    run_group = functools.partial(_run_group, task, planner, limit, report_steps)
    if thread_count == 1:
        return [outcome for group in groups for outcome in run_group(group)]
    with ThreadPoolExecutor(thread_count) as pool:
        try:
            futures = [pool.submit(run_group, group) for group in groups]
            for future in as_completed(futures):
                future.result()
        finally:
            is_running = False  # After an error or Ctrl-C, the other threads must stop too.
    return [outcome for future in futures for outcome in future.result()]
