"""This module reads the facts about a plant that only planning needs from its task."""

from ..tasks.balancing import Balancing
from ..tasks.compiled import CompiledTask

# The control period for which planning's constants were chosen, and that of an unknown plant.
REFERENCE_STEP_SECONDS = 0.02


def is_observed_balancing(task: CompiledTask) -> bool:
    """Return whether `task` balances poles on a cart, and observes the scaled state."""
    is_state_observed = tuple(task.observation_names) == task.state_names
    return isinstance(task.definition, Balancing) and is_state_observed


def get_step_seconds(task: CompiledTask | None) -> float:
    return task.step_seconds if task else REFERENCE_STEP_SECONDS


def count_steps(task: CompiledTask | None, seconds: float) -> int:
    """Return the number of steps, at least 1, whose duration is nearest to `seconds`."""
    return max(1, round(seconds / get_step_seconds(task)))
