"""This module formats the metrics that `solve` and `verify` print."""

from collections.abc import Mapping
from typing import Any

# By metric, the label and the value's format, where they differ from the defaults.
_FORMATS = frozendict(
    tests=("tests (outside budget)", "{:,}"),
    test_steps=("test steps (outside budget)", "{:,}"),
    monitor_rollouts=("progress episodes (outside budget)", "{:,}"),
    validation_rollouts=("validation episodes (outside budget)", "{:,}"),
    steps=("steps survived", "{:,}"),
    max_position=("max position", "{:.4g} m"),
    max_angle_degrees=("max angle", "{:.4g} degrees"),
    generalization=("generalization", "{:,} of 625 starts"),
    seed=("reset seed", "{}"),
    starts=("test episodes", "{:,}"),
    score=("score", "{:.3f} (lower is better)"),
    validation_score=("validation score", "{:.3f} (lower is better)"),
    mean_loss=("mean loss", "{:.3f}"),
    worst_fifth_loss=("mean loss of the worst fifth", "{:.3f}"),
    success_rate=("test success rate", "{:.1%}"),
    holdout_success_rate=("held-out success rate", "{:.1%}"),
    mean_steps=("mean steps", "{:,.1f}"),
    rms_force=("RMS force", "{:.3g} N"),
)


def format_metrics(metrics: Mapping[str, Any]) -> str:
    """Return an indented line per metric, with the values in one column."""
    texts = {}
    for name, value in metrics.items():
        if name == "success_interval":
            continue
        default_format = "{:,}" if isinstance(value, int) else "{:,.6g}"
        if name.endswith("_rate"):
            default_format = "{:.1%}"
        label, value_format = _FORMATS.get(name, (name.replace("_", " "), default_format))
        texts[label] = value_format.format(value)
        if name == "success_rate" and (interval := metrics.get("success_interval")):
            texts[label] += f" (95% interval: {interval[0]:.1%} to {interval[1]:.1%})"
    return format_fields(texts)


def format_fields(fields: Mapping[str, str]) -> str:
    """Return an indented line per field, with each label padded to the longest."""
    width = max(map(len, fields), default=0)
    return "\n".join(f"  {label:<{width}}  {text}" for label, text in fields.items())
