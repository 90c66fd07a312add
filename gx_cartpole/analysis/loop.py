"""The linear model of an env and a policy in series, from which stability margins follow."""

import math
from typing import Any

import numpy as np

from ..compiler.layouts import Layout
from ..control.keywords import compute_force_gain
from ..control.linear_plant import compute_jacobian
from ..control.linearization import compute_observation
from ..evaluation.episodes import adopt_policy_scale
from ..perturbations.base import Perturbation, Stage, Step
from ..policies.base import Policy
from ..policies.batched import BatchRunner
from ..tasks.compiled import CompiledTask
from ..tasks.registry import EnvLike, resolve_task
from ..tasks.typed_keywords import EnvKeywords, Unpack
from ..utils.validation import FloatArray, import_extra

# The equilibrium may be away from zero, so this balances rounding against curvature.
_STEP = 2.0**-27
_MAX_NEWTON_ITERATIONS, _EQUILIBRIUM_TOLERANCE = 30, 1e-11
# Relative to an output's largest derivative, the difference between two estimates of a derivative.
_SLOPE_TOLERANCE = 1e-4


def _get_mean_parameters(task: CompiledTask, perturbation: Perturbation) -> list[float]:
    values = perturbation.get_parameters(task.keywords[perturbation.name])
    return [math.floor(x + 0.5) if perturbation.is_integer else x for x in values]


class _Loop:
    """One step of the loop, from the formulas of the task, its perturbations and the policy."""

    def __init__(self, task: CompiledTask, policy: Policy) -> None:
        self._task, self._force_gain = task, compute_force_gain(task)
        parameters = {x: _get_mean_parameters(task, x) for x in task.perturbations}
        # A disturbance, or a bounded error such as noise or rounding, is an input to the loop.
        self._parameters = {
            x: values
            for x, values in parameters.items()
            if x.stage is not Stage.DISTURBANCE
            and not np.any(x.get_max_change(values, task.definition))
        }
        computation = policy.network.get_computation(task.observation_size)
        self._runner = BatchRunner(computation, policy.weights, 1, computation.state_indices)
        self.layout = Layout(
            plant=len(task.state_names),
            **{x.name: x.state_size for x in self._parameters},
            memory=computation.recurrent_size,
            action=1,
        )

    def _apply_stage(self, stage: Stage, values: FloatArray, signal: Any) -> Any:
        """Return the perturbed signal, and advance the stage's entries of `values` in place."""
        task = self._task
        for perturbation, parameters in self._parameters.items():
            if perturbation.stage is stage:
                entries = self.layout[perturbation.name]
                state = [*values[entries]]
                step = Step(task.definition, parameters, state, 0.0, 0.0, task.observation_size)
                signal, values[entries] = perturbation.apply(signal, step)
        return signal

    def compute_step(self, point: FloatArray) -> FloatArray:
        """Map the loop's state and the env's action to the next state and the policy's action."""
        values, layout = point.copy(), self.layout
        state, memory = [*point[layout["plant"]]], values[None, layout["memory"]].copy()
        observation = [*compute_observation(self._task, state)]
        observation = self._apply_stage(Stage.OBSERVATION, values, observation)
        actions = self._runner.compute_actions(np.array([observation], float), memory, memory)
        values[layout["memory"]], values[-1] = memory[0], np.clip(actions[0, 0], -1, 1)
        action = self._apply_stage(Stage.ACTION, values, point[-1])
        force = self._apply_stage(Stage.ACTUATOR, values, self._force_gain * action)
        values[layout["plant"]] = self._task.definition.compute_smooth_step(state, force)
        return values


@np.errstate(all="ignore")
def _find_equilibrium(loop: _Loop) -> FloatArray | None:
    """Return a fixed point of the closed loop, by Newton's method from zero."""
    point = np.zeros(loop.layout.size)
    for _ in range(_MAX_NEWTON_ITERATIONS):
        residual = loop.compute_step(point) - point
        if np.abs(residual).max() <= _EQUILIBRIUM_TOLERANCE:
            return point
        jacobian = compute_jacobian(loop.compute_step, point, _STEP)
        if not np.isfinite([*jacobian, residual]).all():
            break
        point = point + np.linalg.lstsq(np.eye(len(point)) - jacobian, residual)[0]
    return None


def _is_differentiable(loop: _Loop, point: FloatArray, jacobian: FloatArray) -> bool:
    """Compare with shorter, one-sided differences, which differ at a kink and at a jump."""
    value = loop.compute_step(point)
    changes = [loop.compute_step(point + x) - value for x in _STEP / 2 * np.eye(len(point))]
    tolerances = _SLOPE_TOLERANCE * np.abs(jacobian).max(1, initial=1.0, keepdims=True)
    return bool((np.abs(np.transpose(changes) / (_STEP / 2) - jacobian) <= tolerances).all())


def linearize_loop(env: EnvLike, policy: Policy, **keywords: Unpack[EnvKeywords]) -> Any:
    """Return the linear model of the loop through `env` and `policy`, broken at the action.

    The model holds near the closed loop's equilibrium, which is searched from the zero state. It
    has the motor lag, both delays and the policy's memory. It omits noise, rounding, the force
    floor, dry friction and a `reference`. A distribution counts as its mean.

    Args:
        env: An env id or an env.
        policy: A network's policy or a controller.
        **keywords: The env's keywords.

    Returns:
        A discrete-time `control.StateSpace` from the env's action to the negated action of the
        policy, so that `control.feedback(loop)` is the closed loop.

    Raises:
        ValueError: If the policy does not suit the env, the env is discrete, or the loop has no
            equilibrium near the zero state or no derivative there.
        ModuleNotFoundError: If the extra `control` is not installed.
    """
    control = import_extra("control", "control")
    if not isinstance(policy, Policy):
        raise ValueError(f"policy must be a gx.Policy or a gx.Controller, not {policy!r}")
    task = adopt_policy_scale(resolve_task(env, keywords), policy)
    policy.network.validate_for_task(task)
    if task.discrete:
        raise ValueError(f"{task.id} applies only an action's sign, which has no derivative")
    loop = _Loop(task, policy)
    if (point := _find_equilibrium(loop)) is None:
        raise ValueError(f"the policy has no equilibrium near the zero state of {task.id}")
    jacobian = compute_jacobian(loop.compute_step, point, _STEP)
    if not _is_differentiable(loop, point, jacobian):
        raise ValueError(
            "the loop has no derivative at its equilibrium, as with a sign or a ReLU at zero"
        )
    a, b, c = jacobian[:-1, :-1], jacobian[:-1, -1:], jacobian[-1:, :-1]
    return control.ss(a, b, -c, 0, task.step_seconds)
