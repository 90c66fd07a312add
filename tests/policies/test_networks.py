import copy
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import oracles
import pytest
from helpers import sample_weights

import gx_cartpole as gx
from gx_cartpole.policies.wiring import Layer, Wiring


def test_n_weights_matches_published_networks():
    assert gx.Mlp([4, 8, 1]).n_weights == 40
    assert gx.Elman(3, 3, 1).n_weights == 21
    assert gx.Mlp([5, 16, 1], activation="relu4", bias=True, skip=True).n_weights == 118


@pytest.mark.parametrize("seed", range(40))
def test_mlp_matches_numpy_reference(seed):
    rng = np.random.default_rng(seed)
    sizes = [*rng.integers(1, 20 if seed % 2 else 80, rng.integers(1, 5)), 1]
    activation = str(rng.choice(list(oracles.ACTIVATIONS)))
    output_activation = str(rng.choice(list(oracles.ACTIVATIONS)))
    network = gx.Mlp(sizes, activation, *(rng.random(2) < 0.5), output_activation)
    (weights,), observation = sample_weights(network, 1, seed, 0.5), rng.normal(size=sizes[0])
    action = network.policy(weights)(observation)
    assert action.shape == (1,)
    expected = oracles.compute_mlp_action(network, weights, observation)
    np.testing.assert_allclose(action, expected, atol=1e-12)


@pytest.mark.parametrize(("hidden", "bias"), [(3, False), (11, True)])
def test_elman_matches_numpy_reference(hidden, bias):
    network, rng = gx.Elman(3, hidden, bias=bias), np.random.default_rng(0)
    (weights,) = sample_weights(network, 1, scale=0.5)
    first, second = np.split(weights, [-hidden - bias])
    policy, bias_input = network.policy(weights), [1.0] * bias
    for _ in range(2):
        context = np.zeros(hidden)
        for observation in rng.normal(size=(20, 3)):
            context = np.tanh(first.reshape(hidden, -1) @ [*observation, *context, *bias_input])
            expected = np.tanh(second @ [*context, *bias_input])
            assert policy(observation)[0] == pytest.approx(expected)
        policy.reset()


@pytest.mark.parametrize("history", [0, 1, 3])
def test_linear_keeps_history(history):
    network = gx.Linear(2, history)
    (weights,) = sample_weights(network, 1)
    observations = np.random.default_rng(1).normal(size=(30, 2))
    policy, history_values = network.policy(weights), [*observations[0], 0.0] * history
    for observation in observations:
        action = np.clip(weights @ [*observation, *history_values], -1, 1)
        assert policy(observation)[0] == pytest.approx(action, abs=1e-12)
        history_values = [*observation, action, *history_values][: 3 * history]


@pytest.mark.parametrize(
    "clone", [copy.copy, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))]
)
def test_policy_copy_has_independent_state(clone):
    policy = gx.Elman(2, 3).policy(sample_weights(gx.Elman(2, 3), 1)[0])
    first = policy([1, 2])
    duplicate = clone(policy)
    assert duplicate([1, 2]) == policy([1, 2]) != first


def test_invalid_observation_preserves_state():
    policy = gx.Elman(2, 3).policy(sample_weights(gx.Elman(2, 3), 1)[0])
    policy([1, 2])
    duplicate = copy.deepcopy(policy)
    for observation in ([1, np.nan], [1, 2, 3], [[1, np.inf]], [[[1, 2]]]):
        with pytest.raises(ValueError, match="observation"):
            policy(observation)
    assert policy([3, 4]) == duplicate([3, 4])


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: gx.Mlp([4, 8, 2]), "one output"),
        (lambda: gx.Mlp([4, 0, 1]), "size"),
        (lambda: gx.Mlp([4, 4000, 4000, 1]), "limit of 1,000,000"),
        (lambda: gx.Mlp([4, 1], activation="gelu"), "activation"),
        (lambda: gx.Mlp([4, 1]).policy([1, 2, 3]), r"shape \(4,\)"),
        (lambda: gx.Mlp([2, 1]).policy([1, np.nan]), "finite"),
        (lambda: gx.Graph(1, [(3, 4), (4, 3)]), "cycle"),
        (lambda: gx.Graph(1, [(0, 2), (0, 2)]), "twice"),
        (lambda: gx.Graph(1, [(3, 0)]), "target"),
    ],
)
def test_network_rejects_invalid_fields(make, message):
    with pytest.raises(ValueError, match=message):
        make()


def test_policy_weights_are_read_only():
    policy = copy.deepcopy(gx.Mlp([2, 1]).policy([1, 2]))
    with pytest.raises(AttributeError):
        policy.weights = np.zeros(1)
    with pytest.raises(ValueError, match="read-only"):
        policy.weights[0] = 0


@pytest.mark.parametrize(
    ("sources", "indices"), [([0, 1], [0, 2]), ([0, 9], [0, 1]), ([0], [0, 1])]
)
def test_wiring_rejects_invalid_indices(sources, indices):
    class InvalidNetwork(gx.Linear):
        def wire(self):
            return Wiring(2, 0, [Layer(sources, np.array([indices]), "tanh")])

    with pytest.raises(ValueError, match="wiring"):
        InvalidNetwork(2).policy([1, 2])([0, 0])


def test_threads_share_feed_forward_policy():
    network = gx.Mlp([4, 8, 1])
    policy = network.policy(np.linspace(-1, 1, network.n_weights))
    observations = np.random.default_rng(0).normal(size=(4, 4))
    expected = [policy(observation)[0] for observation in observations]

    def count_wrong_actions(index):
        batch = observations[[index] * (index + 1)]
        wrong_count = sum(policy(observations[index])[0] != expected[index] for _ in range(50_000))
        return wrong_count + sum(policy(batch)[-1, 0] != expected[index] for _ in range(500))

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(4) as pool:
            assert sum(pool.map(count_wrong_actions, range(4))) == 0
    finally:
        sys.setswitchinterval(interval)


def test_wiring_has_fractional_gain_and_offset():
    @dataclass(frozen=True)
    class Scaled(gx.Network):
        n_inputs, n_weights = 4, 1

        def wire(self):
            return Wiring(4, 0, [Layer([2], np.array([[0]]), "linear")], gain=0.5, offset=-0.25)

    policy = Scaled().policy([3.0])
    assert policy([0, 0, 1, 0]) == policy(np.ones((9, 4)))[8] == 1.25
    episode = gx.collect_trajectories("GomezCartPole-v0", policy, max_steps=1)
    assert episode.actions.item() == pytest.approx(1.5 / 3 - 0.25)
