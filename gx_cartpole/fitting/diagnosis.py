"""This module judges whether a fit explains its log, and how well it determines the parameters."""

import dataclasses
import itertools
import math
from collections.abc import Iterator

import numpy as np

from ..utils.validation import FloatArray
from .log import Log
from .shooting import Solution
from .windows import Windows

# An entry's error may be this multiple of its noise, and this fraction of its motion in a window.
_NOISE_FACTOR, _MOTION_FRACTION = 3.0, 0.1
_MAX_UNEXPLAINED_FRACTION = 0.5  # of the motion, for the best-predicted entry
# More than this is no sensor's noise, but the aliasing of an angle that is not in radians.
_MAX_ANGLE_NOISE = 0.1
# Of the Jacobian with unit columns, a smaller singular value is an error of the differences.
_MIN_SINGULAR_VALUE = 1e-4


def estimate_noise(log: Log) -> FloatArray:
    """Return the standard deviation of each entry's sensor error, without a model."""
    noise, is_regular = [], np.diff(log.times) < 1.5 * log.period
    is_regular = np.convolve(~is_regular, np.ones(4), "valid") == 0
    for values, is_angle in zip(log.unwrapped_values.T, log.is_angle, strict=True):
        # The fourth difference removes smooth motion, and has 70 times the variance of white noise.
        differences = np.diff(values, 4)[is_regular]
        variance = np.square(differences).sum() / max(len(differences), 1) / 70
        # An encoder that rarely changes its count has an error that is not white.
        gaps = np.diff(np.unique(values.round(9)))
        deviation = math.sqrt(max(variance, gaps.min() ** 2 / 12 if len(gaps) else 1e-18))
        noise.append(min(deviation, _MAX_ANGLE_NOISE) if is_angle else deviation)
    return np.array(noise)


def compute_motion(windows: Windows) -> FloatArray:
    """Return the root-mean-square deviation of each entry from its mean in a window."""
    is_recorded = windows.is_recorded[:, :, None]
    deviations = windows.values - windows.values.mean(1, keepdims=True, where=is_recorded)
    motion = np.sqrt(np.square(deviations).mean((0, 1), where=is_recorded)) + 1e-9
    # An angle's error is wrapped to ±π, so against a larger motion any model would seem exact.
    return np.where(windows.log.is_angle, np.minimum(motion, math.pi), motion)


def is_nearly_as_exact(solution: Solution, errors: FloatArray) -> bool:
    """Return whether each error is within twice `errors`, or is negligible against the motion."""
    return bool(
        np.all(solution.errors < np.hypot(2 * errors, 0.005 * compute_motion(solution.windows)))
    )


def has_model_error(solution: Solution) -> bool:
    """Return whether an entry's error is more than its sensor accounts for."""
    return bool(np.any(solution.errors > _NOISE_FACTOR * estimate_noise(solution.windows.log)))


def describe_misfit(solution: Solution) -> str:
    """Return the entries whose errors are too large, or "" if the model explains the log."""
    log, motion = solution.windows.log, compute_motion(solution.windows)
    limits = np.hypot(_NOISE_FACTOR * estimate_noise(log), _MOTION_FRACTION * motion)
    if np.all(solution.errors > _MAX_UNEXPLAINED_FRACTION * motion):  # The log is only noise.
        limits = np.minimum(limits, _MAX_UNEXPLAINED_FRACTION * motion)
    rows = zip(log.names, log.units, solution.errors, limits, strict=True)
    return "; ".join(
        f"the error of {name} is {f'{error:.2g} {unit}'.strip()}, and the limit {limit:.2g}"
        for name, unit, error, limit in rows
        if not error <= limit
    )


def compute_log_error(solution: Solution) -> float:
    """Return the negative log likelihood per row, but for a constant, in any unit."""
    return float(np.log(solution.errors / compute_motion(solution.windows) + 1e-4).sum())


def generate_conversions(log: Log, *, includes_combinations: bool) -> Iterator[tuple[str, Log]]:
    """Yield each common mistake with angles, and the log in which it is corrected."""
    angles = [name for name, unit in zip(log.names, log.units, strict=True) if unit == "rad"]
    is_angular = np.array([unit.partition("/")[0] == "rad" for unit in log.units])
    if not angles:
        return

    def convert(factors: FloatArray, offsets: FloatArray | float = 0.0) -> Log:
        return dataclasses.replace(log, values=log.values * factors + offsets)

    names, no_offsets = ", ".join(angles), np.zeros(len(log.names))
    mistakes = [
        (f"{names} is in degrees, not radians", np.where(is_angular, math.pi / 180, 1), no_offsets),
        (f"{names} has the opposite sign", np.where(is_angular, -1, 1), no_offsets),
        (f"the zero of {names} is off by π", np.ones(len(log.names)), math.pi * log.is_angle),
    ]
    for count in range(1, 1 + (len(mistakes) if includes_combinations else 1)):
        for combination in itertools.combinations(mistakes, count):
            descriptions, factors, offsets = zip(*combination, strict=True)
            yield ", and ".join(descriptions), convert(np.prod(factors, 0), np.sum(offsets, 0))
    for index in np.flatnonzero(log.is_angle) if len(angles) > 1 else ():
        # No task declares which rate belongs to an angle, so the data must show it.
        rates = np.gradient(log.unwrapped_values[:, index], log.times)
        similarities = abs(rates @ log.values) / (np.linalg.norm(log.values, axis=0) + 1e-300)
        is_flipped = is_angular & ~log.is_angle & (similarities > 0.95 * np.linalg.norm(rates))
        is_flipped[index] = True
        yield f"{log.names[index]} has the opposite sign", convert(np.where(is_flipped, -1.0, 1.0))


def compute_standard_errors(solution: Solution, magnitudes: FloatArray) -> FloatArray:
    """Return each parameter's standard error, which is infinite if it is not identifiable.

    Errors within a window are correlated, so a jackknife over the windows gives a second estimate.
    The larger of the two counts.
    """
    windows, jacobian, count = solution.windows, solution.jacobian, len(magnitudes)
    if not count:
        return np.empty(0)
    norms = np.linalg.norm(jacobian.reshape(-1, count), axis=0)
    has_effect = norms * magnitudes > 1e-2
    norms = np.where(has_effect, norms, math.inf)
    _, singular_values, directions = np.linalg.svd(
        jacobian.reshape(-1, count) / norms, full_matrices=False
    )
    is_null = singular_values < _MIN_SINGULAR_VALUE
    root = directions[~is_null] / singular_values[~is_null, None]
    inverse, rank = root.T @ root, len(root)

    unknown_count = len(windows.rows) * len(windows.simulator.unknown_entries) + rank
    freedom = max(windows.is_recorded.sum() * len(windows.entries) - unknown_count, 1)
    variances = np.diag(inverse) * np.square(solution.residuals).sum() / freedom
    if len(jacobian) > 1:
        # In this basis the normal matrix is the identity. Omitting a window subtracts its share,
        # and the damping covers a window that alone determines a parameter.
        basis = jacobian / norms @ root.T
        remainders = (1 + 1e-3) * np.eye(rank) - basis.mT @ basis
        shifts = (
            np.linalg.solve(remainders, basis.mT @ solution.residuals[..., None])[..., 0] @ root
        )
        variances = np.maximum(variances, shifts.var(0) * (len(shifts) - 1))
    errors = np.sqrt(variances) / norms
    # The log may also separate two parameters in principle, but by less than its noise.
    is_confounded = (np.diag(inverse) > 100) & (errors > magnitudes / 2)
    projector = directions[is_null].T @ directions[is_null]
    is_in_null_space = np.diag(projector) > 1e-6
    # With unit columns, a parameter of little effect has a small share of a null direction, even if
    # that direction changes it by the same fraction as the others.
    fractions = abs(projector[is_in_null_space & has_effect]) / (norms * magnitudes)
    is_in_null_space |= (fractions > 0.1 * fractions.max(1, keepdims=True)).any(0)
    return np.where(is_confounded | is_in_null_space, math.inf, errors)
