"""This module defines the pytrees that an env's functions take."""

import functools
from collections import namedtuple
from collections.abc import Iterable
from typing import Any, Self

import jax

from ..perturbations.distributions import Normal, Uniform
from ..utils.validation import validate_keywords


class _Record:
    """An instance is a named tuple, which JAX, flax and checkpoint libraries know how to store."""

    _fields: tuple[str, ...]

    def __new__(cls, **fields: Any) -> Self:
        return _create_record(cls, fields.keys(), fields.values())

    def get_fields(self) -> dict[str, Any]:
        """Return the values by name."""
        return dict(zip(self._fields, self, strict=True))  # type: ignore[call-overload]

    def replace(self, **fields: Any) -> Self:
        """Return a copy with other values in some fields.

        Args:
            **fields: The new values, by field name.

        Raises:
            ValueError: A name is not a field, or a value is a distribution.
        """
        validate_keywords(f"field of {type(self).__name__}", fields, self._fields)
        for name, value in fields.items():
            if any(isinstance(x, Uniform | Normal) for x in jax.tree.leaves(value)):
                raise ValueError(f"give make_env the distribution of {name}")
        return type(self)(**self.get_fields() | fields)

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(
            f"{type(self).__name__} has no {name}; it has {', '.join(self._fields)}"
        )

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError(f"{type(self).__name__} is immutable; use replace({name}=...)")

    def __reduce__(self) -> tuple[Any, ...]:
        values = tuple(self.get_fields().values())
        return _create_record, (type(self).__bases__[-1], self._fields, values)


@functools.cache
def _create_record_class(base: type, names: tuple[str, ...]) -> type:
    return type(base.__name__, (namedtuple(base.__name__, names), base), {})


def _create_record(base: type, names: Iterable[str], values: Iterable[Any]) -> Any:
    return _create_record_class(base, tuple(names))(*values)


class EnvParams(_Record):
    """The parameters of an env form an immutable pytree, which `replace` copies with changes.

    It also has a field for each of the task's float keywords.

    Attributes:
        max_steps_in_episode: The number of steps after which an episode is truncated.
    """


class EnvState(_Record):
    """The state of an episode is an immutable pytree, which `replace` copies with changes.

    It also has a field for each of the task's `state_names`.

    Attributes:
        time: The number of steps since the episode's start.
        has_terminated: Whether the episode has terminated.
        extra_entries: The rest of the simulation's state, such as pending actions and random keys.
    """
