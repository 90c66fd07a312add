"""This module reads how the wrappers of a model's training env transform observations."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from ..tasks.compiled import CompiledTask
from ..tasks.registry import PASSIVE_WRAPPERS
from ..utils.validation import FloatArray

# Like a `gym.RewardWrapper`, these change neither the observation nor the action's meaning.
_NEUTRAL_WRAPPERS = frozenset(
    {*PASSIVE_WRAPPERS, "NormalizeReward", "ClipAction", "DtypeObservation", "FlattenObservation"}
    | {"VecMonitor", "VecCheckNan", "VecVideoRecorder"}
)


class Normalization(NamedTuple):
    mean: FloatArray
    std: FloatArray
    limit: float  # of the normalized observation's magnitude


class Stacking(NamedTuple):
    frames: int


# The transforms in the order in which they apply, and the task if the env is this package's.
type TrainingEnv = tuple[list[Normalization | Stacking], CompiledTask | None]


def _list_subclass_names(base: type) -> set[str]:
    return {base.__name__}.union(*map(_list_subclass_names, base.__subclasses__()))


def _validate_neutral(name: str) -> None:
    if name not in _NEUTRAL_WRAPPERS | _list_subclass_names(gym.RewardWrapper):
        raise ValueError(
            f"cannot import what the wrapper {name} of the training env does. If it changes "
            "neither observations nor actions, pass the env without it as env"
        )


def _validate_estimated(count: float) -> None:
    if count < 1:
        raise ValueError(
            "the normalization has seen no observation, so it is not the one that the model was "
            "trained with; pass the training env itself"
        )


def _pool_statistics(statistics: list[Any], epsilon: float) -> Normalization:
    """Pool the estimates of the same mean and variance that the envs of a vector env have."""
    means, counts = np.array([x.mean for x in statistics], float), [x.count for x in statistics]
    _validate_estimated(sum(counts))
    mean = np.average(means, 0, counts)
    variance = np.average([x.var for x in statistics] + (means - mean) ** 2, 0, counts)
    return Normalization(mean, np.sqrt(variance + epsilon), np.inf)


def _read_single_envs(env: Any) -> TrainingEnv:
    """Read an env, or the envs of a `VecEnv`, which may be in other processes."""
    is_single = isinstance(env, gym.Env)

    def get_values(name: str) -> list[Any]:
        return [env.get_wrapper_attr(name)] if is_single else env.get_attr(name)

    if isinstance(getattr(type(env), "task", None), property):  # ours, without wrappers
        descriptions, has_task = [""], True
    else:
        descriptions = [str(env)] if is_single else env.env_method("__str__")
        has_task = "<CartPoleEnv" in descriptions[0]
    if len(set(descriptions)) > 1:
        raise ValueError(f"the training envs differ in their wrappers: {sorted(set(descriptions))}")
    # Gymnasium prints <Wrapper<Wrapper<Env<id>>>>, or <Wrapper<Wrapper<Env instance>>>.
    text = re.sub(r"<\w+(<[^<>]*>| instance)>+$", "", descriptions[0])
    transforms: list[Normalization | Stacking] = []
    for name in re.findall(r"<(\w+)", text):
        if name == "NormalizeObservation" and not transforms:
            transforms.append(_pool_statistics(get_values("obs_rms"), get_values("epsilon")[0]))
        else:
            _validate_neutral(name)
    tasks: list[Any] = get_values("task") if has_task else [None]
    if has_task and len(scales := {task.get_observation_scale() for task in tasks}) > 1:
        raise ValueError(
            f"the training envs differ in observation_scale: {sorted(scales, key=str)}"
        )
    return transforms, tasks[0]


def _iterate_vec_envs(env: Any) -> Iterator[Any]:
    """Yield the wrappers from the outside in, and then the env."""
    while env is not None:
        yield env
        env = vars(env).get("venv")


def _read_vec_normalize(wrapper: Any) -> list[Normalization | Stacking]:
    if not wrapper.norm_obs:
        return []
    _validate_estimated(wrapper.obs_rms.count)
    std = np.sqrt(wrapper.obs_rms.var + wrapper.epsilon)
    return [Normalization(wrapper.obs_rms.mean, std, wrapper.clip_obs)]


def _is_vec_normalize(env: Any) -> bool:
    return "norm_obs" in getattr(env, "__dict__", ())


def _has_unnormalized_record(model: Any) -> bool:
    """Return whether a model without a `VecNormalize` shows that it was trained without one."""
    observation, buffer = model._last_original_obs, getattr(model, "replay_buffer", None)
    if observation is None:
        return True
    # An off-policy model keeps the observation after its last step if it was normalized, and
    # otherwise the one before. A loaded model has an empty buffer.
    if buffer is None or not buffer.size():
        return False
    recorded = buffer.observations[buffer.pos - 1]
    return np.array_equal(recorded, np.asarray(observation, recorded.dtype))


def read_training_env(model: Any, env: Any, vec_normalize: Any) -> TrainingEnv:
    """Return the observation transforms and the task of the env in which `model` was trained.

    `env` replaces the model's own env, and `vec_normalize` the `VecNormalize` in it.
    """
    if not (vec_normalize is None or vec_normalize is False or _is_vec_normalize(vec_normalize)):
        raise ValueError(f"vec_normalize must be a VecNormalize or False, not {vec_normalize!r}")
    if not (env is None or isinstance(env, gym.Env) or hasattr(env, "env_method")):
        raise ValueError(f"env must be a Gymnasium env or a VecEnv, not {env!r}")
    is_sb3, is_given = hasattr(model, "get_env"), env is not None
    layers = list(_iterate_vec_envs(env if is_given or not is_sb3 else model.get_env()))
    has_normalizer = any(map(_is_vec_normalize, layers))
    if vec_normalize and not has_normalizer:
        layers = [vec_normalize, *layers] if layers else list(_iterate_vec_envs(vec_normalize))
    transforms: list[Normalization | Stacking] = []
    task = None
    for layer in reversed(layers):
        if _is_vec_normalize(layer):
            if vec_normalize is not False:
                transforms += _read_vec_normalize(vec_normalize or layer)
        elif type(layer).__name__ == "VecFrameStack":
            transforms.append(Stacking(layer.stacked_obs.n_stack))
        elif "venv" in vars(layer):
            _validate_neutral(type(layer).__name__)
        else:
            transforms, task = _read_single_envs(layer)
    if not is_sb3:
        return transforms, task
    if vec_normalize is None and not (has_normalizer or _has_unnormalized_record(model)):
        raise ValueError(
            "the model may have been trained in a VecNormalize, whose statistics its file lacks; "
            "pass that as vec_normalize, or False if it had none"
        )
    is_unbounded = bool(layers) and np.isinf(layers[-1].observation_space.high).all()
    if np.isinf(model.observation_space.high).all() and not is_unbounded:
        raise ValueError(
            "the model's observations are unbounded, as those of NormalizeObservation are, whose "
            "statistics its file lacks; pass the training env, with its wrappers, as env"
        )
    return transforms, task
