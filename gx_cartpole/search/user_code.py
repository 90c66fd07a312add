"""A stored result names the user's code that produced it.

A traced formula has a computed digest. All other code has a declared `code_version`.
"""

import functools
import hashlib
import inspect
import json
import uuid
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..policies.architecture import Architecture
from ..utils.labels import format_changes
from ..utils.validation import get_function_name
lazy from .config import ConfigDocument, SearchConfig

DIGEST_KEYS = ("formula_digest", "network_digest")


def is_plain_data(value: Any) -> bool:
    """Return whether a file can hold all of `value`."""
    if isinstance(value, list | tuple | dict):
        return all(map(is_plain_data, value.items() if isinstance(value, dict) else value))
    if isinstance(value, np.ndarray | np.generic):
        return value.dtype.kind in "biufU"
    return isinstance(value, int | float | str | None)


def describe_bound_data(name: str, code: Any) -> str:
    """Return the plain values that a `partial` or a callable object holds, as a call shows them."""
    is_instance = not (inspect.isroutine(code) or inspect.isclass(code))
    attributes = getattr(code, "__dict__", {}) if is_instance else {}
    values = {k: x for k, x in attributes.items() if not k.startswith("_")}
    if isinstance(code, functools.partial):
        # An agent's keywords are the defaults of its settings, which are stored already.
        values = dict(enumerate(code.args)) | ({} if name == "agent" else code.keywords)
    plain = {str(k): x for k, x in values.items() if is_plain_data(x)}
    return format_changes(json.loads(json.dumps(plain, default=lambda x: x.tolist())))


def label_functions(functions: Sequence[Any]) -> list[str]:
    """Return each function's name and bound values, and a number where those are ambiguous."""
    labels, distinct_by_label = [], dict[str, list[Any]]()
    for function in functions:
        data = describe_bound_data("fitness_function", function)
        label = get_function_name(function) + f"({data})" * bool(data)
        if isinstance(function, functools.partial) and is_plain_data(
            [function.args, function.keywords]
        ):
            function = function.func  # The label has all that the partial adds.
        distinct = distinct_by_label.setdefault(label, [])
        distinct += [id(function)] * (id(function) not in distinct)
        index = distinct.index(id(function))
        labels.append(f"{label} #{index + 1}" if index else label)
    return labels


def compute_network_digest(network: Architecture, input_count: int) -> str:
    definition = network.get_computation(input_count).get_definition()
    return hashlib.sha256(repr(definition).encode()).hexdigest()[:16]


def resolve_code_version(
    code_version: Any, configs: list[SearchConfig], is_stored: bool
) -> list[str | None]:
    """Return the code version of each of a call's `configs`, or None for one that needs none."""
    if code_version is None:
        new_version = uuid.uuid4().hex[:8] if is_stored else None
        return [new_version if config.untraced_code else None for config in configs]
    if type(code_version) not in (str, int) or not str(code_version).strip():
        raise ValueError(
            f"code_version must be an integer or a string that is not empty, not {code_version!r}"
        )
    if not any(config.has_user_code for config in configs):
        raise ValueError(
            "code_version names the version of your own optimizer, function, task or network, and "
            "this call has none; omit code_version"
        )
    return [str(code_version) if config.has_user_code else None for config in configs]


def remove_digests(document: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in document.items() if key not in DIGEST_KEYS}


def get_digests(document: ConfigDocument) -> dict[str, Any]:
    return {key: value for key, value in document.items() if key in DIGEST_KEYS}
