import genoxide
import gymnasium as gym
import numpy as np
import pytest
from genoxide.problems.control import CartPole
from helpers import (
    DISCRETE,
    ONE_POLE,
    RANDOMIZED,
    SWING_UP,
    assert_identical,
    convert_action,
    load_controller,
    sample_weights,
)

import gx_cartpole as gx

NETWORK = gx.Elman(4, 2)
WEIGHTS = sample_weights(NETWORK, 11, scale=2)


@pytest.mark.parametrize("keywords", [{"start_spread": 0.05}, RANDOMIZED])
def test_trajectories_match_env(keywords):
    actual = gx.collect_trajectories(
        ONE_POLE, NETWORK, WEIGHTS, max_steps=30, seeds=[7, 2, 3], workers=2, **keywords
    )
    assert actual.states.shape == (11, 3, 31, 4) and actual.actions.shape == (11, 3, 30)
    assert 0 < actual.terminated.mean() < 1
    env = gym.make(ONE_POLE, max_episode_steps=30, **keywords)
    for row, episode in np.ndindex(11, 3):
        policy, is_done = NETWORK.policy(WEIGHTS[row]), False
        steps = [(env.reset(seed=[7, 2, 3][episode])[0], env.unwrapped.state)]
        outcomes = []
        while not is_done:
            observation, reward, terminated, truncated, _ = env.step(action := policy(steps[-1][0]))
            steps.append((observation, env.unwrapped.state))
            outcomes.append((action[0], reward))
            is_done = terminated or truncated
        assert actual.step_counts[row, episode] == len(outcomes)
        assert actual.terminated[row, episode] == terminated
        assert_identical(actual.final_states[row, episode], env.unwrapped.state)
        arrays = actual.observations, actual.states, actual.actions, actual.rewards
        for array, expected in zip(
            arrays, [*zip(*steps, strict=True), *zip(*outcomes, strict=True)], strict=True
        ):
            assert_identical(array[row, episode, : len(expected)], np.array(expected))
            assert np.isnan(array[row, episode, len(expected) :]).all()


def test_states_match_genoxide():
    gains = np.array([0.1, 0.3, 1.0, 0.6])
    actual = gx.collect_trajectories(ONE_POLE, gx.Mlp([4, 1]).policy(gains), max_steps=50)
    peer_policy = genoxide.nn.Mlp([4, 1], "tanh", output_activation="tanh", bias=False).policy(
        gains
    )
    expected = CartPole().episode(peer_policy, 50)
    np.testing.assert_allclose(actual.states[0, 0, 1:], expected, atol=1e-9)


@pytest.mark.parametrize(("env_id", "steps"), [(ONE_POLE, 9000), (DISCRETE, 50), (SWING_UP, 300)])
def test_callable_matches_compiled_policy(env_id, steps):
    policy = load_controller(env_id)
    callables = [lambda observation: convert_action(env_id, policy(observation))]
    actual, expected = (
        gx.collect_trajectories(env_id, x, max_steps=steps, seeds=[1]) for x in (callables, policy)
    )
    assert expected.step_counts.item() == steps
    assert_identical(vars(actual), vars(expected))


@pytest.mark.needs("pandas")
def test_dataframe_has_a_row_per_state():
    episodes = gx.collect_trajectories(
        ONE_POLE, NETWORK, WEIGHTS, max_steps=30, seeds=[0, 1], **RANDOMIZED
    )
    frame = episodes.to_dataframe()
    assert len(frame) == (episodes.step_counts + 1).sum()
    groups = frame.groupby(["row", "episode"])
    assert_identical(groups.action.count().to_numpy(), episodes.step_counts.ravel())
    assert_identical(groups.theta.last().to_numpy(), episodes.final_states[..., 2].ravel())
    assert_identical(groups.cart_mass.first().to_numpy()[:2], episodes.parameters["cart_mass"])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"seeds": range(100)}, r"11 rows × 100 episodes × 100,000 steps need 9\.0 GiB.* 4 GiB"),
        ({"seeds": 5}, "seeds must list"),
        ({"seeds": []}, "number of seeds"),
        ({"scenarios": [1]}, "has no scenarios"),
    ],
)
def test_invalid_request_is_rejected(arguments, message):
    with pytest.raises(ValueError, match=message):
        gx.collect_trajectories(ONE_POLE, NETWORK, WEIGHTS, **arguments)


def test_policies_may_have_differing_networks():
    policies = [NETWORK.policy(WEIGHTS[0]), gx.Linear(4).policy([1, 1, 5, 1])]
    actual = gx.collect_trajectories(ONE_POLE, policies, max_steps=30).states
    expected = [gx.collect_trajectories(ONE_POLE, x, max_steps=30).states[0] for x in policies]
    assert_identical(actual, np.array(expected))


def test_discrete_actions_replay_in_env():
    policy, env = load_controller(DISCRETE), gym.make(DISCRETE)
    episode = gx.collect_trajectories(DISCRETE, policy, max_steps=30)
    env.reset(seed=0)
    observations = [env.step(action)[0] for action in episode.actions[0, 0]]
    np.testing.assert_array_equal(observations, episode.observations[0, 0, 1:])
    assert set(episode.actions.ravel()) == {0, 1}


@pytest.mark.needs("pandas")
def test_data_frame_has_seed_and_end_flags():
    policies = [load_controller(ONE_POLE), lambda _: np.ones(1)]
    episodes = gx.collect_trajectories(ONE_POLE, policies, max_steps=30, seeds=[7, 2**64 - 1])
    frame = episodes.to_dataframe()
    ends = frame[frame.terminated | frame.truncated]
    assert ends.seed.tolist() == [7, 2**64 - 1] * 2
    assert ends.terminated.tolist() == (~ends.truncated).tolist() == [False, False, True, True]
    assert (ends.step + 1).tolist() == episodes.step_counts.ravel().tolist()
