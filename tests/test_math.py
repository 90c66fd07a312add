"""The compiled back end agrees with the NumPy one, which runs the same formulas."""

import gymnasium as gym
import numpy as np
import pytest
from helpers import SWING_UP

import gx_cartpole as gx
from gx_cartpole.compiler.jit import kernel, make_output_type
from gx_cartpole.compiler.lowering import Width, intrinsic, load, store
from gx_cartpole.tasks.kernels import sample_initial_states
from gx_cartpole.tasks.registry import TASKS


def apply_every_function(a, b):
    m, key = gx.math, gx.math.to_integer(gx.math.floor(abs(a) * 100))
    return [
        *(m.sin(a), m.cos(a), m.tanh(a), m.sqrt(abs(a)), m.floor(a), m.sign(a), m.wrap_angle(a)),
        *(
            m.fma(a, b, 2),
            m.clip(a, -1, 2),
            m.minimum(a, b),
            m.maximum(a, 0),
            a**3,
            (a * a + 1) ** -2,
            a % 1.5,
            +a // 2,
            m.exp(a / 5),
            m.log(abs(a)),
            m.uniform(3, key),
            m.uniform(3, 1) + 0 * a,
            m.atan2(a, b),
            np.arctan2(b, a),
            1 / a,
            2 - a,
        ),
        *(m.where((a > 0) & ~(b > 0) | (a == b), a, 7), m.where(True, a, b), 1.0 * (a != b)),
        *(m.uniform(key, 3, -2, 5), m.uniform(m.float_to_bits(m.float_from_bits(key)), key)),
        *m.repeat(3, lambda values: [values[0] * 2 + b], [a]),
        *m.branch_if_any(a > 9, lambda: [m.where(a > 9, b, a)], [a]),
        *m.branch_if_any(a > 9, lambda: [m.where(a > 9, b, 0.5)], [0.5]),
    ]


@pytest.mark.parametrize("lanes", [1, 8])
def test_functions_match_across_backends(lanes):
    a, b = np.random.default_rng(0).uniform(-10, 10, (2, 64))
    b[::5] = a[::5]
    expected, width = np.array(apply_every_function(a, b)), Width(lanes)
    compiled = intrinsic(lambda a, b: apply_every_function(a, b))

    @kernel(make_output_type(float, 2), cache=False)
    def apply_in_place(rows):
        for i in range(0, 64, lanes):
            store(rows, i, 64, compiled(load(width, rows, i), load(width, rows, 64 + i)))

    actual = np.zeros_like(expected)
    actual[:2] = a, b
    apply_in_place(actual)
    np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-12)


def test_lanes_round_integers_as_python_does():
    rng = np.random.default_rng(0)
    integers = (
        rng.integers(2**64, size=256, dtype=np.uint64) >> np.arange(256, dtype=np.uint64) % 64
    )
    integers[:4] = 0, 2**64 - 1, 2**53 + 1, 2**53 + 3
    convert, width = intrinsic(lambda x: [gx.math.float_to_bits(x) * 1.0]), Width(8)

    @kernel(make_output_type(float), cache=False)
    def convert_in_place(numbers):
        for i in range(0, 256, 8):
            store(numbers, i, 0, convert(load(width, numbers, i)))

    convert_in_place(actual := integers.view(float).copy())
    assert actual.tolist() == [*map(float, integers.tolist())]


def test_task_formulas_run_on_numpy(env_id):
    task = TASKS[env_id].replace_keywords(**({} if env_id == SWING_UP else {"start_spread": 0.05}))
    dynamics, parameters = task.dynamics, list(task.parameters)
    envs = gym.make_vec(env_id, 5, **task.keywords)
    keys = np.concatenate([np.random.default_rng(x).bit_generator.random_raw(1) for x in range(5)])
    state = dynamics.sample_initial_state(parameters, keys)
    np.testing.assert_allclose(np.transpose(state), sample_initial_states(task, keys), atol=1e-15)
    envs.reset(seed=0), envs.action_space.seed(0)
    for _ in range(3):
        actions = envs.action_space.sample().astype(float)
        observations, rewards, *_ = envs.step(actions)
        actions = 2 * actions - 1 if task.discrete else actions[:, 0]
        state, expected_rewards, *_ = dynamics.step_state(parameters, state, actions)
        expected = np.transpose(dynamics.get_observation(parameters, state))
        np.testing.assert_allclose(observations, expected, rtol=0, atol=1e-12)
        np.testing.assert_allclose(rewards, expected_rewards, rtol=0, atol=1e-12)


def test_uniform_accepts_python_integers():
    assert gx.math.uniform(3, 1) == gx.math.uniform(np.array([3], np.uint64), 1)[0]


def test_where_rejects_inverted_python_bool():
    with pytest.raises(TypeError, match="negate a Python bool with not"):
        gx.math.where(-2, 1.0, 0.0)  # the value of ~True


def test_atan2_matches_numpy():
    y, x = np.random.default_rng(0).normal(size=(2, 10_000)) * 10.0 ** np.arange(-2, 2, 4e-4)
    y[:8], x[:8] = [0, 0, 0, 1, -1, 1, np.nan, 1], [0, 1, -1, 0, 0, -np.inf, 1, np.nan]
    np.testing.assert_allclose(gx.math.atan2(y, x), np.arctan2(y, x), rtol=7e-16)
    assert gx.math.atan2(1.0, -1.0) == pytest.approx(0.75 * np.pi)
