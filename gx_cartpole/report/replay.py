"""One episode of a policy as a GIF, a plot, a page or a live window."""

import importlib
import math
import sys
from pathlib import Path

import numpy as np
from PIL import Image

from ..envs.drawing import draw_frame
from ..envs.window import Window
from ..evaluation.episodes import AnyPolicy, adopt_policy_scale, validate_policy
from ..evaluation.trajectories import Replay, record_replay
from ..tasks.compiled import CompiledTask
from ..tasks.registry import EnvLike, format_task_label, resolve_task
from ..tasks.typed_keywords import EnvKeywords, Unpack
from ..utils import storage
from ..utils.validation import MAX_SEED, validate_choice, validate_integer
from .page.document import format_inline_frame
from .page.episode import DEFAULT_STEPS
from .page.run import format_policy_page
lazy from . import plots  # matplotlib loads slowly

# Pillow holds all frames of a GIF in memory.
MAX_GIF_STEPS = 10_000
# Some viewers slow down GIFs with shorter frames.
_MIN_GIF_FRAME_SECONDS = 0.04
_PALETTE_FRAMES = 8


def _draw_step(task: CompiledTask, episode: Replay, step: int) -> np.ndarray:
    state = episode.states[step]
    env_state = np.concatenate([state, episode.first_env_state[len(state) :]])
    return draw_frame(task, env_state, episode.forces[step])


def _write_gif(task: CompiledTask, episode: Replay, path: Path) -> None:
    stride = math.ceil(_MIN_GIF_FRAME_SECONDS / task.step_seconds)
    steps = range(len(episode.states))[::-stride][::-1]
    # A shape can be hidden at any one step, as the arrow is without a force.
    samples = [_draw_step(task, episode, x) for x in steps[:: -(-len(steps) // _PALETTE_FRAMES)]]
    palette = Image.fromarray(np.vstack(samples)).quantize(64, Image.Quantize.MAXCOVERAGE)
    frames = (
        Image.fromarray(_draw_step(task, episode, x)).quantize(
            palette=palette, dither=Image.Dither.NONE
        )
        for x in steps
    )
    milliseconds = round(1000 * stride * task.step_seconds)
    with storage.atomic_write(path) as temporary_path:
        next(frames).save(
            temporary_path, save_all=True, append_images=frames, duration=milliseconds, loop=0
        )


def _write_plot(task: CompiledTask, episode: Replay, path: Path) -> None:
    plots.save(plots.plot_episode(task, episode), path)


def _show_in_window(task: CompiledTask, episode: Replay) -> None:
    window = Window(format_task_label(task), task.step_seconds)
    try:
        for step in range(len(episode.states)):
            window.show(_draw_step(task, episode, step))
            if window.is_closed_by_user:
                break
    finally:
        window.close()


def _is_in_notebook() -> bool:
    """IPython in a terminal has no kernel, and cannot display HTML."""
    ipython = sys.modules.get("IPython")
    return ipython is not None and hasattr(ipython.get_ipython(), "kernel")


def _display_inline(task: CompiledTask, page: str) -> None:
    text = f"<Replay of {format_task_label(task)}>"
    bundle = {"text/html": format_inline_frame(page), "text/plain": text}
    importlib.import_module("IPython.display").display(bundle, raw=True)


_WRITERS = {".gif": _write_gif, ".png": _write_plot, ".svg": _write_plot, ".pdf": _write_plot}


def replay(
    env: EnvLike,
    policy: AnyPolicy,
    out: storage.PathLike | None = None,
    *,
    steps: int = DEFAULT_STEPS,
    seed: int = 0,
    **keywords: Unpack[EnvKeywords],
) -> None:
    """Show one episode of a policy.

    Args:
        env: An env id or an env.
        policy: A policy, or any callable from an observation to an action.
        out: The file to write. ".gif" gets an animation, ".html" an interactive page, and ".png",
            ".svg" or ".pdf" a plot of the states and the force. Without a file, a notebook displays
            the page inline, and elsewhere a window shows the episode live.
        steps: The most steps to show. On a page, a `Policy` runs to the episode's end, and this
            many of the first and of the last steps are kept.
        seed: The episode's reset seed.
        **keywords: The env's keywords.

    Raises:
        ValueError: If an argument is invalid, or an animation is asked of a task without a scene.
    """
    for name in keywords.keys() & {"seeds", "max_steps"}:
        raise ValueError(f"replay shows one episode, so it takes seed and steps, not {name}")
    task = adopt_policy_scale(resolve_task(env, keywords), policy)
    validate_policy(task, policy)
    suffix = out and validate_choice("file type", Path(out).suffix.lower(), [*_WRITERS, ".html"])
    if out and suffix == ".html":
        storage.write_text(out, format_policy_page(task, policy, steps, seed))
        return
    if not out and _is_in_notebook():
        _display_inline(task, format_policy_page(task, policy, steps, seed))
        return
    if not task.has_scene and suffix in (None, ".gif"):
        raise ValueError(
            f"{task.id} has no get_scene, so it has no animation; "
            "write an .html page, or a .png, .svg or .pdf plot"
        )
    steps = validate_integer("steps", steps, 1, MAX_GIF_STEPS if suffix == ".gif" else 10**6)
    seed = validate_integer("seed", seed, 0, MAX_SEED)
    episode = record_replay(task, policy, steps, seed)
    if out:
        _WRITERS[str(suffix)](task, episode, Path(out))
    else:
        _show_in_window(task, episode)
