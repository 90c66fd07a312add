"""All plots use these functions, which avoid pyplot so that the caller's state is unchanged."""

import io
import textwrap
from collections.abc import Iterable, Mapping
from typing import Any

import matplotlib.figure
import numpy as np

from ..utils import storage
from ..utils.labels import format_value
from ..utils.validation import FloatArray, validate_integer
from .ticks import set_value_ticks

MAX_LINES = 60
_DPI = 110
_LEGEND_ROWS = 20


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


def configure_axis(axes: Any, letter: str, name: str, values: list[Any]) -> FloatArray:
    """Label an axis, and return the positions: `values` if distinct numbers, or else indices."""
    axes.set(**{f"{letter}label": escape_text(name, 40)})
    if not all(isinstance(x, int | float) for x in values) or len(set(values)) < len(values):
        labels = [escape_text(format_value(value), 16) for value in values]
        getattr(axes, f"set_{letter}ticks")(range(len(values)), labels)
        return np.arange(len(values), dtype=float)
    if len(values) <= 6:
        set_value_ticks(getattr(axes, f"{letter}axis"), values)
    return np.array(values, float)
