"""This module runs any network or controller on JAX arrays."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ..compiler.tracing import run_operations
from ..policies.activations import ACTIVATIONS
from ..policies.architecture import Network
from ..policies.controller import Controller, resolve_network
from ..policies.traced_step import TracedStep
from ..policies.wiring import NO_WEIGHT, AnyLayer, Wiring
from . import backend  # noqa: F401 (registers the primitives)
from .values import Value, get_array
from .words import get_float_type

# Up to this size a layer is elementwise arithmetic, which XLA fuses with the physics.
_MAX_UNROLLED_WEIGHTS = 128


def _compute_layer(
    wiring: Wiring, weights: jax.Array, layer: AnyLayer, activations: list[Any]
) -> list[jax.Array]:
    """Compute the units without a matrix product, which has a lower precision on a GPU."""

    def multiply(weight: jax.Array, source: jax.Array) -> jax.Array:
        # Only a non-finite source is masked, so that a zero weight keeps its gradient.
        if wiring.kernel_features.skips_zero_weights:
            source = jnp.where((weight == 0) & ~jnp.isfinite(source), 0, source)
        return weight * source

    sources, activate = [activations[i] for i in layer.sources], ACTIVATIONS[layer.activation]
    unit_count = len(layer.weights)
    gates = [(x.factor, x.list_operands(unit_count)) for x in layer.products]
    if layer.weights.size + unit_count * len(gates) <= _MAX_UNROLLED_WEIGHTS:
        zero = jnp.zeros_like(activations[0])
        terms = (
            [multiply(weights[i], x) for i, x in zip(row, sources, strict=True) if i != NO_WEIGHT]
            + [math.prod([activations[x[unit]] for x in xs], start=factor) for factor, xs in gates]
            for unit, row in enumerate(layer.weights.tolist())
        )
        return [get_array(activate(Value(sum(row, zero)))) for row in terms]
    sums = [
        math.prod([jnp.stack(activations[x.start : x.stop]) for x in operands], start=factor)
        for factor, operands in gates
    ]
    if sources:
        is_linked = np.expand_dims(layer.weights != NO_WEIGHT, tuple(range(2, 1 + weights.ndim)))
        matrix = jnp.where(is_linked, weights[layer.weights], 0)
        sums.append(multiply(matrix, jnp.stack(sources)[None]).sum(1))
    return list(get_array(activate(Value(functools.reduce(jnp.add, sums)))))


@functools.singledispatch
def run_computation(
    wiring: Any, weights: jax.Array, observation: Sequence[Any], memory: Sequence[Any]
) -> tuple[jax.Array, list[jax.Array]]:
    """Return the action and the next memory. Each weight and entry may be an array of episodes."""
    activations = [*observation, jnp.full_like(observation[0], wiring.bias_input), *memory]
    for source, target in wiring.initial_state_updates:
        has_started = activations[wiring.state_indices.start] > 0
        activations[target] = jnp.where(has_started, activations[target], activations[source])
    compute_layer = functools.partial(_compute_layer, wiring, weights)
    output, next_memory = wiring.run_step(activations, compute_layer)
    return wiring.gain * output + wiring.offset, next_memory


@run_computation.register(TracedStep)
def _run_traced_step(
    step: TracedStep, weights: jax.Array, observation: Sequence[Any], memory: Sequence[Any]
) -> tuple[jax.Array, list[jax.Array]]:
    inputs = [Value(x) for x in (*observation, *memory, *weights)]
    outputs = run_operations(*step.trace, inputs)
    zero = jnp.zeros_like(observation[0])  # An output may be a constant.
    action, *next_memory = (zero + get_array(x) for x in outputs)
    return action, next_memory


def initialize_memory(network: Network | Controller) -> jax.Array:
    """Return the recurrent state at an episode's start.

    Args:
        network: The architecture, or a controller.

    Returns:
        A vector of zeros, which is empty for a feed-forward network.
    """
    return jnp.zeros(resolve_network(network).get_memory_size(), get_float_type())


def apply_network(
    network: Network | Controller, weights: Any, observation: Any, memory: Any = ()
) -> tuple[jax.Array, jax.Array]:
    """Compute what `network.policy(weights)` does, as a pure JAX function.

    Args:
        network: The architecture or a controller, which must be static under `jax.jit`.
        weights: The weights, of shape (n_weights,), such as a policy's `weights`.
        observation: One observation, of shape (n_inputs,).
        memory: The state of a recurrent network, at first from `initialize_memory`.

    Returns:
        The action, of shape (1,), and the next memory.

    Raises:
        ValueError: `weights`, `observation` or `memory` has the wrong shape.
    """
    architecture, observation = resolve_network(network), jnp.asarray(observation)
    computation = architecture.get_computation(observation.shape[-1] if observation.ndim else 1)
    sizes = {
        "weights": architecture.n_weights,
        "observation": computation.n_inputs,
        "memory": computation.recurrent_size,
    }
    arrays = [jnp.asarray(x, get_float_type()) for x in (weights, observation, memory)]
    for (name, size), array in zip(sizes.items(), arrays, strict=True):
        if array.shape != (size,):
            raise ValueError(f"{name} must have shape ({size},), not {array.shape}")
    action, memory = run_computation(computation, arrays[0], list(arrays[1]), list(arrays[2]))
    return action[None], jnp.array(memory, get_float_type())
