"""What a task uses to draw itself. Lengths are in metres, x points right and y points up.

A colour is a CSS name such as "teal", or a string such as "#e89628".
"""

from collections.abc import Sequence
from typing import NamedTuple

from ..math import Number

__all__ = [
    "Quantity", "Scene", "Shape", "make_circle", "make_force_arrow", "make_line", "make_rectangle",
]  # fmt: skip

type Point = tuple[Number, Number]

FRAME_WIDTH, FRAME_HEIGHT = 640, 320
BACKGROUND_COLOR, BODY_COLOR, FORCE_COLOR = "#fafaf7", "#2d3748", "#1e8c6e"


class Shape(NamedTuple):
    """All points within `radius` of a bar from (x0, y0) to (x1, y1) that is `thickness` wide.

    The functions of this module make the usual cases. If `entry` names the state entry that ends
    an episode, a page shows the shape in red.
    """

    x0: Number
    y0: Number
    x1: Number
    y1: Number
    radius: Number
    thickness: Number
    color: str
    entry: str | None = None
    is_force_arrow: bool = False


class Scene(NamedTuple):
    """The picture of one state.

    Attributes:
        shapes: The shapes, from the back to the front.
        width: The width of the view, which is twice its height.
        centre: The point in the middle of the view.
    """

    shapes: Sequence[Shape]
    width: Number
    centre: Point = (0.0, 0.0)


class Quantity(NamedTuple):
    """How plots and pages show a state entry, or the force.

    Attributes:
        label: The name of the plot's axis. Entries with the same label and unit share a plot.
        unit: The unit. Values in "rad" and "rad/s" are shown in degrees.
        symbol: A short name, in place of the entry's own.
        limit: A magnitude that a page marks in the entry's plot.
        violation: What a page says if an episode terminates with the entry past `limit`.
    """

    label: str
    unit: str = ""
    symbol: str = ""
    limit: float | None = None
    violation: str = "a limit is exceeded"


def make_line(
    start: Point, end: Point, width: Number, color: str = BODY_COLOR, entry: str | None = None
) -> Shape:
    """Return a line from `start` to `end` that is `width` wide, with round ends."""
    return Shape(*start, *end, width / 2, 0.0, color, entry)


def make_circle(
    centre: Point, radius: Number, color: str = BODY_COLOR, entry: str | None = None
) -> Shape:
    """Return a filled circle around `centre`."""
    return Shape(*centre, *centre, radius, 0.0, color, entry)


def make_rectangle(
    centre: Point,
    width: Number,
    height: Number,
    color: str = BODY_COLOR,
    entry: str | None = None,
    corner_radius: Number = 0.0,
) -> Shape:
    """Return a filled, upright rectangle around `centre`."""
    (x, y), reach = centre, width / 2 - corner_radius
    thickness = height - 2 * corner_radius
    return Shape(x - reach, y, x + reach, y, corner_radius, thickness, color, entry)


def make_force_arrow(origin: Point, color: str = FORCE_COLOR) -> Shape:
    """Return a horizontal arrow from `origin`, whose length shows the last step's force.

    An env that is made with `render_force=False` leaves it out.
    """
    return Shape(*origin, *origin, 0.0, 0.0, color, is_force_arrow=True)
