"""Runs searches in this process, on local workers, or on any executor."""

import contextlib
import dataclasses
import itertools
from collections import Counter
from collections.abc import Generator, Sequence
from concurrent.futures import Executor
from typing import NamedTuple

from ..policies.base import Network, Policy
from ..rollout.scheduling import Job, run_jobs_batched
from ..search import blas
from ..search.checkpoints import Outcome
from ..search.config import Setup
from ..search.loop import Search
from ..search.result import Result
from ..utils.validation import FloatArray
from . import executors
from .directory import StoredRow

_RUNS_PER_CHUNK = 25
# A longer search would take too much memory and disk, and is run again for a larger budget.
_MAX_RECORDED_EVALUATIONS = 10**7
# Bounds the memory of the histories that are on their way to an executor.
_CONTINUED_RUNS_PER_SUBMISSION = 1000


class RunRequest(NamedTuple):
    row_index: int
    setup: Setup
    seed: int
    name_prefix: str = ""  # distinguishes the runs of a sweep that have one seed
    target: StoredRow | None = None  # where the result is saved
    source: StoredRow | None = None  # which has the search under a smaller budget
    earlier_seconds: float = 0.0

    def load_history(self) -> list[Outcome]:
        return self.source.load_history(self.seed) if self.source else []


class _RunOutput(NamedTuple):
    request: RunRequest
    result: Result
    history: list[Outcome]  # empty unless a larger budget would continue the search

    def save(self) -> None:
        if self.request.target:
            self.request.target.save_result(self.result, self.history)


# A result without the setup's classes: unpickling one of `__main__` overwrites its methods.
type _DetachedResult = tuple[int, Result, Network | None, FloatArray, list[Outcome]]


def _run_search(request: RunRequest, history: list[Outcome] | None) -> Job[_RunOutput]:
    """A job that creates its search only when it starts, so that its time includes that."""
    setup, recorded = request.setup, list[Outcome]()
    search = Search(setup.copy_for_run(f"{request.name_prefix}seed-{request.seed}"), request.seed)
    search.history = request.load_history() if history is None else history
    if request.target and setup.max_evaluations <= _MAX_RECORDED_EVALUATIONS:
        search.on_outcome = lambda index, outcome: recorded.append(outcome)
    result = yield from search.run_generations()
    is_final = setup.can_reuse_result(result, setup.max_evaluations, larger=True)
    is_continuable = search.on_outcome and not is_final and search.is_fitness_unchanged()
    outcomes = search.history + recorded if is_continuable else []
    return _RunOutput(request, result, outcomes)


def _run_in_shared_lanes(
    requests: Sequence[RunRequest], history: list[Outcome] | None = None
) -> Generator[_RunOutput]:
    with contextlib.ExitStack() as exit_stack:
        for agent in {request.setup.agent.name for request in requests}:
            exit_stack.enter_context(blas.limit_threads(agent))
        for output, seconds in run_jobs_batched(_run_search(x, history) for x in requests):
            seconds += output.request.earlier_seconds
            yield output._replace(result=dataclasses.replace(output.result, seconds=seconds))


def _run_chunk(
    requests: Sequence[RunRequest], history: list[Outcome] | None
) -> list[_DetachedResult]:
    """On a worker. Given a `history`, it is remote, and neither reads nor writes the directory."""
    detached = []
    for output in _run_in_shared_lanes(requests, history):
        (request, result, outcomes), policy = output, output.result.policy
        if history is None:
            output.save()
            outcomes = []
        network = None if policy.network == request.setup.network else policy.network
        stripped = dataclasses.replace(result, policy=None)  # type: ignore[arg-type]
        detached.append((request.row_index, stripped, network, policy.weights, outcomes))
    return detached


def _map_chunks(
    executor: Executor, chunks: Sequence[Sequence[RunRequest]], is_remote: bool
) -> Generator[_RunOutput]:
    requests = {(x.row_index, x.seed): x for chunk in chunks for x in chunk}
    calls = [(chunk, chunk[0].load_history() if is_remote else None) for chunk in chunks]
    # A local pool's shutdown ends pending calls, and raises if one of them was cancelled.
    for detached in executors.map_unordered(executor, _run_chunk, calls, cancel_pending=is_remote):
        for row_index, result, network, weights, history in detached:
            request = requests[row_index, result.seed]
            policy = Policy(network or request.setup.network, weights, request.setup.task)  # type: ignore[arg-type]
            yield _RunOutput(request, dataclasses.replace(result, policy=policy), history)


def _split_into_chunks(requests: Sequence[RunRequest], workers: int) -> list[Sequence[RunRequest]]:
    """Large chunks, whose runs share lanes, then smaller ones, so that workers end together.

    Rows can differ in cost by orders of magnitude, so a large row is also spread by itself.
    """
    chunks, first, row_sizes = [], 0, Counter(request.row_index for request in requests)
    while first < len(requests):
        row_size = row_sizes[requests[first].row_index]
        remaining = min(len(requests) - first, max(row_size, 9 * workers))
        size = min(_RUNS_PER_CHUNK, 1 + remaining // (3 * workers))
        chunks.append(requests[first : first + size])
        row_sizes.subtract(request.row_index for request in chunks[-1])
        first += size
    return chunks


def run_requests(
    requests: Sequence[RunRequest], workers: int, executor: Executor | None
) -> Generator[tuple[int, Result]]:
    """Each row index with a result, in any order. A result is saved as soon as it exists."""
    with contextlib.ExitStack() as exit_stack:
        is_saved_by_worker = executor is None and workers > 1 and bool(requests)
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
            yield output.request.row_index, output.result
