"""This module builds the cells and notes of a table of studies, for every format."""

import html
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

from ..agents.registry import AGENTS, AgentKind
from ..evaluation.registry import EVALUATORS
from ..presets import published
from ..utils.display import format_html_table
from ..utils.labels import find_common_items, format_changes
from .study import Study, find_mixed_versions, group_by_env

EVALUATION_COLUMNS = ("mean", "ERT", "median", "worst", "to success")
MAX_HTML_ROWS = 200


class Note(NamedTuple):
    text: str
    columns: tuple[str, ...] = ()  # those that it explains; without any, it is on the whole table
    is_applicable: bool = True

    def explains(self, names: Collection[str]) -> bool:
        """Return whether the note applies to a table with the columns `names`."""
        return not self.columns or any(name in names for name in self.columns)


class Block(NamedTuple):
    """A block is the part of a table that has the studies of one env."""

    title: str
    names: list[str]  # of the columns
    rows: list[list[str]]


def _get_settings_without_protocol(study: Study) -> dict[str, Any]:
    """Omit the protocol, which has a column and published figures of its own."""
    return {name: value for name, value in study.changed_settings.items() if name != "protocol"}


def _is_model_learner(agent: str) -> bool:
    return agent in AGENTS and AGENTS[agent].kind is AgentKind.MODEL


def _format_count(value: float | None) -> str:
    if value is None:
        return "unsolved"
    return f"{value:,.0f}" if value >= 100 or value == int(value) else f"{value:.1f}"


def _format_interval(
    summary: dict[str, Any], name: str, format_bound: Callable[[float], str]
) -> str:
    bounds = summary[f"{name}_low"], summary[f"{name}_high"]
    return "" if None in bounds else "–".join(map(format_bound, bounds))


def _get_published_cells(summary: dict[str, Any], mark: str) -> dict[str, str]:
    if "published_mean" not in summary:
        return {"published": "", "ratio": ""}
    ratio = f"{mark}{summary['published_ratio']:.2f}"
    if "published_ratio_omits" in summary:
        ratio = f"{summary['published_ratio']:.2f} ({summary['published_ratio_omits']} failed)"
    return {"published": _format_count(summary["published_mean"]), "ratio": ratio}


def _get_ert_cells(summary: dict[str, Any]) -> dict[str, str]:
    interval = _format_interval(summary, "ert", _format_count)
    ert = "∞" if summary["ert"] is None else _format_count(summary["ert"])
    return {"ERT": f"{ert} ({interval})" if interval else ert}


def _get_evaluation_cells(study: Study, summary: dict[str, Any]) -> dict[str, str]:
    lower_bound_mark = "≥" * summary["mean_is_lower_bound"]
    to_success = _format_count(summary["mean_evaluations_to_success"])
    rates = {"success": "mean_success_rate", "held out": "mean_holdout_success_rate"}
    return {
        "mean": lower_bound_mark + _format_count(summary["mean_evaluations"]),
        "interval": _format_interval(summary, "evaluations", _format_count),
        **_get_ert_cells(summary),
        "median": _format_count(summary["median_evaluations"]),
        "worst": _format_count(summary["worst_evaluations"]),
        "to success": "" if study.counts_to_success else lower_bound_mark + to_success,
        **{name: f"{summary[key]:.1%}" if key in summary else "" for name, key in rates.items()},
        **_get_published_cells(summary, lower_bound_mark),
    }


def _get_score_cells(study: Study, summary: dict[str, Any]) -> dict[str, str]:
    protocol = study.setup["settings"]["protocol"]
    figures = study.has_defaults("protocol") and published.SWING_UP.get(
        (summary["agent"], protocol)
    )
    return {
        "protocol": protocol,
        "score": f"{summary['mean_score']:.3f}",
        "interval": _format_interval(summary, "score", "{:.3f}".format),
        "success": f"{summary['mean_success_rate']:.1%}",
        "its interval": _format_interval(summary, "success_rate", "{:.1%}".format),
        **_get_ert_cells(summary),
        "published": f"{figures[0]:.3f}, {figures[1]:.1%}" if figures else "",
    }


def _get_cells(
    study: Study, omitted_settings: Collection[str], has_network: bool
) -> dict[str, str]:
    summary = study.summary()
    settings = _get_settings_without_protocol(study)
    get_metric_cells = _get_score_cells if "mean_score" in summary else _get_evaluation_cells
    has_earlier_criterion = study.task.is_random and study.results[0].success_rate is None
    marks = "§" * has_earlier_criterion + "†" * (study.missing_seeds is None)
    estimates = {}
    if not study.missing_seeds:
        test_steps = round(summary["mean_test_steps"])
        estimates = {
            **get_metric_cells(study, summary),
            "steps": _format_count(round(summary["mean_steps"])),
            "test steps": _format_count(test_steps) if test_steps else "",
            "time": f"{summary['seconds']:.1f} s",
        }
    return {
        "agent": (study.custom_label or summary["agent"])
        + "*" * _is_model_learner(summary["agent"]),
        "network": study.network_label if has_network else "",
        "solved": study.format_solved_count() + marks,
        **estimates,
        "settings": format_changes(
            {k: x for k, x in settings.items() if k not in omitted_settings}
        ),
    }


def _has_one_test(study: Study) -> bool:
    has_objective = study.get_value("fitness_function") or study.get_value("reward_function")
    return not has_objective and EVALUATORS[study.task.evaluator_name].has_one_test(study.task)


def _has_spent_budgets(study: Study) -> bool:
    budget = study.setup["max_evaluations"]
    return all(record.solved or record.running_time == budget for record in study.records)


def _list_notes(group: Sequence[Study], names: list[str], rows: list[dict[str, str]]) -> list[Note]:
    def has_mark(column: str, mark: str) -> bool:
        return any(mark in row.get(column, "") for row in rows)

    source = published.SOURCES.get(group[0].get_value("setup"), "")
    has_spent_budgets = all(map(_has_spent_budgets, group))
    unsolved_cost = "the whole budget" if has_spent_budgets else "the evaluations that they spent"
    notes = [
        Note("Counts are in evaluations, each of which scores one candidate.", EVALUATION_COLUMNS),
        Note(
            "A study with missing seeds has no estimates, since fast runs finish first; run it "
            "again.",
            (),
            any(study.missing_seeds for study in group),
        ),
        Note(
            "ERT: the expected running time, which is all runs' evaluations up to their first "
            "success, over the\n"
            "number of successes; with its 95% interval.",
            ("ERT",),
        ),
        Note(
            "With this fitness, one candidate per generation is tested for success. Smaller "
            "generations get more\n"
            "tests, and so can succeed earlier.",
            ("ERT", "mean"),
            "mean" in names and any(map(_has_one_test, group)),
        ),
        Note(
            "Median and worst: of the evaluations up to the first success.",
            ("median", "worst"),
        ),
        Note(
            "Mean: of the evaluations, with its 95% bootstrap interval.",
            ("mean",),
        ),
        Note(
            'The mean counts whole generations, as published ones do; "to success" is the mean '
            "up to the first\n"
            "success.",
            ("mean", "to success"),
            "to success" in names,
        ),
        Note(
            "Steps: simulated per run in its evaluations. Test steps: per run in tests of the "
            "success criterion,\n"
            "which no count includes. Time: of all runs.",
            ("steps", "test steps", "time"),
        ),
        Note(
            f"≥ Unsolved runs count with {unsolved_cost}, so the true mean is higher.",
            ("mean", "to success", "ratio"),
            has_mark("mean", "≥"),
        ),
        Note(
            "A ratio that names failed runs leaves them out, as the published mean did.",
            ("ratio",),
            has_mark("ratio", "failed"),
        ),
        Note(
            "Success: the mean fraction of the 200 test episodes in which a run's policy succeeds.",
            ("success",),
            "mean" in names,
        ),
        Note(
            "Held out: the mean success rate in 200 episodes that no search ran, which is unbiased "
            "by the\nstopping rule. It is empty if a run was saved by release 0.2.0 or earlier.",
            ("held out",),
        ),
        Note(
            '§ Saved by release 0.1.0, where "solved" meant the seed\'s own start, or for swing-'
            "up its validation\n"
            "set. `verify` applies today's criterion.",
            ("solved",),
            has_mark("solved", "§"),
        ),
        Note(
            "† Saved by release 0.2.0, which did not record the requested seeds. If the study "
            "was interrupted,\n"
            "its estimates are too low. Running it again with its seeds completes it.",
            ("solved",),
            has_mark("solved", "†"),
        ),
        Note(
            "* Learns from every transition, not from one number per episode: not comparable.",
            ("agent",),
            any(_is_model_learner(study.setup["agent"]) for study in group),
        ),
        Note(source, ("published", "ratio"), "ratio" in names),
        Note(published.SWING_UP_CAVEATS, ("score", "success", "published"), "score" in names),
    ]
    return [note for note in notes if note.is_applicable and note.explains(names)]


def group_studies_into_blocks(studies: Sequence[Study]) -> dict[str, list[Study]]:
    """Return each block's studies by env label, with the agents that learn a model last."""
    return {
        env_label: sorted(group, key=lambda study: _is_model_learner(study.setup["agent"]))
        for env_label, group in group_by_env(studies).items()
    }


def build_blocks(
    studies: Sequence[Study], *, is_compact: bool = False
) -> tuple[list[Block], list[Note]]:
    """Return the blocks and their notes. A compact block's title has its rows' common settings."""
    blocks = []
    notes: dict[Note, None] = {}
    for env_label, group in group_studies_into_blocks(studies).items():
        common = find_common_items(map(_get_settings_without_protocol, group)) if is_compact else {}
        title = f"{env_label}: {format_changes(common)}" if common else env_label
        has_network = len({repr(study.setup["network"]) for study in group}) > 1
        rows = [_get_cells(study, common, has_network) for study in group]
        names = [name for name in max(rows, key=len) if any(row.get(name) for row in rows)]
        blocks.append(Block(title, names, [[row.get(name, "") for name in names] for row in rows]))
        notes |= dict.fromkeys(_list_notes(group, names, rows))
    if mixed := find_mixed_versions(studies):
        packages = "; ".join(f"{name} {' and '.join(found)}" for name, found in mixed.items())
        notes[Note(f"These results mix versions: {packages}.")] = None
    return blocks, list(notes)


def build_html_blocks(studies: Sequence[Study]) -> tuple[list[Block], list[Note]]:
    """Return the blocks of the first `MAX_HTML_ROWS` studies, and note any that are omitted."""
    blocks, notes = build_blocks(studies[:MAX_HTML_ROWS])
    if len(studies) > MAX_HTML_ROWS:
        notes.append(Note(f"The first {MAX_HTML_ROWS} of {len(studies):,} studies are shown."))
    return blocks, notes


def format_html(studies: Sequence[Study]) -> str:
    blocks, notes = build_html_blocks(studies)
    tables = "".join(format_html_table(*block) for block in blocks)
    return f"{tables}<p><small>{'<br>'.join(html.escape(x.text) for x in notes)}</small></p>"
