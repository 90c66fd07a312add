"""A learned model predicts a step as a linear function of features."""

import functools
import uuid
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..compiler.ir import Memory, Value, Values
from ..control.keywords import compute_task_lag
from ..math import fma
from ..perturbations.motor_lag import LagFractions, step_lag
from ..tasks.cart_scene import list_cart_state_names
from ..tasks.compiled import CompiledTask
from ..utils.validation import FloatArray, get_function_name, set_fields, validate_array
from .features import BUILT_IN_FEATURES, Features, compute_terms
from .sensors import Sensors
from .simulation import MAX_LANES, ModelStep, Simulator
from .transitions import Transitions


@dataclass(frozen=True)
class _FeatureStep(ModelStep):
    """A learned step, whose parameters are the two `LagFractions` and then the coefficients."""

    lanes = MAX_LANES

    name: str
    state_size: int
    features: Features = field(repr=False, compare=False)  # `name` identifies it

    @property
    def is_cached(self) -> bool:
        return self.name in BUILT_IN_FEATURES

    def step_state(self, parameters: Memory, state: Values, action: Value) -> Values:
        lag = LagFractions(parameters.load(0), parameters.load(1))
        (mean_force, force), next_state = step_lag(state[-1], action, lag), list(state[:-1])
        for row, term in enumerate(self.features(list(state[:-1]), mean_force)):
            for i in range(self.state_size):
                coefficient = parameters.load(2 + row * self.state_size + i)
                next_state[i] = fma(coefficient, term, next_state[i])
        return [*next_state, force]


@dataclass(frozen=True, eq=False)
class Model:
    """A model predicts the change of state over one step, as its features times `coefficients`.

    Attributes:
        features: A function of the state's components and the force, which returns the terms.
        coefficients: An array with a row per feature and a column per state component.
        task: The task of the recorded env, if that is known. A planner reads the delay, the motor
            lag and the sensors' errors from it, but none of its physics.

    Raises:
        ValueError: `coefficients` is not finite, or does not have a row per feature.
    """

    features: Features
    coefficients: FloatArray
    task: CompiledTask | None = None

    _force_gain = 1.0  # the simulated motor's force per unit of the action
    _reference_index = None

    def __post_init__(self) -> None:
        state_size = validate_array("coefficients", self.coefficients, None, None).shape[1]
        with np.errstate(all="ignore"):
            terms = compute_terms(self.features, np.ones((1, state_size)), np.ones(1))
        coefficients = validate_array("coefficients", self.coefficients, terms.shape[1], state_size)
        set_fields(self, coefficients=coefficients)

    def predict(self, states: ArrayLike, forces: ArrayLike) -> FloatArray:
        """Predict the state after one step.

        Args:
            states: One state, or an array with a state per row.
            forces: The force for each state, as a fraction of the force limit.

        Returns:
            The next states, in the shape of `states`.
        """
        current_states = np.asarray(states, dtype=np.float64)
        terms = compute_terms(self.features, current_states, np.asarray(forces))
        return current_states + terms @ self.coefficients

    def errors(self, transitions: Transitions) -> FloatArray:
        """Return the predicted minus the recorded next state for each row of `transitions`."""
        return self.predict(transitions.states, transitions.forces) - transitions.next_states

    @functools.cached_property
    def _step(self) -> _FeatureStep:
        # A user's function may be edited, so it is compiled for each model and not cached on disk.
        names = (name for name, x in BUILT_IN_FEATURES.items() if x is self.features)
        name = next(names, uuid.uuid4().hex)
        return _FeatureStep(name, self.coefficients.shape[1], self.features)

    @property
    def _state_names(self) -> tuple[str, ...]:
        size = self.coefficients.shape[1]
        if self.task and self.task.observation_size == size:
            return tuple(self.task.observation_names)
        return list_cart_state_names(size // 2)[:size]

    def _create_simulator(self) -> Simulator:
        parameters = np.append(compute_task_lag(self.task), self.coefficients)
        return Simulator(self._step, parameters, np.zeros(len(self._state_names) + 1))

    def _create_sensors(self) -> Sensors:
        return Sensors(np.eye(len(self._state_names)))

    def _compute_smooth_step(self, state: FloatArray, action: float) -> FloatArray:
        return self.predict(state, action)

    def _serialize(self) -> dict[str, Any]:
        if not self._step.is_cached:
            raise ValueError(
                f"a file cannot hold the features {get_function_name(self.features)}, since it "
                f"holds no code; only {' and '.join(BUILT_IN_FEATURES)} can be saved"
            )
        coefficients = self.coefficients.tolist()
        return {"kind": "learned", "features": self._step.name, "coefficients": coefficients}
