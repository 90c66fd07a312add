"""The true model of an env is its own compiled physics."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..compiler.ir import Memory, Value, Values
from ..control.keywords import compute_force_gain, validate_perturbations
from ..perturbations.motor_lag import MotorLag
from ..tasks.base import is_overridden
from ..tasks.dynamics import Dynamics
from ..tasks.kernels import get_seeded_state
from ..tasks.registry import EnvLike, format_task_label, resolve_task
from ..tasks.typed_keywords import EnvKeywords, Unpack
from ..utils.validation import FloatArray
from .sensors import Sensors
from .simulation import ModelStep, Simulator


@dataclass(frozen=True)
class _DynamicsStep(ModelStep):
    """An env's step, whose parameters are an env state for its constants, and then the task's."""

    lanes = 8

    dynamics: Dynamics
    state_size: int

    def compute_fingerprint(self) -> str:
        return self.dynamics.compute_fingerprint()

    def step_state(self, parameters: Memory, state: Values, action: Value) -> Values:
        dynamics, env_state_size = self.dynamics, self.dynamics.env_state_size
        size = env_state_size + dynamics.parameter_layout.size
        values = [parameters.load(i) for i in range(size)]
        env_state = [*state[:-1], *values[self.state_size : env_state_size]]
        # A lag is the only perturbation that a model keeps.
        motor = dynamics.state_layout.get_offset(MotorLag.name) if dynamics.perturbations else None
        if motor:
            env_state[motor] = state[-1]
        next_state = dynamics.step_state(values[env_state_size:], env_state, action)[0]
        return [*next_state[: self.state_size], next_state[motor] if motor else state[-1]]


class TrueModel:
    """A true model is an env's own physics, on which a planner can plan without learning.

    It has the env's integrator, friction, force floor, motor lag and `reference`. A distribution
    counts as its mean. It foresees neither noise nor `impulses`. State entries after the task's
    `state_names` start as they do in the episode of seed 0.

    Args:
        env: An env id or an env, of any task.
        **keywords: The env's keywords.

    Attributes:
        task: The env's task, from which a planner also reads the delays and the sensors' errors.
    """

    def __init__(self, env: EnvLike, **keywords: Unpack[EnvKeywords]) -> None:
        self.task = task = resolve_task(env, keywords).remove_reward_function()
        validate_perturbations(task, "planning")
        omitted = {x.name: x.default for x in task.perturbations if not isinstance(x, MotorLag)}
        self._plant = task.replace_keywords(**task.randomization.means | omitted)
        self._env_state = get_seeded_state(self._plant, 0)[0]
        self._state_names, index = task.state_names, task.definition._reference_index
        self._reference_index = None if index is None else index % task.task_state_size
        self._force_gain = compute_force_gain(task) or 1.0

    def __repr__(self) -> str:
        return f"TrueModel({format_task_label(self.task)})"

    def _create_simulator(self) -> Simulator:
        plant, size = self._plant, self._plant.task_state_size
        start = np.append(self._env_state[:size], 0.0)
        # An entry that has no sensor, such as a velocity, is taken to start at zero.
        start[np.flatnonzero(~self._create_sensors().matrix.any(0))] = 0.0
        parameters = np.append(self._env_state, plant.parameters)
        return Simulator(_DynamicsStep(plant.dynamics, size), parameters, start)

    def _create_sensors(self) -> Sensors:
        return Sensors.from_task(self._plant)

    def _compute_smooth_step(self, state: FloatArray, action: float) -> Any:
        definition = self._plant.definition
        if is_overridden(definition, "compute_smooth_step"):
            return definition.compute_smooth_step([*state], self._force_gain * action)
        unnamed = self._env_state[len(state) : self._plant.task_state_size]
        return definition.step_state([*state, *unnamed], action)[0][: len(state)]

    def _serialize(self) -> dict[str, Any]:
        return {"kind": "true"}
