"""This module has the 2002 paper's reproduction, which neat-python's config cannot express."""

import itertools
from collections.abc import Sequence
from typing import Any

import neat
import numpy as np
from neat.config import ConfigParameter, DefaultClassConfig
from neat.species import Species

from ...utils.validation import FloatArray, IntArray
from . import kernels
from .genome import GenomeTable, PaperGenome


def allocate_offspring(shares: FloatArray, total: int) -> IntArray:
    """Return integers in proportion to `shares`, which add up to `total`."""
    cumulative_shares = (shares if shares.any() else shares + 1.0).cumsum()
    counts = np.rint(cumulative_shares / cumulative_shares[-1] * total).astype(np.int64)
    counts[1:] -= counts[:-1].copy()
    return counts


class PaperReproduction(neat.DefaultReproduction):
    @classmethod
    def parse_config(cls, settings: dict[str, Any]) -> DefaultClassConfig:
        rates = ("mutation_only_prob", "interspecies_mating_prob", "survival_threshold")
        parameters = [ConfigParameter(name, float) for name in rates]
        parameters.append(ConfigParameter("champion_species_size", int))
        return DefaultClassConfig(settings, parameters, cls.__name__)

    def _wrap_rows(self, table: GenomeTable, keys: Sequence[int], config: Any) -> dict[int, Any]:
        return {key: PaperGenome(key, table, row, config) for row, key in enumerate(keys)}

    def _create_keys(self, count: int) -> list[int]:
        return list(itertools.islice(self.genome_indexer, count))

    def create_new(self, genome_type: type, config: Any, count: int) -> dict[int, PaperGenome]:
        """Create `count` genomes in which every input and the bias is linked to the output."""
        output = config.num_inputs + 1
        # The config holds the count of nodes, as a checkpoint has it and not this object.
        table, config.next_node = GenomeTable.allocate(count, output), output + 1
        table.links[:] = np.arange(output) << kernels.NODE_BITS | output
        table.weights[:] = config.rng.normal(0, config.weight_init_stdev, table.weights.shape)
        table.enabled[:], table.sizes[:] = True, output
        return self._wrap_rows(table, self._create_keys(count), config)

    def reproduce(
        self, config: Any, species_set: Any, pop_size: int, generation: int
    ) -> dict[int, PaperGenome]:
        active_species = []
        for key, species, is_stagnant in self.stagnation.update(species_set, generation):
            if is_stagnant:
                self.reporters.species_stagnant(key, species)
            else:
                active_species.append(species)
        species_set.species = {}
        if not active_species:
            return {}
        members = [genome for species in active_species for genome in species.members.values()]
        counts, fitter, other = self.select_parents(active_species, members, pop_size, config)
        species_set.species = {x.key: x for x in itertools.compress(active_species, counts)}
        rows, keys = np.array([genome.row for genome in members]), self._create_keys(pop_size)
        for child in np.flatnonzero(other == kernels.EXACT_COPY).tolist():
            keys[child] = members[fitter[child]].key
        other_rows = np.where(other < 0, other, rows.take(other, mode="clip"))
        children = self.breed_children(
            members[0].table, rows[fitter], other_rows, config.genome_config
        )
        return self._wrap_rows(children, keys, config.genome_config)

    def select_parents(
        self, all_species: list[Species], members: list[PaperGenome], pop_size: int, config: Any
    ) -> tuple[IntArray, IntArray, IntArray]:
        """Return each species' offspring count, and each child's fitter and other parent.

        The parents are indices into `members`.
        """
        settings, fitness = self.reproduction_config, np.array([x.fitness for x in members])
        sizes = np.array([len(species.members) for species in all_species])
        starts, indices = sizes.cumsum() - sizes, np.arange(len(sizes))
        # Explicit sharing makes a species' share its mean fitness, which must not be negative.
        shares = np.add.reduceat(fitness - min(0.0, fitness.min()), starts) / sizes
        for species, share in zip(all_species, shares.tolist(), strict=True):
            species.adjusted_fitness = share
        counts = allocate_offspring(shares, pop_size)
        draws = config.genome_config.rng.random((5, pop_size))
        own = indices.repeat(counts)
        foreign = (own + 1 + (draws[2] * (len(sizes) - 1)).astype(int)) % len(sizes)
        pair = np.array([own, np.where(draws[3] < settings.interspecies_mating_prob, foreign, own)])
        ranking = np.lexsort((-fitness, indices.repeat(sizes)))
        parent_counts = np.ceil(settings.survival_threshold * sizes)
        first, second = ranking[starts[pair] + (draws[:2] * parent_counts[pair]).astype(int)]
        has_mate = draws[4] >= settings.mutation_only_prob
        is_swapped = has_mate & (fitness[first] < fitness[second])
        fitter = np.where(is_swapped, second, first)
        other = np.where(has_mate, first + second - fitter, kernels.MUTATED_COPY)
        has_champion = (counts > 0) & (sizes >= settings.champion_species_size)
        champions = (counts.cumsum() - counts)[has_champion]
        fitter[champions], other[champions] = ranking[starts[has_champion]], kernels.EXACT_COPY
        return counts, fitter, other

    def breed_children(
        self, parents: GenomeTable, fitter_rows: IntArray, other_rows: IntArray, config: Any
    ) -> GenomeTable:
        count, capacity = len(fitter_rows), int(parents.sizes.max()) + kernels.MAX_NEW_LINKS
        children = GenomeTable.allocate(count, capacity)
        config.next_node += kernels.compile_breeding()(
            *(*parents, *children, fitter_rows, other_rows),
            config.rng.bit_generator.random_raw(count).view(np.int64),
            kernels.MutationRates._make(getattr(config, x) for x in kernels.MutationRates._fields),
            *(not config.feed_forward, config.num_inputs + 1, config.next_node),
            np.empty((3, max(count, capacity) + 1), np.int64),
        )
        return children
