"""This module converts between neat-python's ordinary genomes and compiled policies."""

import dataclasses
import graphlib
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any, cast

import neat
import numpy as np
from neat.genes import DefaultConnectionGene, DefaultNodeGene

from ...policies import layered
from ...policies.activations import ACTIVATIONS
from ...policies.base import Policy
from ...policies.graph import Graph
from ...policies.wiring import NO_WEIGHT
from ...utils.validation import validate_array

STOCK_TYPES = (
    *(neat.DefaultGenome, neat.DefaultReproduction),
    *(neat.DefaultSpeciesSet, neat.DefaultStagnation),
)
# Our name of each of neat-python's activations.
_ACTIVATION_NAMES = {"identity": "linear", "relu": "relu", "elu": "elu"} | {
    name.removeprefix("neat_"): name for name in ACTIVATIONS if name.startswith("neat_")
}
# For each of our activations, neat-python's equivalent and the factor on its input.
_STOCK_ACTIVATIONS = {ours: (name, 1.0) for name, ours in _ACTIVATION_NAMES.items()} | {
    "sigmoid49": ("sigmoid", 4.9 / 5),
    "clip": ("clamped", 1.0),
}
_UNIT_INTERVAL_ACTIVATIONS = frozenset({"sigmoid", "gauss", "hat"})
# With these, every node keeps the time constant of a config that does not mention it.
_DISCRETE_TIME_SETTINGS = frozendict(
    time_constant_init_mean=1.0,
    time_constant_init_stdev=0.0,
    time_constant_mutate_rate=0.0,
    time_constant_replace_rate=0.0,
)


def _get_activation(gene: Any, config: Any) -> str:
    """Return the name of a node's compiled activation, or raise `ValueError` if it has none."""
    name, aggregation = gene.activation, gene.aggregation
    built_in = getattr(neat.activations, f"{name}_activation", None)
    if name not in _ACTIVATION_NAMES or config.activation_defs.get(name) is not built_in:
        raise ValueError(
            f"cannot compile the activation {name!r}; neat-python's built-in ones are supported: "
            f"{', '.join(_ACTIVATION_NAMES)}"
        )
    built_in = getattr(neat.aggregations, f"{aggregation}_aggregation", None)
    is_own = config.aggregation_function_defs.get(aggregation) is built_in
    if aggregation not in ("sum", "mean") or not is_own:
        raise ValueError(f"cannot compile the aggregation {aggregation!r}; use sum or mean")
    return _ACTIVATION_NAMES[name]


def validate_stock_config(config: Any, n_inputs: int) -> None:
    """Raise `ValueError` unless the genome config `config` suits an env with `n_inputs`."""
    if config.num_inputs != n_inputs:
        raise ValueError(
            f"the config has num_inputs = {config.num_inputs}, but the env has {n_inputs} "
            "observations"
        )
    if config.num_outputs not in (1, 2):
        raise ValueError(f"the config must have num_outputs = 1 or 2, not {config.num_outputs}")
    for name, default in _DISCRETE_TIME_SETTINGS.items():
        if getattr(config, name, default) != default:
            raise ValueError(
                f"the config sets {name}, so it is for continuous-time networks (CTRNN), which "
                "cannot be compiled; remove its time_constant keys, or pass neat-python's network "
                "as a callable policy to gx.collect_trajectories or gx.verify"
            )


def _sort_nodes(genome: Any, config: Any) -> tuple[dict[int, list[Any]], dict[int, int]]:
    """Return the enabled links into each node, and the depth of each that acts on an output."""
    incoming: dict[int, list[Any]] = {}
    for gene in genome.connections.values():
        if gene.enabled:
            incoming.setdefault(gene.key[1], []).append(gene)
    sources, pending = {}, list(config.output_keys)
    while pending:
        # In a recurrent network, a node without inputs stays at 0.
        if (node := pending.pop()) not in sources and (config.feed_forward or node in incoming):
            sources[node] = [gene.key[0] for gene in incoming.get(node, ()) if gene.key[0] >= 0]
            pending += sources[node]
    depths = dict.fromkeys(sources, 0)
    if config.feed_forward and any(sources.values()):
        try:
            for node in graphlib.TopologicalSorter(sources).static_order():
                depths[node] = max((depths[source] + 1 for source in sources[node]), default=0)
        except graphlib.CycleError:
            raise ValueError(f"genome {genome.key} has a cycle, but feed_forward is set") from None
    return incoming, depths


def _get_readout(config: Any, output_range: Any) -> tuple[str, list[float], float]:
    """Return the activation, the weight of each output, and the bias that make the action."""
    if config.num_outputs == 2:
        if output_range is not None:
            raise ValueError("output_range is for one output; of two, the larger one wins")
        return "sign", [-1.0, 1.0], 0.0
    if output_range is None:
        is_drawn = config.activation_default.lower() in ("random", "none")
        activations = config.activation_options if is_drawn else [config.activation_default]
        output_range = (0, 1) if _UNIT_INTERVAL_ACTIVATIONS.issuperset(activations) else (-1, 1)
    low, high = validate_array("output_range", output_range, 2).tolist()
    if low == high:
        raise ValueError(f"output_range needs two different values, not {output_range}")
    return "clip", [2 / (high - low)], (low + high) / (low - high)


def stack_genomes(
    genomes: Sequence[Any], config: Any, output_range: Any = None
) -> layered.StackedPolicies:
    """Compile `genomes`, whose genome config is `config`, into rows of one network.

    A layer holds the nodes of one depth and activation.
    """
    readout, output_weights, readout_bias = _get_readout(config, output_range)
    constant = (0, config.num_inputs)
    inputs = {key: (0, index) for index, key in enumerate(config.input_keys)}
    layers: dict[tuple[int, str], int] = {}  # numbered as they appear, and sorted afterwards
    activations: dict[tuple[str, str], str] = {}
    links: list[tuple[int, ...]] = []
    values: list[float] = []
    units_by_row = []
    for row, genome in enumerate(genomes):
        incoming, depths = _sort_nodes(genome, config)
        units, sizes = dict(inputs), Counter[int]()
        units_by_row.append(units)
        for node, depth in depths.items():
            gene = genome.nodes[node]
            if (names := (gene.activation, gene.aggregation)) not in activations:
                activations[names] = _get_activation(gene, config)
            layer = layers.setdefault((depth, activations[names]), len(layers) + 1)
            units[node], sizes[layer] = (layer, sizes[layer]), sizes[layer] + 1
        for node in depths:
            gene, genes = genome.nodes[node], incoming.get(node, ())
            factor = gene.response / ((gene.aggregation == "mean" and len(genes)) or 1)
            genes = [link for link in genes if link.key[0] in units]
            links += [
                (row, *units[node], *x) for x in (constant, *(units[y.key[0]] for y in genes))
            ]
            values += [gene.bias, *(factor * link.weight for link in genes)]
        outputs = zip(config.output_keys, output_weights, strict=True)
        for unit, weight in [(constant, readout_bias), *((units.get(k), x) for k, x in outputs)]:
            if unit:
                links.append((row, -1, 0, *unit))
                values.append(weight)
    table, order = np.array(links), sorted(layers)
    ranks = np.array([0, *(order.index(layer) + 1 for layer in layers), -1])
    for column in (layered.TARGET_LAYER, layered.SOURCE_LAYER):
        table[:, column] = ranks[table[:, column]]
    network, weights = layered.build_layered_graph(
        *(config.num_inputs, [*(activation for _, activation in order), readout], len(genomes)),
        *(table, validate_array("the genomes' weights", values, None)),
        recurrent=not config.feed_forward,
        has_readout=True,
    )

    def make_policy(row: int) -> Policy:
        nodes = {(ranks[layer], i): node for node, (layer, i) in units_by_row[row].items()}
        sizes = enumerate((size for size, _ in network.layers), 1)
        numbers = tuple(nodes.get((rank, i), -1) for rank, size in sizes for i in range(size))
        return Policy(dataclasses.replace(network, node_numbers=numbers), weights[row])

    return layered.StackedPolicies(network, weights, make_policy)


def _list_outputs(policy: Policy) -> list[int]:
    """Return the activation indices of the genome's outputs."""
    wiring = cast(Graph, policy.network).wiring
    if not getattr(policy.network, "has_readout", False):
        return [wiring.output_index]
    sources, (indices,), activation, *_ = wiring.layers[-1]
    weights = dict(zip(sources, policy.weights[indices], strict=True))
    units = [source for source in sources if source > wiring.n_inputs]
    # An output that stays at 0 has no unit, and gets an index that nothing else has.
    tests = (lambda x: x < 0, lambda x: x > 0) if activation == "sign" else (bool,)
    return [
        next((x for x in units if test(weights[x])), wiring.output_index + 1 + i)
        for i, test in enumerate(tests)
    ]


def create_genome(policy: Policy) -> neat.DefaultGenome:
    network, genome = policy.network, neat.DefaultGenome(0)
    if not isinstance(network, Graph | layered.LayeredGraph):
        raise ValueError(f"only a policy of neat converts to a genome, not {policy!r}")
    wiring, outputs = network.wiring, _list_outputs(policy)
    constant, first_unit = wiring.n_inputs, wiring.state_indices.stop
    current = {state: unit for unit, state in wiring.state_updates}
    units = [(x.sources, row, x.activation) for x in wiring.layers for row in x.weights]
    keys = {index: -1 - index for index in range(constant)} | {x: i for i, x in enumerate(outputs)}
    pending = list(outputs)
    for index in pending:
        node = genome.nodes[keys[index]] = DefaultNodeGene(keys[index])
        is_unit = index - first_unit < len(units)
        sources, indices, activation = units[index - first_unit] if is_unit else ([], [], "linear")
        pairs = zip(sources, indices, strict=True)
        weights = {current.get(x, x): float(policy.weights[i]) for x, i in pairs if i != NO_WEIGHT}
        node.activation, node.response = _STOCK_ACTIVATIONS[activation]
        node.aggregation = "sum"
        node.time_constant = 1.0  # of continuous-time networks, which every gene must have
        node.bias = node.response * weights.pop(constant, 0.0)
        weights = {source: weight for source, weight in weights.items() if weight}
        # Without a link, neat-python's recurrent networks would not compute the node.
        for source, weight in (weights or ({0: 0.0} if network.recurrent else {})).items():
            if source not in keys:
                keys[source] = len(keys) - constant
                pending.append(source)
            link = DefaultConnectionGene((keys[source], keys[index]), len(genome.connections) + 1)
            link.weight, link.enabled, genome.connections[link.key] = weight, True, link
    return genome


def convert_to_genome(policy: Policy) -> tuple[neat.DefaultGenome, neat.Config]:
    """Convert a policy of the `neat` agent to an ordinary neat-python genome.

    The genome's network takes the observation. At the paper's settings, the action is
    2 · output − 1.

    Args:
        policy: A policy that the `neat` agent or `convert_to_policy` made.

    Returns:
        The genome, and a config from which neat-python can create its network.

    Raises:
        ValueError: `policy` is not a `Policy`, or its network is not a graph.
    """
    if not isinstance(policy, Policy):
        raise ValueError(f"expected a policy, such as result.policy, not {policy!r}")
    genome = create_genome(policy)
    config = neat.Config(*STOCK_TYPES, Path(__file__).with_name("stock.ini"))
    settings, network = config.genome_config, cast(Graph, policy.network)
    settings.num_inputs, settings.num_outputs = network.n_inputs, len(_list_outputs(policy))
    settings.input_keys = [-1 - index for index in range(settings.num_inputs)]
    settings.output_keys = list(range(settings.num_outputs))
    settings.feed_forward = not network.recurrent
    # `evaluate_genomes` infers the output's range from this. A readout's bias shows that range.
    readout = network.wiring.layers[-1]
    if readout.activation == "clip" and not policy.weights[readout.weights[0, network.n_inputs]]:
        settings.activation_default = "tanh"
    return genome, config
