"""Fitness and policies for programs that run neat-python themselves."""

from collections.abc import Iterable, Sequence
from typing import Any

from ..agents.neat.conversion import stack_genomes, validate_stock_config
from ..agents.neat.genome import PaperGenome
from ..policies.base import Policy
from ..tasks.compiled import CompiledTask
from ..tasks.registry import EnvLike, resolve_task
from .functions import evaluate


def _convert_genomes(
    genomes: Sequence[Any], config: Any, task: CompiledTask | None, output_range: Any
) -> Sequence[Policy]:
    if not hasattr(config, "genome_config"):
        raise ValueError(f"config must be a neat.Config, not {config!r}")
    settings = config.genome_config
    validate_stock_config(settings, task.observation_size if task else settings.num_inputs)
    for genome in genomes:
        if not (isinstance(genome, PaperGenome) or hasattr(genome, "connections")):
            raise ValueError(f"expected a neat-python genome, not {genome!r}")
    if not genomes or isinstance(genomes[0], PaperGenome):  # from a checkpoint of the `neat` agent
        return [genome.make_policy() for genome in genomes]
    return stack_genomes(genomes, settings, output_range)


def convert_to_policy(
    genome: Any,
    config: Any,
    env: EnvLike | None = None,
    *,
    output_range: Any = None,
    **keywords: Any,
) -> Policy:
    """Convert a neat-python genome to a policy, which can be verified, saved and replayed.

    The policy acts as the genome does in `evaluate_genomes`, whose `output_range` it takes. Give
    the `env` and the keywords on which the genome was evolved, so that the policy records them.
    """
    if keywords and env is None:
        raise ValueError(f"the keyword {next(iter(keywords))} needs an env")
    task = None if env is None else resolve_task(env).replace_keywords(**keywords)
    policy = _convert_genomes([genome], config, task, output_range)[0]
    return Policy(policy.network, policy.weights, task)


def evaluate_genomes(
    genomes: Iterable[Any], config: Any, env: EnvLike, *, output_range: Any = None, **arguments: Any
) -> None:
    """Set the `fitness` of neat-python genomes, or of (key, genome) pairs, to that of `evaluate`.

    A network takes the observation. One output is mapped from `output_range` to an action in ±1;
    the default is (0, 1) if each activation of a new node has that range, and else (−1, 1). Of
    two outputs the larger wins: the first pushes left, and the second right. Other arguments are
    those of `evaluate`, such as `max_steps`, `seeds` and the env's keywords.
    """
    members = [
        x[1] if isinstance(x, tuple) else x for x in getattr(genomes, "values", lambda: genomes)()
    ]
    if policies := _convert_genomes(members, config, resolve_task(env), output_range):
        fitness = evaluate(env, policies, **arguments)
        for genome, value in zip(members, fitness.tolist(), strict=True):
            genome.fitness = value
