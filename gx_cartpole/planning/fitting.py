"""This module fits a model to transitions."""

import numpy as np
from threadpoolctl import threadpool_limits

from ..control.keywords import has_sensor_error
from ..utils.validation import FloatArray, validate_array
from .features import Features, compute_terms, physics_features
from .model import Model
from .output_error import minimize_output_error
from .plant import is_observed_balancing
from .transitions import Transitions

# These are fractions of the deviation of a step's change. With noisy sensors, even the true model
# has an error near 1.
_MAX_REGRESSION_ERROR, _MAX_REFINED_ERROR = 0.95, 1.5
_MAX_VARIANCE_FROM_PREVIOUS_STEP = 0.03
_ROUNDING_ERROR = 1e-9


def _depends_on_previous_step(transitions: Transitions, terms: FloatArray) -> bool:
    """Return whether the previous step improves the regression, as it does if sensors have errors.

    An exact state determines the next one, even if the force is noisy.
    """
    states, _, next_states = transitions
    rows = 1 + np.flatnonzero((states[1:] == next_states[:-1]).all(1))
    if len(rows) < 10 * terms.shape[1]:
        return False
    changes = (next_states - states)[rows]

    def compute_variances(regressors: FloatArray) -> FloatArray:
        coefficients, _, rank, _ = np.linalg.lstsq(regressors, changes)
        return np.square(changes - regressors @ coefficients).sum(0) / (len(rows) - rank)

    gains = compute_variances(terms[rows]) - compute_variances(
        np.hstack([terms[rows], terms[rows - 1]])
    )
    return bool(
        np.any(gains > _MAX_VARIANCE_FROM_PREVIOUS_STEP * changes.var(0) + _ROUNDING_ERROR**2)
    )


def fit(transitions: Transitions, features: Features = physics_features) -> Model:
    """Fit a step's change of state as a linear function of `features`, by least squares.

    A balancing env behaves alike anywhere on the track, so for its transitions a term that is the
    cart's position gets a coefficient of zero.

    Errors in the states would bias that fit. If the recorded env has `observation_noise` or
    `observation_resolution`, or the transitions show such errors, the fit is refined to match whole
    sequences of observations.

    Args:
        transitions: The recorded steps.
        features: A function of the state's components and the force, which returns the terms.

    Returns:
        The model, with the `task` of `transitions`.

    Raises:
        ValueError: The arrays or the features are not finite or do not match in shape, there
            are fewer transitions than features, or the model does not explain them.
    """
    states = validate_array("states", transitions.states, None, None)
    forces = validate_array("forces", transitions.forces, len(states))
    next_states = validate_array("next_states", transitions.next_states, *states.shape)
    terms = compute_terms(features, states, forces)
    terms = validate_array("the features", terms, len(states), None)
    if len(terms) < terms.shape[1]:
        raise ValueError(f"{len(terms)} transitions cannot determine {terms.shape[1]} features")
    task, is_fitted = getattr(transitions, "task", None), np.full(terms.shape[1], True)
    if task and is_observed_balancing(task):
        # Short episodes stay near the centre. The position's coefficient would absorb the other
        # terms' errors there, and multiply them further out.
        components = list(states.T)
        is_fitted = np.array([x is not components[0] for x in features(components, forces)])
    coefficients = np.zeros((terms.shape[1], states.shape[1]))
    coefficients[is_fitted] = np.linalg.lstsq(terms[:, is_fitted], next_states - states)[0]
    model = Model(features, coefficients, task)
    transitions, max_error = Transitions(states, forces, next_states), _MAX_REGRESSION_ERROR
    if has_sensor_error(task) or _depends_on_previous_step(transitions, terms):
        # On a busy machine, BLAS threads make these many small factorizations far slower.
        with threadpool_limits(1, "blas"):
            model = minimize_output_error(model, transitions, is_fitted)
        max_error = _MAX_REFINED_ERROR
    errors, deviations = model.errors(transitions).std(0), (next_states - states).std(0)
    for index in np.flatnonzero(errors > max_error * deviations + _ROUNDING_ERROR):
        raise ValueError(
            f"the model does not explain the transitions: a step changes state component {index} "
            f"by {deviations[index]:.2g}, and the model's error is {errors[index]:.2g}. Check that "
            "each force belongs to its step. If the velocities are differences of an encoder's "
            "positions, give only the positions to gx.fit_plant"
        )
    return model
