"""This module fits a model to transitions."""

import numpy as np
from threadpoolctl import threadpool_limits

from ..control.keywords import has_sensor_error
from ..utils.validation import validate_array
from .features import Features, compute_terms, physics_features
from .model import Model
from .output_error import minimize_output_error
from .plant import is_observed_balancing
from .transitions import Transitions


def fit(transitions: Transitions, features: Features = physics_features) -> Model:
    """Fit a step's change of state as a linear function of `features`, by least squares.

    A balancing env behaves alike anywhere on the track, so for its transitions a term that is the
    cart's position gets a coefficient of zero.

    If the recorded env has `observation_noise` or `observation_resolution`, errors in the states
    would bias that fit. It is then refined to match whole sequences of observations.

    Args:
        transitions: The recorded steps.
        features: A function of the state's components and the force, which returns the terms.

    Returns:
        The model, with the `task` of `transitions`.

    Raises:
        ValueError: The arrays or the features are not finite or do not match in shape, or there
            are fewer transitions than features.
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
    if has_sensor_error(task):
        # On a busy machine, BLAS threads make these many small factorizations far slower.
        with threadpool_limits(1, "blas"):
            return minimize_output_error(model, Transitions(states, forces, next_states), is_fitted)
    return model
