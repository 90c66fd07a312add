"""This module refines a model so that its simulations match sequences of noisy observations.

Regression on noisy states shrinks their coefficients, so that the cart seems to return to the
centre by itself. A simulation reads no observation, and so has no such bias. The unknowns are the
coefficients and the first state of each sequence, which the Gauss-Newton method finds.
"""

import dataclasses
from typing import NamedTuple

import numpy as np

from ..utils.validation import FloatArray
from .features import compute_terms
from .model import Model
from .plant import count_steps
from .transitions import Transitions

# A longer simulation of an unstable plant is too sensitive to start from the regression.
_MAX_SEQUENCE_SECONDS = 0.4
_MAX_TOTAL_STEPS = 20_000  # bounds the memory
_MAX_ITERATIONS = 20
_STEP_SIZES = 0.5 ** np.arange(8)
_TOLERANCE = 1e-4  # of the logarithm of the error
_DIFFERENCE = 1e-7
# An exact sensor must not get an infinite weight.
_MIN_VARIANCE = 1e-18


class _Sequences(NamedTuple):
    """Each array is indexed by step and sequence. A short sequence is padded with its last row."""

    observations: FloatArray
    forces: FloatArray
    is_recorded: np.ndarray  # for each observation


def _split_sequences(transitions: Transitions, max_steps: int) -> _Sequences:
    states, forces, next_states = transitions
    breaks = 1 + np.flatnonzero((states[1:] != next_states[:-1]).any(1))
    chains = np.split(np.arange(len(states)), breaks)
    parts = [x for rows in chains for x in np.array_split(rows, -(-len(rows) // max_steps))]
    firsts, lengths = np.array(
        [(rows[0], len(rows)) for rows in parts[: max(1, _MAX_TOTAL_STEPS // max_steps)]]
    ).T
    steps = np.arange(lengths.max() + 1)[:, None]
    rows = firsts + np.minimum(steps[:-1], lengths - 1)
    observations = np.concatenate([states[None, firsts], next_states[rows]])
    return _Sequences(observations, forces[rows], steps <= lengths)


def _simulate(model: Model, starts: FloatArray, sequences: _Sequences) -> FloatArray:
    states = [starts]
    for forces, is_recorded in zip(sequences.forces, sequences.is_recorded[1:], strict=True):
        states.append(np.where(is_recorded[:, None], model.predict(states[-1], forces), states[-1]))
    return np.array(states)


def _compute_variances(states: FloatArray, sequences: _Sequences) -> FloatArray:
    errors = (sequences.observations - states)[sequences.is_recorded]
    return np.square(errors).mean(0) + _MIN_VARIANCE


def _compute_update(
    model: Model, states: FloatArray, sequences: _Sequences, is_fitted: np.ndarray
) -> tuple[FloatArray, FloatArray]:
    """Return the Gauss-Newton step of the coefficients, and that of the first states."""
    _, count, size = states.shape
    identity, unknown_count = np.eye(size), size * (1 + is_fitted.sum())
    weights = _compute_variances(states, sequences) ** -0.5
    # A state's derivative by its sequence's first state, and then by the coefficients.
    derivative = np.tile(np.eye(size, unknown_count), (count, 1, 1))
    rows = []
    for step, state in enumerate(states):
        equations = np.dstack([derivative, sequences.observations[step] - state])
        rows.append(equations * weights[:, None] * sequences.is_recorded[step, :, None, None])
        if step < len(sequences.forces):
            forces = sequences.forces[step]
            terms = compute_terms(model.features, state, forces)
            shifted = compute_terms(model.features, state + _DIFFERENCE * identity[:, None], forces)
            slopes = (shifted - terms) / _DIFFERENCE @ model.coefficients
            derivative = derivative + slopes.transpose(1, 2, 0) @ derivative
            derivative[..., size:] += np.kron(terms[:, None, is_fitted], identity)
    # After QR, only a sequence's first rows involve its first state.
    factors = np.linalg.qr(np.concatenate(rows, axis=1), mode="r")
    own, shared = factors[:, :size], np.concatenate(factors[:, size:, size:])
    change = np.linalg.lstsq(shared[:, :-1], shared[:, -1])[0].astype(np.float64)
    remainder = own[..., -1] - own[..., size:-1] @ change
    start_changes = np.linalg.solve(own[..., :size], remainder[..., None])[..., 0]
    coefficient_changes = np.zeros_like(model.coefficients)
    coefficient_changes[is_fitted] = change.reshape(-1, size)
    return coefficient_changes, start_changes


@np.errstate(all="ignore")
def minimize_output_error(model: Model, transitions: Transitions, is_fitted: np.ndarray) -> Model:
    """Return the model of the highest likelihood near `model`, for sensors of unknown variances.

    Only the coefficients of the terms in the mask `is_fitted` change.
    """
    sequences = _split_sequences(transitions, count_steps(model.task, _MAX_SEQUENCE_SECONDS))

    def compute_loss(states: FloatArray) -> float:
        return float(np.log(_compute_variances(states, sequences)).sum())

    states = _simulate(model, sequences.observations[0], sequences)
    for _ in range(_MAX_ITERATIONS):
        if not np.isfinite(loss := compute_loss(states)):
            break
        change, start_changes = _compute_update(model, states, sequences, is_fitted)
        for size in _STEP_SIZES:
            candidate = dataclasses.replace(model, coefficients=model.coefficients + size * change)
            candidate_states = _simulate(candidate, states[0] + size * start_changes, sequences)
            if compute_loss(candidate_states) < loss - _TOLERANCE:
                model, states = candidate, candidate_states
                break
        else:
            break
    return model
