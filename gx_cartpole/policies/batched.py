"""This module runs a network on many observations in one kernel call."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..compiler.jit import kernel, make_input_type, make_output_type
from ..compiler.lowering import store
from ..utils.validation import FloatArray
from .computation import Computation, PolicyKernel
from .forward_pass import NetworkWidth, forward_pass, select_width


@functools.cache
def _compile_batch(lanes: int, features: PolicyKernel) -> Callable[..., None]:
    width = NetworkWidth(lanes, features)

    @kernel(
        make_input_type(np.int64),
        make_output_type(float),
        make_input_type(np.int64),
        make_input_type(float, 2),
        make_output_type(float, 2),
        make_output_type(float, 2),
        make_output_type(float),
    )
    def compute_actions(
        code: Any,
        memory: Any,
        output_indices: Any,
        observations: Any,
        states: Any,
        outputs: Any,
        actions: Any,
    ) -> None:
        """Fill `outputs`, and `actions`, which is padded to a multiple of `lanes`."""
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
                for i in range(len(output_indices)):
                    # An unsigned index needs no test for wraparound.
                    index = np.uint64(output_indices[i] * lanes + lane)
                    outputs[first + lane, i] = memory[index]

    return compute_actions


class BatchRunner:
    """A runner applies a network to rows, and reads each row's activations at `output_indices`."""

    def __init__(
        self,
        computation: Computation,
        weights: FloatArray,
        row_count: int,
        output_indices: Sequence[int],
    ) -> None:
        self._lanes = lanes = select_width(row_count, 0)[0]
        features, memory = computation.bind_weights(weights, lanes)
        self._compute = functools.partial(
            _compile_batch(lanes, features),
            computation.get_program(lanes).code,
            memory,
            np.array(output_indices, np.int64),
        )

    def compute_actions(
        self, observations: FloatArray, states: FloatArray, outputs: FloatArray
    ) -> FloatArray:
        """Return a column of actions, and fill `outputs`, which may be `states` itself.

        If `states` has no columns, a row starts from the recurrent state that its lane has.
        """
        actions = np.empty(len(observations) + self._lanes)
        self._compute(observations, states, outputs, actions)
        return actions[: len(observations), None]
