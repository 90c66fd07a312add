"""A job is a generator that yields the episode batches to run, so that jobs can share lanes."""

import time
from collections import defaultdict, deque
from collections.abc import Generator, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from ..policies.layered import can_rebuild
from .episodes import EpisodeBatch, get_merge_key, run_batches_merged
from .threads import Workers

type Job[T] = Generator[EpisodeBatch, None, T]

# An episode that exceeds this many steps is deferred, and merged with others.
_SHORT_EPISODE_STEPS = 3000
_MERGED_BATCH_SIZE = 60
_MAX_WAIT_SECONDS = 1.0


def run_job[T](job: Job[T], workers: Workers = 1) -> T:
    try:
        while True:
            batch = next(job)
            if not can_rebuild(batch.network):
                batch.run_episodes(workers=workers)
                continue
            batch.run_episodes(_SHORT_EPISODE_STEPS, workers)
            if len(batch.get_active_rows()):
                run_batches_merged([batch], workers)
    except StopIteration as stop:
        return stop.value


@dataclass
class _TimedJob:
    job: Job[Any]
    seconds: float = 0.0


def run_jobs_batched[T](jobs: Iterable[Job[T]]) -> Iterator[tuple[T, float]]:
    """Yield each job's result and its share of the time, as it ends.

    A search spends its time in one or two long episodes, which fill few lanes. So a job that
    reaches a long episode waits while others run, and their long episodes are merged.
    """
    pending, ready = map(_TimedJob, jobs), deque[_TimedJob]()
    waiting: list[tuple[_TimedJob, EpisodeBatch]] = []
    long_episode_count, waiting_since = 0, 0.0
    while (timed_job := ready.popleft() if ready else next(pending, None)) or waiting:
        if timed_job:
            start_time = time.perf_counter()
            try:
                while not len((batch := _run_next_short_steps(timed_job.job)).get_active_rows()):
                    if waiting and time.perf_counter() - waiting_since > _MAX_WAIT_SECONDS:
                        break
            except StopIteration as stop:
                yield stop.value, timed_job.seconds + time.perf_counter() - start_time
                continue
            timed_job.seconds += time.perf_counter() - start_time
            waiting_since = waiting_since if waiting else time.perf_counter()
            waiting.append((timed_job, batch))
            long_episode_count += len(batch.get_active_rows())
        has_timed_out = time.perf_counter() - waiting_since > _MAX_WAIT_SECONDS
        if not timed_job or has_timed_out or long_episode_count >= _MERGED_BATCH_SIZE:
            _run_long_episodes(waiting)
            ready.extend(timed_job for timed_job, _ in waiting)
            waiting, long_episode_count = [], 0


def _run_next_short_steps(job: Job[Any]) -> EpisodeBatch:
    batch = next(job)
    batch.run_episodes(pause_step=_SHORT_EPISODE_STEPS)
    return batch


def _run_long_episodes(waiting: list[tuple[_TimedJob, EpisodeBatch]]) -> None:
    groups = defaultdict(list)
    for timed_job, batch in waiting:
        groups[get_merge_key(batch)].append((timed_job, batch))
    for group in groups.values():
        start_time = time.perf_counter()
        run_batches_merged([batch for _, batch in group])
        seconds_per_job = (time.perf_counter() - start_time) / len(group)
        for timed_job, _ in group:
            timed_job.seconds += seconds_per_job
