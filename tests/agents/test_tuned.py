import numpy as np
import pytest
from helpers import SWING_UP

import gx_cartpole as gx
from gx_cartpole.agents.tuned import compute_mirror_map

NETWORK = gx.Mlp([5, 16, 1], activation="relu4", bias=True, skip=True)


def test_mirror_map_gives_odd_policy():
    parity, rng = np.array([-1, -1, -1, 1, -1]), np.random.default_rng(0)
    sources, factors = compute_mirror_map(NETWORK, parity)
    assert sources.max() + 1 == 60
    policy = NETWORK.policy(rng.normal(0, 0.3, 60)[sources] * factors)
    observation = rng.normal(size=5)
    assert policy(observation * parity) == pytest.approx(-policy(observation), abs=1e-12)
    assert abs(policy(observation)) > 0.01


@pytest.mark.needs("evosax")
def test_tuned_solves_within_published_budget():
    result = gx.solve(SWING_UP, "tuned", seed=10_000)
    assert result.solved
    assert result.steps <= 81_920 * 300


@pytest.mark.needs("evosax")
def test_tuned_keeps_best_run_when_budget_ends():
    before, after = (gx.solve(SWING_UP, "tuned", max_evaluations=n, heat=20) for n in (1280, 1344))
    assert before.policy == after.policy
