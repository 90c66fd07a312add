"""This module identifies a user's function or class by its code and all that the code reads.

A library's functions and classes count by name. Any other object counts by the state that pickle
would store, so neither an address nor a line number affects a digest.
"""

import builtins
import copyreg
import enum
import functools
import hashlib
import importlib
import io
import random
import re
import sys
import sysconfig
import types
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..utils.isolation import get_global_generator
from .bytecode import list_references
from .symbolic import Symbolic

_ATOMIC_TYPES = frozenset({type(None), type(...), bool, int, float, complex, str, range})
# What a user can give a class, unlike the members of an extension module's class.
_PYTHON_MEMBER_TYPES = (
    *(int, float, str, tuple, list, dict, np.ndarray, np.generic, type(None), type),
    *(types.FunctionType, functools.partial),
)
_CODE_ATTRIBUTES = (
    *("co_code", "co_consts", "co_names", "co_varnames", "co_freevars", "co_exceptiontable"),
    *("co_argcount", "co_posonlyargcount", "co_kwonlyargcount", "co_flags"),
)
_FUNCTION_ATTRIBUTES = ("__code__", "__defaults__", "__kwdefaults__")
# Entries of a class or a module that describe it, and do not affect what it computes.
_METADATA_NAMES = frozenset({
    "__annotate__", "__annotate_func__", "__annotations__", "__annotations_cache__",
    "__builtins__", "__cached__", "__conditional_annotations__", "__dataclass_fields__",
    "__dataclass_params__", "__dict__", "__doc__", "__file__", "__firstlineno__", "__loader__",
    "__module__", "__orig_bases__", "__parameters__", "__path__", "__slotnames__", "__spec__",
    "__static_attributes__", "__type_params__", "__warningregistry__", "__weakref__", "_abc_impl",
})  # fmt: skip
# Code that uses one of these, or a function of such a name, reads data that is not in the program.
_INPUT_BUILTINS = (open, input, eval, exec, globals, __import__)
_INPUT_NAME_PATTERN = re.compile(
    r"(read|load|open)(_\w+|txt|mat|lines?)?|from_?(file|pretrained)|genfromtxt|memmap|imread"
    r"|environ|getenv|import_module|connect|urlopen"
)
_IMMUTABLE_TYPE_FLAG = 1 << 8
_STANDARD_LIBRARY = Path(sysconfig.get_path("stdlib"))
_PACKAGE = __name__.partition(".")[0]


# A module's name, a class or a function; an attribute's name; and that attribute's value.
type Binding = tuple[Any, str, Any]


class CodeSummary(NamedTuple):
    digest: str
    libraries: frozenset[str]  # the installed packages that the code uses
    obstacle: str | None  # what the digest does not cover, if anything
    has_hidden_state: bool  # a symbolic value that a trace left behind, or an opaque iterator
    may_use_global_generators: bool  # those of random and np.random, also through a library
    bindings: list[Binding]  # what the code reads from the user's importable modules and classes


def _get_package(module_name: Any) -> str:
    return str(module_name).partition(".")[0]


@functools.cache
def _is_installed(package: str) -> bool:
    if package == _PACKAGE or package in sys.builtin_module_names:
        return True
    module = None if package == "__main__" else sys.modules.get(package)
    path = Path(getattr(module, "__file__", None) or next(iter(getattr(module, "__path__", [""]))))
    in_site = not {"site-packages", "dist-packages"}.isdisjoint(path.parts)
    return in_site or path.is_relative_to(_STANDARD_LIBRARY)


def _list_members(namespace: Any) -> list[tuple[str, Any]]:
    descriptors = types.MemberDescriptorType, types.GetSetDescriptorType
    members = [(k, x) for k, x in vars(namespace).items() if k not in _METADATA_NAMES]
    return [(name, x) for name, x in members if not isinstance(x, descriptors)]


def _is_python_member(member: Any) -> bool:
    function = member.fget if isinstance(member, property) else getattr(member, "__func__", member)
    return isinstance(function, _PYTHON_MEMBER_TYPES)


class _Inspector:
    def __init__(self, own_package: str, includes_random_state: bool) -> None:
        self.hash = hashlib.sha256()
        self.libraries: set[str] = set()
        self.obstacle: str | None = None
        self.has_hidden_state = self.reaches_global_generator = False
        self.bindings: list[Binding] = []
        self._own_package, self._includes_random_state = own_package, includes_random_state
        # By address. It keeps each object alive, so that no address is used twice.
        self._visited: dict[int, tuple[int, Any]] = {}

    def _write_token(self, token: str) -> None:
        self.hash.update(f"{token}\0".encode(errors="backslashreplace"))

    def _is_library(self, module_name: Any) -> bool:
        package = _get_package(module_name)
        if package == self._own_package or not _is_installed(package):
            return False
        self.libraries.add(package)
        return True

    def _record_binding(self, owner: Any, name: str, value: Any) -> None:
        # Whatever a script defines is pickled by value, with all that it reads.
        module_name = owner if isinstance(owner, str) else owner.__module__
        is_imported = module_name != "__main__" and module_name in sys.modules
        is_special = name.startswith("__") and name not in _FUNCTION_ATTRIBUTES
        is_fixed = is_special or isinstance(owner, enum.EnumType)
        if is_imported and not (is_fixed or self._is_library(module_name)):
            self.bindings.append((owner, name, value))

    def _add_members(self, namespace: Any, owner: Any) -> None:
        self.add_value(members := _list_members(namespace))
        for name, value in members:
            self._record_binding(owner, name, value)

    def add_value(self, value: Any) -> None:
        value = value.resolve() if isinstance(value, types.LazyImportType) else value
        kind = type(value)
        if kind in _ATOMIC_TYPES:
            self._write_token(repr(value))
        elif kind is bytes:
            self._write_token(hashlib.sha256(value).hexdigest())
        elif kind is types.CodeType:
            self.add_value(tuple(getattr(value, name) for name in _CODE_ATTRIBUTES))
        elif kind in (tuple, frozenset):
            self._add_items(value)
        elif id(value) in self._visited:
            self._write_token(f"reference {self._visited[id(value)][0]}")
        else:
            self._visited[id(value)] = len(self._visited), value
            self._add_object(value)

    def _add_items(self, items: Any) -> None:
        self._write_token(f"{type(items).__name__} {len(items)}")
        for item in sorted(items, key=repr) if isinstance(items, set | frozenset) else items:
            self.add_value(item)

    def _add_object(self, value: Any) -> None:
        kind = type(value)
        if isinstance(value, Symbolic):
            self.has_hidden_state = True
        elif kind in (list, set):
            self._add_items(value)
        elif kind in (dict, frozendict, types.MappingProxyType):
            self._add_items(tuple(value.items()))
        elif isinstance(value, types.ModuleType):
            self.add_value(value.__name__)
            self.reaches_global_generator |= value in (random, np, np.random)
            if not self._is_library(value.__name__):
                self._add_members(value, value.__name__)
        elif isinstance(value, type):
            self._add_class(value)
        elif kind is types.FunctionType:
            self._add_function(value)
        elif kind is types.MethodType:
            self.add_value((value.__func__, value.__self__))
        elif kind is property:
            self.add_value((value.fget, value.fset))
        elif hasattr(value, "__wrapped__") and self._is_library(kind.__module__):
            self.add_value((kind, value.__wrapped__))  # a cache or a compiler around a function
        elif value is sys.stdout or value is sys.stderr:
            self._write_token("output stream")
        elif _get_package(kind.__module__) == _PACKAGE and hasattr(kind, "get_definition"):
            self.add_value((kind, value.get_definition()))  # without its buffers and caches
        elif any(value is get_global_generator(x) for x in ("random", "numpy.random")):
            self.reaches_global_generator = True
            # A search seeds them, so their state does not affect its result.
            self.add_value(value.__reduce__()[2] if self._includes_random_state else None)
        else:
            self._add_pickled_state(value)

    def _add_class(self, cls: type) -> None:
        if self._is_library(cls.__module__):
            self.add_value((cls.__module__, cls.__qualname__))
            # A library can also make a class from a user's parts, as abc and DEAP's creator do.
            if not (cls.__flags__ & _IMMUTABLE_TYPE_FLAG or "__firstlineno__" in vars(cls)):
                members = [(k, x) for k, x in _list_members(cls) if _is_python_member(x)]
                self.add_value((cls.__bases__, members))
        else:
            self.add_value((cls.__name__, type(cls), cls.__bases__))
            self._add_members(cls, cls)

    def _add_function(self, function: types.FunctionType) -> None:
        code, module_name = function.__code__, function.__globals__.get("__name__")
        if self._is_library(module_name):
            self.add_value((module_name, code.co_qualname))
            if "<locals>" not in code.co_qualname:
                return
        else:
            self.add_value(code)
            self._add_members(function, function)
            # Another process imports the function from a file that may have been edited since.
            for name in () if "<" in function.__qualname__ else _FUNCTION_ATTRIBUTES:
                self._record_binding(function, name, getattr(function, name))
            self._add_references(function)
        self.add_value((function.__defaults__, function.__kwdefaults__))
        for cell in function.__closure__ or ():
            self.add_value(() if cell == types.CellType() else (cell.cell_contents,))

    def _add_references(self, function: types.FunctionType) -> None:
        namespace = function.__globals__
        paths, imports, methods = list_references(function.__code__)
        used_names = [*methods, *(function.__code__.co_names if imports else ())]
        for name, *attributes in paths:
            value = namespace.get(name, getattr(builtins, name, None))
            if any(value is x for x in _INPUT_BUILTINS):
                self.obstacle = f"{function.__qualname__} reads outside data with {name}"
            value = value.resolve() if isinstance(value, types.LazyImportType) else value
            owner, is_defined = namespace.get("__name__"), name in namespace
            while attributes and isinstance(value, types.ModuleType):
                owner, (name, *attributes) = value.__name__, attributes
                value, is_defined = getattr(value, name, None), hasattr(value, name)
            if is_defined:
                self._record_binding(owner, name, value)
            if self._is_library(getattr(value, "__module__", None)):
                used_names += [name, str(getattr(value, "__name__", ""))]
            self.add_value(value)
        for name in filter(_INPUT_NAME_PATTERN.fullmatch, used_names):
            self.obstacle = f"{function.__qualname__} reads outside data with {name}"
        for name in imports:
            try:
                self.add_value(importlib.import_module(name, namespace.get("__package__")))
            except ImportError:
                self.add_value(None)

    def _add_pickled_state(self, value: Any) -> None:
        kind = type(value)
        try:
            if hasattr(kind, "untyped_storage"):  # PyTorch pickles a tensor with its address.
                self.add_value((kind, value.numpy(force=True)))
                return
            reducer = copyreg.dispatch_table.get(kind)
            reduced: Any = reducer(value) if reducer else value.__reduce_ex__(4)
        except Exception:  # Each class has its own error for an object that cannot be pickled.
            self.obstacle = f"it reads a {kind.__name__}, whose state cannot be inspected"
            self.has_hidden_state |= isinstance(value, Iterator) and not isinstance(
                value, io.IOBase
            )
            return
        if isinstance(reduced, str):
            self._is_library(module_name := getattr(value, "__module__", None))
            self.add_value((module_name, reduced))
            return
        constructor, arguments, state, items, pairs = [*reduced, None, None, None][:5]
        if type(state) is dict and self._is_library(kind.__module__):
            cached = functools.cached_property
            state = {k: x for k, x in state.items() if type(getattr(kind, k, None)) is not cached}
        self.add_value((kind, constructor, arguments, state, (*(items or ()),), (*(pairs or ()),)))


def inspect_code(subject: Any, *, includes_random_state: bool = False) -> CodeSummary:
    """Summarize a function, a class or any other object, with all that its code can read.

    The package that defines `subject` is inspected even if it is installed, since a script can
    assign that package's globals.
    """
    definition = subject.func if isinstance(subject, functools.partial) else subject
    package = _get_package(getattr(definition, "__module__", None))
    is_own = package not in (_PACKAGE, "numpy", *sys.stdlib_module_names)
    inspector = _Inspector(package if is_own else "", includes_random_state)
    try:
        inspector.add_value(subject)
    except RecursionError:
        inspector.obstacle = "it reads objects that are nested too deeply"
    libraries = frozenset(inspector.libraries - sys.stdlib_module_names)
    may_draw = libraries - {_PACKAGE, "numpy"} or "statistics" in inspector.libraries
    return CodeSummary(
        digest=inspector.hash.hexdigest(),
        libraries=libraries,
        obstacle=inspector.obstacle,
        has_hidden_state=inspector.has_hidden_state,
        may_use_global_generators=bool(
            may_draw or inspector.obstacle or inspector.reaches_global_generator
        ),
        bindings=inspector.bindings,
    )
