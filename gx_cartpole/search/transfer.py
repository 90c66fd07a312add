"""This module sends a user's modules to another process by value.

An import there would lack what a script has assigned, and would run a file that has been edited.
"""

import contextlib
import dataclasses
import dis
import functools
import io
import operator
import os
import pickle
import re
import sys
import sysconfig
import threading
import types
import uuid
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import cloudpickle

from ..utils.isolation import get_global_generator

_IMPORT_ID = uuid.uuid4()
_STANDARD_LIBRARY = Path(sysconfig.get_path("stdlib"))
_EXCLUDED_PACKAGES = frozenset({"__main__", "__mp_main__", __name__.partition(".")[0]})
# A module needs these for relative imports. The import system owns its other special names.
_LOCATION_NAMES = ("__package__", "__path__", "__file__")
_IMPORT_SYSTEM_NAMES = ("__builtins__", "__loader__", "__spec__")
_CACHE_WRAPPER_TYPE = type(functools.cache(int))
_DISPATCHER_CODE = functools.singledispatch(int).__code__  # type: ignore[attr-defined]
_REGISTRY_LOCK = threading.RLock()


def _get_process_id() -> tuple[uuid.UUID, int]:
    """Return an identifier that also differs after a fork, and on another host."""
    return _IMPORT_ID, os.getpid()


@functools.cache
def _is_installed(location: str) -> bool:
    path = Path(location)
    is_in_site = not {"site-packages", "dist-packages"}.isdisjoint(path.parts)
    return is_in_site or path.is_relative_to(_STANDARD_LIBRARY)


def _find_user_modules(entry_points: Iterable[Any]) -> dict[str, types.ModuleType]:
    """Return the Python modules that are not installed, or whose package has an entry point."""
    functions = (x.func if isinstance(x, functools.partial) else x for x in entry_points)
    packages = {str(getattr(x, "__module__", "")).partition(".")[0] for x in functions}
    packages -= sys.stdlib_module_names
    modules = {}
    for name, module in sys.modules.copy().items():
        if type(module) is not types.ModuleType or vars(module).get("__name__") != name:
            continue
        package, file = name.partition(".")[0], vars(module).get("__file__")
        location = file or next(iter(vars(module).get("__path__") or ()), None)
        is_python = location and (not file or file.endswith(".py"))
        is_own = is_python and (package in packages or not _is_installed(location))
        if is_own and package not in _EXCLUDED_PACKAGES:
            modules[name] = module
    return modules


@contextlib.contextmanager
def _register_by_value(modules: Mapping[str, types.ModuleType]) -> Iterator[None]:
    """cloudpickle's registry is global, so the caller's entries are restored afterwards."""
    with _REGISTRY_LOCK, contextlib.ExitStack() as exit_stack:
        for name in modules.keys() - cloudpickle.list_registry_pickle_by_value():
            cloudpickle.register_pickle_by_value(modules[name])
            exit_stack.callback(cloudpickle.unregister_pickle_by_value, modules[name])
        yield


class _Reduction:
    """An instance is pickled as the given result of `__reduce__`."""

    def __init__(self, *reduction: Any) -> None:
        self._reduction = reduction

    def __reduce__(self) -> tuple[Any, ...]:
        return self._reduction


def _reduce_to(value: Any, *state: Any) -> tuple[Any, ...]:
    return operator.getitem, ((value,), 0), *state


def _create_dispatcher(function: Any, implementations: Mapping[type, Any]) -> Any:
    """Return the result of `functools.singledispatch`, whose own caches cannot be pickled."""
    dispatcher = functools.singledispatch(function)
    for cls, implementation in implementations.items():
        dispatcher.register(cls, implementation)
    return dispatcher


def _list_parent_names(name: str) -> list[str]:
    """Return the dotted `name` and each of its prefixes."""
    return [name[: match.start()] for match in re.finditer(r"\.|$", name)]


class _Pickler(cloudpickle.Pickler):
    """A pickler whose copies of a module's functions share that module's globals."""

    def __init__(self, file: io.BytesIO, modules: Mapping[str, types.ModuleType]) -> None:
        super().__init__(file)
        self._modules, self._empty_modules = modules, {}
        self._libraries = sys.modules.keys() - {"__main__", *modules}
        # The modules that the receiver must find in `sys.modules`.
        self.imported_names: set[str] = set()
        for name, module in modules.items():
            location = {k: x for k, x in vars(module).items() if k in _LOCATION_NAMES}
            location |= {"__path__": list(module.__path__)} if "__path__" in location else {}
            empty_module = _Reduction(types.ModuleType, (name,), location)
            self._empty_modules[name] = empty_module
            self.globals_ref[id(vars(module))] = _Reduction(vars, (empty_module,))

    def _record_imports(self, function: types.FunctionType) -> None:
        """Record the modules that the function's own import statements would load."""
        prefixes = _list_parent_names(function.__globals__.get("__package__") or "")
        codes = [function.__code__]
        for code in codes:
            codes += (x for x in code.co_consts if isinstance(x, types.CodeType))
            if not {"import_module", "__import__"}.isdisjoint(code.co_names):
                self.imported_names.update(self._modules)  # The function may load any of them.
            for name in (x.argval for x in dis.get_instructions(code) if x.opname == "IMPORT_NAME"):
                for candidate in (name, *(f"{x}.{name}".rstrip(".") for x in prefixes)):
                    if candidate in self._modules:
                        self.imported_names.update(_list_parent_names(candidate))

    def reducer_override(self, value: Any) -> Any:
        is_dispatcher = type(value) is types.FunctionType and value.__code__ is _DISPATCHER_CODE
        if is_dispatcher and value.__module__ not in self._libraries:
            return _create_dispatcher, (value.__wrapped__, dict(value.registry))
        if type(value) is types.FunctionType and value.__module__ not in self._libraries:
            self._record_imports(value)
        if type(value) is types.LazyImportType:
            try:
                return _reduce_to(value.resolve())
            except ImportError as error:
                return _LoadFailure, (str(error),)
        if type(value) is types.ModuleType and self._modules.get(value.__name__) is value:
            # The state follows the empty module, so modules can refer to each other.
            excluded = *_LOCATION_NAMES, *_IMPORT_SYSTEM_NAMES
            state = {k: x for k, x in vars(value).items() if k not in excluded}
            return _reduce_to(self._empty_modules[value.__name__], state)
        if type(value) is _CACHE_WRAPPER_TYPE and value.__module__ in ("__main__", *self._modules):
            decorator = _Reduction(functools.lru_cache, tuple(value.cache_parameters().values()))
            return operator.call, (decorator, value.__wrapped__)
        # A method such as `random.gauss` must stay bound to the generator that a search seeds.
        for module_name in ("random", "numpy.random"):
            if value is get_global_generator(module_name):
                return get_global_generator, (module_name,)
        for name in ("MISSING", "_HAS_DEFAULT_FACTORY"):  # These can be a function's defaults.
            if value is getattr(dataclasses, name):
                return getattr, (dataclasses, name)
        return super().reducer_override(value)

    def list_imported_modules(self) -> Iterator[tuple[str, types.ModuleType]]:
        """Yield the imported modules, including those that pickling an earlier one reveals."""
        listed: set[str] = set()
        while names := sorted((self.imported_names & self._modules.keys()) - listed):
            listed.update(names)
            yield from ((name, self._modules[name]) for name in names)


@dataclasses.dataclass
class _LoadFailure:
    """A placeholder that raises on first use, since an error during unpickling kills a worker."""

    cause: str

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        raise ValueError(f"a worker cannot load your code: {self.cause}")

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return self()


def _load_instance(cls: type, content: bytes, sender: tuple[uuid.UUID, int]) -> Any:
    unpickler = pickle.Unpickler(io.BytesIO(content))
    try:
        fields, modules = unpickler.load(), dict(iter(unpickler.load, None))
    except (AttributeError, ImportError, SyntaxError, ValueError) as error:
        return _LoadFailure(str(error))
    if sender != _get_process_id():
        sys.modules.update(modules)
    return cls(**fields)


def reduce_by_value(
    cls: type, fields: Mapping[str, Any], entry_points: Iterable[Any]
) -> tuple[Any, ...]:
    """Return a `__reduce__` result for `cls(**fields)` that includes the user's modules.

    Raises:
        ValueError: The user's code reads a value that cannot be pickled.
    """
    modules, buffer = _find_user_modules(entry_points), io.BytesIO()
    pickler = _Pickler(buffer, modules)
    try:
        with _register_by_value(modules):
            pickler.dump(fields)
            for item in pickler.list_imported_modules():
                pickler.dump(item)
            pickler.dump(None)
    except (TypeError, AttributeError, ValueError, RuntimeError, pickle.PicklingError) as error:
        # Pickle's notes have the path to the value, from the inside out.
        keys = re.findall(r"dict item '(?!__)(\w+)'", "".join(getattr(error, "__notes__", ())))
        raise ValueError(
            f"cannot send {' -> '.join(reversed(keys)) or 'your code'} to a worker: {error}. "
            "Create that value inside the function that uses it, or run without workers"
        ) from error
    return _load_instance, (cls, buffer.getvalue(), _get_process_id())
