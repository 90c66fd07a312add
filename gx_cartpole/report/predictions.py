"""The figure of a fitted model's predictions against a recording."""

from collections.abc import Sequence

import numpy as np

from ..tasks.compiled import CompiledTask
from ..utils.validation import FloatArray
from .figures import Figure, escape_text
from .quantities import list_state_quantities


def _join_windows(values: FloatArray) -> FloatArray:
    """Return the rows as one series, with a NaN after each so that no line connects them."""
    return np.pad(values, [(0, 0), (0, 1)], constant_values=np.nan).ravel()


def plot_predictions(
    task: CompiledTask,
    entries: Sequence[int],
    times: FloatArray,
    values: FloatArray,
    errors: FloatArray,
    seconds: float,
) -> Figure:
    """Draw a row of panels for each state index in `entries`. The arrays have a row per window."""
    figure = Figure(figsize=(11, 1 + 1.8 * len(entries)), layout="constrained")
    panels = figure.subplots(len(entries), 2, sharex=True, squeeze=False, width_ratios=(2, 1))
    columns, times = list_state_quantities(task.definition), _join_windows(times)
    for index, (left, right) in enumerate(panels):
        column = columns[entries[index]]
        recorded, error = (_join_windows(x[..., index]) * column.scale for x in (values, errors))
        left.plot(times, recorded, color="0.7", linewidth=3, label="recording")
        left.plot(times, recorded + error, color="C0", linewidth=1, label="prediction")
        right.plot(times, error, color="C3", linewidth=0.8, label="prediction − recording")
        label = f"{column.name} ({column.unit})" if column.unit else column.name
        for axes in (left, right):
            axes.set(ylabel=escape_text(label, 24))
            axes.grid(alpha=0.3)
    for axes in panels[-1]:
        axes.set(xlabel="time (s)")
    figure.suptitle(escape_text(f"{task.id}, predicted in windows of {seconds:g} s", 100))
    handles = [line for axes in panels[0] for line in axes.lines]
    figure.legend(handles=handles, loc="outside lower center", ncols=3, frameon=False)
    return figure
