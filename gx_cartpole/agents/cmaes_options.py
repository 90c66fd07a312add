"""This module validates the pycma options that users pass to `cmaes`."""

from collections.abc import Mapping
from typing import Any

from ..utils.isolation import isolate_import
from ..utils.validation import validate_keywords, validate_mapping

with isolate_import():
    import cma

_GLOBAL_RNG_REASON = "it draws from NumPy's global generator, so a seed would not repeat its run"
_LOGGING_REASON = "pycma's logging does not run; use callback or out"
_TRANSFORM_REASON = "pycma deprecates it, and it would move the weights out of their bounds"

# Options that could not mean here what they mean to pycma, each with the reason or alternative.
_UNSUPPORTED_OPTIONS = frozendict(
    popsize="restarts change it; set population",
    CMA_recombination_weights="it fixes the population, which restarts change",
    seed="set the search's seed",
    randn="set the search's seed",
    maxfevals="it would limit each restart only; set max_evaluations",
    ftarget="the task's criterion ends a search",
    timeout="a seed would not repeat its run; set max_evaluations",
    signals_filename="a seed would not repeat its run",
    is_feasible="only pycma's own loop uses it",
    eval_final_mean="only pycma's own loop uses it",
    vv="it is internal to pycma",
    **dict.fromkeys(
        ("CMA_sampler", "CMA_sampler_options", "integer_variables"), _GLOBAL_RNG_REASON
    ),
    **dict.fromkeys(
        ("fixed_variables", "scaling_of_variables", "transformation", "typical_x"),
        _TRANSFORM_REASON,
    ),
    **{name: _LOGGING_REASON for name in cma.CMAOptions.defaults() if name.startswith("verb_")},
)
# These features never run, so a false value is accepted.
_DISABLEABLE_OPTIONS = frozenset(
    {"eval_final_mean", *(x for x in _UNSUPPORTED_OPTIONS if "verb_" in x)}
)


def validate_options(options: Any) -> dict[str, Any]:
    options = dict(validate_mapping("options", options or {}))
    validate_keywords("pycma option", options, cma.CMAOptions.defaults())
    for name, value in options.items():
        if reason := _find_rejection_reason(name, value, options):
            raise ValueError(f"the pycma option {name}={value!r} is not supported: {reason}")
    return options


def _find_rejection_reason(name: str, value: Any, options: Mapping[str, Any]) -> str | None:
    if name in _DISABLEABLE_OPTIONS and not value:
        return None
    if name == "CMA_mirrormethod" and value in (0, "0"):
        return _GLOBAL_RNG_REASON
    if name == "BoundaryHandler" and "bounds" not in options:
        return "it applies to the option bounds only"
    if name == "maxstd_boundrange" and "maxstd" in options:
        return "the option maxstd overrides it"
    if name in ("AdaptSigma", "BoundaryHandler") and not isinstance(value, type | int | str):
        return "restarts and seeds would share the instance; give its class"
    return _UNSUPPORTED_OPTIONS.get(name)
