"""The directory that `solve` writes. docs/files.md gives its format."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..utils import storage
from ..utils.validation import MAX_SEED, validate_integer
from .config import find_changed_settings
from .locking import MANIFEST_NAME
from .result import Generation, Result
from .serialization import (
    deserialize_generation,
    deserialize_result,
    serialize_generation,
    serialize_result,
)
from .user_code import describe_code_differences
from .versions import drop_equivalent_release


@dataclass(frozen=True)
class Run:
    """One search, with each generation's best policy."""

    result: Result
    generations: list[Generation]
    setup: dict[str, Any] | None = None  # the content of settings.json

    def save(self, directory: Path) -> None:
        """The manifest is last, so that its budget is never above that of a finished run."""
        generations = list(map(serialize_generation, self.generations))
        self.result.policy.save(directory / "policy.json")
        content = {"result": serialize_result(self.result), "generations": generations}
        storage.write_json(directory / "run.json", "run", content)
        if self.setup != load_run_setup(directory):
            save_run_setup(directory, self.setup or {})


def save_run_setup(directory: Path, setup: dict[str, Any]) -> None:
    storage.write_json(directory / MANIFEST_NAME, "run folder", setup)


def load_run_setup(directory: Path) -> dict[str, Any] | None:
    if not (directory / MANIFEST_NAME).exists():
        return None
    with storage.read_json(directory / MANIFEST_NAME, "run folder") as setup:
        validate_integer("max_evaluations", setup["max_evaluations"], 1, MAX_SEED)
        drop_equivalent_release(setup)
        return setup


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
    elif saved != requested:
        old, new = _format_abbreviated(saved), _format_abbreviated(requested)
        yield f"{name} is {old} in the directory, {new} in this call"


def validate_same_search(directory: Path, saved: dict[str, Any], requested: dict[str, Any]) -> None:
    """The budget and the versions may differ."""
    ignored = dict.fromkeys(("max_evaluations", "versions", "code"))
    for difference in _find_differences(saved | ignored, requested | ignored, "settings"):
        raise ValueError(f"{directory} was made with other settings ({difference}); choose another")
    for difference in describe_code_differences(saved.get("code", {}), requested.get("code", {})):
        raise ValueError(f"{directory} cannot be continued: {difference}; choose another")


def load_run(directory: storage.PathLike) -> Run:
    """Read what `solve(..., out=directory)` wrote."""
    directory = storage.expand_path(directory)
    if not (directory / "run.json").exists():
        state = "a solve that was killed; run it again to go on"
        if not (directory / "checkpoints").is_dir() or (directory / "results").is_dir():
            state = "not the output directory of a solve"
        raise FileNotFoundError(f"{directory} has no run.json, so it is {state}")
    if setup := load_run_setup(directory):
        with storage.read_json(directory / MANIFEST_NAME, "run folder") as content:
            find_changed_settings(content)  # validates it
    with storage.read_json(directory / "run.json", "run") as content:
        result = deserialize_result(content["result"], (setup or {}).get("versions", {}))
        task = result.policy.task
        generations = [deserialize_generation(x, task) for x in content["generations"]]
        if len(generations) != result.generations or not generations:
            raise ValueError(f"it has {len(generations)} of {result.generations} generations")
        return Run(result, generations, setup)
