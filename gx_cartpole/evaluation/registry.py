"""The evaluator of each kind of task."""

from typing import Any

from ..tasks.compiled import CompiledTask
from ..utils.validation import MAX_SEED, validate_integer
from .backends import DEFAULT_BACKEND, resolve_backend
from .balancing import BalancingEvaluator, RandomBalancingEvaluator
from .base import Evaluator, RandomStartEvaluator
from .episode_return import RandomReturnEvaluator, ReturnEvaluator
from .objectives import CustomFitness, FitnessFunction
from .swing_up import SwingUpEvaluator

# By `Task.evaluator_name`.
EVALUATORS: frozendict[str, type[Evaluator]] = frozendict(
    {
        "return": ReturnEvaluator,
        "random_return": RandomReturnEvaluator,
        "balancing": BalancingEvaluator,
        "random_balancing": RandomBalancingEvaluator,
        "random_swing_up": SwingUpEvaluator,
    }
)


def create_evaluator(
    task: CompiledTask,
    seed: int,
    fitness_function: FitnessFunction | None = None,
    backend: str | None = None,
    **settings: Any,
) -> Evaluator:
    seed = validate_integer("seed", seed, 0, MAX_SEED)
    evaluator = EVALUATORS[task.evaluator_name](task.remove_reward_function(), seed, **settings)
    evaluator.backend = resolve_backend(backend)
    if fitness_function is not None and evaluator.backend != DEFAULT_BACKEND:
        raise ValueError(
            "the backend jax records no trajectories for a fitness_function; omit the backend, or "
            "use a reward_function"
        )
    if task.reward_function or fitness_function is not None:
        evaluator.objective = CustomFitness(task, fitness_function)
        if isinstance(evaluator, RandomStartEvaluator):
            evaluator.is_fitness_comparable = False
    return evaluator
