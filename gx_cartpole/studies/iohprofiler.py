"""This module writes a study in IOHprofiler's format, for IOHanalyzer and IOHinspector."""

import json
import re
import zlib
from importlib import metadata
from typing import Any

from ..search.result import Result
from ..utils import storage
from .records import RunRecord
lazy from .study import Study


def _list_points(result: Result, record: RunRecord) -> tuple[list[list[float]], int]:
    """Return a run's improvements and its evaluations. One that stopped counts to its success."""
    if result.improvements is None:
        raise ValueError(
            f"seed {result.seed} has no record of each improvement; run the study again in a "
            "new directory"
        )
    evaluations = record.running_time if result.reason == "solved" else result.evaluations
    return [point for point in result.improvements if point[0] <= evaluations], evaluations


def export_iohprofiler(study: Study, directory: storage.PathLike) -> None:
    study.validate_complete()
    runs, lines = [], []
    for result, record in zip(study.results, study.records, strict=True):
        points, evaluations = _list_points(result, record)
        best_evaluation, best_fitness = points[-1]
        # The format ends each run with its last evaluation, also if that is no improvement.
        points += [[evaluations, best_fitness]] * (best_evaluation < evaluations)
        lines += ["evaluations raw_y", *(f"{count} {fitness!r}" for count, fitness in points)]
        best = {"evals": best_evaluation, "y": best_fitness, "x": []}
        attributes = {"seed": record.seed, "solved": int(record.solved)}
        runs.append({"instance": 1, "evals": evaluations, "best": best, **attributes})
    # Readers identify a problem by a 16-bit number, and compare runs of one dimension only.
    problem = f"{study.env_label} {study.setup.get('formula_digest', '')}"
    function_id, dimension = zlib.crc32(problem.encode()) % 2**16, study.task.observation_size
    name = re.sub(r"[^\w-]+", "_", study.label, flags=re.ASCII)[:80]
    name += f"_{zlib.crc32(json.dumps([study.label, study.setup]).encode()):08x}"
    data_path = f"data_f{function_id}/IOHprofiler_f{function_id}_DIM{dimension}.dat"
    document: dict[str, Any] = {
        "version": metadata.version("gx-cartpole"),
        "suite": "gx-cartpole",
        "function_id": function_id,
        "function_name": study.env_label,
        "maximization": True,
        "algorithm": {"name": study.agent_label, "info": study.network_label},
        "run_attributes": ["seed", "solved"],
        "attributes": ["evaluations", "raw_y"],
        "scenarios": [{"dimension": dimension, "path": data_path, "runs": runs}],
    }
    root = storage.expand_path(directory) / name
    storage.write_text(root / data_path, "\n".join(lines) + "\n")
    storage.write_text(root / f"IOHprofiler_f{function_id}.json", json.dumps(document, indent=1))
