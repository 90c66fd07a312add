"""A task's scene in the pixels of a frame, which is the form that all renderers draw."""

import operator
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ..compiler.tracing import Trace, list_dependencies, trace_function
from ..math import Number, Numbers, clip, where
from .base import Task
from .dynamics import explain_tracing_errors
from .shapes import FRAME_HEIGHT, FRAME_WIDTH, Scene, Shape

# These are in pixels. The length is that for the force of the action 1.
_ARROW_LENGTH, _ARROW_HEAD, _ARROW_RADIUS = 80, 7, 1.7
get_geometry = operator.itemgetter(slice(6))  # the numeric fields of a `Shape`


class TracedScene(NamedTuple):
    """A scene as a function of the named state entries and the force."""

    # Its results are the view's width and the x of its centre, then each shape's geometry.
    trace: Trace
    shapes: list[Shape]  # for their other fields


def _expand_arrow(arrow: Shape, fraction: Number) -> Iterator[Shape]:
    x, y = arrow.x0, arrow.y0
    tip = x + _ARROW_LENGTH * fraction
    head = clip(_ARROW_LENGTH * fraction, -_ARROW_HEAD, _ARROW_HEAD)
    radius = where(fraction == 0, np.nan, _ARROW_RADIUS)  # NaN hides a shape.
    for start in ((x, y), (tip - head, y - 0.7 * head), (tip - head, y + 0.7 * head)):
        yield Shape(*start, tip, y, radius, 0.0, arrow.color, is_force_arrow=True)


def project_scene(task: Task, scene: Scene, force: Number | None) -> Iterator[Shape]:
    """Yield the shapes in pixels, with y pointing down. With a `force` of None, omit its arrow."""
    scale, (centre_x, centre_y) = FRAME_WIDTH / scene.width, scene.centre
    left, top = FRAME_WIDTH / 2 - scale * centre_x, FRAME_HEIGHT / 2 + scale * centre_y
    for x0, y0, x1, y1, radius, thickness, color, entry, is_force_arrow in scene.shapes:
        ends = left + scale * x0, top - scale * y0, left + scale * x1, top - scale * y1
        shape = Shape(*ends, scale * radius, scale * thickness, color, entry)
        if not is_force_arrow:
            yield shape
        elif force is not None:
            yield from _expand_arrow(shape, force / (abs(float(task.get_force(1.0))) or 1.0))


def trace_scene(definition: Task, first_state: Numbers) -> TracedScene:
    """Trace the scene of the episode that starts in `first_state`."""
    named_size, shapes = len(definition.state_names), list[Shape]()

    def list_numbers(*inputs: Number) -> list[Number]:
        scene = definition.get_scene([*inputs[:-1], *first_state[named_size:]])
        if not isinstance(scene, Scene):
            raise TypeError(f"get_scene must return a gx.shapes.Scene, not {scene!r}")
        shapes.extend(project_scene(definition, scene, inputs[-1]))
        return [scene.width, scene.centre[0], *(x for shape in shapes for x in get_geometry(shape))]

    with explain_tracing_errors():
        return TracedScene(trace_function(list_numbers, named_size + 1, has_list=True), shapes)


@np.errstate(all="ignore")
def validate_scene(definition: Task) -> None:
    """Replays record only the named entries, so a scene may read no other entry that changes."""
    named_size = len(definition.state_names)
    first_state = definition.sample_initial_state(np.uint64(0))
    trace_scene(definition, [float(x) for x in first_state])
    changing_indices: list[int] = []

    def list_scene_numbers(action: Number, *state: Number) -> list[Number]:
        next_state = definition.step_state(list(state), action)[0]
        indices = range(named_size, len(state))
        changing_indices.extend(i + 1 for i in indices if next_state[i] is not state[i])
        scene: Any = definition.get_scene(list(state))
        return [x for shape in project_scene(definition, scene, None) for x in get_geometry(shape)]

    trace = trace_function(list_scene_numbers, 1 + len(first_state), True, is_task=True)
    if frozenset().union(*list_dependencies(trace)).intersection(changing_indices):
        raise ValueError(
            f"{type(definition).__name__}.get_scene reads a state entry that changes and is not in "
            "state_names; name that entry too"
        )
