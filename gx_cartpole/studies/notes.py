"""This module writes the footnotes for the columns that a table of studies shows."""

from collections.abc import Collection, Iterator, Mapping, Sequence

from ..presets import published
from ..utils.labels import format_changes
from . import columns
from .blocks import Block
from .columns import Column
from .study import Study, find_mixed_versions

_COUNT_COLUMNS = (columns.MEAN, columns.ERT, columns.MEDIAN, columns.WORST, columns.TO_SUCCESS)
_UNIT_NOTES = frozendict(
    evaluations="Counts are in evaluations, each of which scores one candidate.",
    steps="Counts are in simulated steps, without the successful candidate's own episodes and "
    "without tests\nof the success criterion.",
)
_COST_NOTES = frozendict(
    {
        columns.STEPS: "Steps: simulated per run in its evaluations\nand its training envs.",
        columns.TEST_STEPS: "Test steps: per run in tests of the success criterion,\n"
        "which no count includes.",
        columns.TIME: "Time: of all runs.",
    }
)


def _has_one_test(study: Study) -> bool:
    has_objective = study.get_value("fitness_function") or study.get_value("reward_function")
    return not has_objective and study.evaluator_class.has_one_test(study.task)


def _has_spent_budgets(study: Study) -> bool:
    return all(record.solved or record.running_time == study.budget for record in study.records)


def _join_shown(texts: Mapping[Column, str], shown: Collection[Column], separator: str) -> str:
    return separator.join(text for column, text in texts.items() if column in shown)


def _generate_notes(block: Block, shown: set[Column], cost_note: str) -> Iterator[str]:
    def has_mark(mark: str, *marked_columns: Column) -> bool:
        return any(mark in row.get(x, "") for row in block.rows for x in shown & {*marked_columns})

    studies, metric = block.studies, block.studies[0].validation_metric
    cost = block.cost
    if shown.intersection(_COUNT_COLUMNS):
        yield _UNIT_NOTES[cost]
    if any(study.missing_seeds for study in studies):
        yield (
            "A study with missing seeds has no estimates, since fast runs finish first; run it "
            "again."
        )
    if columns.ERT in shown:
        yield (
            f"ERT: the expected running time, which is all runs' {cost} up to their first "
            "success, over the\nnumber of successes; with its 95% interval."
        )
    if shown & {columns.ERT, columns.MEAN} and any(map(_has_one_test, studies)):
        yield (
            "With this fitness, one candidate per generation is tested for success. Smaller "
            "generations get more\ntests, and so can succeed earlier."
        )
    if names := _join_shown({x: x.name for x in (columns.MEDIAN, columns.WORST)}, shown, " and "):
        yield f"{names.capitalize()}: of the {cost} up to the first success."
    if columns.MEAN in shown:
        interval = ", with its 95% bootstrap interval" * (columns.MEAN_INTERVAL in shown)
        yield f"Mean: of the evaluations{interval}."
    clauses = {
        columns.MEAN: "The mean counts whole generations, as published ones do",
        columns.TO_SUCCESS: '"to success" is the mean up to the first\nsuccess',
    }
    if columns.MEAN not in block.columns:
        clauses = {
            columns.TO_SUCCESS: f"To success: the mean of the {cost} up to the first success"
        }
    if columns.TO_SUCCESS in block.columns and (text := _join_shown(clauses, shown, "; ")):
        yield f"{text}."
    if cost_note:
        yield cost_note
    if has_mark("≥", columns.MEAN, columns.TO_SUCCESS, columns.RATIO):
        has_spent_budgets = all(map(_has_spent_budgets, studies))
        spent = "the whole budget" if has_spent_budgets else f"the {cost} that they spent"
        yield f"≥ Unsolved runs count with {spent}, so the true mean is higher."
    if has_mark("failed", columns.RATIO):
        yield "A ratio that names failed runs leaves them out, as the published mean did."
    if columns.FITNESS in shown:
        episodes = "200 episodes that no search ran" if studies[0].task.is_random else "training"
        yield (
            f"Fitness: the median of the returned policies' fitness in {episodes},\nwith its 95% "
            "interval if there are at least 6 runs."
        )
    if has_mark("unknown", columns.FITNESS):
        yield "Unknown: the results were saved without that value, or have a fitness_function."
    for study in (x for x in studies if x.training_keywords and columns.AGENT in shown):
        keywords = format_changes(study.training_keywords or {})
        yield f"{study.agent_label} trains on {study.env_label} with\n{keywords}."
    if columns.TEST_SUCCESS in shown:
        yield (
            "Success: the mean fraction of the 200 test episodes in which a run's policy succeeds."
        )
    if columns.HELD_OUT in shown:
        yield (
            "Held out: the mean success rate in 200 episodes that no search ran, which is unbiased "
            "by the\nstopping rule."
        )
    for task_metric in studies[0].task_metrics:
        if columns.create_metric_column(task_metric) in shown:
            yield f"{task_metric.axis_label}: the mean over all runs' test episodes."
    if has_mark("§", columns.SOLVED):
        yield (
            '§ Here "solved" refers to the seed\'s own start, or to its validation set. `verify` '
            "applies the\nfull criterion."
        )
    if has_mark("†", columns.SOLVED):
        yield (
            "† The directory does not record the requested seeds. If the study was interrupted, "
            "its estimates\nare too low. Running it again with its seeds completes it."
        )
    if columns.AGENT in shown and cost != "steps" and any(x.learns_from_steps for x in studies):
        yield "* Learns from every transition, not from one number per episode: not comparable."
    if columns.RATIO in block.columns and shown & {columns.PUBLISHED_MEAN, columns.RATIO}:
        yield published.SOURCES.get(studies[0].get_value("setup"), "")
    score_columns = columns.VALIDATION_SUCCESS, columns.PUBLISHED_SCORE
    if metric and shown & {columns.create_metric_column(metric), *score_columns}:
        yield published.SWING_UP_CAVEATS
    if columns.WORST_SEED in shown and metric:
        yield f"Worst seed: the run with the worst {metric.label}."
    elif columns.WORST_SEED in shown:
        yield (
            "Worst seed: an unsolved run if there is one, and otherwise the run with the most "
            f"{cost} to success. Among unsolved runs, the one with the lowest fitness."
        )


def list_notes(blocks: Sequence[Block], names: Collection[str] | None = None) -> list[str]:
    """Return the footnotes for the columns that have `names`, by default for all columns."""
    shown = {x for block in blocks for x in block.columns if names is None or x.name in names}
    cost_note = _join_shown(_COST_NOTES, shown, " ")
    notes = [
        x for block in blocks for x in _generate_notes(block, shown & {*block.columns}, cost_note)
    ]
    if mixed := find_mixed_versions(study for block in blocks for study in block.studies):
        packages = "; ".join(f"{name} {' and '.join(found)}" for name, found in mixed.items())
        notes.append(f"These results mix versions: {packages}.")
    return list(dict.fromkeys(notes))
