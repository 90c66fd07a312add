"""NEAT at the paper's settings. neat-python's own networks are the oracle for what genomes do."""

import copy
import pickle
import re

import neat
import numpy as np
import pytest
from helpers import ONE_POLE, SWING_UP, TWO_POLES

import gx_cartpole as gx
from gx_cartpole.agents.neat import kernels
from gx_cartpole.agents.neat.champions import ChampionQueue
from gx_cartpole.agents.neat.optimizer import Neat

OUTPUT = 5  # with four inputs and the bias


def get_table(search):
    return next(iter(search.population.population.values())).table


def read_genes(table, row):
    """By (source, target): the weight, and whether the link is enabled."""
    columns = (array[row, : table.sizes[row]].tolist() for array in table[:3])
    return {divmod(link, 2**32): (x, y) for link, x, y in zip(*columns, strict=True)}


def breed_children(search, parents, count, other=kernels.MUTATED_COPY, **rates):
    config = copy.copy(search.config.genome_config)
    vars(config).update(rates)
    rows = np.zeros(count, int), np.full(count, other)
    children = search.population.reproduction.breed_children(parents, *rows, config)
    search.config.genome_config.next_node = config.next_node
    return children


def split_link(search, table):
    return breed_children(
        search, table, 1, weights_mutate_prob=0.0, node_add_prob=1.0, conn_add_prob=0.0
    )


def speciate_table(search, table):
    population = search.population
    genomes = population.reproduction._wrap_rows(table, range(len(table.sizes)), None)
    population.species.species = {}
    population.species.speciate(search.config, genomes, 0)
    return [list(species.members) for species in population.species.species.values()]


def evolve_search(recurrent, n_inputs=4):
    search = Neat(n_inputs, 0, recurrent=recurrent, new_node=0.5, new_link=0.8, threshold=30)
    for fitness in np.random.default_rng(0).random((14, 150)):
        search.tell(fitness)
    return search


def create_reference_network(genes, recurrent):
    """From the genes alone, with the bias as a fifth input."""
    config = gx.convert_to_genome(gx.Graph(5, [], recurrent).policy([]))[1]
    genome, number = (
        neat.DefaultGenome(0),
        lambda node: -1 - node if node < OUTPUT else node - OUTPUT,
    )
    for (source, target), (weight, enabled) in genes.items():
        link = neat.genes.DefaultConnectionGene((number(source), number(target)), 1)
        link.weight, link.enabled, genome.connections[link.key] = weight, enabled, link
        node = genome.nodes[number(target)] = neat.genes.DefaultNodeGene(number(target))
        vars(node).update(bias=0.0, response=0.98, activation="sigmoid", aggregation="sum")
    return (neat.nn.RecurrentNetwork if recurrent else neat.nn.FeedForwardNetwork).create(
        genome, config
    )


@pytest.mark.parametrize("recurrent", [False, True])
def test_compiled_and_converted_genomes_match_neat_python(recurrent):
    search, rng = evolve_search(recurrent), np.random.default_rng(1)
    table = get_table(search)
    for row in range(40):  # so that some nodes, the output too, have no inputs
        targets = table.links[row] % 2**32
        table.enabled[row] &= targets != rng.choice(targets[: table.sizes[row]])
    policies, kind = (
        search.ask(),
        neat.nn.RecurrentNetwork if recurrent else neat.nn.FeedForwardNetwork,
    )
    assert max(len(policy.network.hidden) for policy in policies) >= 5
    for row, policy in enumerate(policies):
        reference = create_reference_network(read_genes(table, row), recurrent)
        converted = kind.create(*gx.convert_to_genome(policy))
        genes = read_genes(table, row)
        for link, weight in zip(policy.network.links, policy.weights, strict=True):
            assert max(link) == OUTPUT or genes[link] == (weight, True)  # the genome's own numbers
        for observation in rng.normal(0, 0.3, (6, 4)):
            expected = reference.activate([*observation, 1.0])[0]
            assert policy(observation)[0] == pytest.approx(2 * expected - 1, abs=1e-10)
            assert converted.activate(observation)[0] == pytest.approx(expected, abs=1e-10)


@pytest.mark.parametrize("recurrent", [False, True])
def test_stacked_graphs_match_single_graphs(recurrent):
    # Swing-up's score depends on every bit of every action.
    policies = evolve_search(recurrent, n_inputs=5).ask()
    expected = [gx.evaluate(SWING_UP, [x], scenarios=[1])[0] for x in policies]
    for stacked in (policies, list(policies)):
        assert gx.evaluate(SWING_UP, stacked, scenarios=[1]).tolist() == expected
    assert len({policy.network for policy in policies}) > 50


def test_long_episodes_keep_their_bits_in_smaller_network():
    policies = evolve_search(False).ask()[:30]
    keywords = {"failure_angle": 1e9, "track_limit": 1e9, "max_steps": 3100}
    keywords["reward_function"] = lambda state, action: 1 - action**2 - 0.1 * state.x**2
    expected = [gx.evaluate(ONE_POLE, [policy], **keywords)[0] for policy in policies]
    assert gx.evaluate(ONE_POLE, policies, **keywords).tolist() == expected


@pytest.mark.parametrize("recurrent", [False, True])
def test_initial_genomes_are_fully_connected(recurrent):
    policies = Neat(4, 0, recurrent=recurrent).ask()
    assert len(policies) == 150
    assert {policy.network.links for policy in policies} == {tuple((i, 5) for i in range(5))}


def test_distance_follows_paper():
    search = Neat(4, 0)
    other = genome = get_table(search).select_rows([0])
    for split_count in range(1, 9):
        other = split_link(search, other)
        pair = genome.append_rows(other)
        pair.weights[1, 0] += 2.5
        expected = 2 * split_count / (21 if split_count == 8 else 1) + 0.4 * 2.5 / 5
        for factor, species_count in ((1.001, 1), (0.999, 2)):
            search.config.species_set_config.compatibility_threshold = factor * expected
            assert len(speciate_table(search, pair)) == species_count


def test_speciation_selects_first_compatible_species():
    search = Neat(4, 0, population=5)
    table = get_table(search)
    table.weights[:] = np.array([[0, 10, 7, 20, 14]]).T  # The threshold is a difference of 7.5.
    assert speciate_table(search, table) == [[0, 2], [1, 4], [3]]
    genomes = search.population.reproduction._wrap_rows(table.select_rows([3]), [9], None)
    search.population.species.speciate(search.config, genomes, 1)
    assert [x.created for x in search.population.species.species.values()] == [0]


@pytest.mark.parametrize("threshold", [0.5, 1.0, 3.0])
def test_speciation_of_evolved_genomes_matches_definition(threshold):
    def compute_distance(first, second):
        size, shared = max(len(first), len(second)), first.keys() & second.keys()
        difference = np.mean([abs(first[link][0] - second[link][0]) for link in shared])
        return len(first.keys() ^ second.keys()) / (size if size >= 20 else 1) + 0.4 * difference

    search, expected = evolve_search(True), {}
    search.config.species_set_config.compatibility_threshold = threshold
    table = get_table(search)
    genomes = [read_genes(table, row) for row in range(len(table.sizes))]
    for row, genes in enumerate(genomes):
        matches = (x for x in expected if compute_distance(genes, genomes[x]) < threshold)
        expected.setdefault(next(matches, row), []).append(row)
    assert speciate_table(search, table) == list(expected.values()) and len(expected) > 1


def test_mutation_follows_paper_rates():
    search = Neat(4, 0)
    parent = split_link(search, get_table(search))
    parent.weights[:] = 100.0
    children, links = breed_children(search, parent, 6000), read_genes(parent, 0)
    genes = [read_genes(children, row) for row in range(6000)]
    weights = np.array([[x[link][0] for link in links] for x in genes])
    changed = (weights != 100).any(1)
    assert changed.mean() == pytest.approx(0.8, abs=0.02) and (weights[changed] != 100).all()
    assert np.mean(weights[changed] < 50) == pytest.approx(0.1, abs=0.01)
    assert weights[changed][weights[changed] > 50].std() == pytest.approx(1, abs=0.02)
    assert np.mean(children.sizes >= 9) == pytest.approx(0.03, abs=0.008)
    assert np.mean(children.sizes % 2 == 0) == pytest.approx(0.05, abs=0.01)
    assert len({node for x in genes for _, node in x}) == 2 + 6  # one for each enabled link


@pytest.mark.parametrize("recurrent", [False, True])
def test_new_link_is_uniform_among_allowed(recurrent):
    search = evolve_search(recurrent)
    parent = get_table(search).select_rows([get_table(search).sizes.argmax()])
    links = list(read_genes(parent, 0))
    nodes = {target for _, target in links}
    pairs = {(a, b) for a in [*range(OUTPUT), *nodes] for b in nodes}.difference(links)
    expected = {x for x in pairs if recurrent or not neat.graphs.creates_cycle(links, x)}
    count = 100 * len(expected)
    children = breed_children(search, parent, count, node_add_prob=0.0, conn_add_prob=1.0)
    added = [(read_genes(children, row).keys() - links).pop() for row in range(count)]
    assert set(added) == expected and all(55 < added.count(pair) < 145 for pair in expected)


@pytest.mark.parametrize("disabled_in_both", [False, True])
def test_crossover_mixes_weights_and_keeps_75_percent_disabled(disabled_in_both):
    search = Neat(4, 0)
    parents = get_table(search)
    parents.enabled[:2, 0] = not disabled_in_both, False
    rates = dict.fromkeys(("weights_mutate_prob", "node_add_prob", "conn_add_prob"), 0.0)
    children = breed_children(search, parents, 4000, other=1, **rates)
    assert children.enabled[:, 0].mean() == pytest.approx(0.25, abs=0.03)
    assert children.enabled[:, 1:5].all()
    for row in (0, 1):
        assert np.mean(children.weights[:, :5] == parents.weights[row]) == pytest.approx(
            0.5, abs=0.02
        )


@pytest.mark.parametrize(("population", "copied"), [(5, False), (6, True)])
def test_reproduction_copies_champion_of_large_species(population, copied):
    search = Neat(4, 0, population=population)
    champion = search.ask()[-1]
    search.tell(np.arange(1.0, population + 1))
    assert (population in search.population.population) == copied
    assert len(search.ask()) == population and (search.ask()[0] == champion or not copied)


def test_parent_selection_follows_paper_rates():
    search = Neat(4, 0, population=20_000)
    get_table(search).weights[10_000:] += 100
    speciate_table(search, get_table(search))
    species = list(search.population.species.species.values())
    members = [genome for x in species for genome in x.members.values()]
    for index, genome in enumerate(members):
        genome.fitness = float(index)
    select_parents = search.population.reproduction.select_parents
    counts, fitter, other = select_parents(species, members, 20_000, search.config)
    assert counts.tolist() == [5000, 15_000]
    assert (fitter % 10_000 >= 8000).all() and (fitter >= other).all()
    assert np.mean(other >= 0) == pytest.approx(0.75, abs=0.01)
    assert 5 <= np.sum((other >= 0) & (fitter // 10_000 != other // 10_000)) <= 30


def test_reporters_see_every_generation(capsys, tmp_path):
    statistics, generations = neat.StatisticsReporter(), []
    reporters = [statistics, neat.StdOutReporter(True), neat.Checkpointer(2, None, f"{tmp_path}/c")]
    result = gx.solve(
        TWO_POLES, "neat", seed=10_000, reporters=reporters, callback=generations.append
    )
    assert result == gx.solve(TWO_POLES, "neat", seed=10_000) and gx.verify(
        TWO_POLES, result.policy
    )
    assert statistics.get_fitness_mean() == pytest.approx([x.mean_fitness for x in generations])
    best = pickle.loads(pickle.dumps(statistics.best_genome()))
    assert best.make_policy() == result.policy and best.size()[0] == len(best.nodes)
    output = capsys.readouterr().out
    assert re.findall(r"Running generation (\d+)", output) == [*map(str, range(result.generations))]
    assert output.count("meets fitness threshold") == 1 and "Connections:" in str(best)
    restored = neat.Checkpointer.restore_checkpoint(f"{tmp_path}/c2")
    winner = restored.run(
        lambda genomes, config: gx.evaluate_genomes(genomes, config, TWO_POLES), 1
    )
    assert winner.fitness == generations[2].best_fitness


def test_extinction_returns_best_policy():
    # Every episode is the same without a motor, so no species ever improves.
    result = gx.solve(ONE_POLE, "neat", force_limit=0, force_floor=0, population=20, threshold=1e6)
    assert (result.solved, result.reason, result.generations) == (False, "extinction", 16)
    assert gx.verify(result.policy.task, result.policy).steps == result.fitness


def test_bias_input_scales_bias_link():
    full, half = (Neat(4, 0, bias_input=x).ask()[0] for x in (1, 0.5))
    np.testing.assert_array_equal(half.weights, full.weights * [1, 1, 1, 1, 0.5])


def test_uniform_mutation_stays_within_power():
    optimizer = Neat(4, 0, population=400, mutation_power=1000, mutation_noise="uniform")
    optimizer.ask()
    optimizer.tell(np.ones(400))
    weights = optimizer.ask().weights
    mutated = weights[np.abs(weights) > 6]
    assert np.abs(mutated).max() < 1006
    assert np.abs(mutated).mean() == pytest.approx(500, rel=0.1)


def test_champions_are_tested_in_turn_until_one_improves():
    queue, selected = ChampionQueue(), []
    for third in (1, 1, 1, 1, 1.5, 1.5):
        selected.append(queue.select_species(best_fitness := {1: 3, 2: 2, 3: third}))
        queue.record_generation(best_fitness)
    assert selected == [1, 2, 3, 1, 3, 1]


def test_nominated_candidate_is_champion_of_another_species():
    optimizer, nominees = Neat(4, 0, threshold=0.6, tests_champions=True), []
    for generation in range(8):
        fitness = np.linspace(1, 2, 150) / 4**generation  # No species improves.
        optimizer.ask()
        nominees.append(optimizer.nominate_candidate(fitness))
        species = optimizer.population.species
        keys = list(optimizer.population.population)
        assert nominees[-1] == max(map(keys.index, species.get_species(keys[nominees[-1]]).members))
        optimizer.tell(fitness)
    assert nominees[0] == 149 and min(nominees) < 149


def test_weight_limit_clips_mutated_weights():
    optimizer = Neat(4, 0, mutation_power=50, weight_limit=8)
    optimizer.ask(), optimizer.tell(np.ones(150))
    assert np.abs(optimizer.ask().weights).max() == 8
