"""This module sends a user's code to another process, so that it gives equal results there."""

import contextlib
import importlib
import io
import os
import pickle
import uuid
from collections.abc import Mapping, Sequence
from typing import Any

import cloudpickle

from ..compiler.identity import Binding
from ..utils.isolation import get_global_generator

_IMPORT_ID = uuid.uuid4()


def _get_process_id() -> tuple[uuid.UUID, int]:
    """Return an identifier that also differs after a fork, and on another host."""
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


def _load_instance(cls: type, content: bytes, sender: tuple[uuid.UUID, int]) -> Any:
    fields, bindings = pickle.loads(content)
    for owner, name, bound in bindings if sender != _get_process_id() else ():
        setattr(importlib.import_module(owner) if isinstance(owner, str) else owner, name, bound)
    return cls(**fields)


def reduce_with_bindings(
    cls: type, fields: Mapping[str, Any], bindings: Sequence[Binding]
) -> tuple[Any, ...]:
    """Return a `__reduce__` result for `cls(**fields)`, whose loading also assigns `bindings`.

    Another process imports the user's modules anew, and so lacks what a script assigned to them.
    """
    portable = []
    for binding in bindings:
        # What cannot be pickled, such as a lock, is created by the other process's own import.
        with contextlib.suppress(TypeError, AttributeError, pickle.PicklingError):
            _dump_value(binding)
            portable.append(binding)
    return _load_instance, (cls, _dump_value((fields, portable)), _get_process_id())
