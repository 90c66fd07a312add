"""The registered tasks. Each is an env id, and a choice of every function."""

import dataclasses
from collections.abc import Mapping
from types import MappingProxyType
from typing import Any

import gymnasium as gym

from ..perturbations.distributions import serialize_distributions
from ..utils.labels import format_label
from ..utils.validation import (
    resolve_name,
    validate_integer,
    validate_keywords,
    validate_mapping,
    validate_positive,
    validate_registered,
)
from .base import Task, is_overridden
from .compiled import CompiledTask, create_task, get_default_task
from .reward import RewardFunction
from .scenes import validate_scene
from .spec import SearchDefaults, TaskSpec
from .wrappers import unwrap_env

_TASKS: dict[str, CompiledTask] = {}
TASKS: Mapping[str, CompiledTask] = MappingProxyType(_TASKS)

type EnvLike = str | gym.Env | gym.vector.VectorEnv | CompiledTask

# These are arguments of `register_task`, so a class attribute of that name would have no effect.
_ID_SETTINGS = (
    "summary",
    "discrete",
    "search_defaults",
    "dtype",
    "observation_noise",
    "action_delay",
)
# These are parameters of the functions that also take keywords, and attributes of the envs.
_RESERVED_NAMES = {
    *("env", "task", "agent", "policy", "network", "weights", "seed", "seeds", "scenarios", "out"),
    *("workers", "executor", "progress", "callback", "max_evaluations", "steps", "state"),
    *("render_mode", "max_episode_steps", "num_envs", "n_envs", "autoreset_mode", "spec"),
    *("metadata", "reset", "step", "render", "close", "call", "get_attr", "set_attr"),
    *("fitness_function", "stop_on_success", "episodes", "agents", "grid", "backend"),
    *("id", "render_force", "state_in_info", "reward_function", "code_version"),
    *Task.__dataclass_fields__,
    *dir(Task),
} - {"step_seconds"}


def _validate_task_class(task_class: Any) -> None:
    if not (isinstance(task_class, type) and issubclass(task_class, Task)):
        raise ValueError(f"task_class must be a subclass of gx.Task, not {task_class!r}")
    name = task_class.__name__
    if "__dataclass_fields__" not in vars(task_class):
        raise ValueError(f"{name} needs the decorator @dataclass(frozen=True)")
    for setting in (
        x for x in _ID_SETTINGS if x in task_class.__dataclass_fields__ or hasattr(task_class, x)
    ):
        raise ValueError(f"{name} cannot define {setting}; give that to gx.register_task")
    for field in dataclasses.fields(task_class):
        if field.name in _RESERVED_NAMES:
            raise ValueError(f"{name} cannot have a field {field.name!r}; the name is reserved")
        if getattr(task_class, field.name, field.default) is not field.default:
            raise ValueError(f"{name}.{field.name} needs a type annotation to take effect")
    for attribute in ("state_names", "max_steps"):
        if not hasattr(task_class, attribute):
            raise ValueError(f"{name} must define the class attribute {attribute}")


def register_task(
    env_id: str,
    task_class: type[Task],
    *,
    summary: str = "",
    discrete: bool = False,
    search_defaults: SearchDefaults = SearchDefaults(),  # noqa: B008 (it is immutable)
    **fields: Any,
) -> None:
    """Make a `Task` subclass available under an env id, to Gymnasium and to every function here.

    Args:
        env_id: The id, such as "Pendulum-v9". Registering it again replaces it.
        task_class: The subclass, which is a frozen dataclass.
        summary: A few words on the task.
        discrete: Whether the env takes the actions 0 and 1, which the formulas get as −1 and 1.
        search_defaults: The network, the budget and the agents' settings of a search.
        **fields: This id's defaults for the class's fields, and for any other env keyword.

    Raises:
        ValueError: If the id is built in or another package's, or the class is incomplete.
        TypeError: If a formula cannot be traced.
    """
    _validate_task_class(task_class)
    if env_id in gym.registry and not (env_id in TASKS and TASKS[env_id].spec.is_editable):
        raise ValueError(f"the env id {env_id!r} is already registered; choose another")
    spec = TaskSpec(env_id, task_class, {}, summary, discrete, search_defaults, is_editable=True)
    task = CompiledTask(spec, fields)
    _validate_user_task(task)
    register_spec(dataclasses.replace(spec, given_defaults=task.given))


def register_spec(spec: TaskSpec) -> None:
    task = get_default_task(spec)
    gym.registry.pop(spec.id, None)
    gym.register(
        spec.id,
        entry_point="gx_cartpole.envs.single:CartPoleEnv",
        vector_entry_point="gx_cartpole.envs.vector:CartPoleVectorEnv",
        # The env ends at a horizon by itself, which unlike a wrapper can follow its keywords.
        max_episode_steps=None if task.has_horizon else task.max_steps,
        reward_threshold=task.reward_threshold,
        kwargs={"task": spec.id},
    )
    _TASKS[spec.id] = task


def _validate_user_task(task: CompiledTask) -> None:
    definition, name = task.definition, task.spec.task_class.__name__
    if definition.reward_threshold is None and not is_overridden(definition, "is_success"):
        raise ValueError(f"{name} needs a success criterion: is_success or reward_threshold")
    _ = task.dynamics  # This traces each formula, and so raises errors now.
    if isinstance(task.spec.task_class.max_steps, property) and not task.has_horizon:
        raise ValueError(f"{name}.max_steps is a property, so the class needs has_horizon = True")
    state_size = len(task.state_names)
    validate_integer(f"the length of {name}.state_names", state_size, 1, task.task_state_size)
    size = validate_integer(f"the size of {name}'s observation", task.observation_size, 1, 4096)
    if len(task.observation_names) != size:
        raise ValueError(f"{name}.observation_names needs {size} entries, one per observation")
    validate_positive(f"{name}.step_seconds", definition.step_seconds)
    validate_keywords("quantity", definition.get_quantities(), [*task.state_names, "force"])
    if task.has_scene:
        validate_scene(definition)


def resolve_task(env: EnvLike, keywords: Mapping[str, Any] = frozendict()) -> CompiledTask:
    """Return the task of an id or an env, with the env's keywords and then `keywords`."""
    if isinstance(env, str):
        if not (task := _TASKS.get(env)):
            task = TASKS[resolve_name("env id", env.removeprefix("gx_cartpole:"), TASKS)]
        return create_task(task.spec, keywords) if keywords or task.spec.is_editable else task
    if isinstance(env, CompiledTask):
        return env.replace_keywords(**keywords)
    inner = unwrap_env(env)
    if not isinstance(getattr(inner, "task", None), CompiledTask):
        raise ValueError(
            f"expected a gx-cartpole env, its native vector env or one of {', '.join(TASKS)}; "
            f"not {env!r}"
        )
    return inner.task.replace_keywords(**keywords)


def get_changed_keywords(task: CompiledTask) -> dict[str, Any]:
    """Return the keywords whose values differ from the defaults of the env id, or of its setup."""
    setup = task.keywords["setup"] if task.spec.setups else None
    defaults = get_default_task(task.spec, setup).keywords
    if task.observation_size != get_default_task(task.spec).observation_size:
        sizes = {name: task.keywords[name] for name in task.definition._size_keywords}
        defaults = CompiledTask(task.spec, sizes).keywords | {
            name: defaults[name] for name in sizes
        }
    return {k: x for k, x in task.keywords.items() if x != defaults[k] or (setup and k == "setup")}


def format_task_label(task: CompiledTask) -> str:
    return format_label(task.id, get_changed_keywords(task))


def serialize_keywords(keywords: Mapping[str, Any]) -> dict[str, Any]:
    return {
        name: x.serialize() if isinstance(x, RewardFunction) else serialize_distributions(x)
        for name, x in keywords.items()
    }


def serialize_task(task: CompiledTask, *, has_given: bool = True) -> dict[str, Any]:
    """Return the stored form. `has_given` adds which keywords were given at their default."""
    spec, keywords = task.spec, dict(task.keywords)
    defaults = get_default_task(spec).keywords
    has_setup = spec.setups and keywords["setup"]
    for name in spec.optional_names.difference(spec.setup_names if has_setup else ()):
        if keywords[name] == defaults[name] == spec.class_defaults[name]:
            del keywords[name]
    document = {"id": task.id, **serialize_keywords(keywords)}
    if has_given and (names := task.given_keywords - get_changed_keywords(task).keys()):
        document["given_keywords"] = sorted(names)
    return document


def deserialize_task(document: Mapping[str, Any]) -> CompiledTask:
    keywords = dict(validate_mapping("env", document))
    env_id = validate_registered("env id", keywords.pop("id"), TASKS, "register_task")
    given_names, task = keywords.pop("given_keywords", ()), resolve_task(env_id)
    # A file has every keyword. Those with their default value were given only if it says so.
    stored = task.replace_keywords(**keywords)
    given = {name: stored.keywords[name] for name in given_names}
    return task.replace_keywords(**get_changed_keywords(stored) | given)
