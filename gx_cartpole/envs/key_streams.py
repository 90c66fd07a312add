"""For each env of a vector env, the episode keys that a single env with its seed draws.

A call into each env's NumPy generator would cost more than its episode. So a kernel advances a
copy of the generator's PCG64 state, which is written back when the generator is requested.
"""

import functools
import itertools
from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium.utils import seeding

from ..compiler.jit import inline_function, kernel, make_input_type, make_output_type
from ..utils.validation import MAX_SEED, IntArray

_MIN_VECTORIZED_SEEDS = 16  # NumPy seeds fewer generators faster by itself.
_MULTIPLIER_HIGH, _MULTIPLIER_LOW = np.uint64(0x2360ED051FC65DA4), np.uint64(0x4385DF649FCCF645)


@inline_function
def _multiply_high(a: Any, b: Any) -> Any:
    """Return the upper 64 bits of a product."""
    shift, mask = np.uint64(32), np.uint64(2**32 - 1)
    middle = (a >> shift) * (b & mask) + ((a & mask) * (b & mask) >> shift)
    other_middle = (a & mask) * (b >> shift) + (middle & mask)
    return (a >> shift) * (b >> shift) + (middle >> shift) + (other_middle >> shift)


@functools.cache
def _compile_key_generator() -> Callable[..., bool]:
    @kernel(make_output_type(np.uint64, 2), make_input_type(np.int64), make_output_type(np.uint64))
    def generate_keys(states: Any, envs: Any, keys: Any) -> bool:
        """Return False, and change nothing, if a state is not loaded; its increment is then 0."""
        for env in envs:
            if not states[env, 3]:
                return False
        for i, env in enumerate(envs):
            high, low = states[env, 0], states[env, 1]
            high = high * _MULTIPLIER_LOW + low * _MULTIPLIER_HIGH + states[env, 2]
            high += _multiply_high(low, _MULTIPLIER_LOW)
            low = low * _MULTIPLIER_LOW + states[env, 3]
            high += np.uint64(low < states[env, 3])
            states[env, 0], states[env, 1] = high, low
            folded, rotation = high ^ low, high >> np.uint64(58)
            keys[i] = folded >> rotation | folded << (-rotation & np.uint64(63))
        return True

    return generate_keys


def _make_hasher(constant: int, factor: int) -> Callable[[np.ndarray], np.ndarray]:
    """Return the hash of NumPy's `SeedSequence`, whose constant changes with each call."""

    def hash_words(words: np.ndarray) -> np.ndarray:
        nonlocal constant
        words, constant = words ^ constant, constant * factor % 2**32
        words = words * constant
        return words ^ words >> 16

    return hash_words


def _compute_seeded_states(seeds: np.ndarray) -> np.ndarray:
    """Return the PCG64 state of each uint64 seed one draw before its first, as NumPy seeds it."""
    hash_words = _make_hasher(0x43B0D7E5, 0x931E8875)
    pool = [hash_words(x.astype(np.uint32)) for x in (seeds, seeds >> 32, seeds & 0, seeds & 0)]
    for source, target in itertools.permutations(range(4), 2):
        mixed = pool[target] * 0xCA01F9DD - hash_words(pool[source]) * 0x4973F715
        pool[target] = mixed ^ mixed >> 16
    words = np.column_stack([*map(_make_hasher(0x8B51F9DD, 0x58F38DED), pool * 2)])
    high, low, stream_high, stream_low = words.view("<u8").T
    increment_high, increment_low = stream_high << 1 | stream_low >> 63, stream_low << 1 | 1
    high = high + increment_high + (low + increment_low < low)
    return np.column_stack([high, low + increment_low, increment_high, increment_low])


class KeyStreams:
    def __init__(self, env_count: int) -> None:
        self._seeds = np.full(env_count, None, object)
        # Created on first use, since a task with a fixed start draws no keys.
        self._generators = np.full(env_count, None, object)
        # The state and the increment, each as its high and low word; zeros if not loaded.
        self._states = np.zeros((env_count, 4), np.uint64)

    def set_seeds(self, envs: IntArray, seeds: np.ndarray) -> None:
        self._seeds[envs], self._generators[envs], self._states[envs] = seeds, None, 0
        if len(envs) >= _MIN_VECTORIZED_SEEDS and max(seeds) <= MAX_SEED:
            self._states[envs] = _compute_seeded_states(seeds.astype(np.uint64))
            self.draw_keys(envs)

    def get_seed(self, env: int) -> int:
        self.get_generator(env)
        return self._seeds[env]

    def get_generator(self, env: int) -> np.random.Generator:
        """Return the env's generator, from which its next key follows."""
        if self._generators[env] is None:
            self._generators[env], self._seeds[env] = seeding.np_random(self._seeds[env])
        high, low, _, is_loaded = self._states[env].tolist()
        if is_loaded:
            state = self._generators[env].bit_generator.state
            state["state"]["state"] = high << 64 | low
            self._generators[env].bit_generator.state, self._states[env] = state, 0
        return self._generators[env]

    def draw_keys(self, envs: IntArray) -> np.ndarray:
        keys = np.empty(len(envs), np.uint64)
        while len(envs) and not _compile_key_generator()(self._states, envs, keys):
            for env in envs[self._states[envs, 3] == 0].tolist():
                state = self.get_generator(env).bit_generator.state["state"]
                self._states[env] = *divmod(state["state"], 2**64), *divmod(state["inc"], 2**64)
        return keys
