"""The true model of an env is its own compiled physics."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..compiler.ir import Memory, Value, Values
from ..control.keywords import compute_force_gain, get_keyword, validate_perturbations
from ..control.linear_plant import LinearPlant
from ..control.linearization import linearize_plant
from ..perturbations.motor_lag import MotorLag
from ..tasks.dynamics import Dynamics
from ..tasks.kernels import get_seeded_state
from ..tasks.registry import EnvLike, format_task_label, resolve_task
from ..tasks.typed_keywords import EnvKeywords, Unpack
from .simulation import ModelStep, Simulator
from .transitions import observation_scale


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
        motor = dynamics.state_layout.get_offset(MotorLag.name)
        env_state[motor] = state[-1]
        next_state = dynamics.step_state(values[env_state_size:], env_state, action)[0]
        return [*next_state[: self.state_size], next_state[motor]]


class TrueModel:
    """A true model is an env's own physics, on which a planner can plan without learning.

    It has the env's integrator, friction, force floor and motor lag. A distribution counts as its
    mean. It foresees neither noise nor `impulses`.

    Args:
        env: An env id or an env.
        **keywords: The env's keywords.

    Attributes:
        task: The env's task, from which a planner also reads the delay and the sensors' errors.

    Raises:
        ValueError: The env is not a balancing task with velocities and a continuous force.
    """

    def __init__(self, env: EnvLike, **keywords: Unpack[EnvKeywords]) -> None:
        self.task = resolve_task(env, keywords).remove_reward_function()
        self._state_size = len(observation_scale(self.task))
        validate_perturbations(self.task, "planning")

    def __repr__(self) -> str:
        return f"TrueModel({format_task_label(self.task)})"

    def _create_simulator(self) -> Simulator:
        keywords = dict(self.task.randomization.means)
        keywords |= {x.name: x.default for x in self.task.perturbations}
        keywords[MotorLag.name] = get_keyword(self.task, MotorLag.name)
        task = self.task.replace_keywords(**keywords)
        # One kernel serves with and without a lag.
        task = task.replace_dynamics(task.get_perturbed_dynamics([MotorLag.create(0.0, 0)]))
        parameters = np.append(get_seeded_state(task, 0), task.parameters)
        return Simulator(_DynamicsStep(task.dynamics, self._state_size), parameters)

    def _linearize(self, step: float) -> tuple[LinearPlant, float]:
        """Return the step from the simulator's force, and that force per unit of the action."""
        return linearize_plant(self.task, step), compute_force_gain(self.task)

    def _serialize(self) -> dict[str, Any]:
        return {"kind": "true"}
