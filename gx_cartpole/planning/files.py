"""This module converts between a planner and the content of its file."""

from collections.abc import Mapping
from typing import Any

from ..control.keywords import validate_perturbations
from ..tasks.compiled import CompiledTask
from ..tasks.registry import deserialize_task, serialize_task
from ..utils.validation import validate_choice, validate_keywords, validate_mapping
from .features import BUILT_IN_FEATURES
from .model import Model
from .true_model import TrueModel
lazy from .planner import Planner

_ATTRIBUTES = (
    *("horizon", "samples", "elites", "iterations", "spread"),
    *("track_limit", "feedback", "seed", "action_delay"),
)
_FUNCTIONS = "cost_function", "terminal_cost"


def _serialize_functions(planner: Planner) -> dict[str, Any]:
    return dict.fromkeys(_FUNCTIONS) | {k: x.serialize() for k, x in planner._user_costs.items()}


def serialize_planner(planner: Planner) -> dict[str, Any]:
    settings = {name: getattr(planner, name) for name in _ATTRIBUTES}
    *state_costs, effort = [None] if planner.costs is None else planner.costs.tolist()
    return {
        "env": serialize_task(planner.task) if planner.task else None,
        "model": planner.model._serialize(),
        "scale": planner.scale.tolist(),
        "settings": settings | {"state_costs": state_costs or None, "effort": effort},
        **_serialize_functions(planner),
    }


def _read_members(name: str, document: Any, keys: tuple[str, ...]) -> dict[str, Any]:
    """Require exactly `keys`, since a default in place of a lost one would change the planner."""
    validate_keywords(f"key of {name}", validate_mapping(name, document), keys)
    members = {key: document[key] for key in keys}
    for key, value in members.items():
        if isinstance(value, list) and _has_boolean(value):
            raise ValueError(f"{key} must hold numbers only, not true or false")
    return members


def _has_boolean(value: Any) -> bool:
    return any(map(_has_boolean, value)) if isinstance(value, list) else isinstance(value, bool)


def _deserialize_model(document: Any, task: CompiledTask | None) -> Model | TrueModel:
    kind = validate_mapping("model", document)["kind"]
    if validate_choice("model kind", kind, ("learned", "true")) == "true":
        _read_members("model", document, ("kind",))
        if task is None:
            raise ValueError('a true model needs an "env"')
        return TrueModel(task)
    members = _read_members("model", document, ("kind", "features", "coefficients"))
    name = validate_choice("features", members["features"], BUILT_IN_FEATURES)
    model = Model(BUILT_IN_FEATURES[name], members["coefficients"], task)
    if task:
        validate_perturbations(task, "planning")
        if (size := model.coefficients.shape[1]) != task.observation_size:
            raise ValueError(
                f"coefficients has {size} columns, but {task.id} has {task.observation_size} "
                "observations"
            )
    return model


def deserialize_arguments(document: Any, functions: Mapping[str, Any]) -> dict[str, Any]:
    """Return the arguments of `Planner`, except `functions`."""
    members = _read_members(
        "the file", document, ("env", "model", "scale", "settings", *_FUNCTIONS)
    )
    for keyword, function in functions.items():
        if members[keyword] is None and function is not None:
            raise ValueError(f"the saved planner has no {keyword}, but one was given")
        if members[keyword] is not None and function is None:
            name = validate_mapping(keyword, members[keyword])["name"]
            raise ValueError(
                f"a file holds only the name of the {keyword} {name}; pass the function to "
                f"planning.load as {keyword}"
            )
    task = None if members["env"] is None else deserialize_task(members["env"])
    settings = _read_members(
        "settings", members["settings"], (*_ATTRIBUTES, "state_costs", "effort")
    )
    return {
        "model": _deserialize_model(members["model"], task),
        "scale": members["scale"],
        **settings,
    }


def validate_functions(document: Any, planner: Planner) -> None:
    """Raise ValueError unless the planner's functions compute what the saved ones did."""
    for keyword, given in _serialize_functions(planner).items():
        if given and given["digest"] != validate_mapping(keyword, document[keyword])["digest"]:
            raise ValueError(
                f"the {keyword} {given['name']} differs from the saved {document[keyword]['name']}"
            )
