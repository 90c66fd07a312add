"""`evaluate` and `collect_trajectories` for many networks, and `verify` for one policy."""

import dataclasses
import operator
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..policies.architecture import Architecture
from ..policies.base import Policy
from ..policies.controller import resolve_network
from ..policies.stacking import stack_policies
from ..rollout.scheduling import run_job
from ..rollout.threads import Workers, validate_workers
from ..scenarios import validate_ids
from ..tasks.compiled import MAX_STEPS, CompiledTask
from ..tasks.kernels import draw_seeded_keys, get_seeded_state, sample_initial_states
from ..tasks.registry import EnvLike, resolve_task
from ..tasks.typed_keywords import EnvKeywords, Unpack
from ..tasks.wrappers import get_time_limit
from ..utils.progress import show_progress
from ..utils.validation import (
    FloatArray,
    is_valid_array,
    validate_array,
    validate_boolean,
    validate_integer,
    validate_seed_list,
)
from .backends import DEFAULT_BACKEND
from .base import Verification
from .episodes import AnyPolicy, ProgressPolicy, adopt_policy_scale, validate_policy
from .objectives import FitnessFunction
from .registry import create_evaluator
from .trajectories import Trajectories, record_networks, record_policies, validate_record_size

type Population = AnyPolicy | Sequence[AnyPolicy] | Architecture

MAX_EPISODES = 10**8
_EPISODES_PER_BATCH, _MAX_CACHED_EVALUATIONS, _MAX_CACHED_SEEDS = 2**17, 16, 1024
# Each batch ends with a few long episodes, which leave an accelerator idle.
_EPISODES_PER_JAX_BATCH = 2**22


def resolve_step_limit(env: EnvLike, task: CompiledTask, max_steps: int | None) -> int:
    if max_steps is not None:
        highest = task.max_steps if task.has_horizon else MAX_STEPS
        return validate_integer("max_steps", max_steps, 1, highest)
    if isinstance(env, str) or (limit := get_time_limit(env)) is None:
        return task.max_steps
    if task.has_horizon:  # The env's own horizon may differ from that of `task`.
        return (
            task.max_steps if limit >= resolve_task(env).max_steps else min(limit, task.max_steps)
        )
    return validate_integer("max_episode_steps", limit, 1, MAX_STEPS)


def resolve_keys(task: CompiledTask, seeds: Any, scenarios: Any) -> np.ndarray | None:
    """Return the episode keys of `seeds` or of `scenarios`, or None if neither is given."""
    if scenarios is None:
        return None if seeds is None else draw_seeded_keys(validate_seed_list(seeds))
    if seeds is not None:
        raise ValueError("seeds excludes scenarios; give one of them")
    if "scenario" not in task.spec.reset_options:
        raise ValueError(f"{task.id} has no scenarios")
    return validate_ids(scenarios)


def _validate_episode_count(rows: Any, episodes_per_row: int) -> None:
    row_count = operator.length_hint(rows)
    validate_integer("the number of episodes", row_count * episodes_per_row, 0, MAX_EPISODES)


def _resolve_population(
    task: CompiledTask, policies: Any, weights: Any, episode_count: int
) -> tuple[Architecture | None, Any]:
    """Return a network and rows of weights, or None and policies that cannot share lanes."""
    network = policies if weights is None else resolve_network(policies)
    if isinstance(network, Architecture):
        network.validate_for_task(task)
        _validate_episode_count(weights, episode_count)
        return network, validate_array("weights", weights, None, network.n_weights)
    policies = [policies] if callable(policies) else policies
    if weights is not None or not (isinstance(policies, Sequence) and policies):
        raise ValueError("expected a policy, a list of them, or a network with rows of weights")
    _validate_episode_count(policies, episode_count)
    if stacked := stack_policies(policies, task):
        return stacked
    for policy in policies:
        validate_policy(task, policy)
    return None, policies


class _Evaluation:
    """All that `evaluate` resolves before it gets to the policies."""

    def __init__(
        self,
        task: CompiledTask,
        limit: int,
        seed: int,
        seeds: list[int] | None,
        scenarios: Any,
        fitness_function: FitnessFunction | None,
        backend: str,
    ) -> None:
        self._task, self._limit, keys = task, limit, resolve_keys(task, seeds, scenarios)
        self._evaluator = evaluator = create_evaluator(task, seed, fitness_function, backend)
        if "scenario" in task.spec.reset_options:
            if keys is None:
                raise ValueError(f"{task.id} needs scenarios, such as gx.scenarios.validation(42)")
            if limit != task.max_steps and not evaluator.objective:
                raise ValueError(f"the score of {task.id} needs max_steps={task.max_steps}")
        if keys is not None and seed:
            raise ValueError("seed excludes seeds and scenarios; give one of them")
        self._env_states = (
            get_seeded_state(evaluator.task, evaluator.seed)
            if keys is None
            else sample_initial_states(evaluator.task, keys)
        )
        is_jax = evaluator.backend != DEFAULT_BACKEND
        episode_count = _EPISODES_PER_JAX_BATCH if is_jax else _EPISODES_PER_BATCH
        # A fitness_function may compare the rows, so it gets them all.
        self._batch_size = max(
            1, MAX_EPISODES if fitness_function else episode_count // len(self._env_states)
        )

    def compute_fitness(self, policies: Population, weights: Any, workers: Workers) -> FloatArray:
        rerun_episodes = self._evaluator.rerun_episodes
        if is_valid_array(weights) and (scores := rerun_episodes(policies, weights, workers)):
            return scores.fitness
        network, rows = _resolve_population(self._task, policies, weights, len(self._env_states))
        return self._score_rows(network, rows, workers)

    def _score_rows(self, network: Architecture | None, rows: Any, workers: Workers) -> FloatArray:
        evaluator, env_states, size = self._evaluator, self._env_states, self._batch_size
        if network is None:
            if evaluator.backend != DEFAULT_BACKEND:
                raise ValueError("the backend jax needs policies that share a network")
            scorer = evaluator.objective or evaluator
            return scorer.score_callables(rows, env_states, self._limit, workers)
        if 0 < len(rows) <= size:
            job = evaluator.score_candidates(network, rows, env_states, self._limit)
            return run_job(job, workers).fitness
        parts = (rows[first : first + size] for first in range(0, len(rows), size))
        return np.concatenate([[], *(self._score_rows(network, x, workers) for x in parts)])


# By the task's identity, the step limit, `seed` and `seeds`.
_evaluations: dict[tuple[int, ...] | None, _Evaluation] = {}


def evaluate(
    env: EnvLike,
    network: Population,
    weights: ArrayLike | None = None,
    *,
    max_steps: int | None = None,
    workers: int | None = None,
    scenarios: Any = None,
    seed: int = 0,
    seeds: Iterable[int] | None = None,
    fitness_function: FitnessFunction | None = None,
    backend: str = DEFAULT_BACKEND,
    **keywords: Unpack[EnvKeywords],
) -> FloatArray:
    """Compute the fitness of policies. Higher is better.

    The fitness is the task's own, the sum of the env's `reward_function`, or the result of
    `fitness_function`.

    Args:
        env: An env id or an env.
        network: A policy or any other callable, a list of those, or a network with `weights`.
        weights: For a network or a controller, a row of weights for each policy.
        max_steps: The length of an episode. The default is the env's time limit.
        workers: The threads for compiled episodes. By default, a long job uses all cores.
        scenarios: For the randomized swing-up, which needs these or `seeds`, the scenario ids.
        seed: The reset seed of the one episode that each policy runs.
        seeds: Reset seeds in place of `seed`. The fitness is then the mean over their episodes.
        fitness_function: A function from `Trajectories` to one value for each policy.
        backend: "numba", or "jax" to run networks on JAX's default device and in its precision.
        **keywords: The env's keywords.

    Returns:
        An array with the fitness of each policy, even if there is only one.

    Raises:
        ValueError: If an argument is invalid, or a network does not suit the env.
    """
    task = adopt_policy_scale(resolve_task(env, keywords), network)
    limit, workers = resolve_step_limit(env, task, max_steps), validate_workers(workers)
    if seeds is not None:
        seeds = validate_seed_list(seeds)
        # The size is checked before the seeds' keys are drawn, which takes 15 µs each.
        _validate_episode_count(network if weights is None else weights, len(seeds))
    is_plain = scenarios is fitness_function is None and backend is DEFAULT_BACKEND
    is_cached = is_plain and type(seed) is int and len(seeds or ()) <= _MAX_CACHED_SEEDS
    key = (id(task), limit, seed, *(seeds or ())) if is_cached else None
    # While it runs, an evaluation is out of the cache, so that no other thread gets it.
    evaluation = _evaluations.pop(key, None) or _Evaluation(
        task, limit, seed, seeds, scenarios, fitness_function, backend
    )
    fitness = evaluation.compute_fitness(network, weights, workers)
    if key:
        if len(_evaluations) >= _MAX_CACHED_EVALUATIONS:
            _evaluations.clear()
        _evaluations[key] = evaluation
    return fitness


def collect_trajectories(
    env: EnvLike,
    network: Population,
    weights: ArrayLike | None = None,
    *,
    max_steps: int | None = None,
    seeds: Iterable[int] | None = None,
    scenarios: Any = None,
    workers: int | None = None,
    **keywords: Unpack[EnvKeywords],
) -> Trajectories:
    """Record every step of the episodes of policies.

    Args:
        env: An env id or an env.
        network: A policy or any other callable, a list of those, or a network with `weights`.
        weights: For a network or a controller, a row of weights for each policy.
        max_steps: The length of an episode. The default is the env's time limit.
        seeds: The reset seeds of each policy's episodes. The default is the one seed 0.
        scenarios: For the randomized swing-up, scenario ids in place of `seeds`.
        workers: The threads for compiled episodes. By default, a long job uses all cores.
        **keywords: The env's keywords.

    Returns:
        The states, observations, actions and rewards, by policy, episode and step.

    Raises:
        ValueError: If an argument is invalid, or the arrays would need more than 4 GiB.
    """
    task = adopt_policy_scale(resolve_task(env, keywords), network)
    limit = resolve_step_limit(env, task, max_steps)
    workers = validate_workers(workers)
    if seeds is not None or scenarios is None:
        seeds = validate_seed_list([0] if seeds is None else seeds)
    shared_network, rows = _resolve_population(task, network, weights, len(seeds or [0]))
    validate_record_size(task, len(rows), len(seeds or [0]), limit)
    keys: Any = resolve_keys(task, seeds, scenarios)
    env_states = sample_initial_states(task.remove_reward_function(), keys)
    if shared_network is None:
        trajectories = record_policies(task, rows, env_states, limit)
    else:
        job = record_networks(task, shared_network, rows, env_states, limit)
        trajectories = run_job(job, workers)[0]
    if seeds is None:
        return dataclasses.replace(trajectories, scenarios=keys)
    return dataclasses.replace(trajectories, seeds=np.array(seeds, np.uint64))


def verify(
    env: EnvLike,
    policy: AnyPolicy,
    *,
    scenarios: Any = None,
    seed: int = 0,
    seeds: Iterable[int] | None = None,
    workers: int | None = None,
    progress: bool = True,
    **keywords: Unpack[EnvKeywords],
) -> Verification:
    """Simulate the task's full criterion, whatever time limit the env was made with.

    Args:
        env: An env id or an env.
        policy: A policy, or any callable from an observation to an action. Its `reset()`, if it has
            one, is called before each episode.
        scenarios: For the randomized swing-up, the scenario ids. The default is the 1,024 test ids.
        seed: For balancing, the reset seed of the episode whose steps and maxima are reported.
        seeds: The reset seeds of random episodes. The default is 0 to 199.
        workers: The threads for compiled episodes. By default, a long job uses all cores.
        progress: Whether a callable that is not compiled, such as a planner, shows a progress bar.
            It appears only on a terminal, and after a second.
        **keywords: The env's keywords.

    Returns:
        Whether the policy solves the task, with the metrics behind that.

    Raises:
        ValueError: If an argument is invalid, or the policy does not suit the env.
    """
    if "max_steps" in keywords:
        raise ValueError("verify simulates the full criterion; for max_steps, use gx.evaluate")
    task = adopt_policy_scale(resolve_task(env, keywords), policy)
    validate_policy(task, policy)
    evaluator, keys = create_evaluator(task, seed), resolve_keys(task, seeds, scenarios)
    if seed and task.is_random and task.spec.criterion != "balancing":
        raise ValueError(f"verify reports no single episode of {task.id}; give seeds, not seed")
    evaluator.validate_solvable(task)
    evaluator.workers = validate_workers(workers)
    env_states = None if keys is None else sample_initial_states(evaluator.task, keys)
    if not validate_boolean("progress", progress) or isinstance(policy, Policy):
        return evaluator.verify_policy(policy, env_states)
    step_limits = evaluator.list_step_limits(env_states)
    with show_progress("verify", sum(step_limits), "steps", progress) as report:
        return evaluator.verify_policy(ProgressPolicy(policy, step_limits, report), env_states)
