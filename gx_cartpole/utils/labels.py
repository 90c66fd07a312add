"""This module formats one-line labels that name a search's non-default keywords and settings."""

import hashlib
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

_MAX_LISTED_VALUES = 8


def format_value(value: Any) -> str:
    if isinstance(value, Mapping) and "kind" in value:  # a network, without its usual defaults
        fields = {k: x for k, x in value.items() if k != "kind" and x not in (False, "tanh")}
        return f"{value['kind']}({format_changes(fields)})"
    if isinstance(value, Mapping):
        return f"{{{format_changes(value)}}}"
    if isinstance(value, list | tuple):
        if len(value) > _MAX_LISTED_VALUES:  # The digest distinguishes different lists.
            digest = hashlib.sha256(repr(list(value)).encode()).hexdigest()[:6]
            return f"[{len(value)} values #{digest}]"
        return f"[{','.join(map(format_value, value))}]"
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)


def find_common_items(mappings: Iterable[Mapping[str, Any]]) -> dict[str, Any]:
    first, *others = mappings
    return {k: x for k, x in first.items() if all(k in y and y[k] == x for y in others)}


def merge_texts(mappings: Iterable[Mapping[str, str]]) -> dict[str, str]:
    """Return each name's text, or "varied" if the `mappings` have several for it."""
    merged: dict[str, str] = {}
    for name, text in (item for mapping in mappings for item in mapping.items()):
        merged[name] = text if merged.get(name, text) == text else "varied"
    return merged


def format_changes(changes: Mapping[str, Any]) -> str:
    def collapse_uniform(name: str, value: Any) -> Any:
        """Return one number for equal entries, if the keyword `name` accepts that."""
        is_single = name in ("pole_mass", "half_length") and np.size(value) == 1
        is_broadcast = is_single or name in ("start_spread", "observation_scale")
        is_uniform = isinstance(value, tuple) and len(set(value)) == 1
        return value[0] if is_broadcast and is_uniform else value

    values = {name: collapse_uniform(name, value) for name, value in changes.items()}
    return ", ".join(f"{name}={format_value(value)}" for name, value in values.items())


def align_columns(rows: Sequence[Sequence[str]], left_indices: Collection[int]) -> str:
    """Return a line per row. Columns are aligned to the right, except those of `left_indices`."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    specs = [f"{'<' if i in left_indices else '>'}{width}" for i, width in enumerate(widths)]
    return "\n".join("  ".join(map(format, row, specs, strict=True)).rstrip() for row in rows)


def format_label(name: str, changes: Mapping[str, Any]) -> str:
    return f"{name} ({format_changes(changes)})" if changes else name
