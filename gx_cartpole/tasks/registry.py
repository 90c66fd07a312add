"""The registered tasks. Each is an env id, and a choice of every function."""

import dataclasses
from collections.abc import Iterator, Mapping
from types import MappingProxyType
from typing import Any

import gymnasium as gym

from ..utils.labels import format_label
from ..utils.validation import (
    is_built_in,
    resolve_name,
    validate_integer,
    validate_mapping,
    validate_registered,
)
from .base import OPTIONAL_KEYWORDS, Task
from .distributions import serialize_distributions
from .reward import RewardFunction

_TASKS: dict[str, Task] = {}
TASKS: Mapping[str, Task] = MappingProxyType(_TASKS)

type EnvLike = str | gym.Env | gym.vector.VectorEnv | Task

# Wrappers that leave an episode unchanged. Any other might change observations or actions.
PASSIVE_WRAPPERS = {
    *("TimeLimit", "OrderEnforcing", "PassiveEnvChecker", "Autoreset", "DictInfoToList", "Monitor"),
    *("RecordEpisodeStatistics", "RecordVideo", "RenderCollection", "HumanRendering"),
}
# Parameters of the functions that also take keywords, and attributes of the envs.
_RESERVED_NAMES = {
    *("env", "task", "agent", "policy", "network", "weights", "seed", "seeds", "scenarios", "out"),
    *("workers", "executor", "progress", "callback", "max_evaluations", "steps", "state"),
    *("render_mode", "max_episode_steps", "num_envs", "n_envs", "autoreset_mode", "spec"),
    *("metadata", "reset", "step", "render", "close", "call", "get_attr", "set_attr"),
    *("fitness_function", "stop_on_success", "episodes", "agents", "grid", "backend"),
    *Task.__dataclass_fields__,
    *dir(Task),
} - {*Task.fixed_fields, "dtype"}


def _validate_task_class(task_class: Any) -> None:
    if not (isinstance(task_class, type) and issubclass(task_class, Task)):
        raise ValueError(f"task_class must be a subclass of gx.Task, not {task_class!r}")
    name = task_class.__name__
    if "__dataclass_fields__" not in vars(task_class):
        raise ValueError(f"{name} needs the decorator @dataclass(frozen=True)")
    for field in dataclasses.fields(task_class):
        if field.name in _RESERVED_NAMES and field is not Task.__dataclass_fields__.get(field.name):
            raise ValueError(f"{name} cannot have a field {field.name!r}; the name is reserved")
        if getattr(task_class, field.name, field.default) is not field.default:
            raise ValueError(f"{name}.{field.name} needs a type annotation to take effect")
    for attribute in ("state_names", "max_steps"):
        if not hasattr(task_class, attribute):
            raise ValueError(f"{name} must define the class attribute {attribute}")
    validate_integer("max_steps", task_class.max_steps, 1, 10**9)


def register_task(env_id: str, task_class: type[Task], **fields: Any) -> None:
    """Make a `Task` subclass available under `env_id`, to Gymnasium and to every function here.

    `fields` set this id's defaults: the class's own fields, `summary`, `discrete` and
    `search_defaults`. Registering an id again replaces it, unless it is built in or another
    package's.
    """
    _validate_task_class(task_class)
    if env_id in gym.registry and (env_id not in TASKS or is_built_in(type(TASKS[env_id]))):
        raise ValueError(f"the env id {env_id!r} is already registered; choose another")
    task = task_class(id=env_id, **fields)
    if not is_built_in(task_class):
        _validate_user_task(task)
    gym.registry.pop(env_id, None)
    gym.register(
        env_id,
        entry_point="gx_cartpole.envs.single:CartPoleEnv",
        vector_entry_point="gx_cartpole.envs.vector:CartPoleVectorEnv",
        max_episode_steps=task.max_steps,
        reward_threshold=task.reward_threshold,
        kwargs={"task": env_id},
    )
    _TASKS[env_id] = task


def _validate_user_task(task: Task) -> None:
    name = type(task).__name__
    if task.reward_threshold is None and type(task).is_success is Task.is_success:
        raise ValueError(f"{name} needs a success criterion: is_success or reward_threshold")
    task.dynamics.compute_fingerprint()  # traces each formula twice, and raises errors now
    state_size = len(task.state_names)
    validate_integer(f"the length of {name}.state_names", state_size, 1, task.task_state_size)
    size = validate_integer(f"the size of {name}'s observation", task.observation_size, 1, 4096)
    if len(task.observation_names) != size:
        raise ValueError(f"{name}.observation_names needs {size} entries, one per observation")


def _iterate_wrappers(env: Any) -> Iterator[Any]:
    """The wrappers from the outside in, then the env."""
    yield env
    if isinstance(env, gym.Wrapper | gym.vector.VectorWrapper):
        yield from _iterate_wrappers(env.env)


def resolve_task(env: EnvLike) -> Task:
    """The task of an id or an env, with the env's parameters."""
    if isinstance(env, Task):
        return env
    if isinstance(env, str):
        task = TASKS[resolve_name("env id", env.removeprefix("gx_cartpole:"), TASKS)]
        # A new instance traces a user's formulas again, and so follows an edit.
        return task if is_built_in(type(task)) else dataclasses.replace(task)
    *wrappers, inner = _iterate_wrappers(env)
    for name in (type(wrapper).__name__ for wrapper in wrappers):
        if name not in PASSIVE_WRAPPERS:
            raise ValueError(f"compiled episodes cannot apply the wrapper {name}; remove it")
    if not isinstance(getattr(inner, "task", None), Task):
        raise ValueError(
            f"expected a gx-cartpole env, its native vector env or one of {', '.join(TASKS)}; "
            f"not {env!r}"
        )
    return inner.task


def get_time_limit(env: EnvLike) -> int | None:
    """The step at which an env truncates, if it does."""
    *wrappers, inner = _iterate_wrappers(env)
    limits = [x._max_episode_steps for x in wrappers if isinstance(x, gym.wrappers.TimeLimit)]
    return min(limits, default=getattr(inner, "max_episode_steps", None))


def get_changed_keywords(task: Task) -> dict[str, Any]:
    """The keywords whose values differ from the defaults of the env id, or of its setup."""
    defaults = task.get_default_keywords(TASKS[task.id])
    return {name: value for name, value in task.keywords.items() if value != defaults.get(name)}


def format_task_label(task: Task) -> str:
    return format_label(task.id, get_changed_keywords(task))


def serialize_keywords(keywords: Mapping[str, Any]) -> dict[str, Any]:
    return {
        name: x.serialize() if isinstance(x, RewardFunction) else serialize_distributions(x)
        for name, x in keywords.items()
    }


def serialize_task(task: Task, *, has_given: bool = True) -> dict[str, Any]:
    """`has_given` adds the keywords that were given with their default value."""
    keywords, defaults = task.keywords, TASKS.get(task.id, task).keywords
    optional = () if keywords.get("setup") else OPTIONAL_KEYWORDS  # A setup changes the defaults.
    class_defaults = {name: getattr(type(task), name, None) for name in optional}
    unused = [k for k, x in class_defaults.items() if keywords.get(k) == defaults.get(k) == x]
    used = {name: value for name, value in keywords.items() if name not in unused}
    document = {"id": task.id, **serialize_keywords(used)}
    if (
        has_given
        and task.given_keywords
        and (names := task.given_keywords - get_changed_keywords(task).keys())
    ):
        document["given_keywords"] = sorted(names)
    return document


def deserialize_task(document: dict[str, Any]) -> Task:
    keywords = dict(validate_mapping("env", document))
    env_id = validate_registered("env id", keywords.pop("id"), TASKS, "register_task")
    given_names, task = keywords.pop("given_keywords", ()), resolve_task(env_id)
    # A file has every keyword. Those with their default value were given only if it says so.
    stored = task.replace_keywords(**keywords)
    given = {name: stored.keywords[name] for name in given_names}
    return task.replace_keywords(**get_changed_keywords(stored) | given)
