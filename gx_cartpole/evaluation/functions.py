"""`evaluate` and `collect_trajectories` for many networks, and `verify` for one policy."""

import dataclasses
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..policies.base import Network, Policy
from ..policies.graph import can_stack_policies, stack_policies
from ..rollout.scheduling import run_job
from ..scenarios import validate_ids
from ..tasks.compiled import CompiledTask
from ..tasks.kernels import draw_seeded_keys, sample_initial_states
from ..tasks.registry import EnvLike, get_time_limit, resolve_task
from ..utils.validation import FloatArray, validate_array, validate_integer, validate_seed_list
from .backends import DEFAULT_BACKEND
from .base import Evaluator, VerificationResult
from .episodes import AnyPolicy, adopt_policy_scale, validate_policy
from .objectives import FitnessFunction
from .registry import create_evaluator
from .trajectories import Trajectories, record_networks, record_policies

MAX_STEPS = 10**9
MAX_EPISODES = 10**8
MAX_WORKERS = 256
_EPISODES_PER_BATCH = 2**17
# Each batch ends with a few long episodes, which leave an accelerator idle.
_EPISODES_PER_JAX_BATCH = 2**22


def _resolve_network(
    task: CompiledTask, network: Network | Sequence[Policy], weights: Any, episode_count: int
) -> tuple[Network, FloatArray]:
    """`episode_count` is per row of weights."""
    if not isinstance(network, Network):
        if weights is not None or not isinstance(network, Sequence):
            raise ValueError("expected a network with rows of weights, or only a list of policies")
        network, weights = stack_policies(network)
    network.validate_for_task(task)
    row_count = len(weights) if hasattr(weights, "__len__") else 0
    validate_integer("the number of episodes", row_count * episode_count, 0, MAX_EPISODES)
    return network, validate_array("weights", weights, None, network.n_weights)


def resolve_step_limit(env: EnvLike, task: CompiledTask, max_steps: int | None) -> int:
    limit = (get_time_limit(env) or task.max_steps) if max_steps is None else max_steps
    return validate_integer(
        "max_steps", limit, 1, task.max_steps if task.has_horizon else MAX_STEPS
    )


def _get_initial_states(evaluator: Evaluator, seeds: Any, scenarios: Any) -> FloatArray:
    if seeds is None:
        return evaluator.get_initial_states(scenarios)
    if scenarios is not None or evaluator.seed:
        raise ValueError("seeds excludes seed and scenarios; give one of them")
    return sample_initial_states(evaluator.task, draw_seeded_keys(validate_seed_list(seeds)))


def evaluate(
    env: EnvLike,
    network: Network | Sequence[Policy],
    weights: ArrayLike | None = None,
    *,
    max_steps: int | None = None,
    workers: int = 1,
    scenarios: Any = None,
    seed: int = 0,
    seeds: Iterable[int] | None = None,
    fitness_function: FitnessFunction | None = None,
    backend: str = DEFAULT_BACKEND,
    **keywords: Any,
) -> FloatArray:
    """The fitness of each row of `weights`, or of each of a list of policies. Higher is better.

    It is the task's own, the sum of the env's `reward_function`, or what `fitness_function` makes
    of the `Trajectories`. `max_steps` defaults to the env's time limit. The episode is that of
    `env.reset(seed=seed)`; several `seeds` give the mean. Swing-up needs `scenarios` or `seeds`.
    `backend="jax"` runs on JAX's default device, in its precision. Other keywords are the env's.
    """
    task = resolve_task(env).replace_keywords(**keywords)
    task = adopt_policy_scale(task, network) if weights is None else task
    if scenarios is None and seeds is None and "scenario" in task.reset_options:
        raise ValueError(f"{task.id} needs scenarios, such as gx.scenarios.validation(42)")
    limit = resolve_step_limit(env, task, max_steps)
    workers = validate_integer("workers", workers, 1, MAX_WORKERS)
    evaluator = create_evaluator(task, seed, fitness_function, backend)
    env_states = _get_initial_states(evaluator, seeds, scenarios)
    network, rows = _resolve_network(task, network, weights, len(env_states))
    # A fitness_function may compare the rows, so it gets them all.
    is_jax = evaluator.backend != DEFAULT_BACKEND
    episode_count = _EPISODES_PER_JAX_BATCH if is_jax else _EPISODES_PER_BATCH
    batch_size = len(rows) if fitness_function else episode_count // len(env_states)
    fitness, batch_size = np.empty(len(rows)), max(1, batch_size)
    for first in range(0, len(rows), batch_size):
        job = evaluator.score_candidates(
            network, rows[first : first + batch_size], env_states, limit
        )
        fitness[first : first + batch_size] = run_job(job, workers).fitness
    return fitness


def collect_trajectories(
    env: EnvLike,
    network: Network | AnyPolicy | Sequence[AnyPolicy],
    weights: ArrayLike | None = None,
    *,
    max_steps: int | None = None,
    seeds: Iterable[int] | None = None,
    scenarios: Any = None,
    workers: int = 1,
    **keywords: Any,
) -> Trajectories:
    """Every step of the episodes of each row of `weights`, of a policy, or of a list of policies.

    The episodes are those of `env.reset(seed=seed)` for each of `seeds`, by default of seed 0, or
    swing-up's `scenarios`. `max_steps` defaults to the env's time limit. A policy may be any
    callable. Other keywords are the env's. More than 4 GiB of trajectories is refused.
    """
    task = adopt_policy_scale(resolve_task(env).replace_keywords(**keywords), network)
    limit = resolve_step_limit(env, task, max_steps)
    workers = validate_integer("workers", workers, 1, MAX_WORKERS)
    if seeds is not None or scenarios is None:
        seeds = validate_seed_list([0] if seeds is None else seeds)
    env_states = _get_initial_states(create_evaluator(task, 0), seeds, scenarios)
    policies: Any = [network] if callable(network) else network
    is_list = isinstance(policies, Sequence) and weights is None
    if is_list and policies and not can_stack_policies(policies):
        trajectories = record_policies(task, policies, env_states, limit)
    else:
        network, rows = _resolve_network(task, policies, weights, len(env_states))
        trajectories = run_job(record_networks(task, network, rows, env_states, limit), workers)[0]
    if seeds is None:
        return dataclasses.replace(trajectories, scenarios=validate_ids(scenarios))
    return dataclasses.replace(trajectories, seeds=np.array(seeds, np.uint64))


def verify(
    env: EnvLike, policy: AnyPolicy, *, scenarios: Any = None, seed: int = 0, **keywords: Any
) -> VerificationResult:
    """Simulate the task's full criterion, whatever time limit the env was made with.

    `policy` is any callable from observation to action; its `reset()`, if it has one, is called
    before each episode. Swing-up is verified on the frozen test unless `scenarios` are given.
    Random episodes are verified on the reset seeds 0 to 199; for balancing, `seed` selects the one
    whose metrics are added. The result is true if it is `solved`.
    """
    task = adopt_policy_scale(resolve_task(env).replace_keywords(**keywords), policy)
    task.validate_solvable()
    validate_policy(task, policy)
    evaluator = create_evaluator(task, seed)
    return evaluator.verify_policy(policy, evaluator.get_initial_states(scenarios))
