"""The envs that an `Objective` makes report each of their steps to the search."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NoReturn, Self

import gymnasium as gym
import numpy as np

from ..envs.single import CartPoleEnv
from ..envs.vector import CartPoleVectorEnv
from ..tasks.compiled import MAX_STEPS, CompiledTask
from ..utils.labels import format_value, merge_texts
from ..utils.validation import IntArray, validate_integer
lazy from ..envs.sb3 import Sb3VecEnv

# These are arguments of the envs' constructors, and not keywords of their task.
_ENV_ARGUMENTS = ("render_mode", "render_force", "state_in_info", "autoreset_mode")
# This constant separates the envs' random streams from those of an agent that uses the same seed.
_STREAM_ID = 0x656E76


def _get_policy_interface(task: CompiledTask) -> dict[str, Any]:
    return {
        "number of observations": task.observation_size,
        "observation_scale": task.get_observation_scale(),
        "step_seconds": task.step_seconds,
    }


class EnvFactory:
    """A factory makes one search's envs, and records how they differ from the search's task."""

    def __init__(
        self,
        task: CompiledTask,
        seed: int,
        step_limit: int,
        count_steps: Callable[[int], None],
        step_budget: float = math.inf,
    ) -> None:
        self.task, self.step_limit, self.count_steps = task, step_limit, count_steps
        self.step_budget = step_budget  # `max_simulated_steps`
        self._seed, self._env_count = seed, 0
        self.training_keywords: dict[str, str] | None = None  # None until an env is made

    def record_keywords(self, task: CompiledTask, arguments: Mapping[str, Any]) -> None:
        """Record `arguments` and the changed keywords, unless they change a policy's meaning."""
        expected = _get_policy_interface(self.task)
        for name, value in _get_policy_interface(task).items():
            if value != expected[name]:
                raise ValueError(
                    f"a training env cannot have another {name} than the search's env, on which "
                    "its policies run; give that keyword to gx.solve or gx.study"
                )
        changed = {k: x for k, x in task.keywords.items() if x != self.task.keywords[k]}
        texts = {name: format_value(x) for name, x in {**arguments, **changed}.items()}
        self.training_keywords = merge_texts([self.training_keywords or {}, texts])

    def _parse_keywords(
        self, keywords: Mapping[str, Any]
    ) -> tuple[CompiledTask, int, dict[str, Any]]:
        """Return the task, the time limit and the other arguments of an env."""
        keywords = dict(keywords)
        limit = keywords.pop("max_episode_steps", None)
        limit = self.step_limit if limit is None else limit
        limit = validate_integer("max_episode_steps", limit, 1, MAX_STEPS)
        arguments = {name: keywords.pop(name) for name in _ENV_ARGUMENTS if name in keywords}
        task = self.task.replace_keywords(**keywords)
        recorded = {} if limit == self.step_limit else {"max_episode_steps": limit}
        recorded |= {"state_in_info": True} if arguments.get("state_in_info") else {}
        self.record_keywords(task, recorded)
        return task, limit, arguments

    def _attach_env(self, env: _CountedEnv | _CountedVectorEnv) -> None:
        self._env_count += 1
        rng = np.random.default_rng([self._seed, _STREAM_ID, self._env_count])
        env._factory = self
        env.action_space.seed(int(rng.integers(2**63)))
        env.np_random = rng

    def make_env(self, keywords: Mapping[str, Any]) -> gym.Env:
        task, limit, arguments = self._parse_keywords(keywords)
        self._attach_env(env := _CountedEnv(task, **arguments))
        return gym.wrappers.TimeLimit(env, limit)

    def make_vec(self, count: int, keywords: Mapping[str, Any]) -> CartPoleVectorEnv:
        task, limit, arguments = self._parse_keywords(keywords)
        self._attach_env(env := _CountedVectorEnv(task, count, limit, **arguments))
        return env

    def make_sb3_vec(self, count: int, keywords: Mapping[str, Any]) -> Sb3VecEnv:
        if "autoreset_mode" in keywords:
            raise ValueError("a VecEnv always resets in the same step; omit autoreset_mode")
        env = self.make_vec(count, {**keywords, "autoreset_mode": "SameStep"})
        adapter = Sb3VecEnv(env.task, count, render_mode=env.render_mode)  # type: ignore[arg-type]
        env.spec, adapter.env = adapter.env.spec, env
        return adapter

    def __deepcopy__(self, memo: Any) -> Self:
        """A copy of an env must still count in the same search."""
        return self

    def __reduce__(self) -> NoReturn:
        raise TypeError(
            "the objective's envs count their steps, so they cannot be sent to another process; "
            "use objective.make_vec, and give workers to gx.study"
        )


class _CountedEnv(CartPoleEnv):
    _factory: EnvFactory

    def step(self, action: Any) -> Any:
        self._factory.count_steps(1)
        return super().step(action)

    def _assign_keyword(self, name: str, value: Any) -> None:
        super()._assign_keyword(name, value)
        self._factory.record_keywords(self.task, {})


class _CountedVectorEnv(CartPoleVectorEnv):
    _factory: EnvFactory

    def step(self, actions: Any) -> Any:
        # In this mode, an env whose episode has ended is reset in place of a step.
        resets_now = self.autoreset_mode is gym.vector.AutoresetMode.NEXT_STEP
        self._factory.count_steps(self.num_envs - int(self._ended_count) * resets_now)
        return super().step(actions)

    def assign_keyword(self, name: str, envs: IntArray, values: Sequence[Any]) -> None:
        super().assign_keyword(name, envs, values)
        for task in self.tasks.get_distinct_tasks():
            self._factory.record_keywords(task, {})
