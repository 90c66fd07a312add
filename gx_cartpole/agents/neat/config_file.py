"""This module reads a user's config file for any release of neat-python from 0.92 on."""

import configparser
import hashlib
import math
import tempfile
from dataclasses import dataclass
from pathlib import Path

import neat

from ...utils import storage
from ...utils.validation import validate_choice
from ..initialization import validate_population
from .conversion import STOCK_TYPES, validate_stock_config

# They say when the user's own program stops. In a search, the task's criterion does.
_TERMINATION_DEFAULTS = frozendict(
    fitness_criterion="max", fitness_threshold=str(math.inf), no_fitness_termination="false"
)
_SECTIONS = ("NEAT", *(x.__name__ for x in STOCK_TYPES))
# The defaults of release 0.92 that differ in release 2.0, and their values there.
_OLD_DEFAULTS = frozendict(
    DefaultGenome={"single_structural_mutation": "false"},
    DefaultReproduction={"min_species_size": "2"},
)
_NEW_DEFAULTS = frozendict(single_structural_mutation="true", min_species_size="1")


def _validate_unambiguous(path: Path, parser: configparser.ConfigParser) -> None:
    """Reject a file that both releases can read, and that would mean something else in each."""
    if not parser.has_option("NEAT", "no_fitness_termination"):  # Release 2.0 rejects this file.
        return
    missing = [
        f"{key} in [{section}] ({value} in 0.92, {_NEW_DEFAULTS[key]} in 2.0)"
        for section, defaults in _OLD_DEFAULTS.items()
        for key, value in defaults.items()
        if not parser.has_option(section, key)
    ]
    if missing:
        raise ValueError(
            f"{path} omits settings whose defaults depend on the release of neat-python; set "
            f"{' and '.join(missing)}"
        )


@dataclass(frozen=True)
class ConfigFile:
    """The content is read once, so every seed and every worker of a study has the same."""

    path: Path
    sections: dict[str, dict[str, str]]

    @classmethod
    def read(cls, path: storage.PathLike) -> ConfigFile:
        path = storage.expand_path(path)
        parser = configparser.ConfigParser(interpolation=None, inline_comment_prefixes=("#", ";"))
        try:
            # Without indentation, which configparser takes for the continuation of a value.
            lines = map(str.strip, path.read_text("utf-8-sig").splitlines())
            parser.read_file(lines, path.name)
        except (configparser.Error, UnicodeError) as error:
            raise ValueError(f"cannot read {path} as a neat-python config: {error}") from None
        sections = {}
        defaults = {"NEAT": _TERMINATION_DEFAULTS, **_OLD_DEFAULTS}
        for name in _SECTIONS:
            if name not in parser:
                raise ValueError(f"the neat-python config {path} has no section [{name}]")
            # Every value is a number or names in lower case, and none holds a comment sign.
            values = {k: x.partition("#")[0].lower().split() for k, x in parser[name].items()}
            sections[name] = {
                **defaults.get(name, {}),
                **{key: " ".join(x) for key, x in values.items()},
            }
        _validate_unambiguous(path, parser)
        return cls(path, sections)

    def compute_digest(self) -> str:
        """Hash the settings that affect a search."""
        content = sorted(
            (section, key, value)
            for section, values in self.sections.items()
            for key, value in values.items()
            if key not in (*_TERMINATION_DEFAULTS, "seed")
        )
        return hashlib.sha256(repr(content).encode()).hexdigest()[:12]

    def create_config(self, n_inputs: int) -> neat.Config:
        parser = configparser.ConfigParser(interpolation=None)
        parser.read_dict(self.sections)
        for key, parse in (("pop_size", parser.getint), ("fitness_threshold", parser.getfloat)):
            try:
                parse("NEAT", key)
            except (ValueError, configparser.Error) as error:  # neat-python would omit the key.
                raise ValueError(f"cannot read {key} in {self.path}: {error}") from None
        with tempfile.TemporaryDirectory() as directory:  # neat-python takes only a path.
            with (copy := Path(directory, "config.ini")).open("w") as file:
                parser.write(file)
            try:
                config = neat.Config(*STOCK_TYPES, str(copy))
                _validate_names(config)
            except Exception as error:  # neat-python raises the base class for a missing key.
                raise ValueError(f"neat-python cannot read {self.path}: {error}") from None
        validate_stock_config(config.genome_config, n_inputs)
        validate_population(config.pop_size)
        return config


def _validate_names(config: neat.Config) -> None:
    """Check the names that neat-python reports without their key, or only during a mutation."""
    genome = config.genome_config
    if not config.no_fitness_termination:
        validate_choice("fitness_criterion", config.fitness_criterion, ("max", "min", "mean"))
    names = [
        (
            "species_fitness_func",
            [config.stagnation_config.species_fitness_func],
            neat.math_util.stat_functions,
        ),
        ("activation_options", genome.activation_options, genome.activation_defs.functions),
        ("aggregation_options", genome.aggregation_options, genome.aggregation_defs.functions),
    ]
    for key, values, choices in names:
        for value in values:
            validate_choice(key, value, choices)
