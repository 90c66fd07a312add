import numpy as np
import pytest

import gx_cartpole as gx
from gx_cartpole.compiler.jit import kernel, make_output_type
from gx_cartpole.compiler.lowering import intrinsic


def test_tanh_is_within_4_ulp():
    identity = gx.Mlp([1, 1]).policy([1.0])
    x = np.concatenate([np.geomspace(1e-300, 1e300, 2000), np.linspace(0, 25, 5000)])
    actual = np.array([identity([value])[0] for value in [*x, *-x]])
    np.testing.assert_array_max_ulp(actual, np.tanh([*x, *-x]), 4)
    assert np.abs(actual).max() == 1


def test_sin_cos_is_within_3_ulp():

    compiled = intrinsic(gx.math.sin_cos)

    @kernel(make_output_type(float, 2), cache=False)
    def apply_in_place(rows):
        for i in range(len(rows)):
            rows[i, 0], rows[i, 1] = compiled(rows[i, 0])

    rng = np.random.default_rng(0)
    angles = rng.uniform(-1, 1, 100_000) * rng.choice([0.8, 7, 1e6], 100_000)
    rows = np.column_stack([angles, angles])
    apply_in_place(rows)
    np.testing.assert_array_max_ulp(rows, np.column_stack([np.sin(angles), np.cos(angles)]), 3)


@pytest.mark.parametrize("name", ["exp", "log"])
def test_exp_and_log_are_within_3_ulp(name):
    compiled = intrinsic(lambda x: getattr(gx.math, name)(x))

    @kernel(make_output_type(float), cache=False)
    def apply_in_place(values):
        for i in range(len(values)):
            values[i] = compiled(values[i])

    rng, special = np.random.default_rng(0), [0, 1, -1, 5e-324, np.inf, -np.inf, np.nan]
    x = np.concatenate([rng.uniform(-750, 712, 9000), rng.uniform(0, 3, 9000), special])
    x = np.append(x, 10 ** rng.uniform(-323, 308, 9000))
    with np.errstate(all="ignore"):
        expected = getattr(np, name)(x)
    apply_in_place(x)
    is_finite = np.isfinite(expected)
    np.testing.assert_array_max_ulp(x[is_finite], expected[is_finite], 3)
    np.testing.assert_array_equal(x[~is_finite], expected[~is_finite])
