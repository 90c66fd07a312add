"""The built-in env ids. Their search defaults are the published ones where those exist."""

import math
from typing import Any

import numpy as np

from ..math import uniform
from ..tasks.balancing import Balancing
from ..tasks.base import SearchDefaults
from ..tasks.swing_up import SwingUp
from . import setups, tuned_configs

SWING_UP_NETWORK = {
    "kind": "mlp",
    "sizes": [5, 16, 1],
    "activation": "relu4",
    "bias": True,
    "skip": True,
}
_UNIFORM_DRAWS = uniform(
    np.array([0x243F6A8885A308D3], np.uint64), np.arange(1, 114, dtype=np.uint64)
)
SWING_UP_INITIAL_WEIGHTS = [
    *(0.08 * _UNIFORM_DRAWS).tolist(),
    -0.02,
    -0.04,
    0.12,
    0.0,
    0.03,
]

_IDENTIFY = {"max_evaluations": 100}
# Controllers that only have to last have weights near the bound.
_CMAES = {"margin": 0.5}
_ONE_POLE_DEFAULTS = SearchDefaults(
    agent_settings={"cmaes": _CMAES, "tuned": tuned_configs.ONE_POLE, "identify": _IDENTIFY}
)
_TWO_POLES = {
    "pole_count": 2,
    "pole_mass": (0.1, 0.01),
    "half_length": (0.5, 0.05),
    "failure_angle": math.radians(36),
    "start": (0.0, 0.0, math.radians(4), 0.0, 0.0, 0.0),
}
_SWING_UP_SEARCH = {"bound": 3.0, "population": 64, "initial": SWING_UP_INITIAL_WEIGHTS}
_SWING_UP_GAUSSIAN_SEARCH = _SWING_UP_SEARCH | {"sigma": 0.18 * 3}

# The arguments of `register_task`, by env id.
BUILT_IN_TASKS: dict[str, dict[str, Any]] = {
    "GomezCartPole-v0": {
        "task_class": Balancing,
        "summary": "one pole",
        "search_defaults": _ONE_POLE_DEFAULTS,
    },
    "GomezCartPoleDiscrete-v0": {
        "task_class": Balancing,
        "summary": "one pole, two actions",
        "discrete": True,
        "search_defaults": _ONE_POLE_DEFAULTS,
    },
    "GomezCartPoleNoVelocity-v0": {
        "task_class": Balancing,
        "summary": "one pole, no velocities",
        "observes_velocities": False,
        "search_defaults": SearchDefaults(
            network={"kind": "elman", "n_inputs": 2, "n_hidden": 3},
            agent_settings={
                "cmaes": _CMAES,
                "neat": {"recurrent": True},
                "tuned": tuned_configs.ONE_POLE_NO_VELOCITY,
                "identify": _IDENTIFY,
            },
        ),
    },
    "GomezDoublePole-v0": {
        "task_class": Balancing,
        "summary": "two poles",
        **_TWO_POLES,
        "search_defaults": SearchDefaults(
            network={"kind": "mlp", "sizes": [6, 6, 1]},
            agent_settings={
                "cmaes": _CMAES,
                "tuned": tuned_configs.TWO_POLES,
                "identify": _IDENTIFY,
            },
        ),
    },
    "GomezDoublePoleNoVelocity-v0": {
        "task_class": Balancing,
        "summary": "two poles, no velocities",
        **_TWO_POLES,
        "observes_velocities": False,
        "fitness": "damping",
        "min_generalization": 200,
        "search_defaults": SearchDefaults(
            network={"kind": "elman", "n_inputs": 3, "n_hidden": 3},
            agent_settings={
                "cmaes": {"min_sigma": 0.1},
                "neat": {"recurrent": True, **setups.LARGE_NEAT, "max_evaluations": 400_000},
                "tuned": tuned_configs.TWO_POLES_NO_VELOCITY,
                "identify": _IDENTIFY,
            },
        ),
    },
    "RandomizedSwingUp-v0": {
        "task_class": SwingUp,
        "summary": "swing-up of a random plant, with noise and wind",
        "search_defaults": SearchDefaults(
            network=SWING_UP_NETWORK,
            max_evaluations=20_480,
            agent_settings={
                **dict.fromkeys(("cmaes", "pgpe", "crfmnes"), _SWING_UP_GAUSSIAN_SEARCH),
                "biteopt": _SWING_UP_SEARCH,
                "random": {"bound": 3.0},
                "cosyne": {"bound": 3.0, "population": 64},
                **{name: {"bound": 3.0} for name in ("esp", "cne", "sane")},
                "tuned": tuned_configs.SWING_UP,
            },
        ),
    },
}
for _env_id in setups.TASK_IDS:
    _network = BUILT_IN_TASKS[_env_id]["search_defaults"].network
    BUILT_IN_TASKS[_env_id]["setups"] = setups.make_setups(_env_id, _network)
