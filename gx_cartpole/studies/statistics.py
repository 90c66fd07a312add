"""This module computes estimates and intervals from the runs of a study."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ..utils.validation import FloatArray

_RESAMPLES = 2000
_MAX_BLOCK_SIZE = 2**20
MIN_ERT_RUNS = 5
# In standard errors. Resamples of a few tied runs have almost no variance, and would exceed it.
_MAX_HALF_WIDTH = 5.0

type Interval = tuple[float, float]
type Sample = tuple[FloatArray, FloatArray]  # each run's evaluations, and 1 if it succeeded or 0


def _generate_resamples(size: int, seed: int) -> Iterator[np.ndarray]:
    """Yield rows of indices, in blocks of bounded memory."""
    rng, block_rows = np.random.default_rng(seed), max(1, _MAX_BLOCK_SIZE // size)
    for first in range(0, _RESAMPLES, block_rows):
        yield rng.integers(size, size=(min(block_rows, _RESAMPLES - first), size))


def compute_bootstrap_interval(values: Sequence[float]) -> Interval:
    """Return the 95% percentile interval of the mean, from a fixed seed."""
    sample = np.asarray(values, dtype=np.float64)
    means = np.concatenate([sample[rows].mean(1) for rows in _generate_resamples(len(sample), 0)])
    low, high = np.percentile(means, [2.5, 97.5])
    return float(low), float(high)


def compute_median_interval(values: Sequence[float]) -> Interval | None:
    """Return the order statistics that enclose the median in at least 95% of all samples.

    Fewer than 6 values have none. SciPy's `quantile_test` would add a second to each command.
    """
    count, indices = len(values), np.arange(len(values) // 2)
    log_ratios = np.log((count - indices) / (indices + 1))
    # The binomial probability that at most 0, 1, ... values are below the median.
    tails = np.exp(np.append(0, log_ratios.cumsum()) - count * math.log(2)).cumsum()
    rank, ordered = int(np.sum(tails <= 0.025)), np.sort(values)
    return (float(ordered[rank - 1]), float(ordered[-rank])) if rank else None


def compute_ert(evaluations: FloatArray, is_solved: FloatArray) -> float:
    """Return COCO's expected running time: all evaluations over the number of successes."""
    return float(evaluations.sum() / is_solved.sum()) if is_solved.any() else math.inf


def _estimate_log_ert(evaluations: FloatArray, is_solved: FloatArray) -> Any:
    """Return the logarithm of the ERT along the last axis, and each run's influence on it.

    By the delta method, the squares of the influences add up to the estimate's variance. An entry
    of zero evaluations stands for no run.
    """
    totals = evaluations.sum(-1, keepdims=True), is_solved.sum(-1, keepdims=True)
    return np.log(totals[0] / totals[1])[..., 0], evaluations / totals[0] - is_solved / totals[1]


@np.errstate(all="ignore")
def bootstrap_log_ert(*samples: Sample) -> tuple[float, float, FloatArray]:
    """Studentize the logarithm of one sample's ERT, or of the first one's over the second one's.

    Entries at one index belong to one seed, and are resampled together. The results are the
    estimate, its standard error, and each resample's absolute error in its own standard errors.
    """

    def estimate_rows(rows: Any) -> Any:
        (value, influences), *others = (_estimate_log_ert(x[rows], y[rows]) for x, y in samples)
        for other_value, other_influences in others:
            value, influences = value - other_value, influences - other_influences
        return np.array([value, np.sqrt(np.square(influences).sum(-1))])

    estimate, standard_error = estimate_rows(slice(None)).tolist()
    resampled = np.hstack([*map(estimate_rows, _generate_resamples(len(samples[0][0]), 0))])
    errors = np.abs(resampled[0] - estimate)
    # A resample without a success gives NaN, and one without variance gives infinity.
    return estimate, standard_error, np.where(errors < 1e-12, 0, errors / resampled[1])


def compute_ert_interval(sample: Sample) -> Interval | None:
    """Return the 95% interval of the ERT, or None if there are too few runs or successes.

    It is the symmetric bootstrap-t interval of the logarithm. Running times are so skewed that a
    percentile interval would be too narrow.
    """
    if len(sample[0]) < MIN_ERT_RUNS:
        return None
    estimate, standard_error, statistics = bootstrap_log_ert(sample)
    quantile = np.sort(statistics)[int(0.95 * _RESAMPLES)]  # NaN sorts last.
    half_width = np.minimum(quantile, _MAX_HALF_WIDTH) * standard_error
    low, high = np.exp([estimate - half_width, estimate + half_width]).round(9).tolist()
    return (low, high) if 0 < low <= high < math.inf else None
