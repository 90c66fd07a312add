"""Every table, plot, test and export takes a run's success and cost from its record."""

from typing import NamedTuple

from ..search.result import Result


class RunRecord(NamedTuple):
    """A record is what a run contributes to the statistics of its study."""

    seed: int
    solved: bool  # whether any of its candidates, or its final policy, met the task's criterion
    running_time: int  # the evaluations up to the first success, or without one all that it spent
    counted_evaluations: int  # the same, by the counting rule of the task's setup


def create_record(result: Result, counts_whole_generations: bool) -> RunRecord:
    """A run that went on after its first success is counted up to that success by either rule."""
    if not result.evaluations_to_success:
        return RunRecord(result.seed, result.solved, result.evaluations, result.evaluations)
    running_time = result.evaluations_to_success
    has_whole_count = counts_whole_generations and result.reason == "solved"
    return RunRecord(
        result.seed, True, running_time, result.evaluations if has_whole_count else running_time
    )
