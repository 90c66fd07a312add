"""This module stores results and generations. The keys are explicit: they are the format."""

from collections.abc import Mapping
from typing import Any

from ..evaluation.registry import EVALUATORS
from ..policies.registry import deserialize_policy
from ..tasks.compiled import CompiledTask
from ..utils.validation import (
    MAX_SEED,
    validate_array,
    validate_boolean,
    validate_integer,
    validate_mapping,
    validate_number,
)
from .result import Generation, Result


def serialize_result(result: Result) -> dict[str, Any]:
    return {
        "env_id": result.env_id,
        "agent": result.agent,
        "seed": result.seed,
        "solved": result.solved,
        "reason": result.reason,
        "evaluations": result.evaluations,
        "evaluations_to_success": result.evaluations_to_success,
        "generations": result.generations,
        "restarts": result.restarts,
        "steps": result.steps,
        "fitness": result.fitness,
        "policy": result.policy.serialize(),
        "uncounted": result.uncounted,
        "validation": result.validation,
        "curve": result.curve,
        "curve_steps": result.curve_steps,
        "improvements": result.improvements,
        "seconds": result.seconds,
        "success_rate": result.success_rate,
        "holdout_success_rate": result.holdout_success_rate,
        "task_metrics": result.task_metrics,
        "steps_to_success": result.steps_to_success,
        "holdout_fitness": result.holdout_fitness,
        "training_keywords": result.training_keywords,
        "versions": dict(result.versions),
    }


def validate_uncounted(uncounted: Any) -> dict[str, int]:
    counts = validate_mapping("uncounted", uncounted).items()
    return {name: validate_integer(name, count, 0, 2**63) for name, count in counts}


def deserialize_result(document: dict[str, Any], default_versions: Mapping[str, str]) -> Result:
    """Validate a stored result. One without versions gets its directory's `default_versions`."""

    def read_count(key: str, low: int = 0) -> int:
        return validate_integer(key, document[key], low, MAX_SEED)

    def read_rate(key: str) -> float | None:
        return None if document[key] is None else validate_number(key, document[key], 0, 1)

    policy, validation = deserialize_policy(document["policy"]), document["validation"]
    metric = policy.task and EVALUATORS[policy.task.evaluator_name].validation_metric
    for key in (metric.name, "success_rate") if metric else ():
        validate_number(key, validate_mapping("validation", validation)[key])
    task_metrics = validate_mapping("task_metrics", document["task_metrics"]).items()
    validate_array("curve", document["curve"], None, 2)
    if document["curve_steps"] is not None:
        validate_array("curve_steps", document["curve_steps"], len(document["curve"]))
    if document["improvements"] is not None:
        validate_array("improvements", document["improvements"], None, 2)
    versions = validate_mapping("versions", document["versions"] or default_versions)
    has_success = document["evaluations_to_success"] is not None
    has_steps = document["steps_to_success"] is not None
    if (holdout_fitness := document["holdout_fitness"]) is not None:
        holdout_fitness = validate_number("holdout_fitness", holdout_fitness)
    if (keywords := document["training_keywords"]) is not None:
        keywords = {k: str(x) for k, x in validate_mapping("training_keywords", keywords).items()}
    return Result(
        env_id=document["env_id"],
        agent=document["agent"],
        seed=read_count("seed"),
        solved=validate_boolean("solved", document["solved"]),
        reason=document["reason"],
        evaluations=read_count("evaluations"),
        evaluations_to_success=read_count("evaluations_to_success", 1) if has_success else None,
        generations=read_count("generations"),
        restarts=read_count("restarts"),
        steps=read_count("steps"),
        fitness=validate_number("fitness", document["fitness"]),
        policy=policy,
        uncounted=validate_uncounted(document["uncounted"]),
        validation=validation if metric else None,
        curve=document["curve"],
        curve_steps=document["curve_steps"],
        improvements=document["improvements"],
        seconds=validate_number("seconds", document["seconds"]),
        success_rate=read_rate("success_rate"),
        holdout_success_rate=read_rate("holdout_success_rate"),
        task_metrics={name: validate_number(name, value) for name, value in task_metrics},
        steps_to_success=read_count("steps_to_success", 1) if has_steps else None,
        holdout_fitness=holdout_fitness,
        training_keywords=keywords,
        versions={name: str(version) for name, version in versions.items()},
    )


def serialize_generation(generation: Generation) -> dict[str, Any]:
    return {
        "number": generation.number,
        "evaluations": generation.evaluations,
        "best_fitness": generation.best_fitness,
        "mean_fitness": generation.mean_fitness,
        "best": generation.best.serialize(has_env=False),  # The result's policy has the env.
    }


def deserialize_generation(document: dict[str, Any], task: CompiledTask | None) -> Generation:
    best = deserialize_policy(document["best"])
    if task is None:
        raise ValueError("its policy names no env")
    best.network.validate_for_task(task)
    return Generation(
        validate_integer("number", document["number"], 1, 2**62),
        validate_integer("evaluations", document["evaluations"], 1, 2**62),
        validate_number("best_fitness", document["best_fitness"]),
        validate_number("mean_fitness", document["mean_fitness"]),
        best.network.policy(best.weights, task),
    )
