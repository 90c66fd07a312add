"""A study holds the results of one search configuration over many seeds."""

import dataclasses
import functools
import json
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, SupportsIndex, overload

from ..evaluation.base import Evaluator
from ..evaluation.metrics import FITNESS, HOLDOUT_SUCCESS_RATE, SUCCESS_RATE, get_task_metrics
from ..evaluation.registry import EVALUATORS
from ..presets import published
from ..search.config import ConfigDocument, flatten_settings
from ..search.result import Result
from ..search.settings import find_changed_settings
from ..search.versions import merge_versions
from ..tasks.compiled import CompiledTask
from ..tasks.registry import deserialize_task, get_changed_keywords, serialize_keywords
from ..utils import storage
from ..utils.labels import format_label, format_value, merge_texts
from ..utils.metrics import Metric
from ..utils.validation import import_extra, validate_choice
from .records import COSTS, RunRecord, create_record, get_step_cost, read_metric_values
from .summary import ERT, EVALUATIONS, compare_with_published, summarize_records, summarize_results
lazy from .html_tables import format_html
lazy from .iohprofiler import export_iohprofiler

# A study with other values of these still has a published mean.
_IGNORED_SETTINGS = ("setup", "fitness", "max_evaluations")
_RESULT_COLUMNS = (
    *("reason", "evaluations", "evaluations_to_success", "generations"),
    *("restarts", "steps", "success_rate", "holdout_success_rate", "seconds", "fitness"),
    *("steps_to_success", "holdout_fitness"),
)
_CODE_KEYS = ("code_version", "code_data", "network_digest")
# Values of the fitness are comparable only if these keywords and settings are equal.
_FITNESS_DEFINITION = ("fitness", "reward_function", "fitness_function", "max_steps")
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
        cost: The unit of the running times in `records`. An argument `cost` replaces it.
        call_id: An identifier of the call that made the study. It replaces a missing code version.
    """

    setup: ConfigDocument
    results: list[Result]
    swept_names: Sequence[str] = field(default=(), compare=False)
    missing_seeds: Sequence[int] | None = field(default=(), compare=False)
    custom_label: str | None = field(default=None, compare=False)
    cost: str = field(default="evaluations", compare=False)
    call_id: str = field(default="", compare=False)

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

    @functools.cached_property
    def _run_metrics(self) -> dict[str, Metric]:
        """The metrics of which each run has a value, by name."""
        rates = [dataclasses.replace(SUCCESS_RATE, label="success rate")] * self.task.is_random
        rates += [HOLDOUT_SUCCESS_RATE] * (self.task.is_random and not self.validation_metric)
        label = "held-out fitness" if self.task.is_random else FITNESS.label
        fitness = dataclasses.replace(FITNESS, label=label)
        metrics = fitness, self.validation_metric, *self.task_metrics, *rates
        return {metric.name: metric for metric in metrics if metric}

    @functools.cached_property
    def _metric_values(self) -> dict[str, list[Any]]:
        rows = [read_metric_values(result, self.task.is_random) for result in self.results]
        return {name: [row.get(name) for row in rows] for name in self._run_metrics}

    @property
    def metrics(self) -> dict[str, Metric]:
        """The metric of each estimate that has an interval, by its key in `summary`."""
        metrics = {"ert": dataclasses.replace(ERT, unit=self.cost), "mean_evaluations": EVALUATIONS}
        for name, metric in self._run_metrics.items():
            metrics |= {k: metric for k in (f"mean_{name}", f"median_{name}") if k in self._summary}
        return metrics

    def get_metric(self, name: str) -> Metric:
        """Look up a metric of which each run has a value.

        Args:
            name: Its name, such as "fitness" or "success_rate", or its key in `metrics`.

        Returns:
            The metric, with its label and its direction.

        Raises:
            ValueError: The task has no such metric, or a result lacks its value.
        """
        by_key = {k: x for k, x in self.metrics.items() if x.name in self._run_metrics}
        choices = self._run_metrics | by_key
        metric = choices[validate_choice("metric", name, choices)]
        if None in (values := self._metric_values[metric.name]):
            reason = "it was saved before results had that value; run it again in a new directory"
            if metric.name == FITNESS.name and self.get_value("fitness_function"):
                reason = "a fitness_function scores only training episodes; use another metric"
            seed = self.results[values.index(None)].seed
            raise ValueError(f"seed {seed} of {self.label} has no {metric.label}, since {reason}")
        return metric

    def get_metric_values(self, name: str) -> list[float]:
        """Read a metric from each run.

        Args:
            name: The name of the metric, as for `get_metric`.

        Returns:
            The values, in seed order.

        Raises:
            ValueError: The task has no such metric, or a result lacks its value.
        """
        return list(self._metric_values[self.get_metric(name).name])

    @property
    def training_keywords(self) -> dict[str, str] | None:
        """The keywords of the envs that the agent made, or None if it learns from fitness only."""
        found = [x.training_keywords for x in self.results if x.training_keywords is not None]
        return merge_texts(found) if found else None

    @property
    def learns_from_steps(self) -> bool:
        """Whether the agent sees transitions, so that its evaluations are not comparable."""
        return self.training_keywords is not None

    @property
    def has_comparable_cost(self) -> bool:
        """Whether `cost` measures the agent's effort, which a learner's evaluations do not."""
        return self.cost == "steps" or not self.learns_from_steps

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

    @functools.cached_property
    def searched_network(self) -> dict[str, Any] | None:
        """The stored form of the network, or None if the agent proposes policies of other ones."""
        if (expected := self.setup["network"]) is None or "agent_defaults" not in self.setup:
            return expected
        for network in (result.policy.network for result in self.results):
            actual = json.loads(json.dumps(network.serialize()))
            # The stored form of a controller has its tuned weights.
            if actual != expected and not (network.has_start and network.kind == expected["kind"]):
                return None
        return expected

    @property
    def network_label(self) -> str:
        """The shape and the size of the network whose weights are searched."""
        if self.searched_network is None:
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
        records = [create_record(result, not self.counts_to_success) for result in self.results]
        for index, result in enumerate(self.results if self.cost == "steps" else ()):
            if (steps := get_step_cost(result)) is None:
                raise ValueError(
                    f"seed {result.seed} of {self.label} has no steps_to_success, since it was "
                    "saved before results had that value; run it again in a new directory"
                )
            records[index] = records[index]._replace(running_time=steps)
        return records

    @property
    def budget(self) -> int | None:
        """The budget of each run in the unit of `cost`, if it has one."""
        return self.get_value("max_simulated_steps" if self.cost == "steps" else "max_evaluations")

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

    def summary(self, *, cost: str = "evaluations") -> dict[str, Any]:
        """Compute the study's statistics.

        Args:
            cost: The unit of the running times, "evaluations" or "steps".

        Returns:
            The statistics by name, as docs/studies.md defines them. If requested seeds are missing,
            every estimate is None.

        Raises:
            ValueError: `cost` is unknown, or a result's file lacks its steps up to the success.
        """
        return dict(apply_cost([self], cost)[0]._summary)

    @functools.cached_property
    def _summary(self) -> dict[str, Any]:
        records = self.records
        estimates = summarize_records(records, self.cost)
        estimates |= summarize_results(self.results, self._metric_values)
        if self.missing_seeds:
            estimates = dict.fromkeys(estimates)
        elif self.cost == "evaluations" and (cell := self._find_published_cell()):
            estimates |= compare_with_published(records, self.setup["max_evaluations"], cell)
        return {
            "env_id": self.setup["env"]["id"],
            "agent": self.setup["agent"],
            "label": self.agent_label,
            "network": self.network_label,
            "keywords": serialize_keywords(self.changed_keywords),
            "settings": self.changed_settings,
            "training_keywords": self.training_keywords,
            "runs": len(records),
            "missing_runs": None if self.missing_seeds is None else len(self.missing_seeds),
            "solved": sum(record.solved for record in records),
            "cost": self.cost,
            "budget": self.budget,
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


def apply_cost(studies: Iterable[Study], cost: str, metric: str | None = None) -> list[Study]:
    """Return the studies with running times in the unit `cost`, unless `metric` replaces those."""
    cost = validate_choice("cost", cost, COSTS)
    if metric is not None and cost != "evaluations":
        raise ValueError(f"cost has no effect on metric={metric!r}; omit one of them")
    return [x if x.cost == cost else dataclasses.replace(x, cost=cost) for x in studies]


def find_mixed_versions(studies: Iterable[Study]) -> dict[str, list[str]]:
    """Return the versions of each package in which the results differ."""
    merged = merge_versions(result.versions for study in studies for result in study.results)
    return {name: versions for name, versions in merged.items() if len(versions) > 1}


def find_fitness_difference(studies: Sequence[Study]) -> str | None:
    """Return the name of a setting that may give the fitness of `studies` different meanings."""
    for name in _FITNESS_DEFINITION:
        if any(x.get_value(name) != studies[0].get_value(name) for x in studies):
            return name
    # A function is not traced, so only its name and its declared version identify it.
    versions = {
        x.setup.get("code_version", x.call_id) for x in studies if x.get_value("fitness_function")
    }
    return "code_version" if len(versions) > 1 else None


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
        if "code_version" in document or "formula_digest" in document:
            values |= {(name,): document.get(name) for name in ("code_version", "code_data")}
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
