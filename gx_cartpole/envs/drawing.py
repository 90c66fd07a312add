"""Anti-aliased frames, drawn without a display or a graphics library."""

import functools
import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from ..compiler.jit import kernel, make_input_type, make_output_type
from ..tasks.cart_pole import Scene
from ..utils.validation import FloatArray

WIDTH, HEIGHT, HINGE_Y = 640, 320, 164
_CART_HALF_WIDTH, _TRACK_Y = 26, HINGE_Y + 27

_BACKGROUND_COLOR, _CART_COLOR, _TRACK_COLOR = (250, 250, 247), (45, 55, 72), (160, 168, 180)
_LIMIT_COLOR, _ANGLE_LIMIT_COLOR, _FORCE_COLOR = (205, 65, 60), (235, 178, 172), (30, 140, 110)
_POLE_COLORS = ((232, 150, 40), (60, 125, 215))


class Segment(NamedTuple):
    """All points within `radius` of a line from (x0, y0) to (x1, y1) that is `thickness` wide."""

    x0: float
    y0: float
    x1: float
    y1: float
    radius: float
    thickness: float
    color: tuple[int, int, int]


@functools.cache
def _compile_rasterizer() -> Callable[..., None]:
    @kernel(make_output_type(np.uint8, 3), make_input_type(float, 2))
    def rasterize(frame: Any, segments: Any) -> None:
        for segment in range(len(segments)):
            x0, y0 = segments[segment, 0], segments[segment, 1]
            x1, y1 = segments[segment, 2], segments[segment, 3]
            radius, half_thickness = segments[segment, 4], segments[segment, 5] / 2
            length = math.hypot(x1 - x0, y1 - y0)
            cos, sin = ((x1 - x0) / length, (y1 - y0) / length) if length > 0 else (1.0, 0.0)
            margin = radius + half_thickness + 1
            left, right = max(min(x0, x1) - margin, 0.0), min(max(x0, x1) + margin, WIDTH)
            top, bottom = max(min(y0, y1) - margin, 0.0), min(max(y0, y1) + margin, HEIGHT)
            for y in range(int(top), int(bottom)):
                for x in range(int(left), int(right)):
                    dx, dy = x + 0.5 - (x0 + x1) / 2, y + 0.5 - (y0 + y1) / 2
                    normal_distance = max(abs(dy * cos - dx * sin) - half_thickness, 0.0)
                    if normal_distance > radius + 0.5:
                        continue
                    axial_distance = max(abs(dx * cos + dy * sin) - length / 2, 0.0)
                    distance = math.sqrt(axial_distance**2 + normal_distance**2)
                    coverage = min(radius + 0.5 - distance, 1.0)
                    for channel in range(3 if coverage > 0 else 0):
                        previous = frame[y, x, channel]
                        change = (segments[segment, 6 + channel] - previous) * coverage
                        frame[y, x, channel] = previous + change + 0.5

    return rasterize


def _draw_segments(frame: np.ndarray, segments: Iterator[Segment]) -> np.ndarray:
    rows = np.array([(*segment[:-1], *segment.color) for segment in segments], dtype=np.float64)
    _compile_rasterizer()(frame, rows.clip(-1e6, 1e6))
    return frame


def _compute_pixels_per_metre(scene: Scene) -> float:
    longest_pole = 2 * max(scene.half_lengths)
    return min((WIDTH / 2 - 56) / scene.track_limit, (HINGE_Y - 12) / longest_pole)


def _make_track(half_width: float) -> Iterator[Segment]:
    # The end stops are where the cart's side is when its centre reaches the limit.
    left, right = (WIDTH / 2 + side * (half_width + _CART_HALF_WIDTH + 3) for side in (-1, 1))
    yield Segment(left, _TRACK_Y, right, _TRACK_Y, 1.5, 0, _TRACK_COLOR)
    yield Segment(WIDTH / 2, _TRACK_Y, WIDTH / 2, _TRACK_Y + 7, 1, 0, _TRACK_COLOR)
    for x in (left, right):
        yield Segment(x, _TRACK_Y - 26, x, _TRACK_Y + 4, 3, 0, _LIMIT_COLOR)


@functools.lru_cache(maxsize=8)
def _draw_background(half_width: float) -> np.ndarray:
    frame = np.full((HEIGHT, WIDTH, 3), _BACKGROUND_COLOR, np.uint8)
    return _draw_segments(frame, _make_track(half_width))


def _make_force_arrow(x: float, fraction: float) -> Iterator[Segment]:
    y = _TRACK_Y + 20
    tip = x + 80 * fraction
    head = math.copysign(min(7, 80 * abs(fraction)), fraction)
    yield Segment(x, y, tip, y, 1.7, 0, _FORCE_COLOR)
    for side in (-1, 1):
        yield Segment(tip - head, y + 0.7 * side * head, tip, y, 1.7, 0, _FORCE_COLOR)


def _make_cart_and_poles(scene: Scene, state: FloatArray, force: float) -> Iterator[Segment]:
    scale = _compute_pixels_per_metre(scene)
    x, lengths = WIDTH / 2 + scale * state[0], [2 * scale * half for half in scene.half_lengths]

    def make_ray(
        angle: float, length: float, radius: float, color: tuple[int, int, int]
    ) -> Segment:
        tip = x + length * math.sin(angle), HINGE_Y - length * math.cos(angle)
        return Segment(x, HINGE_Y, *tip, radius, 0, color)

    if scene.marked_angle < math.pi:
        for side in (-1, 1):
            yield make_ray(side * scene.marked_angle, max(lengths) + 10, 0.8, _ANGLE_LIMIT_COLOR)
    body = _CART_HALF_WIDTH - 4
    yield Segment(x - body, HINGE_Y + 10, x + body, HINGE_Y + 10, 4, 10, _CART_COLOR)
    for wheel in (x - 15, x + 15):
        yield Segment(wheel, _TRACK_Y - 7.5, wheel, _TRACK_Y - 7.5, 6, 0, _CART_COLOR)
        yield Segment(wheel, _TRACK_Y - 7.5, wheel, _TRACK_Y - 7.5, 2.2, 0, _BACKGROUND_COLOR)
    if force:
        yield from _make_force_arrow(x, force / scene.force_limit)
    poles = zip(state[2::2], lengths, (3.5, 2.5), _POLE_COLORS, strict=False)
    for angle, length, radius, color in poles:
        yield make_ray(angle, length, radius, color)
    yield make_ray(0, 0, 2, _BACKGROUND_COLOR)


def draw_frame(scene: Scene, state: FloatArray, force: float) -> np.ndarray:
    frame = _draw_background(_compute_pixels_per_metre(scene) * scene.track_limit).copy()
    if not np.isfinite(state).all():
        return frame
    return _draw_segments(frame, _make_cart_and_poles(scene, state, force))


def draw_snapshot(task: Any, snapshot: FloatArray) -> np.ndarray:
    """`snapshot` is an env state followed by the last force."""
    return draw_frame(
        task.get_scene(snapshot[:-1]), snapshot[: len(task.state_names)], snapshot[-1]
    )
