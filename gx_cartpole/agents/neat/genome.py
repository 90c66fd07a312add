"""This module defines the 2002 paper's genome. A generation's genes are the rows of one table."""

import functools
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np
from neat.config import ConfigParameter, write_pretty_params
from neat.genes import DefaultConnectionGene, DefaultNodeGene
from neat.genome import DefaultGenomeConfig

from ...policies import layered
from ...policies.base import Policy
from ...policies.graph import Graph
from ...utils.validation import FloatArray, IntArray
from . import kernels
from .conversion import create_genome

# The parameters of the genome's config section that neat-python does not have.
_OWN_PARAMETERS = (
    ConfigParameter("weights_mutate_prob", float),
    ConfigParameter("stay_disabled_prob", float),
    ConfigParameter("has_uniform_noise", float, 0.0),
    ConfigParameter("bias_input", float, 1.0),
)


class GenomeTable(NamedTuple):
    """A table has a row of genes per genome. The module `kernels` describes the links' encoding."""

    links: IntArray
    weights: FloatArray
    enabled: np.ndarray
    sizes: IntArray

    @classmethod
    def allocate(cls, row_count: int, capacity: int) -> GenomeTable:
        arrays: Any = (np.zeros((row_count, capacity), x) for x in (np.int64, float, bool))
        return cls._make([*arrays, np.zeros(row_count, np.int64)])

    def select_rows(self, rows: Any) -> GenomeTable:
        return GenomeTable(*(array[rows] for array in self))

    def append_rows(self, other: GenomeTable) -> GenomeTable:
        count, capacity = len(self.sizes), max(self.links.shape[1], other.links.shape[1])
        joined = self.allocate(count + len(other.sizes), capacity)
        for target, first, second in zip(joined[:3], self[:3], other[:3], strict=True):
            target[:count, : first.shape[1]], target[count:, : second.shape[1]] = first, second
        return joined._replace(sizes=np.concatenate([self.sizes, other.sizes]))

    def stack_policies(self, config: Any) -> layered.StackedPolicies:
        n_inputs, is_recurrent = config.num_inputs, not config.feed_forward
        row_count, capacity = self.links.shape
        links = np.empty((self.sizes.sum() + row_count, len(layered.LINK_COLUMNS)), np.int64)
        values, scratch = np.empty(len(links)), np.empty((4, capacity + 2), np.int64)
        encoded_links, list_links = np.empty(len(links), np.int64), kernels.compile_link_listing()
        count = list_links(*self, is_recurrent, n_inputs + 1, scratch, links, values, encoded_links)
        links, values = links[:count], values[:count]
        if config.bias_input != 1:  # A graph's bias input is 1.
            is_bias = (links[:, layered.SOURCE_LAYER :] == (0, n_inputs)).all(1)
            values[is_bias] *= config.bias_input

        def make_policy(row: int) -> Policy:
            rows = slice(*np.searchsorted(links[:, layered.ROW], [row, row + 1]))
            graph = _make_graph(n_inputs, tuple(encoded_links[rows].tolist()), is_recurrent)
            return Policy(graph, values[rows])

        stacked = layered.build_sigmoid_graph(n_inputs, row_count, links, values, is_recurrent)
        return layered.StackedPolicies(*stacked, make_policy)


@functools.lru_cache(maxsize=4096)
def _make_graph(n_inputs: int, encoded_links: Sequence[int], is_recurrent: bool) -> Graph:
    return Graph(n_inputs, [divmod(x, 2**kernels.NODE_BITS) for x in encoded_links], is_recurrent)


class _NodeWithoutAttributes(DefaultNodeGene):
    """Nodes have nothing to evolve: the bias is an input."""

    _gene_attributes: ClassVar[list[Any]] = []


class PaperGenome:
    """For reporters, `nodes` and `connections` are those of an equivalent ordinary genome."""

    __slots__ = ("config", "fitness", "key", "row", "table")

    def __init__(self, key: int, table: GenomeTable, row: int, config: Any) -> None:
        self.key, self.table, self.row, self.config = key, table, row, config
        self.fitness: Any = None

    @classmethod
    def parse_config(cls, settings: dict[str, Any]) -> DefaultGenomeConfig:
        genes = {
            "node_gene_type": _NodeWithoutAttributes,
            "connection_gene_type": DefaultConnectionGene,
        }
        config = DefaultGenomeConfig(settings | genes, cls.__name__)
        for parameter in _OWN_PARAMETERS:
            setattr(config, parameter.name, parameter.interpret(settings))
        return config

    @classmethod
    def write_config(cls, file: Any, config: DefaultGenomeConfig) -> None:
        config.save(file)
        write_pretty_params(file, config, _OWN_PARAMETERS)

    def __deepcopy__(self, memo: Any) -> PaperGenome:
        """Copy the genome without the rest of its generation's table."""
        copy = PaperGenome(self.key, self.table.select_rows([self.row]), 0, self.config)
        copy.fitness = self.fitness
        return copy

    def make_policy(self) -> Policy:
        return self.table.select_rows([self.row]).stack_policies(self.config)[0]

    @property
    def nodes(self) -> dict[int, DefaultNodeGene]:
        return create_genome(self.make_policy()).nodes

    @property
    def connections(self) -> dict[tuple[int, int], DefaultConnectionGene]:
        return create_genome(self.make_policy()).connections

    def size(self) -> tuple[int, int]:
        """Return the number of nodes, and the number of enabled connections."""
        return create_genome(self.make_policy()).size()

    def __str__(self) -> str:
        genome = create_genome(self.make_policy())
        genome.key, genome.fitness = self.key, self.fitness
        return str(genome)
