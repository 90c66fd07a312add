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
        if genomes and output_range is not None:
            raise ValueError("output_range does not apply to the genomes of the `neat` agent")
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

    The policy acts as the genome does in `evaluate_genomes`.

    Args:
        genome: The genome, such as the winner of your own neat-python program.
        config: Its `neat.Config`.
        env: The env on which it was evolved, which the policy then records.
        output_range: The range of the output, as for `evaluate_genomes`.
        **keywords: The keywords of `env`.

    Raises:
        ValueError: If the config describes a network that is not supported, or does not suit `env`.
    """
    if keywords and env is None:
        raise ValueError(f"the keyword {next(iter(keywords))} needs an env")
    task = None if env is None else resolve_task(env, keywords)
    policy = _convert_genomes([genome], config, task, output_range)[0]
    return Policy(policy.network, policy.weights, task)


def evaluate_genomes(
    genomes: Iterable[Any], config: Any, env: EnvLike, *, output_range: Any = None, **arguments: Any
) -> None:
    """Set the `fitness` of neat-python genomes to what `gx.evaluate` gives for their networks.

    A network takes the observation. Of two outputs the larger wins: the first pushes left, and the
    second pushes right.

    Args:
        genomes: The genomes, or the (key, genome) pairs that neat-python passes.
        config: Their `neat.Config`.
        env: An env id or an env.
        output_range: The range from which one output is mapped to an action from −1 to 1. The
            default is (0, 1) if each activation of a new node has that range, and else (−1, 1).
        **arguments: Those of `gx.evaluate`, such as `max_steps`, `seeds` and the env's keywords.

    Raises:
        ValueError: If the config describes a network that is not supported, or does not suit `env`.
    """
    members = [
        x[1] if isinstance(x, tuple) else x for x in getattr(genomes, "values", lambda: genomes)()
    ]
    task = resolve_task(env)
    keywords = {name: x for name, x in arguments.items() if name in task.keywords}
    if policies := _convert_genomes(
        members, config, task.replace_keywords(**keywords), output_range
    ):
        fitness = evaluate(env, policies, **arguments)
        for genome, value in zip(members, fitness.tolist(), strict=True):
            genome.fitness = value
