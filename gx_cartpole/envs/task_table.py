"""The task of each env of a vector env."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..tasks.compiled import CompiledTask, share_dynamics
from ..tasks.perturbed import PerturbedDynamics
from ..utils.validation import FloatArray, IntArray
from .attributes import replace_keyword


class TaskTable:
    """While the envs have one task, nothing is stored per env."""

    def __init__(self, task: CompiledTask, env_count: int) -> None:
        self._env_count = env_count
        self._set_common_task(task)

    def _set_common_task(self, task: CompiledTask) -> None:
        self.parameters = task.parameters[None]  # one row, or a row per env
        self.template = task  # Its `dynamics` runs every env.
        self.is_uniform = True
        self._tasks = np.full(1, task)
        self._flags = np.array([self._get_flags(task)])

    def _get_flags(self, task: CompiledTask) -> list[bool]:
        names = task.spec.randomizable_names
        return [task.is_random, task.uses_key, *(x in task.random_keywords for x in names)]

    def _select_rows(self, table: np.ndarray, envs: IntArray) -> np.ndarray:
        return table.repeat(len(envs), axis=0) if self.is_uniform else table[envs]

    def get_tasks(self, envs: IntArray) -> list[CompiledTask]:
        return self._select_rows(self._tasks, envs).tolist()

    def get_distinct_tasks(self) -> list[CompiledTask]:
        return list({id(task): task for task in self._tasks}.values())

    def is_random(self, envs: IntArray) -> np.ndarray:
        return self._select_rows(self._flags[:, 0], envs)

    def has_distribution(self, envs: IntArray) -> np.ndarray:
        return self._select_rows(self._flags, envs)[:, 2:].any(1)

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
            if self.random_keywords:
                for name in [*self.random_keywords, *dynamics.derived_names]:
                    entries[dynamics.parameter_layout[name]] = -1
        return masks

    def compute_observation_bounds(self, state_extent: FloatArray) -> FloatArray:
        tasks = self.get_distinct_tasks()
        return np.array([task.compute_observation_bounds(state_extent) for task in tasks]).max(0)

    def assign_keyword(self, name: str, envs: IntArray, values: Sequence[Any]) -> None:
        """Give each of the distinct `envs` its value. After an error, nothing has changed."""
        positions: dict[tuple[int, Any], int] = {}
        tasks: list[CompiledTask] = []
        rows = []
        for task, value in zip(self.get_tasks(envs), values, strict=True):
            key = id(task), value.hex() if isinstance(value, float) else id(value)
            if key not in positions:
                positions[key] = len(tasks)
                tasks.append(replace_keyword(task, name, value))
            rows.append(positions[key])
        for cached in ("random_keywords", "column_masks"):
            vars(self).pop(cached, None)
        is_complete = len(envs) == self._env_count
        if is_complete and all(task == tasks[0] for task in tasks):
            self._set_common_task(tasks[0])
            return
        template, *tasks = share_dynamics([tasks[0] if is_complete else self.template, *tasks])
        parameters = np.array([task.parameters for task in tasks])
        if self.is_uniform or is_complete or template.dynamics is not self.template.dynamics:
            self._expand_rows(template, is_complete)
        self._tasks[envs], self.parameters[envs] = np.array(tasks)[rows], parameters[rows]
        self._flags[envs] = np.array([self._get_flags(task) for task in tasks])[rows]

    def _expand_rows(self, template: CompiledTask, is_overwritten: bool) -> None:
        """Make a row per env, in the layout of `template.dynamics`."""
        envs = np.arange(self._env_count)
        tasks = np.full(len(envs), template) if is_overwritten else self.get_tasks(envs)
        distinct = {id(task): task for task in tasks}
        rows = {k: x.replace_dynamics(template.dynamics).parameters for k, x in distinct.items()}
        self.parameters = np.array([rows[id(task)] for task in tasks])
        self._tasks, self._flags = np.array(tasks), self._select_rows(self._flags, envs)
        self.template, self.is_uniform = template, False
