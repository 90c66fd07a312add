"""How an episode ended, in words. The task alone decides on termination and success."""

import math

import numpy as np

from ...evaluation.episodes import EpisodeOutcomes, EpisodeRecorder, get_successes
from ...tasks.cart_pole import Scene
from ...tasks.swing_up import SwingUp, unpack_state
from ...utils.validation import FloatArray
from .names import list_state_quantities


def _format_excess(value: float, limit: float, unit: str) -> str:
    """With enough digits for the value to differ from the limit."""
    digits = next((n for n in range(3, 17) if f"{abs(value):.{n}g}" != f"{limit:.{n}g}"), 17)
    return f"{value:.{digits}g}{unit}, beyond ±{limit:.{digits}g}{unit}".replace("-", "−")


def _describe_termination(recorder: EpisodeRecorder, scene: Scene | None) -> tuple[str, int | None]:
    """The cause, and the index of the state entry that is beyond a limit of the scene."""
    state: FloatArray = recorder.env_state[: len(recorder.task.state_names)]
    if not np.isfinite(state).all():
        return "the state is not finite", None
    if scene:
        # The track is first, since a marked angle is not a limit on every task.
        if abs(state[0]) > scene.track_limit:
            excess = _format_excess(state[0], scene.track_limit, " m")
            return f"the cart leaves the track (x = {excess})", 0
        angles = state[2::2][: len(scene.half_lengths)]
        if abs(angle := angles[pole := int(abs(angles).argmax())]) > scene.marked_angle:
            subject, entry = f"pole {pole + 1}" if len(angles) > 1 else "the pole", 2 + 2 * pole
            name = list_state_quantities(recorder.task)[entry].name
            excess = _format_excess(math.degrees(angle), math.degrees(scene.marked_angle), "°")
            return f"{subject} falls ({name} = {excess})", entry
    return f"{type(recorder.task).__name__}.step_state terminates the episode", None


def describe_outcome(recorder: EpisodeRecorder, scene: Scene | None) -> dict[str, object]:
    """Of a recorder that has been iterated to its end."""
    task, step, entry = recorder.task, f"{recorder.step_count:,}", None
    values = recorder.env_state, recorder.episode_return, recorder.survived_steps
    outcomes = EpisodeOutcomes(*(np.array([x]) for x in (*values, recorder.terminated)))
    if not recorder.terminated and recorder.step_count < task.max_steps:
        kind, text = "unfinished", f"Still running at step {step}, where the simulation stops"
    elif get_successes(task, outcomes)[0]:
        kind = "success"
        text = f"Succeeds at step {step}" if recorder.terminated else f"Succeeds for {step} steps"
    else:
        cause = "the episode ends without meeting the task's success criterion"
        if recorder.terminated:
            cause, entry = _describe_termination(recorder, scene)
        elif isinstance(task, SwingUp):
            count = unpack_state(recorder.env_state).upright_steps
            cause = f"too few upright steps in the last quarter ({count:.0f})"
        kind, text = "failure", f"Fails at step {step}: {cause}"
    if recorder.episode_return != recorder.survived_steps:
        text += f". Return {recorder.episode_return:,.6g}"
    return {"kind": kind, "text": f"{text}.", "entry": entry}
