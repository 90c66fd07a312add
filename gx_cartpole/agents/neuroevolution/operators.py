"""These operators act on chromosomes, which lie along an array's last axis."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from ...utils.validation import (
    FloatArray,
    IntArray,
    validate_number,
    validate_positive,
)
from ..initialization import validate_bound
from ..protocols import AgentHooks

# Cauchy draws beyond this are drawn again.
_MAX_NOISE = 10.0
_NEGATION_PROBABILITY = 1 / 21


def rank_by_fitness(fitness: FloatArray) -> IntArray:
    """Return the indices along the first axis, with the fittest first."""
    return np.argsort(-fitness, axis=0, stable=True)


class MutatingAgent(AgentHooks):
    """An agent that has the settings `mutation_rate` and `mutation_scale`."""

    @staticmethod
    def list_unused_settings(settings: Mapping[str, Any], has_one_test: bool) -> dict[str, str]:
        return {} if settings["mutation_rate"] else {"mutation_scale": "with mutation_rate=0"}


class Operators:
    """The operators use an agent's random generator, and the settings that the agents share."""

    def __init__(self, seed: int, bound: Any, mutation_rate: Any, mutation_scale: Any) -> None:
        self.rng, self._bound = np.random.default_rng(seed), validate_bound(bound)
        self._rate = validate_number("mutation_rate", mutation_rate, 0, 1)
        self._scale = validate_positive("mutation_scale", mutation_scale)

    def draw_weights(self, *shape: int) -> FloatArray:
        return self.rng.uniform(-self._bound, self._bound, shape)

    def draw_noise(self, shape: tuple[int, ...], scale: float | None = None) -> FloatArray:
        """Draw truncated Cauchy noise, by its quantile function."""
        scale = scale or self._scale
        limit = math.atan(_MAX_NOISE / scale)
        return scale * np.tan(self.rng.uniform(-limit, limit, shape))

    def mutate_each_gene(self, chromosomes: FloatArray) -> None:
        """Mutate each gene in place, with the probability `mutation_rate`."""
        is_mutated = self.rng.random(chromosomes.shape) < self._rate
        chromosomes += self.draw_noise(chromosomes.shape) * is_mutated

    def perturb_or_negate_genes(self, chromosomes: FloatArray) -> FloatArray:
        """Mutate as SANE's code does: each gene with a probability of twice `mutation_rate`."""
        draws = self.rng.random((2, *chromosomes.shape))
        perturbed = chromosomes + self.rng.normal(0, self._scale, chromosomes.shape)
        mutated = np.where(draws[0] < _NEGATION_PROBABILITY, -chromosomes, perturbed)
        return np.where(draws[1] < 2 * self._rate, mutated, chromosomes)

    def select_better_mates(self, count: int, *shape: int) -> IntArray:
        """Draw a better rank for each of the first `count` ranks. The best gets any of them."""
        limits = np.maximum(np.arange(count), 1)
        limits[0] = count
        return (self.rng.random((*shape, count)) * limits).astype(int).T

    def apply_crossover(self, first: np.ndarray, second: np.ndarray, sizes: Any) -> np.ndarray:
        """Return both children of each pair, from one crossover point per chromosome."""
        points = (self.rng.random(first.shape[:-1]) * sizes).astype(int)
        is_head = np.arange(first.shape[-1]) < points[..., None]
        return np.concatenate([np.where(is_head, first, second), np.where(is_head, second, first)])

    def breed_subpopulations(self, ranked: FloatArray, sizes: Any) -> FloatArray:
        """Replace the worst half of each subpopulation with the children of its best quarter.

        `ranked` is indexed by rank, subpopulation and gene. Genes from `sizes` on are padding.
        """
        parents = ranked[: len(ranked) // 4]
        mates = self.select_better_mates(*parents.shape[:2])
        children = self.apply_crossover(parents, parents[mates, np.arange(parents.shape[1])], sizes)
        # A fraction `mutation_rate` of the children have one gene mutated.
        shape = children.shape[:-1]
        noise = self.draw_noise(shape) * (self.rng.random(shape) < self._rate)
        positions = (self.rng.random(shape) * sizes).astype(int)
        children += noise[..., None] * (np.arange(children.shape[-1]) == positions[..., None])
        return np.concatenate([ranked[: -len(children)], children])
