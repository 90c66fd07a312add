"""The picture and the quantities of poles on a cart."""

import functools
import math
from collections.abc import Sequence

from ..math import Numbers, clip, sin_cos
from .shapes import (
    BACKGROUND_COLOR,
    FRAME_WIDTH,
    Quantity,
    Scene,
    Shape,
    make_circle,
    make_force_arrow,
    make_line,
    make_rectangle,
)

_TRACK_COLOR, _LIMIT_COLOR, _ANGLE_LIMIT_COLOR = "#a0a8b4", "#cd413c", "#ebb2ac"
_POLE_COLORS = ("#e89628", "#3c7dd7", "#9b59b6", "#5aa85a")
# These are in pixels, so that the cart has the same size on any track.
_MAX_HALF_TRACK, _MIN_POLE, _MAX_POLE, _CART_WIDTH, _TRACK_DEPTH = 264, 24, 152, 52, 27
_SUBSCRIPTS = str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉")


@functools.cache
def list_cart_state_names(pole_count: int) -> tuple[str, ...]:
    """Return "x", "x_dot", "theta", "theta_dot", "theta2", … for `pole_count` poles."""
    angles = ["theta", *(f"theta{number}" for number in range(2, pole_count + 1))]
    return tuple(name + suffix for name in ["x", *angles] for suffix in ("", "_dot"))


def make_cart_quantities(
    pole_count: int, track_limit: float, angle_limit: float | None = None
) -> dict[str, Quantity]:
    """Return the result of `Task.get_quantities` for the names of `list_cart_state_names`.

    Args:
        pole_count: The number of poles.
        track_limit: The distance from the track's centre at which an episode fails.
        angle_limit: The angle that plots mark, if any.
    """
    quantities = [
        Quantity("position", "m", "x", track_limit, "the cart leaves the track"),
        Quantity("velocity", "m/s", "ẋ"),
    ]
    for number in range(1, pole_count + 1):
        suffix = str(number).translate(_SUBSCRIPTS) * (pole_count > 1)
        violation = f"pole {number} falls" if pole_count > 1 else "the pole falls"
        quantities.append(Quantity("angle", "rad", f"θ{suffix}", angle_limit, violation))
        quantities.append(Quantity("angular velocity", "rad/s", f"θ̇{suffix}"))
    names = *list_cart_state_names(pole_count), "force"
    return dict(zip(names, [*quantities, Quantity("force", "N")], strict=True))


def _make_track(track_limit: float, pixel: float) -> list[Shape]:
    # The end stops are where the cart's side is when its centre reaches the limit.
    end, y = track_limit + (_CART_WIDTH / 2 + 3) * pixel, -_TRACK_DEPTH * pixel
    return [
        make_line((-end, y), (end, y), 3 * pixel, _TRACK_COLOR),
        make_line((0, y), (0, y - 7 * pixel), 2 * pixel, _TRACK_COLOR),
        *(make_line((x, -pixel), (x, y - 4 * pixel), 6 * pixel, _LIMIT_COLOR) for x in (-end, end)),
    ]


def make_cart_scene(
    state: Numbers,
    half_lengths: Sequence[float],
    track_limit: float,
    angle_limit: float = math.pi,
    is_chain: bool = False,
) -> Scene:
    """Return the result of `Task.get_scene` for poles on a cart.

    Args:
        state: x, ẋ, and then each pole's θ and θ̇.
        half_lengths: Half of each pole's length.
        track_limit: The distance from the track's centre to an end.
        angle_limit: The angle that is marked on both sides, unless it is π or more.
        is_chain: Whether each pole is hinged on the tip of the one before.
    """
    x, reach = state[0], 2 * (sum(half_lengths) if is_chain else max(half_lengths))
    fitted_pixel = max(track_limit / _MAX_HALF_TRACK, reach / _MAX_POLE)
    pixel = min(fitted_pixel, reach / _MIN_POLE)
    shapes = _make_track(track_limit, pixel)
    for angle in (-angle_limit, angle_limit) if angle_limit < math.pi else ():
        length = reach + 10 * pixel
        tip = x + length * math.sin(angle), length * math.cos(angle)
        shapes.append(make_line((x, 0), tip, 1.6 * pixel, _ANGLE_LIMIT_COLOR))
    size = _CART_WIDTH * pixel, 18 * pixel
    shapes.append(make_rectangle((x, -10 * pixel), *size, entry="x", corner_radius=4 * pixel))
    for offset in (-15, 15):
        wheel = x + offset * pixel, (7.5 - _TRACK_DEPTH) * pixel
        shapes += [make_circle(wheel, 6 * pixel), make_circle(wheel, 2.2 * pixel, BACKGROUND_COLOR)]
    shapes.append(make_force_arrow((x, -(_TRACK_DEPTH + 20) * pixel)))
    hinges = [(x, 0.0)]
    for index, name in enumerate(list_cart_state_names(len(half_lengths))[2::2]):
        (sin, cos), length = sin_cos(state[2 + 2 * index]), 2 * half_lengths[index]
        tip = hinges[-1][0] + length * sin, hinges[-1][1] + length * cos
        color, width = _POLE_COLORS[index % len(_POLE_COLORS)], 5 if index else 7
        shapes.append(make_line(hinges[-1], tip, width * pixel, color, name))
        hinges += [tip] * is_chain
    shapes += (make_circle(x, 2 * pixel, BACKGROUND_COLOR) for x in hinges[: len(half_lengths)])
    # If the track is too long to fit, the view follows the cart.
    margin = _MAX_HALF_TRACK * pixel
    centre = clip(0.0, x - margin, x + margin) if pixel < fitted_pixel else 0.0
    return Scene(shapes, FRAME_WIDTH * pixel, (centre, 4 * pixel))
