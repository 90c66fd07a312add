"""Context managers that protect process-wide state."""

import contextlib
import os
import random
import signal
import threading
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np

_WARNING_FILTERS_LOCK = threading.RLock()


@contextlib.contextmanager
def preserve_warning_filters() -> Iterator[None]:
    with _WARNING_FILTERS_LOCK, warnings.catch_warnings():
        yield


@contextlib.contextmanager
def isolate_import() -> Iterator[None]:
    """Undo an import's warning filters, print options, environment variables and random draws."""
    variable_names, random_state = set(os.environ), random.getstate()
    try:
        with preserve_warning_filters(), np.printoptions():
            yield
    finally:
        random.setstate(random_state)
        for name in os.environ.keys() - variable_names:
            del os.environ[name]


class GlobalRandomState:
    """Within its blocks, Python's and NumPy's global generators have states of their own."""

    _lock = threading.RLock()

    def __init__(self, seed: int) -> None:
        self._python_state = random.Random(seed).getstate()
        self._bit_generator: np.random.BitGenerator = np.random.MT19937(seed)
        self._numpy_state: Any = {"has_gauss": False}

    def _swap_states(self) -> None:
        numpy_state = np.random.get_state(legacy=False)  # noqa: NPY002
        states = random.getstate(), np.random.get_bit_generator(), numpy_state
        random.setstate(self._python_state)
        # This is much faster than assigning the state, but drops a cached normal draw.
        np.random.set_bit_generator(self._bit_generator)
        if self._numpy_state["has_gauss"]:
            np.random.set_state(self._numpy_state)  # noqa: NPY002
        self._python_state, self._bit_generator, self._numpy_state = states

    def __enter__(self) -> None:
        self._lock.acquire()
        self._swap_states()

    def __exit__(self, *_: object) -> None:
        self._swap_states()
        self._lock.release()


@contextlib.contextmanager
def defer_interrupts() -> Iterator[None]:
    """Run the Python handlers of SIGINT and SIGTERM after the block instead of inside it."""
    is_main_thread = threading.current_thread() is threading.main_thread()
    handlers = {
        number: handler
        for number in (signal.SIGINT, signal.SIGTERM)
        if is_main_thread and callable(handler := signal.getsignal(number))
    }
    pending: list[int] = []
    for number in handlers:
        signal.signal(number, lambda received, _: pending.append(received))
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        if pending:
            signal.raise_signal(pending[0])
