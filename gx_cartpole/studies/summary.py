"""This module computes the estimates in a study's summary."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..evaluation.metrics import FITNESS
from ..presets.published import PublishedCell
from ..search.result import Result
from ..utils.metrics import Metric
from .records import RunRecord
from .statistics import (
    Sample,
    compute_bootstrap_interval,
    compute_ert,
    compute_ert_interval,
    compute_median_interval,
)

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


def summarize_records(records: Sequence[RunRecord], cost: str) -> dict[str, Any]:
    running_times, is_solved = sample = convert_to_sample(records)
    times_to_success = np.where(is_solved, running_times, np.inf)
    ert_low, ert_high = compute_ert_interval(sample) or (None, None)
    return {
        **_summarize_mean("evaluations", [record.counted_evaluations for record in records]),
        "mean_is_lower_bound": not is_solved.all(),
        f"mean_{cost}_to_success": float(running_times.mean()),
        f"median_{cost}": _replace_infinity(np.median(times_to_success)),
        f"worst_{cost}": _replace_infinity(times_to_success.max()),
        "ert": _replace_infinity(compute_ert(*sample)),
        "ert_low": ert_low,
        "ert_high": ert_high,
    }


def summarize_results(
    results: Sequence[Result], metric_values: Mapping[str, Sequence[Any]]
) -> dict[str, Any]:
    """Summarize the results' steps, and each metric for which every run has a value."""
    summary: dict[str, Any] = {
        "mean_steps": float(np.mean([result.steps for result in results])),
        "mean_test_steps": float(np.mean([x.uncounted.get("test_steps", 0) for x in results])),
    }
    for name, values in metric_values.items():
        if None in values:
            continue
        if name == FITNESS.name:  # One solved run would dominate its mean.
            low, high = compute_median_interval(values) or (None, None)
            summary.update(
                median_fitness=float(np.median(values)), fitness_low=low, fitness_high=high
            )
        else:
            summary |= _summarize_mean(name, values)
    return summary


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
