import numpy as np
import pytest
import scipy.stats
from helpers import NETWORKS, sample_weights

import gx_cartpole as gx
from gx_cartpole.agents.neuroevolution.neurons import NeuronLayout
from gx_cartpole.agents.neuroevolution.operators import Operators
from gx_cartpole.agents.registry import AGENTS

NETWORK = gx.SingleLayer(2, 3, bias_input=0.5)
NEURONS = [[0, 1, 2, 9], [3, 4, 5, 10], [6, 7, 8, 11]]


def create_optimizer(agent, **settings):
    return AGENTS[agent].load_factory()(NETWORK, 0, **settings)


def test_neuron_has_incoming_and_output_weights():
    assert NeuronLayout(NETWORK.wiring).split_weights(np.arange(12.0)[None])[0].tolist() == NEURONS
    recurrent = NeuronLayout(gx.SingleLayer(1, 2, recurrent=True, passes=2).wiring)
    assert recurrent.split_weights(np.arange(6.0)[None])[0].tolist() == [[0, 1, 2], [3, 4, 5]]


def test_neuron_layout_round_trips_every_network():
    for network in (x for x in NETWORKS if x.n_weights):
        layout, weights = NeuronLayout(network.wiring), sample_weights(network, 3)
        np.testing.assert_array_equal(
            layout.assemble_weights(layout.split_weights(weights)), weights
        )


def test_noise_is_cauchy_truncated_at_ten():
    noise = Operators(0, 1, 1, 3).draw_noise((20_000,))
    reference = scipy.stats.cauchy(scale=3).rvs(40_000, random_state=1)
    assert np.abs(noise).max() <= 10
    assert scipy.stats.ks_2samp(noise, reference[np.abs(reference) <= 10]).pvalue > 0.01


def test_mates_are_strictly_better():
    mates = Operators(0, 1, 1, 1).select_better_mates(5, 200)
    assert [set(row) for row in mates.tolist()] == [set(range(n)) for n in (5, 1, 2, 3, 4)]


def test_cosyne_appends_children_and_permutes_survivors():
    optimizer = create_optimizer("cosyne", mutation_rate=0)
    before = optimizer.ask().copy()
    optimizer.tell(-np.arange(20.0))
    survivors, children = np.split(optimizer.ask(), [20])
    assert len(children) == 10
    np.testing.assert_array_equal(np.sort(survivors, axis=0), np.sort(before, axis=0))
    assert not (survivors[:, None] == before).all(2).any()
    assert (children[:, None] == before[:5]).any(1).all()


@pytest.mark.parametrize("crossover", [False, True])
def test_cosyne_children_are_copies_without_crossover(crossover):
    optimizer = create_optimizer("cosyne", mutation_rate=0, crossover=crossover)
    before = optimizer.ask().copy()
    optimizer.tell(-np.arange(20.0))
    assert (optimizer.ask()[20:, None] == before[:5]).all(2).any(1).all() != crossover


def test_sane_mutation_has_rates_of_authors_code():
    genes = Operators(0, 1, 0.1, 1).perturb_or_negate_genes(np.full(200_000, 50.0))
    assert np.mean(genes != 50) == pytest.approx(0.2, rel=0.02)
    assert np.mean(genes == -50) == pytest.approx(0.2 / 21, rel=0.1)
    assert np.std(genes[np.abs(genes) != 50]) == pytest.approx(1, rel=0.02)


def test_sane_mutates_every_neuron_outside_elite():
    optimizer = create_optimizer("sane", mutation_rate=0.5)
    before = optimizer._neurons.copy()
    optimizer.tell(-np.arange(50.0))
    assert (optimizer._neurons == before).all(1).sum() == 25
    assert before.std() == pytest.approx(2, rel=0.1)


def test_cosyne_mutates_all_but_best_quarter():
    optimizer = create_optimizer("cosyne", mutation_rate=1)
    before = optimizer.ask().copy()
    optimizer.tell(-np.arange(20.0))
    assert np.isin(before, optimizer.ask()).sum(1).tolist() == [12] * 5 + [0] * 15


@pytest.mark.parametrize("agent", ["cosyne", "esp", "cne"])
def test_burst_follows_stagnation_and_surrounds_best(agent):
    optimizer = create_optimizer(agent, stagnation=3, burst_scale=1e-9)
    first = optimizer.ask()
    best = first[7].copy()
    optimizer.tell(1.0 * (np.arange(len(first)) == 7))
    for _ in range(3):
        assert optimizer.restarts == 0
        optimizer.tell(np.zeros(len(optimizer.ask())))
    assert optimizer.restarts == 1
    assert np.median(np.abs(optimizer.ask() - best)) < 1e-8


def test_esp_keeps_neurons_with_best_mean_fitness():
    optimizer = create_optimizer("esp", mutation_rate=0, trials=100)
    before = optimizer.ask()
    assert len(before) == 2000
    optimizer.tell(before[:, 0].copy())
    best_half = np.unique(before[:, 0])[10:]
    assert np.array_equal(np.unique(optimizer.ask()[:, 0]), best_half)


def test_cne_replaces_worst_half_with_children_of_best_quarter():
    optimizer = create_optimizer("cne", mutation_rate=0)
    before = optimizer.ask().copy()
    optimizer.tell(-np.arange(200.0))
    survivors, children = np.split(optimizer.ask(), 2)
    np.testing.assert_array_equal(survivors, before[:100])
    assert (children[:, None] == before[:50]).any(1).all()


def test_sane_shares_neurons_between_positions_and_keeps_best_network():
    optimizer = create_optimizer("sane")
    before = optimizer.ask().copy()
    assert len(before) == 50
    assert np.isin(before[:, NEURONS[0][0]], before[:, NEURONS[1][0]]).any()
    optimizer.tell(np.where(np.arange(50) == 7, 100.0, 1.0))
    np.testing.assert_array_equal(optimizer.ask()[0], before[7])


@pytest.mark.parametrize("agent", ["cosyne", "esp", "cne", "sane"])
def test_optimizer_maximizes_negative_fitness(agent):
    optimizer, errors = create_optimizer(agent), []
    for _ in range(200):
        errors.append(np.square(optimizer.ask() - 1).sum(1))
        optimizer.tell(-errors[-1])
    assert errors[-1].min() < errors[0].min() / 20
