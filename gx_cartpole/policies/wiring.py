"""A wiring is the one form in which compiled code runs every kind of network.

A network's *activations* are numbered: its inputs, the bias input, its recurrent state, and then
each layer's units. A layer's units take weighted sums of the same list of earlier activations.
After the last layer, some activations are copied into the recurrent state. A wiring is data, so a
new network compiles nothing.
"""

import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any, NamedTuple, Self

import numpy as np

from ..compiler.jit import allocate_aligned_zeros
from ..compiler.layouts import Layout
from ..utils.validation import (
    FloatArray,
    IntArray,
    validate_choice,
    validate_integer,
    validate_number,
)
from .activations import ACTIVATIONS, BOUNDED_ACTIVATIONS, get_default_activations
from .computation import Computation, PolicyKernel, Program
from .forward_pass import GROUPS_PER_BLOCK, NO_OPERAND, KernelFeatures, get_group_size

NO_WEIGHT = -1


class Product(NamedTuple):
    """A product is a term without a weight in the sum of each unit of a layer, as a gate needs.

    Unit i gets `factor` times the activations `first` + i and `second` + i.

    Attributes:
        first: The index of the first unit's first operand.
        second: That of its second operand, or None if the term has only one.
        factor: A constant factor.
    """

    first: int
    second: int | None = None
    factor: float = 1.0

    def list_operands(self, unit_count: int) -> list[range]:
        """Return, for each operand, its activation index for each of `unit_count` units."""
        return [range(x, x + unit_count) for x in (self.first, self.second) if x is not None]


class Layer(NamedTuple):
    """A layer is a group of units that read the same earlier activations.

    Attributes:
        sources: The indices of the activations that the units read.
        weights: An integer array with a row per unit and a column per source. Each entry is an
            index into the network's weights, or `NO_WEIGHT` for an absent link.
        activation: The name of the units' activation function, such as "tanh" or "relu".
    """

    sources: Sequence[int]
    weights: IntArray
    activation: str

    @property
    def products(self) -> Sequence[Product]:
        """Return no terms, which distinguishes this from a `GatedLayer`."""
        return ()


class GatedLayer(NamedTuple):
    """A `Layer` whose units add `products` to their weighted sums."""

    sources: Sequence[int]
    weights: IntArray
    activation: str
    products: Sequence[Product]


type AnyLayer = Layer | GatedLayer


def _get_bits(*numbers: float) -> list[int]:
    return np.array(numbers, float).view(np.int64).tolist()


def copy_activations[T](activations: list[T], updates: Sequence[tuple[int, int]]) -> list[T]:
    """Return a copy of `activations` with each (source, target) of `updates` applied in order."""
    activations = list(activations)
    for source, target in updates:
        activations[int(target)] = activations[int(source)]
    return activations


@dataclass(eq=False)
class Wiring(Computation):
    """A wiring describes the computation of a network. `Network.wire` returns one.

    Attributes:
        n_inputs: The number of entries in an observation.
        recurrent_size: The number of entries in the recurrent state, which starts as zeros.
        layers: The layers, in the order of computation.
        state_updates: The (source, target) copies between activations that are made, in this
            order, after each step.
        initial_state_updates: The copies that are made before a step while the first entry of
            the recurrent state is 0.
        gain: The factor on the last unit. The action is that product plus `offset`.
        offset: The constant term of the action.
        bias_input: The value of the constant activation that follows the inputs.
        is_sparse: Whether a weight of zero stands for an absent link, as `NO_WEIGHT` does.
    """

    n_inputs: int
    recurrent_size: int
    layers: Sequence[AnyLayer]
    state_updates: Sequence[tuple[int, int]] = ()
    initial_state_updates: Sequence[tuple[int, int]] = ()
    gain: float = 1
    offset: float = 0
    bias_input: float = 1.0
    is_sparse: bool = False
    _programs: dict[int, Program] = field(default_factory=dict, init=False, repr=False)

    @property
    def output_index(self) -> int:
        """Return the activation index of the last unit, from which the action is computed."""
        return self.state_indices.stop + sum(len(layer.weights) for layer in self.layers) - 1

    def enumerate_layers(self) -> Iterator[tuple[range, AnyLayer]]:
        """Yield the activation indices of each layer's units, and the layer."""
        units = self.state_indices
        for layer in self.layers:
            units = range(units.stop, units.stop + len(layer.weights))
            yield units, layer

    def run_step[T](
        self, activations: list[T], compute_layer: Callable[[AnyLayer, list[T]], list[T]]
    ) -> tuple[T, list[T]]:
        """Run the layers and the state updates on the values of an array library.

        Args:
            activations: The inputs, the bias input and the recurrent state.
            compute_layer: Takes a layer and all earlier activations, and returns its units' values.

        Returns:
            The value of the last unit, and the next recurrent state.
        """
        for layer in self.layers:
            activations = activations + compute_layer(layer, activations)
        updated = copy_activations(activations, self.state_updates)
        return activations[-1], [updated[index] for index in self.state_indices]

    def validate(self, n_inputs: int, n_weights: int) -> None:
        """Check all indices, since the kernels have no bounds checks.

        Args:
            n_inputs: The network's number of inputs.
            n_weights: The network's number of weights.

        Raises:
            ValueError: A field is invalid, a layer reads an activation that is not earlier, or
                the layers do not use exactly the network's weights.
        """
        for name in ("gain", "offset", "bias_input"):
            validate_number(f"a wiring's {name}", getattr(self, name))
        state_size = validate_integer("recurrent_size", self.recurrent_size, 0, 2**31)
        activation_count = n_inputs + 1 + state_size
        conditions = [self.n_inputs == n_inputs]
        for layer in self.layers:
            sources, weights, activation, *_ = layer
            validate_choice("activation", activation, ACTIVATIONS)
            if not (isinstance(weights, np.ndarray) and weights.dtype.kind == "i"):
                raise ValueError("a Layer's weights must be a NumPy array of integer indices")
            conditions += [len(weights) > 0, weights.shape[1:] == (len(sources),)]
            conditions += [int(x) == x and 0 <= x < activation_count for x in sources]
            for product in layer.products:
                validate_number("a product's factor", product.factor)
                operands = product.list_operands(len(weights))
                conditions += [x.start >= 0 and x.stop <= activation_count for x in operands]
            activation_count += len(weights)
        updated = chain(*self.state_updates, *self.initial_state_updates)
        conditions += [int(x) == x and 0 <= x < activation_count for x in updated]
        if not (self.layers and all(conditions)):
            raise ValueError(
                "a wiring's layers must read earlier activations, with a weight for each"
            )
        used = np.concatenate([layer.weights.ravel() for layer in self.layers])
        if not np.array_equal(np.unique(used[used != NO_WEIGHT]), np.arange(n_weights)):
            raise ValueError(f"a wiring must use each of the network's {n_weights} weights")

    @functools.cached_property
    def kernel_features(self) -> KernelFeatures:
        """Return the optional features that a kernel needs in order to run this wiring."""
        activations = {layer.activation for layer in self.layers}
        has_absent_link = self.is_sparse or any(NO_WEIGHT in x.weights for x in self.layers)
        has_products = any(layer.products for layer in self.layers)
        return KernelFeatures(
            has_all_activations=not activations <= get_default_activations(has_products).keys(),
            skips_zero_weights=has_absent_link and not activations <= BOUNDED_ACTIVATIONS,
            has_products=has_products,
        )

    def get_definition(self) -> tuple[Any, ...]:
        """Return all that determines the function of the network, as plain data."""
        program = self.get_program(1)
        arrays = program.code, program.weight_offsets, program.weight_indices
        activations = [layer.activation for layer in self.layers]
        return *(x.tobytes() for x in arrays), activations, float(self.bias_input), self.is_sparse

    def get_program(self, lanes: int) -> Program:
        """Return the wiring encoded for a kernel with `lanes` lanes."""
        if lanes not in self._programs:
            self._programs[lanes] = self._encode(get_group_size(lanes))
        return self._programs[lanes]

    def bind_weights(self, weights: FloatArray, lanes: int) -> tuple[PolicyKernel, FloatArray]:
        """Return the kernel and the memory of a forward pass with `weights` in all `lanes`."""
        if lanes == 1:
            return super().bind_weights(weights, lanes)
        # With a copy for each lane, a wide network would not fit the processor's cache.
        program = self.get_program(lanes)
        shift = program.memory_layout.get_offset("weights") * (lanes - 1)
        memory = allocate_aligned_zeros(program.memory_layout.size + shift)
        memory[program.weight_offsets + shift] = weights[program.weight_indices]
        memory[self.n_inputs * lanes :][:lanes] = self.bias_input
        return self.kernel_features._replace(shares_weights=True), memory

    def remove_state_updates(self) -> Self:
        """Return the wiring without `state_updates`."""
        return replace(self, state_updates=())

    def _encode(self, group_size: int) -> Program:
        """Encode the wiring in the order in which `forward_pass` reads it."""
        code = [self.n_inputs + 1, len(self.initial_state_updates)]
        code += [*chain(*self.initial_state_updates), len(self.layers)]
        offsets, indices = [], []
        packed_count = 0
        for units, layer in self.enumerate_layers():
            sources, weights, activation, *_ = layer
            group_count = -(-len(weights) // group_size)
            code += [list(ACTIVATIONS).index(activation), units.start, group_count]
            code += [len(sources), *sources]
            if self.kernel_features.has_products:
                code.append(len(layer.products))
                for first, second, factor in layer.products:
                    code += [first, NO_OPERAND if second is None else second, *_get_bits(factor)]
            unit, source = np.nonzero(weights != NO_WEIGHT)
            # The units that are summed together, a block or a group, have adjacent weights.
            is_in_block = unit // group_size < group_count - group_count % GROUPS_PER_BLOCK
            size = np.where(is_in_block, GROUPS_PER_BLOCK * group_size, group_size)
            in_layer = (unit // size * len(sources) + source) * size + unit % size
            offsets.append(packed_count + in_layer)
            indices.append(weights[unit, source])
            packed_count += group_count * group_size * len(sources)
        code += [units[-1], *_get_bits(self.gain, self.offset)]
        code += [len(self.state_updates), *chain(*self.state_updates)]
        # A group's padding units overwrite later layers' activations, before those are computed.
        # Whole groups keep the weights aligned.
        padded_count = (units.stop // group_size + 2) * group_size
        layout = Layout(activations=padded_count, weights=packed_count)
        first_weight = layout.get_offset("weights")
        return Program(
            np.array([first_weight, *code], np.int64),
            np.concatenate(offsets, dtype=np.int64) + first_weight,
            np.concatenate(indices, dtype=np.int64),
            layout,
        )
