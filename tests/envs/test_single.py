import copy
import math
import pickle
import warnings

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from helpers import (
    DISCRETE,
    ONE_POLE,
    ONE_POLE_NO_VELOCITY,
    SWING_UP,
    TWO_POLES,
    TWO_POLES_NO_VELOCITY,
    assert_identical,
    convert_action,
    load_controller,
    run_episode,
    run_python,
)


def run_to_end(env, env_id):
    """Apply action +1 until the episode ends."""
    steps = [env.step(convert_action(env_id, np.ones(1)))]
    while not any(steps[-1][2:4]):
        steps.append(env.step(convert_action(env_id, np.ones(1))))
    return steps


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_env_passes_check_env(env_id, dtype):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        env = gym.make(env_id, dtype=dtype, render_mode="rgb_array")
        check_env(env.unwrapped, skip_render_check=True)
    assert env.reset()[0].dtype == dtype
    assert gym.make(gym.envs.registration.EnvSpec.from_json(env.spec.to_json())).spec == env.spec


def test_prefixed_id_needs_no_import():
    code = "import gymnasium as g; print(g.make('gx_cartpole:GomezCartPole-v0').reset()[0][2])"
    assert float(run_python("-c", code).stdout) == pytest.approx(4 / 12)


@pytest.mark.parametrize("size", [0.01, 30, 1e6])
def test_observation_space_contains_assigned_states(env_id, size):
    env, rng = gym.make(env_id), np.random.default_rng(0)
    env.reset(seed=0)
    for _ in range(10):
        state = rng.uniform(-size, size, len(env.unwrapped.state))
        assert env.reset(options={"state": state})[0] in env.observation_space
        for observation, reward, *_ in run_to_end(env, env_id):
            assert observation in env.observation_space and np.isfinite(reward)


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
def test_copy_continues_identically(env_id, clone):
    env = gym.make(env_id, **({} if env_id == SWING_UP else {"start_spread": 0.02}))
    env.reset(seed=3)
    env.step(convert_action(env_id, -np.ones(1)))
    duplicate = clone(env)
    assert_identical(run_to_end(duplicate, env_id), run_to_end(env, env_id))
    assert_identical(duplicate.reset(), env.reset())


def test_invalid_input_preserves_state(env_id):
    env = gym.make(env_id)
    env.reset(seed=0)
    env.step(convert_action(env_id, np.ones(1)))
    duplicate = copy.deepcopy(env)
    invalid_actions = (
        [2, -1, math.nan, [1]] if env_id == DISCRETE else [np.array([np.nan]), [math.nan], 0.5]
    )
    for action in [*invalid_actions, np.zeros(2), np.zeros((1, 1)), "left", None]:
        with pytest.raises(ValueError, match="action"):
            env.step(action)
    size = len(env.unwrapped.state)
    for state in [[0, 0], [math.nan] * size, [-1e200] * size, "upright", None]:
        with pytest.raises(ValueError, match="state"):
            env.unwrapped.reset(seed=1, options={"state": state})
    with pytest.raises(ValueError, match="Did you mean 'state'"):
        env.unwrapped.reset(options={"stat": [0, 0, 0, 0]})
    assert_identical(run_to_end(env, env_id), run_to_end(duplicate, env_id))
    assert_identical(env.reset(), duplicate.reset())


def test_step_after_termination_warns(env_id):
    env = gym.make(env_id)
    with pytest.raises(gym.error.ResetNeeded):
        env.unwrapped.step(env.action_space.sample())
    env.reset(seed=0)
    last, state = run_to_end(env, env_id)[-1], env.unwrapped.state
    with pytest.warns(UserWarning, match="reset"):
        assert_identical(env.step(env.action_space.sample())[:3], (last[0], 0.0, True))
    assert_identical(env.unwrapped.state, state)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"gravty": 1}, "Did you mean 'gravity'"),
        ({"cart_mass": 0}, "cart_mass must be above zero"),
        ({"pole_mass": -1}, "pole_mass"),
        ({"half_length": [0.5, 0.5]}, "half_length"),
        ({"gravity": math.nan}, "gravity"),
        ({"gravity": "9.8"}, "gravity"),
        ({"track_friction": -0.1}, "track_friction"),
        ({"force_floor": 11}, "force_floor"),
        ({"start": [3, 0, 0, 0]}, "track_limit"),
        ({"start_spread": 0.2}, "failure_angle"),
        ({"dtype": "int8"}, "dtype"),
    ],
)
def test_make_rejects_invalid_keywords(keywords, message):
    with pytest.raises(ValueError, match=message):
        gym.make(ONE_POLE, **keywords)


def test_unknown_keyword_raises_type_error():
    with pytest.raises(TypeError, match="unexpected keyword argument 'frameskip'"):
        gym.make(ONE_POLE, frameskip=1)


def test_observation_scales_and_selects_state():
    state, scale = np.array([1, 2, 0.1, 3, -0.2, 4]), math.radians(36)
    one_pole = [1 / 2.4, 1, 0.1 / math.radians(12), 1.5]
    two_poles = [1 / 2.4, 1, 0.1 / scale, 1.5, -0.2 / scale, 2]
    cases = {
        ONE_POLE: one_pole,
        ONE_POLE_NO_VELOCITY: one_pole[::2],
        TWO_POLES: two_poles,
        TWO_POLES_NO_VELOCITY: two_poles[::2],
    }
    for env_id, expected in cases.items():
        env = gym.make(env_id)
        observation, info = env.reset(options={"state": state[: 6 if "Double" in env_id else 4]})
        assert observation.tolist() == expected
        assert not any([info, *(step[4] for step in run_to_end(env, env_id))])


def test_reset_seed_needs_start_spread():
    fixed, spread = gym.make(ONE_POLE), gym.make(ONE_POLE, start_spread=[0.5, 0, 0.05, 0.1])
    assert_identical(fixed.reset(seed=1)[0], fixed.reset(seed=2)[0])
    assert_identical(spread.reset(seed=1)[0], spread.reset(seed=1)[0])
    offsets = [(spread.reset(seed=seed), spread.unwrapped.state)[1] for seed in range(500)]
    offsets = np.array(offsets) - fixed.unwrapped.state
    np.testing.assert_allclose(offsets.max(0), [0.5, 0, 0.05, 0.1], rtol=0.03)
    np.testing.assert_allclose(offsets.min(0), [-0.5, 0, -0.05, -0.1], rtol=0.03)


def test_return_equals_survived_steps():
    env = gym.make(ONE_POLE)
    assert env.spec.max_episode_steps == env.spec.reward_threshold == 100_000
    env.reset()
    rewards = [step[1] for step in run_to_end(env, ONE_POLE)]
    assert rewards == [1.0] * (len(rewards) - 1) + [0.0]
    # A failure on the last allowed step sets both flags, and has reward 0.
    env = gym.make(ONE_POLE, max_episode_steps=len(rewards))
    env.reset()
    assert run_to_end(env, ONE_POLE)[-1][1:4] == (0.0, True, True)
    assert run_episode(ONE_POLE, load_controller(ONE_POLE), None)[0] == 100_000


def test_discrete_action_applies_force_limit():
    discrete, continuous = gym.make(DISCRETE), gym.make(ONE_POLE)
    discrete.reset(), continuous.reset()
    for choice in [1, np.int64(0), np.array(1), np.int32(1), False]:
        assert_identical(discrete.step(choice), continuous.step(np.array([2.0 * choice - 1])))


def test_step_preserves_float64_action():
    env = gym.make(ONE_POLE)
    observations = [(env.reset(), env.step(np.array([x]))[0])[1] for x in (0.1, np.float32(0.1))]
    assert not np.array_equal(*observations)


def test_state_is_assignable_and_read_only():
    env = gym.make(ONE_POLE).unwrapped
    env.reset()
    env.state = [0, 0, 0.3, 0]
    with pytest.raises(ValueError, match="read-only"):
        env.state[2] = 0
    assert env.step(np.zeros(1))[2]
