"""Policies run in shared lanes once they are rows of weights for one architecture."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ..compiler.layouts import Layout
from ..utils.validation import FloatArray
from .architecture import Architecture
from .base import Policy
from .computation import Program, Runnable
from .controller import ControllerArchitecture
from .graph import Graph, stack_graphs
from .interpreter import HEADER_SIZE, LaneCodeKernel, encode_trace
from .layered import StackedPolicies


@dataclass(frozen=True)
class _ControllerStack(Runnable):
    """Controllers of different structure, for each of which the weights are interpreted code.

    Only episodes use it, so it has just the part of `Architecture` that they need.
    """

    n_inputs: int
    recurrent_size: int
    max_results: int
    bias_input = 1.0
    kernel_features = LaneCodeKernel()

    @property
    def n_weights(self) -> int:
        return HEADER_SIZE + 2 * self.max_results

    @functools.cached_property
    def layout(self) -> Layout:
        activation_count = self.state_indices.stop + 1
        return Layout(activations=activation_count, results=self.max_results, code=self.n_weights)

    def get_program(self, lanes: int) -> Program:
        indices, first_word = np.arange(self.n_weights), self.layout.get_offset("code")
        code = np.array([self.state_indices.stop, first_word])
        return Program(code, first_word + indices, indices, self.layout)

    def count_operations(self, lanes: int) -> int:
        return 8 * lanes * self.max_results

    def get_memory_size(self) -> int:
        return self.recurrent_size

    def get_computation(self, input_count: int | None) -> Self:
        return self


def _stack_controllers(
    architectures: Sequence[ControllerArchitecture], input_count: int
) -> tuple[Any, FloatArray]:
    steps = [architecture.get_computation(input_count) for architecture in architectures]
    state_size = max(step.recurrent_size for step in steps)
    first_state, first_result = input_count + 1, input_count + state_size + 2
    codes = [
        encode_trace(step.trace, step.variable_indices, x.start, first_result, first_state)
        for step, x in zip(steps, architectures, strict=True)
    ]
    rows = np.zeros((len(codes), max(map(len, codes))), np.int64)
    for row, code in zip(rows, codes, strict=True):
        row[: len(code)] = code
    return _ControllerStack(input_count, state_size, int(rows[:, 0].max())), rows.view(np.float64)


def stack_policies(policies: Sequence[Any], task: Any) -> tuple[Architecture, FloatArray] | None:
    """Return one architecture, and for each policy a row of weights that gives exactly its actions.

    Return None unless they share a network, or are all controllers or all graphs of one type.

    Raises:
        ValueError: A policy does not suit `task`.
    """
    if isinstance(policies, StackedPolicies):
        policies.network.validate_for_task(task)
        return policies.network, policies.weights
    if not all(isinstance(policy, Policy) for policy in policies):
        return None
    networks = [policy.network for policy in policies]
    is_shared = all(x is networks[0] or x == networks[0] for x in networks[1:])
    for network in networks[:1] if is_shared else networks:
        network.validate_for_task(task)
    if is_shared:
        return networks[0], np.array([policy.weights for policy in policies])
    if all(isinstance(x, ControllerArchitecture) for x in networks):
        return _stack_controllers(networks, task.observation_size)
    if all(isinstance(x, Graph) and x.recurrent == networks[0].recurrent for x in networks):
        return stack_graphs(networks, policies)
    return None
