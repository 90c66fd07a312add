"""`solve` runs one search, and can checkpoint it in a directory."""

import contextlib
import dataclasses
import time
from pathlib import Path

from ..agents.registry import AgentLike
from ..rollout.scheduling import run_job
from ..rollout.threads import validate_workers
from ..tasks.registry import EnvLike
from ..tasks.typed_keywords import Unpack
from ..utils import storage
from ..utils.isolation import defer_interrupts
from ..utils.progress import show_progress
from ..utils.validation import MAX_SEED, validate_integer
from . import blas
from .agent_kinds import create_search
from .checkpoints import CheckpointLog
from .config import ConfigDocument
from .locking import acquire_directory
from .loop import Callback, Search
from .result import PARTIAL_REASONS, Generation, Result
from .run_directory import (
    Run,
    load_run,
    load_run_config,
    save_run,
    save_run_config,
    validate_same_search,
)
from .settings import SearchSettings, resolve_config
from .user_code import get_digests, resolve_code_version
from .versions import get_versions


class _RunRecorder:
    """A recorder connects a search to its locked output directory."""

    def __init__(self, search: Search, directory: Path) -> None:
        self._search, self._directory = search, directory
        self._document: ConfigDocument = {
            **search.config.serialize(),
            "seed": search.seed,
            "versions": get_versions(),
        }
        self._generations: list[Generation] = []
        self._log = CheckpointLog(directory / "checkpoints")
        self._saved: Run | None = None
        if saved_document := load_run_config(directory):
            validate_same_search(directory, saved_document, self._document)
            self._saved = load_run(directory) if (directory / "run.json").exists() else None
            if (digests := get_digests(self._document)) != get_digests(saved_document):
                save_run_config(directory, saved_document | digests)  # type: ignore[arg-type]
        else:
            save_run_config(directory, self._document)
        budget = search.config.max_evaluations
        if self._saved and self._saved.result.evaluations > budget:
            raise ValueError(
                f"{directory} holds a run of {self._saved.result.evaluations:,} evaluations, "
                f"which max_evaluations={budget:,} would shorten; choose another"
            )

    def find_finished_run(self) -> Run | None:
        """Return the saved run if the search would reproduce it."""
        run, config = self._saved, self._search.config
        if run and run.setup and config.can_reuse_result(run.result, run.setup["max_evaluations"]):
            return run
        return None

    def resume_search(self) -> None:
        if self._search.config.is_replayable:
            self._search.history = self._log.load()
            self._search.on_record = self._log.append
        self._search.callbacks.append(self._generations.append)

    @property
    def _has_progress(self) -> bool:
        return len(self._generations) > (self._saved.result.generations if self._saved else 0)

    def save_result(self, result: Result) -> Result:
        """Save `result`, and return it with the time of earlier calls added."""
        result = dataclasses.replace(result, seconds=result.seconds + self._log.earlier_seconds)
        config, is_partial = self._search.config, result.reason in PARTIAL_REASONS
        if is_partial or result.evaluations == config.max_evaluations:
            self._log.flush()
        if not is_partial or self._has_progress:
            save_run(self._directory, result, self._generations, self._document)
        if config.is_final(result):
            self._log.delete()
        return result

    def save_partial_run(self, reason: str, seconds: float) -> None:
        if self._has_progress:
            # The search may have stopped between counting a generation and reporting it.
            last = self._generations[-1]
            self._log.flush()
            result = self._search.make_result(reason)
            self.save_result(
                dataclasses.replace(
                    result,
                    generations=last.number,
                    evaluations=last.evaluations,
                    reason=reason,
                    seconds=seconds,
                )
            )


def solve(
    env: EnvLike,
    agent: AgentLike = "cmaes",
    *,
    seed: int = 0,
    max_evaluations: int | None = None,
    workers: int | None = None,
    out: storage.PathLike | None = None,
    code_version: str | int | None = None,
    callback: Callback | None = None,
    progress: bool = True,
    **settings: Unpack[SearchSettings],
) -> Result:
    """Search for a policy until one meets the task's criterion, or the budget is spent.

    Args:
        env: An env id, or an env of this package.
        agent: A registered name, a class with the `Optimizer` protocol, or a function
            `run(objective, seed)` that calls an `Objective`.
        seed: The seed of the agent and of the training episodes.
        max_evaluations: The budget, in evaluated candidates. The default depends on the task.
        workers: The threads for episodes, by default all cores. They do not affect the result.
        out: A directory in which to checkpoint and save the run. The same call, also with a larger
            budget, continues it.
        code_version: The version of your own optimizer or `fitness_function`. Only an equal one
            continues a run in `out`. The default is a new version for each call.
        callback: A function that gets each `Generation` from the first, and stops the search by
            returning True.
        progress: Whether to show a progress bar on a terminal.
        **settings: The env's keywords, the agent's own settings, and the following. `network` is
            the network whose weights are searched, or a `Controller` to tune from its fields.
            `rollouts` is the number of random episodes per evaluation, and `protocol` selects
            those of swing-up. `reward_function` and `fitness_function` replace the fitness.
            `max_steps` is the length of a training episode, by default the env's time limit.
            `max_simulated_steps` is a second budget, and the first one spent ends the search.
            `stop_on_success=False` spends the whole budget. `backend="jax"` computes the fitness
            in JAX; success is always tested on the compiled kernels.

    Returns:
        The policy and the cost of the search. The result is true if it is `solved`.

    Raises:
        ValueError: An argument or a setting is unknown or invalid, or `out` holds other files or
            a different search.
        OSError: `out` cannot be written, or another search is using it.
    """
    config = resolve_config(env, agent, max_evaluations, settings)
    (version,) = resolve_code_version(code_version, [config], is_stored=out is not None)
    config = dataclasses.replace(config, code_version=version)
    seed = validate_integer("seed", seed, 0, MAX_SEED)
    workers = validate_workers(workers)
    if callback is not None and not callable(callback):
        raise ValueError(f"callback must be a function of a generation, not {callback!r}")
    start_time, recorder = time.perf_counter(), None
    search = create_search(config, seed, workers)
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
        step_budget = config.objective.max_simulated_steps
        budget = (step_budget, "steps") if step_budget else (config.max_evaluations, "evaluations")
        report = exit_stack.enter_context(show_progress(config.agent.name, *budget, progress))
        search.on_progress = lambda count: report(search.steps if step_budget else count)
        exit_stack.enter_context(blas.limit_threads(config.agent.name))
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
