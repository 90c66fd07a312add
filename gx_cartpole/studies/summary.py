"""This module computes the estimates in a study's summary."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..presets.published import PublishedCell
from ..search.result import Result
from ..utils.metrics import Metric
from .records import RunRecord
from .statistics import Sample, compute_bootstrap_interval, compute_ert, compute_ert_interval

ERT = Metric("ert", "expected running time", "evaluations", ",.1f", "minimize")
EVALUATIONS = Metric("evaluations", "mean evaluations", format=",.1f", direction="minimize")


def convert_to_sample(records: Sequence[RunRecord]) -> Sample:
    running_times, is_solved = np.array([(x.running_time, x.solved) for x in records], float).T
    return running_times, is_solved


def _summarize_mean(name: str, values: Sequence[float]) -> dict[str, float | None]:
    """One value gives no estimate of the variance, so it has no interval."""
    low, high = compute_bootstrap_interval(values) if len(values) > 1 else (None, None)
    return {f"mean_{name}": float(np.mean(values)), f"{name}_low": low, f"{name}_high": high}


def _replace_infinity(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None


def summarize_records(records: Sequence[RunRecord]) -> dict[str, Any]:
    running_times, is_solved = sample = convert_to_sample(records)
    times_to_success = np.where(is_solved, running_times, np.inf)
    ert_low, ert_high = compute_ert_interval(sample) or (None, None)
    return {
        **_summarize_mean("evaluations", [record.counted_evaluations for record in records]),
        "mean_is_lower_bound": not is_solved.all(),
        "mean_evaluations_to_success": float(running_times.mean()),
        "median_evaluations": _replace_infinity(np.median(times_to_success)),
        "worst_evaluations": _replace_infinity(times_to_success.max()),
        "ert": _replace_infinity(compute_ert(*sample)),
        "ert_low": ert_low,
        "ert_high": ert_high,
    }


def summarize_results(
    results: Sequence[Result], validation_metric: Metric | None, task_metrics: Sequence[Metric]
) -> dict[str, Any]:
    """Summarize what results hold besides their success and their evaluations."""
    summary: dict[str, Any] = {
        "mean_steps": float(np.mean([result.steps for result in results])),
        "mean_test_steps": float(np.mean([x.uncounted.get("test_steps", 0) for x in results])),
    }
    rates = [result.success_rate for result in results if result.success_rate is not None]
    if validation_metric:
        name, validations = validation_metric.name, [x.validation for x in results if x.validation]
        summary |= _summarize_mean(name, [x[name] for x in validations])
        rates = [x["success_rate"] for x in validations]
    for name in (metric.name for metric in task_metrics):
        if all(name in result.task_metrics for result in results):
            summary |= _summarize_mean(name, [result.task_metrics[name] for result in results])
    holdout_rates: list[Any] = [result.holdout_success_rate for result in results]
    if None not in holdout_rates:
        summary |= _summarize_mean("holdout_success_rate", holdout_rates)
    return summary | (_summarize_mean("success_rate", rates) if rates else {})


def compare_with_published(
    records: Sequence[RunRecord], budget: int, cell: PublishedCell
) -> dict[str, Any]:
    """Return our mean over the published one, with failed runs treated as they were there."""
    cutoff = cell.failure_cutoff
    if cutoff is None:
        mean = float(np.mean([record.counted_evaluations for record in records]))
        return {"published_mean": cell.mean, "published_ratio": mean / cell.mean}
    counts = [x.counted_evaluations for x in records if x.solved and x.running_time <= cutoff]
    if not counts or (budget < cutoff and len(counts) < len(records)):
        return {}  # A lower budget would leave out slow runs that the paper counted.
    return {
        "published_mean": cell.mean,
        "published_ratio": float(np.mean(counts)) / cell.mean,
        "published_ratio_omits": len(records) - len(counts),
    }
