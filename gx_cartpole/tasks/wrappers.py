"""The wrappers around a user's env, which are recognized by the identity of their class."""

import sys
from collections.abc import Iterator
from typing import Any

import gymnasium as gym

_SB3 = "stable_baselines3.common"
# These classes leave an episode unchanged. A subclass might change observations or actions.
_PASSIVE_WRAPPERS = frozendict(
    {
        "gymnasium.wrappers": (
            *("TimeLimit", "OrderEnforcing", "PassiveEnvChecker", "Autoreset"),
            *("RecordEpisodeStatistics", "RecordVideo", "RenderCollection", "HumanRendering"),
        ),
        "gymnasium.wrappers.vector": (
            *("DictInfoToList", "RecordEpisodeStatistics", "RecordVideo", "HumanRendering"),
        ),
        f"{_SB3}.monitor": ("Monitor",),
        f"{_SB3}.vec_env": ("VecMonitor", "VecCheckNan", "VecVideoRecorder"),
    }
)


def find_classes(module_name: str, *class_names: str) -> tuple[type, ...]:
    """Return classes of a module without importing it. Until its import, they have no instances."""
    module = sys.modules.get(module_name)
    return tuple(getattr(module, name) for name in class_names) if module else ()


def iterate_wrappers(env: Any) -> Iterator[Any]:
    """Yield the wrappers of Gymnasium and Stable-Baselines3 from the outside in, then the env."""
    yield env
    if isinstance(env, gym.Wrapper | gym.vector.VectorWrapper):
        yield from iterate_wrappers(env.env)
    elif isinstance(env, find_classes(f"{_SB3}.vec_env", "VecEnvWrapper")):
        yield from iterate_wrappers(vars(env)["venv"])


def is_passive_wrapper(wrapper: Any) -> bool:
    return any(type(wrapper) in find_classes(k, *names) for k, names in _PASSIVE_WRAPPERS.items())


def unwrap_env(env: Any) -> Any:
    """Return the innermost env, or raise ValueError if a wrapper might change an episode."""
    *wrappers, inner = iterate_wrappers(env)
    for wrapper in wrappers:
        if not is_passive_wrapper(wrapper):
            raise ValueError(
                f"compiled episodes cannot apply the wrapper {type(wrapper).__name__} of "
                f"{type(wrapper).__module__}; remove it"
            )
    return inner


def get_time_limit(env: Any) -> int | None:
    """Return the step at which a time limit truncates `env`. An id or a task has none."""
    *wrappers, inner = iterate_wrappers(env)
    limits = [x._max_episode_steps for x in wrappers if isinstance(x, gym.wrappers.TimeLimit)]
    return min(limits, default=getattr(inner, "max_episode_steps", None))
