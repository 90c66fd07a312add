"""The built-in env ids. Their search defaults are the published ones where those exist."""

import math
from typing import Any

import numpy as np

from ..math import uniform
from ..tasks.balancing import Balancing
from ..tasks.jointed import JointedBalancing, JointedSwingUp
from ..tasks.laboratory import LabBalancing, LabSwingUp
from ..tasks.spec import SearchDefaults, TaskSpec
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
_TWO_POLES: dict[str, Any] = {
    "pole_count": 2,
    "pole_mass": (0.1, 0.01),
    "half_length": (0.5, 0.05),
    "failure_angle": math.radians(36),
}
_CHAIN: dict[str, Any] = {
    "pole_count": 2,
    "is_pole_count_free": True,
    "pole_mass": 0.1,
    "half_length": 0.5,
    "hinge_friction": 0.0,
}
_SWING_UP_SEARCH = {"bound": 3.0, "population": 64, "initial": SWING_UP_INITIAL_WEIGHTS}
_SWING_UP_GAUSSIAN_SEARCH = _SWING_UP_SEARCH | {"sigma": 0.18 * 3}


def _get_encoder_steps(task: LabBalancing) -> tuple[float, ...]:
    return 2.275e-5, *[math.tau / 4096] * len(task.pole_mass)


_ENCODERS = frozendict(observation_resolution=_get_encoder_steps)
# The rig's observations are not scaled, so a network needs larger weights than on the other ids.
_RIG_BOUND = {"bound": 5.0}
_RIG_SETTINGS: dict[str, Any] = {
    **dict.fromkeys(("random", "cosyne", "esp", "cne", "sane", "biteopt"), _RIG_BOUND),
    **dict.fromkeys(("pgpe", "crfmnes"), _RIG_BOUND | {"sigma": 1.5}),
    "cmaes": _RIG_BOUND | {"sigma": 1.5, "patience": 15},
    "neat": {"recurrent": True},
    "tuned": tuned_configs.RIG,
}


def _make_balancing_spec(
    env_id: str,
    summary: str,
    search: SearchDefaults,
    discrete: bool = False,
    task_class: type[Balancing] = Balancing,
    **defaults: Any,
) -> TaskSpec:
    return TaskSpec(
        env_id,
        task_class,
        defaults,
        summary,
        discrete,
        search,
        criterion="balancing",
        rules=setups.BALANCING_RULES,
        setups=setups.make_setups(env_id, search.network) if env_id in setups.TASK_IDS else {},
        reset_options=("state", "low", "high"),
    )


BUILT_IN_TASKS = (
    _make_balancing_spec("GomezCartPole-v0", "one pole", _ONE_POLE_DEFAULTS),
    _make_balancing_spec(
        "GomezCartPoleDiscrete-v0", "one pole, two actions", _ONE_POLE_DEFAULTS, discrete=True
    ),
    _make_balancing_spec(
        "GomezCartPoleNoVelocity-v0",
        "one pole, no velocities",
        SearchDefaults(
            network={"kind": "elman", "n_inputs": 2, "n_hidden": 3},
            agent_settings={
                "cmaes": _CMAES,
                "neat": {"recurrent": True},
                "tuned": tuned_configs.ONE_POLE_NO_VELOCITY,
                "identify": _IDENTIFY,
            },
        ),
        observes_velocities=False,
    ),
    _make_balancing_spec(
        "GomezDoublePole-v0",
        "two poles",
        SearchDefaults(
            network={"kind": "mlp", "sizes": [6, 6, 1]},
            agent_settings={
                "cmaes": _CMAES,
                "tuned": tuned_configs.TWO_POLES,
                "identify": _IDENTIFY,
            },
        ),
        **_TWO_POLES,
    ),
    _make_balancing_spec(
        "GomezDoublePoleNoVelocity-v0",
        "two poles, no velocities",
        SearchDefaults(
            network={"kind": "elman", "n_inputs": 3, "n_hidden": 3},
            agent_settings={
                "cmaes": {"min_sigma": 0.1},
                "neat": {"recurrent": True, **setups.LARGE_NEAT, "max_evaluations": 400_000},
                "tuned": tuned_configs.TWO_POLES_NO_VELOCITY,
                "identify": _IDENTIFY,
            },
        ),
        **_TWO_POLES,
        observes_velocities=False,
        fitness="damping",
        min_generalization=200,
    ),
    TaskSpec(
        "RandomizedSwingUp-v0",
        SwingUp,
        summary="swing-up of a random plant, with noise and wind",
        search_defaults=SearchDefaults(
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
        criterion="swing_up",
        reset_options=("state", "scenario"),
    ),
    _make_balancing_spec(
        "TriplePole-v0",
        "three poles side by side",
        SearchDefaults(
            agent_settings={
                "cmaes": _CMAES,
                "tuned": tuned_configs.THREE_POLES,
                "identify": _IDENTIFY | {"free_cart": True},
            }
        ),
        pole_count=3,
        is_pole_count_free=True,
        pole_mass=(0.1, 0.03, 0.01),
        half_length=(0.5, 0.15, 0.05),
        failure_angle=math.radians(36),
    ),
    _make_balancing_spec(
        "JointedPole-v0",
        "a chain of two links",
        SearchDefaults(
            agent_settings={"cmaes": _CMAES, "tuned": tuned_configs.JOINTED, "identify": _IDENTIFY}
        ),
        task_class=JointedBalancing,
        **_CHAIN,
        failure_angle=math.radians(36),
    ),
    TaskSpec(
        "JointedSwingUp-v0",
        JointedSwingUp,
        _CHAIN | {"force_limit": 20.0, "force_floor": 0.0},
        summary="swing-up of a chain of two links",
        search_defaults=SearchDefaults(agent_settings={"tuned": tuned_configs.JOINTED_SWING_UP}),
    ),
    TaskSpec(
        "LabCartPole-v0",
        LabBalancing,
        summary="a teaching rig, with friction and encoders",
        search_defaults=SearchDefaults(
            tuned_configs.RIG["network"], agent_settings=_RIG_SETTINGS | {"identify": _IDENTIFY}
        ),
        derived_defaults=_ENCODERS,
    ),
    TaskSpec(
        "LabSwingUp-v0",
        LabSwingUp,
        summary="swing-up on that rig",
        search_defaults=SearchDefaults(tuned_configs.RIG["network"], agent_settings=_RIG_SETTINGS),
        derived_defaults=_ENCODERS,
    ),
)
