"""Sends a user's code to another process, so that it computes there what it computes here."""

import contextlib
import importlib
import io
import os
import pickle
import uuid
from collections.abc import Sequence
from typing import Any

import cloudpickle

from ..compiler.identity import Binding
from ..utils.isolation import get_global_generator

_IMPORT_ID = uuid.uuid4()


def _get_process_id() -> tuple[uuid.UUID, int]:
    """A forked process has the same first entry, and one on another host may have the second."""
    return _IMPORT_ID, os.getpid()


class _Pickler(cloudpickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        """A method such as `random.gauss` must stay bound to the generator that a search seeds."""
        for module_name in ("random", "numpy.random"):
            if value is get_global_generator(module_name):
                return get_global_generator, (module_name,)
        return super().reducer_override(value)


def _dump_value(value: Any) -> bytes:
    _Pickler(buffer := io.BytesIO()).dump(value)
    return buffer.getvalue()


def _load_value(content: bytes, sender: tuple[uuid.UUID, int]) -> Any:
    value, bindings = pickle.loads(content)
    for owner, name, bound in bindings if sender != _get_process_id() else ():
        setattr(importlib.import_module(owner) if isinstance(owner, str) else owner, name, bound)
    return value


def reduce_with_bindings(value: Any, bindings: Sequence[Binding]) -> tuple[Any, ...]:
    """Return a `__reduce__` result for `value`, whose loading also assigns `bindings`.

    Another process imports the user's modules anew, and so lacks what a script assigned to them.
    """
    portable = []
    for binding in bindings:
        # What cannot be pickled, such as a lock, is created by the other process's own import.
        with contextlib.suppress(TypeError, AttributeError, pickle.PicklingError):
            _dump_value(binding)
            portable.append(binding)
    return _load_value, (_dump_value((value, portable)), _get_process_id())
