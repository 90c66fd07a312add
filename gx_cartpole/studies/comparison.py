"""This module tests whether one study needs fewer evaluations than another."""

import math
from dataclasses import dataclass

import numpy as np
import scipy.stats

from ..utils.display import format_html_fields
from .statistics import MIN_ERT_RUNS, Interval, Sample, bootstrap_log_ert, compute_ert
from .study import Study
from .summary import convert_to_sample

_LEVEL = 0.05
_PERMUTATION_COUNT = 1999


@dataclass(frozen=True)
class Comparison:
    """`compare_studies` returns this, which prints as a table.

    Attributes:
        labels: The label of each study.
        erts: The expected running time of each study. It is infinite without a success.
        ratio: The first expected running time divided by the second.
        interval: The 95% interval of `ratio`, or None if a study has too few successes. It excludes
            1 exactly if `p_value` is below 0.05.
        p_value: The p-value of the two-sided test that the ratio is 1.
        method: A description of that test.
        networks: The shape and the size of each study's network.
    """

    labels: tuple[str, str]
    erts: tuple[float, float]
    ratio: float
    interval: Interval | None
    p_value: float
    method: str = ""
    networks: tuple[str, str] = ("", "")

    def _format_fields(self) -> dict[str, str]:
        interval = "{:.3g} to {:.3g}".format(*self.interval) if self.interval else "undefined"
        erts = zip("AB", self.labels, self.erts, strict=True)
        fields = {name: f"{label}: ERT {ert:,.1f}" for name, label, ert in erts}
        if len(set(self.networks)) > 1:
            fields["networks"] = "A: {}; B: {}".format(*self.networks)
        return fields | {
            "A / B": f"{self.ratio:.3g} (95% interval: {interval})",
            "p": f"{self.p_value:.2g} ({self.method})",
        }

    def __str__(self) -> str:
        return "\n".join(f"{name:<12}{text}" for name, text in self._format_fields().items())

    def _repr_html_(self) -> str:
        return format_html_fields("Expected running times", self._format_fields())


def compare_by_bootstrap(first: Sample, second: Sample) -> tuple[Interval, float]:
    """Return the interval and the p-value of the ratio of the ERTs of samples aligned by seed.

    Both come from one statistic. It is referred to its bootstrap distribution, which widens for
    skewed running times, and to Student's, which holds where few seeds differ at all. The more
    cautious of the two counts.
    """
    estimate, standard_error, statistics = bootstrap_log_ert(first, second)
    statistics = np.sort(statistics[statistics < 1e9])  # without the resamples that lack variance
    degrees = min(np.count_nonzero(evaluations) for evaluations, _ in (first, second)) - 1
    student = scipy.stats.t(degrees, scale=math.sqrt(1 + 1 / degrees))
    quantile = max(statistics[-math.ceil(_LEVEL * len(statistics))], student.isf(_LEVEL / 2))
    observed = abs(estimate) / max(standard_error, 1e-12) if abs(estimate) > 1e-9 else 0.0
    low, high = np.exp(estimate + quantile * standard_error * np.array([-1, 1])).round(9).tolist()
    return (low, high), float(max(np.mean(statistics >= observed), 2 * student.sf(observed)))


def compute_permutation_p_value(first: Sample, second: Sample) -> float:
    """Test whether samples aligned by seed are interchangeable, however few successes they have.

    The runs of a shared seed are swapped at random, and the others are dealt out anew.
    """
    runs, rng = np.array([first, second]), np.random.default_rng(0)
    is_present = runs[:, 0] > 0
    is_shared = is_present.all(0)
    pairs, singles = runs[..., is_shared], runs[..., ~is_shared].sum(0)

    def measure_difference(is_swapped: np.ndarray, is_first: np.ndarray) -> float:
        totals = np.where(is_swapped, pairs[::-1], pairs).sum(2)
        totals += [singles[:, is_first].sum(1), singles[:, ~is_first].sum(1)]
        rates = totals[:, 1] / totals[:, 0]  # the inverse ERTs
        return abs(rates[0] - rates[1]) / rates.sum() if rates.any() else 0.0

    is_first, pair_count = is_present[0, ~is_shared], pairs.shape[2]
    observed = measure_difference(np.zeros(pair_count, bool), is_first)
    differences = (
        measure_difference(np.less(rng.random(pair_count), 0.5), rng.permutation(is_first))
        for _ in range(_PERMUTATION_COUNT)
    )
    return (1 + sum(x >= observed - 1e-12 for x in differences)) / (1 + _PERMUTATION_COUNT)


def _align_by_seed(study: Study, seeds: np.ndarray) -> Sample:
    """Return an entry for each of the sorted `seeds`, with zeros for those that `study` lacks."""
    aligned = np.zeros((2, len(seeds)))
    own_seeds = np.array([record.seed for record in study.records], np.uint64)
    aligned[:, np.searchsorted(seeds, own_seeds)] = convert_to_sample(study.records)
    return aligned[0], aligned[1]


def compare_studies(a: Study, b: Study) -> Comparison:
    """Estimate the ratio of the expected running times of two studies.

    Runs with the same seed are treated as a pair, since they may share random numbers.

    Args:
        a: The study in the numerator. It is the faster one if the ratio is below 1.
        b: The study in the denominator.

    Returns:
        The ratio, with its interval and its p-value.

    Raises:
        ValueError: An argument is not a study, has a seed twice, or lacks a requested seed.
    """
    for study in (a, b):
        if not isinstance(study, Study):
            raise ValueError(f"expected two studies, such as gx.study returns, not {study!r}")
        if len({record.seed for record in study.records}) < len(study.records):
            raise ValueError(f"{study.label} has a seed twice, so its runs cannot be paired")
        study.validate_complete()
    seeds = np.unique(np.array([x.seed for study in (a, b) for x in study.records], np.uint64))
    first, second = _align_by_seed(a, seeds), _align_by_seed(b, seeds)
    erts = compute_ert(*first), compute_ert(*second)
    interval: Interval | None
    if min(first[1].sum(), second[1].sum()) < MIN_ERT_RUNS:
        interval, p_value = None, float(compute_permutation_p_value(first, second))
        method = f"permutation test, since a study has fewer than {MIN_ERT_RUNS} successes"
    else:
        interval, p_value = compare_by_bootstrap(first, second)
        pair_count = len(a.records) + len(b.records) - len(seeds)
        method = f"bootstrap, {pair_count:,} seeds paired" if pair_count else "bootstrap, unpaired"
    if any(not study.evaluator_class.tests_candidates for study in (a, b)):
        method += "; only final policies were tested, so an ERT is the budget per success"
    networks = a.network_label, b.network_label
    return Comparison(
        (a.label, b.label), erts, erts[0] / erts[1], interval, p_value, method, networks
    )
