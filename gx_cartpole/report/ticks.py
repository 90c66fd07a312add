"""This module places and formats axis ticks so that their labels do not overlap."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import ticker

# By axis, the distance in points that a label of about six characters needs.
_MIN_SPACING = frozendict(x=42, y=16)


def _drop_crowded_ticks(axis: Any, ticks: Sequence[float]) -> list[float]:
    """Return the sorted `ticks` without those that are too close to the previous one."""
    scale, box = axis.get_transform(), axis.axes.bbox
    length = (box.width if axis.axis_name == "x" else box.height) * 72 / axis.axes.figure.dpi
    min_gap = np.ptp(scale.transform(axis.get_view_interval())) * _MIN_SPACING[axis.axis_name]
    kept, previous = [], -math.inf
    for tick, position in zip(ticks, scale.transform(np.array(ticks, float)), strict=True):
        if (position - previous) * length >= min_gap:
            kept.append(tick)
            previous = position
    return kept


class _ValueLocator(ticker.Locator):
    """This locator marks as many of the given values as fit."""

    def __init__(self, values: Sequence[float]) -> None:
        self._values = sorted(values)

    def __call__(self) -> list[float]:
        return _drop_crowded_ticks(self.axis, self._values)


class _LogLocator(ticker.Locator):
    """This locator marks the densest series of round numbers that fits a logarithmic axis."""

    def nonsingular(self, v0: float, v1: float) -> tuple[float, float]:
        locator = ticker.LogLocator()
        locator.axis = self.axis
        return locator.nonsingular(v0, v1)

    def __call__(self) -> list[float]:
        axis: Any = self.axis
        low, high = sorted(axis.get_view_interval())
        exponents = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
        candidates = [
            [float(f"{factor}e{exponent}") for exponent in exponents for factor in factors]
            for factors in ((1, 2, 5), (1, 3), (1,))
        ]
        if high < 5 * low:
            linear = ticker.MaxNLocator(5, steps=[1, 2, 5, 10]).tick_values(low, high)
            candidates = [list(linear)]
        for candidate in candidates:
            ticks = [tick for tick in candidate if low <= tick <= high]
            if (kept := _drop_crowded_ticks(axis, ticks)) == ticks:
                break
        return kept


def _format_log_tick(value: float, _: int | None) -> str:
    if 1e6 <= value < 1e9:
        return f"{value / 1e6:g}M"
    return f"{value / 1e3:g}k" if 1e4 <= value < 1e6 else f"{value:,g}"


def set_log_ticks(axis: Any) -> None:
    """Label a logarithmic `axis` with plain numbers, and leave its minor ticks unlabelled."""
    axis.set_major_locator(_LogLocator())
    axis.set_major_formatter(_format_log_tick)
    axis.set_minor_formatter(ticker.NullFormatter())


def set_value_ticks(axis: Any, values: Sequence[float]) -> None:
    """Label `axis` at those of `values` that fit."""
    axis.set_ticks(values)  # This also extends the view to every value.
    axis.set_major_locator(_ValueLocator(values))
    axis.set_major_formatter("{x:.3g}")
