"""The result of `fit_plant`, and its predictions of a log."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from ..tasks.compiled import CompiledTask
from ..utils import storage
from ..utils.validation import FloatArray, validate_number
from .log import read_log
from .shooting import estimate_unknowns
from .simulation import Simulator
from .windows import WINDOW_SECONDS, Windows, get_window_seconds, split_log
lazy from ..report.figures import save
lazy from ..report.predictions import plot_predictions


@dataclass(frozen=True, eq=False)
class PlantFit:
    """The result of `gx.fit_plant`. Printing it shows each fitted value with its standard error.

    Attributes:
        task: The task with the fitted values.
        keywords: The given and the fitted keywords, for `gym.make` and any function with an env.
        standard_errors: The standard error of each fitted keyword, in the shape of its value. It
            is infinite for an entry in `unidentifiable`, and 0 for one that was not fitted.
        unidentifiable: The parameters that the log cannot tell apart, or that have no effect on
            it. Their values predict the log, but other values would do so too.
    """

    task: CompiledTask
    keywords: dict[str, Any]
    standard_errors: dict[str, Any]
    unidentifiable: tuple[str, ...]
    _has_regular_clock: bool = field(repr=False)

    @np.errstate(all="ignore")
    def _predict_windows(self, log: Any, seconds: float) -> tuple[Windows, FloatArray]:
        """Return the windows, and the errors by window, row and logged entry."""
        data = read_log(self.task, log)
        data = (self._has_regular_clock and data.round_times()) or data
        seconds = validate_number("seconds", seconds, 0.999 * data.period)
        simulator = Simulator(self.task, data.period, {})
        spans = split_log(data, seconds, simulator.delay_seconds, min_seconds=seconds)
        plant = simulator.create_env_state()
        first_rows = spans.truncate(math.ceil(get_window_seconds(data) / data.period))
        with threadpool_limits(1, "blas"):
            windows, unknowns = estimate_unknowns(
                simulator, data, first_rows, plant, data.step_deviations, data.names
            )
        windows = Windows(simulator, data, spans, windows.dropped_count)
        unknowns, selection = windows.create_unknowns(unknowns), np.arange(len(unknowns))
        errors = windows.compute_errors(plant[None], unknowns, np.arange(0), selection)
        return windows, errors[..., 0]

    def compute_error(self, log: Any, seconds: float = WINDOW_SECONDS) -> dict[str, float]:
        """Return the root-mean-square error with which the model predicts each logged entry.

        Each of the consecutive windows starts from the recorded state. An entry that the log lacks
        is estimated from the window's first 0.5 s, or from 25 samples if those take longer.

        Args:
            log: A log as `gx.fit_plant` takes it. One that was not fitted is the fairer test.
            seconds: The length of a window.

        Returns:
            The error of each logged entry, in its unit. It is infinite if a prediction diverges.

        Raises:
            ValueError: If the log is invalid, or is shorter than `seconds`.
        """
        windows, errors = self._predict_windows(log, seconds)
        with np.errstate(all="ignore"):
            means = np.square(errors[:, 1:][windows.is_recorded[:, 1:]]).mean(0)
        values = np.where(np.isnan(means), math.inf, np.sqrt(means)).tolist()
        return dict(zip(windows.log.names, values, strict=True))

    def plot(
        self, log: Any, seconds: float = WINDOW_SECONDS, *, out: storage.PathLike | None = None
    ) -> Any:
        """Plot the predictions of `compute_error` against the recording, and their errors.

        Args:
            log: A log as `gx.fit_plant` takes it.
            seconds: The length of a window.
            out: A file to which the figure is saved, if any.

        Returns:
            The Matplotlib figure.

        Raises:
            ValueError: If the log is invalid, or is shorter than `seconds`.
        """
        windows, errors = self._predict_windows(log, seconds)
        times = np.where(windows.is_recorded, windows.log.times[windows.rows], np.nan)
        figure = plot_predictions(
            self.task, windows.entries, times, windows.values, errors, seconds
        )
        if out is not None:
            save(figure, out)
        return figure

    def __repr__(self) -> str:
        lines = [f"PlantFit of {self.task.id}"]
        for name, errors in self.standard_errors.items():
            pairs = zip(np.ravel(self.keywords[name]), np.ravel(errors), strict=True)
            lines.append(f"  {name} = {', '.join(f'{x:.4g} ± {error:.2g}' for x, error in pairs)}")
        if self.unidentifiable:
            lines.append(f"  The log does not determine {', '.join(self.unidentifiable)}.")
        return "\n".join(lines)
