"""Every table, plot, test and export takes a run's success and cost from its record."""

from typing import NamedTuple

from ..search.result import Result

COSTS = ("evaluations", "steps")


class RunRecord(NamedTuple):
    """A record is what a run contributes to the statistics of its study."""

    seed: int
    solved: bool  # whether any of its candidates, or its final policy, met the task's criterion
    running_time: int  # the cost up to the first success, or without one all that it spent
    counted_evaluations: int  # the evaluations, by the counting rule of the task's setup


def get_step_cost(result: Result) -> int | None:
    """Return the running time in steps, or None if the result's file lacks it."""
    return result.steps_to_success if result.evaluations_to_success else max(result.steps, 1)


def read_metric_values(result: Result, is_random: bool) -> dict[str, float | None]:
    """Return a run's value of each metric. On random episodes, training fitness includes luck."""
    return {
        "fitness": result.holdout_fitness if is_random else result.fitness,
        "success_rate": result.success_rate,
        "holdout_success_rate": result.holdout_success_rate,
        **(result.validation or {}),
        **result.task_metrics,
    }


def create_record(result: Result, counts_whole_generations: bool) -> RunRecord:
    """A run that went on after its first success is counted up to that success by either rule."""
    if not result.evaluations_to_success:
        return RunRecord(result.seed, result.solved, result.evaluations, result.evaluations)
    running_time = result.evaluations_to_success
    has_whole_count = counts_whole_generations and result.reason == "solved"
    return RunRecord(
        result.seed, True, running_time, result.evaluations if has_whole_count else running_time
    )
