"""This module exports any policy as a C99 header, which is also valid C++."""

import contextlib
import functools
import hashlib
import json
import math
import re
import textwrap
from collections.abc import Callable, Iterator, Sequence
from importlib import metadata
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..compiler import elementary
from ..compiler.nodes import BITWISE_OPERATORS, COMPARISONS
from ..compiler.tracing import Trace, run_operations, trace_function
from ..math import Number, fma, where
from ..tasks.compiled import CompiledTask
from ..utils.validation import FloatArray
from .activations import ACTIVATIONS
from .computation import Computation
from .export import clip_observation, compute_commands, describe_interface, gather_weights
from .traced_step import TracedStep
from .wiring import AnyLayer, Wiring

_CONDITION, _INTEGER = "int", "uint64_t"
# The C expression, by the name of a traced operation. {f} is the suffix of a function on floats.
_EXPRESSIONS = frozendict(
    add="{} + {}", sub="{} - {}", mul="{} * {}", truediv="{} / {}", neg="-({})", abs="fabs{f}({})",
    gt="{} > {}", ge="{} >= {}", lt="{} < {}", le="{} <= {}", eq="{} == {}", ne="{} != {}",
    and_="{} & {}", or_="{} | {}", xor="{} ^ {}", lshift="{} << {}", rshift="{} >> {}",
    where="{} ? {} : {}", fma="fma({}, {}, {})", fmod="fmod{f}({}, {})", sqrt="sqrt{f}({})",
    floor="floor{f}({})", tanh="tanh{f}({})", exp="exp{f}({})", log="log{f}({})",
    sin="sin{f}({})", cos="cos{f}({})",
)  # fmt: skip
# C libraries round these differently, so a float64 header has the kernels' formulas instead.
_ELEMENTARY_FUNCTIONS: frozendict[str, Callable[[Number], Number]] = frozendict(
    tanh=elementary.tanh,
    exp=elementary.exp,
    log=elementary.log,
    sin=lambda x: elementary.sin_cos(x)[0],
    cos=lambda x: elementary.sin_cos(x)[1],
)
_HEADER = """\
/* This control policy was exported by gx-cartpole {version}.
 *
 * Call {prefix}_reset before each run. Then, once per control period, call one of:
 *   {prefix}_compute_action, which returns a number from -1 to 1;
 *   {prefix}_compute_command, which returns that action in the actuator's unit.
 * If a sensor value is not finite, both return NaN and keep the state. Stop the motor then.
 *
{description}
 */
#ifndef {guard}
#define {guard}

#include <float.h>
#include <math.h>
#include <stdint.h>
#include <string.h>

#if defined(__FINITE_MATH_ONLY__) && __FINITE_MATH_ONLY__
#error "-ffast-math and -ffinite-math-only would remove the check for invalid sensor values"
#endif
{definitions}

#endif
"""
_DOUBLE_CHECK = """\
#if DBL_MANT_DIG != 53
#error "double does not have 64 bits on this target; export the policy with dtype float32"
#endif"""


class _Expression(NamedTuple):
    text: str
    type: str


class _HeaderWriter:
    """A writer collects the header's definitions, and the statements of the current function."""

    def __init__(self, prefix: str, dtype: str) -> None:
        self.prefix, self.dtype, self.is_exact = prefix, np.dtype(dtype), dtype == "float64"
        self.real, self._suffix = ("double", "") if self.is_exact else ("float", "f")
        self.definitions: list[str] = []
        self._statements: list[str] = []
        self._names: dict[str, str] = {}  # of each array by content, and of each function
        self._variable_count = 0

    def format_number(self, value: float) -> str:
        if math.isfinite(rounded := self.dtype.type(value)):
            return f"{float(np.format_float_scientific(rounded))!r}{self._suffix}"
        return f"({self.real})" + str(float(rounded)).upper().replace("INF", "INFINITY")

    def define_array(self, values: ArrayLike) -> str:
        """Define a flat constant array of indices or of floats, and return its name."""
        array = np.ravel(values)
        if array.dtype.kind == "f":
            element_type, entries = self.real, [*map(self.format_number, array)]
        else:
            element_type, entries = f"{np.min_scalar_type(array.max())}_t", [*map(str, array)]
        content = ",\n".join(", ".join(entries[i : i + 8]) for i in range(0, len(entries), 8))
        if content not in self._names:
            name = self._names[content] = f"{self.prefix}_constants_{len(self._names)}"
            lines = textwrap.indent(content, "  ")
            self.definitions.append(f"static const {element_type} {name}[] = {{\n{lines}\n}};")
        return self._names[content]

    def add_statement(self, statement: str) -> None:
        self._statements.append(statement)

    @contextlib.contextmanager
    def _open_block(self, heading: str, target: list[str]) -> Iterator[None]:
        outer, self._statements = self._statements, []
        yield
        body, self._statements = textwrap.indent("\n".join(self._statements), "  "), outer
        target.append(f"{heading} {{\n{body}\n}}")

    def open_function(self, name: str, parameters: str, result_type: str = "") -> Any:
        heading = f"static inline {result_type or self.real} {self.prefix}_{name}({parameters})"
        return self._open_block(heading, self.definitions)

    def open_loop(self, index: str, count: int) -> Any:
        heading = f"for (size_t {index} = 0; {index} < {count}; {index}++)"
        return self._open_block(heading, self._statements)

    def assign_formula(self, target: str, function: Callable[..., Number], *inputs: str) -> None:
        """Add the statements of a formula, and store its result in `target`."""
        trace = trace_function(lambda *x: [function(*x)], len(inputs), has_list=True, is_task=True)
        self.add_statement(f"{target} = {self.apply_trace(trace, inputs)[0]};")

    def apply_trace(self, trace: Trace, inputs: Sequence[str]) -> list[str]:
        """Add a statement per operation of a traced list, and return the list's expressions."""
        table: dict[str, Any] = {k: functools.partial(self._add_operation, k) for k in _EXPRESSIONS}
        table |= {
            "list": lambda *values: values,
            "float_to_bits": functools.partial(self._copy_bits, _INTEGER),
            "float_from_bits": functools.partial(self._copy_bits, self.real),
            "getitem": lambda values, index: values[index],
            "branch_if_any": self._select_branch,
        }
        constants = [_Expression(self.format_number(x), self.real) for x in trace.constants]
        operands = [_Expression(text, self.real) for text in inputs]
        results = run_operations(trace.operations, constants, operands, table)
        return [_cast(x, self.real) for x in results]

    def _select_branch(self, body: Any, shared: Any, condition: Any, default: Any) -> Any:
        pairs = zip(body(shared), default, strict=True)
        results = [self._add_operation("where", condition, *pair) for pair in pairs]
        self._statements += [f"(void){x.text};" for x in results]  # Some may stay unused.
        return results

    def _create_variable(self, value_type: str) -> _Expression:
        self._variable_count += 1
        return _Expression(f"v{self._variable_count}", value_type)

    def _copy_bits(self, value_type: str, source: _Expression) -> _Expression:
        name, _ = result = self._create_variable(value_type)
        self.add_statement(f"{value_type} {name};\nmemcpy(&{name}, &{source.text}, sizeof {name});")
        return result

    def _add_operation(self, name: str, *operands: Any) -> _Expression:
        values = [_Expression(f"{x}ULL", _INTEGER) if isinstance(x, int) else x for x in operands]
        condition = [values.pop(0).text] if name == "where" else []
        types = {x.type for x in values}
        is_logical = name in BITWISE_OPERATORS and types == {_CONDITION}
        operand_type = types.pop() if is_logical or types == {_INTEGER} else self.real
        template = _EXPRESSIONS[name]
        if name == "fma" and not self.is_exact:  # Without the instruction, fmaf is slow.
            template = "{} * {} + {}"
        elif name in _ELEMENTARY_FUNCTIONS and self.is_exact:
            template = f"{self._define_elementary_function(name)}({{}})"
        text = template.format(
            *condition, *(_cast(x, operand_type) for x in values), f=self._suffix
        )
        result = self._create_variable(_CONDITION if name in COMPARISONS else operand_type)
        # A compiler may fuse a product with a later sum, and no pragma stops all of them. A
        # quotient counts too, since a division by a power of two becomes a product.
        qualifier = "volatile" if self.is_exact and name in ("mul", "truediv") else "const"
        self.add_statement(f"{qualifier} {result.type} {result.text} = {text};")
        return result

    def _define_elementary_function(self, name: str) -> str:
        if name not in self._names:
            self._names[name] = f"{self.prefix}_compute_{name}"
            with self.open_function(f"compute_{name}", "double x"):
                self.assign_formula("x", _ELEMENTARY_FUNCTIONS[name], "x")
                self.add_statement("return x;")
        return self._names[name]


def _cast(value: _Expression, value_type: str) -> str:
    return value.text if value.type == value_type else f"({value_type}){value.text}"


def _add_layer(
    writer: _HeaderWriter, wiring: Wiring, weights: FloatArray, units: range, layer: AnyLayer
) -> None:
    """Add the terms in the order of `forward_pass`, on which the last bits of a sum depend."""

    def add_term(weight: Number, source: Number, total: Number) -> Number:
        updated, skips_zero = fma(weight, source, total), wiring.kernel_features.skips_zero_weights
        return where(weight == 0, total, updated) if skips_zero else updated

    with writer.open_loop("i", len(units)):
        writer.add_statement(f"{writer.real} total = 0;")
        if source_count := len(layer.sources):
            matrix = writer.define_array(gather_weights(layer, weights))
            source = f"activations[{writer.define_array(np.array(layer.sources, int))}[j]]"
            with writer.open_loop("j", source_count):
                weight = f"{matrix}[i * {source_count} + j]"
                writer.assign_formula("total", add_term, weight, source, "total")
        for product in layer.products:
            operands = [f"activations[{x.start} + i]" for x in product.list_operands(len(units))]
            inputs = "total", writer.format_number(product.factor), *operands
            writer.assign_formula("total", lambda x, k, a, b=1.0: fma(a * k, b, x), *inputs)
        target = f"activations[{units.start} + i]"
        writer.assign_formula(target, ACTIVATIONS[layer.activation], "total")


def _add_copies(writer: _HeaderWriter, updates: Sequence[tuple[int, int]], guard: str = "") -> None:
    if updates:
        sources, targets = map(writer.define_array, np.array(updates, int).T)
        with writer.open_loop("i", len(updates)):
            writer.add_statement(f"{guard}activations[{targets}[i]] = activations[{sources}[i]];")


@functools.singledispatch
def _add_step(wiring: Any, writer: _HeaderWriter, weights: FloatArray) -> None:
    """Add one step of a wiring, which reads `activations`, and sets `output` and the state."""
    first_state = f"activations[{wiring.state_indices.start}]"
    writer.add_statement(
        f"activations[{wiring.n_inputs}] = {writer.format_number(wiring.bias_input)};"
    )
    _add_copies(writer, wiring.initial_state_updates, f"if (!({first_state} > 0)) ")
    for units, layer in wiring.enumerate_layers():
        _add_layer(writer, wiring, weights, units, layer)
    scaling = map(writer.format_number, (wiring.gain, wiring.offset))
    writer.assign_formula("output", fma, f"activations[{wiring.output_index}]", *scaling)
    _add_copies(writer, wiring.state_updates)
    if wiring.recurrent_size:
        writer.add_statement(f"memcpy(state->memory, &{first_state}, sizeof state->memory);")


@_add_step.register
def _add_traced_step(step: TracedStep, writer: _HeaderWriter, weights: FloatArray) -> None:
    inputs = [f"activations[{i}]" for i in (*range(step.n_inputs), *step.state_indices)]
    writer.add_statement("(void)activations;")  # A formula need not read any of them.
    results = writer.apply_trace(step.trace, [*inputs, *map(writer.format_number, weights)])
    targets = ["output", *(f"state->memory[{i}]" for i in range(step.recurrent_size))]
    for target, result in zip(targets, results, strict=True):
        writer.add_statement(f"{target} = {result};")


def _add_inputs(writer: _HeaderWriter, computation: Any, task: CompiledTask | None) -> None:
    """Declare `activations`, and fill in the observation and the recurrent state."""
    size = computation.output_index + 1
    writer.add_statement(f"{writer.real} output, activations[{size}] = {{0}};")
    scale, value = task and task.definition.get_observation_scale(), "activations[i]"
    with writer.open_loop("i", computation.n_inputs):
        writer.add_statement("if (!isfinite(sensors[i])) return NAN;")
        is_scaled = scale and set(scale) != {1}  # A division is slow on a microcontroller.
        division = f" / {writer.define_array(np.array(scale, float))}[i]" if is_scaled else ""
        writer.add_statement(f"{value} = sensors[i]{division};")
        if task:
            writer.assign_formula(value, functools.partial(clip_observation, task), value)
    first_state = f"activations[{computation.state_indices.start}]"
    copy = f"memcpy(&{first_state}, state->memory, sizeof state->memory);"
    writer.add_statement(copy if computation.recurrent_size else "(void)state;")


def _format_identifier(name: str) -> str:
    """Return a prefix for C names. A suffix always follows it, so it may be a keyword."""
    escaped = re.sub(r"[^\x00-\x7f]", lambda match: f"u{ord(match[0]):04x}", name)
    words = re.findall("[A-Za-z0-9]+", escaped)
    return "_".join(words if words and words[0][0].isalpha() else ["policy", *words])


def _format_description(task: CompiledTask | None) -> str:
    """Return the lines of a comment. JSON escapes keep users' text from ending it."""
    if not task:
        return (
            " * The policy has no task, so sensors is its observation; the command is the action."
        )
    lines = ["The sensor values are those of observation_names, before any observation_scale."]
    for key, value in describe_interface(task).items():
        escaped = re.sub("[*?]", lambda match: f"\\u{ord(match[0]):04x}", json.dumps(value))
        lines.append(f"  {key}: {escaped}")
    return "\n".join(f" * {line}" for line in lines)


@np.errstate(over="ignore")  # A number beyond the range of float32 becomes infinite.
def format_c_header(
    computation: Computation, weights: FloatArray, task: CompiledTask | None, dtype: str, name: str
) -> str:
    """Return the text of a header whose identifiers begin with `name`, made valid in C."""
    writer = _HeaderWriter(prefix := _format_identifier(name), dtype)
    macros = [f"#define {prefix.upper()}_SENSOR_COUNT {computation.n_inputs}"]
    if task:
        seconds = writer.format_number(task.step_seconds)
        macros.append(f"#define {prefix.upper()}_STEP_SECONDS {seconds}")
    memory = f"{writer.real} memory[{computation.recurrent_size or 1}];"  # C has no empty struct.
    writer.definitions += [
        _DOUBLE_CHECK if writer.is_exact else "",
        "\n".join(macros),
        f"typedef struct {{\n  {memory}\n}} {prefix}_state;",
    ]
    with writer.open_function("reset", f"{prefix}_state *state", "void"):
        writer.add_statement("memset(state, 0, sizeof *state);")
    parameters = f"{prefix}_state *state, const {writer.real} sensors[{computation.n_inputs}]"
    with writer.open_function("compute_output", parameters):
        _add_inputs(writer, computation, task)
        _add_step(computation, writer, weights)
        writer.add_statement("return output;")
    for function_name, index in (("compute_action", 0), ("compute_command", -1)):
        with writer.open_function(function_name, parameters):
            writer.add_statement(f"{writer.real} x = {prefix}_compute_output(state, sensors);")
            trace = trace_function(
                lambda x, index=index: [[*compute_commands(task, x, 0.0).values()][index]], 1, True
            )
            writer.add_statement(f"return {writer.apply_trace(trace, ['x'])[0]};")
    definitions = "\n\n".join(writer.definitions)
    # With the name alone as the guard, a second policy of that name would be skipped silently.
    digest = hashlib.sha256(definitions.encode()).hexdigest()[:8]
    return _HEADER.format(
        version=metadata.version("gx-cartpole"),
        prefix=prefix,
        description=_format_description(task),
        guard=f"{prefix}_{digest}_H".upper(),
        definitions=definitions,
    )
