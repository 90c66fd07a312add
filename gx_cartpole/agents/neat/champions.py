"""This module orders the tests of species' champions as the code of NEAT's authors does."""

import math
from collections.abc import Mapping


class ChampionQueue:
    """The queue rotates through species, since the fittest genome may never pass the test."""

    def __init__(self) -> None:
        self._records: dict[int, float] = {}  # the best fitness of each species so far
        self._tested: set[int] = set()  # the species tested since their last record

    def select_species(self, best_fitness: Mapping[int, float]) -> int:
        """Return the best species that is untested since it last improved, or else the best."""
        candidates = [
            key
            for key, fitness in best_fitness.items()
            if key not in self._tested or fitness > self._records[key]
        ]
        return max(candidates or best_fitness, key=best_fitness.__getitem__)

    def record_generation(self, best_fitness: Mapping[int, float]) -> None:
        selected = self.select_species(best_fitness)
        for key, fitness in best_fitness.items():
            if fitness > self._records.get(key, -math.inf):
                self._records[key] = fitness
                self._tested.discard(key)
        self._tested.add(selected)
