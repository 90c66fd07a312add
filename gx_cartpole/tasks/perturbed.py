"""Dynamics with parameters per episode and with perturbations, for any task."""

import functools
import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from ..compiler.layouts import Layout
from ..compiler.nodes import Node
from ..compiler.tracing import Trace, run_operations
from ..math import Number, Numbers, float_from_bits
from ..perturbations import PERTURBATIONS
from ..perturbations.base import Perturbation, Stage, Step
from ..perturbations.distributions import Sampler
from ..utils.validation import FloatArray
from .dynamics import Dynamics, intern_dynamics


class PerturbedDynamics(Dynamics):
    """The env state also holds the task's parameters, so each lane may have another plant.

    Which keywords are random is data, so a new distribution compiles no kernel.
    """

    @functools.cached_property
    def state_layout(self) -> Layout:
        return Layout(
            task_state=self.task_state_size,
            step_index=1,
            **{x.name: x.state_size for x in self.perturbations},
            key=1,
            parameters=self.parameter_layout.get_offset("_is_float32"),
        )

    @property
    def mutable_state_size(self) -> int:
        return self.state_layout.get_offset("key")

    @functools.cached_property
    def parameter_indices(self) -> dict[str, Any]:
        """Each parameter's position in the env state: an index, or for several numbers a slice."""
        first, indices = self.state_layout.get_offset("parameters"), {}
        for name, size in self.all_parameter_sizes:
            start = first + self.parameter_layout.get_offset(name)
            indices[name] = slice(start, start + size) if size > 1 else start
        return indices

    @functools.cached_property
    def integer_names(self) -> list[str]:
        return [x.name for x in self.perturbations if x.is_integer]

    @functools.cached_property
    def force_keywords(self) -> list[str]:
        stages = Stage.ACTUATOR, Stage.DISTURBANCE
        return [x.name for x in self.perturbations if x.stage in stages]

    def bind_episode(self, parameters: Numbers, env_state: Numbers) -> Any:
        return self.bind_parameters(env_state[self.state_layout["parameters"]])

    def sample_initial_state(self, parameters: Numbers, key: Number) -> Numbers:
        layout = self.parameter_layout
        values = list(parameters[: layout.get_offset("_is_float32")])
        rows = itertools.batched(parameters[layout["_samplers"]], len(Sampler._fields), strict=True)
        for (name, index), row in zip(self.sampled_entries, rows, strict=True):
            value = Sampler(*row).draw_value(key, (name, index), name in self.integer_names)
            values[layout.get_offset(name) + index] = value
        for name, value in self.derive_parameters(values).items():
            values[layout.get_offset(name)] = value
        zeros = [0.0] * (self.mutable_state_size - self.task_state_size)
        env_state = [*super().sample_initial_state(values, key), *zeros, float_from_bits(key)]
        return self._broadcast("sample_initial_state", env_state + values, self.env_state_size, key)

    def _apply_stage(self, stage: Stage, task: Any, env_state: list[Number], signal: Any) -> Any:
        """Return the perturbed signal, and advance the stage's entries of `env_state` in place."""
        layout = self.state_layout
        (step_index,), (key,) = env_state[layout["step_index"]], env_state[layout["key"]]
        for perturbation in (x for x in self.perturbations if x.stage is stage):
            parameters = env_state[layout["parameters"]][self.parameter_layout[perturbation.name]]
            entries = layout[perturbation.name]
            step = Step(
                task, parameters, env_state[entries], step_index, key, self.observation_size
            )
            signal, env_state[entries] = perturbation.apply(signal, step)
        return signal

    def _observe_task(self, task: Any, env_state: list[Number]) -> Numbers:
        values = super()._observe_task(task, env_state)
        return self._apply_stage(Stage.OBSERVATION, task, env_state, values)

    def _step_task(
        self, task: Any, env_state: Numbers, action: Number
    ) -> tuple[Any, Callable[[], Number], Numbers]:
        state, next_state = env_state[: self.task_state_size], list(env_state)
        if any(x.state_size for x in self.perturbations if x.stage is Stage.OBSERVATION):
            self._observe_task(task, next_state)  # Only a step keeps the state that this advances.
        action = self._apply_stage(Stage.ACTION, task, next_state, action)
        force = self._apply_stage(Stage.ACTUATOR, task, next_state, task.get_force(action))
        if self.force_keywords:
            plant_force = task.transmit_force(state, force)
            plant_force = self._apply_stage(Stage.DISTURBANCE, task, next_state, plant_force)
            parameters = env_state[self.state_layout["parameters"]][: self.task_parameter_count]
            inputs = [*parameters, *state, action, force, plant_force]
            *state, reward, terminated = run_operations(*self.forced_step, inputs)
            step = state, reward, terminated
        else:
            step = task.step_state(state, action)
        step_index, *extension = next_state[self.task_state_size :]
        return step, lambda: force, [step_index + 1.0, *extension]

    @functools.cached_property
    def forced_step(self) -> Trace:
        """The trace of `step_state` has the results of the force's two formulas as more inputs."""

        def step_state(task: Any, state: Numbers, action: Any, *forces: Node) -> Numbers:
            force = task.get_force(action)
            for node, leaf in zip((force, task.transmit_force(state, force)), forces, strict=True):
                if isinstance(node, Node):
                    node.substitute(leaf)
            next_state, reward, terminated = task.step_state(state, action)
            return [*next_state, reward, terminated]

        trace = self.trace_formula(step_state, 3)
        if ("input", self.task_parameter_count + self.task_state_size + 2) not in trace.operations:
            raise ValueError(
                f"{self.force_keywords[0]} needs {self.task_class.__name__}.step_state to call "
                "self.get_force with its action, unchanged"
            )
        return trace


def create_perturbed_dynamics(
    plain: Dynamics, randomizable_names: Sequence[str], perturbations: Iterable[Perturbation]
) -> Any:
    """Return dynamics with the largest perturbation of each kind."""
    given = list(perturbations)
    groups = ([x for x in given if type(x) is kind] for kind in PERTURBATIONS)
    largest = tuple(max(group) for group in groups if group)
    sizes = dict(plain.parameter_sizes) | {x.name: x.parameter_count for x in largest}
    names = [name for name in randomizable_names if name in sizes]
    entries = tuple((name, index) for name in names for index in range(sizes[name] or 1))
    dynamics = intern_dynamics(PerturbedDynamics, *plain.get_fields()[:-2], largest, entries)
    if dynamics.force_keywords and dynamics.formula_digest:
        _ = dynamics.forced_step  # An error is clearer here than inside the compiler.
    return dynamics


def transfer_episodes(
    source: Dynamics,
    target: Dynamics,
    env_states: FloatArray,
    uses_key: np.ndarray,
    step_counts: Any,
) -> tuple[FloatArray, np.ndarray]:
    """Return the mutable entries of running episodes in the layout of `target`, and their keys.

    Each of `env_states` ends with the last force. An episode for which `uses_key` is false
    has key 0.
    """
    states = np.zeros((len(env_states), target.mutable_state_size))
    states[:, : target.task_state_size] = env_states[:, : target.task_state_size]
    sources = {"step_count": step_counts, "force": env_states[:, -1]}
    for x in target.perturbations:
        if x.state_source:
            states[:, target.state_layout.get_offset(x.name)] = sources[x.state_source]
    if not (isinstance(source, PerturbedDynamics) and isinstance(target, PerturbedDynamics)):
        return states, np.zeros(len(states), np.uint64)
    # This omits what an episode would not have recorded without the other episodes in its lanes.
    old, new = source.state_layout, target.state_layout
    states[:, new["step_index"]] = env_states[:, old["step_index"]] * uses_key[:, None]
    row_sizes = {x.name: x.row_size for x in source.perturbations}
    for name in row_sizes.keys() & {x.name for x in target.perturbations}:
        kept = env_states[:, old[name]][:, : new[name].stop - new[name].start]
        first_parameter = old.get_offset("parameters") + source.parameter_layout.get_offset(name)
        is_used = env_states[:, first_parameter, None] > np.arange(kept.shape[1]) // row_sizes[name]
        np.copyto(states[:, new[name]][:, : kept.shape[1]], kept, where=is_used)
    return states, env_states[:, old.get_offset("key")].view(np.uint64) * uses_key
