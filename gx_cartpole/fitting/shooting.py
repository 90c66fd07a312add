"""Multiple shooting: least squares over the parameters and over each window's first state.

A window's unknowns affect no other window. They are solved for each trial of the parameters, so
SciPy sees only those (variable projection).
"""

import functools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import least_squares

from ..utils.validation import FloatArray, IntArray
from .log import Log
from .parameters import Parameters
from .simulation import Simulator
from .windows import Spans, Windows

# A weak prior on the coordinates keeps what the log does not determine near its guess.
_PRIOR_WEIGHT, _ZERO_GUESS_PRIOR_WEIGHT = 0.3, 1e-4
_MAX_TRIALS, _MAX_WINDOW_ITERATIONS = 25, 8
COARSE_TOLERANCE, TOLERANCE = 1e-2, 1e-4  # of the cost
_WINDOW_TOLERANCE = 1e-3  # of a window's cost
# An exact sensor must not get an infinite weight. This is a fraction of its signal's deviation.
_MIN_RELATIVE_ERROR = 1e-4
_MAX_RESIDUAL = 1e6  # stands for a simulation that diverges
_MIN_INTERVALS = 6


class Solution(NamedTuple):
    windows: Windows
    free: IntArray  # the indices of the unknowns that are estimated
    coordinates: FloatArray
    unknowns: FloatArray
    errors: FloatArray  # the root mean square for each logged entry
    residuals: FloatArray  # weighted, by window and row
    jacobian: FloatArray  # of `residuals` by the parameters' values, with the unknowns eliminated
    sensitivities: FloatArray  # of the best unknowns to those values


def _solve_normal_equations(products: FloatArray, size: int, damping: FloatArray) -> FloatArray:
    """Return the least-squares coefficients of each column on the `size` columns after column 0."""
    rows = products[:, 1 : 1 + size]
    scales = np.sqrt(np.einsum("wii->wi", rows[:, :, 1 : 1 + size]) + 1e-4)[:, :, None]
    matrix = rows[:, :, 1 : 1 + size] / scales / scales.mT + np.eye(size) * damping[:, None, None]
    return np.linalg.solve(matrix, rows / scales) / scales


def _solve_unknowns(
    windows: Windows, plants: FloatArray, unknowns: FloatArray, free: IntArray, weights: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Run Levenberg-Marquardt on the `free` unknowns of each window.

    Return the unknowns, and the weighted result of `compute_errors` with one axis for rows and
    entries. Its last rows are the priors of the dropped actions.
    """
    dropped = np.arange(unknowns.shape[1] - windows.dropped_count, unknowns.shape[1])
    row_weights = np.tile(weights, windows.rows.shape[1])[:, None]

    def linearize(trial: FloatArray, selection: IntArray) -> tuple[FloatArray, FloatArray]:
        errors = windows.compute_errors(plants, trial, free, selection)
        table = np.zeros((len(selection), len(row_weights) + len(dropped), errors.shape[-1]))
        measured, priors = np.split(table, [len(row_weights)], axis=1)
        np.multiply(errors.reshape(measured.shape), row_weights, out=measured)
        priors[:, :, 0], priors[:, :, 1 : 1 + len(free)] = (
            trial[:, dropped],
            dropped[:, None] == free,
        )
        products = table.mT @ table
        if (has_diverged := ~np.isfinite(products).all((1, 2))).any():
            table[has_diverged] = _MAX_RESIDUAL * np.eye(1, table.shape[2])
            products = table.mT @ table
        return table, products

    unknowns, active = unknowns.copy(), np.arange(len(unknowns))
    (table, products), damping = linearize(unknowns, active), np.full(len(unknowns), 1e-10)
    for _ in range(_MAX_WINDOW_ITERATIONS):
        steps = _solve_normal_equations(products[active], len(free), damping[active])[:, :, 0]
        gains = (steps * products[active, 0, 1 : 1 + len(free)]).sum(1)
        is_active = gains > _WINDOW_TOLERANCE * products[active, 0, 0] + 1e-4
        if not len(active := active[is_active]):
            break
        trial = unknowns[active]
        trial[:, free] -= steps[is_active]
        trial_table, trial_products = linearize(trial, active)
        is_better = trial_products[:, 0, 0] < products[active, 0, 0]
        better, worse = active[is_better], active[~is_better]
        unknowns[better], table[better] = trial[is_better], trial_table[is_better]
        products[better] = trial_products[is_better]
        damping[better] = np.maximum(damping[better] / 30, 1e-12)
        damping[worse] = np.maximum(damping[worse] * 30, 1e-4)
    return unknowns, table


def _compute_weights(log: Log, errors: FloatArray) -> FloatArray:
    floor = _MIN_RELATIVE_ERROR * log.unwrapped_values.std(0) + 1e-9
    return 1 / np.maximum(errors, floor)


def _solve_windows(
    windows: Windows,
    parameters: Parameters,
    free: IntArray,
    coordinates: FloatArray,
    unknowns: FloatArray,
    weights: FloatArray,
) -> Solution:
    values, size = parameters.compute_values(coordinates), len(free)
    steps = parameters.compute_difference_steps(values)
    variants = [parameters.create_keywords(x) for x in (values, *(values + np.diag(steps)))]
    plants = windows.simulator.create_env_states(variants)
    unknowns, table = _solve_unknowns(windows, plants, unknowns, free, weights)
    coefficients = _solve_normal_equations(table.mT @ table, size, np.full(len(table), 1e-14))
    coefficients = coefficients[:, :, 1 + size :]
    jacobian = (table[:, :, 1 + size :] - table[:, :, 1 : 1 + size] @ coefficients) / steps
    residuals = table[:, :, 0].copy()
    measured = residuals[:, : windows.values[0].size].reshape(-1, len(weights))
    errors = np.sqrt(np.square(measured).sum(0) / windows.is_recorded.sum()) / weights
    return Solution(
        windows, free, coordinates, unknowns, errors, residuals, jacobian, -coefficients / steps
    )


def refine_solution(solution: Solution, parameters: Parameters, tolerance: float) -> Solution:
    """Fit the parameters. Each entry's weight is the reciprocal of its error in `solution`."""
    windows, weights = solution.windows, _compute_weights(solution.windows.log, solution.errors)
    solve = functools.partial(_solve_windows, windows, parameters, solution.free, weights=weights)
    best = solve(solution.coordinates, solution.unknowns)
    prior = np.where(parameters.guesses, _PRIOR_WEIGHT, _ZERO_GUESS_PRIOR_WEIGHT)

    def list_residuals(trial: Solution) -> FloatArray:
        return np.append(trial.residuals, prior * trial.coordinates)

    def compute_residuals(change: FloatArray) -> FloatArray:
        nonlocal best
        coordinates = solution.coordinates + change
        if np.allclose(coordinates, best.coordinates, 0, 1e-9):
            return list_residuals(best)
        old_values, values = map(parameters.compute_values, (best.coordinates, coordinates))
        unknowns = best.unknowns.copy()
        unknowns[:, solution.free] += best.sensitivities @ (values - old_values)
        try:
            trial = solve(coordinates, unknowns)
        except ValueError:  # The task refuses these values, so SciPy must take a shorter step.
            return np.full(best.residuals.size + len(prior), math.inf)
        best = min(best, trial, key=lambda x: np.square(list_residuals(x)).sum())
        return list_residuals(trial)

    def get_jacobian(_: FloatArray) -> FloatArray:
        """SciPy asks only at a point that it has accepted, which is the best one."""
        slopes = parameters.compute_slopes(parameters.compute_values(best.coordinates))
        return np.vstack([best.jacobian.reshape(-1, len(prior)) * slopes, np.diag(prior)])

    if len(prior):
        # From zero, the first trust region has radius 1. SciPy would move a start off its bound,
        # and take that distance as the radius.
        low, high = parameters.compute_bounds() - solution.coordinates
        margin = 1e-9
        least_squares(
            *(compute_residuals, np.zeros(len(prior)), get_jacobian),
            bounds=(np.minimum(low, -margin), np.maximum(high, margin)),
            ftol=tolerance,
            xtol=None,
            max_nfev=_MAX_TRIALS,
        )
    return best


def refine_from_recorded_states(solution: Solution, parameters: Parameters) -> Solution:
    """Fit the parameters with each window's logged entries held at their first recorded values.

    The result has estimated first states again, so that its errors compare with `solution`'s.
    """
    windows, unknowns = solution.windows, solution.unknowns.copy()
    unknowns[:, windows.entries] = windows.values[:, 0]
    held = solution._replace(unknowns=unknowns, free=np.setdiff1d(solution.free, windows.entries))
    coordinates = refine_solution(held, parameters, TOLERANCE).coordinates
    weights = _compute_weights(windows.log, solution.errors)
    return _solve_windows(
        windows, parameters, solution.free, coordinates, solution.unknowns, weights
    )


def _generate_stages(simulator: Simulator, log: Log, spans: Spans) -> Iterator[Windows]:
    """Yield the first rows of each window, and double their count until it is complete.

    Short windows have no local minima, even on an unstable or chaotic plant.
    """
    interval_count = int((spans.lasts - spans.firsts).max())
    for shift in (3, 2, 1, 0):
        if not shift or interval_count >> shift >= _MIN_INTERVALS:
            yield Windows(simulator, log, spans.truncate(interval_count >> shift))


def fit_from_guesses(
    simulator: Simulator, log: Log, spans: Spans, parameters: Parameters
) -> Solution:
    coordinates, errors, unknowns = np.zeros(len(parameters.entries)), log.step_deviations, None
    for windows in _generate_stages(simulator, log, spans):
        unknowns = windows.create_unknowns(unknowns)
        free, weights = np.arange(unknowns.shape[1]), _compute_weights(log, errors)
        solution = _solve_windows(windows, parameters, free, coordinates, unknowns, weights)
        solution = refine_solution(solution, parameters, COARSE_TOLERANCE)
        coordinates, unknowns, errors = solution.coordinates, solution.unknowns, solution.errors
    return solution


def estimate_unknowns(
    simulator: Simulator,
    log: Log,
    spans: Spans,
    plant: FloatArray,
    errors: FloatArray,
    held_names: Sequence[str] = (),
) -> tuple[Windows, FloatArray]:
    """Return the windows, and their unknowns for the env state `plant`.

    The entries in `held_names` keep their recorded values.
    """
    held, unknowns = [simulator.task.state_names.index(name) for name in held_names], None
    for windows in _generate_stages(simulator, log, spans):
        unknowns = windows.create_unknowns(unknowns)
        free, weights = np.setdiff1d(range(unknowns.shape[1]), held), _compute_weights(log, errors)
        unknowns = _solve_unknowns(windows, plant[None], unknowns, free, weights)[0]
    return windows, np.asarray(unknowns)


def extend_solution(
    solution: Solution, simulator: Simulator, log: Log, spans: Spans, parameters: Parameters
) -> Solution:
    """Return a start for `refine_solution`, with the same parameters and the windows `spans`."""
    values = parameters.compute_values(solution.coordinates)
    plant = simulator.create_env_state(parameters.create_keywords(values))
    windows, unknowns = estimate_unknowns(simulator, log, spans, plant, solution.errors)
    return solution._replace(windows=windows, free=np.arange(unknowns.shape[1]), unknowns=unknowns)
