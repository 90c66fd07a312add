"""This module starts worker processes, and reports the failures of any executor."""

import contextlib
import os
import signal
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, CancelledError, Executor, Future, as_completed
from typing import Any

lazy import loky
lazy import psutil

from ..utils.isolation import import_cma_without_plotting

_PARENT_POLL_SECONDS = 0.2
# What Dask raises when its client or its scheduler is closed. It is optional, hence by name.
_DASK_FAILURES = frozenset({"ClosedClientError", "CommClosedError"})


def resolve_executor(executor: Any) -> Executor:
    """Return `executor` itself, or the executor of a Dask `Client`."""
    if hasattr(executor, "get_executor"):
        return executor.get_executor(pure=False)
    if isinstance(executor, type) or not hasattr(executor, "submit"):
        raise ValueError(
            f"executor must be a concurrent.futures.Executor or a Dask Client, not {executor!r}"
        )
    return executor


def _exit_with_parent(parent_pid: int) -> None:
    with contextlib.suppress(psutil.NoSuchProcess):
        parent = psutil.Process(parent_pid)
        while parent.status() != psutil.STATUS_ZOMBIE:
            time.sleep(_PARENT_POLL_SECONDS)
    os._exit(1)


def _initialize_worker(parent_pid: int) -> None:
    """The parent handles SIGINT. A killed parent cannot stop its workers, so they poll."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_exit_with_parent, args=[parent_pid], daemon=True).start()
    import_cma_without_plotting()


@contextlib.contextmanager
def _block_sigint() -> Iterator[None]:
    """Processes that start in the block inherit the mask, so Ctrl-C cannot abort their imports."""
    if not hasattr(signal, "pthread_sigmask"):
        yield
        return
    previous = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, previous)


@contextlib.contextmanager
def create_process_pool(worker_count: int) -> Iterator[Executor]:
    """Use loky, which needs no `__main__` guard and can send a notebook's classes."""
    pool = loky.ProcessPoolExecutor(
        worker_count,
        initializer=_initialize_worker,
        initargs=[os.getpid()],
        # loky would mistake the import of JAX for a leak, and restart the worker with a warning.
        env={"LOKY_MAX_MEMORY_LEAK_SIZE": "1e18"},
    )
    try:
        with _block_sigint():
            pool.submit(int)  # The first submission starts the workers.
        yield pool
    finally:
        pool.shutdown(kill_workers=True)


def map_unordered[T](
    executor: Executor,
    function: Callable[..., T],
    arguments: Sequence[tuple[Any, ...]],
    *,
    cancel_pending: bool,
) -> Iterator[T]:
    """Yield each call's result as it completes. Errors of `function` pass unchanged."""
    futures: list[Future[T]] = []
    try:
        try:
            futures.extend(executor.submit(function, *call) for call in arguments)
        except RuntimeError as error:
            raise ConnectionError(f"the executor or its cluster is closed: {error}") from None
        for future in as_completed(futures):
            yield future.result()
    except Exception as error:
        if isinstance(error, BrokenExecutor) or type(error).__name__ == "KilledWorker":
            raise ChildProcessError(
                "a worker process was killed, as happens when memory runs out"
            ) from error
        if isinstance(error, CancelledError) or type(error).__name__ in _DASK_FAILURES:
            raise ConnectionError("the executor or its cluster closed during the study") from error
        raise
    finally:
        for future in futures if cancel_pending else ():
            future.cancel()
