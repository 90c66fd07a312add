"""The text on how an episode ended. The task alone decides on termination and success."""

from collections.abc import Sequence

import numpy as np

from ...evaluation.episodes import EpisodeOutcomes, EpisodeRecorder, get_successes
from ...evaluation.registry import create_evaluator
from ..quantities import Column


def _format_excess(value: float, limit: float, unit: str) -> str:
    """Use enough digits for the value to differ from the limit."""
    digits = next((n for n in range(3, 17) if f"{abs(value):.{n}g}" != f"{limit:.{n}g}"), 17)
    return f"{value:.{digits}g}{unit}, beyond ±{limit:.{digits}g}{unit}".replace("-", "−")


def _describe_termination(
    recorder: EpisodeRecorder, columns: Sequence[Column]
) -> tuple[str, int | None]:
    """Return the cause, and the index of the state entry that is beyond its limit."""
    state = recorder.env_state[: len(recorder.task.state_names)]
    if not np.isfinite(state).all():
        return "the state is not finite", None
    pairs = enumerate(zip(state, columns, strict=False))
    entries = [i for i, (value, x) in pairs if x.limit is not None and abs(value) > x.limit]
    if entries:
        # The first kind of quantity decides, since a later one's limit may only be marked.
        similar = (i for i in entries if columns[i].axis_label == columns[entries[0]].axis_label)
        column = columns[entry := max(similar, key=lambda i: abs(state[i]))]
        unit = column.unit if column.unit.startswith("°") else f" {column.unit}".rstrip()
        excess = _format_excess(
            state[entry] * column.scale, (column.limit or 0) * column.scale, unit
        )
        return f"{column.violation} ({column.name} = {excess})", entry
    return f"{recorder.task.spec.task_class.__name__}.step_state terminates the episode", None


def describe_outcome(recorder: EpisodeRecorder, columns: Sequence[Column]) -> dict[str, object]:
    """Describe the episode of a recorder that has been iterated to its end."""
    task, step, entry = recorder.task, f"{recorder.step_count:,}", None
    outcomes = EpisodeOutcomes.from_rows([recorder.outcome])
    if not recorder.terminated and recorder.step_count < task.max_steps:
        kind, text = "unfinished", f"Still running at step {step}, where the simulation stops"
    elif get_successes(task, outcomes)[0]:
        kind = "success"
        text = f"Succeeds at step {step}" if recorder.terminated else f"Succeeds for {step} steps"
    else:
        cause = create_evaluator(task, 0).describe_failure(recorder.env_state)
        if recorder.terminated:
            cause, entry = _describe_termination(recorder, columns)
        kind, text = "failure", f"Fails at step {step}: {cause}"
    if recorder.episode_return != recorder.survived_steps:
        text += f". Return {recorder.episode_return:,.6g}"
    return {"kind": kind, "text": f"{text}.", "entry": entry}
