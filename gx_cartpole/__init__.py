"""The pole-balancing benchmark as Gymnasium environments, with agents that solve it.

Importing the package registers the env ids. The lazy names load on first use, so that a program
which only makes an env, or asks for `--help`, does not wait for them.
"""

from . import math, scenarios
from .compiler import fingerprints  # noqa: F401 (hashes the sources before they can change)
from .perturbations.distributions import Normal, Uniform
from .presets.tasks import BUILT_IN_TASKS
from .tasks import physics, shapes
from .tasks.base import Task
from .tasks.registry import register_spec, register_task
from .tasks.spec import SearchDefaults
from .utils.metrics import Metric
lazy from .agents.neat.conversion import convert_to_genome
lazy from .agents.protocols import Exhausted, Optimizer
lazy from .agents.registry import register_agent
lazy from .analysis.loop import linearize_loop
lazy from .analysis.robustness import RobustnessMap, map_robustness
lazy from .control.linearization import linearize_dynamics
lazy from .control.lqg import design_lqg
lazy from .evaluation.base import Verification
lazy from .evaluation.functions import collect_trajectories, evaluate, verify
lazy from .evaluation.genomes import convert_to_policy, evaluate_genomes
lazy from .evaluation.trajectories import Trajectories
lazy from .fitting.functions import fit_plant
lazy from .fitting.result import PlantFit
lazy from .policies import (
    Controller,
    Elman,
    Graph,
    Gru,
    Linear,
    Lstm,
    Mlp,
    Network,
    Policy,
    SingleLayer,
)
lazy from .policies.controller_fields import fixed
lazy from .policies.energy_swing_up import EnergySwingUp
lazy from .policies.registry import load, register_network
lazy from .policies.torch_import import import_torch_policy
lazy from .report.page import write_page
lazy from .report.replay import replay
lazy from .search.objective import Objective
lazy from .search.result import Generation, Result
lazy from .search.run_directory import load_run
lazy from .search.solve import solve
lazy from .studies.comparison import Comparison, MetricComparison, compare_studies
lazy from .studies.directory import load_studies
lazy from .studies.functions import study, sweep
lazy from .studies.ranking import Ranking, rank_agents
lazy from .studies.study import Study, StudyList

__all__ = [
    "Comparison",
    "Controller",
    "Elman",
    "EnergySwingUp",
    "Exhausted",
    "Generation",
    "Graph",
    "Gru",
    "Linear",
    "Lstm",
    "Metric",
    "MetricComparison",
    "Mlp",
    "Network",
    "Normal",
    "Objective",
    "Optimizer",
    "PlantFit",
    "Policy",
    "Ranking",
    "Result",
    "RobustnessMap",
    "SearchDefaults",
    "SingleLayer",
    "Study",
    "StudyList",
    "Task",
    "Trajectories",
    "Uniform",
    "Verification",
    "collect_trajectories",
    "compare_studies",
    "convert_to_genome",
    "convert_to_policy",
    "design_lqg",
    "evaluate",
    "evaluate_genomes",
    "fit_plant",
    "fixed",
    "import_torch_policy",
    "linearize_dynamics",
    "linearize_loop",
    "load",
    "load_run",
    "load_studies",
    "map_robustness",
    "math",
    "physics",
    "rank_agents",
    "register_agent",
    "register_network",
    "register_task",
    "replay",
    "scenarios",
    "shapes",
    "solve",
    "study",
    "sweep",
    "verify",
    "write_page",
]

for _spec in BUILT_IN_TASKS:
    register_spec(_spec)
