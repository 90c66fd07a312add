"""The Gymnasium env of any registered task."""

import copy
import functools
from dataclasses import dataclass, field
from typing import Any

import gymnasium as gym
import numpy as np

from ..tasks.compiled import CompiledTask
from ..tasks.kernels import draw_keys
from ..tasks.observation_bounds import compute_observation_bounds
from ..tasks.perturbed import transfer_episodes
from ..tasks.registry import resolve_task
from ..tasks.typed_keywords import EnvKeywords, Unpack
from ..utils.validation import FloatArray, validate_boolean
from . import interface, kernels
from .attributes import KeywordAttributes, replace_keyword
from .drawing import draw_frame
from .specs import SpecAttribute
from .window import Window

_SINGLE_ENV_INDICES = np.zeros(1, np.int64)
# Not pickled: `__setstate__` creates them again.
_TRANSIENT_ATTRIBUTES = frozenset(
    {"_parameters", "_snapshot", "_observation", "_copy_observation", "_step", "_window"}
)


@dataclass(slots=True)
class _EpisodeStatus:
    """The fields that each step changes. They are not the env's, whose `__setattr__` is slow."""

    step_count: int = 0
    is_running: bool = False
    is_terminated: bool = False
    has_started: bool = False
    info: dict[str, Any] = field(default_factory=dict)  # the entries that no step changes
    parameters: Any = None  # the drawn keywords

    def start_episode(self) -> None:
        self.step_count, self.is_running, self.has_started = 0, True, True


class CartPoleEnv(KeywordAttributes, SpecAttribute, gym.Env):
    """Any registered task as a Gymnasium env. docs/tasks.md specifies the built-in ones.

    An action has shape (1,), and is clipped to ±1; a discrete task takes 0 (left) or 1 (right).
    The reset seed matters only with a random start, a distribution or noise. Every task takes the
    reset option "state". Balancing also takes "low" and "high", as CartPole-v1 does, and swing-up
    takes "scenario".

    `info` has the same keys at each reset and step: "parameters" with the drawn keywords,
    swing-up's "scenario", and those of the task's `get_final_info`, which are infinite or False
    until the episode's last step.

    Args:
        task: An env id, or a policy's `task`.
        render_mode: "rgb_array", "human" or None.
        render_force: Whether frames have the arrow of the force, which reveals the last action.
        state_in_info: Whether `info["state"]` has the true, unscaled state.
        **keywords: The task's keywords. Each can also be read and assigned as an attribute.

    Raises:
        ValueError: If a keyword is unknown or has an invalid value.
    """

    metadata = {  # noqa: RUF012 (Gymnasium reads it from the class)
        "render_modes": ["human", "rgb_array"],
        "render_fps": 50,
    }

    _window: Window | None = None

    def __init__(
        self,
        task: str | CompiledTask,
        render_mode: str | None = None,
        render_force: bool = True,
        state_in_info: bool = False,
        **keywords: Unpack[EnvKeywords],
    ) -> None:
        self._task = resolve_task(task, keywords)
        self.render_force = render_force
        self.state_in_info = validate_boolean("state_in_info", state_in_info)
        self._state_extent = np.zeros(len(self.task.state_names))
        self.action_space = interface.make_action_space(self.task)
        self._is_discrete, self._dtype = self.task.discrete, np.dtype(self.task.dtype)
        self._status = _EpisodeStatus()
        self.render_mode = render_mode
        self._allocate_buffer()

    @property
    def render_mode(self) -> str | None:
        return self._render_mode

    @render_mode.setter
    def render_mode(self, mode: str | None) -> None:
        self.metadata = interface.make_metadata(
            self._task, type(self).metadata["render_modes"], mode
        )
        self._render_mode = mode
        self._record_argument("render_mode", mode)
        if self._window:
            self._window.close()
        self._create_window()
        self._configure_steps()

    @property
    def task(self) -> CompiledTask:
        return self._task

    def _configure_steps(self) -> None:
        task = self._task
        info: dict[str, Any] = interface.make_info_placeholders(task, self.state_in_info)
        if interface.has_scenario(task):
            info["scenario"] = self._status.info.get("scenario", np.uint64(0))
        self._status.info = info
        # Earlier steps have a constant info and no window, so `step` returns them directly.
        is_general = task.random_keywords or self.state_in_info or self._window
        self._first_general_step = 0 if is_general else task.max_steps

    def _allocate_buffer(self) -> None:
        self._attach_buffer(np.zeros(kernels.get_single_env_layout(self.task.dynamics).size))
        self._parameters[:] = self.task.parameters

    def _attach_buffer(self, buffer: FloatArray) -> None:
        layout, self._buffer = kernels.get_single_env_layout(self.task.dynamics), buffer
        self._parameters, self._snapshot, self._observation = (
            buffer[layout[name]] for name in ("parameters", "snapshot", "observation")
        )
        self._copy_observation = (
            self._observation.copy if self._dtype == np.float64 else self._copy_as_float32
        )
        self._step = kernels.compile_single_step(self.task.dynamics)

    def _create_window(self) -> None:
        self._window = (
            Window(self.task.id, self.task.step_seconds) if self.render_mode == "human" else None
        )

    @functools.cached_property
    def observation_space(self) -> gym.spaces.Box:  # type: ignore[override]
        bounds = compute_observation_bounds(self.task, self._state_extent)
        return interface.make_observation_space(self.task, bounds)

    def _assign_keyword(self, name: str, value: Any) -> None:
        old, task = self.task, replace_keyword(self.task, name, value)
        uses_key = np.array([old.uses_key])
        states, keys = transfer_episodes(
            old.dynamics, task.dynamics, self._snapshot[None], uses_key, self._status.step_count
        )
        if task.uses_key and not old.uses_key and self._status.has_started:
            keys = draw_keys(self.np_random, 1)
        self._task, force = task, self._snapshot[-1]
        self.metadata = interface.make_metadata(task, self.metadata["render_modes"], None)
        self._allocate_buffer()
        self._run_reset_kernel(keys, states)
        self._snapshot[-1] = force
        self._record_argument(name, task.keywords[name])
        self._configure_steps()
        self._read_parameters()
        if self._status.is_running:
            self._extend_state_extent(self.state)
        vars(self).pop("observation_space", None)

    def _copy_as_float32(self) -> np.ndarray:
        return self._observation.astype(self._dtype)

    def __copy__(self) -> CartPoleEnv:
        return copy.deepcopy(self)

    def __getstate__(self) -> dict[str, Any]:
        return {name: x for name, x in vars(self).items() if name not in _TRANSIENT_ATTRIBUTES}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._attach_buffer(self._buffer.copy())
        self._create_window()

    @property
    def state(self) -> FloatArray:
        """The unscaled entries of `task.state_names`, which can be assigned."""
        return interface.copy_read_only(self._snapshot[: len(self.task.state_names)])

    @state.setter
    def state(self, state: Any) -> None:
        self._extend_state_extent(state := interface.validate_state(self.task, state))
        self._run_reset_kernel(kernels.NO_KEYS, state[None])

    @property
    def snapshot(self) -> FloatArray:
        """A copy of the whole env state, followed by the last force."""
        return self._snapshot.copy()

    def _extend_state_extent(self, state: FloatArray) -> None:
        if (np.abs(state) > self._state_extent).any():
            self._state_extent = np.fmax(self._state_extent, np.abs(state))
            vars(self).pop("observation_space", None)

    def _run_reset_kernel(self, keys: np.ndarray, states: FloatArray) -> None:
        dynamics = self._task.dynamics
        kernels.compile_reset(dynamics)(
            *(self._parameters[None], kernels.get_full_masks(dynamics)),
            *(_SINGLE_ENV_INDICES, keys.view(np.int64), states),
            *(self._snapshot[:, None], self._observation[None]),
        )

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        state, scenario, state_range = parsed = interface.parse_reset_options(self._task, options)
        super().reset(seed=seed)
        if scenario is None and (self._task.is_random or state_range):
            keys = draw_keys(self.np_random, 1)
        else:
            keys = np.array([scenario or 0], np.uint64)
        if state_range:
            state = parsed.make_states(self._task, keys)[0]
        if state is not None:
            self._extend_state_extent(state)
        self._run_reset_kernel(keys, kernels.NO_STATES if state is None else state[None])
        self._status.start_episode()
        if self._window:
            self.render()
        if interface.has_scenario(self._task):
            self._status.info["scenario"] = keys[0]
        if self._task.random_keywords:
            self._read_parameters()
        return self._copy_observation(), self._make_info()

    def _read_parameters(self) -> None:
        values = self._task.read_parameters(self._snapshot, self._task.random_keywords)
        self._status.parameters = {k: x.copy() if x.ndim else x.item() for k, x in values.items()}

    def _make_info(self) -> dict[str, Any]:
        info = self._status.info.copy()
        if parameters := self._status.parameters:
            info["parameters"] = {
                name: x.copy() if type(x) is np.ndarray else x for name, x in parameters.items()
            }
        if self.state_in_info:
            info["state"] = self._snapshot[: len(self._state_extent)].copy()
        return info

    def start_from_state(self, env_state: FloatArray) -> np.ndarray:
        """Start an episode from an initial env state, and return its observation."""
        self._snapshot[:] = np.append(env_state, 0.0)
        self._run_reset_kernel(kernels.NO_KEYS, kernels.NO_STATES)
        self._status.start_episode()
        self._read_parameters()
        return self._copy_observation()

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        # Common action types skip the general validation, which costs more than the physics.
        if self._is_discrete:
            value = _DISCRETE_ACTIONS.get(action) if type(action) in _INTEGER_TYPES else None
        else:
            value = action.item() if type(action) is np.ndarray and action.shape == (1,) else None
        if type(value) is not float or value != value:
            value = self._validate_action(action)
        status = self._status
        if not status.is_running:
            return self._step_outside_episode()
        reward, terminated = self._step(self._buffer, value)
        status.step_count += 1
        if not terminated and status.step_count < self._first_general_step:
            return self._copy_observation(), reward, False, False, status.info.copy()
        if self._window:
            self.render()
        task, info, is_truncated = self._task, self._make_info(), False
        if terminated or interface.is_final_step(task, status.step_count):
            is_truncated = self._is_at_horizon()
            status.is_running, status.is_terminated = not (terminated or is_truncated), terminated
            if task.has_final_info:
                for name, values in task.compute_final_info(self._snapshot[None, :-1]).items():
                    info[name] = type(info[name])(values.item())
        return self._copy_observation(), reward, terminated, is_truncated, info

    def _is_at_horizon(self) -> bool:
        return self._task.has_horizon and self._status.step_count >= self._task.max_steps

    def _validate_action(self, action: Any) -> float:
        value = float(interface.validate_action_array(action, self.action_space.shape).item())
        if value not in (0, 1) if self._is_discrete else value != value:
            raise interface.make_action_error(self.task, value)
        return kernels.convert_discrete_action(value) if self._is_discrete else value

    def _step_outside_episode(self) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        interface.validate_started(self._status.has_started, "step")
        gym.logger.warn(
            "You are calling 'step()' even though this episode has ended. Call 'reset()' once you "
            "receive 'terminated = True' or 'truncated = True'; until then, steps change nothing."
        )
        flags = self._status.is_terminated, self._is_at_horizon()
        return self._copy_observation(), 0.0, *flags, self._make_info()

    def render(self) -> Any:
        if self.render_mode is None:
            gym.logger.warn("render() draws nothing unless gym.make is given a render_mode")
            return None
        interface.validate_started(self._status.has_started, "render")
        force = self._snapshot[-1] if self.render_force else None
        frame = draw_frame(self.task, self._snapshot[:-1], force)
        return self._window.show(frame) if self._window else frame

    def close(self) -> None:
        if self._window:
            self._window.close()


_DISCRETE_ACTIONS = {choice: kernels.convert_discrete_action(choice) for choice in (0, 1)}
_INTEGER_TYPES = {int, np.int64}
