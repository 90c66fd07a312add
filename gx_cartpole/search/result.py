from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ..evaluation.base import compute_rate_interval
from ..evaluation.registry import EVALUATORS
from ..policies.base import Policy
from ..tasks.registry import format_task_label
from ..utils.display import format_html_fields

# A search that ended for one of these reasons can be continued with the same budget.
PARTIAL_REASONS = ("interrupted", "error", "callback")


class Generation(NamedTuple):
    """What a search's `callback` gets after each generation."""

    number: int  # from 1
    evaluations: int  # so far
    best_fitness: float
    mean_fitness: float
    best: Policy


@dataclass(frozen=True)
class Result:
    """A search's policy and its cost. Equal searches give equal results."""

    env_id: str
    agent: str
    seed: int
    solved: bool
    reason: str  # why it ended: "solved", "budget", "interrupted", "extinction", …
    evaluations: int  # in whole generations
    evaluations_to_success: int | None  # up to the first successful candidate
    generations: int
    restarts: int
    steps: int  # simulated in the evaluations
    fitness: float  # in training, of the best candidate
    policy: Policy
    uncounted: dict[str, int]  # tests and rollouts outside the budget
    validation: dict[str, Any] | None  # swing-up: the metrics on the seed's validation set
    curve: list[list[float]] = field(repr=False)  # [evaluations, fitness] as the search improves
    seconds: float = field(default=0.0, compare=False)
    success_rate: float | None = None  # random episodes: the rate that `verify` gives
    versions: Mapping[str, str] = field(default=frozendict(), compare=False, repr=False)
    # [evaluation, fitness] of each candidate that beat all before it. Releases to 0.2.0 have None.
    improvements: list[list[float]] | None = field(default=None, repr=False)
    # Those of neat that saw this search. Files do not hold them.
    reporters: Sequence[Any] = field(default=(), compare=False, repr=False)

    @property
    def success_interval(self) -> tuple[float, float] | None:
        """The 95% interval of `success_rate`."""
        if self.success_rate is None or self.policy.task is None:
            return None
        count = EVALUATORS[self.policy.task.evaluator_name].test_episode_count
        return compute_rate_interval(self.success_rate, count)

    def __bool__(self) -> bool:
        return self.solved

    def _repr_html_(self) -> str:
        env = format_task_label(self.policy.task) if self.policy.task else self.env_id
        counts = {"evaluations": self.evaluations, "generations": self.generations}
        success = None
        if interval := self.success_interval:
            success = f"{self.success_rate:.1%} ({interval[0]:.1%} to {interval[1]:.1%})"
        fields: dict[str, Any] = {"solved": self.solved, "reason": self.reason}
        fields |= {name: f"{count:,}" for name, count in counts.items()}
        fields |= {"fitness": f"{self.fitness:,.6g}", "success rate": success}
        fields |= {"network": self.policy.network.format_summary(), "time": f"{self.seconds:.3g} s"}
        return format_html_fields(f"{self.agent} on {env}, seed {self.seed}", fields)
