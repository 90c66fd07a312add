"""Compare evolution, reinforcement learning and model learning by their simulated steps.

    python benchmarks/learners.py [DIRECTORY]

The runs are saved in DIRECTORY, so a second call only prints the tables and draws the figure.
"""

import sys
from pathlib import Path

import gx_cartpole as gx
from gx_cartpole.report import plots, tables

ENVS = ["GomezCartPole-v0", "GomezDoublePole-v0", "JointedPole-v0"]
# The figure's legend says what each agent is told.
LEGENDS = {
    "identify": "identify: every transition; the goal is a zero observation",
    "tuned": "tuned: each episode's length; a network and settings chosen for the task",
    "cmaes": "cmaes: each episode's length",
    "neat": "neat: each episode's length",
    "ppo": "ppo: every transition; a shaped reward, random starts and scaled inputs",
}
OTHER_CELLS = [
    ("GomezCartPoleDiscrete-v0", "ppo"),
    ("GomezCartPoleDiscrete-v0", "dqn"),
    ("GomezCartPoleNoVelocity-v0", "ppo"),
    ("GomezDoublePoleNoVelocity-v0", "ppo"),
    ("TriplePole-v0", "ppo"),
    ("RandomizedSwingUp-v0", "ppo"),
    ("JointedSwingUp-v0", "ppo"),
    ("LabCartPole-v0", "ppo"),
    ("LabSwingUp-v0", "ppo"),
]
OTHER_SEEDS, OTHER_STEP_BUDGET = [1], 150_000


def compare_agents(directory):
    agents = [(name, {"label": name}) for name in LEGENDS]
    studies = gx.sweep(ENVS, agents, seeds=range(1, 11), out=directory / "figure")
    print(tables.text(studies, cost="steps"), flush=True)
    labelled = [study.with_label(LEGENDS[study.custom_label]) for study in studies]
    figure = plots.plot_solved_fraction(labelled, cost="steps")
    figure.legends[0].set_loc((0.58, 0.14))  # The fourth panel is empty.
    figure.set_size_inches(10, 7.2)
    plots.save(figure, directory / "learners.png")


def measure_other_tasks(directory):
    settings = {"max_simulated_steps": OTHER_STEP_BUDGET, "out": directory / "others"}
    studies = [gx.study(*cell, OTHER_SEEDS, **settings) for cell in OTHER_CELLS]
    print(tables.text(studies, cost="steps"))


if __name__ == "__main__":
    output_directory = Path(sys.argv[1] if sys.argv[1:] else "output/learners")
    compare_agents(output_directory)
    measure_other_tasks(output_directory)
