"""The setups of four papers. docs/setups.md gives the source of each value."""

import math
from functools import partial
from typing import Any

from ..tasks.spec import Keyword, PublishedSetup, SearchDefaults
from ..utils.validation import validate_boolean, validate_choice, validate_integer
from . import tuned_configs

SETUP_NAMES = ("gomez1999", "gomez2008", "stanley2002", "igel2009")
# Values "by task" are in this order: one pole and two poles, each with and without velocities.
TASK_IDS = (
    "GomezCartPole-v0",
    "GomezCartPoleNoVelocity-v0",
    "GomezDoublePole-v0",
    "GomezDoublePoleNoVelocity-v0",
)
# The papers differ in these rules for success and for counting, which no formula reads.
BALANCING_RULES = (
    Keyword("min_generalization", 0, partial(validate_integer, low=0, high=625), is_optional=False),
    Keyword("counts_failing_step", False, validate_boolean),
    Keyword(
        "counting",
        "generations",
        partial(validate_choice, choices=("generations", "first_success")),
    ),
)
_INPUT_COUNTS = (4, 2, 6, 3)
_FAILURE_ANGLES = (0.2094384, 0.2094384, 0.628329, 0.628329)
_COSYNE_SCALES = (
    (2.4, 10.0, 0.2094, 5.0),
    (2.4, 0.2094),
    (2.4, 10.0, 0.6283, 5.0, 0.6283, 16.0),
    (2.4, 0.52, 0.52),
)
_NEAT_SCALES = (
    (4.8, 2.0, 0.52, 2.0),
    (4.8, 0.52),
    (4.8, 2.0, 0.52, 2.0, 0.52, 2.0),
    (4.8, 0.52, 0.52),
)
# The papers state no budgets. These are several times each method's highest published mean.
_BUDGETS = frozendict(random=20_000_000, sane=1_000_000, cne=500_000, esp=500_000, neat=400_000)

# Stanley and Miikkulainen's settings for two poles without velocities.
LARGE_NEAT = frozendict(population=1000, weight_coefficient=3.0, threshold=4.0, new_link=0.3)


def _make_start(task: int, angle: float) -> tuple[float, ...]:
    return (0.0, 0.0, angle, 0.0) + (0.0, 0.0) * (task >= 2)


def _make_single_layer(task: int, n_units: int, **fields: Any) -> dict[str, Any]:
    return {"kind": "single_layer", "n_inputs": _INPUT_COUNTS[task], "n_units": n_units, **fields}


def _make_esp_network(task: int, n_units: int = 5) -> dict[str, Any]:
    recurrence = {"recurrent": True, "passes": 2} if task % 2 else {}
    return _make_single_layer(task, n_units, bias_input=0.5, **recurrence)


def _make_agent_settings(task: int) -> dict[str, dict[str, Any]]:
    """Return each method's settings in its own paper. They hold in every setup."""
    has_two_poles, is_recurrent = task >= 2, bool(task % 2)
    cosyne_network = _make_single_layer(task, 1, bias_input=float(task != 1), recurrent=True)
    neat = {"mutation_power": 2.5, "mutation_noise": "uniform", "bias_input": 0.5}
    neat |= {"weight_limit": 8.0, "tests_champions": True}
    if is_recurrent:
        neat |= {"recurrent": True, "mutation_power": 1.8, "survival": 0.4, "new_node": 0.01}
    settings: dict[str, dict[str, Any]] = {
        "random": {"network": cosyne_network, "bound": 10.0},
        "cosyne": {"network": cosyne_network, "population": (20, 20, 30, 30)[task]},
        "esp": {
            "network": _make_esp_network(task),
            "population": (20, 20, 40, 100)[task],
            "stagnation": (10, 10, 10, 5)[task],
        },
        "cne": {
            "network": _make_esp_network(task),
            "population": (200, 200, 400, 1000)[task],
            "stagnation": (10, 10, 10, 15)[task],
        },
        "sane": {
            "network": _make_esp_network(task, 7 if has_two_poles else 5),
            "population": 200 if has_two_poles else 100,
            "blueprints": 100 if has_two_poles else 50,
        },
        "neat": neat | (dict(LARGE_NEAT) if task == 3 else {}),
        "cmaes": {"min_sigma": 0.1} if task == 3 else {},
        "tuned": tuned_configs.IN_PAPER_SETUPS[task],
        "identify": {"max_evaluations": 100},
    }
    for agent, budget in _BUDGETS.items():
        settings[agent]["max_evaluations"] = budget
    return settings


def _make_igel_cmaes(task: int) -> dict[str, Any]:
    """The network has two hidden units and an output, without biases."""
    network = _make_single_layer(task, 3, activation="softsign", recurrent=True)
    if not task % 2:
        activations = dict.fromkeys(("activation", "output_activation"), "softsign")
        network = {"kind": "mlp", "sizes": [_INPUT_COUNTS[task], 2, 1], "skip": True, **activations}
    return {
        "network": network,
        "sigma": (50.0, 1.0, 10.0, 1.0)[task],
        "min_sigma": (0.0, 0.5, 5.0, 0.5)[task],
        "initial": "zero",
        "bounded": False,
        "growth": 1,
        "options": {"CMA_active": False},
    }


def make_setups(env_id: str, network: Any) -> frozendict[str, PublishedSetup]:
    """Return the setups of an id. `network` is for the agents to which no paper gives one."""
    task = TASK_IDS.index(env_id)
    gomez = {
        "friction_law": "constant",
        "start": _make_start(task, 0.070085),
        "failure_angle": _FAILURE_ANGLES[task],
        "observation_scale": _COSYNE_SCALES[task],
        "min_generalization": 0,
        "counts_failing_step": True,
        "counting": "first_success",
    }
    common = {
        "friction_law": "constant",
        "start": _make_start(task, 0.07),
        "force_floor": 0.0,
        "observation_scale": _NEAT_SCALES[task],
    }
    keywords = {
        "gomez2008": gomez,
        "stanley2002": common | {"track_friction": 0.0},
        "igel2009": common | {"min_generalization": 0},
    }
    if task == 2:
        keywords["gomez1999"] = gomez | {
            "track_friction": 0.0,
            "start": _make_start(task, math.radians(1)),
        }
    agents = {name: _make_agent_settings(task) for name in keywords}
    # The row of CMA-ES is from 2003, before the active update and growing populations existed.
    agents["gomez2008"]["cmaes"] |= {"growth": 1, "options": {"CMA_active": False}}
    if task == 2:  # Both methods had 10 hidden units, and 200 networks a generation.
        agents["gomez1999"]["esp"] |= {"network": _make_esp_network(task, 10), "population": 20}
        agents["gomez1999"]["sane"] |= {"network": _make_esp_network(task, 10), "blueprints": 200}
    agents["igel2009"]["cmaes"] = _make_igel_cmaes(task)
    if task == 3:
        # So few genomes grow thousands of links in a long run, which then slows to a halt.
        agents["gomez2008"]["neat"] |= {"population": 16, "max_evaluations": 30_000}
        agents["stanley2002"]["neat"]["max_evaluations"] = 100_000  # the code's 100 generations
    return frozendict(
        (name, PublishedSetup(keywords[name], SearchDefaults(network, agent_settings=x)))
        for name, x in agents.items()
    )
