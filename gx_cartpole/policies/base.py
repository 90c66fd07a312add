"""A policy is an architecture with weights, which maps observations to actions."""

import functools
from collections.abc import Callable
from typing import Any, Self, cast

import numpy as np
from numpy.typing import ArrayLike

from ..compiler.jit import (
    allocate_aligned_zeros,
    get_entry_point,
    kernel,
    make_input_type,
    make_output_type,
)
from ..tasks.compiled import CompiledTask
from ..tasks.registry import EnvLike, format_task_label, resolve_task, serialize_task
from ..tasks.typed_keywords import EnvKeywords, Unpack
from ..utils import storage
from ..utils.display import format_html_fields
from ..utils.end_flags import EndFlags
from ..utils.validation import FloatArray, set_fields, validate_array, validate_choice
from .architecture import Architecture
from .batched import BatchRunner
from .computation import Computation, PolicyKernel
from .forward_pass import NetworkWidth, forward_pass
lazy from .c_export import format_c_header
lazy from .onnx_export import serialize_onnx_model

_FLOAT = np.dtype(np.float64)
# A policy's buffer is a header, its memory, and its code. It is one array, since each kernel
# argument costs more than a small network. The header is the code's offset, and then padding that
# aligns the memory.
_HEADER_SIZE = 8


@functools.cache
def _compile_policy(features: PolicyKernel) -> Callable[..., float]:
    width = NetworkWidth(1, features)

    @kernel(make_output_type(float), make_input_type(float))
    def compute_action(buffer: Any, observation: Any) -> float:
        """Return NaN, with the recurrent state unchanged, if the observation is not finite.

        It holds the GIL and returns the action itself, so threads can share the buffer.
        """
        memory, code = buffer[_HEADER_SIZE:], buffer[int(buffer[0]) :]
        for i in range(len(observation)):
            if not np.isfinite(observation[i]):
                return np.nan
            memory[i] = observation[i]
        return forward_pass(width, code.view(np.int64), memory)

    return get_entry_point(compute_action)


class Policy:
    """A policy is a network with weights, which maps observations to actions.

    Call it with an observation to get an action of shape (1,), and `reset` it between episodes.
    Observations of shape (n, n_inputs) give actions of shape (n, 1), with a recurrent state per
    row.

    Args:
        network: The architecture.
        weights: The `network.n_weights` weights, which are copied.
        task: The task on which the policy was trained, if that is known.

    Attributes:
        task: The task on which the policy was trained, or None.

    Raises:
        ValueError: `weights` has another shape, or an entry that is not a finite number.
    """

    # These are assigned through `set_fields`, since a `Controller` is a frozen dataclass.
    _runtime: tuple[Any, ...] | None = None  # the kernel, its buffer and an observation's shape
    # The last computation, with the initial content of its buffer and its runtime.
    _allocation: tuple[Computation, FloatArray, tuple[Any, ...]] | None = None
    _batch: tuple[BatchRunner, FloatArray] | None = None  # with a recurrent state per row
    # Each pair has the rows of a `reset`, and the `awaits_reset` of their env.
    _deferred_resets: tuple[tuple[np.ndarray, np.ndarray], ...] = ()

    def __init__(
        self, network: Architecture, weights: ArrayLike, task: CompiledTask | None = None
    ) -> None:
        self._network, self.task = network, task
        self._weights = validate_array("weights", weights, network.n_weights).tobytes()

    @property
    def network(self) -> Architecture:
        """Return the architecture to which the weights belong."""
        return self._network

    @property
    def weights(self) -> FloatArray:
        """Return the weights as a read-only array. For other weights, create another policy."""
        return np.frombuffer(self._weights)

    @property
    def expected_observation_scale(self) -> tuple[float, ...] | None:
        """Return the `observation_scale` of the policy's task, or None if it has none."""
        return task.get_observation_scale() if (task := self._find_task()) else None

    @property
    def expected_step_seconds(self) -> float | None:
        """Return the control period of the policy's task, or None if it has no task."""
        return task.step_seconds if (task := self._find_task()) else None

    def _find_task(self) -> CompiledTask | None:
        return self.task

    def attach_env(self, env: EnvLike, **keywords: Unpack[EnvKeywords]) -> Self:
        """Return a copy whose `task` is that of `env`.

        Files and exported models then name that task, and `evaluate`, `verify` and `replay` use
        its observation scale and its control period.

        Args:
            env: An env id or an env.
            **keywords: The env's keywords.

        Raises:
            ValueError: The policy does not suit `env`.
        """
        network, task = self.network, resolve_task(env, keywords)
        network.validate_for_task(task)
        return cast(Self, network.policy(self.weights, task))

    def _get_own_computation(self) -> Computation:
        task = self._find_task()
        return self.network.get_computation(task.observation_size if task else None)

    def _allocate_buffer(self, observation_shape: tuple[int, ...]) -> tuple[Any, ...]:
        computation = self.network.get_computation(
            observation_shape[-1] if observation_shape else 1
        )
        # After a `reset`, the last buffer is used again, unless a controller's formula was edited.
        if not ((allocation := self._allocation) and allocation[0] is computation):
            code = computation.get_program(1).code.view(np.float64)
            features, memory = computation.bind_weights(self.weights, 1)
            header = np.full(_HEADER_SIZE, _HEADER_SIZE + len(memory))
            content = np.concatenate([header, memory, code])
            buffer = allocate_aligned_zeros(len(content))
            runtime = _compile_policy(features), buffer, (computation.n_inputs,)
            set_fields(self, _allocation=(allocation := (computation, content, runtime)))
        _, content, runtime = allocation
        runtime[1][:] = content
        set_fields(self, _runtime=runtime)
        return runtime

    def _allocate_batch(self, row_count: int) -> tuple[BatchRunner, FloatArray]:
        computation = cast(Any, self._allocation)[0]  # A single observation has the same formula.
        runner = BatchRunner(computation, self.weights, row_count, computation.state_indices)
        batch = runner, np.zeros((row_count, computation.recurrent_size))
        set_fields(self, _batch=batch)
        return batch

    def __call__(self, observation: ArrayLike) -> FloatArray:
        """Compute the action, and advance the recurrent state.

        Args:
            observation: An array of shape (n_inputs,), or a batch of shape (n, n_inputs).

        Returns:
            The action, of shape (1,), or of shape (n, 1) for a batch.

        Raises:
            ValueError: `observation` has another shape or a non-finite entry, or the size of a
                recurrent policy's batch has changed without a `reset`.
        """
        values = np.asarray(observation, _FLOAT, "C")
        compute_action, buffer, shape = self._runtime or self._allocate_buffer(values.shape)
        if values.shape != shape:
            if values.ndim == 2:
                return self._compute_batch(validate_array("observations", values, None, *shape))
            validate_array("observation", values, *shape)  # raises, naming the cause
        action = np.empty(1)
        action[0] = value = compute_action(buffer, values)
        if value != value:
            validate_array("observation", values, *shape)
        return action

    def _compute_batch(self, observations: FloatArray) -> FloatArray:
        runner, states = self._batch or self._allocate_batch(len(observations))
        if len(states) != len(observations):
            if states.size:
                raise ValueError(
                    f"the policy has a recurrent state for {len(states)} rows, but got "
                    f"{len(observations)}; call reset() first"
                )
            runner, states = self._allocate_batch(len(observations))
        actions = runner.compute_actions(observations, states, states)
        if self._deferred_resets:
            for rows, awaits_reset in self._deferred_resets:
                states[rows & awaits_reset] = 0.0  # These saw the ended episode's last observation.
            set_fields(self, _deferred_resets=())
        return actions

    def reset(self, rows: ArrayLike | None = None) -> None:
        """Clear the recurrent state.

        Args:
            rows: The rows of a batch to clear, as a mask or as indices. None clears all state.
                With `terminated | truncated` of the native vector env, each of these rows starts
                its next episode with a clear state, in every autoreset mode.
        """
        if rows is None:
            set_fields(self, _runtime=None, _batch=None, _deferred_resets=())
        elif not self._batch:  # The state of single observations is the only row.
            if np.any(rows) if np.asarray(rows).dtype == bool else np.size(rows):
                self.reset()
        elif np.size(rows):
            try:
                self._batch[1][np.asarray(rows)] = 0.0
            except IndexError as error:
                raise ValueError(f"rows must be a mask or indices of the batch: {error}") from None
            if isinstance(rows, EndFlags) and rows.awaits_reset is not None and self._batch[1].size:
                deferred = np.array(rows), rows.awaits_reset
                set_fields(self, _deferred_resets=(*self._deferred_resets, deferred))

    def __getstate__(self) -> tuple[Any, ...]:
        attributes = vars(self) | dict.fromkeys(("_runtime", "_allocation", "_batch"))
        single = self._runtime and (self._runtime[2], self._get_single_state().copy())
        return attributes, single, self._batch and self._batch[1]

    def _get_single_state(self) -> FloatArray:
        """Return a view of the recurrent state of single observations."""
        computation, _, (_, buffer, _) = cast(Any, self._allocation)
        return buffer[_HEADER_SIZE + computation.state_indices.start :][
            : computation.recurrent_size
        ]

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        """Continue from the same recurrent state, in a separate buffer."""
        attributes, single, batch_states = state
        vars(self).update(attributes)
        if single:
            self._allocate_buffer(single[0])
            self._get_single_state()[:] = single[1]
            if batch_states is not None:
                self._allocate_batch(len(batch_states))[1][:] = batch_states

    def serialize(self, has_env: bool = True) -> dict[str, Any]:
        """Return the content of a policy file, with the task's keywords if `has_env` is true."""
        return {
            "env": serialize_task(task) if has_env and (task := self._find_task()) else None,
            "network": self.network.serialize(),
            "weights": self.weights.tolist(),
        }

    def save(self, path: storage.PathLike) -> None:
        """Write the policy as JSON, which `gx.load` reads.

        Args:
            path: The file to write. Missing directories are created.

        Raises:
            OSError: The file cannot be written.
        """
        storage.write_json(path, "policy", self.serialize())

    def export_onnx(self, path: storage.PathLike, dtype: str = "float32") -> None:
        """Write a model from "observation" to "action", each with a row per episode.

        The action is clipped to ±1, and is −1 or 1 on a discrete task. If the policy's task has a
        `get_force`, the last output is that "force". Both are NaN for an observation that is not
        finite. The model's metadata describe the observation. A recurrent model also takes
        "state", zeros at an episode's start, and gives "next_state".

        Args:
            path: The file to write. Missing directories are created.
            dtype: The type of the model's numbers, "float32" or "float64".

        Raises:
            ValueError: `dtype` is unknown, or a controller has neither a task nor `n_inputs`.
            ModuleNotFoundError: The extra `onnx` is not installed.
            OSError: The file cannot be written.
        """
        dtype = validate_choice("dtype", dtype, ("float32", "float64"))
        computation, task = self._get_own_computation(), self._find_task()
        content = serialize_onnx_model(computation, self.weights, task, dtype)
        with storage.atomic_write(path) as temporary_path:
            temporary_path.write_bytes(content)

    def export_c(self, path: storage.PathLike, dtype: str = "float32") -> None:
        """Write a C99 header whose function maps sensor values in physical units to the command.

        It allocates nothing, and includes only standard headers. Its names begin with the file's.

        Args:
            path: The file to write. Missing directories are created.
            dtype: The type of the header's numbers, "float32" or "float64".

        Raises:
            ValueError: `dtype` is unknown, or a controller has neither a task nor `n_inputs`.
            OSError: The file cannot be written.
        """
        dtype = validate_choice("dtype", dtype, ("float32", "float64"))
        arguments = self._get_own_computation(), self.weights, self._find_task(), dtype
        storage.write_text(path, format_c_header(*arguments, storage.expand_path(path).stem))

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Policy)
            and self.network == other.network
            and np.array_equal(self.weights, other.weights)
        )

    def __repr__(self) -> str:
        return f"Policy({self.network.format_summary()})"

    def _repr_html_(self) -> str:
        weights = np.array2string(self.weights, precision=3, threshold=24, max_line_width=10**4)
        fields = {"network": self.network.format_summary(), "weights": weights}
        fields["trained on"] = format_task_label(self.task) if self.task else "unknown"
        return format_html_fields("Policy", fields)
