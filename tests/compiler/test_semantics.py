"""A traced formula means what it means in Python, or is refused."""

import itertools
import operator
import random

import numpy as np
import pytest

import gx_cartpole as gx
from gx_cartpole.compiler.jit import kernel, make_output_type
from gx_cartpole.compiler.lowering import Width, intrinsic, load, store
from gx_cartpole.compiler.tracing import run_operations, trace_function
lazy from gx_cartpole.jax.values import Integer, Value, get_array
lazy from gx_cartpole.jax.words import Uint64Pair

m = gx.math
SIZE = 64


def run_compiled(function, a, b, keys, lanes):
    width, output_count = Width(lanes), len(run_numpy(function, a, b, keys))
    compiled = intrinsic(
        lambda a, b, key: [m.broadcast_like(x, a) for x in function(a, b, m.float_to_bits(key))]
    )
    size = len(a)

    @kernel(make_output_type(float, 2), make_output_type(float, 2), cache=False)
    def apply_function(inputs, outputs):
        for i in range(0, size, lanes):
            x, y = load(width, inputs, i), load(width, inputs, size + i)
            store(outputs, i, size, compiled(x, y, load(width, inputs, 2 * size + i)))

    outputs = np.zeros((output_count, size))
    apply_function(np.array([a, b, keys.view(float)]), outputs)
    return outputs


@np.errstate(all="ignore")
def run_numpy(function, a, b, keys):
    return np.array([np.broadcast_to(x, len(a)) for x in function(a, b, keys)], float)


def run_jax(function, a, b, keys):
    import gx_cartpole.jax  # noqa: F401 (registers the back end)

    key = Integer(Uint64Pair(*(x.astype(np.uint32) for x in np.divmod(keys, 2**32))))
    outputs = function(Value(a), Value(b), key)
    return np.array([np.broadcast_to(get_array(x), len(a)) for x in outputs])


@pytest.fixture(params=[1, 8, pytest.param("jax", marks=pytest.mark.needs("jax"))])
def run_traced(request):
    if request.param != "jax":
        return lambda *arguments: run_compiled(*arguments, request.param)
    request.getfixturevalue("jax64")
    return run_jax


def draw_operations(rng, floats, integers, conditions):
    """Choose operands, and return functions that make a float, an integer and a condition."""
    x, y, i, j = *rng.choices(floats, k=2), *rng.choices(integers, k=2)
    p, q = rng.choices(conditions, k=2)
    constant, divisor = rng.choice([0.1, -0.3, 3, -2, 1e-3]), rng.choice([3, 50, 2**40 + 1])
    arithmetic = getattr(operator, rng.choice(["add", "sub", "mul", "truediv", "mod", "floordiv"]))
    compare = getattr(operator, rng.choice(["lt", "le", "gt", "ge", "eq", "ne"]))
    bitwise = rng.choice([operator.and_, operator.or_, operator.xor])
    operands = rng.choice([(x, y), (x, constant), (constant, x), (i, 0.7), (x, p * 2.0)])
    make_float = rng.choice([
        *[lambda: arithmetic(*operands)] * 10,
        lambda: m.where(p, x, constant), lambda: m.floor(x), lambda: m.sqrt(abs(x)), lambda: -x,
        lambda: np.minimum(x, y), lambda: np.maximum(constant, x), lambda: np.sign(x),
        lambda: m.clip(x, -1, 2), lambda: i % divisor - 1.0, lambda: i / 2**64,
        lambda: m.repeat(m.clip(y, -1, 3.5), lambda v: [v[0] + 0.5], [x])[0],
    ])  # fmt: skip
    make_integer = rng.choice([
        lambda: bitwise(i, j), lambda: i + j, lambda: i * j, lambda: ~i, lambda: i % divisor,
        lambda: i // divisor, lambda: i >> divisor % 64, lambda: m.where(p, i, j), lambda: i * p,
        lambda: (i - j) ^ integers[0], lambda: i << 7,
    ])  # fmt: skip
    compared = rng.choice([(x, y), (i, j), (i, 2**63), (i, 1e19)])
    make_condition = rng.choice([lambda: compare(*compared), lambda: bitwise(p, q), lambda: ~p])
    return make_float, make_integer, make_condition


def make_random_formula(seed):
    """Each operation is exactly rounded, so the back ends must agree."""

    def compute_values(a, b, key):
        rng, groups = random.Random(seed), ([a, b], [key], [a > b])
        for _ in range(25):
            for group, make_value in zip(groups, draw_operations(rng, *groups), strict=True):
                group.append(make_value())
        floats, integers, conditions = groups
        words = [*(x >> 32 for x in integers), *(x & 2**32 - 1 for x in integers)]
        return [*floats, *conditions, *words]

    return compute_values


def draw_inputs(seed):
    rng = np.random.default_rng(seed)
    a, b = rng.uniform(-4, 4, (2, SIZE))
    a[::4], b[::3] = a[::4].round(), b[::3].round()
    return a, b, rng.bit_generator.random_raw(SIZE)


@pytest.mark.parametrize("seed", range(6))
def test_random_formulas_match_numpy(run_traced, seed):
    arguments = make_random_formula(seed), *draw_inputs(seed)
    np.testing.assert_allclose(run_traced(*arguments), run_numpy(*arguments), rtol=1e-15, atol=0)


def test_division_matches_python(run_traced):
    values = [1.0, 0.1, -0.1, -1.0, 0.3, 7.0, 1e17, -3e300, 1e-9, 2.0**53, np.inf, 6.0]
    pairs = [x for x in itertools.product(values, values) if x[0] != np.inf][:128]
    arguments = *np.transpose(pairs), np.zeros(128, np.uint64)
    quotients, remainders = run_traced(lambda a, b, _: [a // b, a % b], *arguments)
    assert remainders.tolist() == [a % b for a, b in pairs]
    is_finite = np.isfinite([a / b for a, b in pairs])
    assert quotients[is_finite].tolist() == np.array([a // b for a, b in pairs])[is_finite].tolist()


def test_keys_match_python_integers(run_traced):
    a, b, keys = draw_inputs(0)

    def compute_values(a, b, key):
        return [key % 3, key // 2**62, key < 0.02 * 2**64, key > 2**63, key % 2 - 1.0]

    expected = np.transpose([compute_values(0, 0, key) for key in keys.tolist()])
    np.testing.assert_array_equal(run_traced(compute_values, a, b, keys), expected)


def test_repeat_rounds_its_count_down(run_traced):
    counts = np.array([-1, 0, 0.5, 1, 2, 2.5, 2.999, 3])

    def count_iterations(a, b, _):
        return [m.repeat(count, lambda x: [x[0] + 1], [b])[0] for count in (a, 2.5, 0)]

    arguments = count_iterations, counts, np.zeros(8), np.zeros(8, np.uint64)
    expected = [[0, 0, 0, 1, 2, 2, 2, 3], [2] * 8, [0] * 8]
    assert run_traced(*arguments).tolist() == run_numpy(*arguments).tolist() == expected


def test_functions_keep_nan(run_traced):
    def apply_functions(a, b, _):
        return [f(a) for f in (m.tanh, m.exp, m.log, m.sin, m.sqrt, m.floor, np.sign)]

    nan = np.full(8, np.nan)
    assert np.isnan(run_traced(apply_functions, nan, nan, np.zeros(8, np.uint64))).all()


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda a, key: np.sin(a, where=a > 0), "argument where"),
        (lambda a, key: np.add(a, 1, dtype=np.float32), "argument dtype"),
        (lambda a, key: 0.1 * (key % 3 - 1), "may be negative"),
        (lambda a, key: -(key % 3) > 0, "may be negative"),
        (lambda a, key: m.to_integer(a) % 3, "may be negative"),
        (lambda a, key: key % (key >> 60), "need a constant"),
        (lambda a, key: key % -3, "need a constant"),
        (lambda a, key: key >> 64, "from 0 to 63"),
        (lambda a, key: key & 1.5, "not floats"),
        (lambda a, key: key + 2**64, "64 bits"),
    ],
)
def test_formula_without_one_meaning_is_refused(function, message):
    with pytest.raises((TypeError, ValueError), match=message):
        trace_function(lambda a: function(a, m.float_to_bits(a)), 1, is_task=True)


@pytest.mark.parametrize("seed", range(20))
def test_trace_of_random_formula_computes_it(seed):
    function, (a, b, keys) = make_random_formula(seed), draw_inputs(seed)
    trace = trace_function(
        lambda a, b, key: function(a, b, m.float_to_bits(key)), 3, has_list=True, is_task=True
    )
    actual = run_numpy(
        lambda a, b, key: run_operations(*trace, [a, b, key.view(float)]), a, b, keys
    )
    np.testing.assert_array_equal(actual, run_numpy(function, a, b, keys))
