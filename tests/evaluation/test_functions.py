import tracemalloc

import genoxide
import gymnasium as gym
import numpy as np
import pytest
from genoxide.problems.control import Balance, CartPole, DoublePole
from helpers import (
    GOMEZ,
    ONE_POLE,
    SWING_UP,
    TWO_POLES,
    TWO_POLES_NO_VELOCITY,
    assert_identical,
    compute_effort_reward,
    load_controller,
    run_episode,
    sample_weights,
)

import gx_cartpole as gx

NETWORK = gx.Mlp([4, 8, 1])
PEER_OPTIONS = {"output_activation": "tanh", "bias": False}
PEER_ELMAN = genoxide.nn.Elman(3, 3, 1, "tanh", **PEER_OPTIONS)


@pytest.fixture(scope="module")
def best_weights():
    """The best weights of each generation of a search, from immediate failure to success."""
    policies = []
    gx.solve(
        TWO_POLES_NO_VELOCITY, "cmaes", seed=10_000, callback=lambda g: policies.append(g.best)
    )
    return np.array([policy.weights for policy in policies])


@pytest.mark.parametrize(
    ("env_id", "peer", "sizes"),
    [(ONE_POLE, CartPole(), [4, 8, 1]), (TWO_POLES, DoublePole(), [6, 6, 1])],
)
def test_step_fitness_matches_genoxide(env_id, peer, sizes):
    weights = sample_weights(gx.Mlp(sizes), 2000)
    problem = Balance(peer, genoxide.nn.Mlp(sizes, "tanh", **PEER_OPTIONS), steps=2000)
    expected = problem.evaluate(weights)
    # Friction changes sign, so a few long episodes diverge.
    assert np.mean(gx.evaluate(env_id, gx.Mlp(sizes), weights, max_steps=2000) == expected) > 0.99


@pytest.mark.parametrize("fitness", ["damping", "steps"])
def test_no_velocity_fitness_matches_genoxide(best_weights, fitness):
    peer = DoublePole(velocities=False)
    expected = Balance(peer, PEER_ELMAN, fitness=fitness, steps=1000).evaluate(best_weights)
    actual = gx.evaluate(
        TWO_POLES_NO_VELOCITY, gx.Elman(3, 3), best_weights, max_steps=1000, fitness=fitness
    )
    steps = np.array([peer.run(PEER_ELMAN.policy(row), 1000) for row in best_weights])
    for group in (steps < 100, (steps >= 100) & (steps < 1000), steps == 1000):
        assert np.median(np.abs(actual[group] / expected[group] - 1)) < 1e-6


def test_generalization_matches_genoxide(best_weights):
    for weights in best_weights[-3:]:
        expected = DoublePole(velocities=False).generalization(PEER_ELMAN.policy(weights))
        actual = gx.verify(TWO_POLES_NO_VELOCITY, gx.Elman(3, 3).policy(weights)).generalization
        assert actual == pytest.approx(expected, abs=3)
    assert actual >= 200


def test_evaluate_uses_env_keywords():
    keywords = {"gravity": 3.0, "half_length": 0.8, "start_spread": 0.05}
    weights, env = sample_weights(NETWORK, 30), gym.make(ONE_POLE, max_episode_steps=60, **keywords)
    expected = [
        run_episode(ONE_POLE, NETWORK.policy(row), 60, seed=4, **keywords)[0] for row in weights
    ]
    assert gx.evaluate(env, NETWORK, weights, seed=4).tolist() == expected
    assert max(expected) == 60
    with pytest.raises(ValueError, match="NormalizeObservation"):
        gx.evaluate(gym.wrappers.NormalizeObservation(env), NETWORK, weights)


def test_verify_ignores_time_limit():
    weights = sample_weights(NETWORK, 300)
    fitness = gx.evaluate(ONE_POLE, NETWORK, weights)
    row = np.flatnonzero((fitness > 100) & (fitness < 100_000))[0]
    env = gym.make(ONE_POLE, max_episode_steps=100)
    verification = gx.verify(env, NETWORK.policy(weights[row]))
    assert (verification.solved, verification.steps) == (False, fitness[row])


def test_shipped_controller_passes_verify(env_id):
    verification = gx.verify(env_id, load_controller(env_id))
    assert verification.solved
    if verification.steps is None:
        assert verification.success_rate >= 0.95
    else:
        assert verification.steps == 100_000


@pytest.mark.slow
@pytest.mark.parametrize("env_id", [*GOMEZ, SWING_UP])
def test_verify_accepts_any_callable(env_id):
    policy = load_controller(env_id)

    def call_policy(observation):
        return policy(observation)

    call_policy.reset = policy.reset
    options = {"scenarios": range(20)} if env_id == SWING_UP else {}
    assert gx.verify(env_id, call_policy, **options) == gx.verify(env_id, policy, **options)


def test_evaluate_memory_is_constant_in_steps():
    policy = load_controller(ONE_POLE)
    gx.evaluate(ONE_POLE, [policy], max_steps=10)
    tracemalloc.start()
    fitness = gx.evaluate(ONE_POLE, [policy], max_steps=1_000_000)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert fitness == 1_000_000
    assert peak < 100_000


def test_evaluate_accepts_any_array_layout():
    weights = sample_weights(NETWORK, 20)
    assert gx.evaluate(ONE_POLE, NETWORK, weights[:0]).shape == (0,)
    expected = gx.evaluate(ONE_POLE, NETWORK, weights)
    assert_identical(gx.evaluate(ONE_POLE, NETWORK, np.asfortranarray(weights)), expected)
    assert_identical(gx.evaluate(ONE_POLE, NETWORK, weights.tolist()), expected)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"weights": np.zeros(40)}, r"shape \(n, 40\)"),
        ({"weights": np.full((2, 40), np.nan)}, "finite"),
        ({"weights": np.broadcast_to(0.0, (10**10, 40))}, "limit of 100,000,000"),
        ({"max_steps": 10**15}, "limit of 1,000,000,000"),
        ({"workers": 0}, "workers"),
        ({"env": TWO_POLES}, "another task"),
        ({"env": "GomezCartPol-v0"}, "Did you mean 'GomezCartPole-v0'"),
        ({"env": gym.make("CartPole-v1")}, "expected a gx-cartpole env"),
        ({"scenarios": [1]}, "no scenarios"),
    ],
)
def test_evaluate_rejects_invalid_arguments(arguments, message):
    with pytest.raises(ValueError, match=message):
        gx.evaluate(
            **{"env": ONE_POLE, "network": NETWORK, "weights": np.zeros((2, 40)), **arguments}
        )


def test_evaluate_uses_shortest_time_limit():
    nested = gym.wrappers.TimeLimit(gym.make(ONE_POLE, max_episode_steps=50), 500)
    for env in (nested, gym.make_vec(ONE_POLE, 2, max_episode_steps=50)):
        assert gx.evaluate(env, [load_controller(ONE_POLE)]) == 50


def test_verify_accepts_only_passive_wrappers():
    class NegatedAction(gym.Wrapper):
        def step(self, action):
            return self.env.step(-action)

    env = gym.wrappers.RecordEpisodeStatistics(gym.make(ONE_POLE))
    policy = load_controller(ONE_POLE)
    assert gx.verify(env, policy).solved
    with pytest.raises(ValueError, match="wrapper NegatedAction"):
        gx.verify(NegatedAction(env), policy)


def test_evaluate_rejects_policies_with_weights():
    for arguments in ([[load_controller(ONE_POLE)], np.zeros((3, 40))], [[]], ["cmaes"]):
        with pytest.raises(ValueError, match=r"a list of them|must be callable"):
            gx.evaluate(ONE_POLE, *arguments)


@pytest.mark.parametrize(
    ("env_id", "arguments"),
    [
        (ONE_POLE, {"max_steps": 150, "seeds": [3, 4], "half_length": 2.5, "start_spread": 0.1}),
        (ONE_POLE, {"max_steps": 50, "reward_function": compute_effort_reward}),
        (ONE_POLE, {"max_steps": 50, "fitness_function": lambda x: np.nansum(x.actions, (1, 2))}),
        (TWO_POLES_NO_VELOCITY, {"counts_failing_step": True}),
        (SWING_UP, {"seeds": range(6)}),
    ],
)
def test_evaluate_gives_callables_the_fitness_of_their_networks(env_id, arguments):
    controller = load_controller(env_id)
    noise = sample_weights(controller.network, 12) * np.linspace(0, 0.5, 12)[:, None]
    policies = [controller.network.policy(x) for x in controller.weights * (1 + noise)]
    callables = [SimpleCallable(policy) for policy in policies]
    expected = gx.evaluate(env_id, policies, **arguments)
    assert gx.evaluate(env_id, callables, **arguments).tolist() == expected.tolist()
    for policy in (policies[0], callables[0]):
        assert gx.evaluate(env_id, policy, **arguments).tolist() == [expected[0]]
    assert len(set(expected)) > 1


class SimpleCallable:
    def __init__(self, policy):
        self.policy, self.reset = policy, policy.reset

    def __call__(self, observation):
        return self.policy(observation)


def test_evaluate_takes_policies_of_different_networks():
    policies = [load_controller(ONE_POLE), gx.Linear(4).policy([0, 0, 1, 0])]
    assert gx.evaluate(ONE_POLE, policies).tolist() == [
        gx.evaluate(ONE_POLE, x)[0] for x in policies
    ]


def test_functions_run_same_episodes_for_seeds():
    policy, arguments = (
        load_controller(ONE_POLE),
        {"seeds": range(3, 11), "half_length": gx.Uniform(0.4, 2.5)},
    )
    steps = gx.collect_trajectories(ONE_POLE, policy, **arguments).step_counts[0]
    robustness = gx.map_robustness(ONE_POLE, policy, gravity=[9.8], **arguments)
    verification = gx.verify(ONE_POLE, policy, **arguments)
    assert 0 < verification.success_rate == np.mean(steps == 100_000) == robustness.success_rate < 1
    assert gx.evaluate(ONE_POLE, policy, **arguments) == robustness.mean_steps
    assert verification.starts == 8
    with pytest.raises(ValueError, match="full criterion"):
        gx.verify(ONE_POLE, policy, max_steps=10)
    with pytest.raises(ValueError, match="takes seed and steps, not seeds"):
        gx.replay(ONE_POLE, policy, seeds=[1])


def test_reused_task_follows_keyword_values_and_types():
    policy, start = gx.Linear(4).policy([0, 0, 0, 0]), [0, 0, 0.01, 0]
    (first,) = gx.evaluate(ONE_POLE, policy, start=start, gravity=1)
    start[2] = 0.2
    assert gx.evaluate(ONE_POLE, policy, start=start, gravity=1) < first
    with pytest.raises(ValueError, match="gravity"):
        gx.evaluate(ONE_POLE, policy, start=start, gravity=True)
