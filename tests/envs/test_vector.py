import copy

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode
from gymnasium.wrappers import vector as wrappers
from helpers import (
    DISCRETE,
    ONE_POLE,
    SWING_UP,
    assert_identical,
    assert_same_steps,
    load_controller,
    make_native_and_sync,
)


@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize(("n", "dtype", "spread"), [(3, "float32", 0.0), (19, "float64", 0.03)])
def test_step_matches_sync_vector_env(env_id, mode, n, dtype, spread):
    # Under random actions, these limits end some episodes by failure and some by truncation.
    limit = 6 if "Double" in env_id else 25 if "Jointed" in env_id else 18
    keywords = {"start_spread": spread, "max_episode_steps": limit}
    if "Lab" in env_id:
        keywords = {"max_episode_steps": 100, "track_limit": 0.06, "reference": [(0.1, 0.05)]}
    elif "SwingUp" in env_id:
        keywords = {"max_episode_steps": 300 if spread else 150}
    native, sync = make_native_and_sync(env_id, n, mode, dtype=dtype, **keywords)
    assert_identical(native.reset(seed=5), sync.reset(seed=5))
    assert assert_same_steps(native, sync, 700).min() > 0

    mask, seeds = np.arange(n) % 2 == 0, [7, 8, *[None] * (n - 2)]
    options = {"state": np.full(native.state.shape[1], 0.01), "reset_mask": mask}
    assert_identical(
        native.reset(seed=seeds, options=options), sync.reset(seed=seeds, options=dict(options))
    )
    assert "reset_mask" in options
    assert_same_steps(native, sync, 100)


def test_reset_accepts_states_and_scenario():
    native, states = gym.make_vec(ONE_POLE, 3), np.arange(12.0).reshape(3, 4) / 100
    native.reset(options={"state": states})
    assert_identical(native.state, states)
    native, sync = make_native_and_sync(SWING_UP, 2)
    assert_identical(*(env.reset(options={"scenario": 2**64 - 1}) for env in (native, sync)))


@pytest.mark.parametrize(("limit", "truncates"), [(None, True), (-1, False)])
def test_max_episode_steps_sets_truncation(limit, truncates):
    env, policy = gym.make_vec(ONE_POLE, 1, max_episode_steps=limit), load_controller(ONE_POLE)
    observations, _ = env.reset()
    for _ in range(100_000):
        observations, _, _, truncated, _ = env.step(policy(observations[0])[None])
    assert truncated[0] == truncates


@pytest.mark.slow
def test_wrappers_match_async_vector_env(env_id):
    def wrap_env(env):
        env = wrappers.NormalizeReward(wrappers.NormalizeObservation(env))
        return wrappers.DictInfoToList(wrappers.RecordEpisodeStatistics(env))

    envs = [
        wrap_env(gym.make_vec(env_id, 2, mode, max_episode_steps=20)) for mode in (None, "async")
    ]
    assert_identical(*(env.reset(seed=1) for env in envs))
    envs[0].action_space.seed(0)
    lengths = []
    for _ in range(50):
        actions = envs[0].action_space.sample()
        actual, expected = (env.step(actions) for env in envs)
        assert_identical(actual[:4], expected[:4])
        lengths += [
            (a["episode"]["l"], b["episode"]["l"])
            for a, b in zip(actual[4], expected[4], strict=True)
            if "episode" in b
        ]
    envs[1].close()
    assert lengths and all(a == b for a, b in lengths)


def test_invalid_actions_preserve_state(env_id):
    env = gym.make_vec(env_id, 4)
    with pytest.raises(gym.error.ResetNeeded):
        env.step(env.action_space.sample())
    env.reset(seed=0)
    duplicate, valid_actions = copy.deepcopy(env), env.action_space.sample()
    invalid_actions = valid_actions.astype(float)
    invalid_actions[3] = 2 if env_id == DISCRETE else np.nan
    for actions in (invalid_actions, valid_actions[:3]):
        with pytest.raises(ValueError, match="action"):
            env.step(actions)
    assert_identical(env.step(valid_actions), duplicate.step(valid_actions))


def test_disabled_autoreset_requires_reset():
    env = gym.make_vec(ONE_POLE, 2, autoreset_mode="Disabled", max_episode_steps=1)
    env.reset()
    env.step(np.zeros((2, 1)))
    with pytest.raises(gym.error.ResetNeeded, match="reset_mask"):
        env.step(np.zeros((2, 1)))
    assert gym.make_vec(ONE_POLE, 2).metadata["autoreset_mode"] is AutoresetMode.NEXT_STEP


def test_num_envs_has_upper_limit():
    with pytest.raises(ValueError, match="limit of 1,048,576"):
        gym.make_vec(ONE_POLE, 10**10)
