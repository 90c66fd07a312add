"""These context managers protect process-wide state."""

import contextlib
import importlib
import os
import random
import signal
import sys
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


def get_global_generator(module_name: str) -> Any:
    """Return the object behind the functions of "random" or of "numpy.random"."""
    function: Any = random.random if module_name == "random" else np.random.get_state
    return function.__self__


class GlobalRandomState:
    """Within its blocks, the global generators of Python, NumPy and PyTorch have other states."""

    _lock = threading.RLock()

    def __init__(self, seed: int, *, is_nested: bool = False) -> None:
        """Seed the states. With `is_nested`, they are used only in a block of another instance.

        That block may be another thread's.
        """
        self._is_nested = is_nested
        self._python_state = random.Random(seed).getstate()
        self._bit_generator: np.random.BitGenerator = np.random.MT19937(seed)
        self._numpy_state: Any = {"has_gauss": False}
        self._torch: Any = sys.modules.get("torch")
        self._torch_state = self._torch and self._torch.Generator().manual_seed(seed).get_state()

    def reseed_generators(self, seed: int) -> None:
        """Within a block, seed each global generator with an integer below 2³²."""
        random.seed(seed)
        np.random.seed(seed)  # noqa: NPY002
        if self._torch:
            self._torch.default_generator.manual_seed(seed)

    def _swap_states(self) -> None:
        if self._torch:
            torch_state = self._torch.get_rng_state()
            self._torch.set_rng_state(self._torch_state)
            self._torch_state = torch_state
        numpy_state = np.random.get_state(legacy=False)  # noqa: NPY002
        states = random.getstate(), np.random.get_bit_generator(), numpy_state
        random.setstate(self._python_state)
        # This is much faster than assigning the state, but drops a cached normal draw.
        np.random.set_bit_generator(self._bit_generator)
        if self._numpy_state["has_gauss"]:
            np.random.set_state(self._numpy_state)  # noqa: NPY002
        self._python_state, self._bit_generator, self._numpy_state = states

    def __enter__(self) -> None:
        if not self._is_nested:
            self._lock.acquire()
        self._swap_states()

    def __exit__(self, *_: object) -> None:
        self._swap_states()
        if not self._is_nested:
            self._lock.release()

    @contextlib.contextmanager
    def restore_outer_states(self) -> Iterator[None]:
        """Within a block, give the generators the states from outside it for a while."""
        self._swap_states()
        try:
            yield
        finally:
            self._swap_states()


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


def import_cma_without_plotting() -> None:
    """Save a second, in a process of our own, in which nothing needs pycma's plots."""
    blocked_modules = {"matplotlib", "scipy.stats"} - sys.modules.keys()
    sys.modules.update(dict.fromkeys(blocked_modules))  # type: ignore[arg-type]
    with warnings.catch_warnings(action="ignore"):
        importlib.import_module("cma")
    for name in blocked_modules:
        del sys.modules[name]
