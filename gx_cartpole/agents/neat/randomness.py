"""A search needs its own generator, since neat-python's classes draw from the global `random`."""

import random
import threading
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import neat

_MODULES = (
    *(neat.attributes, neat.checkpoint, neat.genes),
    *(neat.genome, neat.population, neat.reproduction),
)
_FUNCTIONS = {name: getattr(random, name) for name in random.__all__ if name.islower()}
_IMPORTED_NAMES = [(x, name) for x in _MODULES for name in _FUNCTIONS.keys() & vars(x).keys()]


def _make_dispatcher(name: str, generator: random.Random, thread_id: int) -> Callable[..., Any]:
    own, shared, get_thread_id = getattr(generator, name), _FUNCTIONS[name], threading.get_ident
    return lambda *args, **kwargs: (own if get_thread_id() == thread_id else shared)(
        *args, **kwargs
    )


class RedirectedRandom:
    """Within its blocks, neat-python's calls of `random` on this thread go to one generator.

    The global generator is never touched, so other threads neither affect nor notice a search.
    """

    _lock = threading.RLock()

    def __init__(self) -> None:
        self._generator = random.Random()

    def __enter__(self) -> None:
        self._lock.acquire()
        thread_id = threading.get_ident()
        functions = {
            name: _make_dispatcher(name, self._generator, thread_id) for name in _FUNCTIONS
        }
        self._originals = [(x, name, getattr(x, name)) for x, name in _IMPORTED_NAMES]
        for module, name, original in self._originals:
            # A module imports either `random` itself, or some of its functions.
            replacement = functions[name] if callable(original) else SimpleNamespace(functions)
            setattr(module, name, replacement)

    def __exit__(self, *_: object) -> None:
        for module, name, original in self._originals:
            setattr(module, name, original)
        self._lock.release()
