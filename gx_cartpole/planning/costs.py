"""This module compiles the cost of force sequences on a learned model."""

import functools
import uuid
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from ..compiler.fingerprints import Static
from ..compiler.ir import Memory, Value, Values
from ..compiler.jit import kernel, make_input_type, make_output_type
from ..compiler.lowering import Width, formula, load, store
from ..math import fma
from .features import Features, linear_features, physics_features
from .model import Model

LANES = 32
_WIDTH = Width(LANES)


@dataclass(frozen=True)
class _ModelStructure(Static):
    name: str
    state_size: int
    features: Features = field(repr=False, compare=False)  # `name` identifies it


@formula
def _broadcast_state(structure: _ModelStructure, state: Memory) -> tuple[Values, Value]:
    lane_state = [state.load(i).broadcast(LANES) for i in range(structure.state_size)]
    return lane_state, state.make_zeros(LANES)


@formula
def _step_model(
    structure: _ModelStructure,
    coefficients: Memory,
    weights: Memory,
    state: Values,
    force: Value,
    cost: Value,
) -> tuple[Values, Value]:
    next_state = list(state)
    for row, term in enumerate(structure.features(list(state), force)):
        for i in range(structure.state_size):
            coefficient = coefficients.load(row * structure.state_size + i)
            next_state[i] = fma(coefficient, term, next_state[i])
    for i, value in enumerate([*next_state, force]):
        cost = fma(weights.load(i) * value, value, cost)
    return next_state, cost


@functools.lru_cache(maxsize=32)
def _compile_cost_kernel(structure: _ModelStructure, cache: bool) -> Callable[..., None]:
    @kernel(
        make_input_type(float, 2),
        make_input_type(float),
        make_input_type(float),
        make_input_type(float, 2),
        make_output_type(float),
        cache=cache,
    )
    def compute_costs(coefficients: Any, weights: Any, start: Any, forces: Any, costs: Any) -> None:
        """Fill `costs`. `forces` has a column per sequence, padded to a multiple of `LANES`."""
        for first in range(0, len(costs), LANES):
            state, cost = _broadcast_state(structure, start)
            for step in range(len(forces)):
                force = load(_WIDTH, forces, step * len(costs) + first)
                state, cost = _step_model(structure, coefficients, weights, state, force, cost)
            store(costs, first, 0, (cost,))

    return compute_costs


@functools.lru_cache(maxsize=32)
def get_cost_kernel(model: Model) -> Callable[..., None]:
    # A user's function may be edited, so it is compiled for each model and not cached on disk.
    is_built_in = model.features in (linear_features, physics_features)
    name = model.features.__name__ if is_built_in else uuid.uuid4().hex
    structure = _ModelStructure(name, model.coefficients.shape[1], model.features)
    return _compile_cost_kernel(structure, cache=is_built_in)
