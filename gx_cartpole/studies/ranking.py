"""This module ranks agents across tasks, and tests each pair of them."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy.stats

from ..utils.display import format_html_table
from ..utils.labels import align_columns
from ..utils.validation import FloatArray
from .comparison import LEVEL, get_shared_metric, validate_comparable, validate_running_times
from .statistics import Interval, compute_bootstrap_interval
from .study import Study, apply_cost, group_by_env


@dataclass(frozen=True)
class Ranking:
    """`rank_agents` returns this, which prints as a table. `plots.plot_ranking` draws it.

    Attributes:
        criterion: A description of what ranks the runs.
        seed_count: The number of seeds of each study.
        mean_ranks: Each agent's mean rank over tasks and seeds, the best first. 1 is the best rank.
        intervals: The 95% interval of each agent's mean rank.
        task_ranks: By the label of each task, each agent's mean rank over the seeds.
        p_values: By each pair of agents, in either order, the p-value with Holm's correction.
        outperformed: By agent, the agents that it beats with a p-value below 0.05.
    """

    criterion: str
    seed_count: int
    mean_ranks: dict[str, float]
    intervals: dict[str, Interval]
    task_ranks: dict[str, dict[str, float]]
    p_values: dict[tuple[str, str], float]
    outperformed: dict[str, list[str]]

    @property
    def title(self) -> str:
        """A line that says what was ranked."""
        noun = "seed" if self.seed_count == 1 else "seeds"
        return f"Mean rank by {self.criterion}, over {self.seed_count:,} {noun}"

    def _list_rows(self) -> list[list[str]]:
        rows = [["agent", "all tasks", "95% interval", *self.task_ranks, "beats (Holm, p < 0.05)"]]
        for agent, rank in self.mean_ranks.items():
            interval = "{:.2f}–{:.2f}".format(*self.intervals[agent])
            by_task = (f"{ranks[agent]:.2f}" for ranks in self.task_ranks.values())
            beaten = "; ".join(self.outperformed[agent])
            rows.append([agent, f"{rank:.2f}", interval, *by_task, beaten])
        return rows

    def __str__(self) -> str:
        rows = self._list_rows()
        return f"{self.title}\n{align_columns(rows, (0, len(rows[0]) - 1))}"

    def _repr_html_(self) -> str:
        names, *rows = self._list_rows()
        return format_html_table(self.title, names, rows)


def adjust_p_values(p_values: Sequence[float]) -> FloatArray:
    """Apply Holm's correction. SciPy corrects only for the rate of false discoveries."""
    order, adjusted = np.argsort(p_values), np.empty(len(p_values))
    products = np.take(p_values, order) * np.arange(len(order), 0, -1)
    adjusted[order] = np.maximum.accumulate(products).clip(max=1)
    return adjusted


def compare_pairs(ranks: FloatArray) -> dict[tuple[int, int], tuple[bool, float]]:
    """Return for each pair of agents whether the first wins more seeds, and the adjusted p-value.

    `ranks` is indexed by agent, task and seed. Runs of one seed may share random numbers, also
    across tasks, so only seeds are independent. An agent wins a seed if it wins more of its tasks.
    """
    pairs, has_won, p_values = list(itertools.combinations(range(len(ranks)), 2)), [], []
    for first, second in pairs:
        margins = np.sign(ranks[second] - ranks[first]).sum(0)
        wins, count = int(np.sum(margins > 0)), int(np.count_nonzero(margins))
        has_won.append(2 * wins > count)
        p_values.append(scipy.stats.binomtest(wins, count).pvalue if count else 1.0)
    tests = zip(has_won, adjust_p_values(p_values).tolist(), strict=True)
    return dict(zip(pairs, tests, strict=True))


def _select_metric(study: Study, metric: str | None) -> str | None:
    """Return the metric that ranks the runs of the study's task, or None for the running time."""
    return study.validation_metric.name if metric is None and study.validation_metric else metric


def _rank_runs(studies: Sequence[Study], metric: str | None) -> FloatArray:
    """Return the ranks by study and seed, for the studies of one task."""
    metric = _select_metric(studies[0], metric)
    if metric is None:
        validate_running_times(studies)
        losses = np.array([[x.running_time for x in study.records] for study in studies], float)
        is_solved = np.array([[x.solved for x in study.records] for study in studies])
        if np.sum(~is_solved, 0).max() > 1:
            unsolved_ranks = losses.max() + _rank_runs(studies, "fitness")
            return scipy.stats.rankdata(np.where(is_solved, losses, unsolved_ranks), axis=0)
        return scipy.stats.rankdata(np.where(is_solved, losses, np.inf), axis=0)
    if (declared := get_shared_metric(studies, metric)).direction is None:
        raise ValueError(f"the metric {metric} has no direction, so it cannot rank runs")
    values = np.array([study.get_metric_values(declared.name) for study in studies])
    return scipy.stats.rankdata(-declared.sign * values, axis=0)


def _arrange_by_task(studies: Sequence[Study]) -> tuple[list[str], dict[str, list[Study]]]:
    """Return the agents' labels, and by task their studies in that order."""
    agents = list(dict.fromkeys(study.agent_label for study in studies))
    if len(agents) < 2:
        raise ValueError(f"a ranking needs the studies of at least 2 agents, not {len(agents)}")
    groups = group_by_env(studies)
    for task, group in groups.items():
        labels = [study.agent_label for study in group]
        for agent in (x for x in agents if labels.count(x) != 1):
            raise ValueError(
                f"{task} has {labels.count(agent)} studies of {agent}, and a ranking needs 1 of "
                "each agent. If an agent's settings differ by task, give its studies one label"
            )
        group.sort(key=lambda study: agents.index(study.agent_label))
    seeds = [record.seed for record in studies[0].records]
    for study in (x for x in studies if [record.seed for record in x.records] != seeds):
        raise ValueError(
            f"{study.label} has other seeds than {studies[0].label}; a ranking needs the same "
            "ones, which gx.load_studies(directory, seeds) can select"
        )
    return agents, groups


def rank_agents(
    studies: Sequence[Study], *, metric: str | None = None, cost: str = "evaluations"
) -> Ranking:
    """Rank the agents' runs of each task and seed, and test each pair of agents by a sign test.

    Args:
        studies: One study of each agent on each task, all with the same seeds. Studies are of one
            agent if their `agent_label` is equal.
        metric: The name of the metric that ranks the runs, such as "fitness". By default, solved
            runs come first by their running time, and the others follow by their fitness. On the
            randomized swing-up, the default is the score.
        cost: The unit of the running time, "evaluations" or "steps".

    Returns:
        The mean ranks, and p-values that are corrected for the number of pairs.

    Raises:
        ValueError: A study is missing, repeated or incomplete, the seeds differ, a result lacks
            a value that the ranking needs, or a learner's cost is in evaluations.
    """
    if not isinstance(studies, Sequence):
        raise ValueError(f"expected a list of studies, such as gx.sweep returns, not {studies!r}")
    validate_comparable(studies)
    if len(metrics := {_select_metric(study, metric) for study in studies}) == 1:
        (metric,) = metrics  # If one metric ranks every task, a cost has no effect.
    agents, groups = _arrange_by_task(apply_cost(studies, cost, metric))
    ranks = np.stack([_rank_runs(group, metric) for group in groups.values()], axis=1)
    order = np.argsort(ranks.mean((1, 2)), kind="stable")
    ranks, agents = ranks[order], [agents[index] for index in order]
    p_values, outperformed = {}, {agent: list[str]() for agent in agents}
    for pair, (has_first_won, p_value) in compare_pairs(ranks).items():
        winner, loser = (agents[index] for index in pair[:: 1 if has_first_won else -1])
        p_values[winner, loser] = p_values[loser, winner] = p_value
        outperformed[winner] += [loser] * (p_value < LEVEL)
    # One seed gives no estimate of the variance, so it excludes no rank.
    intervals = [
        compute_bootstrap_interval(x) if len(x) > 1 else (1.0, float(len(agents)))
        for x in ranks.mean(1)
    ]
    if metric is not None:
        criterion = studies[0].get_metric(metric).label
    else:
        defaults = (x.validation_metric for x in studies)
        labels = (x.label if x else f"{cost} to success, then fitness" for x in defaults)
        criterion = " or ".join(dict.fromkeys(labels))
    return Ranking(
        criterion,
        ranks.shape[2],
        dict(zip(agents, ranks.mean((1, 2)).tolist(), strict=True)),
        dict(zip(agents, intervals, strict=True)),
        {
            task: dict(zip(agents, means, strict=True))
            for task, means in zip(groups, ranks.mean(2).T.tolist(), strict=True)
        },
        p_values,
        outperformed,
    )
