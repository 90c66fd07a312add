"""Distributions, from which a keyword is drawn for each episode."""

import contextlib
import dataclasses
import math
import statistics
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ..math import (
    NORMAL_LIMIT,
    Number,
    branch_if_any,
    clip,
    compute_normal_quantile,
    floor,
    fma,
    uniform,
    where,
)
from ..utils.labels import format_value
from ..utils.validation import set_fields, validate_choice, validate_number

# A normal draw stops short of a keyword's limit by this fraction of the mean's distance from it,
# since a mass or a length near zero cannot be integrated.
_LIMIT_MARGIN = 0.05
# Far above the counters that a task's own formulas use with the episode's key.
_FIRST_COUNTER = 2**61

type Entry = tuple[str, int]  # a keyword, and an index that is 0 unless its value is a tuple


class Sampler(NamedTuple):
    """A distribution or a fixed value as numbers, so that one kernel draws from any of them.

    A draw is offset + scale · x, with x uniform from `first` to `last`, or its normal quantile.
    """

    offset: Number
    low: Number
    high: Number
    scale: Number = 0.0
    first: Number = 0.0
    last: Number = 1.0
    is_normal: Number = 0.0

    def draw_value(self, key: Number, entry: Entry, is_integer: bool = False) -> Number:
        # The counter follows from the name, so a draw does not depend on the other keywords.
        counter = _FIRST_COUNTER + zlib.crc32("{} {}".format(*entry).encode())

        def draw_random() -> list[Number]:
            x = uniform(key, counter, self.first, self.last)
            is_normal = self.is_normal > 0
            (x,) = branch_if_any(
                is_normal, lambda: [where(is_normal, compute_normal_quantile(x), x)], [x]
            )
            # An integer's range includes both ends.
            value = (
                floor(fma(self.scale + 1.0, x, self.offset))
                if is_integer
                else fma(self.scale, x, self.offset)
            )
            return [clip(value, self.low, self.high)]

        return branch_if_any(self.scale > 0, draw_random, [self.offset])[0]


@dataclass(frozen=True)
class Uniform:
    """A keyword's value that is drawn uniformly for each episode.

    Args:
        low: The lowest value.
        high: The highest value.

    Raises:
        ValueError: If a bound is not a finite number, or `high` is below `low`.
    """

    # With this field, `dataclasses.asdict` gives the stored form, also in Gymnasium's `to_json`.
    distribution: str = field(default="uniform", init=False)
    low: float
    high: float

    def __post_init__(self) -> None:
        low = validate_number("Uniform's low", self.low)
        set_fields(self, low=low, high=validate_number("Uniform's high", self.high, low))

    @property
    def mean(self) -> float:
        return (self.low + self.high) / 2

    def create_sampler(self, name: str, low: float, high: float) -> Sampler:
        """Return the numeric form for the keyword `name`, whose limits are `low` and `high`."""
        if self.low < low or self.high > high:
            raise ValueError(f"{name} must be from {low:g} to {high:g}, but {self} is not")
        return Sampler(self.low, self.low, self.high, self.high - self.low)

    def __repr__(self) -> str:
        return f"Uniform({format_value(self.low)}, {format_value(self.high)})"


@dataclass(frozen=True)
class Normal:
    """A keyword's value that is drawn for each episode from a truncated normal distribution.

    It is truncated at 6 `std` from the mean, and just inside the keyword's own limits: a mass is
    at least 5% of `mean`.

    Args:
        mean: The mean before truncation.
        std: The standard deviation before truncation.
        low: A further lower limit, if any.
        high: A further upper limit, if any.

    Raises:
        ValueError: If `std` is negative, or `mean` is not between `low` and `high`.
    """

    distribution: str = field(default="normal", init=False)
    mean: float
    std: float
    low: float | None = None
    high: float | None = None

    def __post_init__(self) -> None:
        mean = validate_number("Normal's mean", self.mean)
        set_fields(self, mean=mean, std=validate_number("Normal's std", self.std, 0))
        if self.low is not None:
            set_fields(self, low=validate_number("Normal's low", self.low, high=mean))
        if self.high is not None:
            set_fields(self, high=validate_number("Normal's high", self.high, mean))

    def create_sampler(self, name: str, low: float, high: float) -> Sampler:
        """Return the numeric form for the keyword `name`, whose limits are `low` and `high`."""
        mean, std = validate_number(f"the mean of {name}", self.mean, low, high), self.std
        if not std:
            return Sampler(mean, mean, mean)
        below = min(NORMAL_LIMIT * std, (1 - _LIMIT_MARGIN) * (mean - low))
        above = min(NORMAL_LIMIT * std, (1 - _LIMIT_MARGIN) * (high - mean))
        low = max(mean - below, -math.inf if self.low is None else self.low)
        high = min(mean + above, math.inf if self.high is None else self.high)
        # Rounded, since the last digits of the C library's erf differ between platforms.
        cdf = statistics.NormalDist(mean, std).cdf
        first, last = (round(2 * cdf(x) - 1, 10) for x in (low, high))
        return Sampler(mean, low, high, std, first, last, is_normal=1.0)

    def __repr__(self) -> str:
        limits = {"low": self.low, "high": self.high}
        arguments = [f"{name}={format_value(x)}" for name, x in limits.items() if x is not None]
        return f"Normal({', '.join([*map(format_value, (self.mean, self.std)), *arguments])})"


type Distribution = Uniform | Normal
DISTRIBUTIONS = frozendict(uniform=Uniform, normal=Normal)


def deserialize_distribution(document: Mapping[str, Any]) -> Distribution:
    fields = dict(document)
    name = validate_choice("distribution", fields.pop("distribution", None), DISTRIBUTIONS)
    try:
        return DISTRIBUTIONS[name](**fields)
    except TypeError as error:
        raise ValueError(f"the distribution has a missing or unknown field: {error}") from None


def serialize_distributions(value: Any) -> Any:
    """Return a keyword's value with each distribution in its stored form."""
    if isinstance(value, tuple):
        return tuple(map(serialize_distributions, value))
    return dataclasses.asdict(value) if isinstance(value, Uniform | Normal) else value


def _create_sampler(name: str, distribution: Distribution, limits: Any) -> Sampler:
    sampler = distribution.create_sampler(name, *(limits or (-math.inf, math.inf)))
    # Without limits, nothing says whether the keyword is a mass or may take either sign.
    bound = "low" if distribution.mean > 0 else "high"
    crosses_zero = distribution.mean and sampler.low <= 0 <= sampler.high
    if crosses_zero and not limits and getattr(distribution, bound) is None:
        raise ValueError(
            f"{name}={distribution} can change sign. Give it a {bound}, or declare the keyword's "
            "limits in the task's parameter_limits"
        )
    return sampler


class Randomization:
    """The distributions among the `values` of the keywords `names`."""

    def __init__(
        self, values: Mapping[str, Any], names: Iterable[str], limits: Mapping[str, Any]
    ) -> None:
        self.distributions: dict[Entry, Distribution] = {}
        for name in (x for x in names if type(values[x]) is not float):
            entries = values[name] if isinstance(values[name], list | tuple) else [values[name]]
            for index, x in enumerate(entries):
                x = deserialize_distribution(x) if isinstance(x, dict) else x
                if isinstance(x, (Uniform, Normal)):
                    self.distributions[name, index] = x
        pairs = self.distributions.items()
        self.samplers = {k: _create_sampler(k[0], x, limits.get(k[0])) for k, x in pairs}
        self.means = self.substitute_entries(values, [x.mean for _, x in pairs])

    def substitute_entries(self, values: Mapping[str, Any], entries: Iterable) -> dict[str, Any]:
        """Return the random keywords of `values`, with one of `entries` for each distribution."""
        keywords = {name: values[name] for name, _ in self.distributions}
        for (name, index), entry in zip(self.distributions, entries, strict=True):
            old = keywords[name]
            is_sequence = isinstance(old, list | tuple)
            keywords[name] = (*old[:index], entry, *old[index + 1 :]) if is_sequence else entry
        return keywords

    def list_extremes(self, combine: Callable[..., Iterable[Sequence[float]]]) -> list[dict]:
        """Return the random keywords for each combination of their ranges' ends."""
        ranges = [(x.low, x.high) for x in self.samplers.values()]
        rows = combine([name for name, _ in self.samplers], ranges) if ranges else ()
        return [self.substitute_entries(self.means, row) for row in rows]

    @contextlib.contextmanager
    def explain_errors(self) -> Iterator[None]:
        try:
            yield
        except ValueError as error:
            if given := ", ".join(f"{name}={x}" for (name, _), x in self.distributions.items()):
                advice = "set a low and a high that exclude it"
                raise ValueError(f"{error}. That can be drawn from {given}; {advice}") from None
            raise
