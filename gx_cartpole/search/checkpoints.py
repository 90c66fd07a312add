"""Checkpoints record each generation's results, which a new optimizer replays to resume."""

import base64
import time
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..utils import storage
from ..utils.validation import FloatArray, validate_integer, validate_number
from .serialization import validate_uncounted

_FLOAT = np.dtype("<f8")
# A longer run saves less often, so that it makes few files.
_MIN_INTERVAL_SECONDS, _MAX_INTERVAL_SECONDS, _INTERVAL_FRACTION = 1.0, 60.0, 0.02
# On a slow disk, the interval grows to this multiple of a write's duration.
_MIN_INTERVAL_RATIO = 50


class GenerationRecord(NamedTuple):
    """A record holds the results of one generation's simulations."""

    fitness: FloatArray
    checksum: int  # of the candidates' weights
    steps: int
    solution_index: int | None
    uncounted: dict[str, int]  # what the generation added
    success_rate: float | None  # of the solution
    steps_before_solution: int | None  # of the earlier candidates; a file may lack them


def save_records(
    path: Path, records: Sequence[GenerationRecord], first: int, seconds: float
) -> None:
    """Write the `records` that follow `first` generations, with the search's `seconds` so far."""
    fitness = np.concatenate([record.fitness for record in records], dtype=_FLOAT)
    content = {
        "first_generation": first,
        "seconds": seconds,
        "generations": [(len(record.fitness), *record[1:]) for record in records],
        "fitness": base64.b64encode(zlib.compress(fitness.tobytes(), 1)).decode(),
    }
    storage.write_json(path, "checkpoint", content)


def _deserialize_record(fitness: FloatArray, row: list[Any]) -> GenerationRecord:
    _, checksum, steps, index, uncounted, rate, earlier_steps = row
    return GenerationRecord(
        fitness,
        checksum,
        validate_integer("steps", steps, 0, 2**63),
        None if index is None else validate_integer("a solution", index, 0, len(fitness) - 1),
        validate_uncounted(uncounted),
        None if rate is None else validate_number("success_rate", rate, 0, 1),
        None if earlier_steps is None else validate_integer("steps", earlier_steps, 0, steps),
    )


def load_records(path: Path) -> tuple[list[GenerationRecord], int, float]:
    """Return the `records`, `first` and `seconds` that `save_records` wrote."""
    with storage.read_json(path, "checkpoint") as content:
        rows = content["generations"]
        sizes = [validate_integer("a generation's size", row[0], 1, 2**31) for row in rows]
        try:
            packed = zlib.decompress(base64.b64decode(content["fitness"]))
        except zlib.error as error:
            raise ValueError(f"its fitness values are damaged ({error})") from None
        fitness = np.frombuffer(packed, _FLOAT).reshape(sum(sizes))
        parts = np.split(fitness, np.cumsum(sizes)[:-1])
        first = validate_integer("first_generation", content["first_generation"], 0, 2**62)
        records = list(map(_deserialize_record, parts, rows, strict=True))
        return records, first, validate_number("seconds", content["seconds"], 0)


class CheckpointLog:
    """A log keeps consecutive generations in files, each written once and atomically."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._pending: list[GenerationRecord] = []
        self._first_pending = 0
        self._has_written = False
        self._start_time = time.perf_counter()
        self._next_save_time = self._start_time + _MIN_INTERVAL_SECONDS
        self.earlier_seconds = 0.0

    def _list_files(self) -> list[Path]:
        return sorted(self._directory.glob("generation-*.json"))

    def load(self) -> list[GenerationRecord]:
        """Return the records before any gap. A file replaces all from its first generation on."""
        history: list[GenerationRecord] = []
        for path in self._list_files():
            records, first, seconds = load_records(path)
            if first > len(history):
                break
            history[first:], self.earlier_seconds = records, seconds
        return history

    def append(self, index: int, record: GenerationRecord) -> None:
        """Record the generation that has `index` earlier ones."""
        if not self._pending:
            self._first_pending = index
        self._pending.append(record)
        if self._is_due():
            self.flush()

    def _is_due(self) -> bool:
        return time.perf_counter() >= self._next_save_time

    def flush(self) -> None:
        if not self._pending:
            return
        start_time = time.perf_counter()
        path = self._directory / f"generation-{self._first_pending + 1:010}.json"
        for stale in () if self._has_written else reversed(self._list_files()):
            if stale > path:
                stale.unlink()
        elapsed = start_time - self._start_time
        save_records(path, self._pending, self._first_pending, self.earlier_seconds + elapsed)
        self._pending, self._has_written, now = [], True, time.perf_counter()
        interval = min(_INTERVAL_FRACTION * elapsed, _MAX_INTERVAL_SECONDS)
        interval = max(interval, _MIN_INTERVAL_SECONDS, _MIN_INTERVAL_RATIO * (now - start_time))
        self._next_save_time = now + interval

    def delete(self) -> None:
        self._pending = []
        for path in [*reversed(self._list_files()), *self._directory.glob(".*.json")]:
            path.unlink()
        if self._directory.is_dir() and not any(self._directory.iterdir()):
            self._directory.rmdir()
