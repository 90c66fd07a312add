"""The names and units under which a page shows a task's states and observations."""

import math
from typing import NamedTuple

from ...tasks.cart_pole import CartPoleTask
from ...tasks.compiled import CompiledTask
from ...tasks.kernels import get_seeded_state

MAX_STATE_ENTRIES = 32
_SUBSCRIPTS = str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉")


class Quantity(NamedTuple):
    name: str
    unit: str = ""
    scale: float = 1.0  # from the task's unit to `unit`


def list_state_quantities(task: CompiledTask) -> list[Quantity]:
    """The first `MAX_STATE_ENTRIES` named entries of the state."""
    quantities = []
    if isinstance(task, CartPoleTask):
        quantities = [Quantity("x", "m"), Quantity("ẋ", "m/s")]
        pole_count = len(task.get_scene(get_seeded_state(task, 0)[0]).half_lengths)
        for pole in range(1, pole_count + 1):
            suffix, degrees = str(pole).translate(_SUBSCRIPTS) * (pole_count > 1), math.degrees(1)
            quantities += [
                Quantity(f"θ{suffix}", "°", degrees),
                Quantity(f"θ̇{suffix}", "°/s", degrees),
            ]
    quantities += (Quantity(str(name)) for name in task.state_names[len(quantities) :])
    return quantities[:MAX_STATE_ENTRIES]


def list_step_quantities(task: CompiledTask) -> list[Quantity]:
    """The action, the reward and the force, in the order of a trajectory's row.

    The force is omitted where it always equals the action.
    """
    quantities = [Quantity("action"), Quantity("reward")]
    if isinstance(task, CartPoleTask):
        return [*quantities, Quantity("force", "N")]
    if type(task).get_force is not CompiledTask.get_force:
        return [*quantities, Quantity("force")]
    return quantities + [Quantity("delayed action")] * bool(task.action_delay)


def list_observation_names(task: CompiledTask) -> list[str]:
    """Return the task's `observation_names`, with the page's symbols for the state's entries."""
    pairs = zip(task.state_names, list_state_quantities(task), strict=False)
    symbols = {name: quantity.name for name, quantity in pairs}
    return [
        " ".join(symbols.get(x, x) for x in str(name).split(" ")) for name in task.observation_names
    ]
