"""This module estimates the state in which a planner's next action will take effect."""

import itertools
from collections import deque

import numpy as np

from ..control.gains import compute_kalman_gain
from ..control.keywords import compute_force_gain, compute_sensor_deviations, get_keyword
from ..control.linear_plant import LinearPlant
from ..perturbations.distributions import Uniform
from ..tasks.compiled import CompiledTask
from ..utils.validation import FloatArray
from .plant import REFERENCE_STEP_SECONDS, get_step_seconds
from .sensors import Sensors
from .simulation import Simulator

# The filter's allowance in each reference step for an unknown force, as a fraction of the force
# limit, and for the model's error, as a fraction of the sensor's.
_FORCE_DEVIATION, _MODEL_DEVIATION = 0.05, 0.2
_MIN_SENSOR_DEVIATION = 1e-6


def _design_filter(
    task: CompiledTask, plant: LinearPlant, c: FloatArray, variances: FloatArray
) -> FloatArray:
    """Return the steady-state Kalman gain, for the measurement `c @ state`."""
    force_variance = _FORCE_DEVIATION**2
    if (force_noise := get_keyword(task, "force_noise")) and (gain := compute_force_gain(task)):
        force_variance += (force_noise / gain) ** 2
    # A model's error grows with the length of its step, as the effect of a force does.
    model_deviation = _MODEL_DEVIATION * get_step_seconds(task) / REFERENCE_STEP_SECONDS
    sensor, inverse = np.diag(variances), np.linalg.pinv(c)
    # How the force couples the entries depends on the pose, so an entry that has no sensor also
    # gets an error of its own. Otherwise the gain would hold only near the zero state.
    coupling = 1 + np.diag(~c.any(0))
    process = force_variance * coupling * (plant.b @ plant.b.T)
    process += model_deviation**2 * inverse @ sensor @ inverse.T
    if (filter_gain := compute_kalman_gain(plant.a, c, (process + process.T) / 2, sensor)) is None:
        raise ValueError(
            f"the observation of {task.id} does not reveal all unstable parts of its state"
        )
    return filter_gain


def _list_delays(delay: int | Uniform) -> list[int]:
    """Return the possible delays, from the middle of their range outwards."""
    low, high = (delay.low, delay.high) if isinstance(delay, Uniform) else (delay, delay)
    return sorted(range(int(low), int(high) + 1), key=lambda x: abs(2 * x - low - high))


class StateEstimator:
    """An estimator runs a Kalman filter per possible pair of delays, and uses the best predictor.

    With exact sensors for the whole state, the estimate is the measurement. Unnamed entries and the
    motor's force follow from the model alone. The input of `plant` is the action.
    """

    def __init__(
        self,
        task: CompiledTask | None,
        simulator: Simulator,
        sensors: Sensors,
        plant: LinearPlant,
        scale: FloatArray,
        action_delay: int | None,
    ) -> None:
        delays = {x.name: task.keywords[x.name] for x in task.perturbations} if task else {}
        if action_delay is not None:
            delays["action_delay"] = action_delay
        ranges = (_list_delays(delays.get(x, 0)) for x in ("action_delay", "observation_delay"))
        # Until the predictions differ, the first pair is used.
        self._delays = list(itertools.product(*ranges))
        self._simulator, self._sensors, c = simulator, sensors, sensors.matrix
        deviations = compute_sensor_deviations(task, scale)
        self._variances = np.maximum(deviations, _MIN_SENSOR_DEVIATION) ** 2
        self._gain = np.eye(len(plant.a))
        if task and (deviations.any() or np.linalg.matrix_rank(c) < len(plant.a)):
            self._gain = _design_filter(task, plant, c, self._variances) @ c

    def start_episodes(self, count: int) -> None:
        """Start `count` episodes. Each array has a row per episode."""
        action_count = max(map(sum, self._delays)) + 1
        self._actions = deque([np.zeros(count)] * action_count, action_count)  # the latest first
        self._states = np.tile(self._simulator.start, (count, len(self._delays), 1))
        self._errors, self._step_count = np.zeros((count, len(self._delays))), 0

    def select_episodes(self, mask: np.ndarray) -> None:
        self._actions = deque([x[mask] for x in self._actions], self._actions.maxlen)
        self._states, self._errors = self._states[mask], self._errors[mask]

    def estimate_states(self, measurements: FloatArray) -> FloatArray:
        """Correct the predictions, and return the simulated states after the pending actions."""
        innovations = self._sensors.compute_innovations(measurements, self._states)
        if self._step_count and len(self._delays) > 1:
            errors = innovations @ self._sensors.matrix.T
            self._errors += (np.square(errors) / self._variances).sum(2)
        corrections = innovations @ self._gain.T if self._step_count else innovations
        self._states[:, :, : len(self._gain)] += corrections
        states = self._states[:, 0]
        if len(self._delays) > 1:
            best = self._errors.argmin(1)
            states = self._states[np.arange(len(best)), best]
        pending_counts = [x + min(y, self._step_count) for x, y in self._delays]
        for age in reversed(range(max(pending_counts))):
            previous, states = states, self._simulator.step_states(states, self._actions[age])
            if age >= min(pending_counts):
                states = np.where(age < np.array(pending_counts)[best, None], states, previous)
        return states

    def apply_actions(self, actions: FloatArray) -> None:
        """Predict the states of the next measurements."""
        self._actions.appendleft(actions)
        for index, (action_delay, observation_delay) in enumerate(self._delays):
            if self._step_count >= observation_delay:  # Until then, the first one is repeated.
                self._states[:, index] = self._simulator.step_states(
                    self._states[:, index], self._actions[action_delay + observation_delay]
                )
        self._step_count += 1
