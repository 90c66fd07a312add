"""`fit_plant` fits a task's keywords to a log."""

import math
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from ..tasks.registry import EnvLike, resolve_task
from ..tasks.typed_keywords import EnvKeywords, Unpack
from . import diagnosis, shooting
from .alternatives import describe_bias
from .log import Log, read_log
from .parameters import Parameters
from .result import PlantFit
from .shooting import Solution
from .simulation import Simulator
from .windows import split_for_fit

# The search from the guesses uses this many windows, spread over the log.
_COARSE_WINDOWS = 12


def _validate_conventions(coarse: Solution, solve_coarsely: Callable[[Log], Solution]) -> None:
    """Raise an error if the model explains the log far better after a conversion of its angles."""
    if diagnosis.is_nearly_as_exact(coarse, diagnosis.estimate_noise(coarse.windows.log)):
        return
    threshold, cause = diagnosis.compute_log_error(coarse) - math.log(2), None
    # Each conversion costs a fit, so combinations are tried only if the log is not explained.
    conversions = diagnosis.generate_conversions(
        coarse.windows.log, includes_combinations=bool(diagnosis.describe_misfit(coarse))
    )
    for description, log in conversions:
        solution = solve_coarsely(log)
        error = diagnosis.compute_log_error(solution)
        if error < threshold and not diagnosis.describe_misfit(solution):
            threshold, cause = error - math.log(2), description
    if cause:
        raise ValueError(
            f"the model does not explain the log. The likely cause is that {cause}: the model "
            "explains the log after that is corrected"
        )


def _refine_on_whole_log(coarse: Solution, parameters: Parameters) -> Solution:
    """Fit twice, since the first result gives the weights and shows which error dominates."""
    log, simulator = coarse.windows.log, coarse.windows.simulator
    spans = split_for_fit(log, simulator.delay_seconds)
    solution = shooting.extend_solution(coarse, simulator, log, spans, parameters)
    solution = shooting.refine_solution(solution, parameters, shooting.COARSE_TOLERANCE)
    if diagnosis.has_model_error(solution):
        # An estimated first state absorbs part of a model's error, which a prediction from a
        # measured state has in full. Noise in the measured state biases that fit, though.
        candidate = shooting.refine_from_recorded_states(solution, parameters)
        if diagnosis.is_nearly_as_exact(candidate, solution.errors):
            return candidate
    return shooting.refine_solution(solution, parameters, shooting.TOLERANCE)


@np.errstate(all="ignore")
def fit_plant(
    env: EnvLike, log: Any, parameters: Iterable[str], **keywords: Unpack[EnvKeywords]
) -> PlantFit:
    """Fit keywords of a task, so that its own dynamics predict the log of a real plant.

    The log is cut into windows. Least squares finds the parameters together with each window's
    first state, so velocities need not be logged. No limit of the task ends a prediction.

    Args:
        env: An env id or an env.
        log: A data frame or a mapping of columns: "time" in seconds, "action" as the env takes it,
            and entries of the task's `state_names` in the task's units, with every angle. A row has
            a state and the action that follows it. Without "action", the action is zero.
        parameters: The names of the keywords to fit. "pole_mass[1]" is one entry of a keyword.
        **keywords: The env's keywords. The value of a fitted one is its guess, whose sign it keeps.

    Returns:
        The keywords with the fitted values, and their standard errors.

    Raises:
        ValueError: If the log is invalid, a keyword cannot be fitted, the best model does not
            explain the log, or the default of a keyword that you omitted biases the fit.
    """
    task = resolve_task(env, keywords)
    fitted, data = Parameters(task, parameters, keywords), read_log(task, log)

    def solve_coarsely(log: Log) -> Solution:
        simulator = Simulator(task, log.period, fitted.keyword_guesses)
        spans = split_for_fit(log, simulator.delay_seconds, _COARSE_WINDOWS)
        return shooting.fit_from_guesses(simulator, log, spans, fitted)

    # On a busy machine, BLAS threads make these many small factorizations far slower.
    with threadpool_limits(1, "blas"):
        # Jitter is either in the instants of the samples, or only in their timestamps.
        candidates = [solve_coarsely(x) for x in (data, data.round_times()) if x]
        coarse = min(candidates, key=diagnosis.compute_log_error)
        _validate_conventions(coarse, solve_coarsely)
        solution = _refine_on_whole_log(coarse, fitted)
        if bias := describe_bias(solution, task, fitted):
            raise ValueError(f"the model does not explain the log. The likely cause is that {bias}")
        values = fitted.compute_values(solution.coordinates)
        errors = diagnosis.compute_standard_errors(solution, fitted.compute_magnitudes(values))
    if misfit := diagnosis.describe_misfit(solution):
        actions = "the action's sign and delay" if "action" in log else "that no action was applied"
        raise ValueError(
            f"the model does not explain the log: {misfit}. Check the log's units and zeros and "
            f"{actions}, fit more parameters, give closer guesses, or record larger motions"
        )
    changes = fitted.create_keywords(values)
    return PlantFit(
        task.replace_keywords(**changes),
        task.given | changes,
        fitted.create_keywords(errors, fill=0.0),
        tuple(x for x, error in zip(fitted.labels, errors, strict=True) if math.isinf(error)),
        coarse.windows.log is not data,
    )
