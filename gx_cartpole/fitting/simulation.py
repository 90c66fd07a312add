"""This module runs a task's own step under recorded actions, with a variant of it in each lane."""

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from ..compiler.jit import kernel, make_input_type, make_output_type
from ..compiler.lowering import Width, load, store
from ..compiler.tracing import list_dependencies
from ..math import Number, Numbers, float_to_bits
from ..perturbations.base import Stage
from ..perturbations.distributions import Uniform
from ..perturbations.motor_lag import MotorLag
from ..tasks.base import is_overridden
from ..tasks.compiled import CompiledTask
from ..tasks.dynamics import Dynamics
from ..tasks.kernels import load_env_state, load_parameters, sample_initial_states, step_state
from ..utils.validation import FloatArray

LANES = 8
_MAX_SUBSTEP_RATIO = 30  # bounds the time that a trial far from the guesses takes
# A log has what the controller saw and sent, so both delays lie between its action and its state.
_DELAY_KEYWORDS = "action_delay", "observation_delay"


@functools.cache
def _compile_simulation(dynamics: Dynamics) -> Callable[..., None]:
    width, named_size = Width(LANES), dynamics.named_state_size
    batch = make_input_type(float, 3)

    @kernel(make_input_type(float), batch, batch, make_output_type(float, 4), optimizes_loops=False)
    def simulate_windows(parameter_buffer: Any, starts: Any, actions: Any, states: Any) -> None:
        """The first axis of each batch is the window, and the last one the variant."""
        parameters = load_parameters(dynamics, parameter_buffer, 0)
        window_count, step_count, stride = actions.shape
        for window in range(window_count):
            for first in range(0, stride, LANES):
                offset = window * starts.shape[1] * stride + first
                env_state = load_env_state(dynamics, width, starts, offset, stride)
                for row in range(window * step_count, (window + 1) * step_count):
                    store(states, row * named_size * stride + first, stride, env_state[:named_size])
                    action = load(width, actions, row * stride + first)
                    env_state = step_state(dynamics, parameters, env_state, action)[0]

    return simulate_windows


@functools.cache
def _list_unknown_entries(dynamics: Dynamics) -> list[int]:
    """Return the indices in the env state that a window's first state must determine.

    Those are the named entries, the motor's force, and each unnamed entry on which the named ones
    depend, unless an episode draws it at random.
    """

    def list_outputs(task: Any, state: Numbers, action: Number, key: Any) -> Numbers:
        return [*task.step_state(state, action)[0], *task.sample_initial_state(float_to_bits(key))]

    size, offset = dynamics.task_state_size, dynamics.task_parameter_count
    entries = list(range(dynamics.named_state_size))
    if len(entries) < size:
        inputs = list_dependencies(dynamics.trace_formula(list_outputs, 2))
        unnamed = [
            i for i in range(len(entries), size) if offset + size + 1 not in inputs[size + i]
        ]
        for entry in entries:  # The loop also visits what it appends.
            entries += [i for i in unnamed if offset + i in inputs[entry] and i not in entries]
    return entries + [dynamics.state_layout.get_offset(x.name) for x in dynamics.perturbations]


class Simulator:
    """A task without noise, whose step divides the log's period if `step_seconds` is a keyword."""

    def __init__(self, task: CompiledTask, period: float, guesses: Mapping[str, Any]) -> None:
        keywords, self.delay_seconds = dict(task.randomization.means), 0.0
        for perturbation in task.perturbations:
            name, value = perturbation.name, task.keywords[perturbation.name]
            if name in _DELAY_KEYWORDS:
                if isinstance(value, Uniform):
                    raise ValueError(f"a log has one {name}, so give an integer, not {value}")
                self.delay_seconds += value * task.step_seconds
            elif name == MotorLag.name:
                continue
            elif not (perturbation.is_random or perturbation.stage is Stage.OBSERVATION):
                raise ValueError(f"fit_plant does not support the env keyword {name}")
            keywords[name] = perturbation.default
        if "step_seconds" in task.keywords:
            keywords["step_seconds"] = period / math.ceil(period / task.step_seconds - 0.01)
        self.task = task.replace_keywords(**{**keywords, **guesses})
        self.step_seconds = self.task.step_seconds
        # A lag of zero changes nothing, so one kernel serves the models with and without a lag.
        lag = [MotorLag.create(0.0, 0)] if MotorLag.name in task.spec.options else []
        self._dynamics = self.task.get_perturbed_dynamics(lag)
        self._parameters = self.task.replace_dynamics(self._dynamics).parameters
        self.unknown_entries = _list_unknown_entries(self._dynamics)

    def create_env_state(self, keywords: Mapping[str, Any] = frozendict()) -> FloatArray:
        """Return an initial env state, which holds the plant, or raise the task's ValueError."""
        task = self.task.replace_keywords(**keywords).replace_dynamics(self._dynamics)
        if task.substep_count > _MAX_SUBSTEP_RATIO * self.task.substep_count:
            raise ValueError(f"{keywords} needs far more substeps than the guesses")
        return sample_initial_states(task, np.zeros(1, np.uint64))[0]

    def create_env_states(self, variants: Sequence[Mapping[str, Any]]) -> FloatArray:
        """Return an env state for each of several mappings of nearly equal keywords."""
        # A user's `__post_init__` may derive other fields from a keyword.
        if self.task.spec.is_editable and is_overridden(self.task.definition, "__post_init__"):
            return np.array([self.create_env_state(x) for x in variants])
        env_states = np.tile(self.create_env_state(variants[0]), (len(variants), 1))
        for env_state, keywords in zip(env_states, variants, strict=True):
            for name, value in keywords.items():
                env_state[self._dynamics.parameter_indices[name]] = np.squeeze(value)
        return env_states

    def simulate(self, starts: FloatArray, actions: FloatArray) -> FloatArray:
        """Return the named state before each action. No termination ends a simulation.

        The axes are (window, entry, variant) in `starts`, (window, step, variant) in `actions`,
        and (window, step, entry, variant) in the result. `LANES` divides the variant count.
        """
        states = np.empty((*actions.shape[:2], self._dynamics.named_state_size, actions.shape[2]))
        _compile_simulation(self._dynamics)(self._parameters, starts, actions, states)
        return states
