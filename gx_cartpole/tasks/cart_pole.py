"""What the cart-pole tasks share: noise on the force, and a scene to draw."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ..math import Number
from ..utils.validation import FloatArray, set_fields, validate_number
from .base import MAX_NOISE, Task


class Scene(NamedTuple):
    """The geometry that a cart-pole frame needs besides the state."""

    track_limit: float
    half_lengths: tuple[float, ...]
    marked_angle: float
    force_limit: float


@dataclass(frozen=True, kw_only=True)
class CartPoleTask(Task):
    """A task whose state is x, ẋ, and each pole's θ and θ̇, and which can therefore be drawn."""

    force_noise: float = 0.0

    def __post_init__(self) -> None:
        set_fields(self, force_noise=validate_number("force_noise", self.force_noise, 0, MAX_NOISE))
        super().__post_init__()

    @classmethod
    def get_randomizable_keywords(cls) -> Sequence[str]:
        return list(cls.parameter_limits)

    @property
    def has_noise(self) -> bool:
        return bool(self.observation_noise or self.force_noise)

    def add_force_noise(self, force: Number) -> Number:
        return self.add_noise(force, self.force_noise, 0)

    @abstractmethod
    def get_scene(self, env_state: FloatArray) -> Scene: ...
