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


def validate_workers(workers: Any) -> Workers:
    return None if workers is None else validate_integer("workers", workers, 1, MAX_WORKERS)


@functools.cache
def _count_cores() -> int:
    """Unlike that of `os`, this count respects a container's quota."""
    return min(loky.cpu_count(), MAX_WORKERS)


def count_available_cores() -> int:
    """Return 1 inside another pool's thread or process, since that pool has the other cores."""
    if multiprocessing.parent_process() or threading.current_thread() != threading.main_thread():
        return 1
    limit = os.environ.get("OMP_NUM_THREADS", "")
    return min(_count_cores(), int(limit) or 1) if limit.isdecimal() else _count_cores()
