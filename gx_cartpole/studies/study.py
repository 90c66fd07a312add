"""The results of one setup over many seeds."""

import functools
import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..benchmark import published
from ..labels import format_label, format_value
from ..search.result import Result
from ..search.setup import find_changed_settings, flatten_settings
from ..search.user_code import format_code_digest
from ..search.versions import merge_versions
from ..tasks.balancing import Balancing
from ..tasks.base import Task
from ..tasks.registry import deserialize_task, get_changed_keywords, serialize_keywords
from ..validation import FloatArray, import_extra
from .statistics import compute_bootstrap_interval, compute_ert, compute_ert_interval
lazy from .blocks import format_html

# A study with other values of these still has a published mean.
_FREE_SETTINGS = ("setup", "fitness", "max_evaluations")
_RESULT_COLUMNS = (
    *("seed", "solved", "reason", "evaluations", "evaluations_to_success", "generations"),
    *("restarts", "steps", "success_rate", "seconds"),
)


def _summarize_mean(name: str, values: Sequence[float]) -> dict[str, float | None]:
    """One value gives no estimate of the variance, so it has no interval."""
    low, high = compute_bootstrap_interval(values) if len(values) > 1 else (None, None)
    return {f"mean_{name}": float(np.mean(values)), f"{name}_low": low, f"{name}_high": high}


@dataclass(frozen=True)
class Study:
    """One search over many seeds: its setup, each seed's result, and their statistics."""

    setup: dict[str, Any]  # the env's keywords, the network, the budget and every setting
    results: list[Result]  # in seed order
    # What a sweep varied. Labels name these even at their defaults.
    swept_names: Sequence[str] = field(default=(), compare=False)

    @functools.cached_property
    def task(self) -> Task:
        return deserialize_task(self.setup["env"])

    @property
    def versions(self) -> dict[str, str]:
        """Of each package; several, separated by commas, if the results differ in it."""
        merged = merge_versions(result.versions for result in self.results)
        return {name: ", ".join(versions) for name, versions in merged.items()}

    @functools.cached_property
    def _values(self) -> dict[str, Any]:
        return self.task.keywords | flatten_settings(self.setup)

    def list_value_names(self) -> list[str]:
        return list(self._values)

    def get_value(self, name: str, default: Any = None) -> Any:
        """A keyword of the env, or a setting of the search. One pole's value is a number."""
        value = self._values.get(name, default)
        return value[0] if isinstance(value, tuple) and len(value) == 1 else value

    @functools.cached_property
    def changed_keywords(self) -> dict[str, Any]:
        """The env's keywords that are swept, or differ from the id's defaults."""
        swept = {name: x for name, x in self.task.keywords.items() if name in self.swept_names}
        return get_changed_keywords(self.task) | swept

    @functools.cached_property
    def changed_settings(self) -> dict[str, Any]:
        swept = {k: x for k, x in flatten_settings(self.setup).items() if k in self.swept_names}
        origin = {"release": self.setup["release"]} if "release" in self.setup else {}
        if "code" in self.swept_names and "code" in self.setup:
            origin["code"] = format_code_digest(self.setup["code"])
        return find_changed_settings(self.setup) | swept | origin

    @property
    def env_label(self) -> str:
        return format_label(self.setup["env"]["id"], self.changed_keywords)

    @property
    def agent_label(self) -> str:
        return format_label(self.setup["agent"], self.changed_settings)

    @property
    def label(self) -> str:
        return f"{self.agent_label} on {self.env_label}"

    @property
    def counts_to_success(self) -> bool:
        """Whether the statistics stop at a run's first success, not at its generation's end."""
        return self.task.keywords.get("counting") == "first_success"

    def has_defaults(self, *exceptions: str) -> bool:
        """Whether keywords, network, budget and settings are as published figures need them."""
        changed = get_changed_keywords(self.task) | find_changed_settings(self.setup)
        return changed.keys() <= set(exceptions) and "agent_defaults" not in self.setup

    def _get_published_mean(self) -> int | None:
        task = self.task
        if not (isinstance(task, Balancing) and self.has_defaults(*_FREE_SETTINGS)):
            return None
        agent = self.setup["agent"]
        return published.get_mean_evaluations(task.setup, task.id, task.fitness, agent)

    def get_running_times(self) -> tuple[FloatArray, FloatArray]:
        """Each run's evaluations, and 1 if it succeeded or else 0.

        A run that went on after its first success counts up to that success.
        """
        runs = [
            (x.evaluations_to_success, True)
            if x.evaluations_to_success and (x.reason != "solved" or self.counts_to_success)
            else (x.evaluations, x.solved)
            for x in self.results
        ]
        evaluations, is_solved = np.array(runs, float).T
        return evaluations, is_solved

    def summary(self) -> dict[str, Any]:
        """In the mean, unsolved runs count with the whole budget, so that it is a lower bound.

        The median and the worst are None where an unsolved run determines them. "ert" is the
        expected running time, or None without a success.
        """
        return dict(self._summary)

    @functools.cached_property
    def _summary(self) -> dict[str, Any]:
        results, budget = self.results, self.setup["max_evaluations"]
        solved_evaluations = [
            ((self.counts_to_success and x.evaluations_to_success) or x.evaluations)
            if x.solved
            else np.inf
            for x in results
        ]
        median, worst = float(np.median(solved_evaluations)), max(solved_evaluations)
        counts = np.minimum(solved_evaluations, budget).tolist()
        to_success = [x.evaluations_to_success or n for x, n in zip(results, counts, strict=True)]
        running_times = self.get_running_times()
        ert = compute_ert(*running_times)
        ert_low, ert_high = compute_ert_interval(running_times) or (None, None)
        summary = {
            "env_id": self.setup["env"]["id"],
            "agent": self.setup["agent"],
            "keywords": serialize_keywords(self.changed_keywords),
            "settings": self.changed_settings,
            "runs": len(results),
            "solved": sum(result.solved for result in results),
            "budget": budget,
            **_summarize_mean("evaluations", counts),
            "mean_is_lower_bound": worst == np.inf,
            "mean_evaluations_to_success": float(np.mean(to_success)),
            "median_evaluations": None if median == np.inf else median,
            "worst_evaluations": None if worst == np.inf else worst,
            "mean_steps": float(np.mean([result.steps for result in results])),
            "seconds": sum(result.seconds for result in results),
            "ert": ert if math.isfinite(ert) else None,
            "ert_low": ert_low,
            "ert_high": ert_high,
            "mixed_versions": find_mixed_versions([self]),
        }
        if mean := self._get_published_mean():
            summary |= {"published_mean": mean, "published_ratio": float(np.mean(counts)) / mean}
        validations = [result.validation for result in results if result.validation]
        for name in ("score", "success_rate") if validations else ():
            summary |= _summarize_mean(name, [validation[name] for validation in validations])
        rates = [result.success_rate for result in results if result.success_rate is not None]
        if rates and not validations:
            summary |= _summarize_mean("success_rate", rates)
        return summary

    def to_dataframe(self) -> Any:
        """A pandas row per run, with a column for each non-default keyword and setting."""
        return StudyList([self]).to_dataframe()

    def __repr__(self) -> str:
        solved = sum(result.solved for result in self.results)
        return f"<Study of {self.label}: {solved} of {len(self.results)} seeds solved>"

    def _repr_html_(self) -> str:
        return format_html([self])


class StudyList(list[Study]):
    """What `sweep` and `load_studies` return."""

    def __getitem__(self, index: Any) -> Any:
        selected = super().__getitem__(index)
        return StudyList(selected) if isinstance(index, slice) else selected

    def to_dataframe(self) -> Any:
        """A pandas row per run, with a column for each keyword and setting that any study sets."""
        names = dict.fromkeys(k for x in self for k in x.changed_keywords | x.changed_settings)
        rows = []
        for study in self:
            setup = {"env_id": study.task.id, "agent": study.setup["agent"], "label": study.label}
            for name in names:
                value = study.get_value(name, study.changed_settings.get(name))
                is_scalar = value is None or isinstance(value, int | float | str)
                is_taken = name in (*_RESULT_COLUMNS, *setup, "fitness", "score")
                setup[f"setting_{name}" if is_taken else name] = (
                    value if is_scalar else format_value(value)
                )
            for result in study.results:
                score = {"score": result.validation["score"]} if result.validation else {}
                outcome = {name: getattr(result, name) for name in (*_RESULT_COLUMNS, "fitness")}
                rows.append(setup | outcome | score)
        return import_extra("pandas", "pandas").DataFrame(rows)

    def _repr_html_(self) -> str:
        return format_html(self)


def find_mixed_versions(studies: Iterable[Study]) -> dict[str, list[str]]:
    """The packages of which the results have several versions."""
    merged = merge_versions(result.versions for study in studies for result in study.results)
    return {name: versions for name, versions in merged.items() if len(versions) > 1}


def find_ambiguous_names(setups: Sequence[dict[str, Any]]) -> list[str]:
    """Return what labels must name, since it differs between setups that look the same.

    That is each setting whose default in a user's optimizer was edited, and "code" if a function
    or a class has several definitions under one name.
    """
    code_names = {name for setup in setups for name in setup.get("code", ())}
    first_values: dict[tuple[str, ...], Any] = {}
    names: list[str] = []
    for setup in setups:
        values: dict[tuple[str, ...], Any] = {
            (name,): x for name, x in setup.get("agent_defaults", {}).items()
        }
        for name in code_names:
            shown_value = repr(flatten_settings(setup).get(name))
            values["code", name, shown_value] = setup.get("code", {}).get(name)
        names += (
            key[0]
            for key, x in values.items()
            if first_values.setdefault((setup["agent"], *key), x) != x
        )
    return list(dict.fromkeys(names))


def number_duplicates(labels: Iterable[str]) -> list[str]:
    """Studies may differ in what no label shows, such as their seeds or an edited task."""
    counts: Counter[str] = Counter()
    numbered = []
    for label in labels:
        counts[label] += 1
        numbered.append(label if counts[label] == 1 else f"{label} #{counts[label]}")
    return numbered


def group_by_env(studies: Sequence[Study]) -> dict[str, list[Study]]:
    """By a label of the env id and its non-default keywords, in order of first appearance."""
    groups: dict[tuple[str, str], list[Study]] = {}
    for study in studies:
        groups.setdefault((study.env_label, study.setup.get("formula_digest", "")), []).append(
            study
        )
    return dict(zip(number_duplicates(label for label, _ in groups), groups.values(), strict=True))
