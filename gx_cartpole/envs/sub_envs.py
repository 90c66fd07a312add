"""The attributes and methods that a vector env's single envs would have, if they were objects."""

import dataclasses
from typing import Any

import gymnasium as gym
import numpy as np

from ..tasks.registry import resolve_task
from ..utils.validation import IntArray
lazy from .vector import CartPoleVectorEnv

_VECTOR_ARGUMENTS = ("num_envs", "vectorization_mode", "autoreset_mode", "max_episode_steps")


def _make_specs(vector_env: CartPoleVectorEnv, envs: IntArray) -> list[Any]:
    given = vector_env.spec.kwargs if vector_env.spec else {}
    given = {name: x for name, x in given.items() if name not in _VECTOR_ARGUMENTS}
    env = gym.make(vector_env.tasks.template.id, vector_env._limit_argument, **given)
    common, template = resolve_task(env).keywords, env.spec
    assert template
    changes = (
        {name: x for name, x in task.keywords.items() if x != common[name]}
        for task in vector_env.tasks.get_tasks(envs)
    )
    return [dataclasses.replace(template, kwargs=template.kwargs | x) for x in changes]


def get_attribute(vector_env: CartPoleVectorEnv, name: str, envs: IntArray) -> list[Any]:
    if name in vector_env.tasks.template.keywords:
        return [task.keywords[name] for task in vector_env.tasks.get_tasks(envs)]
    match name:
        case "task":
            return vector_env.tasks.get_tasks(envs)
        case "state":
            return list(vector_env.state[envs])
        case "np_random":
            return [vector_env.key_streams.get_generator(env) for env in envs]
        case "np_random_seed":
            return [vector_env.key_streams.get_seed(env) for env in envs]
        case "spec":
            return _make_specs(vector_env, envs)
    return [getattr(vector_env, f"single_{name}" if name.endswith("_space") else name)] * len(envs)


def set_attribute(vector_env: CartPoleVectorEnv, name: str, envs: IntArray, values: list) -> None:
    if name == "state":
        vector_env.set_states(envs, np.array(values, ndmin=2))
    else:
        vector_env.assign_keyword(name, envs, values)


def call_method(
    vector_env: CartPoleVectorEnv, method: str, envs: IntArray, /, *args: Any, **kwargs: Any
) -> list[Any]:
    def has_attribute(name: str) -> list[bool]:
        return [name in vector_env.tasks.template.keywords or hasattr(vector_env, name)] * len(envs)

    def assign_attribute(name: str, value: Any, *, force: bool = True) -> list[bool]:
        distinct = np.unique(envs)
        set_attribute(vector_env, name, distinct, [value] * len(distinct))
        return [True] * len(envs)

    methods: dict[str, Any] = {
        "render": lambda: list(vector_env.render_envs(envs) or [None] * len(envs)),
        "get_wrapper_attr": lambda name: get_attribute(vector_env, name, envs),
        "has_wrapper_attr": has_attribute,
        "set_wrapper_attr": assign_attribute,
    }
    if method in methods:
        return methods[method](*args, **kwargs)
    if callable(getattr(type(vector_env), method, None)):
        raise ValueError(
            f"single envs of a native vector env cannot {method}; use the vector env's own "
            f"{method}, or call one of {', '.join(methods)}"
        )
    return get_attribute(vector_env, method, envs)
