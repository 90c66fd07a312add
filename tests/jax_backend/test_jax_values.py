import operator

import numpy as np
import pytest

import gx_cartpole as gx
lazy from gx_cartpole.jax.values import Integer, Value
lazy from gx_cartpole.jax.words import Uint64Pair

pytestmark = pytest.mark.needs("jax")
EDGES = np.array([0, 1, 2**31, 2**32 - 1, 2**32, 2**63, 2**64 - 1], np.uint64)
A, B = (
    np.append(x, np.random.default_rng(i).bit_generator.random_raw(500))
    for i, x in enumerate([EDGES.repeat(7), np.tile(EDGES, 7)])
)


def wrap_integers(values):
    return Integer(Uint64Pair(*(x.astype(np.uint32) for x in np.divmod(values, 2**32))))


def unwrap_integers(value):
    return np.asarray(value.words.high, np.uint64) << 32 | np.asarray(value.words.low, np.uint64)


@pytest.mark.parametrize("name", ["add", "sub", "mul", "xor", "and_", "or_"])
def test_integer_operators_wrap_as_uint64(name):
    function = getattr(operator, name)
    actual = unwrap_integers(function(wrap_integers(A), wrap_integers(B)))
    np.testing.assert_array_equal(actual, function(A, B))


def test_integer_shifts_match_uint64():
    for count in range(64):
        np.testing.assert_array_equal(unwrap_integers(wrap_integers(A) << count), A << count)
        np.testing.assert_array_equal(unwrap_integers(wrap_integers(A) >> count), A >> count)


def test_negative_integer_wraps_in_float32():
    values = np.array([-3, -1, 0, 5, 2**24, -(2**40), 2**40], np.float32)
    integers = gx.math.to_integer(Value(values))
    np.testing.assert_array_equal(unwrap_integers(integers).view(np.int64), values)


def test_float32_bits_are_those_of_float64():
    values = np.array([0, -1.5, 1e-20, 3e30, 0.1], np.float32)
    bits = gx.math.float_to_bits(Value(values))
    np.testing.assert_array_equal(unwrap_integers(bits), values.astype(float).view(np.uint64))
    np.testing.assert_array_equal(gx.math.float_from_bits(bits).array, values)


def test_float32_draws_match_float64():
    for draw, tolerance in ((gx.math.uniform, 2e-7), (gx.math.normal, 1e-4)):
        np.testing.assert_allclose(draw(wrap_integers(A), 3).array, draw(A, 3), atol=tolerance)
    ends = gx.math.compute_normal_quantile(Value(np.float32([-1, 1])))
    np.testing.assert_allclose(ends.array, [-6, 6], atol=0.01)


def test_float32_sin_cos_is_accurate():
    angles = np.linspace(-100, 100, 20_001, dtype=np.float32)
    sin, cos = gx.math.sin_cos(Value(angles))
    np.testing.assert_allclose(sin.array, np.sin(angles.astype(float)), atol=3e-7, rtol=0)
    np.testing.assert_allclose(cos.array, np.cos(angles.astype(float)), atol=3e-7, rtol=0)


@pytest.mark.parametrize("function", [gx.math.sqrt, gx.math.log])
def test_gradient_is_zero_outside_domain(jax, function):
    gradient = jax.grad(lambda x: function(Value(x)).array)
    assert [gradient(x) for x in (-1.0, 0.0)] == [0, 0]
    assert gradient(4.0) == 0.25


def test_repeat_takes_traced_counts(jax):
    def double(count, bound):
        return gx.math.repeat(Value(count, bound), lambda x: [2 * x[0]], [1.0])[0].array

    for bound, last in ((None, 128), (7, 128), (6, np.nan), (3, np.nan)):
        actual = jax.vmap(lambda x, bound=bound: double(x, bound))(np.float32([1, 3, 7]))
        np.testing.assert_array_equal(actual, [2, 8, last])
