"""The env keywords as a type, from which editors complete and check them.

Annotate a function's keywords as `**keywords: Unpack[EnvKeywords]`, with this module's `Unpack`.
"""

from collections.abc import Callable, Sequence
from typing import Any, TypedDict, TypeVar

from numpy.typing import ArrayLike, DTypeLike

from ..perturbations.distributions import Distribution, Uniform

# mypy ignores `extra_items`, and would reject the keywords of a user's task or optimizer. It alone
# treats MYPY as true, so it sees `**keywords: Any`. Pyright would prefer a `type Unpack` statement
# to the import, even in this branch.
MYPY = False
if MYPY:
    _T = TypeVar("_T")
    type _Unchecked[T] = Any
    Unpack = _Unchecked[_T]
else:
    from typing import Unpack as Unpack

type Parameter = float | Distribution


class EnvKeywords(TypedDict, total=False, extra_items=Any):  # type: ignore[call-arg]
    """The keywords of the built-in tasks. Any other name may be a field of a user's task."""

    cart_mass: Parameter
    pole_mass: Parameter | Sequence[Parameter]
    half_length: Parameter | Sequence[Parameter]
    gravity: Parameter
    track_friction: Parameter
    friction_law: str
    hinge_friction: Parameter | Sequence[Parameter]
    force_limit: Parameter
    force_floor: Parameter
    track_limit: Parameter
    failure_angle: Parameter
    start: ArrayLike
    start_spread: ArrayLike
    observation_scale: ArrayLike | None
    observation_noise: ArrayLike
    force_noise: float
    action_delay: int | Uniform
    observation_delay: int | Uniform
    motor_time_constant: Parameter
    observation_resolution: ArrayLike
    impulses: Sequence[tuple[int, float]]
    step_seconds: float
    episode_seconds: float
    viscosity: Parameter
    motor_gain: Parameter
    pole_length: Parameter | Sequence[Parameter]
    centre_of_mass: Parameter | Sequence[Parameter] | None
    pole_inertia: Parameter | Sequence[Parameter] | None
    dry_friction: Parameter
    actuator: str
    acceleration_limit: Parameter
    reference: Sequence[tuple[float, float]]
    reward_function: Callable[..., Any] | None
    dtype: DTypeLike
    setup: str | None
    fitness: str
    min_generalization: int
    counts_failing_step: bool
    counting: str
