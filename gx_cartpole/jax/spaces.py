"""These spaces sample from a JAX key, as gymnax's do."""

import sys
from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np


class Box(NamedTuple):
    low: Any
    high: Any
    shape: tuple[int, ...]
    dtype: Any

    def sample(self, key: jax.Array) -> jax.Array:
        return jax.random.uniform(key, self.shape, self.dtype, self.low, self.high)

    def contains(self, x: jax.Array) -> jax.Array:
        return jnp.all((x >= self.low) & (x <= self.high))


class Discrete(NamedTuple):
    n: int
    shape: tuple[int, ...] = ()
    dtype: Any = np.dtype(np.int32)

    def sample(self, key: jax.Array) -> jax.Array:
        return jax.random.randint(key, self.shape, 0, self.n, self.dtype)

    def contains(self, x: jax.Array) -> jax.Array:
        return (x >= 0) & (x < self.n)


class Dict(NamedTuple):
    spaces: Mapping[str, Any]

    def sample(self, key: jax.Array) -> dict[str, jax.Array]:
        pairs = zip(self.spaces.items(), jax.random.split(key, len(self.spaces)), strict=True)
        return {name: space.sample(subkey) for (name, space), subkey in pairs}

    def contains(self, x: Any) -> jax.Array:
        """Test `x`, which is a mapping, or a state with an attribute for each name."""
        values = (x[k] if isinstance(x, Mapping) else getattr(x, k) for k in self.spaces)
        pairs = zip(self.spaces.values(), values, strict=True)
        return jnp.array([space.contains(value) for space, value in pairs]).all()


def get_space_classes() -> Any:
    """Return gymnax's module of spaces if the program has imported it, and else this one.

    gymnax's wrappers, and the libraries built on it, accept only instances of its own classes.
    """
    return sys.modules.get("gymnax.environments.spaces", sys.modules[__name__])
