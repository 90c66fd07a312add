"""The spaces, and the validation of actions and reset options, that all Gymnasium envs share."""

import reprlib
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces
from gymnasium.error import ResetNeeded

from ..math import uniform
from ..tasks.compiled import CompiledTask, UnknownKeywordError
from ..utils.validation import (
    MAX_SEED,
    FloatArray,
    validate_array,
    validate_choice,
    validate_integer,
    validate_keywords,
    validate_mapping,
    validate_number,
)

# Far beyond any real state, and small enough that swing-up's cost stays finite.
MAX_STATE = 10**6


def make_metadata(
    task: CompiledTask, render_modes: list[str], render_mode: str | None
) -> dict[str, Any]:
    if render_mode is not None and not task.has_scene:
        # Stable-Baselines3 tries a render mode, and omits it after a TypeError.
        raise UnknownKeywordError(f"{task.id} has no get_scene, so it has no render_mode")
    if render_mode is not None:
        validate_choice("render_mode", render_mode, render_modes)
    return {
        "render_modes": render_modes if task.has_scene else [],
        "render_fps": max(1, round(1 / task.step_seconds)),
    }


def make_observation_space(task: CompiledTask, bounds: FloatArray) -> spaces.Box:
    bounds = bounds.astype(task.dtype)
    return spaces.Box(-bounds, bounds, dtype=bounds.dtype.type)


def make_action_space(task: CompiledTask) -> spaces.Space:
    return spaces.Discrete(2) if task.discrete else spaces.Box(-1.0, 1.0, (1,), np.float32)


def validate_action_array(action: Any, shape: tuple[int, ...] | None) -> np.ndarray:
    array = np.asarray(action)
    if array.dtype.kind not in "fiub":
        raise ValueError(f"an action must hold numbers, not {reprlib.repr(action)}")
    if array.shape != shape:
        raise ValueError(f"the action must have shape {shape}, not {array.shape}")
    return array


def make_action_error(task: CompiledTask, value: float) -> ValueError:
    allowed = "0 (left) or 1 (right)" if task.discrete else "a number, not NaN"
    return ValueError(f"an action must be {allowed}; got {value:g}")


def validate_state(task: CompiledTask, state: Any, *rows: int) -> FloatArray:
    """Validate one state, or with `rows` one for each env."""
    names = task.state_names
    shape = rows if rows and np.ndim(state) == 2 else ()
    values = validate_array(f"state ({', '.join(names)})", state, *shape, len(names))
    if (largest := np.abs(values).max()) > MAX_STATE:
        raise ValueError(f"a state's entries must be within ±{MAX_STATE:,}; got {largest:g}")
    return values


class ResetOptions(NamedTuple):
    state: FloatArray | None = None
    scenario: int | None = None
    state_range: tuple[float, float] | None = None  # CartPole-v1's "low" and "high"

    def make_states(self, task: CompiledTask, keys: np.ndarray) -> FloatArray:
        """Return a state within `state_range` for each episode key."""
        assert self.state_range
        counters = np.arange(1, len(task.state_names) + 1, dtype=np.uint64)
        return uniform(keys[:, None], counters, *self.state_range)


_NO_OPTIONS = ResetOptions()


def parse_reset_options(task: CompiledTask, options: Any, *rows: int) -> ResetOptions:
    if options is None:
        return _NO_OPTIONS
    validate_keywords("reset option", validate_mapping("options", options), task.spec.reset_options)
    state = scenario = state_range = None
    if "state" in options:
        state = validate_state(task, options["state"], *rows)
    if "scenario" in options:
        scenario = validate_integer("scenario", options["scenario"], 0, MAX_SEED)
    if "low" in options or "high" in options:
        if state is not None:
            raise ValueError('the reset option "state" excludes "low" and "high"')
        low = validate_number("low", options.get("low", -0.05), -MAX_STATE, MAX_STATE)
        state_range = low, validate_number("high", options.get("high", 0.05), low, MAX_STATE)
    return ResetOptions(state, scenario, state_range)


def has_scenario(task: CompiledTask) -> bool:
    return "scenario" in task.spec.reset_options


def make_info_placeholders(task: CompiledTask, state_in_info: bool) -> dict[str, bool | float]:
    """Return what `info` has for each name of `get_final_info`, until the episode's last step.

    Zero could be taken for a result, and Gymnasium's `check_env` rejects NaN.
    """
    if not task.has_final_info:
        return {}
    columns = task.compute_final_info(np.empty((0, task.dynamics.env_state_size)))
    if taken := columns.keys() & {"parameters", "state" if state_in_info else None}:
        raise ValueError(f"get_final_info of {task.id} cannot use the reserved names {taken}")
    return {name: False if x.dtype == bool else np.inf for name, x in columns.items()}


def is_final_step(task: CompiledTask, step_count: Any) -> Any:
    """An assignment can move the horizon to before the current step."""
    return step_count >= task.max_steps if task.has_horizon else step_count == task.max_steps


def validate_started(has_started: bool, method: str) -> None:
    if not has_started:
        raise ResetNeeded(f"Cannot call {method}() before reset() has started every episode")


def copy_read_only(array: FloatArray) -> FloatArray:
    """Return a read-only copy, since writes to it would otherwise be silently lost."""
    copy = array.copy()
    copy.flags.writeable = False
    return copy
