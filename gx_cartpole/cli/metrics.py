"""This module formats the metrics that `solve` and `verify` print."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from ..evaluation.metrics import SUCCESS_RATE
from ..evaluation.registry import EVALUATORS
from ..tasks.compiled import CompiledTask
from ..utils.metrics import Metric


def list_validation_metrics(task: CompiledTask) -> dict[str, Metric]:
    """Return the printed metrics of a search's validation, by their keys in it."""
    if (metric := EVALUATORS[task.evaluator_name].validation_metric) is None:
        return {}
    return {
        x.name: dataclasses.replace(x, name=f"validation_{x.name}", label="")
        for x in (metric, SUCCESS_RATE)
    }


def format_metrics(task: CompiledTask, values: Mapping[str, Any]) -> str:
    """Return an indented line per value, in one column. A value without a metric is a count."""
    declared = EVALUATORS[task.evaluator_name].list_metrics(task)
    metrics = {x.name: x for x in (*declared, *list_validation_metrics(task).values())}
    texts = {}
    for name, value in values.items():
        if name == "success_interval":
            continue
        metric = metrics.get(name) or Metric(name, format=",")
        texts[metric.label] = metric.format_quantity(value)
        if metric is SUCCESS_RATE and (interval := values.get("success_interval")):
            low, high = map(metric.format_value, interval)
            texts[metric.label] += f" (95% interval: {low} to {high})"
    return format_fields(texts)


def format_fields(fields: Mapping[str, str]) -> str:
    """Return an indented line per field, with each label padded to the longest."""
    width = max(map(len, fields), default=0)
    return "\n".join(f"  {label:<{width}}  {text}" for label, text in fields.items())
