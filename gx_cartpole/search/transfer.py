"""This module sends a user's code to another process, so that it gives equal results there."""

import contextlib
import dataclasses
import importlib
import io
import os
import pickle
import pkgutil
import sys
import types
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


def _list_wrapped_functions(module_name: str, qualified_name: str) -> list[Any]:
    """Return what has this name, and then each function inside its decorators."""
    chain = [pkgutil.resolve_name(f"{module_name}:{qualified_name}")]
    while hasattr(chain[-1], "__wrapped__"):
        chain.append(chain[-1].__wrapped__)
    return chain


def _get_wrapped_function(module_name: str, qualified_name: str, depth: int) -> Any:
    return _list_wrapped_functions(module_name, qualified_name)[depth]


class _Pickler(cloudpickle.Pickler):
    """It keeps the identity of objects that cloudpickle would copy."""

    def reducer_override(self, value: Any) -> Any:
        # A method such as `random.gauss` must stay bound to the generator that a search seeds.
        for module_name in ("random", "numpy.random"):
            if value is get_global_generator(module_name):
                return get_global_generator, (module_name,)
        for name in ("MISSING", "_HAS_DEFAULT_FACTORY"):  # These can be a function's defaults.
            if value is getattr(dataclasses, name):
                return getattr, (dataclasses, name)
        is_function = type(value) is types.FunctionType
        if is_function and value.__module__ != "__main__" and value.__module__ in sys.modules:
            names = value.__module__, value.__qualname__
            with contextlib.suppress(AttributeError, ValueError):  # It is local, or not wrapped.
                depth = _list_wrapped_functions(*names).index(value, 1)
                return _get_wrapped_function, (*names, depth)
        return super().reducer_override(value)


def _dump_value(value: Any) -> bytes:
    _Pickler(buffer := io.BytesIO()).dump(value)
    return buffer.getvalue()


@dataclasses.dataclass
class _LoadFailure:
    """It raises on first use, since an error during unpickling would kill the worker."""

    cause: str

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        raise ValueError(
            f"a worker cannot load your code ({self.cause}). If a module was edited after its "
            "import, reload it"
        )


def _load_instance(cls: type, content: bytes, sender: tuple[uuid.UUID, int]) -> Any:
    try:
        fields, bindings = pickle.loads(content)
        for owner, name, bound in bindings if sender != _get_process_id() else ():
            setattr(
                importlib.import_module(owner) if isinstance(owner, str) else owner, name, bound
            )
    except (AttributeError, ImportError, IndexError, SyntaxError, ValueError) as error:
        return _LoadFailure(str(error))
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
