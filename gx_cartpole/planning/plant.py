"""This module reads the facts about a plant that only planning needs from its task."""

from ..tasks.balancing import Balancing
from ..tasks.compiled import CompiledTask


def is_observed_balancing(task: CompiledTask) -> bool:
    """Return whether `task` balances poles on a cart, and observes the scaled state."""
    is_state_observed = tuple(task.observation_names) == task.state_names
    return isinstance(task.definition, Balancing) and is_state_observed


def get_track_limit(task: CompiledTask | None) -> float | None:
    """Return the env's `track_limit`, or None if the plant is not known to have one."""
    return task.definition.track_limit if task and isinstance(task.definition, Balancing) else None
