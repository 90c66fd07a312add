"""How many threads run a long job's episodes."""

import functools
import os
import threading
from typing import Any
lazy import multiprocessing

lazy import loky

from ..utils.validation import validate_integer

MAX_WORKERS = 256
type Workers = int | None  # None is as many as `count_available_cores` gives.


def _is_exiting() -> bool:
    """Return whether `atexit` handlers are running. Pools reject work then."""
    return not threading.main_thread().is_alive()


def validate_workers(workers: Any) -> Workers:
    return None if workers is None else validate_integer("workers", workers, 1, MAX_WORKERS)


def count_threads(workers: Workers) -> int:
    return 1 if _is_exiting() else workers or count_available_cores()


@functools.cache
def _count_cores() -> int:
    """Unlike that of `os`, this count respects a container's quota."""
    return min(loky.cpu_count(), MAX_WORKERS)


def count_available_cores() -> int:
    """Return 1 inside another pool's thread or process, since that pool has the other cores."""
    is_in_thread = threading.current_thread() != threading.main_thread()
    if is_in_thread or _is_exiting() or multiprocessing.parent_process():
        return 1
    limit = os.environ.get("OMP_NUM_THREADS", "")
    return min(_count_cores(), int(limit) or 1) if limit.isdecimal() else _count_cores()
