"""The interface of a perturbation, from which every back end derives it."""

import enum
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

from ..math import Number, Numbers, branch_if_any, float_to_bits, fma, normal, to_integer, where
from .distributions import Normal, Uniform

MAX_NOISE = 10**6
# Far above the counters that a task's own formulas use with the episode's key.
_FIRST_NOISE_COUNTER = 2**62


class Stage(enum.Enum):
    """The signals between a policy and a plant, in the order of one step."""

    ACTION = enum.auto()
    ACTUATOR = enum.auto()  # the result of `get_force`, which trajectories record
    DISTURBANCE = enum.auto()  # the force on the plant
    OBSERVATION = enum.auto()  # a list


class Step(NamedTuple):
    """The inputs of a perturbation's formula, besides the signal."""

    task: Any  # with the episode's parameters
    parameters: Numbers  # the perturbation's own
    state: Numbers  # the perturbation's own, all zero at a reset
    step_index: Number
    key: Number  # as the bits of a float
    observation_size: int

    def add_noise(self, value: Number, std: Number, draw_index: int) -> Number:
        """Add a normal draw. Draw 0 of a step is the force's, and the others the observation's."""

        def compute_noisy() -> list[Number]:
            counter = to_integer(self.step_index) * (self.observation_size + 1)
            noise = normal(float_to_bits(self.key), counter + (_FIRST_NOISE_COUNTER + draw_index))
            return [where(std > 0, fma(std, noise, value), value)]

        return branch_if_any(std > 0, compute_noisy, [value], is_likely=True)[0]


@dataclass(frozen=True, order=True)
class Perturbation(ABC):
    """An env keyword that changes one signal. A value of zero must leave the signal's bits.

    Kernels are specialized for an instance, and the keyword's value is data to them. Episodes with
    different values share lanes on the largest of their instances.
    """

    name: ClassVar[str]
    stage: ClassVar[Stage]
    default: ClassVar[Any] = 0.0
    is_optional: ClassVar[bool] = True
    is_random: ClassVar[bool] = False
    is_traced: ClassVar[bool] = True  # whether it is a field of a JAX env's `params`
    # If the keyword takes a distribution: its lowest and highest value, and whether it is integral.
    limits: ClassVar[tuple[float, float] | None] = None
    is_integer: ClassVar[bool] = False
    # "step_count" or "force", if the state starts from that when a running env gets the keyword.
    state_source: ClassVar[str | None] = None

    state_size: int = 0
    parameter_count: int = 1
    row_size: int = 1  # of the state

    @classmethod
    @abstractmethod
    def validate(cls, value: Any, observation_size: int) -> Any:
        """Return the keyword's value in its canonical form, or raise ValueError."""

    @classmethod
    def create(cls, value: Any, observation_size: int) -> Perturbation:
        """Return an instance that is large enough for `value`."""
        return cls()

    def validate_for_task(self, task: Any) -> None:  # noqa: B027 (an optional hook)
        """Raise ValueError if `task` does not declare what gives the keyword its unit."""

    def get_parameters(self, value: Any) -> tuple[float, ...]:
        """Return `value` as `parameter_count` floats. One number stands for all of them."""
        if isinstance(value, tuple):
            return value
        return (
            float(value.mean if isinstance(value, Uniform | Normal) else value),
        ) * self.parameter_count

    def get_max_change(self, parameters: Numbers, task: Any) -> Any:
        """Return a bound on what is added to the force, or to each entry of the observation."""
        return 0.0

    @abstractmethod
    def apply(self, signal: Any, step: Step) -> tuple[Any, Numbers]:
        """Return the changed signal and the next state. This is a formula.

        Row i of the state may matter only while the first parameter is above i.
        """
