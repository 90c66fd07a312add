"""This module finds an assumption, such as a motor without lag, that biases the fitted values.

Each alternative model frees a keyword that the caller neither gave nor fitted, the actions' timing
or an angle's zero. If the assumption is right, no fitted value moves by much more than its
standard error (a Hausman test).
"""

import dataclasses
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..perturbations.action_delay import MAX_ACTION_DELAY, ActionDelay
from ..perturbations.motor_lag import MotorLag
from ..tasks.compiled import CompiledTask
from . import diagnosis, shooting
from .log import Log
from .parameters import Parameters
from .shooting import COARSE_TOLERANCE, Solution
from .simulation import Simulator
from .windows import split_for_fit

# The alternatives are fitted to this many windows, so their cost does not grow with the log.
_MAX_WINDOWS = 40
# A bias exceeds this many standard errors, and this fraction of the value.
_MIN_BIAS_DEVIATIONS, _MIN_BIAS_FRACTION = 4.0, 0.01
# Standard errors omit the uncertainty of a delay or an offset, so it must also lower the log error.
_MIN_GAIN = 0.1
_OFFSET_STEP = 0.002  # in rad
_MAX_OFFSET_ITERATIONS = 5


class _Alternative(NamedTuple):
    solution: Solution
    parameters: Parameters  # begin with those that the caller fits
    description: str
    remedy: str


def _refit(start: Solution, task: CompiledTask, log: Log, parameters: Parameters) -> Solution:
    simulator = Simulator(task, log.period, parameters.keyword_guesses)
    spans = split_for_fit(log, simulator.delay_seconds, _MAX_WINDOWS)
    solution = shooting.extend_solution(start, simulator, log, spans, parameters)
    return shooting.refine_solution(solution, parameters, COARSE_TOLERANCE)


def _free_keyword(
    base: Solution, task: CompiledTask, fitted: Parameters, name: str
) -> _Alternative | None:
    try:
        parameters = Parameters(task, [*fitted.labels, name], {})
    except ValueError:  # The keyword has no number to start from, or no effect on this task.
        return None
    padding = len(parameters.entries) - len(fitted.entries)
    start = base._replace(coordinates=np.pad(base.coordinates, (0, padding)))
    solution = shooting.refine_solution(start, parameters, COARSE_TOLERANCE)
    values = parameters.compute_values(solution.coordinates)[-padding:]
    description = f"{name} is about {', '.join(f'{x:.2g}' for x in values)}, not its default"
    remedy = f"Add {name!r} to parameters, or give its value if you know it"
    return _Alternative(solution, parameters, description, remedy)


def _generate_delay_alternatives(
    base: Solution, task: CompiledTask, parameters: Parameters
) -> Iterator[_Alternative]:
    name, log = ActionDelay.name, base.windows.log
    if name in task.given or name not in task.spec.options or not np.ptp(log.actions):
        return
    threshold = diagnosis.compute_log_error(base) - _MIN_GAIN
    shifted = dataclasses.replace(log, actions=np.append(log.actions[1:], log.actions[-1]))
    solution = _refit(base, task, shifted, parameters)
    if diagnosis.compute_log_error(solution) < threshold:
        description = "each row has the action before its state, not the one after it"
        yield _Alternative(solution, parameters, description, "Move the actions up by one row")

    best, best_delay = base, 0
    for delay in range(1, MAX_ACTION_DELAY + 1):
        try:
            solution = _refit(best, task.replace_keywords(**{name: delay}), log, parameters)
        except ValueError:  # The delay is longer than the log.
            break
        if not diagnosis.compute_log_error(solution) < diagnosis.compute_log_error(best):
            break
        best, best_delay = solution, delay
    if diagnosis.compute_log_error(best) < threshold:
        description = f"the actions take effect {best_delay * task.step_seconds:g} s late"
        yield _Alternative(best, parameters, description, f"Give {name}={best_delay}")


def _free_offset(
    base: Solution, task: CompiledTask, fitted: Parameters, index: int
) -> _Alternative | None:
    """Find the zero of the logged entry `index` by Newton's method."""
    log, best, best_offset = base.windows.log, base, 0.0

    def subtract_offset(offset: float) -> Solution:
        values = log.values - offset * np.eye(len(log.names))[index]
        return _refit(best, task, dataclasses.replace(log, values=values), fitted)

    for _ in range(_MAX_OFFSET_ITERATIONS):
        trials = (subtract_offset(best_offset + x * _OFFSET_STEP) for x in (-1, 0, 1))
        low, middle, high = (np.square(x.residuals).sum() for x in trials)
        if not (curvature := low - 2 * middle + high) > 0:
            break
        offset = best_offset + _OFFSET_STEP * (low - high) / (2 * curvature)
        solution = subtract_offset(offset)
        if (
            not diagnosis.compute_log_error(solution)
            < diagnosis.compute_log_error(best) - _MIN_GAIN
        ):
            break
        best, best_offset = solution, offset
    if best is base:
        return None
    description = f"the zero of {log.names[index]} is off by {best_offset:.2g} rad"
    return _Alternative(best, fitted, description, f"Subtract that offset from {log.names[index]}")


def describe_bias(solution: Solution, task: CompiledTask, fitted: Parameters) -> str:
    """Return the assumption that biases `solution`, with its effect and its remedy, or else ""."""
    if not (count := len(fitted.entries)):
        return ""
    base = _refit(solution, task, solution.windows.log, fitted)
    base_values = fitted.compute_values(base.coordinates)
    freed = {k: x for k in fitted.default_names if (x := _free_keyword(base, task, fitted, k))}
    # Unless the lag is free too, the best delay would be the sum of both.
    start, parameters = freed.get(MotorLag.name, (base, fitted))[:2]
    angle_indices = np.flatnonzero(base.windows.log.is_angle).tolist()
    alternatives = [
        *freed.values(),
        *_generate_delay_alternatives(start, task, parameters),
        *filter(None, (_free_offset(base, task, fitted, i) for i in angle_indices)),
    ]
    alternatives.sort(key=lambda x: diagnosis.compute_log_error(x.solution))
    for candidate, parameters, description, remedy in alternatives:
        values = parameters.compute_values(candidate.coordinates)
        magnitudes = parameters.compute_magnitudes(values)
        errors = diagnosis.compute_standard_errors(candidate, magnitudes)
        limits = np.maximum(_MIN_BIAS_DEVIATIONS * errors, _MIN_BIAS_FRACTION * magnitudes)
        ratios = abs(values[:count] - base_values) / limits[:count]
        if ratios[index := ratios.argmax()] > 1 and not diagnosis.describe_misfit(candidate):
            return (
                f"{description}. That changes {fitted.labels[index]} from "
                f"{base_values[index]:.3g} to {values[index]:.3g}. {remedy}"
            )
    return ""
