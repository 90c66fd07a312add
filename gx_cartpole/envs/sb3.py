"""Stable-Baselines3's `VecEnv` protocol over the native vector env."""

import dataclasses
from typing import TYPE_CHECKING, Any

import gymnasium as gym
import numpy as np

from ..tasks.compiled import CompiledTask
from ..utils.validation import IntArray, import_extra, validate_integer
from . import sub_envs
from .attributes import KeywordAttributes
from .vector import CartPoleVectorEnv

if TYPE_CHECKING:
    from stable_baselines3.common.vec_env import VecEnv
else:
    VecEnv = import_extra("stable_baselines3.common.vec_env", "sb3").VecEnv

_FORWARDED_ATTRIBUTES = frozenset(
    {"np_random", "max_episode_steps", "state", "render_force", "state_in_info"}
)


def _split_info(info: dict[str, Any], envs: IntArray) -> list[dict[str, Any]]:
    """Return the part of a vector `info` that belongs to each of `envs`."""
    parts: list[dict[str, Any]] = [{} for _ in range(len(envs))]
    for name, column in info.items():
        if f"_{name}" not in info or name in ("final_obs", "final_info"):
            continue
        if isinstance(column, dict):
            values = _split_info(column, envs)
        else:
            values = (
                list(column[envs])
                if column.ndim > 1 or name == "scenario"
                else column[envs].tolist()
            )
        for part, value, is_present in zip(
            parts, values, info[f"_{name}"][envs].tolist(), strict=True
        ):
            if is_present:
                part[name] = value
    return parts


class Sb3VecEnv(KeywordAttributes, VecEnv):
    """A `VecEnv` that behaves as a `DummyVecEnv` over copies of `gym.make(env_id, **keywords)`.

    Args:
        env_id: A registered env id.
        n_envs: The number of envs.
        **keywords: The task's keywords, `max_episode_steps`, `render_mode`, `render_force` and
            `state_in_info`.

    Raises:
        ValueError: If an argument is unknown or has an invalid value.
    """

    def __init__(self, env_id: str, n_envs: int = 1, **keywords: Any) -> None:
        env = CartPoleVectorEnv(env_id, n_envs, autoreset_mode="SameStep", **keywords)
        self._task, self.env = env.task, env
        # `get_attr("spec")` derives each env's spec from this one.
        env.spec = dataclasses.replace(gym.spec(env.task.id), kwargs=keywords)
        super().__init__(n_envs, self.env.single_observation_space, self.env.single_action_space)
        self.metadata = self.env.metadata

    @property
    def task(self) -> CompiledTask:
        return self.env.task

    @property
    def observation_space(self) -> gym.Space:
        return self.env.single_observation_space

    @observation_space.setter
    def observation_space(self, space: gym.Space) -> None:
        self.env.single_observation_space = space  # type: ignore[assignment]

    def _get_keyword(self, name: str) -> Any:
        return getattr(self.env, name)

    def _assign_keyword(self, name: str, value: Any) -> None:
        setattr(self.env, name, value)

    def __getattr__(self, name: str) -> Any:
        return (
            getattr(self.env, name) if name in _FORWARDED_ATTRIBUTES else super().__getattr__(name)
        )

    def __setattr__(self, name: str, value: Any) -> None:
        if name in _FORWARDED_ATTRIBUTES:
            setattr(self.env, name, value)
        else:
            super().__setattr__(name, value)

    def reset(self) -> np.ndarray:
        # Options may differ from env to env; those without any are reset together.
        has_no_options = np.array([not options for options in self._options])
        resets: list[tuple[np.ndarray, dict[str, Any]]] = []
        if has_no_options.any():
            resets.append((has_no_options, {}))
        resets += [(np.arange(self.num_envs) == i, x) for i, x in enumerate(self._options) if x]
        for mask, options in resets:
            options = {**options, "reset_mask": mask}
            observations, info = self.env.reset(seed=self._seeds, options=options)
            self._store_reset_infos(info, np.flatnonzero(mask))
        self._reset_seeds()
        self._reset_options()
        return observations

    def _store_reset_infos(self, info: dict[str, Any], envs: IntArray) -> None:
        for env, part in zip(envs.tolist(), _split_info(info, envs), strict=True):
            self.reset_infos[env] = part

    def step_async(self, actions: np.ndarray) -> None:
        self._actions = actions

    def step_wait(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, list[dict[str, Any]]]:
        observations, rewards, terminated, truncated, info = self.env.step(self._actions)
        dones = terminated | truncated
        timed_out = (truncated & ~terminated).tolist()
        infos: list[dict[str, Any]] = [{"TimeLimit.truncated": flag} for flag in timed_out]
        (ended,) = dones.nonzero()
        sources = [(info, (~dones).nonzero()[0])] if self.env._has_info else []
        if len(ended):
            sources.append((info["final_info"], ended))
            self._store_reset_infos(info, ended)
        for source, envs in sources:
            for env, part in zip(envs.tolist(), _split_info(source, envs), strict=True):
                infos[env] |= part
        for env in ended.tolist():
            infos[env]["terminal_observation"] = info["final_obs"][env]
        return observations, rewards.astype(np.float32), dones, infos

    def close(self) -> None:
        self.env.close()

    def get_images(self) -> list[np.ndarray | None]:
        return list(self.env.render() or [None] * self.num_envs)

    def _select_envs(self, indices: Any) -> IntArray:
        count, indices = self.num_envs, [indices] if isinstance(indices, np.integer) else indices
        envs = [
            validate_integer("an index", x, -count, count - 1) for x in self._get_indices(indices)
        ]
        return np.array(envs, np.int64) % count

    def get_attr(self, attr_name: str, indices: Any = None) -> list[Any]:
        return sub_envs.get_attribute(self.env, attr_name, self._select_envs(indices))

    def set_attr(self, attr_name: str, value: Any, indices: Any = None) -> None:
        if len(envs := np.unique(self._select_envs(indices))):
            sub_envs.set_attribute(self.env, attr_name, envs, [value] * len(envs))

    def env_method(self, method_name: str, *args: Any, indices: Any = None, **kwargs: Any) -> Any:
        envs = self._select_envs(indices)
        return sub_envs.call_method(self.env, method_name, envs, *args, **kwargs)

    def env_is_wrapped(self, wrapper_class: type[gym.Wrapper], indices: Any = None) -> list[bool]:
        return [False for _ in self._get_indices(indices)]
