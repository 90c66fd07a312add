"""The page of a run replays its policies, and the page of a policy replays that one."""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from ...evaluation.episodes import AnyPolicy, adopt_policy_scale
from ...evaluation.registry import EVALUATORS
from ...policies.base import Policy
from ...search.result import Generation, Result
from ...search.run_directory import Run
from ...search.settings import find_changed_settings
from ...tasks.compiled import CompiledTask
from ...tasks.registry import EnvLike, format_task_label, resolve_task
from ...utils.labels import format_label
from ...utils.metrics import Metric
from ..descriptions import describe_stop_reason
from .diagram import list_unit_labels
from .document import format_document, format_script, read_asset
from .episode import MAX_STATE_ENTRIES, EpisodeSerializer

MAX_GENERATIONS = 300
MAX_CURVE_POINTS = 1000
# No generation is added once the episodes reach this size, or this estimate of simulation work.
MAX_EPISODE_BYTES = 12_000_000
MAX_OPERATIONS = 5 * 10**9
_OPERATIONS_PER_SUBSTEP = 100
_SCRIPTS = (
    "svg.js", "drag.js", "episode.js", "scene.js", "node_selection.js", "network.js", "plots.js",
    "curve.js", "pane.js", "player.js",
)  # fmt: skip


class _EpisodeTable:
    """A table collects the episodes of a page. Equal policies share one."""

    def __init__(self, serializer: EpisodeSerializer) -> None:
        self.episodes: list[dict[str, Any]] = []
        self._serializer, self._byte_count, self._operation_count = serializer, 0, 0
        self._indices: dict[Any, int] = {}

    @property
    def is_full(self) -> bool:
        return self._byte_count >= MAX_EPISODE_BYTES or self._operation_count >= MAX_OPERATIONS

    def add_policy(self, policy: Policy) -> int:
        """Return the index of the policy's episode, which is simulated if it is new."""
        if (key := (policy.network, policy.weights.tobytes())) not in self._indices:
            self._indices[key] = len(self.episodes)
            self.episodes.append(episode := self._serializer.serialize_episode(policy))
            physics_cost = _OPERATIONS_PER_SUBSTEP * self._serializer.task.substep_count
            self._operation_count += episode["lastStep"] * (physics_cost + len(policy.weights))
            self._byte_count += len(json.dumps(episode))
        return self._indices[key]


def _space_evenly(count: int, max_count: int) -> list[int]:
    """Return at most `max_count` indices below `count`, including the first and the last."""
    return np.linspace(0, count - 1, min(count, max_count)).round().astype(int).tolist()


def _order_by_bisection(items: Sequence[int]) -> list[int]:
    """Order `items` as last, first, middle, quartiles and so on, so that any prefix is spread."""
    order, intervals = [len(items) - 1, 0], [(0, len(items) - 1)]
    for low, high in intervals:
        if high - low > 1:
            order.append(middle := (low + high) // 2)
            intervals += [(low, middle), (middle, high)]
    return [items[index] for index in dict.fromkeys(order)] if items else []


def _select_generations(generations: Sequence[Generation], table: _EpisodeTable) -> dict[int, int]:
    """Map the index of each generation that the page replays to the index of its episode."""
    selected: dict[int, int] = {}
    for index in _order_by_bisection(_space_evenly(len(generations), MAX_GENERATIONS)):
        if table.is_full and len(selected) >= 2:
            break
        selected[index] = table.add_policy(generations[index].best)
    return dict(sorted(selected.items()))


def _serialize_point(generation: Generation) -> list[float]:
    return [generation.evaluations, generation.best_fitness, generation.mean_fitness]


def _serialize_generation(generation: Generation, episode_index: int) -> dict[str, Any]:
    return {
        "key": str(generation.number),
        "name": f"Generation {generation.number:,}",
        "shortName": f"gen. {generation.number}",
        "caption": f"best training fitness {generation.best_fitness:,.6g}, "
        f"after {generation.evaluations:,} evaluations",
        "point": _serialize_point(generation),
        "episode": episode_index,
    }


def _generate_new_labels(policies: Sequence[Policy]) -> Iterator[list[str]]:
    """Yield the labels of each policy's nodes that no earlier policy has. The first has none."""
    seen = set(list_unit_labels(policies[0].network))
    for policy in policies:
        yield (labels := [x for x in list_unit_labels(policy.network) if x not in seen])
        seen.update(labels)


def _describe_saved_policy(result: Result, validation_metric: Metric | None) -> str:
    metrics = []
    if interval := result.success_interval:
        low, high = interval
        metrics.append(f"test success rate {result.success_rate:.1%} ({low:.1%}–{high:.1%})")
    if result.holdout_success_rate is not None:
        metrics.append(f"{result.holdout_success_rate:.1%} on held-out episodes")
    if (metric := validation_metric) and result.validation:
        value = metric.format_quantity(result.validation[metric.name])
        metrics.append(f"validation {metric.label} {value}")
    metrics += (f"{x.label} {x.format_quantity(value)}" for x, value in result.list_task_metrics())
    return ", ".join(metrics) or f"training fitness {result.fitness:,.6g}"


def _describe_episodes(serializer: EpisodeSerializer) -> list[str]:
    sentences = [f"Episodes have reset seed {serializer.seed}."]
    if not serializer.task.is_random:
        sentences = ["Nothing is random, so the reset seed has no effect."]
    if (count := len(serializer.task.state_names)) > MAX_STATE_ENTRIES:
        sentences.append(f"The first {MAX_STATE_ENTRIES} of {count:,} state entries are plotted.")
    return sentences


def _format_player(
    title: str, sentences: Sequence[str], serializer: EpisodeSerializer, **data: Any
) -> str:
    body = read_asset("player.html") + format_script(serializer.serialize_task() | data, _SCRIPTS)
    return format_document(title, [*sentences, *_describe_episodes(serializer)], body)


def format_run_page(
    run: Run, steps: int, seed: int | None, env: EnvLike | None, keywords: Mapping[str, Any]
) -> str:
    result, generations, trained_task = run.result, run.generations, run.result.policy.task
    if trained_task is None:
        raise ValueError("the result's policy names no env, so it cannot be replayed")
    task = resolve_task(trained_task if env is None else env).replace_keywords(**keywords)
    task = adopt_policy_scale(task, result.policy)
    serializer = EpisodeSerializer(task, steps, result.seed if seed is None else seed)
    table = _EpisodeTable(serializer)
    validation_metric = EVALUATORS[trained_task.evaluator_name].validation_metric
    saved = {
        "key": "saved",
        "name": "Saved policy",
        "shortName": "saved",
        "caption": _describe_saved_policy(result, validation_metric),
        "episode": table.add_policy(result.policy),
    }
    selected = _select_generations(generations, table)
    policies = [_serialize_generation(generations[i], episode) for i, episode in selected.items()]
    new_labels = _generate_new_labels([*(generations[i].best for i in selected), result.policy])
    curve_indices = sorted({*selected, *_space_evenly(len(generations), MAX_CURVE_POINTS)})
    outcome = "solves the task" if result.solved else "does not solve the task"
    if not result.solved:
        outcome += f": {describe_stop_reason(result.reason)}"
    sentences = [f"After {result.evaluations:,} evaluations, the saved policy {outcome}."]
    if len(selected) < len(generations):
        sentences.append(f"{len(selected)} of {len(generations):,} generations are replayed.")
    if (task.id, task.keywords) != (trained_task.id, trained_task.keywords):
        sentences.append(
            f"Episodes run on {format_task_label(task)}; fitness and success rates are the run's."
        )
    agent = format_label(result.agent, find_changed_settings(run.setup) if run.setup else {})
    return _format_player(
        f"{agent} on {format_task_label(trained_task)}, seed {result.seed}",
        sentences,
        serializer,
        policies=[x | {"newNodes": y} for x, y in zip([*policies, saved], new_labels, strict=True)],
        episodes=table.episodes,
        curve=[_serialize_point(generations[index]) for index in curve_indices],
        hasScore=validation_metric is not None,
    )


def format_policy_page(task: CompiledTask, policy: AnyPolicy, steps: int, seed: int) -> str:
    serializer = EpisodeSerializer(task, steps, seed)
    return _format_player(
        format_task_label(task),
        [],
        serializer,
        policies=[{"key": "policy", "name": "Policy", "caption": "", "episode": 0}],
        episodes=[serializer.serialize_episode(policy)],
        curve=[],
    )
