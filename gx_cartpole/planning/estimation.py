"""This module estimates the state in which a planner's next action will take effect."""

from collections import deque

import numpy as np

from ..control.gains import compute_kalman_gain
from ..control.keywords import compute_force_gain, compute_sensor_deviations, get_keyword
from ..control.linear_plant import LinearPlant
from ..perturbations.distributions import Uniform
from ..tasks.compiled import CompiledTask
from ..utils.validation import FloatArray
from .plant import REFERENCE_STEP_SECONDS, get_step_seconds
from .simulation import Simulator

# The filter's allowance in each reference step for an unknown force, as a fraction of the force
# limit, and for the model's error, as a fraction of the sensor's.
_FORCE_DEVIATION, _MODEL_DEVIATION = 0.05, 0.2
_MIN_SENSOR_DEVIATION = 1e-6


def _design_filter(
    task: CompiledTask, plant: LinearPlant, variances: FloatArray
) -> FloatArray | None:
    """Return the steady-state Kalman gain, for a measurement of the plant's whole state."""
    force_variance = _FORCE_DEVIATION**2
    if (force_noise := get_keyword(task, "force_noise")) and (gain := compute_force_gain(task)):
        force_variance += (force_noise / gain) ** 2
    # A model's error grows with the length of its step, as the effect of a force does.
    model_deviation = _MODEL_DEVIATION * get_step_seconds(task) / REFERENCE_STEP_SECONDS
    sensor = np.diag(variances)
    process = force_variance * plant.b @ plant.b.T + model_deviation**2 * sensor
    return compute_kalman_gain(plant.a, np.eye(len(sensor)), process, sensor)


class StateEstimator:
    """An estimator runs a Kalman filter per possible delay, and uses the best predictor.

    With exact sensors, the estimate of the plant's state is the measurement. The motor's force
    follows from the actions alone. The input of `plant` is a fraction of the force limit.
    """

    def __init__(
        self,
        task: CompiledTask | None,
        simulator: Simulator,
        plant: LinearPlant,
        scale: FloatArray,
        delay: int | Uniform,
    ) -> None:
        low, high = (delay.low, delay.high) if isinstance(delay, Uniform) else (delay, delay)
        # Until the predictions differ, the first is used.
        self._delays = sorted(range(int(low), int(high) + 1), key=lambda x: abs(2 * x - low - high))
        self._simulator = simulator
        deviations = compute_sensor_deviations(task, scale)
        self._variances = np.maximum(deviations, _MIN_SENSOR_DEVIATION) ** 2
        self._gain = (
            _design_filter(task, plant, self._variances) if task and deviations.any() else None
        )
        self.reset()

    def reset(self) -> None:
        action_count = max(self._delays) + 1
        self._actions = deque([0.0] * action_count, action_count)  # the latest first
        self._states = np.zeros((len(self._delays), len(self._variances) + 1))
        self._errors, self._has_prediction = np.zeros(len(self._delays)), False

    def estimate_state(self, measurement: FloatArray) -> FloatArray:
        """Correct the predictions, and return the simulated state after the pending actions."""
        plant_states, best = self._states[:, :-1], 0
        if self._has_prediction and len(self._delays) > 1:
            self._errors += (np.square(measurement - plant_states) / self._variances).sum(1)
            best = int(self._errors.argmin())
        if self._has_prediction and self._gain is not None:
            plant_states += (measurement - plant_states) @ self._gain.T
        else:
            plant_states[:] = measurement
        state = self._states[best]
        for age in reversed(range(self._delays[best])):
            state = self._simulator.step_state(state, self._actions[age])
        return state

    def apply_action(self, action: float) -> None:
        """Predict the state at the next measurement."""
        self._actions.appendleft(action)
        for index, delay in enumerate(self._delays):
            self._states[index] = self._simulator.step_state(
                self._states[index], self._actions[delay]
            )
        self._has_prediction = True
