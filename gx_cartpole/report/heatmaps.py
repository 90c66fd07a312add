"""This module plots a value over a grid of one or two dimensions."""

from typing import Any

import numpy as np
from matplotlib.colors import LogNorm, Normalize

from ..utils.validation import FloatArray
from .figures import Figure, configure_axis, escape_text, set_log_ticks

_MAX_LABELLED_CELLS = 10


def _compute_edges(axes: Any, letter: str, centres: FloatArray) -> FloatArray:
    """Return the edges of cells around sorted `centres`. A geometric series gets a log axis."""
    ratios = centres[1:] / centres[:-1] if centres[0] > 0 else np.empty(0)
    if is_geometric := len(ratios) > 1 and np.allclose(ratios, ratios[0]) and ratios[0] > 1.01:
        axes.set(**{f"{letter}scale": "log"})
        set_log_ticks(getattr(axes, f"{letter}axis"))
        centres = np.log(centres)
    padded = np.pad(centres, 1, "reflect", reflect_type="odd")
    edges = (padded[1:] + padded[:-1]) / 2 if len(centres) > 1 else centres + np.array([-0.5, 0.5])
    return np.exp(edges) if is_geometric else edges


def plot_grid(
    grid: dict[str, list[Any]],
    values: FloatArray,
    title: str,
    label: str,
    *,
    log_limit: int | None,
    axes: Any,
) -> Figure:
    """Plot `values` from 0 to 1, or from 1 to `log_limit` on a logarithmic scale."""
    if len(grid) > 2:
        raise ValueError(f"a plot shows one or two dimensions, not {len(grid)}: {', '.join(grid)}")
    if axes is None:
        axes = Figure(figsize=(6.4, 4.4), layout="constrained").add_subplot()
    axes.set_title(escape_text(title, 56))
    values, positions = np.maximum(values, 1) if log_limit else values, []
    for dimension, (letter, (name, entries)) in enumerate(zip("xy", grid.items(), strict=False)):
        unsorted = configure_axis(axes, letter, name, entries)
        gaps = np.diff(np.sort(unsorted))
        if 1 < len(gaps) < _MAX_LABELLED_CELLS and gaps.max() > 1.5 * gaps.min():
            # Cells of equal width, since uneven ones and their labels would overlap.
            unsorted = unsorted.argsort().argsort().astype(float)
            getattr(axes, f"set_{letter}ticks")(unsorted, [f"{x:.3g}" for x in entries])
        positions.append(np.sort(unsorted))
        values = values.take(np.argsort(unsorted), dimension)
    edges = [_compute_edges(axes, letter, x) for letter, x in zip("xy", positions, strict=False)]
    if len(grid) == 1:
        axes.plot(positions[0], values, marker=".")
        axes.set(ylabel=label, **({"yscale": "log"} if log_limit else {"ylim": (-0.03, 1.03)}))
        axes.grid(alpha=0.3)
        value_axis = axes.yaxis
    else:
        norm = LogNorm(1, max(log_limit, 2)) if log_limit else Normalize(0, 1)
        mesh = axes.pcolormesh(*edges, values.T, norm=norm, rasterized=True)
        value_axis = axes.figure.colorbar(mesh, ax=axes, label=label).ax.yaxis
    if log_limit:
        set_log_ticks(value_axis)
    return axes.get_figure(root=True)
