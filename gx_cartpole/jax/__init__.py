"""Every task as pure JAX functions, traced from the same formulas as the compiled kernels.

It needs the extra `jax`. Numbers are float32, or float64 where the caller has enabled that.
"""

from ..utils.validation import import_extra

import_extra("jax", "jax")

from .env import JaxEnv, convert_scenarios, make_env  # noqa: E402
from .networks import apply_network, initialize_memory  # noqa: E402
from .records import EnvParams, EnvState  # noqa: E402

__all__ = [
    "EnvParams",
    "EnvState",
    "JaxEnv",
    "apply_network",
    "convert_scenarios",
    "initialize_memory",
    "make_env",
]
