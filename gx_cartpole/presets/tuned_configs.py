"""The settings of the `tuned` agent, found on seeds from 10,000 up. All weights start at zero."""

from typing import Any

# Small networks need few evaluations, so a search that stalls restarts at the same size.
_CMAES = {"bounded": False, "initial": "zero", "growth": 1}

ONE_POLE = {
    "network": {"kind": "mlp", "sizes": [4, 1]},
    "optimizer_settings": _CMAES
    | {"sigma": 8.0, "population": 4, "patience": 6, "options": {"CMA_elitist": True}},
}
ONE_POLE_NO_VELOCITY = {
    "network": {"kind": "elman", "n_inputs": 2, "n_hidden": 1},
    "optimizer_settings": _CMAES | {"sigma": 1.1, "population": 3, "patience": 8},
}
TWO_POLES = {
    "network": {"kind": "mlp", "sizes": [6, 1]},
    "optimizer_settings": _CMAES | {"sigma": 1.0, "population": 11, "patience": 12},
}
TWO_POLES_NO_VELOCITY = {
    "network": {"kind": "elman", "n_inputs": 3, "n_hidden": 1},
    "optimizer_settings": _CMAES
    | {"sigma": 1.0, "min_sigma": 0.04, "population": 10, "patience": 25},
}
SWING_UP = {
    "network": {
        "kind": "mlp",
        "sizes": [5, 32, 1],
        "activation": "relu4",
        "bias": True,
        "skip": True,
    },
    "mirror": [-1, -1, -1, 1, -1],
    # The published budget of rollouts, spent one per candidate.
    "max_evaluations": 81_920,
    "rollouts": 1,
    # Some starts converge without learning to balance.
    "starts": 3,
    "heat": 160,
    "optimizer": "pgpe",
    "optimizer_settings": {
        "initial": "zero",
        "bound": 10.0,
        "sigma": 0.7,
        "population": 64,
        "learning_rate": 0.015,
        "sigma_learning_rate": 0.05,
        "decay": 0.75,
        "decay_generations": 128,
    },
}


THREE_POLES = {
    "network": {"kind": "mlp", "sizes": [8, 1]},
    "optimizer_settings": _CMAES | {"sigma": 2.0, "population": 192, "patience": 30},
}
JOINTED = {
    "network": {"kind": "mlp", "sizes": [6, 1]},
    "optimizer_settings": _CMAES | {"sigma": 10.0, "population": 10, "patience": 12},
}
JOINTED_SWING_UP = {
    "network": {
        "kind": "mlp",
        "sizes": [8, 32, 1],
        "activation": "relu4",
        "bias": True,
        "skip": True,
    },
    # The network is not mirrored, since the first push would then depend on the start's noise.
    "max_evaluations": 400_000,
    "rollouts": 1,
    # A start can converge on spinning the chain.
    "starts": 2,
    "heat": 1250,
    "optimizer": "pgpe",
    "optimizer_settings": {
        "initial": "zero",
        "bound": 10.0,
        "sigma": 0.3,
        "population": 64,
        "learning_rate": 0.01,
        "sigma_learning_rate": 0.0,
        "decay": 0.95,
        "sigma_decay": 0.9,
        "decay_generations": 500,
    },
}
RIG = {
    "network": {"kind": "elman", "n_inputs": 2, "n_hidden": 3},
    "rollouts": 2,
    "optimizer_settings": {"bound": 5.0, "sigma": 1.5, "patience": 15},
}


def _make_recurrent_unit(n_inputs: int, population: int) -> dict[str, Any]:
    """The recurrent weight, which is the last, is useful near 1 only."""
    options = {"CMA_elitist": True, "CMA_stds": [1.0] * n_inputs + [0.2]}
    return {
        "network": {
            "kind": "single_layer",
            "n_inputs": n_inputs,
            "n_units": 1,
            "activation": "tanh",
            "recurrent": True,
        },
        "optimizer_settings": _CMAES
        | {"sigma": 5.0, "population": population, "patience": 8, "options": options},
    }


# By task, in the papers' setups.
IN_PAPER_SETUPS = ONE_POLE, _make_recurrent_unit(2, 5), TWO_POLES, _make_recurrent_unit(3, 10)
