"""Searches use one BLAS thread: it is faster on their small matrices, and is reproducible."""

import contextlib
import functools
import threading
from collections.abc import Iterator

from threadpoolctl import ThreadpoolController

_lock = threading.Lock()
_limits = contextlib.ExitStack()
_active_search_count = 0


@functools.cache
def _find_libraries(agent: str) -> ThreadpoolController:
    """Cache the slow lookup by agent, since loading another agent may load another library."""
    return ThreadpoolController()


@contextlib.contextmanager
def limit_threads(agent: str) -> Iterator[None]:
    """Limit the whole process to one BLAS thread, until its last search ends."""
    global _active_search_count
    with _lock:
        _active_search_count += 1
        _limits.enter_context(_find_libraries(agent).limit(limits=1, user_api="blas"))
    try:
        yield
    finally:
        with _lock:
            _active_search_count -= 1
            if not _active_search_count:
                _limits.close()
