"""One episode as a page embeds it: the first and the last steps, with the activations."""

import base64
from typing import Any

import numpy as np

from ...envs.drawing import get_rgb
from ...evaluation.episodes import AnyPolicy, EpisodeRecorder, validate_policy
from ...policies.base import Policy
from ...tasks.base import is_overridden
from ...tasks.compiled import CompiledTask
from ...tasks.kernels import get_seeded_state
from ...tasks.scenes import trace_scene
from ...tasks.shapes import FRAME_HEIGHT, FRAME_WIDTH
from ...utils.validation import MAX_SEED, FloatArray, validate_integer
from ..quantities import (
    Column,
    get_force_quantity,
    list_observation_names,
    list_state_quantities,
    unwrap_angle,
)
from .activations import ActivationRecorder
from .diagram import build_diagram
from .outcome import describe_outcome

DEFAULT_STEPS = 500
MAX_STEPS = 5000
MAX_SIMULATED_STEPS = 100_000
MAX_STATE_ENTRIES = 32  # that get a plot


def _encode_array(values: FloatArray, dtype: str) -> str:
    return base64.b64encode(values.astype(dtype).tobytes()).decode()


class EpisodeSerializer:
    """A serializer of episodes of one task that all start as `env.reset(seed=seed)` does."""

    def __init__(self, task: CompiledTask, steps: int, seed: int) -> None:
        self.task = task = task.remove_reward_function()
        self.steps = validate_integer("steps", steps, 1, MAX_STEPS)
        self.seed = validate_integer("seed", seed, 0, MAX_SEED)
        self._env_state = get_seeded_state(task, self.seed)[0]
        self._definition = definition = task.bind_episodes(self._env_state)
        self._input_names = list_observation_names(task)
        # A scene may need the entries that get no plot.
        states = list_state_quantities(definition)[: None if task.has_scene else MAX_STATE_ENTRIES]
        outputs = [Column("action"), Column("reward")]
        if task.has_scene or task.perturbations or is_overridden(definition, "get_force"):
            force = get_force_quantity(definition)
            outputs.append(
                force._replace(name="applied action") if force.name == "action" else force
            )
        self._quantities, self._state_count = [*states, *outputs], len(states)
        first_output = task.dynamics.record_layout.get_offset("action")
        self._columns = [*range(len(states)), *range(first_output, first_output + len(outputs))]

    def _serialize_scene(self) -> dict[str, Any]:
        """The page computes the shapes from each state, since they would triple its size."""
        first_state = self._env_state[: self.task.task_state_size].tolist()
        (operations, constants), shapes = trace_scene(self._definition, first_state)
        entries = {name: index for index, name in enumerate(self.task.state_names)}
        return {
            "label": f"Drawing of {self.task.id}",
            "frameSize": [FRAME_WIDTH, FRAME_HEIGHT],
            "operations": operations,
            "constants": _encode_array(np.array(constants), "<f8"),
            "shapes": [
                {
                    "color": "#{:02x}{:02x}{:02x}".format(*get_rgb(shape.color)),
                    "entry": entries.get(shape.entry or ""),
                    "isForce": shape.is_force_arrow,
                }
                for shape in shapes
            ],
        }

    def serialize_task(self) -> dict[str, Any]:
        return {
            "stepSeconds": float(self.task.step_seconds),
            "quantities": [quantity._asdict() for quantity in self._quantities],
            "stateCount": self._state_count,
            "maxPlottedEntries": MAX_STATE_ENTRIES,
            "scene": self._serialize_scene() if self.task.has_scene else None,
        }

    def _record_frames(
        self, recorder: EpisodeRecorder, activations: ActivationRecorder | None
    ) -> FloatArray:
        """Return rows of the step, the quantities and the activations, at both ends."""
        observation_columns = self.task.dynamics.record_layout["observation"]
        frames: Any = None
        for block in recorder:
            last_step = recorder.step_count
            steps = np.arange(last_step + 1 - len(block), last_step + 1)
            if not (recorder.terminated or last_step == recorder.limit):
                block, steps = block[:-1], steps[:-1]  # The next block repeats this row.
            is_kept = (steps <= self.steps) | (steps >= last_step - self.steps)
            parts = [steps[is_kept], block[is_kept][:, self._columns]]
            if activations:
                parts.append(activations.record_steps(block[:, observation_columns], is_kept))
            rows = np.column_stack(parts)
            frames = rows if frames is None else np.concatenate([frames, rows])
            frames = frames[(frames[:, 0] <= self.steps) | (frames[:, 0] >= last_step - self.steps)]
        # The policy does not act on the last state, which gets the action that led to it.
        frames[-1, 1 + self._state_count :] = frames[-2, 1 + self._state_count :]
        return frames

    def _serialize_unwrapped_angles(self, values: FloatArray) -> dict[int, str]:
        """Map the index of each angle that wraps to its continuous series."""
        count = self._state_count
        series = map(unwrap_angle, self._quantities[:count], values.T[:count], strict=True)
        return {
            index: _encode_array(angles, "<f4")
            for index, angles in enumerate(series)
            if not np.array_equal(angles, values[:, index], equal_nan=True)
        }

    @np.errstate(all="ignore")
    def serialize_episode(self, policy: AnyPolicy) -> dict[str, Any]:
        """A `Policy` runs to the episode's end. Another callable may be slow, so it has `steps`."""
        validate_policy(self.task, policy)
        diagram, activations, limit = None, None, self.steps
        if isinstance(policy, Policy):
            diagram, limit = build_diagram(policy, self._input_names), MAX_SIMULATED_STEPS
            activations = ActivationRecorder(
                policy, len(self._input_names), diagram.activation_indices
            )
        limit = min(limit, self.task.max_steps)
        recorder = EpisodeRecorder(self.task, policy, self._env_state, limit)
        frames = self._record_frames(recorder, activations)
        first_activation = 1 + len(self._columns)
        values = frames[:, 1:first_activation]
        return {
            "lastStep": recorder.step_count,
            # The frames are steps 0 to `headCount` − 1, and then the steps up to `lastStep`.
            "headCount": min(self.steps + 1, len(frames)),
            "values": _encode_array(values, "<f4"),
            "unwrappedAngles": self._serialize_unwrapped_angles(values),
            "activations": _encode_array(frames[:, first_activation:], "<f2"),
            "outcome": describe_outcome(recorder, self._quantities),
            "network": diagram and diagram.content,
        }
