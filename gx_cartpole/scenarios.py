"""These functions return the published sets of swing-up scenarios, as arrays of 64-bit ids.

A scenario determines a plant and a start. A root is the seed from which a run derives its sets.
"""

from typing import Any

import numpy as np

from .math import compute_random_bits
from .utils.validation import MAX_SEED, validate_integer

MAX_SCENARIOS = 1_000_000


def _generate_ids(root: int, stream: int, count: int) -> np.ndarray:
    index = np.arange(validate_integer("count", count, 1, MAX_SCENARIOS), dtype=np.uint64)
    root = validate_integer("root", root, 0, MAX_SEED)
    keys = index * 0xCA5A826395121157 ^ (root ^ stream * 0xD2B74407B1CE6E93) % 2**64
    return compute_random_bits(keys, 1)


def fixed(root: int, count: int = 4) -> np.ndarray:
    """Return the training scenarios of the fixed protocol.

    Args:
        root: The run's seed, from 0 to 2⁶⁴ − 1.
        count: The number of scenarios, from 1 to 1,000,000.

    Returns:
        An array of `count` ids of type uint64.

    Raises:
        ValueError: An argument is not an integer within its range.
    """
    return _generate_ids(root, 0, count)


def rotating(root: int, generation: int, count: int = 4) -> np.ndarray:
    """Return one generation's training scenarios in the rotating protocol.

    Args:
        root: The run's seed, from 0 to 2⁶⁴ − 1.
        generation: The index of the generation, counted from 0.
        count: The number of scenarios, from 1 to 1,000,000.

    Returns:
        An array of `count` ids of type uint64.

    Raises:
        ValueError: An argument is not an integer within its range.
    """
    return _generate_ids(root, validate_integer("generation", generation, 0, 2**62) + 1, count)


def validation(root: int, count: int = 128) -> np.ndarray:
    """Return the scenarios on which a run's result is reported.

    Args:
        root: The run's seed, from 0 to 2⁶⁴ − 1.
        count: The number of scenarios, from 1 to 1,000,000.

    Returns:
        An array of `count` ids of type uint64.

    Raises:
        ValueError: An argument is not an integer within its range.
    """
    root = validate_integer("root", root, 0, MAX_SEED)
    return _generate_ids(root ^ 0xA0761D6478BD642F, 1_000_003, count)


def monitor(root: int) -> np.ndarray:
    """Return the scenarios of a run's learning curve.

    Args:
        root: The run's seed, from 0 to 2⁶⁴ − 1.

    Returns:
        An array of 24 ids of type uint64.

    Raises:
        ValueError: `root` is not an integer within its range.
    """
    return validation(validate_integer("root", root, 0, MAX_SEED) ^ 0x6A09E667F3BCC909, 24)


def frozen_test() -> np.ndarray:
    """Return the ids of the 1,024 scenarios that decide whether a policy solves the task."""
    return validation(0x3C6EF372FE94F82B, 1024)


def validate_ids(ids: Any) -> np.ndarray:
    """Convert scenario ids exactly, whereas NumPy would round a list of large and small ones.

    Args:
        ids: A sequence of 1 to 1,000,000 integers, each from 0 to 2⁶⁴ − 1.

    Returns:
        The ids as a contiguous array of type uint64.

    Raises:
        ValueError: `ids` is not such a sequence.
    """
    if np.isscalar(ids):
        raise ValueError(f"scenarios must be a sequence of ids, not {ids!r}")
    validate_integer("the number of scenarios", len(ids), 1, MAX_SCENARIOS)
    if isinstance(ids, np.ndarray) and ids.dtype == np.uint64 and ids.ndim == 1:
        return np.ascontiguousarray(ids)
    return np.array([validate_integer("a scenario", x, 0, MAX_SEED) for x in ids], np.uint64)
