"""This module runs searches in this process, on local workers, or on any executor."""

import contextlib
import dataclasses
import itertools
import pickle
from collections import Counter
from collections.abc import Generator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from typing import NamedTuple

from ..policies.architecture import Architecture
from ..rollout.scheduling import Job, run_jobs_batched
from ..search import blas
from ..search.agent_kinds import create_search
from ..search.checkpoints import GenerationRecord
from ..search.config import SearchConfig
from ..search.result import Result
from ..utils.validation import FloatArray
from . import executors
from .directory import StoredStudy

_RUNS_PER_CHUNK = 25
# A longer search would take too much memory and disk, and is run again for a larger budget.
_MAX_RECORDED_EVALUATIONS = 10**7
# Bounds the memory of the histories that are on their way to an executor.
_CONTINUED_RUNS_PER_SUBMISSION = 1000


class RunRequest(NamedTuple):
    study_index: int
    config: SearchConfig
    seed: int
    is_in_sweep: bool = False  # whether other studies of the call may have the same seed
    target: StoredStudy | None = None  # where the result is saved
    source: StoredStudy | None = None  # which has the search under a smaller budget
    earlier_seconds: float = 0.0

    def load_history(self) -> list[GenerationRecord]:
        return (
            self.source.load_history(self.seed) if self.source and self.config.is_replayable else []
        )


class _RunOutput(NamedTuple):
    request: RunRequest
    result: Result
    history: list[GenerationRecord]  # empty unless a larger budget would continue the search

    def save(self) -> None:
        if self.request.target:
            self.request.target.save_result(self.result, self.history)


# A result without the config's classes: unpickling one of `__main__` overwrites its methods.
type _DetachedResult = tuple[int, Result, Architecture | None, FloatArray, list[GenerationRecord]]


def _run_search(request: RunRequest, history: list[GenerationRecord] | None) -> Job[_RunOutput]:
    """Create the search only when the job starts, so that its time includes that."""
    config, recorded = request.config, list[GenerationRecord]()
    prefix = f"study-{request.study_index + 1}-" if request.is_in_sweep else ""
    search = create_search(config.copy_for_run(f"{prefix}seed-{request.seed}"), request.seed)
    search.history = request.load_history() if history is None else history
    if (
        request.target
        and config.is_replayable
        and config.max_evaluations <= _MAX_RECORDED_EVALUATIONS
    ):
        search.on_record = lambda index, record: recorded.append(record)
    result = yield from search.run_generations()
    if search.on_record and not config.is_final(result):
        return _RunOutput(request, result, search.history + recorded)
    return _RunOutput(request, result, [])


def _run_in_shared_lanes(
    requests: Sequence[RunRequest], history: list[GenerationRecord] | None = None
) -> Generator[_RunOutput]:
    with contextlib.ExitStack() as exit_stack:
        for agent in {request.config.agent.name for request in requests}:
            exit_stack.enter_context(blas.limit_threads(agent))
        for output, seconds in run_jobs_batched(_run_search(x, history) for x in requests):
            seconds += output.request.earlier_seconds
            yield output._replace(result=dataclasses.replace(output.result, seconds=seconds))


def _run_chunk(
    requests: Sequence[RunRequest], history: list[GenerationRecord] | None
) -> list[_DetachedResult]:
    """Run on a worker. A remote one gets a `history`, and does not use the directory."""
    detached = []
    for output in _run_in_shared_lanes(requests, history):
        request, result, records = output
        policy = result.policy
        if history is None:
            output.save()
            records = []
        network = None if policy.network == request.config.network else policy.network
        stripped = dataclasses.replace(result, policy=None)  # type: ignore[arg-type]
        detached.append((request.study_index, stripped, network, policy.weights, records))
    return detached


def _map_chunks(
    executor: Executor, chunks: Sequence[Sequence[RunRequest]], is_remote: bool
) -> Generator[_RunOutput]:
    requests = {(x.study_index, x.seed): x for chunk in chunks for x in chunk}
    calls = [(chunk, chunk[0].load_history() if is_remote else None) for chunk in chunks]
    # A local pool's shutdown ends pending calls, and raises if one of them was cancelled.
    for detached in executors.map_unordered(executor, _run_chunk, calls, cancel_pending=is_remote):
        for study_index, result, network, weights, history in detached:
            request = requests[study_index, result.seed]
            policy = (network or request.config.network).policy(weights, request.config.task)  # type: ignore[union-attr]
            yield _RunOutput(request, dataclasses.replace(result, policy=policy), history)


def _split_into_chunks(requests: Sequence[RunRequest], workers: int) -> list[Sequence[RunRequest]]:
    """Make large chunks, whose runs share lanes, then smaller ones, so that workers end together.

    Studies can differ in cost by orders of magnitude, so a large study is also spread by itself.
    """
    chunks, first, study_sizes = [], 0, Counter(request.study_index for request in requests)
    while first < len(requests):
        study_size = study_sizes[requests[first].study_index]
        remaining = min(len(requests) - first, max(study_size, 9 * workers))
        size = min(_RUNS_PER_CHUNK, 1 + remaining // (3 * workers))
        chunks.append(requests[first : first + size])
        study_sizes.subtract(request.study_index for request in chunks[-1])
        first += size
    return chunks


def run_requests(
    requests: Sequence[RunRequest], workers: int, executor: Executor | None
) -> Generator[tuple[int, Result]]:
    """Yield each result with its study's index, in any order, as soon as it is saved."""
    with contextlib.ExitStack() as exit_stack:
        is_saved_by_worker = executor is None and workers > 1 and bool(requests)
        if is_saved_by_worker or not isinstance(executor, ThreadPoolExecutor | None):
            for config in {request.study_index: request.config for request in requests}.values():
                pickle.dumps(config)  # An executor would wrap the error that names the value.
        if executor is not None:
            is_continuing = any(request.source for request in requests)
            size = _CONTINUED_RUNS_PER_SUBMISSION if is_continuing else max(len(requests), 1)
            groups = itertools.batched(([request] for request in requests), size, strict=False)
            outputs = (x for group in groups for x in _map_chunks(executor, group, is_remote=True))
        elif is_saved_by_worker:
            pool = exit_stack.enter_context(executors.create_process_pool(workers))
            outputs = _map_chunks(pool, _split_into_chunks(requests, workers), is_remote=False)
        else:
            outputs = _run_in_shared_lanes(requests)
        for output in exit_stack.enter_context(contextlib.closing(outputs)):
            if not is_saved_by_worker:
                output.save()
            yield output.request.study_index, output.result
