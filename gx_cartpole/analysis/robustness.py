"""How a policy fares over a grid of keywords and starts."""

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
from ..evaluation.functions import MAX_EPISODES, MAX_WORKERS, resolve_step_limit
from ..tasks.balancing import Balancing
from ..tasks.compiled import CompiledTask
from ..tasks.kernels import draw_seeded_keys, sample_initial_states
from ..tasks.registry import EnvLike, format_task_label, resolve_task
from ..tasks.sharing import share_dynamics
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
_EPISODES_PER_BATCH = 2**16


@dataclass(frozen=True, eq=False)
class RobustnessMap:
    """Each array has a dimension per entry of `grid`, in order."""

    task: CompiledTask  # without the grid's values
    grid: dict[str, list[Any]]
    mean_steps: FloatArray  # survived
    success_rate: FloatArray
    episodes: int  # per cell
    max_steps: int

    def plot(
        self, out: storage.PathLike | None = None, *, metric: str | None = None, axes: Any = None
    ) -> Any:
        """A curve for one dimension, or a heat map for two. Returns the Matplotlib figure.

        `metric` is "success_rate" or "mean_steps"; the latter is the default where a cell is one
        episode of balancing. It is drawn into `axes` if given, and saved if `out` is a path.
        """
        is_binary = self.episodes == 1 and isinstance(self.task, Balancing)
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
    tasks: list[CompiledTask], keys: np.ndarray, columns: list[int], starts: FloatArray
) -> Iterator[FloatArray]:
    """In blocks of bounded size, ordered by task, start and key."""
    starts_per_block = max(1, _EPISODES_PER_BATCH // len(keys))
    for task in tasks:
        sampled = sample_initial_states(task, keys)
        for block in np.split(starts, range(starts_per_block, len(starts), starts_per_block)):
            env_states = np.tile(sampled, (len(block), 1))
            env_states[:, columns] = block.repeat(len(keys), axis=0)
            yield env_states


def map_robustness(
    env: EnvLike,
    policy: AnyPolicy,
    *,
    max_steps: int | None = None,
    seeds: Iterable[int] | None = None,
    workers: int = 1,
    **keywords: Any,
) -> RobustnessMap:
    """Run a policy in every cell of a grid.

    Each keyword given as a list, a range or an array is a dimension of the grid. It is one of the
    env's keywords, or an entry of the first state, such as `theta`. Other values hold in all cells.
    A cell runs the episodes of `env.reset(seed=seed)` for each of `seeds`: by default 20 if they
    are random, or else one. `max_steps` defaults to the env's time limit.
    """
    task = resolve_task(env).remove_reward_function()
    validate_keywords("keyword or state entry", keywords, [*task.keywords, *task.state_names])
    is_axis = {k: isinstance(x, list | tuple | range | np.ndarray) for k, x in keywords.items()}
    grid = {k: validate_grid_axis(k, x, MAX_CELLS) for k, x in keywords.items() if is_axis[k]}
    if not grid:
        raise ValueError("give at least one list of values, such as half_length=[0.25, 0.5, 1]")
    validate_integer("the number of cells", math.prod(map(len, grid.values())), 1, MAX_CELLS)
    axes = {name: grid.get(name, [value]) for name, value in keywords.items()}
    keyword_axes = {name: values for name, values in axes.items() if name in task.keywords}
    state_axes = {k: validate_array(k, x, None) for k, x in axes.items() if k not in keyword_axes}
    tasks = [
        adopt_policy_scale(
            task.replace_keywords(**dict(zip(keyword_axes, values, strict=True))), policy
        )
        for values in itertools.product(*keyword_axes.values())
    ]
    tasks = share_dynamics(tasks) if len(tasks) > 1 else tasks
    validate_policy(tasks[0], policy)
    for cell_task in tasks:
        cell_task.validate_solvable()
    limit = resolve_step_limit(env, task, max_steps)
    if limit != task.max_steps and not isinstance(task, Balancing):
        raise ValueError(f"success on {task.id} needs max_steps={task.max_steps}")
    if seeds is None:
        seeds = range(_DEFAULT_RANDOM_EPISODES if any(x.is_random for x in tasks) else 1)
    keys = draw_seeded_keys(validate_seed_list(seeds))
    starts = np.array(list(itertools.product(*state_axes.values())))
    validate_integer(
        "the number of episodes", len(tasks) * len(starts) * len(keys), 1, MAX_EPISODES
    )
    workers = validate_integer("workers", workers, 1, MAX_WORKERS)

    blocks = _generate_env_states(tasks, keys, [*map(task.state_names.index, state_axes)], starts)
    blocks_per_batch, means = max(1, _EPISODES_PER_BATCH // (len(starts) * len(keys))), []
    for batch in itertools.batched(blocks, blocks_per_batch, strict=False):
        episodes = run_policy(tasks[0], policy, np.concatenate(batch), limit, workers)
        outcomes = [episodes.survived_steps, get_successes(tasks[0], episodes)]
        means.append(np.reshape(outcomes, (2, -1, len(keys))).mean(2))
    names = [*keyword_axes, *state_axes]
    table = np.hstack(means).reshape(2, *(len(axes[name]) for name in names))
    table = table.transpose(0, *(1 + names.index(name) for name in axes))
    mean_steps, success_rate = table.reshape(2, *map(len, grid.values()))
    fixed = {k: x for k, x in keywords.items() if k in keyword_axes and k not in grid}
    task = task.replace_keywords(**fixed)
    task = task if "observation_scale" in grid else adopt_policy_scale(task, policy)
    return RobustnessMap(task, grid, mean_steps, success_rate, len(keys), limit)
