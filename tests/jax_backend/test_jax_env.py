from dataclasses import dataclass

import gymnasium as gym
import numpy as np
import pytest
from helpers import (
    DISCRETE,
    ONE_POLE,
    RANDOMIZED,
    RIG,
    SWING_UP,
    TWO_POLES,
    TWO_POLES_NO_VELOCITY,
    compute_effort_reward,
    run_python,
)

import gx_cartpole as gx
from gx_cartpole.envs.single import CartPoleEnv
from gx_cartpole.tasks.compiled import CompiledTask
from gx_cartpole.tasks.kernels import draw_seeded_keys
from gx_cartpole.tasks.registry import TASKS
from gx_cartpole.tasks.spec import TaskSpec
lazy from gx_cartpole.jax import convert_scenarios, make_env

pytestmark = pytest.mark.needs("jax")


@dataclass(frozen=True)
class NoisySpring(gx.Task):
    state_names = ("position", "velocity")
    max_steps = 50
    reward_threshold = 0

    stiffness: float = 4.0
    substeps: float = 3.0

    def sample_initial_state(self, key):
        return [gx.math.uniform(key, 1), 0.0, gx.math.float_from_bits(key), 0.0]

    def get_observation(self, state):
        return [state[0] % 0.7, gx.math.exp(state[1]), state[0] > 0]

    def step_state(self, state, action):
        wind = gx.math.normal(gx.math.float_to_bits(state[2]), gx.math.to_integer(state[3]) + 10)

        def integrate(x):
            return [x[0] + 0.01 * x[1], x[1] + 0.01 * (action + wind - self.stiffness * x[0])]

        position, velocity = gx.math.repeat(self.substeps, integrate, state[:2])
        return [position, velocity, state[2], state[3] + 1], -abs(position), False


CASES = [
    *((env_id, {}) for env_id in TASKS),
    (TWO_POLES_NO_VELOCITY, {"setup": "gomez2008"}),
    (ONE_POLE, RANDOMIZED | {"start_spread": 0.05, "reward_function": compute_effort_reward}),
    (ONE_POLE, {"half_length": gx.Uniform(0.001, 0.01)}),
    (SWING_UP, {"observation_noise": 0.1, "action_delay": 2}),
    (ONE_POLE, RIG),
    (SWING_UP, RIG | {"half_length": gx.Uniform(0.3, 0.4), "motor_gain": 2}),
    (CompiledTask(TaskSpec("NoisySpring-v0", NoisySpring)), {"stiffness": gx.Uniform(1, 5)}),
]


def get_seeded_key(seed):
    return convert_scenarios(draw_seeded_keys([seed]))[0]


@pytest.mark.parametrize(("task", "keywords"), CASES)
def test_float64_steps_match_compiled_env(jax64, task, keywords):
    compiled, (env, params) = CartPoleEnv(task, **keywords), make_env(task, **keywords)
    names, rng = env.task.state_names, np.random.default_rng(0)
    for seed in range(20):
        expected, _ = compiled.reset(seed=seed)
        observation, state = env.reset(get_seeded_key(seed), params)
        np.testing.assert_allclose(observation, expected, rtol=0, atol=1e-12)
        for _ in range(4):
            values = rng.uniform(-1, 1, len(names)) * rng.choice([0.1, 0.1, 3])
            compiled.state, state = values, state.replace(**dict(zip(names, values, strict=True)))
            action = rng.integers(2) if env.task.discrete else rng.uniform(-1.2, 1.2, 1)
            expected = compiled.step(action)
            observation, state, reward, terminated, _ = env.step_env(None, state, action, params)
            actual = [*(getattr(state, x) for x in names), *observation, reward, terminated]
            reference = [*compiled.state, *expected[0], *expected[1:3]]
            np.testing.assert_allclose(actual, reference, rtol=1e-12, atol=1e-12)
            if terminated:
                break


def test_float32_swing_up_has_same_scenarios(jax):
    ids, (env, params) = gx.scenarios.validation(42, 16), make_env(SWING_UP)
    keys = convert_scenarios(ids)
    _, states = jax.vmap(env.reset, (0, None))(keys, params)
    step = jax.vmap(lambda key, state: env.step(key, state, 0.0, params))
    _, infos = jax.jit(lambda x: jax.lax.scan(lambda y, _: step(keys, y)[1::4], x, length=300))(
        states
    )
    zero = gx.Linear(5).policy(np.zeros(5))
    expected = gx.collect_trajectories(SWING_UP, zero, scenarios=ids).observations[0, :, 1:]
    assert infos["final_observation"].dtype == np.float32
    np.testing.assert_allclose(infos["final_observation"].swapaxes(0, 1), expected, atol=1e-4)
    assert infos["truncated"].sum(1).tolist() == [0] * 299 + [16]
    mean_loss = gx.verify(SWING_UP, zero, scenarios=ids).mean_loss
    assert infos["loss"][-1].mean() == pytest.approx(mean_loss, abs=1e-5)


def test_step_resets_in_same_step(jax):
    (env, params), key = make_env(DISCRETE, max_episode_steps=3), jax.random.PRNGKey(0)
    first, state = env.reset(key)
    full_force = gx.collect_trajectories(DISCRETE, lambda observation: 1, max_steps=100)
    failure = full_force.step_counts.item(), True, False
    for limit, expected in ((3, (3, False, True)), (100, failure)):
        params, done, count = params.replace(max_steps_in_episode=limit), False, 0
        while not done:
            observation, state, _, terminated, truncated, info = env.step(key, state, 1, params)
            done, count = terminated or truncated, count + 1
        assert (count, terminated, truncated) == expected
        assert (state.time, info["discount"]) == (0, 1 - terminated)
        np.testing.assert_array_equal(observation, first)
        assert env.observation_space(params).contains(info["final_observation"])
        assert info["final_observation"][1] > 0
    assert np.isnan(env.step(key, state, np.nan, params)[2])
    assert env.action_space().contains(env.action_space().sample(key))


def test_vmap_over_params_matches_keywords(jax64):
    (env, params), key = make_env(ONE_POLE, max_substeps=6), jax64.random.key(0)

    def run_step(length):
        changed = params.replace(half_length=length)
        return env.step(key, env.reset(key, changed)[1], 0.3, changed)[5]["final_observation"]

    lengths = np.array([0.002, 0.01, 2])
    for length, observation in zip(lengths, jax64.vmap(run_step)(lengths), strict=True):
        compiled = gym.make(ONE_POLE, half_length=length)
        compiled.reset()
        np.testing.assert_allclose(observation, compiled.step(np.array([0.3]))[0], atol=1e-12)
    too_stiff = params.replace(half_length=1e-4)
    assert np.isnan(env.step(key, env.reset(key)[1], 0.3, too_stiff)[2])


def test_gradients_match_finite_differences_and_stay_finite(jax64):
    env, params = make_env(TWO_POLES)
    state = env.reset(jax64.random.key(0))[1]

    def get_angular_velocity(x):
        changed = params.replace(half_length=x[:2], track_friction=x[2])
        moved = state.replace(x_dot=x[3], theta=x[4])
        return env.step_env(None, moved, x[5], changed)[1].theta_dot

    point, gradient = (
        np.array([0.5, 0.05, 0.01, 0.5, 0.1, 0.4]),
        jax64.jit(jax64.grad(get_angular_velocity)),
    )
    expected = [
        (get_angular_velocity(point + x) - get_angular_velocity(point - x)) / 2e-6
        for x in 1e-6 * np.eye(6)
    ]
    np.testing.assert_allclose(gradient(point), expected, rtol=1e-5, atol=1e-8)
    for action in (0, 0.001, 1, -1, -7):
        at_rest = gradient(np.array([0.5, 0.05, 0, 0, 0, action]))
        assert np.isfinite(at_rest).all()
        assert at_rest[5] == 0


def test_zero_action_has_gradient_without_force_floor(jax):
    env, _ = make_env(ONE_POLE, force_floor=0)
    state = env.reset(jax.random.key(0))[1]
    gradient = jax.grad(lambda action: env.step_env(None, state, action)[1].x_dot)
    np.testing.assert_allclose(gradient(0.0), gradient(0.1), rtol=1e-3)


def test_invalid_arguments_are_rejected(jax):
    (env, params), key = make_env(TWO_POLES), jax.random.key(0)
    state = env.reset(key)[1]
    for call, message in [
        (lambda: params.replace(gravty=1), "Did you mean 'gravity'"),
        (lambda: params.replace(gravity=gx.Uniform(1, 2)), "give make_env the distribution"),
        (lambda: params.replace(observation_noise=1), "unknown field"),
        (lambda: env.reset(key, params.replace(gravity=np.ones(4))), "gravity must be 1 number"),
        (lambda: env.reset(key, params.replace(half_length=0.5)), "half_length must be 2 number"),
        (lambda: env.reset(key, make_env(SWING_UP)[1]), "this env's fields"),
        (lambda: env.reset(jax.random.split(key, 3)), "use jax.vmap"),
        (lambda: env.step(key, state, np.ones(2)), "action must have shape"),
        (lambda: make_env(ONE_POLE, cart_mass=-1), "above zero"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


def test_jax_config_is_unchanged():
    code = """
import jax
before = dict(jax.config.values)
import gx_cartpole as gx
policy = gx.Mlp([4, 1]).policy([0, 0, 1, 0])
gx.evaluate("GomezCartPole-v0", [policy], backend="jax-float64")
assert before.items() <= jax.config.values.items() and jax.numpy.ones(1).dtype == "float32"
"""
    run_python("-c", code)


@pytest.mark.parametrize("generator", ["threefry2x32", "rbg", "unsafe_rbg"])
def test_each_key_gives_its_own_episode(jax, generator):
    env, _ = make_env(ONE_POLE, start_spread=0.05)
    with jax.default_prng_impl(generator):
        keys = jax.random.split(jax.random.key(0), 64)
        observations = np.asarray(jax.vmap(env.reset)(keys)[0])
        np.testing.assert_allclose(env.reset(keys[5])[0], observations[5], rtol=1e-6)
    assert len(np.unique(observations[:, 0])) == 64
