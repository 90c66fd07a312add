"""Anti-aliased frames, drawn without a display or a graphics library."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from PIL import ImageColor

from ..compiler.jit import kernel, make_input_type, make_output_type
from ..tasks.compiled import CompiledTask
from ..tasks.scenes import get_geometry, project_scene
from ..tasks.shapes import BACKGROUND_COLOR, FRAME_HEIGHT, FRAME_WIDTH
from ..utils.validation import FloatArray

get_rgb = functools.cache(lambda color: ImageColor.getrgb(color)[:3])
_BLANK_FRAME = np.tile(
    np.array(get_rgb(BACKGROUND_COLOR), np.uint8), (FRAME_HEIGHT, FRAME_WIDTH, 1)
)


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
            left, right = max(min(x0, x1) - margin, 0.0), min(max(x0, x1) + margin, FRAME_WIDTH)
            top, bottom = max(min(y0, y1) - margin, 0.0), min(max(y0, y1) + margin, FRAME_HEIGHT)
            for y in range(int(top), int(bottom)):
                for x in range(int(left), int(right)):
                    dx, dy = x + 0.5 - (x0 + x1) / 2, y + 0.5 - (y0 + y1) / 2
                    normal_distance = abs(dy * cos - dx * sin) - half_thickness
                    if normal_distance > radius + 0.5:
                        continue
                    axial_distance = abs(dx * cos + dy * sin) - length / 2
                    # The distance is negative inside a rectangle, which is then fully covered.
                    distance = max(axial_distance, normal_distance)
                    if min(axial_distance, normal_distance) > 0:
                        distance = math.sqrt(axial_distance**2 + normal_distance**2)
                    coverage = min(radius + 0.5 - distance, 1.0)
                    for channel in range(3 if coverage > 0 else 0):
                        previous = frame[y, x, channel]
                        change = (segments[segment, 6 + channel] - previous) * coverage
                        frame[y, x, channel] = previous + change + 0.5

    return rasterize


def draw_frame(task: CompiledTask, env_state: FloatArray, force: float | None) -> np.ndarray:
    return draw_state(
        task.bind_episodes(env_state), env_state[: task.task_state_size].tolist(), force
    )


@np.errstate(all="ignore")
def draw_state(definition: Any, state: list[float], force: float | None) -> np.ndarray:
    """Return the RGB frame of a state. With a `force` of None, omit its arrow."""
    shapes = project_scene(definition, definition.get_scene(state), force)
    rows = np.array([(*get_geometry(x), *get_rgb(x.color)) for x in shapes], float).reshape(-1, 9)
    frame = _BLANK_FRAME.copy()
    _compile_rasterizer()(frame, rows[np.isfinite(rows).all(1)].clip(-1e6, 1e6))
    return frame
