"""A task as pure functions, with the interface of gymnax 1.1."""

import functools
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np

from ..scenarios import validate_ids
from ..tasks.compiled import MAX_SUBSTEPS, CompiledTask
from ..tasks.observation_bounds import compute_observation_bounds
from ..tasks.registry import EnvLike, resolve_task
from ..tasks.typed_keywords import EnvKeywords, Unpack
from ..tasks.wrappers import get_time_limit
from ..utils.validation import validate_integer
from .dynamics import Entries, JaxDynamics, get_parameters
from .records import EnvParams, EnvState
from .spaces import Discrete, get_space_classes
from .words import Uint64Pair, get_float_type
lazy from ..envs.drawing import draw_state

_RESERVED_NAMES = {
    "time",
    "has_terminated",
    "extra_entries",
    "replace",
    "get_fields",
    "max_steps_in_episode",
}


def convert_scenarios(scenario_ids: Any) -> jax.Array:
    """Return a JAX key for each of `scenario_ids`, with which `reset` starts that scenario."""
    data = np.stack(np.divmod(validate_ids(scenario_ids), 2**32), axis=-1).astype(np.uint32)
    return jax.random.wrap_key_data(jnp.asarray(data), impl="threefry2x32")


def _get_episode_key(key: jax.Array) -> Uint64Pair:
    """Return 64 bits of `key`. The formulas hash them, so JAX's default generator need not run."""
    data = jax.random.key_data(key)
    if data.ndim != 1:
        raise ValueError(f"expected one key, not {data.shape[:-1]}; use jax.vmap for a batch")
    if len(data) != 2:
        # Words of other generators' keys can repeat. Drawing from such a key would not do either:
        # under vmap, all draws come from the batch's first key.
        hashed = jax.random.key(0, impl="threefry2x32")
        data = jax.random.key_data(functools.reduce(jax.random.fold_in, data, hashed))
    return Uint64Pair(data[0], data[1])


class JaxEnv:
    """An env whose pure methods work under `jit`, `vmap`, `scan` and `grad`. See `make_env`."""

    supports_transition_gradients = transition_gradients_enabled = True

    def __init__(self, task: CompiledTask, max_steps: int, max_substeps: int) -> None:
        self.task, self.name, self.obs_shape = task, task.id, (task.observation_size,)
        self.num_actions = 2 if task.discrete else 1
        parameters = get_parameters(task)
        for name in _RESERVED_NAMES & {*task.state_names, *parameters}:
            raise ValueError(f"{task.id} uses the name {name!r}, which JAX envs reserve; rename it")
        self.default_params = EnvParams(max_steps_in_episode=max_steps, **parameters)
        self._dynamics = JaxDynamics.create(task, max_substeps)
        # Without this, a call outside `jit` would run each of a step's operations by itself.
        for name in ("reset", "step", "reset_env", "step_env"):
            setattr(self, name, jax.jit(getattr(self, name)))

    def __reduce__(self) -> tuple[Any, ...]:
        arguments = self.task, 1, self._dynamics.max_substeps
        return type(self), arguments, {"default_params": self.default_params}

    def _get_fields(self, params: EnvParams | None) -> dict[str, Any]:
        params = self.default_params if params is None else params
        names = self.default_params._fields
        if not isinstance(params, EnvParams) or {*params._fields} != {*names}:
            raise ValueError(f"params must have this env's fields: {', '.join(names)}")
        return params.get_fields()

    def _get_entries(self, state: EnvState) -> Entries:
        return [*(getattr(state, name) for name in self.task.state_names), *state.extra_entries]

    def _make_state(self, time: Any, has_terminated: Any, entries: Entries) -> EnvState:
        named = dict(zip(self.task.state_names, entries, strict=False))
        extra_entries = tuple(entries[len(named) :])
        return EnvState(
            time=time, **named, has_terminated=has_terminated, extra_entries=extra_entries
        )

    def observe(
        self, key: Any, state: EnvState, action: Any, params: EnvParams | None = None
    ) -> jax.Array:
        """Return the observation of `state`, which depends on neither `key` nor `action`."""
        return self.get_obs(state, params)

    def get_obs(
        self, state: EnvState, params: EnvParams | None = None, key: Any = None
    ) -> jax.Array:
        """Return the observation of `state`. Noise follows from the state, so `key` is unused."""
        values = self._dynamics.get_observation(self._get_fields(params), self._get_entries(state))
        return jnp.stack(values).astype(jax.dtypes.canonicalize_dtype(self.task.dtype))

    def reset_env(
        self, key: jax.Array, params: EnvParams | None = None
    ) -> tuple[jax.Array, EnvState]:
        """Do what `reset` does."""
        entries = self._dynamics.sample_initial_state(
            self._get_fields(params), _get_episode_key(key)
        )
        state = self._make_state(jnp.zeros((), np.int32), jnp.zeros((), bool), entries)
        return self.get_obs(state, params), state

    def reset(self, key: jax.Array, params: EnvParams | None = None) -> tuple[jax.Array, EnvState]:
        """Return the first observation and state. `key` fixes the plant, start and noise."""
        return self.reset_env(key, params)

    def step_env(
        self, key: Any, state: EnvState, action: Any, params: EnvParams | None = None
    ) -> tuple[jax.Array, EnvState, jax.Array, jax.Array, dict[str, Any]]:
        """Step without a reset, and return observation, state, reward, terminated and info."""
        if jnp.shape(action) not in ((), (1,)):
            raise ValueError(f"the action must have shape () or (1,), not {jnp.shape(action)}")
        action = jnp.reshape(action, ()) - 0.5 * self.task.discrete
        fields = self._get_fields(params)
        entries, reward, terminated = self._dynamics.step_state(
            fields, self._get_entries(state), action
        )
        state = self._make_state(state.time + 1, terminated, entries)
        info = self._dynamics.get_final_info(fields, entries)
        # A trace cannot raise, and clipping and the reset would hide these.
        reward = jnp.where(jnp.isnan(entries[0]) | jnp.isnan(action), np.nan, reward)
        # Weakly typed, so that adding it to LogWrapper's float32 sum keeps the sum's type.
        reward = jax.lax.full_like(jnp.asarray(0.0), reward)
        info["discount"] = self.discount(state, params)
        return self.get_obs(state, params), state, reward, terminated, info

    def step(
        self, key: jax.Array, state: EnvState, action: Any, params: EnvParams | None = None
    ) -> tuple[jax.Array, EnvState, jax.Array, jax.Array, jax.Array, dict[str, Any]]:
        """Take one step, and return observation, state, reward, terminated, truncated and info.

        If the episode ends, the observation and the state are those of `reset(key)`, and
        `info["final_observation"]` has its last observation.
        """
        observation, state, reward, terminated, info = self.step_env(key, state, action, params)
        truncated = self.is_truncated(state, params)
        info |= {"final_observation": observation, "terminated": terminated, "truncated": truncated}
        state = jax.tree.map(
            lambda first, current: jnp.where(terminated | truncated, first, current),
            self.reset_env(key, params)[1],
            state,
        )
        # Observing the selected state costs less than selecting between two observations.
        return self.get_obs(state, params), state, reward, terminated, truncated, info

    def is_truncated(self, state: EnvState, params: EnvParams | None = None) -> jax.Array:
        is_at_limit = state.time >= self._get_fields(params)["max_steps_in_episode"]
        return is_at_limit | (self.task.has_horizon and state.time >= self.task.max_steps)

    def is_terminated(self, state: EnvState, params: EnvParams | None = None) -> jax.Array:
        """Return whether the `step_env` that led to `state` terminated the episode."""
        return state.has_terminated

    is_terminal = is_terminated  # gymnax has both names.

    def discount(self, state: EnvState, params: EnvParams | None = None) -> jax.Array:
        """Return 0 for a terminated state, and else 1."""
        return (~state.has_terminated).astype(get_float_type())

    def action_space(self, params: EnvParams | None = None) -> Any:
        spaces = get_space_classes()
        return (
            spaces.Discrete(2)
            if self.task.discrete
            else spaces.Box(-1.0, 1.0, (1,), get_float_type())
        )

    def state_space(self, params: EnvParams | None = None) -> Any:
        """Return the space of a state's `time` and named entries, which may be any numbers."""
        spaces, limit = get_space_classes(), float(np.finfo(np.float32).max) / 2
        entries = dict.fromkeys(
            self.task.state_names, spaces.Box(-limit, limit, (), get_float_type())
        )
        step_limit = self._get_fields(params)["max_steps_in_episode"]
        # gymnax's class compares its size with zero, which fails for a traced one.
        time_class = Discrete if isinstance(step_limit, jax.core.Tracer) else spaces.Discrete
        return spaces.Dict({**entries, "time": time_class(step_limit + 1)})

    def observation_space(self, params: EnvParams | None = None) -> Any:
        """Return the space of the observations under `params`.

        Bounds are constants, so a traced or batched field counts with its value in `make_env`.
        """
        defaults, keywords = get_parameters(self.task), {}
        for name, value in self._get_fields(params).items():
            leaves = jax.tree.leaves(value)
            is_concrete = not any(isinstance(x, jax.core.Tracer) or np.ndim(x) > 1 for x in leaves)
            if is_concrete and name in defaults and name not in self.task.random_keywords:
                value, default = np.asarray(value), np.asarray(defaults[name])
                if value.shape == default.shape and not np.allclose(value, default, 1e-6, 0):
                    keywords[name] = value.tolist()
        task = self.task.replace_keywords(**keywords)
        dtype = jax.dtypes.canonicalize_dtype(task.dtype)
        bounds = compute_observation_bounds(task, np.zeros(len(task.state_names))).astype(dtype)
        return get_space_classes().Box(-bounds, bounds, self.obs_shape, dtype)

    def render(self, state: EnvState, params: EnvParams | None = None) -> np.ndarray:
        """Draw one state as the Gymnasium env does, but without the force. It cannot be traced.

        Returns:
            An RGB frame of shape (320, 640, 3).

        Raises:
            ValueError: If the task has no `get_scene`, or `state` is a batch.
        """
        if not self.task.has_scene:
            raise ValueError(f"{self.name} has no get_scene, so it cannot be drawn")
        if shape := jnp.shape(state.time):
            raise ValueError(f"render takes one state, not a batch of shape {shape}")
        episode = self._dynamics.bind_concrete_episode(
            self._get_fields(params), self._get_entries(state)
        )
        return draw_state(*episode, None)

    def with_transition_gradients(self) -> Self:
        """Return this env, which never stops gradients."""
        return self


def make_env(
    env: EnvLike,
    *,
    max_episode_steps: int | None = None,
    max_substeps: int | None = None,
    **keywords: Unpack[EnvKeywords],
) -> tuple[JaxEnv, EnvParams]:
    """Make a JAX env of any registered task.

    Args:
        env: An env id, or a Gymnasium env whose keywords then hold.
        max_episode_steps: The time limit. The default is that of `env`.
        max_substeps: The most integrator steps that a step may take. The default is what these
            keywords need. With `params` of a stiffer plant, the state and the reward are NaN.
        **keywords: The env's keywords.

    Returns:
        The env and its default `params`.

    Raises:
        ValueError: If an argument is unknown or has an invalid value.
    """
    task = resolve_task(env, keywords)
    if max_episode_steps is None:
        limit = get_time_limit(env)
        # A vector env reports its own horizon as a limit, and `keywords` may lengthen that.
        is_horizon = task.has_horizon and limit == resolve_task(env).max_steps
        max_episode_steps = task.max_steps if limit is None or is_horizon else limit
    substeps = task.substep_count if max_substeps is None else max_substeps
    jax_env = JaxEnv(
        task,
        validate_integer("max_episode_steps", max_episode_steps, 1, 2**31 - 1),
        validate_integer("max_substeps", substeps, task.substep_count, MAX_SUBSTEPS),
    )
    return jax_env, jax_env.default_params
