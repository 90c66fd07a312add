"""Whether one study needs fewer evaluations than another."""

import math
from dataclasses import dataclass

import numpy as np
import scipy.stats

from ..display import format_html_fields
from .statistics import MIN_ERT_RUNS, Interval, Sample, bootstrap_log_ert, compute_ert
from .study import Study

_LEVEL = 0.05


@dataclass(frozen=True)
class Comparison:
    """The result of `compare_studies`. It prints as a table.

    The interval excludes 1 exactly if the p-value is below 0.05.
    """

    labels: tuple[str, str]
    erts: tuple[float, float]  # expected running times; infinite without a success
    ratio: float  # the first over the second
    interval: Interval | None  # of the ratio, at 95%; None with too few runs, or no success
    p_value: float  # of the two-sided test that the ratio is 1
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


def compare_by_rates(first: Sample, second: Sample) -> tuple[Interval | None, float]:
    """Return the interval and the p-value from the numbers of successes alone.

    If each evaluation succeeds with a constant probability, as in a search with restarts, the
    second sample's share of the successes is binomial.
    """
    counts = [int(is_solved.sum()) for _, is_solved in (first, second)]
    if not sum(counts):
        return None, 1.0
    cost_ratio = float(first[0].sum() / second[0].sum())
    shares = scipy.stats.binomtest(counts[1], sum(counts)).proportion_ci(1 - _LEVEL)
    low, high = (cost_ratio * x / (1 - x) if x < 1 else math.inf for x in map(float, shares))
    null = scipy.stats.binom(sum(counts), 1 / (1 + cost_ratio))
    return (low, high), float(min(1, 2 * null.cdf(counts[1]), 2 * null.sf(counts[1] - 1)))


def _align_by_seed(study: Study, seeds: np.ndarray) -> Sample:
    """Return an entry for each of the sorted `seeds`, with zeros for those that `study` lacks."""
    aligned = np.zeros((2, len(seeds)))
    own_seeds = np.array([record.seed for record in study.records], np.uint64)
    aligned[:, np.searchsorted(seeds, own_seeds)] = study.get_running_times()
    return aligned[0], aligned[1]


def compare_studies(a: Study, b: Study) -> Comparison:
    """Estimate the ratio of the expected running times of `a` and `b`: below 1, `a` is faster.

    Runs with the same seed are treated as a pair, since they may share random numbers. A study
    that lacks some of its requested seeds raises ValueError.
    """
    for study in (a, b):
        if not isinstance(study, Study):
            raise ValueError(f"expected two studies, such as gx.study returns, not {study!r}")
        if len({record.seed for record in study.records}) < len(study.records):
            raise ValueError(f"{study.label} has a seed twice, so its runs cannot be paired")
    seeds = np.unique(np.array([x.seed for study in (a, b) for x in study.records], np.uint64))
    first, second = _align_by_seed(a, seeds), _align_by_seed(b, seeds)
    erts = compute_ert(*first), compute_ert(*second)
    interval: Interval | None
    if min(len(a.records), len(b.records)) < MIN_ERT_RUNS:
        interval, p_value, method = None, 1.0, f"not tested: fewer than {MIN_ERT_RUNS} runs"
    elif min(first[1].sum(), second[1].sum()) < MIN_ERT_RUNS:
        interval, p_value = compare_by_rates(first, second)
        method = "few successes: exact test of the rates of success"
    else:
        interval, p_value = compare_by_bootstrap(first, second)
        pair_count = len(a.records) + len(b.records) - len(seeds)
        method = f"bootstrap, {pair_count:,} seeds paired" if pair_count else "bootstrap, unpaired"
    networks = a.network_label, b.network_label
    return Comparison(
        (a.label, b.label), erts, erts[0] / erts[1], interval, p_value, method, networks
    )
