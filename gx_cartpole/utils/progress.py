"""This module shows a progress bar on terminals."""

import contextlib
import sys
import threading
from collections.abc import Callable, Iterator

lazy from tqdm import tqdm


@contextlib.contextmanager
def show_progress(
    label: str, total: int, unit: str, is_enabled: bool
) -> Iterator[Callable[[int], None]]:
    """Yield a function that takes the count so far. The bar shows on a terminal after a second."""
    if not (is_enabled and sys.stderr and sys.stderr.isatty()):
        yield lambda _: None
        return

    class Bar(tqdm):
        monitor_interval = 0

    # tqdm's own lock would fix the caller's multiprocessing start method.
    Bar.set_lock(threading.RLock())
    with Bar(desc=label, total=total, unit=f" {unit}", delay=1, leave=False) as bar:
        yield lambda count: bar.update(count - bar.n)
