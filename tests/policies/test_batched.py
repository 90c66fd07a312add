import pickle

import numpy as np
import pytest
from helpers import NETWORKS, assert_identical, sample_weights

import gx_cartpole as gx


@pytest.mark.parametrize("network", NETWORKS, ids=str)
@pytest.mark.parametrize("row_count", [1, 3, 21])
def test_batch_matches_a_policy_per_row(network, row_count):
    rng, (weights,) = np.random.default_rng(0), sample_weights(network, 1)
    policy, singles = network.policy(weights), [network.policy(weights) for _ in range(row_count)]
    for observations in rng.normal(size=(8, row_count, 3)):
        expected = np.array([single(x) for single, x in zip(singles, observations, strict=True)])
        assert_identical(policy(observations), expected)
        policy = pickle.loads(pickle.dumps(policy))
        policy.reset(has_ended := rng.random(row_count) < 0.3)
        for row in np.flatnonzero(has_ended):
            singles[row].reset()


def test_recurrent_batch_keeps_its_size_until_reset():
    recurrent, feed_forward = gx.Linear(2, 1).policy(np.ones(5)), gx.Linear(2).policy([1, 1])
    recurrent(np.ones((3, 2))), feed_forward(np.ones((3, 2)))
    with pytest.raises(ValueError, match="3 rows, but got 4; call reset"):
        recurrent(np.ones((4, 2)))
    recurrent.reset()
    assert recurrent(np.ones((4, 2))).shape == feed_forward(np.ones((4, 2))).shape == (4, 1)


@pytest.mark.parametrize(
    ("rows", "is_cleared"),
    [(True, True), ([True], True), ([0], True), (False, False), ([False], False), ([], False)],
)
def test_reset_of_rows_applies_to_single_observations(rows, is_cleared):
    network, observation = gx.Elman(2, 3), np.array([0.3, -0.2])
    policy = network.policy(np.linspace(-1, 1, network.n_weights))
    first = policy(observation)
    policy.reset(rows)
    assert (policy(observation) == first) == is_cleared


def test_mask_of_another_length_is_refused():
    policy = gx.Elman(2, 3).policy(np.ones(gx.Elman(2, 3).n_weights))
    policy(np.zeros((3, 2)))
    with pytest.raises(ValueError, match="rows must be a mask or indices"):
        policy.reset([True, False])
