"""A setting is applied exactly, or rejected with an error that names it."""

import numpy as np
import pytest
from helpers import ONE_POLE, TWO_POLES

import gx_cartpole as gx
from gx_cartpole.agents.registry import AGENTS

NETWORK = gx.Mlp([4, 1])
GAUSSIAN_AGENTS = [
    "cmaes",
    *(pytest.param(name, marks=pytest.mark.needs("evosax")) for name in ("pgpe", "crfmnes")),
]
BITEOPT = pytest.param("biteopt", marks=pytest.mark.needs("fcmaes"))


def create_optimizer(agent, **settings):
    return AGENTS[agent].load_factory()(NETWORK, 0, **settings)


@pytest.mark.parametrize("agent", GAUSSIAN_AGENTS)
@pytest.mark.parametrize(("initial", "bound"), [([0.2, -0.97, 1.0, -1.0], 1), ([0, 2, 1.2, 3], 3)])
def test_initial_is_first_mean(agent, initial, bound):
    weights = create_optimizer(agent, initial=initial, bound=bound, sigma=1e-9).ask()
    np.testing.assert_allclose(weights, [initial] * len(weights), atol=1e-7)


@pytest.mark.parametrize("agent", [*GAUSSIAN_AGENTS, BITEOPT])
def test_initial_outside_bound_is_rejected(agent):
    with pytest.raises(ValueError, match=r"initial has 2 at index 2.*widen bound"):
        gx.solve(ONE_POLE, agent, network=NETWORK, initial=[0.2, 0.6, 2.0, 1.2])


@pytest.mark.parametrize("agent", GAUSSIAN_AGENTS)
@pytest.mark.parametrize("sigma", [0.01, 5])
def test_sigma_is_first_deviation(agent, sigma):
    optimizer = create_optimizer(agent, initial="zero", bound=1000, sigma=sigma, population=1000)
    # CR-FM-NES adds one random direction of about unit length.
    assert optimizer.ask().std() == pytest.approx(sigma, rel=0.3 if agent == "crfmnes" else 0.05)


@pytest.mark.parametrize("agent", [*GAUSSIAN_AGENTS, BITEOPT])
def test_optimizer_maximizes_within_bound(agent):
    optimizer, target = create_optimizer(agent, bound=2), np.array([0.5, -1.5, 0, 3])
    distances = []
    for _ in range(150):
        weights = optimizer.ask()
        assert np.abs(weights).max() <= 2
        distances += np.abs(weights - target.clip(-2, 2)).max(1).tolist()
        optimizer.tell(-np.square(weights - target).sum(1))
    assert min(distances) < 0.05


@pytest.mark.needs("evosax")
def test_pgpe_learning_rate_is_fraction_of_bound_and_decays():
    optimizer = create_optimizer(
        "pgpe", initial="zero", bound=100, learning_rate=0.001, decay=0, decay_generations=1
    )
    for _ in range(3):
        optimizer.tell(optimizer.ask().sum(1))
    # Adam's first step has the size of the learning rate, and later ones are scaled to zero.
    np.testing.assert_allclose(np.abs(optimizer.centre()), 0.1, rtol=1e-4)


@pytest.mark.parametrize("agent", ["cmaes", "neat", "cosyne"])
def test_none_selects_default(agent):
    assert gx.solve(ONE_POLE, agent, population=None) == gx.solve(ONE_POLE, agent)


@pytest.mark.needs("evosax")
def test_crfmnes_stays_finite_at_bound():
    optimizer = create_optimizer("crfmnes")
    for _ in range(1000):
        optimizer.tell(optimizer.ask().sum(1))
    assert optimizer.centre().min() > 0.9


@pytest.mark.parametrize("agent", ["cmaes", "random", "cosyne", "esp", "cne", "sane"])
def test_huge_bound_is_rejected(agent):
    with pytest.raises(ValueError, match="bound must be from 0 to 1e"):
        create_optimizer(agent, bound=1e308)


@pytest.mark.needs("evosax")
@pytest.mark.parametrize("ranking", [True, False])
def test_pgpe_leaves_zero_where_opposite_samples_are_one_policy(ranking):
    results = gx.study(TWO_POLES, "pgpe", range(3), initial="zero", ranking=ranking).results
    assert all(result.solved and result.evaluations < 20_000 for result in results)
