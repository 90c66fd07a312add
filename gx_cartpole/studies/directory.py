"""This module reads and writes the directory of studies. docs/files.md gives its format."""

import hashlib
import itertools
import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from ..search.checkpoints import GenerationRecord, load_records, save_records
from ..search.config import ConfigDocument, parse_config_document
from ..search.locking import MANIFEST_NAME
from ..search.result import Result
from ..search.serialization import deserialize_result, serialize_result
from ..search.settings import find_changed_settings
from ..search.user_code import get_digests, remove_digests
from ..utils import storage
from ..utils.validation import (
    MAX_SEEDS,
    validate_integer,
    validate_mapping,
    validate_seed_list,
)
from .study import Study, StudyList, find_ambiguous_names, validate_label

MAX_RUNS = 10 * MAX_SEEDS
_MAX_NAME_LENGTH = 80


def compute_config_key(document: Mapping[str, Any]) -> str:
    """Return a key that is equal for equal documents, whether a number is 1 or 1.0."""
    return json.dumps(json.loads(json.dumps(document), parse_int=float), sort_keys=True)


def _compute_key_without_budget(document: Mapping[str, Any]) -> str:
    return compute_config_key({**document, "max_evaluations": None})


def _compute_key_without_code(document: ConfigDocument) -> str:
    return _compute_key_without_budget(remove_digests(document) | {"code_version": None})


def _expand_seeds(entries: Any) -> Iterator[int]:
    """Each entry is a seed, or the first and the last of consecutive seeds."""
    for entry in entries:
        first, last = validate_seed_list(entry if isinstance(entry, list) else [entry] * 2)
        validate_integer("the length of a range of seeds", last - first + 1, 1, MAX_RUNS)
        yield from range(first, last + 1)


def _compress_seeds(seeds: Iterable[int]) -> list[list[int]]:
    runs = itertools.groupby(enumerate(sorted(seeds)), lambda pair: pair[1] - pair[0])
    return [[pairs[0][1], pairs[-1][1]] for pairs in (list(run) for _, run in runs)]


class StoredStudy:
    """A stored study reads and writes the files of one study, which is one row of the manifest."""

    def __init__(self, root: Path, row: dict[str, Any]) -> None:
        self.row, content = row, dict(validate_mapping("a row", row))
        self.name = content.pop("directory")
        if not re.fullmatch(r"[\w-]+", self.name):
            raise ValueError(f"a row's directory must be a plain name, not {self.name!r}")
        # A row has versions if its results have none of their own.
        self._versions = dict(content.pop("versions", {}))
        self.label = validate_label(content.pop("label", None))
        # Without this key, the requested seeds are unknown.
        seeds = content.pop("seeds", None)
        self.requested_seeds = None if seeds is None else set(_expand_seeds(seeds))
        self.document = parse_config_document(content)
        self.budget = int(self.document["max_evaluations"])
        self._results = root / "results" / self.name
        self._checkpoints = root / "checkpoints" / self.name

    def record_request(self, seeds: Iterable[int], label: str | None) -> None:
        """Add `seeds` and `label` to the row, so that an interrupted study shows what it lacks."""
        requested = {*(self.requested_seeds or ()), *seeds}
        # An earlier request that was not recorded stays unknown, unless this one covers its seeds.
        if self.requested_seeds is not None or requested.issuperset(self.list_seeds()):
            self.requested_seeds, self.row["seeds"] = requested, _compress_seeds(requested)
        if label:
            self.row["label"] = self.label = label

    def load_study(self, seeds: Sequence[int] | None, swept_names: Sequence[str]) -> Study:
        results = self.load_results(self.list_seeds() if seeds is None else seeds)
        requested = self.requested_seeds if seeds is None else set(seeds)
        missing = None if requested is None else sorted(requested - results.keys())
        return Study(self.document, list(results.values()), swept_names, missing, self.label)

    def list_seeds(self) -> list[int]:
        """Return the finished seeds. Other files, such as a file manager's copies, are ignored."""
        paths = self._results.glob("seed-*.json")
        matches = (re.fullmatch(r"seed-(0|[1-9][0-9]*)", path.stem) for path in paths)
        return sorted(int(match[1]) for match in matches if match)

    def load_results(self, seeds: Iterable[int]) -> dict[int, Result]:
        """Return the results of those of `seeds` that are finished."""
        results = {}
        for seed in sorted(set(seeds).intersection(self.list_seeds())):
            with storage.read_json(self._results / f"seed-{seed}.json", "result") as content:
                results[seed] = result = deserialize_result(content, self._versions)
                identity = self.document["env"]["id"], self.document["agent"], seed
                if (result.env_id, result.agent, result.seed) != identity:
                    raise ValueError(
                        f"it holds seed {result.seed} of {result.agent}, {result.env_id}"
                    )
        return results

    def save_result(self, result: Result, history: Sequence[GenerationRecord] = ()) -> None:
        """Save `result`, and the `history` from which a larger budget continues the search."""
        name = f"seed-{result.seed}.json"
        storage.write_json(self._results / name, "result", serialize_result(result))
        if history:
            save_records(self._checkpoints / name, history, 0, result.seconds)

    def load_history(self, seed: int) -> list[GenerationRecord]:
        path = self._checkpoints / f"seed-{seed}.json"
        return load_records(path)[0] if path.exists() else []


class StudyDirectory:
    """A directory that the caller has locked, in which studies are found and added."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._studies: dict[str, StoredStudy] = {}
        self._names: set[str] = set()
        self._studies_by_key_without_budget: dict[str, list[StoredStudy]] = defaultdict(list)
        if (root / MANIFEST_NAME).exists():
            with storage.read_json(root / MANIFEST_NAME, "study folder") as content:
                for row in content["rows"]:
                    self._add_study(row)
        self._earlier_documents: dict[str, list[ConfigDocument]] = defaultdict(list)  # by agent
        for stored in self._studies.values():
            self._earlier_documents[stored.document["agent"]].append(stored.document)
        self._saved_rows = json.dumps([stored.row for stored in self._studies.values()])

    def _add_study(self, row: dict[str, Any]) -> StoredStudy:
        stored = StoredStudy(self._root, row)
        self._names.add(stored.name)
        if self._studies.setdefault(compute_config_key(stored.document), stored) is not stored:
            raise ValueError(f"the row {stored.name} appears twice")
        key = _compute_key_without_budget(stored.document)
        self._studies_by_key_without_budget[key].append(stored)
        return stored

    def _add_missing_digests(self, document: ConfigDocument) -> None:
        """Give the digests of `document` to the rows that have its code version in their place."""
        if digests := get_digests(document):
            key = _compute_key_without_budget(remove_digests(document))
            for stored in self._studies_by_key_without_budget.pop(key, ()):
                del self._studies[compute_config_key(stored.document)]
                self._add_study(stored.row | digests)

    def describe_other_version(self, document: ConfigDocument, needs_version: bool) -> str | None:
        """Name the code version that continues the agent, if `document` has a new one.

        `needs_version` is whether the study has code without a digest. Other studies are related
        only to those that have their settings.
        """
        version, key = document.get("code_version"), _compute_key_without_code(document)
        earlier = [x for x in self._earlier_documents[document["agent"]] if "code_version" in x]
        equal = [x for x in earlier if _compute_key_without_code(x) == key]
        versions = [x["code_version"] for x in equal or (earlier if needs_version else ())]
        if not versions or version in versions:
            return None
        return (
            f"{self._root} has {document['agent']} under another code version; if your code is "
            f"unchanged, code_version={versions[-1]!r} continues it"
        )

    def resolve_study(self, document: ConfigDocument) -> StoredStudy:
        """Return the study of `document`, which is added if it is new."""
        self._add_missing_digests(document)
        if (key := compute_config_key(document)) in self._studies:
            return self._studies[key]
        name = re.sub(
            r"[^\w-]", "_", f"{document['env']['id']}_{document['agent']}", flags=re.ASCII
        )
        name = f"{name[:_MAX_NAME_LENGTH]}_{hashlib.sha256(key.encode()).hexdigest()[:12]}"
        while name in self._names:  # A migration changes a row, but not the name of its directory.
            name += "_"
        return self._add_study({**document, "directory": name})

    def find_other_budgets(self, stored: StoredStudy) -> list[StoredStudy]:
        """Return the studies that differ from `stored` in their budget only, the largest first."""
        studies = self._studies_by_key_without_budget[_compute_key_without_budget(stored.document)]
        return sorted((x for x in studies if x is not stored), key=lambda x: -x.budget)

    def save_manifest(self) -> None:
        rows = [stored.row for stored in self._studies.values()]
        if json.dumps(rows) != self._saved_rows:
            storage.write_json(self._root / MANIFEST_NAME, "study folder", {"rows": rows})


def load_studies(directory: storage.PathLike, seeds: Iterable[int] | None = None) -> StudyList:
    """Read the studies that `study` or `sweep` saved in a directory.

    Args:
        directory: The directory that was given as `out`.
        seeds: The seeds to read. The default is all finished ones.

    Returns:
        A study for each configuration that has a finished seed. A seed that was requested but is
        not finished is among the study's `missing_seeds`, and the study then gives no estimates.

    Raises:
        FileNotFoundError: `directory` has no `settings.json`.
        ValueError: `seeds` is invalid, or a file is damaged or names a task or a network kind that
            is not registered.
    """
    seed_list = None if seeds is None else validate_seed_list(seeds)
    root = storage.expand_path(directory)
    with storage.read_json(root / MANIFEST_NAME, "study folder") as content:
        stored_studies = [StoredStudy(root, row) for row in content["rows"]]
        for stored in stored_studies:
            find_changed_settings(stored.document)  # This validates it.
    names = find_ambiguous_names([stored.document for stored in stored_studies])
    studies = (stored.load_study(seed_list, names) for stored in stored_studies)
    return StudyList(study for study in studies if study.results)
