"""A policy with memory acts in a vector env as it does in single envs."""

import pickle

import gymnasium as gym
import numpy as np
import pytest
from helpers import ONE_POLE

import gx_cartpole as gx

ENV_COUNT, STEP_COUNT = 5, 60
KEYWORDS = {"start_spread": 0.05, "max_episode_steps": 14}


def make_policy():
    network = gx.Elman(4, 3)
    return network.policy(np.random.default_rng(1).uniform(-1, 1, network.n_weights))


def run_single_env(seed):
    env, policy, actions = gym.make(ONE_POLE, **KEYWORDS), make_policy(), []
    observation, _ = env.reset(seed=seed)
    for _ in range(STEP_COUNT):
        actions.append(policy(observation))
        observation, _, terminated, truncated, _ = env.step(actions[-1])
        if terminated or truncated:
            observation, _ = env.reset()
            policy.reset()
    return np.ravel(actions)


def run_vector_env(envs, reset_policy, *, timing="after_step", resets_envs=False):
    """Assert that the actions which the envs apply are those of single envs."""
    policy, applied = make_policy(), [[] for _ in range(ENV_COUNT)]
    observations, _ = envs.reset(seed=0)
    ignores_actions = envs.metadata["autoreset_mode"].value == "NextStep" and not resets_envs
    flags, end_counts = np.zeros((2, ENV_COUNT), bool), np.zeros(2, int)
    for _ in range(STEP_COUNT):
        actions, previous_flags = policy(observations), flags
        for index in np.flatnonzero(~((flags[0] | flags[1]) & ignores_actions)):
            applied[index].append(actions[index, 0])
        if timing == "before_next_step":
            reset_policy(policy, *flags)
        observations, _, *flags, _ = envs.step(actions)
        end_counts += np.sum(flags, axis=1)
        if timing != "before_next_step":
            reset_policy(policy, *(flags if timing == "after_step" else previous_flags))
        if resets_envs and np.any(flags):
            observations, _ = envs.reset(options={"reset_mask": flags[0] | flags[1]})
    assert end_counts.min() > 0
    for seed, actual in enumerate(applied):
        np.testing.assert_array_equal(actual, run_single_env(seed)[: len(actual)])


def reset_ended_rows(policy, terminated, truncated):
    policy.reset(terminated | truncated)


@pytest.mark.parametrize(
    ("mode", "resets_envs"),
    [("NextStep", False), ("NextStep", True), ("SameStep", False), ("Disabled", True)],
)
def test_reset_by_end_flags_matches_single_envs(mode, resets_envs):
    envs = gym.make_vec(ONE_POLE, ENV_COUNT, autoreset_mode=mode, **KEYWORDS)
    run_vector_env(envs, reset_ended_rows, resets_envs=resets_envs)


@pytest.mark.parametrize(
    "reset_policy",
    [
        lambda policy, a, b: policy.reset(np.logical_or(a, b).copy()),
        lambda policy, a, b: policy.reset((np.zeros(ENV_COUNT, bool) | a + b).astype(bool)),
        lambda policy, a, b: (policy.reset(a), policy.reset(b)),
    ],
)
def test_end_flags_can_be_combined_under_wrappers(reset_policy):
    envs, wrappers = gym.make_vec(ONE_POLE, ENV_COUNT, **KEYWORDS), gym.wrappers.vector
    run_vector_env(wrappers.NormalizeReward(wrappers.RecordEpisodeStatistics(envs)), reset_policy)


@pytest.mark.parametrize("timing", ["before_next_step", "after_next_step"])
@pytest.mark.parametrize("vectorization_mode", [None, "sync"])
def test_later_reset_matches_single_envs(timing, vectorization_mode):
    envs = gym.make_vec(ONE_POLE, ENV_COUNT, vectorization_mode, **KEYWORDS)
    run_vector_env(envs, reset_ended_rows, timing=timing)


def test_results_of_end_flags_are_plain():
    envs = gym.make_vec(ONE_POLE, 2, max_episode_steps=1)
    envs.reset()
    _, rewards, _, truncated, _ = envs.step(np.zeros((2, 1)))
    assert (type(truncated.any()), type(truncated.sum())) == (np.bool, np.intp)
    for result in (rewards * ~truncated, 1.0 - truncated, pickle.loads(pickle.dumps(truncated, 5))):
        assert type(result) is np.ndarray
    assert repr(truncated) == "array([ True,  True])"
