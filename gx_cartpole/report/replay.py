"""One episode of a policy as a GIF, a plot, a page or a live window."""

import importlib
import sys
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from ..envs.drawing import draw_frame
from ..envs.interface import FRAMES_PER_SECOND
from ..envs.window import Window
from ..evaluation.episodes import AnyPolicy, adopt_policy_scale, validate_policy
from ..evaluation.trajectories import Replay, record_replay
from ..tasks.cart_pole import CartPoleTask
from ..tasks.compiled import CompiledTask
from ..tasks.registry import EnvLike, format_task_label, resolve_task
from ..utils import storage
from ..utils.validation import MAX_SEED, validate_choice, validate_integer
from .page.document import format_inline_frame
from .page.episode import DEFAULT_STEPS
from .page.run import format_policy_page
lazy from . import plots  # matplotlib loads slowly

# Pillow holds all frames of a GIF in memory.
MAX_GIF_STEPS = 10_000
# Some viewers slow down GIFs of more than 25 frames a second.
_STEPS_PER_GIF_FRAME = 2


def _draw_step(episode: Replay, step: int) -> np.ndarray:
    assert episode.scene
    return draw_frame(episode.scene, episode.states[step], episode.forces[step])


def _write_gif(task: CompiledTask, episode: Replay, path: Path) -> None:
    steps = range(len(episode.states))[::-_STEPS_PER_GIF_FRAME][::-1]
    sample = Image.fromarray(_draw_step(episode, 1))
    palette = sample.quantize(64, Image.Quantize.MAXCOVERAGE)
    frames = (
        Image.fromarray(_draw_step(episode, x)).quantize(palette=palette, dither=Image.Dither.NONE)
        for x in steps
    )
    milliseconds = 1000 * _STEPS_PER_GIF_FRAME // FRAMES_PER_SECOND
    with storage.atomic_write(path) as temporary_path:
        next(frames).save(
            temporary_path, save_all=True, append_images=frames, duration=milliseconds, loop=0
        )


def _write_plot(task: CompiledTask, episode: Replay, path: Path) -> None:
    plots.save(plots.plot_episode(task, episode), path)


def _show_in_window(task: CompiledTask, episode: Replay) -> None:
    window = Window(format_task_label(task))
    try:
        for step in range(len(episode.states)):
            window.show(_draw_step(episode, step))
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
    **keywords: Any,
) -> None:
    """Run the episode of `env.reset(seed=seed)` for up to `steps` steps.

    `out` ending in .gif gets an animation; .png, .svg or .pdf a plot of the states and the force.
    .html gets an interactive page, on which a `Policy` runs to the episode's end, and the first and
    the last `steps` steps are kept. Without `out`, a notebook displays that page inline; elsewhere
    a window shows the episode live.
    """
    task = adopt_policy_scale(resolve_task(env).replace_keywords(**keywords), policy)
    validate_policy(task, policy)
    suffix = out and validate_choice("file type", Path(out).suffix.lower(), [*_WRITERS, ".html"])
    if out and suffix == ".html":
        storage.write_text(out, format_policy_page(task, policy, steps, seed))
        return
    if not out and _is_in_notebook():
        _display_inline(task, format_policy_page(task, policy, steps, seed))
        return
    if not isinstance(task, CartPoleTask) and suffix in (None, ".gif"):
        raise ValueError(
            f"{task.id} is not a cart-pole task, so it has no animation; "
            "write an .html page, or a .png, .svg or .pdf plot"
        )
    steps = validate_integer("steps", steps, 1, MAX_GIF_STEPS if suffix == ".gif" else 10**6)
    seed = validate_integer("seed", seed, 0, MAX_SEED)
    episode = record_replay(task, policy, steps, seed)
    if out:
        _WRITERS[str(suffix)](task, episode, Path(out))
    else:
        _show_in_window(task, episode)
