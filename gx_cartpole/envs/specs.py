"""An env's `spec`, which follows assignments to the env and can be written as JSON."""

import copy
import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import AutoresetMode

from ..utils.validation import validate_boolean


def convert_to_builtin(value: Any) -> Any:
    """Return the equivalent of an argument in the types that `json` takes, if it has one."""
    match value:
        case np.dtype():
            return value.name
        case type() if issubclass(value, np.generic):
            return np.dtype(value).name
        case AutoresetMode():
            return value.value
        case Mapping():
            return {name: convert_to_builtin(x) for name, x in value.items()}
        case tuple() if not hasattr(value, "_fields"):  # A named tuple may be a field's own type.
            return tuple(map(convert_to_builtin, value))
        case list() | range():
            return list(map(convert_to_builtin, value))
        case _ if hasattr(value, "__array__"):
            return np.asarray(value).tolist()
    return value


@dataclasses.dataclass
class _Arguments:
    """The arguments that make an env. An assignment to the env replaces `values`."""

    values: dict[str, Any]


class _LiveSpec(EnvSpec):
    """A spec whose copies follow the same env, since each wrapper caches a deep copy."""

    _arguments: _Arguments
    _source_values: dict[str, Any] | None = None  # of which `_kwargs` is a copy

    @property
    def kwargs(self) -> dict[str, Any]:
        if self._source_values is not (values := self._arguments.values):
            self._source_values, self._kwargs = values, dict(values)
        return self._kwargs

    @kwargs.setter
    def kwargs(self, values: dict[str, Any]) -> None:
        """A spec with new arguments describes another env."""
        self._arguments, self._source_values, self._kwargs = _Arguments(values), values, values

    def __deepcopy__(self, memo: dict[int, Any]) -> _LiveSpec:
        spec = copy.copy(self)
        spec._kwargs = copy.deepcopy(self.kwargs, memo)
        # If the env is being copied too, `memo` has the arguments of its copy.
        spec._arguments = memo.get(id(self._arguments), self._arguments)
        spec._source_values = spec._arguments.values
        return spec

    def __eq__(self, other: object) -> bool:
        return isinstance(other, EnvSpec) and _get_fields(self) == _get_fields(other)


def _get_fields(spec: EnvSpec) -> dict[str, Any]:
    return {x.name: getattr(spec, x.name) for x in dataclasses.fields(EnvSpec) if x.init}


class SpecAttribute:
    """A mixin for envs, which call `_record_argument` after each assignment."""

    _spec: _LiveSpec | None = None

    @property
    def spec(self) -> Any:
        return self._spec

    @spec.setter
    def spec(self, spec: EnvSpec | None) -> None:
        live = None
        if spec:
            live = _LiveSpec(**_get_fields(spec) | {"kwargs": convert_to_builtin(spec.kwargs)})
        # `copy.deepcopy` must reach the arguments before any spec that refers to them.
        self._spec_arguments = live._arguments if live else None
        self._spec = live

    @property
    def render_force(self) -> bool:
        """Whether frames have the arrow of the force."""
        return self._render_force

    @render_force.setter
    def render_force(self, value: bool) -> None:
        self._render_force = validate_boolean("render_force", value)
        self._record_argument("render_force", value)

    def _record_argument(self, name: str, value: Any) -> None:
        if self._spec:
            self._spec._arguments.values = self._spec.kwargs | {name: convert_to_builtin(value)}
