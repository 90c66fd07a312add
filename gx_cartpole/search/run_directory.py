"""This module reads and writes the directory of `solve`. docs/files.md gives its format."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

from ..utils import storage
from .config import ConfigDocument, parse_config_document
from .locking import MANIFEST_NAME
from .result import Generation, Result
from .serialization import (
    deserialize_generation,
    deserialize_result,
    serialize_generation,
    serialize_result,
)
from .settings import find_changed_settings
from .user_code import DIGEST_KEYS, get_digests


@dataclass(frozen=True)
class Run:
    """A run is a saved search, with the best policy of each generation.

    Attributes:
        result: The result of the search.
        generations: Each generation, in order.
        setup: The content of `settings.json`, or None if there is no such file.
    """

    result: Result
    generations: list[Generation]
    setup: ConfigDocument | None = None


def save_run(
    directory: Path, result: Result, generations: list[Generation], document: ConfigDocument
) -> None:
    """Write the manifest last, so that its budget is never above that of a finished run."""
    content = {
        "result": serialize_result(result),
        "generations": list(map(serialize_generation, generations)),
    }
    result.policy.save(directory / "policy.json")
    storage.write_json(directory / "run.json", "run", content)
    if document != load_run_config(directory):
        save_run_config(directory, document)


def save_run_config(directory: Path, document: ConfigDocument) -> None:
    storage.write_json(directory / MANIFEST_NAME, "run folder", dict(document))


def load_run_config(directory: Path) -> ConfigDocument | None:
    if not (directory / MANIFEST_NAME).exists():
        return None
    with storage.read_json(directory / MANIFEST_NAME, "run folder") as content:
        return parse_config_document(content)


def _format_abbreviated(value: Any) -> str:
    if isinstance(value, list) and len(value) > 6:
        return f"{len(value)} values from {value[0]} to {value[-1]}"
    return str(value)


def _find_differences(saved: Any, requested: Any, name: str) -> Iterator[str]:
    if isinstance(saved, dict) and isinstance(requested, dict):
        for key in saved | requested:
            yield from _find_differences(saved.get(key), requested.get(key), key)
    elif name == "release":
        yield f"release {saved} ran this search differently; see the changelog"
    elif name in DIGEST_KEYS and saved != requested:
        yield f"the {'network' if name == 'network_digest' else 'task'}'s formulas have changed"
    elif saved != requested:
        old, new = _format_abbreviated(saved), _format_abbreviated(requested)
        yield f"{name} is {old} in the directory, {new} in this call"


def validate_same_search(directory: Path, saved: ConfigDocument, requested: ConfigDocument) -> None:
    """Raise ValueError if the documents differ in more than the budget and the versions."""
    ignored = dict.fromkeys(("max_evaluations", "versions", "code_version"))
    # The code version stands for any digest that the directory lacks.
    saved_values = get_digests(requested) | dict(saved) | ignored
    for difference in _find_differences(saved_values, {**requested, **ignored}, "settings"):
        raise ValueError(f"{directory} was made with other settings ({difference}); choose another")
    if (version := saved.get("code_version")) != requested.get("code_version"):
        raise ValueError(
            f"{directory} holds a run of another code version; if your code is unchanged, "
            f"code_version={version!r} continues it, and otherwise choose another directory"
        )


def load_run(directory: storage.PathLike) -> Run:
    """Read the run that `solve(..., out=directory)` saved.

    Args:
        directory: The output directory of the search.

    Returns:
        A record with the `result`, the `generations` and the stored configuration, `setup`.

    Raises:
        FileNotFoundError: `directory` holds no saved run.
        ValueError: A file is damaged, or names a task or a network kind that is not registered.
    """
    directory = storage.expand_path(directory)
    if not (directory / "run.json").exists():
        state = "a solve that was killed; run it again to go on"
        if not (directory / "checkpoints").is_dir() or (directory / "results").is_dir():
            state = "not the output directory of a solve"
        raise FileNotFoundError(f"{directory} has no run.json, so it is {state}")
    if document := load_run_config(directory):
        with storage.read_json(directory / MANIFEST_NAME, "run folder") as content:
            find_changed_settings(cast(ConfigDocument, content))  # This validates it.
    with storage.read_json(directory / "run.json", "run") as content:
        result = deserialize_result(
            content["result"], document.get("versions", {}) if document else {}
        )
        task = result.policy.task
        generations = [deserialize_generation(x, task) for x in content["generations"]]
        if len(generations) != result.generations or not generations:
            raise ValueError(f"it has {len(generations)} of {result.generations} generations")
        return Run(result, generations, document)
