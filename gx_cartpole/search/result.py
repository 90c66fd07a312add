"""This module defines the records that a search gives to its caller."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ..evaluation.base import compute_rate_interval
from ..evaluation.metrics import get_task_metrics
from ..evaluation.registry import EVALUATORS
from ..policies.base import Policy
from ..tasks.registry import format_task_label
from ..utils.display import format_html_fields
from ..utils.metrics import Metric

# A search that ended for one of these reasons can be continued with the same budget.
PARTIAL_REASONS = ("interrupted", "error", "callback")


class Generation(NamedTuple):
    """A search passes this to its `callback` after each generation.

    Attributes:
        number: The number of the generation, from 1.
        evaluations: The number of evaluations so far.
        best_fitness: The training fitness of `best`.
        mean_fitness: The mean training fitness of the generation.
        best: The generation's solution if it has one, and otherwise its fittest candidate.
    """

    number: int
    evaluations: int
    best_fitness: float
    mean_fitness: float
    best: Policy


@dataclass(frozen=True)
class Result:
    """A result holds a search's policy and its cost. Equal searches give equal results.

    Attributes:
        env_id: The id of the env.
        agent: The name of the agent.
        seed: The seed of the search.
        solved: Whether `policy` meets the task's criterion. This is the result's truth value.
        reason: Why the search ended: "solved", "budget", "callback", "interrupted", "error",
            "returned", or the message of the optimizer's `Exhausted`, such as "extinction".
        evaluations: The number of evaluations, in whole generations.
        evaluations_to_success: The number up to the first successful candidate, or None.
        generations: The number of generations.
        restarts: The number of restarts that the optimizer reports.
        steps: The number of steps simulated in the evaluations, and in the objective's envs.
        fitness: The training fitness of the best candidate.
        policy: The solution, or else the best policy so far.
        uncounted: The numbers of tests, rollouts and steps outside the budget, by name.
        validation: For swing-up, the metrics on the seed's validation set; otherwise None.
        curve: Pairs of evaluations and the best fitness so far. For swing-up, the second entry is
            minus the monitor's score.
        seconds: The duration of the search, including earlier calls that it continued.
        success_rate: With random episodes, the rate that `verify` gives; otherwise None.
        versions: The versions of Python and of the packages that produced the result.
        improvements: The evaluation number and the fitness of each candidate that beat all before
            it. It is None if the result's file lacks them.
        holdout_success_rate: The success rate on the reset seeds 1,000 to 1,199. A search ends once
            `success_rate` is high enough, so only this rate is unbiased. It is None if no episode
            is random, for the randomized swing-up, and if the result's file lacks it.
        task_metrics: For a task of your own, the value of each of its `metrics` for `policy`.
        steps_to_success: The `steps` before the first successful candidate's own episodes, and at
            least 1. It is None without a success, and if the result's file lacks it.
        holdout_fitness: With random episodes, the fitness of `policy` in episodes that the search
            never ran. It is None with a `fitness_function`, and if the result's file lacks it.
        training_keywords: If the agent made envs with its objective, the text of each keyword in
            which they differ from the search's env; otherwise None.
        curve_steps: The `steps` at each point of `curve`, or None if the result's file lacks them.
        reporters: The neat-python reporters that observed the search. Files do not hold them.
    """

    env_id: str
    agent: str
    seed: int
    solved: bool
    reason: str
    evaluations: int
    evaluations_to_success: int | None
    generations: int
    restarts: int
    steps: int
    fitness: float
    policy: Policy
    uncounted: dict[str, int]
    validation: dict[str, Any] | None
    curve: list[list[float]] = field(repr=False)
    seconds: float = field(default=0.0, compare=False)
    success_rate: float | None = None
    versions: Mapping[str, str] = field(default=frozendict(), compare=False, repr=False)
    improvements: list[list[float]] | None = field(default=None, repr=False)
    reporters: Sequence[Any] = field(default=(), compare=False, repr=False)
    holdout_success_rate: float | None = None
    task_metrics: dict[str, float] = field(default_factory=dict)
    steps_to_success: int | None = None
    holdout_fitness: float | None = None
    training_keywords: dict[str, str] | None = None
    curve_steps: list[int] | None = field(default=None, repr=False)

    def list_task_metrics(self) -> list[tuple[Metric, float]]:
        """Pair the task's own metrics with their values.

        Returns:
            The `Metric` and the value of each entry of `task_metrics` that the task declares.
        """
        metrics = get_task_metrics(self.policy.task) if self.policy.task else ()
        return [(x, self.task_metrics[x.name]) for x in metrics if x.name in self.task_metrics]

    @property
    def success_interval(self) -> tuple[float, float] | None:
        """The 95% interval of `success_rate`, or None if there is no such rate."""
        if self.success_rate is None or self.policy.task is None:
            return None
        count = EVALUATORS[self.policy.task.evaluator_name].test_episode_count
        return compute_rate_interval(self.success_rate, count)

    def __bool__(self) -> bool:
        return self.solved

    def _repr_html_(self) -> str:
        env = format_task_label(self.policy.task) if self.policy.task else self.env_id
        success, holdout = None, self.holdout_success_rate
        if interval := self.success_interval:
            success = f"{self.success_rate:.1%} ({interval[0]:.1%} to {interval[1]:.1%})"
        fields = {
            "solved": self.solved,
            "reason": self.reason,
            "evaluations": f"{self.evaluations:,}",
            "generations": f"{self.generations:,}",
            "fitness": f"{self.fitness:,.6g}",
            "success rate": success,
            "held-out success rate": None if holdout is None else f"{holdout:.1%}",
            **{metric.label: metric.format_quantity(x) for metric, x in self.list_task_metrics()},
            "network": self.policy.network.format_summary(),
            "time": f"{self.seconds:.3g} s",
        }
        return format_html_fields(f"{self.agent} on {env}, seed {self.seed}", fields)
