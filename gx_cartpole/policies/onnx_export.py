"""This module exports any policy as an ONNX model."""

import functools
import json
from collections.abc import Callable, Sequence
from importlib import metadata
from typing import Any

import numpy as np

from ..compiler.tracing import Trace, run_operations, trace_function
from ..math import where
from ..tasks.compiled import CompiledTask
from ..utils.validation import FloatArray, import_extra
from .activations import ACTIVATIONS
from .computation import Computation
from .export import clip_observation, compute_commands, describe_interface, gather_weights
from .traced_step import TracedStep
from .wiring import AnyLayer, Wiring, copy_activations

# Old enough for embedded runtimes. The IR version is the one released with it.
_OPSET, _IR_VERSION = 17, 8
# ONNX's operator, by the name of a traced operation.
_OPERATORS = frozendict(
    add="Add", sub="Sub", mul="Mul", truediv="Div", neg="Neg", abs="Abs",
    gt="Greater", ge="GreaterOrEqual", lt="Less", le="LessOrEqual", eq="Equal",
    and_="And", or_="Or", xor="Xor", not_="Not", fmod="Mod", where="Where",
    tanh="Tanh", exp="Exp", log="Log", sin="Sin", cos="Cos", sqrt="Sqrt", floor="Floor",
)  # fmt: skip
_LOGICAL_OPERATIONS = frozenset({"and_", "or_", "xor", "not_"})
_COMPARISONS = frozenset({"gt", "ge", "lt", "le", "eq"})

type Column = tuple[str, int]  # a tensor of shape (batch, n), and an index into its columns
type Columns = list[Column]


class _GraphBuilder:
    def __init__(self, dtype: str) -> None:
        self.onnx, self.dtype = import_extra("onnx", "onnx"), np.dtype(dtype)
        self.nodes: list[Any] = []
        self.initializers: list[Any] = []
        self.widths: dict[str, int] = {}
        self._conditions: set[str] = set()

    def add_node(self, operator: str, *inputs: str, output: str = "", **attributes: Any) -> str:
        output = output or f"{operator.lower()}_{len(self.nodes)}"
        self.nodes.append(self.onnx.helper.make_node(operator, inputs, [output], **attributes))
        return output

    def add_constant(self, values: Any, dtype: Any = None) -> str:
        name, array = f"constant_{len(self.initializers)}", np.array(values, dtype or self.dtype)
        self.initializers.append(self.onnx.numpy_helper.from_array(array, name))
        return name

    def declare_columns(self, tensor: str, width: int) -> list[Column]:
        self.widths[tensor] = width
        return [(tensor, index) for index in range(width)]

    def gather_columns(self, columns: Sequence[Column]) -> str:
        tensors = list(dict.fromkeys(tensor for tensor, _ in columns))
        joined = tensors[0] if len(tensors) == 1 else self.add_node("Concat", *tensors, axis=1)
        available = [(tensor, i) for tensor in tensors for i in range(self.widths[tensor])]
        if available == list(columns):
            return joined
        positions = {column: position for position, column in enumerate(available)}
        indices = self.add_constant([positions[column] for column in columns], np.int64)
        return self.add_node("Gather", joined, indices, axis=1)

    def apply_formula(self, function: Callable[..., Any], *inputs: str) -> str:
        """Add the nodes of a formula that the kernels also use, and return its output's name."""
        return self.apply_trace(trace_function(function, len(inputs)), inputs)

    def apply_trace(self, trace: Trace, inputs: Sequence[str]) -> Any:
        nodes: dict[str, Any] = {k: functools.partial(self._add_operation, k) for k in _OPERATORS}
        nodes["fma"] = lambda a, b, c: nodes["add"](nodes["mul"](a, b), c)
        nodes["ne"] = lambda a, b: self._add_operation("not_", nodes["eq"](a, b))
        nodes["list"] = lambda *values: [*map(self._convert_to_number, values)]
        constants = [*map(self.add_constant, trace.constants)]
        return run_operations(trace.operations, constants, inputs, nodes)

    def _add_operation(self, name: str, *operands: str) -> str:
        condition_count = len(operands) if name in _LOGICAL_OPERATIONS else int(name == "where")
        numbers = map(self._convert_to_number, operands[condition_count:])
        attributes: dict[str, Any] = {"fmod": 1} if name == "fmod" else {}
        output = self.add_node(
            _OPERATORS[name], *operands[:condition_count], *numbers, **attributes
        )
        if name in _LOGICAL_OPERATIONS | _COMPARISONS:
            self._conditions.add(output)
        return output

    def _convert_to_number(self, tensor: str) -> str:
        """Python computes with a condition as 0 or 1, whereas ONNX needs a cast."""
        if tensor not in self._conditions:
            return tensor
        return self.add_node(
            "Cast", tensor, to=self.onnx.helper.np_dtype_to_tensor_dtype(self.dtype)
        )

    def describe_tensor(self, name: str, width: int) -> Any:
        element_type = self.onnx.helper.np_dtype_to_tensor_dtype(self.dtype)
        return self.onnx.helper.make_tensor_value_info(name, element_type, ["batch", width])


def _add_sparse_sums(
    graph: _GraphBuilder, sources: str, factors: FloatArray, biases: FloatArray
) -> str:
    """Compute what Gemm does, without the products of the zeros in `factors`."""
    sources = graph.add_node("Unsqueeze", sources, graph.add_constant([2], np.int64))
    products = graph.add_node("Mul", sources, graph.add_constant(factors))
    terms = graph.add_node(
        "Where", graph.add_constant(factors != 0, bool), products, graph.add_constant(0)
    )
    sums = graph.add_node("ReduceSum", terms, graph.add_constant([1], np.int64), keepdims=0)
    return graph.add_node("Add", sums, graph.add_constant(biases))


def _add_layer(
    graph: _GraphBuilder,
    wiring: Wiring,
    weights: FloatArray,
    layer: AnyLayer,
    columns: list[Column],
) -> list[Column]:
    sources, activation, matrix = layer.sources, layer.activation, gather_weights(layer, weights)
    is_bias = np.array(sources, int) == wiring.n_inputs
    inputs = [columns[x] for x in sources if x != wiring.n_inputs]
    factors = matrix[:, ~is_bias].T if inputs else np.zeros((1, len(matrix)))
    values = graph.gather_columns(inputs or columns[:1])
    biases = wiring.bias_input * matrix[:, is_bias].sum(1)
    if wiring.kernel_features.skips_zero_weights:
        total = _add_sparse_sums(graph, values, factors, biases)
    else:
        total = graph.add_node("Gemm", values, *map(graph.add_constant, (factors, biases)))
    for product in layer.products:
        term = graph.add_constant(product.factor)
        for operand in product.list_operands(len(matrix)):
            term = graph.add_node("Mul", term, graph.gather_columns([columns[i] for i in operand]))
        total = graph.add_node("Add", total, term)
    return graph.declare_columns(graph.apply_formula(ACTIVATIONS[activation], total), len(matrix))


@functools.singledispatch
def _add_step(
    wiring: Any, graph: _GraphBuilder, weights: FloatArray, inputs: Columns, state: Columns
) -> tuple[str, Columns]:
    """Add one step of a wiring, and return the action and the next state."""
    bias = [("", 0)]  # Layers add their biases without a column of ones.
    if state:
        first = graph.gather_columns(inputs[:1])
        constant = graph.apply_formula(lambda x: 0.0 * x + wiring.bias_input, first)
        bias = graph.declare_columns(constant, 1)
    if wiring.initial_state_updates:
        initial = copy_activations(inputs + bias + state, wiring.initial_state_updates)
        choices = map(graph.gather_columns, (state[:1], state, initial[-len(state) :]))
        selected = graph.apply_formula(lambda flag, a, b: where(flag > 0, a, b), *choices)
        state = graph.declare_columns(selected, len(state))
    add_layer = functools.partial(_add_layer, graph, wiring, weights)
    output, next_state = wiring.run_step(inputs + bias + state, add_layer)
    action = graph.gather_columns([output])
    if (wiring.gain, wiring.offset) != (1, 0):
        action = graph.apply_formula(lambda x: wiring.gain * x + wiring.offset, action)
    return action, next_state


@_add_step.register
def _add_traced_step(
    step: TracedStep, graph: _GraphBuilder, weights: FloatArray, inputs: Columns, state: Columns
) -> tuple[str, Columns]:
    tensors = [graph.gather_columns([column]) for column in inputs + state]
    outputs = graph.apply_trace(step.trace, [*tensors, *map(graph.add_constant, weights)])
    # An output that depends on no input has no batch axis yet.
    shape = graph.add_node("Shape", tensors[0])
    action, *next_state = (graph.add_node("Expand", output, shape) for output in outputs)
    return action, [graph.declare_columns(tensor, 1)[0] for tensor in next_state]


def serialize_onnx_model(
    computation: Computation, weights: FloatArray, task: CompiledTask | None, dtype: str
) -> bytes:
    graph, state_size = _GraphBuilder(dtype), computation.recurrent_size
    inputs, outputs = {"observation": computation.n_inputs}, {}
    # This is NaN in a row that is not finite, and else zero.
    fault = graph.apply_formula(lambda x: x - x, "observation")
    fault = graph.add_node("ReduceSum", fault, graph.add_constant([1], np.int64))
    observation = graph.apply_formula(functools.partial(clip_observation, task), "observation")
    columns = graph.declare_columns(observation, computation.n_inputs)
    state = graph.declare_columns("state", state_size)
    output, next_state = _add_step(computation, graph, weights, columns, state)
    names = list(compute_commands(task, 0.0, 0.0))
    trace = trace_function(lambda *x: compute_commands(task, *x).values(), 2, has_list=True)
    action, *force = graph.apply_trace(trace, [output, fault])
    results = {"action": action}
    if state_size:
        inputs["state"] = state_size
        choices = fault, graph.gather_columns(next_state), "state"
        results["next_state"] = graph.apply_formula(lambda x, a, b: where(x == 0, a, b), *choices)
    for name, tensor in (results | dict(zip(names[1:], force, strict=True))).items():
        graph.add_node("Identity", tensor, output=name)
        outputs[name] = state_size if name == "next_state" else 1
    helper = graph.onnx.helper
    tensors = ([graph.describe_tensor(*x) for x in group.items()] for group in (inputs, outputs))
    model = helper.make_model(
        helper.make_graph(graph.nodes, "policy", *tensors, graph.initializers),
        opset_imports=[helper.make_opsetid("", _OPSET)],
        ir_version=_IR_VERSION,
        producer_name="gx-cartpole",
        producer_version=metadata.version("gx-cartpole"),
    )
    properties = describe_interface(task) if task else {}
    helper.set_model_props(
        model, {k: json.dumps(x) for k, x in properties.items() if x is not None}
    )
    return model.SerializeToString()
