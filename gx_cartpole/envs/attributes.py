"""A task's keywords as env attributes. An assignment takes effect, or raises AttributeError."""

import difflib
from typing import Any

from ..tasks.compiled import CompiledTask
from ..tasks.registry import TASKS
from ..utils.validation import format_suggestion

# Attributes of Gymnasium's classic envs, each with the equivalent keyword if there is one.
_CARTPOLE_ATTRIBUTES = frozendict(
    masscart="cart_mass",
    masspole="pole_mass",
    length="half_length",
    force_mag="force_limit",
    x_threshold="track_limit",
    theta_threshold_radians="failure_angle",
    total_mass=None,
    polemass_length=None,
    tau=None,
    dt=None,
    kinematics_integrator=None,
    max_episode_steps=None,
)
_CONSTRUCTOR_ARGUMENTS = frozenset({"state_in_info", "autoreset_mode", "num_envs"})


def _is_parameter_name(name: str, task: CompiledTask) -> bool:
    """Return whether `name` is, or misspells, a parameter. Libraries may set any other name.

    Similarity never selects a parameter. It only turns an assignment without effect into an error.
    """
    keywords = {keyword for other in (task, *TASKS.values()) for keyword in other.keywords}
    # The task's constants, such as step_seconds, count too.
    is_constant = name == "discrete" or not callable(getattr(task.spec.task_class, name, callable))
    is_known = name in _CARTPOLE_ATTRIBUTES or is_constant
    return is_known or bool(difflib.get_close_matches(name, keywords, 1, cutoff=0.9))


def _get_interface(task: CompiledTask) -> tuple[Any, ...]:
    return task.task_state_size, task.observation_size, task.dtype, task.keywords.get("setup")


def replace_keyword(task: CompiledTask, name: str, value: Any) -> CompiledTask:
    """Return the task after an assignment to an env's attribute."""
    if name not in (keywords := task.keywords):
        hint = format_suggestion(_CARTPOLE_ATTRIBUTES.get(name) or name, keywords)
        raise AttributeError(f"{task.id} has no assignable parameter {name!r}. {hint}")
    replaced = task.replace_keywords(**{name: value})
    if _get_interface(replaced) != _get_interface(task):
        raise AttributeError(f"{name} cannot be assigned; pass it when the env is made")
    return replaced


class KeywordAttributes:
    """A mixin for envs. `_task` has the names of the keywords, and by default their values."""

    _task: CompiledTask

    def _assign_keyword(self, name: str, value: Any) -> None:
        raise NotImplementedError

    def _get_keyword(self, name: str) -> Any:
        return self._task.keywords[name]

    def __getattr__(self, name: str) -> Any:
        if name[0] != "_" and name in self._task.keywords:
            return self._get_keyword(name)
        return object.__getattribute__(self, name)  # raises the usual error

    def __setattr__(self, name: str, value: Any) -> None:
        is_plain = name[0] == "_" or hasattr(type(self), name)
        if name in _CONSTRUCTOR_ARGUMENTS and name in vars(self):
            if value != getattr(self, name):
                raise AttributeError(f"{name} cannot be assigned; pass it when the env is made")
        elif is_plain or not _is_parameter_name(name, self._task):
            super().__setattr__(name, value)
        else:
            self._assign_keyword(name, value)

    def set_wrapper_attr(self, name: str, value: Any, *, force: bool = True) -> bool:
        """Gymnasium would set an unknown parameter on the outermost wrapper, to no effect."""
        is_assigned = force or hasattr(self, name) or _is_parameter_name(name, self._task)
        if is_assigned:
            setattr(self, name, value)
        return is_assigned
