"""A policy's results over a grid of keywords and starts."""

import itertools
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..evaluation.episodes import (
    AnyPolicy,
    adopt_policy_scale,
    get_successes,
    run_policy,
    validate_policy,
)
from ..evaluation.functions import MAX_EPISODES, resolve_step_limit
from ..evaluation.registry import EVALUATORS
from ..rollout.threads import validate_workers
from ..tasks.compiled import CompiledTask, share_dynamics
from ..tasks.kernels import draw_seeded_keys, sample_initial_states
from ..tasks.parameter_tables import is_numeric_column, list_extreme_tasks, write_column
from ..tasks.registry import EnvLike, format_task_label, resolve_task
from ..utils import storage
from ..utils.validation import (
    FloatArray,
    validate_array,
    validate_choice,
    validate_grid_axis,
    validate_integer,
    validate_keywords,
    validate_seed_list,
)
lazy from ..report.figures import save
lazy from ..report.heatmaps import plot_grid

MAX_CELLS = 1_000_000
_DEFAULT_RANDOM_EPISODES = 20
_EPISODES_PER_BATCH, _CELLS_PER_BLOCK = 2**16, 2**11


@dataclass(frozen=True, eq=False)
class RobustnessMap:
    """The result of `gx.map_robustness`. Each array has a dimension per entry of `grid`.

    Attributes:
        task: The task, without the grid's values.
        grid: The values of each keyword or state entry that was varied.
        mean_steps: The mean number of steps that a cell's episodes survive.
        success_rate: The fraction of a cell's episodes that succeed.
        episodes: The number of episodes in a cell.
        max_steps: The length of an episode.
    """

    task: CompiledTask
    grid: dict[str, list[Any]]
    mean_steps: FloatArray
    success_rate: FloatArray
    episodes: int
    max_steps: int

    def plot(
        self, out: storage.PathLike | None = None, *, metric: str | None = None, axes: Any = None
    ) -> Any:
        """Plot a curve for one dimension, or a heat map for two.

        Args:
            out: A file to which the figure is saved, if any.
            metric: "success_rate", or "mean_steps", which is the default if a cell is one episode
                of balancing.
            axes: Your own Matplotlib axes to draw into.

        Returns:
            The Matplotlib figure.

        Raises:
            ValueError: If the grid has more than two dimensions.
        """
        is_binary = (
            self.episodes == 1 and EVALUATORS[self.task.evaluator_name].allows_short_episodes
        )
        metric = metric or ("mean_steps" if is_binary else "success_rate")
        is_steps = validate_choice("metric", metric, ("success_rate", "mean_steps")) == "mean_steps"
        label = "steps survived" if is_steps else f"success rate in {self.episodes} episodes"
        figure = plot_grid(
            *(self.grid, getattr(self, metric), format_task_label(self.task), label),
            log_limit=self.max_steps if is_steps else None,
            axes=axes,
        )
        if out is not None:
            save(figure, out)
        return figure

    def __repr__(self) -> str:
        shape = " × ".join(f"{len(values)} {name}" for name, values in self.grid.items())
        return f"<RobustnessMap of {shape}: success rate {self.success_rate.mean():.1%}>"


def _generate_env_states(
    tasks: list[CompiledTask], keys: np.ndarray, axes: dict[str, FloatArray], block_size: int
) -> Iterator[FloatArray]:
    """Yield them in blocks of `block_size` cells, ordered by task, cell of `axes` and key."""
    shape = [len(values) for values in axes.values()]
    for task, first in itertools.product(tasks, range(0, math.prod(shape), block_size)):
        cells = np.arange(first, min(first + block_size, math.prod(shape)))
        indices = np.unravel_index(cells, shape) if axes else ()
        columns = {name: axes[name][index] for name, index in zip(axes, indices, strict=True)}
        table = np.tile(task.parameters, (len(cells), 1))
        for name in columns.keys() & task.keywords.keys():
            write_column(task, table, slice(None), name, columns.pop(name))
        env_states = sample_initial_states(task, keys, table)
        for name, values in columns.items():
            env_states[:, task.state_names.index(name)] = values.repeat(len(keys))
        yield env_states


def map_robustness(
    env: EnvLike,
    policy: AnyPolicy,
    *,
    max_steps: int | None = None,
    seeds: Iterable[int] | None = None,
    workers: int | None = None,
    **keywords: Any,
) -> RobustnessMap:
    """Run a policy in every cell of a grid.

    Args:
        env: An env id or an env.
        policy: A policy, or any callable from an observation to an action.
        max_steps: The length of an episode. The default is the env's time limit.
        seeds: The reset seeds of each cell's episodes. The default is 0 to 19 if the episodes are
            random, and else the one seed 0.
        workers: The threads for compiled episodes. By default, a long job uses all cores.
        **keywords: The env's keywords, and entries of the first state such as `theta`. A list, a
            range or an array is a dimension of the grid, and any other value holds in all cells.

    Returns:
        The mean steps and the success rate of each cell.

    Raises:
        ValueError: If no keyword has a list of values, or a value is invalid.
    """
    task = resolve_task(env).remove_reward_function()
    validate_keywords("keyword or state entry", keywords, [*task.keywords, *task.state_names])
    is_axis = {k: isinstance(x, list | tuple | range | np.ndarray) for k, x in keywords.items()}
    grid = {k: validate_grid_axis(k, x, MAX_CELLS) for k, x in keywords.items() if is_axis[k]}
    if not grid:
        raise ValueError("give at least one list of values, such as half_length=[0.25, 0.5, 1]")
    validate_integer("the number of cells", math.prod(map(len, grid.values())), 1, MAX_CELLS)
    axes = {name: grid.get(name, [value]) for name, value in keywords.items()}
    # Numeric fields and state entries are columns of a table. Any other value needs its own task.
    numeric_axes = {
        name: validate_array(name, values, None)
        for name, values in axes.items()
        if name not in task.keywords or (name in grid and is_numeric_column(task, name, values))
    }
    field_axes = {name: x for name, x in numeric_axes.items() if name in task.keywords}
    keyword_axes = {name: values for name, values in axes.items() if name not in numeric_axes}
    evaluator_class, tasks = EVALUATORS[task.evaluator_name], []
    first_values = {name: axes[name][0] for name in field_axes}
    for values in itertools.product(*keyword_axes.values()):
        cell_task = task.replace_keywords(
            **dict(zip(keyword_axes, values, strict=True)), **first_values
        )
        for extreme_task in list_extreme_tasks(cell_task, field_axes):
            evaluator_class.validate_solvable(extreme_task)
        tasks.append(adopt_policy_scale(cell_task, policy))
    tasks = share_dynamics(tasks) if len(tasks) > 1 or field_axes else tasks
    validate_policy(tasks[0], policy)
    limit = resolve_step_limit(env, task, max_steps)
    if limit != task.max_steps and not evaluator_class.allows_short_episodes:
        hint = ". To change the length, give episode_seconds" * ("episode_seconds" in task.keywords)
        raise ValueError(f"success on {task.id} needs max_steps={task.max_steps}{hint}")
    if seeds is None:
        seeds = range(_DEFAULT_RANDOM_EPISODES if any(x.is_random for x in tasks) else 1)
    seeds, cell_count = validate_seed_list(seeds), math.prod(map(len, numeric_axes.values()))
    validate_integer(
        "the number of episodes", len(tasks) * cell_count * len(seeds), 1, MAX_EPISODES
    )
    keys, workers = draw_seeded_keys(seeds), validate_workers(workers)

    block_size = max(1, min(cell_count, _CELLS_PER_BLOCK, _EPISODES_PER_BATCH // len(keys)))
    blocks = _generate_env_states(tasks, keys, numeric_axes, block_size)
    blocks_per_batch, means = max(1, _EPISODES_PER_BATCH // (block_size * len(keys))), []
    for batch in itertools.batched(blocks, blocks_per_batch, strict=False):
        episodes = run_policy(tasks[0], policy, np.concatenate(batch), limit, workers)
        outcomes = [episodes.survived_steps, get_successes(tasks[0], episodes)]
        means.append(np.reshape(outcomes, (2, -1, len(keys))).mean(2))
    names = [*keyword_axes, *numeric_axes]
    table = np.hstack(means).reshape(2, *(len(axes[name]) for name in names))
    table = table.transpose(0, *(1 + names.index(name) for name in axes))
    mean_steps, success_rate = table.reshape(2, *map(len, grid.values()))
    fixed = {k: x for k, x in keywords.items() if k in keyword_axes and k not in grid}
    task = task.replace_keywords(**fixed)
    task = task if "observation_scale" in grid else adopt_policy_scale(task, policy)
    return RobustnessMap(task, grid, mean_steps, success_rate, len(keys), limit)
