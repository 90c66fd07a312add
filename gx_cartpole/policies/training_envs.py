"""How the wrappers of a model's training env transform its observations."""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, NoReturn

import gymnasium as gym
import numpy as np

from ..tasks.compiled import CompiledTask
from ..tasks.wrappers import find_classes, is_passive_wrapper, iterate_wrappers
from ..utils.validation import FloatArray

_VEC_ENV_MODULE = "stable_baselines3.common.vec_env"


class Normalization(NamedTuple):
    mean: FloatArray
    std: FloatArray
    limit: float  # of the normalized observation's magnitude


class Stacking(NamedTuple):
    frames: int


class _Statistics(NamedTuple):
    """The running estimates of a wrapper that normalizes the observations of `env_count` envs."""

    mean: FloatArray
    variance: FloatArray
    observation_count: float
    env_count: int
    epsilon: float
    is_updating: bool


class _Clipping(NamedTuple):
    size: int
    limit: float


@dataclass(frozen=True)
class TrainingEnv:
    """The transforms in the order in which they apply, and what is known of the env."""

    transforms: list[Any] = field(default_factory=list)
    task: CompiledTask | None = None
    action_space: gym.Space | None = None


def _is_wrapper(wrapper: Any, *names: str) -> bool:
    """Return whether `wrapper` has exactly the class of one of these wrappers of Gymnasium."""
    modules = gym.wrappers, gym.wrappers.vector
    return any(type(wrapper) is getattr(module, name) for module in modules for name in names)


def _is_vec_wrapper(wrapper: Any, name: str) -> bool:
    return type(wrapper) in find_classes(_VEC_ENV_MODULE, name)


def _is_neutral(wrapper: Any) -> bool:
    """Return whether `wrapper` changes neither the observation nor the action's meaning."""
    if _is_wrapper(wrapper, "DtypeObservation"):
        return wrapper.observation_space.dtype.kind == "f"
    if _is_wrapper(wrapper, "NormalizeReward", "ClipAction", "FlattenObservation"):
        return True
    return is_passive_wrapper(wrapper) or any(
        type(wrapper).step is base.step and type(wrapper).reset is base.reset
        for base in (gym.RewardWrapper, gym.vector.VectorRewardWrapper)
    )


class _ClippedObservation:
    """A symbolic observation, on which a function may call only `np.clip` and `astype`."""

    def __init__(self, limit: float = np.inf) -> None:
        self.limit = limit

    def clip(self, min: Any, max: Any, out: None = None) -> _ClippedObservation:
        if out is not None or not float(max) == -float(min) > 0:
            raise ValueError("its limits are not -x and x")
        return _ClippedObservation(np.minimum(self.limit, float(max)))

    def astype(self, dtype: Any) -> _ClippedObservation:
        return self if np.dtype(dtype).kind == "f" else self._reject_operation()

    def _reject_operation(self, *_: Any, **__: Any) -> NoReturn:
        raise TypeError("it does more than np.clip")

    __array__ = __bool__ = __eq__ = _reject_operation  # type: ignore[assignment]


def _trace_clipping(wrapper: Any) -> _Clipping:
    try:
        limit = wrapper.func(_ClippedObservation()).limit
    except Exception as error:
        raise ValueError(
            "cannot import the function of the wrapper TransformObservation, which may only be "
            f"np.clip(observation, -limit, limit): {error}"
        ) from error
    return _Clipping(wrapper.env.observation_space.shape[-1], limit)


def _read_wrapper(wrapper: Any) -> list[Any]:
    def read_statistics(is_updating: bool) -> _Statistics:
        rms, env_count = wrapper.obs_rms, getattr(wrapper, "num_envs", 1)
        return _Statistics(rms.mean, rms.var, rms.count, env_count, wrapper.epsilon, is_updating)

    if _is_wrapper(wrapper, "NormalizeObservation"):
        return [read_statistics(wrapper.update_running_mean)]
    if _is_wrapper(wrapper, "TransformObservation"):
        return [_trace_clipping(wrapper)]
    if _is_vec_wrapper(wrapper, "VecNormalize"):
        if not wrapper.norm_obs:
            return []
        statistics = read_statistics(wrapper.training)
        return [statistics, _Clipping(statistics.mean.size, wrapper.clip_obs)]
    if _is_vec_wrapper(wrapper, "VecFrameStack"):
        return [Stacking(wrapper.stacked_obs.n_stack)]
    if not _is_neutral(wrapper):
        raise ValueError(
            f"cannot import what the wrapper {type(wrapper).__name__} of the training env does. If "
            "it changes neither observations nor actions, pass the env without it as env"
        )
    return []


def _pool_transforms(transforms: tuple[Any, ...]) -> Any:
    """Return one transform for those that the envs of a vector env have at the same depth."""
    first = transforms[0]
    if all(isinstance(x, _Statistics) and x.epsilon == first.epsilon for x in transforms):
        means, variances, counts, env_counts, _, are_updating = zip(*transforms, strict=True)
        mean = np.average(np.array(means, float), 0, counts)
        variance = np.average(np.array(variances) + (np.array(means, float) - mean) ** 2, 0, counts)
        pooled = mean, variance, sum(counts), sum(env_counts)
        return _Statistics(*pooled, first.epsilon, any(are_updating))
    if any(isinstance(x, _Statistics) or x != first for x in transforms):
        raise ValueError("the training envs differ in their wrappers, or in their arguments")
    return first


def _pool_envs(envs: list[TrainingEnv]) -> TrainingEnv:
    if len({len(x.transforms) for x in envs}) > 1:
        raise ValueError("the training envs differ in their wrappers")
    for name, get_value in (
        ("observation_scale", lambda task: task.get_observation_scale()),
        ("step_seconds", lambda task: task.step_seconds),
    ):
        if len(values := {x.task and get_value(x.task) for x in envs}) > 1:
            raise ValueError(f"the training envs differ in {name}: {sorted(values, key=str)}")
    depths = zip(*(x.transforms for x in envs), strict=True)
    return TrainingEnv([*map(_pool_transforms, depths)], envs[0].task)


class _WrapperReader:
    """A stand-in for a class in `VecEnv.env_is_wrapped`, which reads the env that it is tested on.

    No other call of a `SubprocVecEnv` runs a function on its envs. They cannot be fetched either,
    since a wrapper may hold a lambda or a file, and any exception ends the worker.
    """

    attribute = "_gx_cartpole_training_env"

    def __instancecheck__(self, env: Any) -> bool:
        try:
            result: TrainingEnv | str = _read_layers([*iterate_wrappers(env)])
        except Exception as error:
            result = str(error)
        setattr(env, self.attribute, result)
        return True


def _read_vec_env(vec_env: Any) -> list[TrainingEnv]:
    envs = []
    for index, is_wrapped in enumerate(vec_env.env_is_wrapped(_WrapperReader())):
        if is_wrapped:
            envs += vec_env.get_attr(_WrapperReader.attribute, index)
            vec_env.env_method("__delattr__", _WrapperReader.attribute, indices=index)
        else:
            (has_task,) = vec_env.env_method("has_wrapper_attr", "task", indices=index)
            envs.append(_describe_task(vec_env.get_attr("task", index)[0] if has_task else None))
    for message in (x for x in envs if isinstance(x, str)):
        raise ValueError(message)
    return envs


def _describe_task(task: Any) -> TrainingEnv:
    return TrainingEnv([], task if isinstance(task, CompiledTask) else None)


def _read_layers(layers: list[Any]) -> TrainingEnv:
    """Read wrappers, from the outside in, and the env that ends the list. That may be None."""
    *wrappers, inner = layers
    if isinstance(inner, gym.vector.AsyncVectorEnv):
        raise ValueError(
            "cannot read the wrappers inside an AsyncVectorEnv; train in a SyncVectorEnv, or pass "
            "a single env with the same wrappers and statistics as env"
        )
    if isinstance(inner, gym.vector.SyncVectorEnv):
        envs = [_read_layers([*iterate_wrappers(x)]) for x in inner.envs]
    elif isinstance(inner, find_classes(_VEC_ENV_MODULE, "VecEnv")):
        envs = _read_vec_env(inner)
    elif isinstance(inner, gym.vector.VectorEnv) and hasattr(type(inner), "task"):
        envs = [*map(_describe_task, inner.get_attr("task"))]  # type: ignore[attr-defined]
    else:
        envs = [_describe_task(getattr(inner, "task", None))]
    pooled = _pool_envs(envs)
    outer = [x for wrapper in reversed(wrappers) for x in _read_wrapper(wrapper)]
    return replace(pooled, transforms=[*pooled.transforms, *outer])


def _validate_trained(statistics: _Statistics, step_count: int) -> None:
    if (count := round(statistics.observation_count)) <= statistics.env_count:
        raise ValueError(
            "the normalization has seen no observation after a reset, so it is not the one that "
            "the model was trained with; pass the training env itself"
        )
    if statistics.is_updating and count < step_count:
        raise ValueError(
            f"the normalization has seen {count} observations, but the model was trained for "
            f"{step_count} steps; pass the whole training env. If these are the right statistics, "
            "set the wrapper's update_running_mean, or VecNormalize's training, to False"
        )


def _convert_transforms(transforms: list[Any], step_count: int) -> list[Normalization | Stacking]:
    converted: list[Normalization | Stacking] = []
    for x in transforms:
        if isinstance(x, _Statistics):
            _validate_trained(x, step_count)
            x = Normalization(x.mean, np.sqrt(x.variance + x.epsilon), np.inf)
        elif isinstance(x, _Clipping):
            if converted and isinstance(converted[-1], Normalization):
                mean, std, limit = converted.pop()  # type: ignore[misc]
                x = Normalization(mean, std, min(limit, x.limit))
            else:
                x = Normalization(np.zeros(x.size), np.ones(x.size), x.limit)
        converted.append(x)
    return converted


def is_sb3_model(model: Any) -> bool:
    return isinstance(model, find_classes("stable_baselines3.common.base_class", "BaseAlgorithm"))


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


def _list_layers(env: Any, vec_normalize: Any) -> list[Any]:
    """Return the wrappers and the env, with `vec_normalize` in place of a `VecNormalize`."""
    layers = [*iterate_wrappers(vec_normalize or None if env is None else env)]
    if vec_normalize is None:
        return layers
    indices = [i for i, x in enumerate(layers) if _is_vec_wrapper(x, "VecNormalize")]
    if len(indices) > 1:
        raise ValueError("vec_normalize cannot replace several VecNormalize; pass only env")
    index = indices[0] if indices else 0
    layers[index : index + len(indices)] = [vec_normalize] if vec_normalize else []
    return layers


def read_training_env(model: Any, env: Any, vec_normalize: Any) -> TrainingEnv:
    """Return the observation transforms and the task of the env in which `model` was trained.

    `env` replaces the model's own env, and `vec_normalize` the `VecNormalize` in it.
    """
    is_optional = vec_normalize is None or vec_normalize is False
    if not (is_optional or _is_vec_wrapper(vec_normalize, "VecNormalize")):
        raise ValueError(f"vec_normalize must be a VecNormalize or False, not {vec_normalize!r}")
    env_classes = gym.Env, gym.vector.VectorEnv, *find_classes(_VEC_ENV_MODULE, "VecEnv")
    if not (env is None or isinstance(env, env_classes)):
        raise ValueError(f"env must be a Gymnasium env, a vector env or a VecEnv, not {env!r}")
    step_count = 0
    if is_sb3_model(model):
        env = model.get_env() if env is None else env
        step_count = model.num_timesteps - model._num_timesteps_at_start
    layers = _list_layers(env, vec_normalize)
    training_env = _read_layers(layers)
    transforms = _convert_transforms(training_env.transforms, step_count)
    if is_sb3_model(model):
        has_normalizer = any(_is_vec_wrapper(x, "VecNormalize") for x in layers)
        if vec_normalize is None and not (has_normalizer or _has_unnormalized_record(model)):
            raise ValueError(
                "the model may have been trained in a VecNormalize, whose statistics its file "
                "lacks; pass that as vec_normalize, or False if it had none"
            )
        spaces = [x.observation_space for x in layers if x is not None and x is not vec_normalize]
        is_unbounded = any(np.isinf(space.high).all() for space in spaces)
        if np.isinf(model.observation_space.high).all() and not is_unbounded:
            raise ValueError(
                "the model's observations are unbounded, as those of NormalizeObservation are, "
                "whose statistics its file lacks; pass the training env, with its wrappers, as env"
            )
    action_space = getattr(layers[-1], "action_space", None)
    action_space = getattr(layers[-1], "single_action_space", action_space)
    return TrainingEnv(transforms, training_env.task, action_space)
