"""The population kernel beside the processor's rate of multiplications."""

from collections import Counter
from functools import partial

import numba
import numpy as np
from episodes import NETWORK, sample_solutions
from timing import ONE_POLE, Row, measure_best_times

import gx_cartpole as gx
from gx_cartpole.compiler import elementary
from gx_cartpole.compiler.jit import get_register_lanes, kernel, make_output_type
from gx_cartpole.compiler.lowering import Width, intrinsic, load, store
from gx_cartpole.compiler.tracing import trace_function
from gx_cartpole.tasks.registry import TASKS

CHAIN_COUNT, ITERATIONS = 12, 2_000_000  # enough independent chains to hide the latency


def count_operations():
    """The floating-point operations of a step of a 4-8-1 network, without the rare branches."""
    task = TASKS[ONE_POLE]

    def take_step(weight, *state):
        parameters = task.parameters.tolist()
        activations = task.dynamics.get_observation(parameters, state)
        for size in NETWORK.sizes[1:]:
            # Each unit has its own first term, since a trace merges equal expressions.
            sums = [float(unit) for unit in range(size)]
            for source in activations:
                sums = [gx.math.fma(weight, source, total) for total in sums]
            activations = [elementary.tanh(total) for total in sums]
        return task.dynamics.step_state(parameters, state, *activations)[0]

    trace = trace_function(take_step, 5, has_list=True, is_task=True)
    counts = Counter(name for name, *_ in trace.operations)
    polynomials = trace_function(elementary.approximate_sin_cos, 1, has_list=True)
    return counts + Counter([name for name, *_ in polynomials.operations] * counts["sin"])


def compile_multiplications():
    width = Width(get_register_lanes())
    advance = intrinsic(lambda values, factor: [gx.math.fma(x, factor, factor) for x in values])
    load_all = intrinsic(
        lambda width, memory: [memory.load(i, width.lanes) for i in range(CHAIN_COUNT)]
    )

    @kernel(make_output_type(float), numba.int64, cache=False)
    def multiply(memory, count):
        values, factor = load_all(width, memory), load(width, memory, 20)
        for _ in range(count):
            values = advance(values, factor)
        store(memory, 0, 1, values)

    return partial(multiply, np.full(32, 0.5), ITERATIONS)


def generate_rows():
    counts, weights = count_operations(), sample_solutions(ONE_POLE, NETWORK, 64)
    evaluate = partial(gx.evaluate, ONE_POLE, NETWORK, weights, max_steps=20_000)
    seconds, peak_seconds = measure_best_times(evaluate, compile_multiplications())
    product_seconds = peak_seconds / (ITERATIONS * CHAIN_COUNT * get_register_lanes())
    product_count = counts["fma"] + counts["mul"]
    label = f"a step of 64 lasting 4-8-1: {product_count} products, {counts['truediv']} divisions"
    yield Row(label, seconds / (64 * 20_000), "the products alone", product_count * product_seconds)
