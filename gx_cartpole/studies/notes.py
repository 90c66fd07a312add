"""This module writes the footnotes for the columns that a table of studies shows."""

from collections.abc import Collection, Iterator, Sequence

from ..presets import published
from ..utils.labels import format_changes
from . import columns
from .blocks import Block, create_interval_column
from .columns import Column
from .study import Study, find_fitness_difference, find_mixed_versions

_UNIT_NOTES = frozendict(
    evaluations="Counts are in evaluations, each of which scores one candidate.",
    steps="Counts are in simulated steps, without the successful candidate's own episodes and "
    "without tests of the success criterion.",
)
# The fields are the table's cost, and the id of the env whose block has the column.
_DEFINITIONS = frozendict(
    {
        columns.PROTOCOL: "Protocol: fixed keeps the training episodes; rotating draws new ones in "
        "each generation.",
        columns.MEAN: "Mean: the mean number of evaluations in a run.",
        columns.MEAN_INTERVAL: "Interval: the 95% bootstrap interval of the mean evaluations.",
        columns.ERT: "ERT: the expected running time, which is all runs' {cost} up to their first "
        "success, divided by the number of successes. Its 95% interval is in parentheses.",
        columns.MEDIAN: "Median: the median of the runs' {cost} up to their first success.",
        columns.WORST: "Worst: the maximum of the runs' {cost} up to their first success.",
        columns.TO_SUCCESS: "To success: the mean of the runs' {cost} up to their first success.",
        columns.FITNESS: "Fitness: the median fitness of the returned policies, with its 95% "
        "interval if there are at least 6 runs.",
        columns.TEST_SUCCESS: "Success: the mean fraction of the 200 test episodes in which a "
        "run's policy succeeds.",
        columns.HELD_OUT: "Held out: the mean success rate in 200 episodes that no search ran, "
        "which is unbiased by the stopping rule.",
        columns.RATIO: "Ratio: the mean evaluations divided by the published mean.",
        columns.VALIDATION_SUCCESS: "Success on {env_id}: the mean fraction of its 128 validation "
        "episodes in which a run's policy succeeds.",
        columns.SUCCESS_INTERVAL: "Its interval: the 95% bootstrap interval of the success rate.",
        columns.PUBLISHED_SCORE: "Published on {env_id}: the mean score and success rate of five "
        "runs in the fcmaes-rust tutorial, second-hand. Its optimizers are its own; ours are "
        "evosax's, fcmaes's and pycma.",
        columns.STEPS: "Steps: the mean number of steps that a run simulates for its training.",
        columns.TEST_STEPS: "Test steps: the mean number of steps that a run simulates in tests of "
        "the success criterion, which no other count includes.",
        columns.TIME: "Time: the total duration of all runs.",
    }
)


def _has_one_test(study: Study) -> bool:
    has_objective = study.get_value("fitness_function") or study.get_value("reward_function")
    return not has_objective and study.evaluator_class.has_one_test(study.task)


def _has_spent_budgets(study: Study) -> bool:
    return all(record.solved or record.running_time == study.budget for record in study.records)


def _generate_column_notes(block: Block, column: Column) -> Iterator[str]:
    """Yield the definition of `column`, and how the task and the studies of `block` affect it."""
    studies, cost = block.studies, block.cost
    first, metric = studies[0], studies[0].validation_metric
    if column in _DEFINITIONS:
        yield _DEFINITIONS[column].format(cost=cost, env_id=first.task.id)
    if column == columns.MEAN and not first.counts_to_success:
        yield "The mean counts the whole generation of a run's first success."
    if column in (columns.ERT, columns.MEAN) and any(map(_has_one_test, studies)):
        yield (
            f"On {first.env_label}, one candidate per generation is tested for success. Smaller "
            "generations get more tests, and so can succeed earlier."
        )
    if column == columns.FITNESS:
        if first.task.is_random:
            yield "With random episodes, the fitness is that in 200 episodes that no search ran."
        if name := find_fitness_difference([x for x in studies if not x.missing_seeds]):
            yield f"On {first.env_label}, the fitness is not comparable, since {name} may differ."
    if column == columns.PUBLISHED_MEAN:
        yield " ".join(published.SOURCES.get(first.get_value("setup"), "").split())
    if column == columns.WORST_SEED and metric:
        yield f"Worst seed on {first.task.id}: the run with the worst {metric.label}."
    elif column == columns.WORST_SEED:
        yield (
            "Worst seed: the unsolved run with the lowest fitness, or else the run with the most "
            f"{cost} to success."
        )
    if metric and column == columns.SOLVED:
        yield f"Solved on {first.task.id}: the final policy succeeds in 95% of 1,024 test episodes."
    if metric and column == columns.ERT:
        yield f"On {first.task.id}, only final policies are tested, so a run counts all its {cost}."
    if metric and column == columns.create_metric_column(metric):
        label = metric.axis_label.capitalize()
        yield f"{label}: the mean over the runs, each on its own 128 validation episodes."
    if metric and column == create_interval_column(metric):
        yield f"Interval on {first.task.id}: the 95% bootstrap interval of the mean {metric.label}."
    for task_metric in (x for x in first.task_metrics if column == columns.create_metric_column(x)):
        yield f"{task_metric.axis_label}: the mean over all runs' test episodes."


def _generate_mark_notes(block: Block, shown: set[Column]) -> Iterator[str]:
    """Yield the meaning of each mark in the cells of the columns `shown`."""

    def has_mark(mark: str, *marked_columns: Column) -> bool:
        return any(mark in row.get(x, "") for row in block.rows for x in shown & {*marked_columns})

    studies = block.studies
    if has_mark("≥", columns.MEAN, columns.TO_SUCCESS, columns.RATIO):
        has_spent_budgets = all(map(_has_spent_budgets, studies))
        spent = "the whole budget" if has_spent_budgets else f"the {block.cost} that they spent"
        yield f"≥ Unsolved runs count with {spent}, so the true value is higher."
    if has_mark("failed", columns.RATIO):
        yield "A ratio that names failed runs leaves them out, as the published mean did."
    if has_mark("unknown", columns.FITNESS):
        yield "Unknown: a result has no fitness in held-out episodes."
    if has_mark("§", columns.SOLVED):
        yield '§ "Solved" refers to the episodes of the run itself, and not to the full criterion.'
    if has_mark("†", columns.SOLVED):
        yield "† Seeds may be missing, which would lower the counts; run the study again."
    if any(study.missing_seeds for study in studies):
        yield (
            "A study with missing seeds has no estimates, since fast runs finish first; run it "
            "again."
        )
    if columns.AGENT in shown and not all(study.has_comparable_cost for study in studies):
        yield "* Learns from every transition, not from one number per episode: not comparable."
    for study in (x for x in studies if x.training_keywords and columns.AGENT in shown):
        keywords = format_changes(study.training_keywords or {})
        yield f"{study.agent_label} trains on {study.env_label} with {keywords}."


def list_notes(blocks: Sequence[Block], names: Collection[str] | None = None) -> list[str]:
    """Return the footnotes for the columns that have `names`, by default for all columns."""
    pairs = [(block, x) for block in blocks for x in block.columns]
    pairs = [(block, x) for block, x in pairs if names is None or x.name in names]
    notes = [_UNIT_NOTES[block.cost] for block, x in pairs if x.is_cost or x == columns.MEAN]
    notes += (x for pair in pairs for x in _generate_column_notes(*pair))
    shown = {column for _, column in pairs}
    notes += (x for block in blocks for x in _generate_mark_notes(block, shown))
    if mixed := find_mixed_versions(study for block in blocks for study in block.studies):
        packages = "; ".join(f"{name} {' and '.join(found)}" for name, found in mixed.items())
        notes.append(f"These results mix versions: {packages}.")
    return list(dict.fromkeys(filter(None, notes)))
