"""The interface that every task implements."""

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from ..compiler.tracing import Trace, list_dependencies, trace_function
from ..math import Number, Numbers, float_to_bits, floor
from ..utils.metrics import Metric
from ..utils.validation import FloatArray, set_fields, validate_field, validate_number
from .shapes import Quantity, Scene

# The metadata of a built-in task's field: only the id sets it; files omit it at its default; it
# takes no distribution; no formula reads it, so kernels do not depend on it.
FIXED, OPTIONAL, DETERMINISTIC, UNREAD = (
    {x: True} for x in ("fixed", "optional", "deterministic", "unread")
)


@dataclass(frozen=True)
class Task(ABC):
    """A control task with one action from −1 to 1. Subclass it as a frozen dataclass.

    The subclass's fields are the env's keywords. Floats and tuples of numbers are run-time
    parameters, and a field of another type is a compile-time constant.

    Most methods are formulas: they use only operators and `gx.math`, and cannot branch on a state
    or on a float field. A state starts with the entries of `state_names`, and may continue with
    anything else that an episode must keep.

    Attributes:
        state_names: The names of the state's first entries, which an env shows as its `state`.
        observation_names: A name for each entry of the observation. It is optional.
        max_steps: The length of an episode. If it depends on the fields, define it as a property.
        has_horizon: Whether an episode ends at `max_steps` even if the env has no time limit.
        step_seconds: The time that a step takes. Annotate it as a float to make it a keyword.
        substep_count: The number of integrator steps in a step. If it depends on the fields, define
            it as a `functools.cached_property` that is a formula; it is computed once per episode.
        observation_bound: Each entry of the observation is clipped to plus or minus this.
        reward_threshold: The return from which an episode succeeds, unless you define `is_success`.
        metrics: The entries of `get_final_info` whose means `gx.verify` and studies report.
        parameter_limits: For a field, the lowest and the highest value that it can have. A
            `gx.Normal` is truncated there.
    """

    state_names: ClassVar[tuple[str, ...]]
    observation_names: ClassVar[Sequence[str]] = ()
    max_steps: ClassVar[int]
    has_horizon: ClassVar[bool] = False
    step_seconds: ClassVar[float] = 0.02
    substep_count: ClassVar[Number] = 1
    observation_bound: ClassVar[float] = 1e30
    reward_threshold: ClassVar[float | None] = None
    metrics: ClassVar[Sequence[Metric]] = ()
    parameter_limits: ClassVar[Mapping[str, tuple[float, float]]] = frozendict()
    # The most that perturbations add to the force. The compiled form sets it on each instance.
    _max_disturbance: ClassVar[Number] = 0.0
    # The keywords from whose lengths the defaults of others follow.
    _size_keywords: ClassVar[tuple[str, ...]] = ()
    # The index of the unnamed state entry that holds the first entry's target, if there is one.
    _reference_index: ClassVar[int | None] = None

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            value = validate_field(type(self), field, getattr(self, field.name))
            set_fields(self, **{field.name: value})

    @abstractmethod
    def sample_initial_state(self, key: Number) -> Numbers:
        """Return an episode's first state. This is a formula.

        Args:
            key: The episode's random key, for `gx.math.uniform` and `gx.math.normal`.
        """

    @abstractmethod
    def get_observation(self, state: Numbers) -> Numbers:
        """Return the list of numbers that a policy sees in `state`. This is a formula."""

    @abstractmethod
    def step_state(self, state: Numbers, action: Number) -> tuple[Numbers, Number, Number]:
        """Advance `state` by one step. This is a formula.

        Args:
            state: The state before the step.
            action: One number from −1 to 1.

        Returns:
            The next state, the reward, and whether the episode terminates.
        """

    def get_force(self, action: Number) -> Number:
        """Return the actuator's force or torque for `action`. This is a formula.

        It sets the unit of `force_noise`, of `impulses`, of a trajectory's `forces`, and of B in
        `gx.linearize_dynamics`. Call it in `step_state`, with the action as you got it.
        """
        return action

    def transmit_force(self, state: Numbers, force: Number) -> Number:
        """Return what acts on the plant in `state` for the actuator's `force`. This is a formula.

        `force_noise` and `impulses` add to the result. If you define it, as for a gearbox, call it
        in `step_state` with the state as you got it and the result of `get_force`.
        """
        return force

    def is_success(self, state: Numbers, episode_return: Number, terminated: Number) -> Number:
        """Return whether an ended episode succeeded. This is a formula.

        Args:
            state: The episode's last state.
            episode_return: The sum of its rewards.
            terminated: Whether `step_state` ended it, and not the time limit.
        """
        return episode_return >= self.reward_threshold

    def get_final_info(self, state: Numbers) -> dict[str, Number]:
        """Return the `info` of an episode's last step, from its last `state`. This is a formula."""
        return {}

    def get_scene(self, state: Numbers) -> Scene | None:
        """Return the shapes that frames, GIFs and pages show for `state`, or None for no picture.

        This is a formula of the state, but it may branch on any field.
        """
        return None

    def get_quantities(self) -> Mapping[str, Quantity]:
        """Return the labels, units and limits of state entries and of "force", by name."""
        return {}

    def get_observation_scale(self) -> tuple[float, ...] | None:
        """Return what each entry of the observation has been divided by, or None if unknown."""
        return None

    def compute_observation_bounds(self, state_extent: FloatArray) -> FloatArray | float:
        """Return the largest magnitude that each entry of the observation can reach.

        Args:
            state_extent: The largest magnitude of each state entry that the caller has assigned.
        """
        return self.observation_bound

    def compute_smooth_step(self, state: Numbers, force: Number) -> Numbers:
        """Return the step that `gx.linearize_dynamics` differentiates.

        Override it to leave out what has no derivative at rest, such as dry friction.

        Args:
            state: The entries of `state_names`.
            force: The force, in the unit of `get_force`.

        Returns:
            The same entries after the step.

        Raises:
            ValueError: If the force is constant near zero, or the step reads unnamed entries.
        """
        name, tiny_action = type(self).__name__, 2.0**-30
        gain = (self.get_force(tiny_action) - self.get_force(-tiny_action)) / (2 * tiny_action)
        if not gain:
            raise ValueError(f"the force of {name} does not change with an action near zero")
        size, unnamed_size = len(state), self._describe_start()[0] - len(state)

        def step_named(*inputs: Number) -> Numbers:
            return self.step_state(list(inputs[1:]), inputs[0])[0][:size]

        trace = trace_function(step_named, 1 + size + unnamed_size, has_list=True, is_task=True)
        if any(index > size for indices in list_dependencies(trace) for index in indices):
            raise ValueError(
                f"a step of {name} depends on state entries after its state_names, which A "
                "and B would omit; name those entries too"
            )
        with np.errstate(all="ignore"):  # Only discarded results depend on the unnamed entries.
            return step_named(force / gain, *state, *np.zeros(unnamed_size))

    def _complete_keywords(self, keywords: dict[str, Any]) -> dict[str, Any]:
        """Return what `keywords` stand for when they replace those of this task."""
        return keywords

    def _describe_start(self) -> tuple[int, int, bool]:
        """Return the sizes of the state and the observation, and whether the start is random."""
        start = list_dependencies(
            trace_function(
                lambda key: self.sample_initial_state(float_to_bits(key)), 1, True, is_task=True
            )
        )
        return len(start), len(self._trace_observation(len(start)).operations[-1][1:]), any(start)

    def _observes_state_entries(self) -> bool:
        """Return whether each entry of the observation is an entry of the state, unchanged."""
        operations = self._trace_observation(self._describe_start()[0]).operations
        return all(name == "input" for name, *_ in operations[:-1])

    def _trace_observation(self, state_size: int) -> Trace:
        return trace_function(
            lambda *state: self.get_observation(list(state)), state_size, True, is_task=True
        )

    def _defines(self, method_name: str) -> bool:
        return getattr(type(self), method_name) is not getattr(Task, method_name)

    @staticmethod
    def _list_extreme_parameters(
        names: Sequence[str], ranges: Sequence[tuple[float, float]]
    ) -> Iterable[Sequence[float]]:
        """Return the combinations of the ends of these fields' ranges that are validated."""
        return zip(*ranges, strict=True)


def validate_step_seconds(value: Any) -> float:
    return validate_number("step_seconds", value, 1e-5, 10)


def count_steps(seconds: Number, step_seconds: Number) -> Number:
    """Return the whole number of steps that is nearest to `seconds`. This is a formula."""
    return floor(seconds / step_seconds + 0.5)


def is_overridden(task: Task, method_name: str) -> bool:
    return task._defines(method_name)
