"""The task of each env of a vector env."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..tasks.compiled import CompiledTask, share_dynamics
from ..tasks.observation_bounds import compute_observation_bounds
from ..tasks.parameter_tables import is_numeric_column, list_extreme_tasks, write_column
from ..tasks.perturbed import PerturbedDynamics
from ..utils.validation import FloatArray, IntArray
from .attributes import replace_keyword

_MAX_COLUMNS = 6  # Each doubles the number of combinations that are validated.


def _validate_equal_max_steps(name: str, tasks: Sequence[CompiledTask]) -> None:
    if len(lengths := {task.max_steps for task in tasks}) > 1:
        raise ValueError(
            f"envs that run together need episodes of one length, but these values of {name} give "
            f"{min(lengths)} to {max(lengths)} steps; assign one value to all envs"
        )


class TaskTable:
    """While the envs have one task, nothing is stored per env.

    Numbers that are assigned to all envs at once stay columns, until a task is asked for.
    """

    def __init__(self, task: CompiledTask, env_count: int) -> None:
        self._env_count = env_count
        self._set_common_task(task)

    def _set_common_task(self, task: CompiledTask) -> None:
        self.parameters = task.parameters[None]  # one row, or a row per env
        self.template = task  # Its `dynamics` runs every env.
        self.is_uniform = True
        self._tasks = np.full(1, task)
        self._flags = np.array([self._get_flags(task)])
        self._columns: dict[str, FloatArray] = {}  # They override the keywords of `_tasks`.

    def _get_flags(self, task: CompiledTask) -> list[bool]:
        names = task.spec.randomizable_names
        return [task.is_random, task.uses_key, *(x in task.random_keywords for x in names)]

    def _select_rows(self, table: np.ndarray, envs: IntArray) -> np.ndarray:
        return table.repeat(len(envs), axis=0) if self.is_uniform else table[envs]

    def get_tasks(self, envs: IntArray) -> list[CompiledTask]:
        tasks = self._select_rows(self._tasks, envs).tolist()
        return list(map(self._apply_columns, tasks, envs, strict=True)) if self._columns else tasks

    def _apply_columns(self, task: CompiledTask, env: int) -> CompiledTask:
        return task.replace_keywords(**{k: float(x[env]) for k, x in self._columns.items()})

    def get_distinct_tasks(self) -> list[CompiledTask]:
        if self._columns:
            return self.get_tasks(np.arange(self._env_count))
        return list({id(task): task for task in self._tasks}.values())

    def is_random(self, envs: IntArray) -> np.ndarray:
        return self._select_rows(self._flags[:, 0], envs)

    def uses_key(self, envs: IntArray) -> np.ndarray:
        return self._select_rows(self._flags[:, 1], envs)

    @functools.cached_property
    def random_keywords(self) -> dict[str, np.ndarray]:
        """Each keyword that is a distribution in some envs has a mask of those envs."""
        columns = zip(self.template.spec.randomizable_names, self._flags.T[2:], strict=True)
        return {name: mask.copy() for name, mask in columns if mask.any()}

    @functools.cached_property
    def column_masks(self) -> IntArray:
        """An entry of the env state has −1 if it can differ between episodes, and else 0."""
        dynamics = self.template.dynamics
        masks = np.full(dynamics.env_state_size, -1)
        if isinstance(dynamics, PerturbedDynamics):
            entries, table = masks[dynamics.state_layout["parameters"]], self.parameters
            entries *= (table != table[0]).any(0)[: len(entries)]
            if self.random_keywords or self._columns:
                for name in [*self.random_keywords, *dynamics.derived_names]:
                    entries[dynamics.parameter_layout[name]] = -1
        return masks

    def compute_observation_bounds(self, state_extent: FloatArray) -> FloatArray:
        tasks = (
            list_extreme_tasks(self.template, self._columns)
            if self._columns
            else self.get_distinct_tasks()
        )
        return np.array([compute_observation_bounds(task, state_extent) for task in tasks]).max(0)

    def _assign_column(self, name: str, values: Sequence[Any]) -> bool:
        """Give each env its number and return True, unless the envs need a task each."""
        if not (
            (self.is_uniform or self._columns) and is_numeric_column(self.template, name, values)
        ):
            return False
        columns = self._columns | {name: np.array(values, float)}
        try:
            task, *others = list_extreme_tasks(self.template, columns)
            _validate_equal_max_steps(name, [task, *others])
        except ValueError:  # No env may have that combination. If one has, its task will say so.
            return False
        if np.ptp(columns[name]) == 0 or len(columns) > _MAX_COLUMNS:
            return False
        (template,), count = share_dynamics([task]), self._env_count
        self._set_common_task(template)
        self.parameters, self._columns = self.parameters.repeat(count, 0), columns
        self._tasks, self._flags = self._tasks.repeat(count), self._flags.repeat(count, 0)
        self.is_uniform = False
        for field, column in columns.items():
            write_column(template, self.parameters, slice(None), field, column)
        return True

    def assign_keyword(self, name: str, envs: IntArray, values: Sequence[Any]) -> bool:
        """Give each of the distinct `envs` its value, and return whether all envs now have one.

        After an error, nothing has changed.
        """
        for cached in ("random_keywords", "column_masks"):
            vars(self).pop(cached, None)
        is_complete = len(envs) == self._env_count
        if is_complete and self._assign_column(name, [values[i] for i in np.argsort(envs)]):
            return False
        if self._columns:
            self._tasks, self._columns = np.array(self.get_distinct_tasks()), {}
            self._expand_rows(self.template, is_overwritten=False)
        positions: dict[tuple[int, Any], int] = {}
        tasks: list[CompiledTask] = []
        rows = []
        for task, value in zip(self.get_tasks(envs), values, strict=True):
            key = id(task), value.hex() if isinstance(value, float) else id(value)
            if key not in positions:
                positions[key] = len(tasks)
                tasks.append(replace_keyword(task, name, value))
            rows.append(positions[key])
        if is_complete and all(task == tasks[0] for task in tasks):
            self._set_common_task(tasks[0])
            return True
        tasks = [tasks[0] if is_complete else self.template, *tasks]
        _validate_equal_max_steps(name, tasks)
        template, *tasks = share_dynamics(tasks)
        parameters = np.array([task.parameters for task in tasks])
        if self.is_uniform or is_complete or template.dynamics is not self.template.dynamics:
            self._expand_rows(template, is_complete)
        self._tasks[envs], self.parameters[envs] = np.array(tasks)[rows], parameters[rows]
        self._flags[envs] = np.array([self._get_flags(task) for task in tasks])[rows]
        return is_complete and all(x.keywords[name] == template.keywords[name] for x in tasks)

    def _expand_rows(self, template: CompiledTask, is_overwritten: bool) -> None:
        """Make a row per env, in the layout of `template.dynamics`."""
        envs = np.arange(self._env_count)
        tasks = np.full(len(envs), template) if is_overwritten else self.get_tasks(envs)
        distinct = {id(task): task for task in tasks}
        rows = {k: x.replace_dynamics(template.dynamics).parameters for k, x in distinct.items()}
        self.parameters = np.array([rows[id(task)] for task in tasks])
        self._tasks, self._flags = np.array(tasks), self._select_rows(self._flags, envs)
        self.template, self.is_uniform = template, False
