"""Ordinary neat-python genomes and config files."""

import random
import re
import threading

import neat
import numpy as np
import pytest
from helpers import ONE_POLE, ROOT, TWO_POLES

import gx_cartpole as gx
from gx_cartpole.agents.neat.conversion import STOCK_TYPES, stack_genomes
from gx_cartpole.agents.neat.optimizer import Neat
from gx_cartpole.cli.main import main
from gx_cartpole.report.page.diagram import build_diagram

ALL_ACTIVATIONS = " ".join(neat.activations.ActivationFunctionSet().functions)


def write_config(directory, **changes):
    text = (ROOT / "gx_cartpole" / "agents" / "neat" / "stock.ini").read_text()
    for name, value in changes.items():
        line = "" if value is None else f"{name} = {value}"
        text, count = re.subn(rf"(?m)^{name} = .*", line, text)
        text = text if count else text.replace("[DefaultGenome]", f"[DefaultGenome]\n{line}")
    (directory / "Config.ini").write_text(text)
    return directory / "Config.ini"


def create_mutated_genomes(directory, **changes):
    rates = {"node_add_prob": 0.4, "conn_add_prob": 0.9, "enabled_mutate_rate": 0.1, "pop_size": 60}
    rates |= {"response_init_stdev": 0.3, "bias_init_stdev": 0.3, "weight_init_stdev": 0.4}
    config = neat.Config(
        *STOCK_TYPES, write_config(directory, weight_mutate_power=0.1, **rates | changes)
    )
    genomes = list(neat.Population(config, seed=0).population.values())
    for genome in genomes * 8:
        genome.mutate(config.genome_config)
    return genomes, config


def create_network(genome, config):
    is_feed_forward = config.genome_config.feed_forward
    kind = neat.nn.FeedForwardNetwork if is_feed_forward else neat.nn.RecurrentNetwork
    return kind.create(genome, config)


@pytest.mark.parametrize("feed_forward", [True, False])
@pytest.mark.parametrize("output_count", [1, 2])
def test_stacked_and_converted_genomes_match_neat_python(tmp_path, feed_forward, output_count):
    changes = {"activation_options": ALL_ACTIVATIONS, "activation_default": "random"}
    changes |= {"aggregation_options": "sum mean", "aggregation_default": "random"}
    changes |= {"feed_forward": feed_forward, "num_outputs": output_count}
    genomes, config = create_mutated_genomes(tmp_path, **changes)
    assert {x.activation for y in genomes for x in y.nodes.values()} == {*ALL_ACTIVATIONS.split()}
    policies, actions = stack_genomes(genomes, config.genome_config), []
    for genome, policy in zip(genomes, policies, strict=True):
        networks = create_network(genome, config), create_network(*gx.convert_to_genome(policy))
        for observation in np.random.default_rng(0).normal(0, 0.3, (4, 4)).tolist():
            outputs, converted = (network.activate(observation) for network in networks)
            expected = (
                2 * np.argmax(outputs) - 1 if output_count == 2 else np.clip(outputs[0], -1, 1)
            )
            actions.append(policy(observation)[0])
            assert actions[-1] == pytest.approx(expected, abs=1e-7)
            assert converted == pytest.approx(outputs, rel=1e-6, abs=1e-9)
    assert np.std(actions) > 0.3


@pytest.mark.parametrize("feed_forward", [True, False])
def test_saved_policy_is_drawn_with_node_keys_of_genome(tmp_path, feed_forward):
    genomes, config = create_mutated_genomes(tmp_path, feed_forward=feed_forward)
    link_count = 0
    for genome, policy in zip(genomes, stack_genomes(genomes, config.genome_config), strict=True):
        policy.save(tmp_path / "policy.json")
        content = build_diagram(gx.load(tmp_path / "policy.json"), list("abcd")).content
        labels = [node.label.removesuffix("[t−1]") for node in content["nodes"]]
        for source, target, weight in content["links"]:
            if labels[source][0] == labels[target][0] == "h":
                key = int(labels[source][1:]), int(labels[target][1:])
                expected = genome.connections[key].weight * genome.nodes[key[1]].response
                assert weight == pytest.approx(expected, rel=6e-3)
                link_count += 1
    assert link_count > 100


def test_evaluate_genomes_matches_loop_over_env(tmp_path):
    genomes, config = create_mutated_genomes(tmp_path, activation_options="sigmoid tanh")
    gx.evaluate_genomes(list(enumerate(genomes)), config, ONE_POLE, max_steps=60, gravity=5)
    networks = [create_network(genome, config) for genome in genomes]
    policies = [lambda x, net=net: 2 * np.array(net.activate(x)) - 1 for net in networks]
    rewards = gx.collect_trajectories(ONE_POLE, policies, max_steps=60, gravity=5).rewards
    assert [genome.fitness for genome in genomes] == np.nansum(rewards, axis=(1, 2)).tolist()
    assert len({genome.fitness for genome in genomes}) > 10


def test_each_argument_of_evaluate_genomes_changes_fitness(tmp_path):
    genomes, config = create_mutated_genomes(tmp_path, activation_options="sigmoid tanh")
    changes = [{}, {"output_range": (0, 3)}, {"max_steps": 9}, {"gravity": 1}, {"seeds": [1]}]
    outcomes = set()
    for change in changes:
        arguments = {"max_steps": 60, "start_spread": 0.05, "seeds": [0]} | change
        gx.evaluate_genomes(genomes, config, ONE_POLE, **arguments)
        outcomes.add(tuple(genome.fitness for genome in genomes))
    assert len(outcomes) == len(changes)


def test_output_range_is_rejected_for_genomes_of_neat_agent():
    agent = Neat(4, seed=0)
    genomes = agent.population.population
    with pytest.raises(ValueError, match="output_range does not apply"):
        gx.evaluate_genomes(genomes, agent.config, ONE_POLE, output_range=(0, 1))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (
            {"aggregation_options": "product", "aggregation_default": "product"},
            "aggregation 'product'",
        ),
        ({"activation_options": "mine", "activation_default": "mine"}, "activation 'mine'"),
        ({"activation_options": "tanh", "activation_default": "tanh"}, "activation 'tanh'"),
        ({"num_inputs": 5}, "num_inputs = 5, but the env has 4"),
        ({"num_outputs": 3}, "num_outputs = 1 or 2"),
        ({"time_constant_mutate_rate": 0.1}, "time_constant_mutate_rate.*CTRNN"),
    ],
)
def test_uncompilable_genome_is_rejected_by_name(tmp_path, changes, message):
    genomes, config = create_mutated_genomes(tmp_path, **changes)
    for name in ("mine", "tanh"):
        config.genome_config.add_activation(name, lambda x: x)
    with pytest.raises(ValueError, match=message):
        gx.evaluate_genomes(genomes, config, ONE_POLE)


def test_config_path_runs_stock_neat_python(tmp_path):
    path = write_config(tmp_path, num_inputs=6, fitness_threshold=150)
    random_state = random.getstate()
    arguments = {"config_path": path, "out": tmp_path / "run"}
    result = gx.solve(
        TWO_POLES, "neat", seed=3, callback=lambda x: x.best_fitness >= 150, **arguments
    )
    assert random.getstate() == random_state and gx.load_run(tmp_path / "run").result == result
    population = neat.Population(neat.Config(*STOCK_TYPES, path), seed=3)
    winner = population.run(lambda genomes, config: gx.evaluate_genomes(genomes, config, TWO_POLES))
    assert (result.reason, result.fitness) == ("callback", winner.fitness)
    assert result.generations == population.generation + 1 > 2
    genome, config = gx.convert_to_genome(result.policy)
    gx.evaluate_genomes([genome], config, TWO_POLES)
    assert genome.fitness == winner.fitness


@pytest.mark.parametrize("default", ["sigmoid", "tanh"])
def test_converted_genome_keeps_output_range(tmp_path, default):
    changes = {"activation_options": "sigmoid tanh", "activation_mutate_rate": 0.5}
    genomes, config = create_mutated_genomes(tmp_path, activation_default=default, **changes)
    gx.evaluate_genomes(genomes, config, ONE_POLE, max_steps=60)
    for original, policy in zip(
        genomes[:12], stack_genomes(genomes, config.genome_config), strict=False
    ):
        genome, own_config = gx.convert_to_genome(policy)
        gx.evaluate_genomes([genome], own_config, ONE_POLE, max_steps=60)
        assert genome.fitness == original.fitness
        assert genome.distance(genome, own_config.genome_config) == 0


def test_config_from_windows_editor_is_same_config(tmp_path):
    path = write_config(tmp_path, pop_size=20)
    expected = gx.study(ONE_POLE, "neat", [1], config_path=path, max_evaluations=40)
    path.write_text(path.read_text(), "utf-8-sig", newline="\r\n")
    assert gx.study(ONE_POLE, "neat", [1], config_path=path, max_evaluations=40) == expected


def test_edited_config_is_another_study(tmp_path, capsys):
    for size in (20, 20, 30):
        options = ["--set", f"config_path={write_config(tmp_path, pop_size=size)}", "--seeds", "1"]
        options += ["--max-evaluations", "60", "--out", str(tmp_path / "study")]
        assert main(["study", ONE_POLE, "--agent", "neat", *options]) == 0
    assert len(gx.load_studies(tmp_path / "study")) == 2
    assert "config_path=Config.ini#" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("changes", "settings", "message"),
    [
        ({}, {"population": 10}, "set population in that file"),
        ({"pop_size": "many"}, {}, "cannot read pop_size in .*Config.ini"),
        ({"pop_size": None}, {}, "cannot read.*pop_size"),
        ({"weight_mutate_rate": None}, {}, "cannot read.*weight_mutate_rate"),
        ({"fitness_criterion": "best"}, {}, "unknown fitness_criterion 'best'"),
        ({"activation_options": "sigmoid tahn"}, {}, "Did you mean 'tanh'"),
        ({"time_constant_init_stdev": 0.2}, {}, "CTRNN"),
        ({}, {"reporters": print}, "must list neat-python reporters"),
    ],
)
def test_invalid_config_is_rejected(tmp_path, changes, settings, message):
    with pytest.raises(ValueError, match=message):
        gx.solve(ONE_POLE, "neat", config_path=write_config(tmp_path, **changes), **settings)


OLD_CONFIG = ROOT / "tests" / "fixtures" / "neat" / "config-0.92.ini"


def test_config_of_release_0_92_runs_until_task_is_solved():
    study = gx.study(ONE_POLE, "neat", range(3), config_path=OLD_CONFIG)
    assert [result.reason for result in study.results] == ["solved"] * 3


def test_config_for_either_release_must_set_what_differs(tmp_path):
    text = OLD_CONFIG.read_text().replace("[NEAT]", "[NEAT]\nno_fitness_termination = False")
    (path := tmp_path / "config").write_text(text)
    with pytest.raises(ValueError, match=r"single_structural_mutation .* and min_species_size"):
        gx.solve(ONE_POLE, "neat", config_path=path)
    text = text.replace("[DefaultGenome]", "[DefaultGenome]\nsingle_structural_mutation = false")
    path.write_text(f"{text}min_species_size = 2\n")
    actual, expected = (gx.solve(ONE_POLE, "neat", config_path=x) for x in (path, OLD_CONFIG))
    assert (actual.evaluations, actual.policy) == (expected.evaluations, expected.policy)


@pytest.mark.parametrize("threshold", ["1.0", "0.2"])
def test_config_with_many_small_species_keeps_running(tmp_path, threshold):
    text = OLD_CONFIG.read_text().replace("threshold = 3.0", f"threshold = {threshold}")
    (tmp_path / "config").write_text(text)
    settings = {"config_path": tmp_path / "config", "max_evaluations": 400, "force_limit": 0.1}
    study = gx.study(ONE_POLE, "neat", range(1, 11), **settings)
    assert [result.evaluations for result in study.results] == [400] * 10


def test_random_activation_has_range_of_its_options(tmp_path):
    genomes, config = create_mutated_genomes(tmp_path, activation_default="random")
    for genome in genomes[:5]:
        (output,) = create_network(genome, config).activate(observation := [0.1, -0.2, 0.3, 0.1])
        assert gx.convert_to_policy(genome, config)(observation) == pytest.approx(2 * output - 1)


def test_winner_is_verified_saved_and_replayed(tmp_path):
    config = neat.Config(*STOCK_TYPES, write_config(tmp_path))
    winner = neat.Population(config, seed=1).run(
        lambda *x: gx.evaluate_genomes(*x, ONE_POLE, gravity=5), 50
    )
    gx.convert_to_policy(winner, config, ONE_POLE, gravity=5).save(tmp_path / "winner.json")
    policy = gx.load(tmp_path / "winner.json")
    assert policy.task.gravity == 5 and gx.verify(policy.task, policy)
    assert main(["replay", str(tmp_path / "winner.json"), "--out", str(tmp_path / "a.html")]) == 0


def test_overflowed_node_does_not_reach_nodes_without_link(tmp_path):
    config = neat.Config(
        *STOCK_TYPES, write_config(tmp_path, feed_forward=False, activation_options="sigmoid relu")
    )
    genome = next(iter(neat.Population(config, seed=0).population.values()))
    genome.nodes[1] = node = genome.create_node(config.genome_config, 1)
    node.activation, node.bias = "relu", 1.0
    genome.nodes[2] = genome.create_node(config.genome_config, 2)
    for innovation, (source, target, weight) in enumerate(
        [(1, 1, 1e10), (1, 2, -1.0), (2, 0, 1.0)], 100
    ):
        genome.add_connection(config.genome_config, source, target, weight, True, innovation)
    network, policy = create_network(genome, config), gx.convert_to_policy(genome, config)
    for observation in np.random.default_rng(0).normal(0, 0.1, (50, 4)).tolist():
        expected = pytest.approx(2 * network.activate(observation)[0] - 1)
        assert policy(observation)[0] == expected and policy([observation] * 9)[8, 0] == expected
    assert np.inf in network.values[0].values()


def test_other_threads_neither_affect_nor_notice_search():
    arguments = {"seed": 1, "config_path": OLD_CONFIG, "max_evaluations": 500, "force_limit": 0.1}
    expected, draws, is_done = gx.solve(ONE_POLE, "neat", **arguments), [], threading.Event()

    def draw_numbers():
        while not is_done.wait(1e-4):
            draws.append(random.random())

    random.seed(7)
    (thread := threading.Thread(target=draw_numbers)).start()
    actual = gx.solve(ONE_POLE, "neat", **arguments)
    is_done.set(), thread.join()
    generator = random.Random(7)
    assert actual == expected and len(draws) > 5 and draws == [generator.random() for _ in draws]


@pytest.mark.parametrize(("settings", "workers"), [({}, 2), ({"config_path": OLD_CONFIG}, 1)])
def test_each_seed_has_own_reporters_and_checkpoints(tmp_path, settings, workers):
    reporters = [neat.StatisticsReporter(), neat.Checkpointer(1, filename_prefix=f"{tmp_path}/c-")]
    arguments = {"reporters": reporters, "max_evaluations": 450, "force_limit": 0.1, **settings}
    study = gx.study(ONE_POLE, "neat", [1, 2], workers=workers, **arguments)
    for result in study.results:
        best = result.reporters[0].get_fitness_stat(max)
        assert len(best) == result.generations and max(best) == result.fitness
        assert len(list(tmp_path.glob(f"c-seed-{result.seed}-*"))) == result.generations
    config = neat.Checkpointer.restore_checkpoint(
        tmp_path / f"c-seed-2-{result.generations}"
    ).config
    assert config.fitness_threshold == (60 if settings else 100_000)
    config.save(tmp_path / "saved.ini")
    types = (
        config.genome_type,
        config.reproduction_type,
        config.species_set_type,
        config.stagnation_type,
    )
    assert neat.Config(*types, tmp_path / "saved.ini").pop_size == config.pop_size
