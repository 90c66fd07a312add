"""A policy's actions for many observations at once."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from ..compiler.jit import kernel, make_input_type, make_output_type
from ..compiler.lowering import store
from ..utils.validation import FloatArray
from .forward_pass import KernelFeatures, NetworkWidth, forward_pass, select_width
from .wiring import Wiring


@functools.cache
def _compile_batch(lanes: int, features: KernelFeatures) -> Callable[..., None]:
    width = NetworkWidth(lanes, features)

    @kernel(
        *(make_input_type(np.int64), make_output_type(float), make_input_type(float, 2)),
        *(make_output_type(float, 2), make_output_type(float)),
    )
    def compute_actions(
        code: Any, memory: Any, observations: Any, states: Any, actions: Any
    ) -> None:
        """`actions` is padded to a multiple of `lanes`."""
        row_count, input_count = observations.shape
        state_memory = memory[(input_count + 1) * lanes :]
        for first in range(0, row_count, lanes):
            lane_count = min(lanes, row_count - first)
            for lane in range(lane_count):
                for i in range(input_count):
                    memory[i * lanes + lane] = observations[first + lane, i]
                for i in range(states.shape[1]):
                    state_memory[i * lanes + lane] = states[first + lane, i]
            store(actions, first, 0, (forward_pass(width, code, memory),))
            for lane in range(lane_count):
                for i in range(states.shape[1]):
                    states[first + lane, i] = state_memory[i * lanes + lane]

    return compute_actions


class BatchRunner:
    """Has a recurrent state for each of `row_count` rows."""

    def __init__(self, wiring: Wiring, weights: FloatArray, row_count: int) -> None:
        self._lanes = lanes = select_width(row_count, len(weights))[0]
        self._code = wiring.get_program(lanes).code
        self._memory = wiring.allocate_memory(weights, lanes)
        self._compute = _compile_batch(lanes, wiring.kernel_features)
        self.states = np.zeros((row_count, wiring.recurrent_size))

    def compute_actions(self, observations: FloatArray) -> FloatArray:
        actions = np.empty(len(observations) + self._lanes)
        self._compute(self._code, self._memory, observations, self.states, actions)
        return actions[: len(observations), None]
