"""The metrics that the built-in evaluators declare, and those of a user's task."""

from collections.abc import Sequence

from ..tasks.compiled import CompiledTask
from ..utils.metrics import Metric

SUCCESS_RATE = Metric("success_rate", "test success rate", format=".1%", direction="maximize")
HOLDOUT_SUCCESS_RATE = Metric(
    "holdout_success_rate", "held-out success rate", format=".1%", direction="maximize"
)
FITNESS = Metric("fitness", direction="maximize")
COMMON_METRICS = (
    SUCCESS_RATE,
    HOLDOUT_SUCCESS_RATE,
    Metric("tests", "tests (outside budget)", format=","),
    Metric("test_steps", "test steps (outside budget)", format=","),
)
# The fields of a verification, of a result and of a study's summary, and the columns of its tables.
_RESERVED_NAMES = frozenset({
    "solved", "steps", "max_position", "max_angle_degrees", "generalization", "seed", "starts",
    "mean_return", "score", "mean_loss", "worst_fifth_loss", "success_interval", "mean_steps",
    "rms_force", "ert", "evaluations", "evaluations_to_success", "generations", "restarts",
    "seconds", "fitness", "running_time", "reason", "agent", "env_id", "label", "is_lower_bound",
    "steps_to_success", "holdout_fitness",
    *(metric.name for metric in COMMON_METRICS),
})  # fmt: skip


def get_task_metrics(task: CompiledTask) -> Sequence[Metric]:
    """Return the validated `metrics` of a task's class."""
    metrics, owner = getattr(task.definition, "metrics", ()), task.spec.task_class.__name__
    if not (isinstance(metrics, tuple | list) and all(isinstance(x, Metric) for x in metrics)):
        raise ValueError(f"{owner}.metrics must be a tuple of gx.Metric, not {metrics!r}")
    names = [metric.name for metric in metrics]
    for name in names:
        if name in _RESERVED_NAMES or names.count(name) > 1:
            raise ValueError(f"the name {name!r} in {owner}.metrics is taken; choose another")
    return metrics
