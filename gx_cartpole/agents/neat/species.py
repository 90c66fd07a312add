"""This module has the 2002 paper's speciation, which neat-python's config cannot express."""

from typing import Any

import neat
import numpy as np
from neat.species import Species

from . import kernels
from .genome import PaperGenome


class PaperSpeciesSet(neat.DefaultSpeciesSet):
    species: dict[int, Species]

    def speciate(self, config: Any, population: dict[int, PaperGenome], generation: int) -> None:
        """Assign each genome to the first species whose representative is within the threshold.

        A representative is a random member of the previous generation. If no species matches, the
        genome starts one. neat-python selects the nearest, which compares all pairs.
        """
        settings, genomes = config.genome_config, list(population.values())
        all_species, table = list(self.species.values()), genomes[0].table
        draws = settings.rng.random(len(all_species)).tolist()
        for species, draw in zip(all_species, draws, strict=True):
            genomes.append(list(species.members.values())[int(draw * len(species.members))])
        if previous := genomes[len(population) :]:
            table = table.append_rows(previous[0].table.select_rows([x.row for x in previous]))
        representatives = np.arange(len(population), 2 * len(population) + len(previous) + 1)
        assignments = np.empty(len(population), np.int64)
        count = kernels.compile_speciation()(
            *(*table, representatives, len(previous), settings.compatibility_disjoint_coefficient),
            *(
                settings.compatibility_weight_coefficient,
                self.species_set_config.compatibility_threshold,
            ),
            np.zeros(len(table.sizes), np.int64),
            assignments,
        )
        all_species += (
            Species(next(self.indexer), generation) for _ in range(len(previous), count)
        )
        members: list[dict[int, PaperGenome]] = [{} for _ in all_species]
        for genome, index in zip(genomes, assignments.tolist(), strict=False):
            members[index][genome.key] = genome
        self.species = {}
        for species, own, row in zip(all_species, members, representatives.tolist(), strict=False):
            if own:
                species.update(genomes[row], own)
                self.species[species.key] = species

    def get_species_id(self, individual_id: int) -> int:
        return self.get_species(individual_id).key

    def get_species(self, individual_id: int) -> Species:
        return next(x for x in self.species.values() if individual_id in x.members)
