"""This module adapts `neat.Population` to ask and tell."""

import contextlib
import copy
import functools
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import neat
import numpy as np

from ...policies.layered import StackedPolicies
from ...utils.validation import (
    FloatArray,
    validate_boolean,
    validate_choice,
    validate_integer,
    validate_number,
    validate_positive,
)
from ..initialization import validate_population
from ..protocols import AgentHooks, Exhausted, read_declared_settings
from .champions import ChampionQueue
from .config_file import ConfigFile
from .conversion import stack_genomes
from .genome import PaperGenome
from .randomness import RedirectedRandom
from .reproduction import PaperReproduction
from .species import PaperSpeciesSet


class _Reporters(neat.reporting.ReporterSet):
    """`ask` starts a generation, so that its time includes the episodes. `run` would repeat it."""

    _started_generation = -1
    is_solved = False

    def start_generation(self, generation: int) -> None:
        if generation != self._started_generation:
            self._started_generation = generation
            super().start_generation(generation)

    def found_solution(self, config: Any, generation: int, best: Any) -> None:
        """Report only a real solution. With `no_fitness_termination`, `run` always calls this."""
        if self.is_solved:
            super().found_solution(config, generation, best)


def _adjust_spawn_counts(counts: list[int], population: int, min_count: int) -> list[int]:
    """Adjust the species' offspring `counts` until they add up to `population`.

    neat-python 2.0 raises unless one offspring fewer per species removes an excess. Where the
    species' minimum sizes exceed `population`, it grows, as in release 0.92.
    """
    while sum(counts) != population and len(counts) * min_count <= population:
        with contextlib.suppress(RuntimeError):  # Each attempt reduces `counts` in place.
            neat.DefaultReproduction._adjust_spawn_exact(None, counts, population, min_count)
    return counts


def _validate_reporters(reporters: Any) -> tuple[Any, ...]:
    is_list = isinstance(reporters, list | tuple | None)
    if not (is_list and all(isinstance(x, neat.reporting.BaseReporter) for x in reporters or ())):
        raise ValueError(f"reporters must list neat-python reporters, not be {reporters!r}")
    return tuple(reporters or ())


@functools.cache
def _list_paper_settings() -> list[str]:
    """Return the settings that a config file replaces."""
    names = read_declared_settings(Neat).defaults
    return [name for name in names if name not in ("config_path", "reporters")]


class Neat(AgentHooks):
    """NEAT runs the 2002 paper's operators, or with `config_path` neat-python's own classes."""

    def __init__(
        self,
        n_inputs: int,
        seed: int,
        *,
        population: int = 150,
        recurrent: bool = False,
        weight_coefficient: float = 0.4,
        threshold: float = 3.0,
        new_link: float = 0.05,
        new_node: float = 0.03,
        stagnation: int = 15,
        mutation_power: float = 1.0,
        mutation_noise: str = "normal",
        survival: float = 0.2,
        bias_input: float = 1.0,
        weight_limit: float | None = None,
        tests_champions: bool = False,
        config_path: ConfigFile | None = None,
        reporters: Sequence[Any] | None = None,
    ) -> None:
        self._random_state: Any = contextlib.nullcontext()
        if config_path is not None:
            config, self._random_state = config_path.create_config(n_inputs), RedirectedRandom()
        else:
            types = (PaperGenome, PaperReproduction, PaperSpeciesSet, neat.DefaultStagnation)
            config = neat.Config(*types, Path(__file__).with_name("paper.ini"))
            config.pop_size = validate_population(population)
            species, reproduction = config.species_set_config, config.reproduction_config
            species.compatibility_threshold = validate_positive("threshold", threshold)
            stagnation = validate_integer("stagnation", stagnation, 1, 10**9)
            config.stagnation_config.max_stagnation = stagnation
            reproduction.survival_threshold = validate_number("survival", survival, 1e-6, 1)
            noise = validate_choice("mutation_noise", mutation_noise, ("normal", "uniform"))
            limit = (
                math.inf
                if weight_limit is None
                else validate_positive("weight_limit", weight_limit)
            )
            vars(config.genome_config).update(
                weight_min_value=-limit,
                weight_max_value=limit,
                rng=np.random.default_rng(seed),
                num_inputs=n_inputs,
                input_keys=[-1 - index for index in range(n_inputs)],
                feed_forward=not validate_boolean("recurrent", recurrent),
                compatibility_weight_coefficient=validate_number(
                    "weight_coefficient", weight_coefficient, 0
                ),
                conn_add_prob=validate_number("new_link", new_link, 0, 1),
                node_add_prob=validate_number("new_node", new_node, 0, 1),
                weight_mutate_power=validate_positive("mutation_power", mutation_power),
                has_uniform_noise=float(noise == "uniform"),
                bias_input=validate_number("bias_input", bias_input, 0.25, 100),
            )
        self.config, self._is_stock, self._reporters = config, config_path is not None, _Reporters()
        with self._random_state:
            self.population = neat.Population(config, seed=seed if self._is_stock else None)
        self.population.reproduction._adjust_spawn_exact = _adjust_spawn_counts
        # `run` compares this with the threshold. The config stays as it is, for checkpoints.
        self.population.fitness_criterion = lambda _: (
            math.inf if self._reporters.is_solved else math.nan
        )
        self._champions = (
            ChampionQueue() if validate_boolean("tests_champions", tests_champions) else None
        )
        self.reporters = _validate_reporters(reporters)
        self._reporters.reporters += self.reporters
        self.population.add_reporter(self._reporters)

    @staticmethod
    def validate_given_settings(settings: Mapping[str, Any]) -> None:
        conflicts = [name for name in _list_paper_settings() if name in settings]
        if conflicts and settings.get("config_path") is not None:
            raise ValueError(f"with config_path, set {conflicts[0]} in that file")

    @staticmethod
    def list_unused_settings(settings: Mapping[str, Any], has_one_test: bool) -> dict[str, str]:
        return {} if has_one_test else {"tests_champions": 'unless the fitness is "damping"'}

    @staticmethod
    def resolve_settings(defaults: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
        """Replace the path of a config file by its content."""
        settings = {**defaults, **given}
        if (path := settings.get("config_path")) is not None:
            settings["config_path"] = ConfigFile.read(path)
        return settings

    @staticmethod
    def serialize_settings(settings: Mapping[str, Any]) -> dict[str, Any]:
        """Return the settings that affect a result, with a config file as its name and digest."""
        if (file := settings["config_path"]) is None:
            return {name: settings[name] for name in _list_paper_settings()}
        return {"config_path": f"{file.path.name}#{file.compute_digest()}"}

    @staticmethod
    def copy_settings(settings: Mapping[str, Any], run_name: str) -> dict[str, Any]:
        """Give a run its own reporters, and put `run_name` into the names of its checkpoints."""
        try:
            reporters = copy.deepcopy(_validate_reporters(settings["reporters"]))
        except TypeError as error:
            raise ValueError(f"a study must copy the reporters for each seed: {error}") from None
        for reporter in reporters:
            if isinstance(reporter, neat.Checkpointer):
                reporter.filename_prefix = f"{reporter.filename_prefix}{run_name}-"
        return {**settings, "reporters": reporters}

    def ask(self) -> StackedPolicies:
        genomes, settings = self.population.population, self.config.genome_config
        if not genomes:
            raise Exhausted("extinction")
        self._reporters.start_generation(self.population.generation)
        if self._is_stock:
            return stack_genomes(list(genomes.values()), settings)
        table = next(iter(genomes.values())).table
        return table.stack_policies(settings)

    def _find_champions(self, fitness: FloatArray) -> tuple[dict[int, int], dict[int, float]]:
        """Return the index and the fitness of each species' best evaluated genome."""
        indices = dict(zip(self.population.population, range(len(fitness)), strict=False))
        values, champions = fitness.tolist(), {}
        for key, species in self.population.species.species.items():
            if members := [indices[x] for x in species.members if x in indices]:
                champions[key] = max(members, key=values.__getitem__)
        return champions, {key: values[index] for key, index in champions.items()}

    def nominate_candidate(self, fitness: FloatArray) -> int:
        if not self._champions:
            return int(fitness.argmax())
        champions, best_fitness = self._find_champions(fitness)
        return champions[self._champions.select_species(best_fitness)]

    def tell(self, fitness: FloatArray) -> None:
        if self._champions:
            self._champions.record_generation(self._find_champions(fitness)[1])

        def assign_fitness(genomes: list[tuple[int, Any]], config: Any) -> None:
            for (_, genome), value in zip(genomes, fitness.tolist(), strict=True):
                genome.fitness = value

        with self._random_state, contextlib.suppress(neat.CompleteExtinctionException):
            self.population.run(assign_fitness, 1)

    def finish(self, fitness: FloatArray, is_solved: bool) -> None:
        """Report the last generation. Genomes beyond the budget get its worst fitness."""
        if self._reporters.reporters:
            missing_count = len(self.population.population) - len(fitness)
            self._reporters.is_solved = is_solved
            self.tell(np.pad(fitness, (0, missing_count), "minimum"))
