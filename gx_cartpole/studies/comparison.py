"""This module tests whether one study has a lower cost, or a better metric, than another."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import overload

import numpy as np
import scipy.stats
from numpy.typing import ArrayLike

from ..utils.display import format_html_fields
from ..utils.metrics import Metric
from .statistics import MIN_ERT_RUNS, Interval, Sample, bootstrap_log_ert, compute_ert
from .study import Study, apply_cost, find_fitness_difference
from .summary import convert_to_sample

LEVEL = 0.05
_PERMUTATION_COUNT = 1999
_VERSION_ADVICE = (
    ". If their fitness_function is the same, run them in one sweep or with one code_version"
)


class _PrintedFields:
    """A mixin that shows `_format_fields` as text, and in a notebook."""

    def _format_fields(self) -> dict[str, str]:
        raise NotImplementedError

    def __str__(self) -> str:
        return "\n".join(f"{name:<12}{text}" for name, text in self._format_fields().items())

    def _repr_html_(self) -> str:
        return format_html_fields("Comparison of two studies", self._format_fields())


def _format_test_fields(comparison: Comparison | MetricComparison) -> dict[str, str]:
    chance = "the chance that a run of A beats one of B, with half of the ties"
    return {
        "effect size": f"{comparison.effect_size:.2f} ({chance})",
        "p": f"{comparison.p_value:.2g} ({comparison.method})",
    }


@dataclass(frozen=True)
class Comparison(_PrintedFields):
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
        effect_size: The probability that a run of the first study is faster than one of the
            second, plus half that of a tie. Unsolved runs are the slowest, and tie.
        cost: The unit of `erts`.
    """

    labels: tuple[str, str]
    erts: tuple[float, float]
    ratio: float
    interval: Interval | None
    p_value: float
    method: str = ""
    networks: tuple[str, str] = ("", "")
    effect_size: float = 0.5
    cost: str = "evaluations"

    def _format_fields(self) -> dict[str, str]:
        interval = "{:.3g} to {:.3g}".format(*self.interval) if self.interval else "undefined"
        erts = zip("AB", self.labels, self.erts, strict=True)
        unit = " steps" * (self.cost == "steps")
        fields = {name: f"{label}: ERT {ert:,.1f}{unit}" for name, label, ert in erts}
        if len(set(self.networks)) > 1:
            fields["networks"] = "A: {}; B: {}".format(*self.networks)
        fields["A / B"] = f"{self.ratio:.3g} (95% interval: {interval})"
        if math.isnan(self.ratio):
            fields["A / B"] = 'undefined without a success; compare with metric="fitness"'
        return fields | _format_test_fields(self)


@dataclass(frozen=True)
class MetricComparison(_PrintedFields):
    """`compare_studies` returns this for a `metric`. It prints as a table.

    Attributes:
        labels: The label of each study.
        metric: The metric that is compared.
        medians: Its median in each study.
        effect_size: The probability that a run of the first study is better than one of the
            second, plus half that of a tie. It is Vargha and Delaney's A, which is 0.5 for no
            difference. For a metric without a direction, higher counts as better.
        p_value: The p-value of the two-sided test that both studies have one distribution.
        method: A description of that test.
    """

    labels: tuple[str, str]
    metric: Metric
    medians: tuple[float, float]
    effect_size: float
    p_value: float
    method: str = "Mann-Whitney U test"

    def _format_fields(self) -> dict[str, str]:
        fields = {
            name: f"{label}: median {self.metric.label} {self.metric.format_quantity(median)}"
            for name, label, median in zip("AB", self.labels, self.medians, strict=True)
        }
        return fields | _format_test_fields(self)


def compare_by_ranks(first: ArrayLike, second: ArrayLike) -> tuple[float, float]:
    """Return the effect size by which `first` is higher, and the p-value of Mann-Whitney's test."""
    test = scipy.stats.mannwhitneyu(first, second)
    effect_size = float(test.statistic / (np.size(first) * np.size(second)))
    return effect_size, 1.0 if effect_size == 0.5 else float(test.pvalue)  # All ties give NaN.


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
    quantile = max(statistics[-math.ceil(LEVEL * len(statistics))], student.isf(LEVEL / 2))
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


def validate_comparable(studies: Sequence[Study]) -> None:
    for study in studies:
        if not isinstance(study, Study):
            raise ValueError(f"expected studies, such as gx.study returns, not {study!r}")
        if len({record.seed for record in study.records}) < len(study.records):
            raise ValueError(f"{study.label} has a seed twice, so its runs cannot be paired")
        study.validate_complete()


def validate_running_times(studies: Sequence[Study]) -> None:
    """Refuse a learner's evaluations, whose number depends only on how often it submits."""
    for study in (x for x in studies if not x.has_comparable_cost):
        raise ValueError(
            f"{study.label} learns from the steps of its envs, which evaluations do not count; "
            'give cost="steps" or a metric'
        )


def get_shared_metric(studies: Sequence[Study], name: str) -> Metric:
    """Return the metric `name`, or raise ValueError unless it means the same in all `studies`."""
    metric, *_ = [study.get_metric(name) for study in studies]
    for study in studies if metric.name == "fitness" else ():
        if setting := find_fitness_difference([studies[0], study]):
            raise ValueError(
                f"{studies[0].label} and {study.label} differ in {setting}, so their values of "
                "the fitness are not comparable" + _VERSION_ADVICE * (setting == "code_version")
            )
    return metric


def _compare_metric(a: Study, b: Study, name: str) -> MetricComparison:
    metric = get_shared_metric([a, b], name)
    first, second = (np.array(study.get_metric_values(name)) for study in (a, b))
    medians = float(np.median(first)), float(np.median(second))
    test = compare_by_ranks(metric.sign * first, metric.sign * second)
    return MetricComparison((a.label, b.label), metric, medians, *test)


@overload
def compare_studies(a: Study, b: Study, *, metric: None = None, cost: str = ...) -> Comparison: ...
@overload
def compare_studies(a: Study, b: Study, *, metric: str, cost: str = ...) -> MetricComparison: ...
def compare_studies(
    a: Study, b: Study, *, metric: str | None = None, cost: str = "evaluations"
) -> Comparison | MetricComparison:
    """Compare the expected running times of two studies, or a metric of their runs.

    For running times, runs with the same seed are a pair, since they may share random numbers.

    Args:
        a: The study in the numerator. It is the faster one if the ratio is below 1.
        b: The study in the denominator.
        metric: The name of a metric to compare in place of the running times, such as "fitness",
            "holdout_success_rate", "score" or one that the task declares.
        cost: The unit of the running times, "evaluations" or "steps".

    Returns:
        The ratio with its interval, or each study's median; and an effect size and a p-value.

    Raises:
        ValueError: An argument is not a study, has a seed twice, or lacks a requested seed; a
            result lacks the value to compare; the studies' fitness may be defined differently; or a
            learner's cost is in evaluations.
    """
    validate_comparable([a, b])
    a, b = apply_cost([a, b], cost, metric)
    if metric is not None:
        return _compare_metric(a, b, metric)
    validate_running_times([a, b])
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
    speeds = ([x.solved / x.running_time for x in study.records] for study in (a, b))
    labels, ratio, effect_size = (a.label, b.label), erts[0] / erts[1], compare_by_ranks(*speeds)[0]
    return Comparison(labels, erts, ratio, interval, p_value, method, networks, effect_size, a.cost)
