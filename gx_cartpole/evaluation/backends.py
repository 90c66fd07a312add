"""Where the episodes behind a fitness run. Tests of the success criterion are always compiled."""

from typing import Any

from ..policies.computation import Computation
from ..rollout.scheduling import Job
from ..utils.validation import validate_choice
lazy from ..jax.rollout import run_batch
lazy from ..jax.words import get_float_type

DEFAULT_BACKEND = "numba"


def resolve_backend(backend: Any) -> str:
    """Return the name with JAX's precision, so that workers and stored studies have that too."""
    if backend is None or backend == DEFAULT_BACKEND:
        return DEFAULT_BACKEND
    names = DEFAULT_BACKEND, "jax", "jax-float32", "jax-float64"
    return (
        f"jax-{get_float_type()}"
        if validate_choice("backend", backend, names) == "jax"
        else backend
    )


def run_job_in_jax[T](job: Job[T], backend: str) -> Job[T]:
    """Run the batches of `job` in JAX, and so yield none to the compiled kernels."""
    try:
        while True:
            if not isinstance((batch := next(job)).computation, Computation):
                raise ValueError("the backend jax needs policies that share a network")
            run_batch(batch, backend.removeprefix("jax-"))
    except StopIteration as stop:
        return stop.value
    yield  # Never reached; it makes this a generator.
