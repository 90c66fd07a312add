"""This module records a policy's activations along an episode, with the batch kernel."""

from collections.abc import Sequence

import numpy as np

from ...policies.base import Policy
from ...policies.batched import BatchRunner
from ...utils.validation import FloatArray


class ActivationRecorder:
    """A recorder takes an episode's observations in order, and keeps the state between calls."""

    def __init__(self, policy: Policy, input_count: int, activation_indices: Sequence[int]) -> None:
        computation = policy.network.get_computation(input_count)
        # With one lane, each row continues from the recurrent state of the previous row.
        self._state_runner = BatchRunner(computation, policy.weights, 1, computation.state_indices)
        # The state updates would overwrite values that the units read.
        without_updates = computation.remove_state_updates()
        self._unit_runner = BatchRunner(without_updates, policy.weights, 1, activation_indices)
        self._state = np.zeros(computation.recurrent_size)
        self._activation_count = len(activation_indices)

    def record_steps(self, observations: FloatArray, is_recorded: np.ndarray) -> FloatArray:
        """Return a row of activations for each observation that the mask `is_recorded` selects."""
        observations = np.ascontiguousarray(observations)
        states = np.empty((len(observations) + 1, len(self._state)))
        if states.size:
            states[0] = self._state
            self._state_runner.compute_actions(observations, states[:, :0], states[1:])
            self._state = states[-1]
        activations = np.empty((is_recorded.sum(), self._activation_count))
        inputs = observations[is_recorded], states[:-1][is_recorded]
        self._unit_runner.compute_actions(*inputs, activations)
        return activations
