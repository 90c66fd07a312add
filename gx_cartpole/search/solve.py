import contextlib
import dataclasses
import time
from pathlib import Path
from typing import Any

from ..agents.registry import AgentLike
from ..evaluation.functions import MAX_WORKERS
from ..rollout.scheduling import run_job
from ..tasks.registry import EnvLike
from ..tasks.typed_keywords import Unpack
from ..utils import storage
from ..utils.isolation import defer_interrupts
from ..utils.progress import show_progress
from ..utils.validation import MAX_SEED, validate_integer
from . import blas
from .checkpoints import CheckpointLog
from .config import resolve_setup
from .locking import acquire_directory
from .loop import Callback, Search
from .result import PARTIAL_REASONS, Generation, Result
from .run_directory import Run, load_run, load_run_setup, save_run_setup, validate_same_search
from .typed_settings import SearchSettings
from .versions import get_versions


class _RunRecorder:
    """Connects a search to its locked output directory."""

    def __init__(self, search: Search, directory: Path) -> None:
        self._search, self._directory = search, directory
        self._setup = {**search.setup.serialize(), "seed": search.seed, "versions": get_versions()}
        self._generations: list[Generation] = []
        self._log = CheckpointLog(directory / "checkpoints", search.is_fitness_unchanged)
        self._saved: Run | None = None
        if saved_setup := load_run_setup(directory):
            validate_same_search(directory, saved_setup, self._setup)
            self._saved = load_run(directory) if (directory / "run.json").exists() else None
        else:
            save_run_setup(directory, self._setup)
        budget = search.setup.max_evaluations
        if self._saved and self._saved.result.evaluations > budget:
            raise ValueError(
                f"{directory} holds a run of {self._saved.result.evaluations:,} evaluations, "
                f"which max_evaluations={budget:,} would shorten; choose another"
            )

    def find_finished_run(self) -> Run | None:
        """The saved run, if it is what the search would give."""
        saved, setup = self._saved, self._search.setup
        if (
            saved
            and saved.setup
            and setup.can_reuse_result(saved.result, saved.setup["max_evaluations"])
        ):
            return saved
        return None

    def resume_search(self) -> None:
        self._search.history = self._log.load()
        self._search.on_outcome = self._log.append
        self._search.callbacks.append(self._generations.append)

    @property
    def _has_progress(self) -> bool:
        return len(self._generations) > (self._saved.result.generations if self._saved else 0)

    def save_result(self, result: Result) -> Result:
        """Returns it with the time of earlier calls added."""
        result = dataclasses.replace(result, seconds=result.seconds + self._log.earlier_seconds)
        if result.reason in PARTIAL_REASONS or result.evaluations == self._setup["max_evaluations"]:
            self._log.flush()
        if result.reason not in PARTIAL_REASONS or self._has_progress:
            Run(result, self._generations, self._setup).save(self._directory)
        if self._search.setup.can_reuse_result(
            result, self._search.setup.max_evaluations, larger=True
        ):
            self._log.delete()
        return result

    def save_partial_run(self, reason: str, seconds: float) -> None:
        if self._has_progress:
            # The search may have stopped between counting a generation and reporting it.
            last = self._generations[-1]
            counts: dict[str, Any] = {"generations": last.number, "evaluations": last.evaluations}
            self._log.flush()
            result = self._search.make_result(reason)
            self.save_result(dataclasses.replace(result, **counts, reason=reason, seconds=seconds))


def solve(
    env: EnvLike,
    agent: AgentLike = "cmaes",
    *,
    seed: int = 0,
    max_evaluations: int | None = None,
    workers: int = 1,
    out: storage.PathLike | None = None,
    callback: Callback | None = None,
    progress: bool = True,
    **settings: Unpack[SearchSettings],
) -> Result:
    """Search for a policy until one meets the task's criterion, or the budget is spent.

    `agent` is a registered name, a class with the `Optimizer` protocol, or a function
    `run(objective, seed)` that calls an `Objective`. `settings` are
    `network`, the agent's own settings, the env's keywords, `rollouts` for random episodes, and
    for swing-up `protocol`. The result is true if it is `solved`.

    The settings `reward_function` and `fitness_function` replace the fitness, on training episodes
    of `max_steps`. `stop_on_success=False` spends the whole budget. `backend="jax"` computes the
    fitness there; success is always tested on the compiled kernels.

    With `out`, the run is checkpointed and saved in that directory. The same call, also with a
    larger budget, continues it. `callback` gets each `Generation` from the first, and stops the
    search by returning True.
    """
    setup = resolve_setup(env, agent, max_evaluations, settings)
    seed = validate_integer("seed", seed, 0, MAX_SEED)
    workers = validate_integer("workers", workers, 1, MAX_WORKERS)
    if callback is not None and not callable(callback):
        raise ValueError(f"callback must be a function of a generation, not {callback!r}")
    start_time, recorder = time.perf_counter(), None
    search = Search(setup, seed, workers)
    with contextlib.ExitStack() as exit_stack:
        if out is not None:
            directory = storage.expand_path(out).resolve()
            exit_stack.enter_context(acquire_directory(directory))
            recorder = _RunRecorder(search, directory)
            if finished := recorder.find_finished_run():
                for generation in finished.generations if callback else ():
                    callback(generation)  # type: ignore[misc]
                return finished.result
            recorder.resume_search()
        search.callbacks += [callback] if callback else []
        bar = show_progress(setup.agent.name, setup.max_evaluations, "evaluations", progress)
        search.on_progress = exit_stack.enter_context(bar)
        exit_stack.enter_context(blas.limit_threads(setup.agent.name))
        try:
            result = run_job(search.run_generations(), workers)
        except BaseException as error:
            if recorder:
                reason = "error" if isinstance(error, Exception) else "interrupted"
                with defer_interrupts():
                    recorder.save_partial_run(reason, time.perf_counter() - start_time)
            raise
        result = dataclasses.replace(result, seconds=time.perf_counter() - start_time)
        if recorder:
            with defer_interrupts():
                result = recorder.save_result(result)
    return result
