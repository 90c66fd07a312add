"""The native Gymnasium vector env of any registered task."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from ..compiler.jit import allocate_aligned_zeros
from ..tasks.compiled import CompiledTask
from ..tasks.perturbed import transfer_episodes
from ..tasks.registry import resolve_task
from ..tasks.typed_keywords import EnvKeywords, Unpack
from ..utils.end_flags import mark_end_flags
from ..utils.validation import (
    MAX_SEED,
    FloatArray,
    IntArray,
    validate_boolean,
    validate_integer,
    validate_mapping,
)
from . import interface, kernels, sub_envs
from .attributes import KeywordAttributes
from .drawing import draw_frame
from .kernels import NO_KEYS, NO_STATES
from .key_streams import KeyStreams
from .specs import SpecAttribute
from .task_table import TaskTable

MAX_ENVS = 2**20
_NO_LIMIT = 2**62


class _FinalValues(NamedTuple):
    """The results of `get_final_info`, with an entry for each of `envs`."""

    envs: IntArray
    columns: dict[str, np.ndarray]


class CartPoleVectorEnv(KeywordAttributes, SpecAttribute, VectorEnv):
    """One compiled call steps many envs, with the results that `SyncVectorEnv` would give.

    Args:
        task: An env id, or a policy's `task`.
        num_envs: The number of envs.
        max_episode_steps: The time limit. None is the task's own, and −1 is no limit.
        render_mode: "rgb_array" or None.
        autoreset_mode: When an ended episode is reset. As in Gymnasium, the default is "NextStep".
        render_force: Whether frames have the arrow of the force, which reveals the last action.
        state_in_info: Whether `info["state"]` has the true, unscaled states.
        **keywords: The task's keywords, which `set_attr` can change for each env.

    Raises:
        ValueError: If an argument is unknown or has an invalid value.
    """

    metadata = {  # noqa: RUF012 (Gymnasium reads it from the class)
        "render_modes": ["rgb_array"],
        "render_fps": 50,
        "autoreset_mode": AutoresetMode.NEXT_STEP,
    }

    def __init__(
        self,
        task: str | CompiledTask,
        num_envs: int = 1,
        max_episode_steps: int | None = None,
        render_mode: str | None = None,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        render_force: bool = True,
        state_in_info: bool = False,
        **keywords: Unpack[EnvKeywords],
    ) -> None:
        self._task = task = resolve_task(task, keywords)
        self.num_envs = n = validate_integer("num_envs", num_envs, 1, MAX_ENVS)
        self.tasks = TaskTable(task, n)
        self.max_episode_steps = max_episode_steps
        self.render_mode = render_mode
        self.render_force = render_force
        self.state_in_info = validate_boolean("state_in_info", state_in_info)
        self.autoreset_mode = AutoresetMode(autoreset_mode)
        metadata = interface.make_metadata(task, self.metadata["render_modes"], None)
        self.metadata = {**metadata, "autoreset_mode": self.autoreset_mode}
        self._state_extent = np.zeros(len(task.state_names))
        self.single_action_space = interface.make_action_space(task)
        self.action_space = batch_space(self.single_action_space, n)

        self._actions = allocate_aligned_zeros(-(-n // kernels.PADDING) * kernels.PADDING)
        self._allocate_snapshots()
        self._step_counts = np.zeros(n, np.int64)
        self._has_ended = np.zeros(n, bool)
        self._ended_count = 0
        self._has_started = np.zeros(n, bool)
        self._is_ready = False
        self._scenarios = np.zeros(n, np.uint64) if interface.has_scenario(task) else None
        self._full_mask = np.ones(n, bool)
        self._configure_info()
        self.key_streams = KeyStreams(n)

    def _configure_info(self) -> None:
        placeholders = interface.make_info_placeholders(self._task, self.state_in_info)
        self._placeholders = {k: np.full(self.num_envs, x) for k, x in placeholders.items()}
        has_scenario = self._scenarios is not None
        self._has_info = any(
            (placeholders, has_scenario, self.tasks.random_keywords, self.state_in_info)
        )

    def _allocate_snapshots(self) -> None:
        # With an odd number of cache lines in a row, the rows do not compete for cache sets.
        shape = self._task.dynamics.snapshot_layout.size, len(self._actions) + 8
        self._snapshots = allocate_aligned_zeros(shape[0] * shape[1]).reshape(shape)
        self._snapshots[:] = np.nan  # NaN keeps the padding lanes out of the rare branches.

    @property
    def task(self) -> CompiledTask:
        if not self.tasks.is_uniform:
            raise ValueError(
                "the envs have differing keywords; take one env's with get_attr('task')"
            )
        return self._task

    @functools.cached_property
    def single_observation_space(self) -> gym.spaces.Box:  # type: ignore[override]
        bounds = self.tasks.compute_observation_bounds(self._state_extent)
        return interface.make_observation_space(self._task, bounds)

    @functools.cached_property
    def observation_space(self) -> gym.Space:  # type: ignore[override]
        return batch_space(self.single_observation_space, self.num_envs)

    @property
    def max_episode_steps(self) -> int | None:
        return self._step_limit

    @max_episode_steps.setter
    def max_episode_steps(self, limit: int | None) -> None:
        self._step_limit = _resolve_step_limit(self._task, limit)
        self._limit_argument = limit if limit is None else int(limit)
        self._record_argument("max_episode_steps", limit)

    @property
    def render_mode(self) -> str | None:
        return self._render_mode

    @render_mode.setter
    def render_mode(self, mode: str | None) -> None:
        interface.make_metadata(self._task, type(self).metadata["render_modes"], mode)  # validates
        self._render_mode = mode
        self._record_argument("render_mode", mode)

    @VectorEnv.np_random.setter  # type: ignore[attr-defined]
    def np_random(self, generator: np.random.Generator) -> None:
        """Each env has a generator of its own, so an assigned one supplies their seeds."""
        seeds = generator.integers(2**63, size=self.num_envs).astype(object)
        self.key_streams.set_seeds(np.arange(self.num_envs), seeds)
        self._np_random, self._np_random_seed = generator, -1

    def _get_keyword(self, name: str) -> Any:
        first, *others = (task.keywords[name] for task in self.tasks.get_distinct_tasks())
        if any(value != first for value in others):
            raise ValueError(f"{name} differs between the envs; read it with get_attr({name!r})")
        return first

    def _assign_keyword(self, name: str, value: Any) -> None:
        self.assign_keyword(name, np.arange(self.num_envs), [value] * self.num_envs)

    def assign_keyword(self, name: str, envs: IntArray, values: Sequence[Any]) -> None:
        """Give each of the distinct `envs` its value. Running episodes go on with it."""
        source, snapshots = self._task.dynamics, self._snapshots
        used_key = self.tasks.uses_key(np.arange(self.num_envs))
        is_common = self.tasks.assign_keyword(name, envs, values)
        self._task = self.tasks.template
        self._step_limit = _resolve_step_limit(self._task, self._limit_argument)
        self._configure_info()
        if is_common:
            self._record_argument(name, self._task.keywords[name])
            self.metadata |= interface.make_metadata(
                self._task, self.metadata["render_modes"], None
            )
        if self._task.dynamics is not source:
            self._allocate_snapshots()
            envs = np.arange(self.num_envs)
        envs = envs[self._has_started[envs]]
        old, used_key = snapshots[:, envs].T, used_key[envs]
        states, keys = transfer_episodes(
            source, self._task.dynamics, old, used_key, self._step_counts[envs]
        )
        needs_key = self.tasks.uses_key(envs) & ~used_key
        keys[needs_key] = self.key_streams.draw_keys(envs[needs_key])
        observations = np.empty((self.num_envs, self._task.observation_size))
        self._run_reset_kernel(envs, keys, states, observations)
        self._snapshots[-1, envs] = old[:, -1]
        self._extend_state_extent(states[~self._has_ended[envs], : len(self._state_extent)])

    def get_attr(self, name: str) -> tuple[Any, ...]:
        """Return the attribute `name` of each env, as `SyncVectorEnv` gives it."""
        return tuple(sub_envs.get_attribute(self, name, np.arange(self.num_envs)))

    def set_attr(self, name: str, values: Any) -> None:
        """Set the keyword `name`, or "state". A list, tuple or array has a value per env."""
        if not isinstance(values, list | tuple | np.ndarray):
            values = [values] * self.num_envs
        if len(values) != self.num_envs:
            raise ValueError(
                f"set_attr needs one value of {name} for each of the {self.num_envs} envs, not "
                f"{len(values)}; to give all the same list, assign the attribute {name}"
            )
        sub_envs.set_attribute(self, name, np.arange(self.num_envs), list(values))

    def call(self, name: str, *args: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Call a method of each env, or else get an attribute."""
        return tuple(sub_envs.call_method(self, name, np.arange(self.num_envs), *args, **kwargs))

    def set_states(self, envs: IntArray, states: Any) -> None:
        states = interface.validate_state(self._task, states, len(envs))
        self._extend_state_extent(states)
        self._snapshots[: states.shape[1], envs] = states.T

    def _extend_state_extent(self, states: FloatArray) -> None:
        self._state_extent = np.fmax(self._state_extent, np.abs(states).max(0, initial=0))
        for name in ("single_observation_space", "observation_space"):
            vars(self).pop(name, None)

    @property
    def state(self) -> FloatArray:
        """The unscaled states, with a row per env."""
        states = self._snapshots[: len(self._task.state_names), : self.num_envs].T
        return interface.copy_read_only(states)

    def reset(  # type: ignore[override]
        self,
        *,
        seed: int | Sequence[int | None] | None = None,
        options: dict[str, Any] | None = None,
    ) -> tuple[np.ndarray, dict[str, Any]]:
        options = dict(validate_mapping("options", options or {}))
        mask = self._validate_mask(options.pop("reset_mask", None))
        parsed = interface.parse_reset_options(self._task, options, self.num_envs)
        seeds, envs = self._validate_seeds(seed), np.flatnonzero(mask)
        super().reset(seed=seeds[0])
        if seed is not None:
            seed_array = np.array(seeds, object)
            seeded_envs = np.flatnonzero(mask & np.not_equal(seed_array, None))  # type: ignore[call-overload]
            self.key_streams.set_seeds(seeded_envs, seed_array[seeded_envs])
        observations = np.empty((self.num_envs, self._task.observation_size))
        self._run_reset_kernel(np.flatnonzero(~mask), NO_KEYS, NO_STATES, observations)
        self._reset_envs(envs, observations, parsed)
        self._has_ended[envs], self._step_counts[envs], self._has_started[envs] = False, 0, True
        self._ended_count = int(self._has_ended.sum())
        self._is_ready = bool(self._has_started.all())
        return observations.astype(self._task.dtype, copy=False), self._make_info(mask)

    def _validate_mask(self, mask: Any) -> np.ndarray:
        if mask is None:
            return np.ones(self.num_envs, bool)
        mask = np.asarray(mask)
        if mask.dtype != bool or mask.shape != (self.num_envs,):
            raise ValueError(f"reset_mask must be {self.num_envs} booleans, not {mask!r}")
        return mask

    def _validate_seeds(self, seed: Any) -> Sequence[int | None]:
        if seed is None:
            return [None] * self.num_envs
        if np.isscalar(seed):
            first = validate_integer("seed", seed, 0, MAX_SEED)
            return range(first, first + self.num_envs)
        if len(seed) != self.num_envs:
            raise ValueError(f"expected one seed or {self.num_envs}, not {len(seed)}")
        return [x if x is None else validate_integer("seed", x, 0, MAX_SEED) for x in seed]

    def _run_reset_kernel(
        self,
        envs: IntArray,
        keys: np.ndarray,
        states: FloatArray,
        out: FloatArray,
        masks: Any = None,
    ) -> None:
        """Without `masks`, every row of the snapshots is written."""
        dynamics = self._task.dynamics
        masks = kernels.get_full_masks(dynamics) if masks is None else masks
        kernels.compile_reset(dynamics)(
            self.tasks.parameters, masks, envs, keys.view(np.int64), states, self._snapshots, out
        )

    def _reset_envs(
        self,
        envs: IntArray,
        observations: FloatArray,
        options: interface.ResetOptions | None = None,
    ) -> None:
        state, scenario, state_range = options or (None, None, None)
        if scenario is not None:
            keys = np.full(len(envs), scenario, np.uint64)
        elif state_range or (self._task.is_random and self.tasks.is_uniform):
            keys = self.key_streams.draw_keys(envs)
        else:
            keys = np.zeros(len(envs), np.uint64)
            if not self.tasks.is_uniform:
                is_random = self.tasks.is_random(envs)
                keys[is_random] = self.key_streams.draw_keys(envs[is_random])
        states = NO_STATES
        if state is not None:
            states = np.broadcast_to(state, (self.num_envs, state.shape[-1]))[envs]
        elif options and state_range:
            states = options.make_states(self._task, keys)
        if len(states):
            self._extend_state_extent(states)
        masks = None if options else self.tasks.column_masks
        self._run_reset_kernel(envs, keys, states, observations, masks)
        if self._scenarios is not None:
            self._scenarios[envs] = keys

    def _make_info(
        self, mask: np.ndarray | None = None, final_values: _FinalValues | None = None
    ) -> dict[str, Any]:
        """Return the `info` of the envs in `mask`, or of all, as `SyncVectorEnv` joins it."""
        if not self._has_info or (mask is not None and not mask.any()):
            return {}
        columns = {name: x.copy() for name, x in self._placeholders.items()}
        if final_values:
            for name, values in final_values.columns.items():
                columns[name][final_values.envs] = values
        if self._scenarios is not None:
            columns["scenario"] = self._scenarios.copy()
        if self.state_in_info:
            columns["state"] = self._snapshots[: len(self._state_extent), : self.num_envs].T.copy()
        info: dict[str, Any] = {}
        for name, column in columns.items():
            self._add_column(info, name, column, mask)
        if self.tasks.random_keywords:
            info |= self._make_parameter_info(mask)
        return info

    def _add_column(
        self, info: dict[str, Any], name: str, column: np.ndarray, mask: np.ndarray | None
    ) -> None:
        if mask is not None:
            column[~mask] = 0
        info[name], info[f"_{name}"] = column, (self._full_mask if mask is None else mask).copy()

    def _make_parameter_info(self, mask: np.ndarray | None) -> dict[str, Any]:
        parameters: dict[str, Any] = {}
        is_random, states = self.tasks.random_keywords, self._snapshots.T[: self.num_envs]
        reported = self._full_mask if mask is None else mask
        for name, values in self._task.read_parameters(states, is_random).items():
            if self.tasks.is_uniform:
                self._add_column(parameters, name, values.copy(), mask)
            elif (has_value := reported & is_random[name]).any():
                self._add_column(parameters, name, values.copy(), has_value)
        if not self.tasks.is_uniform:
            reported = reported & np.any([*is_random.values()], 0)
        return {"parameters": parameters, "_parameters": reported.copy()} if parameters else {}

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        task, n, mode = self._task, self.num_envs, self.autoreset_mode
        if not self._is_ready:
            interface.validate_started(False, "step")
        if self._ended_count and mode is AutoresetMode.DISABLED:
            ended = np.flatnonzero(self._has_ended)
            raise gym.error.ResetNeeded(f"envs {ended} have ended; reset them with a reset_mask")
        actions = interface.validate_action_array(actions, self.action_space.shape)
        self._actions[:n] = actions.reshape(n)
        resetting_envs = self._has_ended.nonzero()[0] if self._ended_count else None
        padded_size = len(self._actions)
        observations = np.empty((padded_size, task.observation_size))
        rewards = np.empty(padded_size)
        terminated, truncated = np.empty(padded_size, bool), np.empty(padded_size, bool)
        ended_count = kernels.compile_vector_step(task.dynamics, task.discrete)(
            *(task.parameters, self.tasks.column_masks),
            *(self._snapshots, self._actions, self._step_counts, self._has_ended),
            *(self._step_limit or _NO_LIMIT, observations, rewards, terminated, truncated),
        )
        if ended_count < 0:
            raise interface.make_action_error(task, self._actions[-1 - ended_count])
        if padded_size > n:
            observations, rewards = observations[:n], rewards[:n]
            terminated, truncated = terminated[:n], truncated[:n]
        if ended_count != self._ended_count:
            self._ended_count = ended_count
        final_values = None
        # With a longer time limit, step `max_steps` has the final info and ends no episode.
        if self._placeholders and (ended_count or self._step_limit != task.max_steps):
            final_values = self._compute_final_values(terminated)
        if ended_count and mode is AutoresetMode.SAME_STEP:
            info = self._reset_in_same_step(observations, final_values)
        else:
            if ended_count and mode is AutoresetMode.NEXT_STEP:
                terminated = mark_end_flags(terminated, self._has_ended)
                truncated = mark_end_flags(truncated, self._has_ended)
            if resetting_envs is not None:
                self._reset_envs(resetting_envs, observations)
            info = self._make_info(None, final_values) if self._has_info else {}
        return observations.astype(task.dtype, copy=False), rewards, terminated, truncated, info

    def _compute_final_values(self, terminated: np.ndarray) -> _FinalValues | None:
        (envs,) = (terminated | interface.is_final_step(self._task, self._step_counts)).nonzero()
        if not len(envs):
            return None
        return _FinalValues(envs, self._task.compute_final_info(self._get_env_states(envs)))

    def _get_env_states(self, envs: IntArray) -> FloatArray:
        columns: Any = self._snapshots[:-1].take(envs, axis=1)
        if self._task.dynamics.mutable_state_size < len(columns):
            # A row that is the same in all envs is kept up to date at its first column only.
            is_shared = self.tasks.column_masks == 0
            columns[is_shared] = self._snapshots[:-1][is_shared, :1]
        return columns.T

    def _reset_in_same_step(
        self, observations: FloatArray, final_values: _FinalValues | None
    ) -> dict[str, Any]:
        envs = self._has_ended.nonzero()[0]
        final_observations = np.empty(self.num_envs, object)
        rows = observations[envs].astype(self._task.dtype, copy=False)
        final_observations[envs] = np.fromiter(rows, object, len(envs))
        info: dict[str, Any] = {
            "final_obs": final_observations,
            "_final_obs": self._has_ended.copy(),
        }
        final_info = self._make_info(self._has_ended, final_values)
        info |= {"final_info": final_info, "_final_info": self._has_ended.copy()}
        if final_values:
            rows = ~self._has_ended[final_values.envs]
            columns = {name: x[rows] for name, x in final_values.columns.items()}
            final_values = _FinalValues(final_values.envs[rows], columns)
        self._has_ended[envs], self._step_counts[envs], self._ended_count = False, 0, 0
        self._reset_envs(envs, observations)
        return info | self._make_info(None, final_values)

    def render(self) -> Any:
        return self.render_envs(np.arange(self.num_envs))

    def render_envs(self, envs: IntArray) -> Any:
        if self.render_mode is None:
            gym.logger.warn("render() draws nothing unless gym.make_vec is given a render_mode")
            return None
        interface.validate_started(self._is_ready, "render")
        forces = self._snapshots[-1, envs] if self.render_force else [None] * len(envs)
        pairs = zip(self._get_env_states(envs), forces, strict=True)
        return tuple(draw_frame(self._task, *pair) for pair in pairs)


def _resolve_step_limit(task: CompiledTask, limit_argument: int | None) -> int | None:
    """As in `gym.make`, None is the task's own limit and −1 is none."""
    if limit_argument is None:
        return task.max_steps
    if limit_argument == -1:
        return task.max_steps if task.has_horizon else None
    limit = validate_integer("max_episode_steps", limit_argument, 1, _NO_LIMIT)
    return min(limit, task.max_steps) if task.has_horizon else limit
