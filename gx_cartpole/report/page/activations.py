"""A policy's activations along an episode, from the compiled forward pass."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ...compiler.jit import kernel, make_input_type, make_output_type
from ...policies.base import Policy
from ...policies.forward_pass import KernelFeatures, NetworkWidth, forward_pass
from ...utils.validation import FloatArray


@functools.cache
def _compile_recorder(features: KernelFeatures) -> Callable[..., None]:
    width, indices_type = NetworkWidth(1, features), make_input_type(np.int64)

    @kernel(
        *(indices_type, indices_type, make_output_type(float), make_input_type(float, 2)),
        *(indices_type, indices_type, make_output_type(float, 2)),
    )
    def record_activations(
        code: Any,
        code_without_updates: Any,
        memory: Any,
        observations: Any,
        is_recorded: Any,
        indices: Any,
        activations: Any,
    ) -> None:
        row = 0
        for step in range(len(observations)):
            for i in range(observations.shape[1]):
                memory[i] = observations[step, i]
            # The state updates overwrite values that the units read, so a recorded step first
            # has a pass without them.
            for is_recording_pass in range(is_recorded[step], -1, -1):
                forward_pass(width, code_without_updates if is_recording_pass else code, memory)
                if is_recording_pass:
                    for i in range(len(indices)):
                        activations[row, i] = memory[indices[i]]
                    row += 1

    return record_activations


class ActivationRecorder:
    """Takes an episode's observations in order, and keeps the recurrent state between calls."""

    def __init__(self, policy: Policy, activation_indices: Sequence[int]) -> None:
        wiring = policy.network.wiring
        without_updates = dataclasses.replace(wiring, state_updates=(), _programs={})
        self._codes = wiring.get_program(1).code, without_updates.get_program(1).code
        self._memory = wiring.allocate_memory(policy.weights, 1)
        self._indices = np.array(activation_indices, np.int64)
        self._record = _compile_recorder(wiring.kernel_features)

    def record_steps(self, observations: FloatArray, is_recorded: np.ndarray) -> FloatArray:
        """A row of activations for each observation that the mask `is_recorded` selects."""
        activations = np.empty((is_recorded.sum(), len(self._indices)))
        inputs = np.ascontiguousarray(observations), is_recorded.astype(np.int64), self._indices
        self._record(*self._codes, self._memory, *inputs, activations)
        return activations
