"""This module cuts a log into windows, and predicts each from a first state of its own."""

import math
from typing import NamedTuple

import numpy as np

from ..utils.validation import FloatArray, IntArray, validate_integer
from .log import Log
from .simulation import LANES, Simulator

MAX_STEPS = 2_000_000
WINDOW_SECONDS, _MIN_WINDOW_INTERVALS = 0.5, 25
# The relative step of forward differences.
DIFFERENCE = 1e-7


class Spans(NamedTuple):
    """The first and the last row of each window."""

    firsts: IntArray
    lasts: IntArray

    def truncate(self, interval_count: int) -> Spans:
        return Spans(self.firsts, np.minimum(self.lasts, self.firsts + interval_count))


def split_log(log: Log, seconds: float, delay_seconds: float, min_seconds: float = 0.0) -> Spans:
    """Return consecutive windows. A recording's last one is omitted if below `min_seconds`."""
    spans: list[tuple[int, int]] = []
    for rows in log.segments:
        # Until the delay has passed, actions from before the recording are in effect.
        rows = rows[log.times[rows] - log.times[rows[0]] >= delay_seconds - 1e-3 * log.period]
        if len(rows) > 1:
            times = log.times[rows] - log.times[rows[0]]
            starts = np.unique((times + log.period / 2) // seconds, return_index=True)[1]
            ends = np.append(starts[1:], len(rows) - 1)
            is_kept = (ends > starts) & (times[-1] - times[starts] > min_seconds - 1.5 * log.period)
            spans += zip(rows[starts[is_kept]], rows[ends[is_kept]], strict=True)
    if not spans:
        raise ValueError(f"the log has no recording that is long enough for a {seconds:g} s window")
    return Spans(*np.array(spans).T)


def get_window_seconds(log: Log) -> float:
    """Return the length of the windows on which a fit ends."""
    return max(WINDOW_SECONDS, _MIN_WINDOW_INTERVALS * log.period)


def split_for_fit(log: Log, delay_seconds: float, max_count: int = MAX_STEPS) -> Spans:
    """Return the windows of a fit, or `max_count` of them that are spread over the log."""
    firsts, lasts = split_log(log, get_window_seconds(log), delay_seconds)
    count = min(max_count, len(firsts))
    indices = np.arange(count) * len(firsts) // count
    return Spans(firsts[indices], lasts[indices])


def _restore_actions(log: Log) -> tuple[FloatArray, FloatArray, np.ndarray]:
    """Return the time and the action of each sample, also a dropped one, and which were dropped."""
    intervals = np.diff(log.times, append=log.times[-1] + log.period)
    counts = np.maximum(np.round(intervals / log.period), 1).astype(int)
    counts[intervals > log.max_gap * log.period] = 1
    ranks = np.arange(counts.sum()) - np.repeat(counts.cumsum() - counts, counts)
    times = np.repeat(log.times, counts) + ranks * np.repeat(intervals / counts, counts)
    return times, np.interp(times, log.times, log.actions), ranks > 0


def _wrap_angles(differences: FloatArray, is_angle: np.ndarray) -> FloatArray:
    """Wrap the angles to ±π in place. The axes are window, row, entry and variant."""
    for entry in np.flatnonzero(is_angle):
        differences[:, :, entry] -= math.tau * np.rint(differences[:, :, entry] / math.tau)
    return differences


class Windows:
    """Each array has the window as its first axis. A short window repeats its last row.

    A window's unknowns are the simulator's `unknown_entries`, and then the corrections of its
    first `max_dropped` dropped actions, in standard deviations.
    """

    def __init__(
        self, simulator: Simulator, log: Log, spans: Spans, max_dropped: int | None = None
    ) -> None:
        self.simulator, self.log = simulator, log
        self.entries = [simulator.task.state_names.index(name) for name in log.names]
        rows = spans.firsts[:, None] + np.arange(1 + (spans.lasts - spans.firsts).max())
        self.is_recorded = rows <= spans.lasts[:, None]
        self.rows = np.minimum(rows, spans.lasts[:, None])
        self.values = log.unwrapped_values[self.rows]
        start_times = log.times[spans.firsts]
        steps = ((log.times[self.rows] - start_times[:, None]) / simulator.step_seconds).round(4)
        self._steps, self._fractions = steps.astype(int), steps % 1
        step_count = math.ceil(steps.max()) + 1
        name = "the number of env steps that the log's time, in seconds, spans"
        validate_integer(name, step_count * len(rows), 1, MAX_STEPS)
        self._resample_actions(start_times - simulator.delay_seconds, step_count, max_dropped)

    def _resample_actions(
        self, start_times: FloatArray, step_count: int, max_dropped: int | None
    ) -> None:
        """Average the held actions over each step."""
        times, actions, is_dropped = _restore_actions(self.log)
        deviation, seconds = np.diff(self.log.actions).std(), self.simulator.step_seconds
        boundaries, corrections = np.arange(step_count + 1), []
        self._actions = np.empty((len(start_times), step_count))
        for window, start in enumerate(start_times):
            first, last = np.searchsorted(times, [start, start + step_count * seconds], "right")
            samples = slice(max(first - 1, 0), last)
            edges = np.append((times[samples] - start) / seconds, step_count).round(4)
            integrals = np.append(0, np.cumsum(np.diff(edges) * actions[samples]))
            self._actions[window] = np.diff(np.interp(boundaries, edges, integrals))
            dropped = np.flatnonzero(is_dropped[samples] & (deviation > 0))[:max_dropped, None]
            shares = np.diff(np.clip(boundaries, edges[dropped], edges[dropped + 1]))
            # A forward difference must point away from the limit at which the task clips.
            corrections.append(shares * np.copysign(deviation, -actions[samples][dropped]))
        self.dropped_count = max(map(len, corrections))
        self._corrections = np.zeros((len(start_times), step_count, self.dropped_count))
        for window, rows in enumerate(corrections):
            self._corrections[window, :, : len(rows)] = rows.T

    def create_unknowns(self, previous: FloatArray | None) -> FloatArray:
        """Extend the unknowns of shorter windows, or else start from the recorded states."""
        entries = self.simulator.unknown_entries
        if previous is None:
            previous = np.tile(self.simulator.create_env_state()[entries], (len(self.rows), 1))
            previous[:, self.entries] = self.values[:, 0]
        return np.pad(
            previous, [(0, 0), (0, len(entries) + self.dropped_count - previous.shape[1])]
        )

    def compute_errors(
        self, env_states: FloatArray, unknowns: FloatArray, free: IntArray, selection: IntArray
    ) -> FloatArray:
        """Return the predicted minus the recorded values, by window, row, entry and column.

        Column 0 has the errors of the plant `env_states[0]`. The next ones are their derivatives
        by each unknown in `free`, and the last ones the change that each other plant causes.
        `unknowns` has a row for each of the windows in `selection`.
        """
        count, entries = len(free) + len(env_states), self.simulator.unknown_entries
        width, columns = -(-count // LANES) * LANES, 1 + np.arange(len(free))
        plants = np.zeros(width, int)
        plants[1 + len(free) : count] = range(1, len(env_states))
        variants = np.repeat(unknowns[:, :, None], width, axis=2)
        variants[:, free, columns] += DIFFERENCE
        starts = np.repeat(env_states[plants].T[None], len(selection), axis=0)
        starts[:, entries] = variants[:, : len(entries)]
        actions = self._corrections[selection] @ variants[:, len(entries) :]
        actions += self._actions[selection, :, None]
        states = self.simulator.simulate(np.ascontiguousarray(starts), actions)

        windows, steps = np.arange(len(selection))[:, None, None], self._steps[selection, :, None]
        errors = states[windows, steps, self.entries]
        if (fractions := self._fractions[selection, :, None, None]).any():
            later = states[windows, np.minimum(steps + 1, states.shape[1] - 1), self.entries]
            errors += fractions * _wrap_angles(later - errors, self.log.is_angle)
        predictions = errors[..., :1].copy()
        errors -= predictions
        errors[..., :1] = _wrap_angles(
            predictions - self.values[selection, :, :, None], self.log.is_angle
        )
        scales = np.ones(width)
        scales[columns] = 1 / DIFFERENCE
        errors *= scales
        errors[~self.is_recorded[selection]] = 0
        return errors[..., :count]
