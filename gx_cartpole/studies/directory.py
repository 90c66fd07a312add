"""The directory that `study` and `sweep` write. docs/files.md gives its format."""

import hashlib
import itertools
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from ..search.checkpoints import Outcome, load_outcomes, save_outcomes
from ..search.config import find_changed_settings
from ..search.locking import MANIFEST_NAME
from ..search.result import Result
from ..search.serialization import deserialize_result, serialize_result
from ..search.versions import drop_equivalent_release
from ..utils import storage
from ..utils.validation import (
    MAX_SEED,
    MAX_SEEDS,
    validate_integer,
    validate_mapping,
    validate_seed_list,
)
from .study import Study, StudyList, find_ambiguous_names, validate_label

MAX_RUNS = 10 * MAX_SEEDS
_MAX_NAME_LENGTH = 80


def compute_setup_key(setup: dict[str, Any]) -> str:
    """Equal for equal serialized setups, whether a number is written as 1 or as 1.0."""
    return json.dumps(json.loads(json.dumps(setup), parse_int=float), sort_keys=True)


def _compute_key_without_budget(setup: dict[str, Any]) -> str:
    return compute_setup_key(setup | {"max_evaluations": None})


def _expand_seeds(entries: Any) -> Iterator[int]:
    """Each entry is a seed, or the first and the last of consecutive seeds."""
    for entry in entries:
        first, last = validate_seed_list(entry if isinstance(entry, list) else [entry] * 2)
        validate_integer("the length of a range of seeds", last - first + 1, 1, MAX_RUNS)
        yield from range(first, last + 1)


def _compress_seeds(seeds: Iterable[int]) -> list[list[int]]:
    runs = itertools.groupby(enumerate(sorted(seeds)), lambda pair: pair[1] - pair[0])
    return [[pairs[0][1], pairs[-1][1]] for pairs in (list(run) for _, run in runs)]


class StoredRow:
    """The files of one setup."""

    def __init__(self, root: Path, document: dict[str, Any]) -> None:
        self.document, self.setup = document, dict(validate_mapping("a row", document))
        self.name = self.setup.pop("directory")
        if not re.fullmatch(r"[\w-]+", self.name):
            raise ValueError(f"a row's directory must be a plain name, not {self.name!r}")
        # Results of format 1 have no versions of their own.
        self._versions = dict(self.setup.pop("versions", {}))
        self.label = validate_label(self.setup.pop("label", None))
        # Rows of format 2 do not record the seeds that were requested.
        seeds = self.setup.pop("seeds", None)
        self.requested_seeds = None if seeds is None else set(_expand_seeds(seeds))
        self.budget = validate_integer(
            "max_evaluations", self.setup["max_evaluations"], 1, MAX_SEED
        )
        drop_equivalent_release(self.setup)
        self._results, self._checkpoints = (
            root / x / self.name for x in ("results", "checkpoints")
        )

    def record_request(self, seeds: Iterable[int], label: str | None) -> None:
        """Add to the row's document, so that a study which is interrupted shows that it is."""
        requested = {*(self.requested_seeds or ()), *seeds}
        # An earlier request that was not recorded stays unknown, unless this one covers its seeds.
        if self.requested_seeds is not None or requested.issuperset(self.list_seeds()):
            self.requested_seeds, self.document["seeds"] = requested, _compress_seeds(requested)
        if label:
            self.document["label"] = self.label = label

    def load_study(self, seeds: Sequence[int] | None, swept_names: Sequence[str]) -> Study:
        results = self.load_results(self.list_seeds() if seeds is None else seeds)
        requested = self.requested_seeds if seeds is None else set(seeds)
        missing = None if requested is None else sorted(requested - results.keys())
        return Study(self.setup, list(results.values()), swept_names, missing, self.label)

    def list_seeds(self) -> list[int]:
        """Other files are ignored, such as a copy that a file manager made."""
        paths = self._results.glob("seed-*.json")
        matches = (re.fullmatch(r"seed-(0|[1-9][0-9]*)", path.stem) for path in paths)
        return sorted(int(match[1]) for match in matches if match)

    def load_results(self, seeds: Iterable[int]) -> dict[int, Result]:
        """Those of `seeds` that are finished."""
        results = {}
        for seed in sorted(set(seeds).intersection(self.list_seeds())):
            with storage.read_json(self._results / f"seed-{seed}.json", "result") as content:
                results[seed] = result = deserialize_result(content, self._versions)
                identity = self.setup["env"]["id"], self.setup["agent"], seed
                if (result.env_id, result.agent, result.seed) != identity:
                    raise ValueError(
                        f"it holds seed {result.seed} of {result.agent}, {result.env_id}"
                    )
        return results

    def save_result(self, result: Result, history: Sequence[Outcome] = ()) -> None:
        """`history` lets a larger budget continue the search."""
        name = f"seed-{result.seed}.json"
        storage.write_json(self._results / name, "result", serialize_result(result))
        if history:
            save_outcomes(self._checkpoints / name, history, 0, result.seconds)

    def load_history(self, seed: int) -> list[Outcome]:
        path = self._checkpoints / f"seed-{seed}.json"
        return load_outcomes(path)[0] if path.exists() else []


class StudyDirectory:
    def __init__(self, root: Path) -> None:
        self.root = root
        self._rows: dict[str, StoredRow] = {}
        self._rows_by_key_without_budget: dict[str, list[StoredRow]] = {}
        if (root / MANIFEST_NAME).exists():
            with storage.read_json(root / MANIFEST_NAME, "study folder") as content:
                for document in content["rows"]:
                    self._add_row(StoredRow(root, document))
        self._saved_manifest = json.dumps([row.document for row in self.rows])

    def _add_row(self, row: StoredRow) -> StoredRow:
        if self._rows.setdefault(compute_setup_key(row.setup), row) is not row:
            raise ValueError(f"the row {row.name} appears twice")
        self._rows_by_key_without_budget.setdefault(
            _compute_key_without_budget(row.setup), []
        ).append(row)
        return row

    @property
    def rows(self) -> list[StoredRow]:
        return list(self._rows.values())

    def resolve_row(self, setup: dict[str, Any]) -> StoredRow:
        """The row of a serialized setup, which is added if it is new."""
        if (key := compute_setup_key(setup)) in self._rows:
            return self._rows[key]
        name = re.sub(r"[^\w-]", "_", f"{setup['env']['id']}_{setup['agent']}", flags=re.ASCII)
        name = f"{name[:_MAX_NAME_LENGTH]}_{hashlib.sha256(key.encode()).hexdigest()[:12]}"
        return self._add_row(StoredRow(self.root, setup | {"directory": name}))

    def find_other_budgets(self, row: StoredRow) -> list[StoredRow]:
        """The rows that differ from `row` in their budget only, the largest first."""
        rows = self._rows_by_key_without_budget[_compute_key_without_budget(row.setup)]
        return sorted((x for x in rows if x is not row), key=lambda x: -x.budget)

    def save_manifest(self) -> None:
        if json.dumps(documents := [row.document for row in self.rows]) != self._saved_manifest:
            storage.write_json(self.root / MANIFEST_NAME, "study folder", {"rows": documents})


def load_studies(directory: storage.PathLike, seeds: Iterable[int] | None = None) -> StudyList:
    """Return a study for each setup in a directory that has a finished seed.

    A study has all its finished seeds, or those of `seeds`. If a seed was requested but is not
    finished, it is among the study's `missing_seeds`, and the study gives no estimates.
    """
    seed_list = None if seeds is None else validate_seed_list(seeds)
    root = storage.expand_path(directory)
    with storage.read_json(root / MANIFEST_NAME, "study folder") as content:
        rows = [StoredRow(root, document) for document in content["rows"]]
        for row in rows:
            find_changed_settings(row.setup)  # validates it
    names = find_ambiguous_names([row.setup for row in rows])
    studies = (row.load_study(seed_list, names) for row in rows)
    return StudyList(study for study in studies if study.results)
