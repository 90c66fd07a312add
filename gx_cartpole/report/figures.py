"""All plots use these functions, which avoid pyplot so that the caller's state is unchanged."""

import io
import textwrap
from collections.abc import Iterable, Mapping
from typing import Any

import matplotlib.figure
import numpy as np
from matplotlib import ticker

from ..utils import storage
from ..utils.labels import format_value
from ..utils.validation import FloatArray, validate_integer

MAX_LINES = 60
_DPI = 110
_LEGEND_ROWS = 20
# Swept values are the ticks if they are at least this fraction of the axis apart.
_MIN_TICK_FRACTION = 0.14


class Figure(matplotlib.figure.Figure):
    def _repr_png_(self) -> bytes:
        """A notebook shows Matplotlib's own figures only once pyplot is in use."""
        self.savefig(buffer := io.BytesIO(), format="png", dpi=_DPI)
        return buffer.getvalue()


def save(figure: matplotlib.figure.Figure, path: storage.PathLike) -> None:
    """Write a figure atomically.

    Args:
        figure: A Matplotlib figure.
        path: The file to write. Its suffix selects the format.

    Raises:
        ValueError: Matplotlib does not support the format.
        OSError: The file cannot be written.
    """
    with storage.atomic_write(path) as temporary_path:
        figure.savefig(temporary_path, dpi=_DPI)


def escape_text(label: str, width: int) -> str:
    """Wrap `label`, and escape dollar signs, which Matplotlib would read as mathematics."""
    return textwrap.fill(label, width).replace("$", r"\$")


def make_styles(labels: Iterable[str]) -> dict[str, dict[str, Any]]:
    """Return a distinct colour per label. Among many, the line style also separates neighbours."""
    distinct = list(dict.fromkeys(labels))
    count = validate_integer("the number of labels in a plot", len(distinct), 1, MAX_LINES)
    if count <= 10:
        return {x: {"color": matplotlib.colormaps["tab10"](i)} for i, x in enumerate(distinct)}
    colors = matplotlib.colormaps["turbo"](np.linspace(0.03, 0.97, count)).tolist()
    return {
        label: {"color": tuple(colors[i]), "linestyle": ("-", "--", ":")[i % 3]}
        for i, label in enumerate(distinct)
    }


def add_legend(figure: Figure, handles: Mapping[str, Any]) -> None:
    """Add a legend beside the panels, and enlarge the figure so that they keep their size."""
    legend = figure.legend(
        handles.values(),
        [escape_text(label, 40) for label in handles],
        loc="outside right center",
        frameon=False,
        ncols=-(-len(handles) // _LEGEND_ROWS),
    )
    extent = legend.get_window_extent()
    width = figure.get_figwidth() + extent.width / figure.dpi
    height = max(figure.get_figheight(), extent.height / figure.dpi + 0.2)
    figure.set_size_inches(width, height)


def move_legend_below(figure: Figure) -> None:
    """Move the legend of `add_legend` below the panels, if it is no wider than they are."""
    (legend,) = figure.legends
    width, height = (pixels / figure.dpi for pixels in legend.get_window_extent().size)
    if 2 * width <= figure.get_figwidth():
        legend.set_loc("outside lower center")
        figure.set_size_inches(figure.get_figwidth() - width, figure.get_figheight() + height)


class _LogLocator(ticker.LogLocator):
    """Matplotlib's locator, with the multiples 2 and 5 of each decade where those fit."""

    def tick_values(self, vmin: float, vmax: float) -> Any:
        decade_count, space = abs(np.log10(vmax / vmin)), self.axis.get_tick_space()  # type: ignore[union-attr]
        if decade_count < 0.7:
            return ticker.MaxNLocator(5, steps=[1, 2, 5, 10]).tick_values(vmin, vmax)
        has_room = 3.5 * decade_count <= space
        self.set_params(subs=(1, 2, 5) if has_room else (1,), numticks=max(space, 2))
        return super().tick_values(vmin, vmax)


def _format_log_tick(value: float, _: int | None) -> str:
    if 1e6 <= value < 1e9:
        return f"{value / 1e6:g}M"
    return f"{value / 1e3:g}k" if 1e4 <= value < 1e6 else f"{value:,g}"


def set_log_ticks(axis: Any) -> None:
    """Label a logarithmic `axis` with plain numbers, and leave its minor ticks unlabelled."""
    axis.set_major_locator(_LogLocator())
    axis.set_major_formatter(_format_log_tick)
    axis.set_minor_formatter(ticker.NullFormatter())


def configure_axis(axes: Any, letter: str, name: str, values: list[Any]) -> FloatArray:
    """Label an axis, and return the positions: `values` if distinct numbers, or else indices."""
    axes.set(**{f"{letter}label": escape_text(name, 40)})
    if not all(isinstance(x, int | float) for x in values) or len(set(values)) < len(values):
        labels = [escape_text(format_value(value), 16) for value in values]
        getattr(axes, f"set_{letter}ticks")(range(len(values)), labels)
        return np.arange(len(values), dtype=float)
    axis = getattr(axes, f"{letter}axis")
    positions = np.sort(axis.get_transform().transform(np.array(values, float)))
    if np.all(np.diff(positions) >= _MIN_TICK_FRACTION * np.ptp(positions)):
        axis.set_ticks(values, [f"{x:,}" if isinstance(x, int) else f"{x:.3g}" for x in values])
    elif axis.get_scale() == "linear" and all(isinstance(value, int) for value in values):
        axis.set_major_locator(ticker.MaxNLocator("auto", integer=True))
    return np.array(values, float)
