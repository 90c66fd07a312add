"""A study holds the results of one search configuration over many seeds."""

import dataclasses
import functools
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, SupportsIndex, overload

from ..agents.registry import AGENTS, AgentKind
from ..evaluation.base import Evaluator
from ..evaluation.metrics import HOLDOUT_SUCCESS_RATE, SUCCESS_RATE, get_task_metrics
from ..evaluation.registry import EVALUATORS
from ..presets import published
from ..search.config import ConfigDocument, flatten_settings
from ..search.result import Result
from ..search.settings import find_changed_settings
from ..search.versions import merge_versions
from ..tasks.compiled import CompiledTask
from ..tasks.registry import deserialize_task, get_changed_keywords, serialize_keywords
from ..utils import storage
from ..utils.labels import format_label, format_value
from ..utils.metrics import Metric
from ..utils.validation import import_extra
from .records import RunRecord, create_record
from .summary import ERT, EVALUATIONS, compare_with_published, summarize_records, summarize_results
lazy from .html_tables import format_html
lazy from .iohprofiler import export_iohprofiler

# A study with other values of these still has a published mean.
_IGNORED_SETTINGS = ("setup", "fitness", "max_evaluations")
_RESULT_COLUMNS = (
    *("reason", "evaluations", "evaluations_to_success", "generations"),
    *("restarts", "steps", "success_rate", "holdout_success_rate", "seconds", "fitness"),
)
_CODE_KEYS = ("code_version", "network_digest")
_RECORD_COLUMNS = ("seed", "solved", "running_time")


def validate_label(label: Any) -> str | None:
    if not (label is None or (isinstance(label, str) and label.strip())):
        raise ValueError(f"label must be a string that is not empty, or None; not {label!r}")
    return label


@dataclass(frozen=True)
class Study:
    """A study is one search over many seeds, with each seed's result and their statistics.

    Attributes:
        setup: The stored configuration, a dictionary with "env", "agent", "network",
            "max_evaluations" and "settings".
        results: The result of each seed, in seed order.
        swept_names: The keywords and settings that a sweep varied. Labels name them even at their
            defaults.
        missing_seeds: The requested seeds that have no result yet, or None if the directory does
            not record them.
        custom_label: The name that tables and plots show in place of the agent's, or None.
    """

    setup: ConfigDocument
    results: list[Result]
    swept_names: Sequence[str] = field(default=(), compare=False)
    missing_seeds: Sequence[int] | None = field(default=(), compare=False)
    custom_label: str | None = field(default=None, compare=False)

    def with_label(self, label: str | None) -> Study:
        """Name the study in tables and plots.

        Args:
            label: The name to show in place of the agent's, or None for the default.

        Returns:
            A copy of the study with that label.

        Raises:
            ValueError: `label` is empty, or is neither a string nor None.
        """
        return dataclasses.replace(self, custom_label=validate_label(label))

    @functools.cached_property
    def task(self) -> CompiledTask:
        """The task of the runs, with its keywords."""
        return deserialize_task(self.setup["env"])

    @property
    def evaluator_class(self) -> type[Evaluator]:
        """The class that defines the task's fitness, success criterion and metrics."""
        return EVALUATORS[self.task.evaluator_name]

    @property
    def validation_metric(self) -> Metric | None:
        """The metric that ranks the runs if each spends its whole budget, and otherwise None."""
        return self.evaluator_class.validation_metric

    @property
    def task_metrics(self) -> Sequence[Metric]:
        """The metrics that a task of your own declares."""
        return get_task_metrics(self.task)

    @property
    def metrics(self) -> dict[str, Metric]:
        """The metric of each estimate that has an interval, by its key in `summary`."""
        rate = dataclasses.replace(SUCCESS_RATE, label="success rate")
        means = EVALUATIONS, self.validation_metric, rate, HOLDOUT_SUCCESS_RATE, *self.task_metrics
        metrics = {"ert": ERT} | {f"mean_{metric.name}": metric for metric in means if metric}
        return {key: metric for key, metric in metrics.items() if key in self._summary}

    @property
    def learns_model(self) -> bool:
        """Whether the agent learns from transitions, so that its counts are not comparable."""
        agent = AGENTS.get(self.setup["agent"])
        return agent is not None and agent.kind is AgentKind.MODEL

    @property
    def versions(self) -> dict[str, str]:
        """The version of each package, or several if the results differ in it."""
        merged = merge_versions(result.versions for result in self.results)
        return {name: ", ".join(versions) for name, versions in merged.items()}

    @functools.cached_property
    def named_values(self) -> dict[str, Any]:
        """The value of each keyword of the env, and of each setting of the search."""
        return dict(self.task.keywords) | flatten_settings(self.setup)

    def get_value(self, name: str, default: Any = None) -> Any:
        """Look up a keyword of the env, or a setting of the search.

        Args:
            name: The name of the keyword or setting.
            default: The value to return if the study has no such name.

        Returns:
            The value. A keyword with an entry per pole is a number if there is one pole.
        """
        value = self.named_values.get(name, default)
        return value[0] if isinstance(value, tuple) and len(value) == 1 else value

    @functools.cached_property
    def changed_keywords(self) -> dict[str, Any]:
        """The env's keywords that are swept, or differ from the id's defaults."""
        swept = {name: x for name, x in self.task.keywords.items() if name in self.swept_names}
        return get_changed_keywords(self.task) | swept

    @functools.cached_property
    def changed_settings(self) -> dict[str, Any]:
        """The search's settings that are swept, or differ from their defaults."""
        swept = {k: x for k, x in flatten_settings(self.setup).items() if k in self.swept_names}
        origin = {
            name: value
            for name, value in self.setup.items()
            if name in ("release", "code_index")
            or (name in _CODE_KEYS and name in self.swept_names)
        }
        return find_changed_settings(self.setup) | swept | origin

    @property
    def env_label(self) -> str:
        """The env's id, followed by `changed_keywords`."""
        return format_label(self.setup["env"]["id"], self.changed_keywords)

    @property
    def agent_label(self) -> str:
        """The `custom_label`, or else the agent's name followed by `changed_settings`."""
        return self.custom_label or format_label(self.setup["agent"], self.changed_settings)

    @property
    def network_label(self) -> str:
        """The shape and the size of the network whose weights are searched."""
        if self.setup["network"] is None:
            return "its own"
        network = self.results[0].policy.network
        return f"{network.format_shape()}, {network.n_weights:,} weights"

    @property
    def label(self) -> str:
        """The `agent_label`, followed by the `env_label`."""
        return f"{self.agent_label} on {self.env_label}"

    @property
    def counts_to_success(self) -> bool:
        """Whether the mean stops at a run's first success, not at its generation's end."""
        return self.task.keywords.get("counting") == "first_success"

    def has_defaults(self, *exceptions: str) -> bool:
        """Test whether the study is comparable with figures for the default search.

        Args:
            *exceptions: The names of keywords and settings that may differ from their defaults.

        Returns:
            Whether the agent is built in, and all other keywords and settings have their defaults.
        """
        changed = get_changed_keywords(self.task) | find_changed_settings(self.setup)
        return changed.keys() <= set(exceptions) and "agent_defaults" not in self.setup

    def _find_published_cell(self) -> published.PublishedCell | None:
        task = self.task
        if task.spec.setups is None:
            return None
        cell = published.find_cell(task.setup, task.id, task.fitness, self.setup["agent"])
        if cell is None or "release" in self.setup:
            return None
        matching = [name for name, x in cell.keywords.items() if task.keywords[name] == x]
        has_keywords = cell.has_optional_keywords or len(matching) == len(cell.keywords)
        return cell if has_keywords and self.has_defaults(*_IGNORED_SETTINGS, *matching) else None

    @functools.cached_property
    def records(self) -> list[RunRecord]:
        """The success and the cost of each run, which all statistics use."""
        return [create_record(result, not self.counts_to_success) for result in self.results]

    def format_solved_count(self, template: str = "{}/{}") -> str:
        """Describe how many runs are solved, and how many seeds are missing.

        Args:
            template: A format string for the number of solved runs and the number of all runs.

        Returns:
            A text such as "18/20" or "18/20, 5 missing".
        """
        count = template.format(sum(x.solved for x in self.records), len(self.records))
        return f"{count}, {len(self.missing_seeds):,} missing" if self.missing_seeds else count

    def validate_complete(self) -> None:
        """Raise ValueError if a requested seed has no result."""
        if self.missing_seeds:
            raise ValueError(
                f"{self.label} lacks {len(self.missing_seeds):,} of its seeds, such as "
                f"{self.missing_seeds[0]}. Fast runs finish first, so the others would give a "
                "biased estimate; run the study again to finish it"
            )

    def summary(self) -> dict[str, Any]:
        """Compute the study's statistics.

        Returns:
            The statistics by name, as docs/studies.md defines them. If requested seeds are missing,
            every estimate is None.
        """
        return dict(self._summary)

    @functools.cached_property
    def _summary(self) -> dict[str, Any]:
        records, budget = self.records, self.setup["max_evaluations"]
        estimates = summarize_records(records)
        estimates |= summarize_results(self.results, self.validation_metric, self.task_metrics)
        if self.missing_seeds:
            estimates = dict.fromkeys(estimates)
        elif cell := self._find_published_cell():
            estimates |= compare_with_published(records, budget, cell)
        return {
            "env_id": self.setup["env"]["id"],
            "agent": self.setup["agent"],
            "label": self.agent_label,
            "network": self.network_label,
            "keywords": serialize_keywords(self.changed_keywords),
            "settings": self.changed_settings,
            "runs": len(records),
            "missing_runs": None if self.missing_seeds is None else len(self.missing_seeds),
            "solved": sum(record.solved for record in records),
            "budget": budget,
            **estimates,
            "seconds": sum(result.seconds for result in self.results),
            "mixed_versions": find_mixed_versions([self]),
        }

    def export_iohprofiler(self, directory: storage.PathLike) -> None:
        """Write each run's improvements, at their exact evaluations, for IOHprofiler's tools.

        Args:
            directory: The study gets a subdirectory in it, so several studies can share it.

        Raises:
            ValueError: A requested seed has no result, or a result has no `improvements`.
            OSError: A file cannot be written.
        """
        export_iohprofiler(self, directory)

    def to_dataframe(self) -> Any:
        """Tabulate the runs.

        Returns:
            A pandas `DataFrame` with a row per run. Besides the fields of the results, it has a
            column for each keyword and setting that is swept or differs from its default.

        Raises:
            ModuleNotFoundError: pandas is not installed.
        """
        return StudyList([self]).to_dataframe()

    def __repr__(self) -> str:
        return f"<Study of {self.label}: {self.format_solved_count('{} of {} seeds solved')}>"

    def _repr_html_(self) -> str:
        return format_html([self])


class StudyList(list[Study]):
    """`sweep` and `load_studies` return this list, which a notebook shows as one table."""

    @overload
    def __getitem__(self, index: SupportsIndex) -> Study: ...
    @overload
    def __getitem__(self, index: slice) -> StudyList: ...
    def __getitem__(self, index: Any) -> Any:
        selected = super().__getitem__(index)
        return StudyList(selected) if isinstance(index, slice) else selected

    def to_dataframe(self) -> Any:
        """Tabulate the runs of all studies.

        Returns:
            A pandas `DataFrame` with a row per run. Besides the fields of the results, it has a
            column for each keyword and setting that is swept or differs from its default.

        Raises:
            ModuleNotFoundError: pandas is not installed.
        """
        names = dict.fromkeys(k for x in self for k in x.changed_keywords | x.changed_settings)
        rows, metrics = [], [y for x in self for y in (x.validation_metric, *x.task_metrics) if y]
        run_names = {*_RECORD_COLUMNS, *_RESULT_COLUMNS, *(metric.name for metric in metrics)}
        for study in self:
            columns: dict[str, Any] = {
                "env_id": study.task.id,
                "agent": study.setup["agent"],
                "label": study.label,
            }
            for name in names:
                value = study.get_value(name, study.changed_settings.get(name))
                is_scalar = value is None or isinstance(value, int | float | str)
                is_taken = name in run_names or name in columns
                columns[f"setting_{name}" if is_taken else name] = (
                    value if is_scalar else format_value(value)
                )
            if study.missing_seeds:
                columns["missing_runs"] = len(study.missing_seeds)
            for result, record in zip(study.results, study.records, strict=True):
                run_columns = {name: getattr(record, name) for name in _RECORD_COLUMNS}
                run_columns |= {name: getattr(result, name) for name in _RESULT_COLUMNS}
                if (metric := study.validation_metric) and result.validation:
                    run_columns[metric.name] = result.validation[metric.name]
                rows.append(columns | run_columns | result.task_metrics)
        return import_extra("pandas", "pandas").DataFrame(rows)

    def _repr_html_(self) -> str:
        return format_html(self)


def find_mixed_versions(studies: Iterable[Study]) -> dict[str, list[str]]:
    """Return the versions of each package in which the results differ."""
    merged = merge_versions(result.versions for study in studies for result in study.results)
    return {name: versions for name, versions in merged.items() if len(versions) > 1}


def find_ambiguous_names(documents: Sequence[ConfigDocument]) -> list[str]:
    """Return what labels must name, since it differs between documents that look the same.

    That is each setting whose default in a user's optimizer was edited, the code version, and the
    digest of a user's network.
    """
    first_values: dict[tuple[str, ...], Any] = {}
    names: list[str] = []
    for document in documents:
        values: dict[tuple[str, ...], Any] = {
            (name,): x for name, x in document.get("agent_defaults", {}).items()
        }
        values |= {(name,): x for name, x in document.items() if name == "code_version"}
        values["network_digest", repr(document["network"])] = document.get("network_digest")
        names += (
            key[0]
            for key, x in values.items()
            if first_values.setdefault((document["agent"], *key), x) != x
        )
    return list(dict.fromkeys(names))


def number_duplicates(labels: Iterable[str]) -> list[str]:
    """Number repeated labels, since studies may differ only in their seeds or in an edited task."""
    counts: Counter[str] = Counter()
    numbered = []
    for label in labels:
        counts[label] += 1
        numbered.append(label if counts[label] == 1 else f"{label} #{counts[label]}")
    return numbered


def group_by_env(studies: Sequence[Study]) -> dict[str, list[Study]]:
    """Group `studies` by their env's label, in order of first appearance."""
    groups: dict[tuple[str, str], list[Study]] = {}
    for study in studies:
        key = study.env_label, study.setup.get("formula_digest", "")
        groups.setdefault(key, []).append(study)
    return dict(zip(number_duplicates(label for label, _ in groups), groups.values(), strict=True))
