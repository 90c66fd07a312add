"""A log's columns as validated arrays, and the clock that its timestamps imply."""

import dataclasses
import functools
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.ndimage import uniform_filter1d

from ..tasks.compiled import CompiledTask
from ..utils.validation import FloatArray, validate_array, validate_integer, validate_keywords

MIN_ROWS, MAX_ROWS = 10, 500_000
# A longer gap between two rows, in periods, separates two recordings.
_MAX_GAP = 10.5
# In env steps. A longer period is too slow to simulate, and typical of times in milliseconds.
_MAX_PERIOD = 100
# The number of rows over which the clock's phase is averaged.
_PHASE_ROWS = 21


@dataclass(frozen=True, eq=False)
class Log:
    times: FloatArray
    actions: FloatArray  # from −1 to 1; each is held until the next sample
    values: FloatArray  # with a column per entry of `names`
    names: tuple[str, ...]
    units: tuple[str, ...]
    period: float
    max_gap: float  # in periods

    @functools.cached_property
    def is_angle(self) -> np.ndarray:
        return np.array([unit == "rad" for unit in self.units])

    @functools.cached_property
    def unwrapped_values(self) -> FloatArray:
        return np.where(self.is_angle, np.unwrap(self.values, axis=0), self.values)

    @functools.cached_property
    def step_deviations(self) -> FloatArray:
        """The deviation of each entry's change in a period, which stands for an unknown error."""
        return np.diff(self.unwrapped_values, axis=0).std(0)

    @functools.cached_property
    def segments(self) -> list[np.ndarray]:
        """The row indices of each recording."""
        is_break = np.diff(self.times) > self.max_gap * self.period
        return np.split(np.arange(len(self.times)), 1 + np.flatnonzero(is_break))

    def round_times(self) -> Log | None:
        """Return the log with each time at the nearest tick of a regular clock, if that differs."""
        intervals = np.diff(self.times) / self.period
        if np.abs(intervals - intervals.round())[intervals < self.max_gap].max() < 1e-4:
            return None
        ticks, duration, tick_count = np.empty(len(self.times)), 0.0, 0.0
        for rows in self.segments:
            cycles = self.times[rows] / self.period
            phasors = uniform_filter1d(np.exp(math.tau * 1j * cycles), _PHASE_ROWS)
            ticks[rows] = np.round(cycles - np.unwrap(np.angle(phasors)) / math.tau)
            duration += np.ptp(self.times[rows])
            tick_count += np.ptp(ticks[rows])
        is_kept = np.append(True, ticks[1:] > np.maximum.accumulate(ticks)[:-1])
        period = duration / max(tick_count, 1)
        arrays = {"actions": self.actions[is_kept], "values": self.values[is_kept]}
        return dataclasses.replace(self, times=ticks[is_kept] * period, period=period, **arrays)


def _estimate_period(times: FloatArray, max_gap: float) -> float:
    """Return the mean time per sample, in which the dropped samples count too."""
    intervals = np.diff(times)
    period = np.quantile(intervals, 0.5, method="lower")
    for _ in range(8):
        short = intervals[intervals < max_gap * period]
        period = short.sum() / np.round(short / period).sum()
    return float(period)


def _read_column(log: Any, name: str, row_count: int | None) -> FloatArray:
    """Return the column as floats. Unlike an infinity, NaN is valid."""
    column, label = np.asarray(log[name]), f"the log's column {name!r}"
    # One cell of text turns a file's whole column into text, so the message names that cell.
    for index, cell in enumerate(column.ravel().tolist() if column.dtype.kind in "OU" else ()):
        try:
            float(cell)
        except TypeError, ValueError:
            raise ValueError(
                f"{label} must hold numbers only, but has {cell!r} at [{index}]"
            ) from None
    is_missing = np.isnan(column) if column.dtype.kind == "f" else np.full(column.shape, False)
    if is_missing.all():
        raise ValueError(f"{label} has no numbers")
    filled = np.where(is_missing, 0, column) if is_missing.any() else column
    values = validate_array(label, filled, row_count)
    return np.where(is_missing, np.nan, values)


def _convert_actions(task: CompiledTask, actions: FloatArray) -> FloatArray:
    if task.discrete:
        if not np.isin(actions, (0, 1)).all():
            raise ValueError(f"each action in a log of {task.id} must be 0 or 1")
        return 2 * actions - 1
    if (largest := np.abs(actions).max()) > 1:
        raise ValueError(
            f"the log's action must be from -1 to 1, but its magnitude reaches {largest:g}. Divide "
            "a force by the actuator's limit, and clip a command at which the actuator saturates"
        )
    return actions


def read_log(task: CompiledTask, log: Any) -> Log:
    """Validate a data frame or a mapping of columns. A row with NaN is a dropped sample."""
    if not hasattr(log, "keys"):
        raise ValueError(
            f"log must be a data frame or a mapping of columns, not a {type(log).__name__}. Read a "
            "file with pandas.read_csv"
        )
    keys = list(log.keys())
    validate_keywords("log column", keys, ["time", "action", *task.state_names])
    names = tuple(name for name in task.state_names if name in keys)
    if "time" not in keys or not names:
        raise ValueError(
            f"the log needs the column 'time', and at least one of {', '.join(task.state_names)}"
        )
    quantities = task.definition.get_quantities()
    units = {x: quantities[x].unit if x in quantities else "" for x in task.state_names}
    # The dynamics are periodic in an angle, so its estimate would end in a local minimum.
    if angles := [name for name, unit in units.items() if unit == "rad" and name not in keys]:
        raise ValueError(f"the log needs each angle of {task.id}, but lacks {', '.join(angles)}")
    times = _read_column(log, "time", None)
    has_actions = "action" in keys or task.discrete
    if has_actions and "action" not in keys:
        raise ValueError(f"the log needs the column 'action', since {task.id} has no zero action")
    actions = _read_column(log, "action", len(times)) if has_actions else np.zeros(len(times))
    table = np.column_stack([times, actions, *(_read_column(log, x, len(times)) for x in names)])
    table = table[~np.isnan(table).any(1)]
    validate_integer("the number of rows without NaN in the log", len(table), MIN_ROWS, MAX_ROWS)
    times = table[:, 0]
    for row in np.flatnonzero(np.diff(times) <= 0):
        raise ValueError(
            f"the log's time must increase, but {times[row + 1]} follows {times[row]}. Separate "
            f"two recordings by a gap of at least {math.ceil(_MAX_GAP)} periods"
        )
    # A discrete action has no derivative, so a dropped one cannot be estimated.
    max_gap = 1.5 if task.discrete else _MAX_GAP
    period = _estimate_period(times - times[0], max_gap)
    if round(period / task.step_seconds) > _MAX_PERIOD:
        raise ValueError(
            f"the log's time must be in seconds, but its period of {period:g} is more than "
            f"{_MAX_PERIOD} times step_seconds={task.step_seconds:g}. Divide milliseconds by 1000"
        )
    actions = _convert_actions(task, table[:, 1])
    return Log(times, actions, table[:, 2:], names, tuple(units[x] for x in names), period, max_gap)
