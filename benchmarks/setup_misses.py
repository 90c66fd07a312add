"""For cells that miss their published mean: the cell again, with one likely cause changed.

Budgets are lower than the tables', and stated per cell. "Solved runs" is the mean of those alone.
"""

import numpy as np
from timing import ONE_POLE, ONE_POLE_NO_VELOCITY, TWO_POLES, TWO_POLES_NO_VELOCITY

import gx_cartpole as gx

GOMEZ, IGEL = {"setup": "gomez2008"}, {"setup": "igel2009"}
STEPS, STANLEY = GOMEZ | {"fitness": "steps"}, {"setup": "stanley2002"}
COSYNE_TEXT = {"the paper's text": {"mutation_rate": 0.3, "crossover": True}}
ESP_CHANGES = {
    "NEAT's scale": {"observation_scale": [4.8, 0.52, 0.52]},
    "a start at 1 degree": {"start": [0, 0, np.radians(1), 0, 0, 0]},
    "no burst": {"stagnation": 10**9},
}
FIVE_UNITS = gx.SingleLayer(2, 5, bias_input=1, recurrent=True)

# The agent, the env, its keywords, the seed count, the budget, and the changes.
CELLS = [
    ("cosyne", ONE_POLE_NO_VELOCITY, GOMEZ, 50, 20_000, COSYNE_TEXT),
    ("cosyne", TWO_POLES, GOMEZ, 50, 20_000, COSYNE_TEXT),
    ("cosyne", TWO_POLES_NO_VELOCITY, STEPS, 50, 20_000, COSYNE_TEXT),
    ("cosyne", TWO_POLES_NO_VELOCITY, GOMEZ, 50, 20_000, COSYNE_TEXT),
    ("esp", TWO_POLES_NO_VELOCITY, STEPS | {"track_friction": 0}, 20, 50_000, ESP_CHANGES),
    ("sane", ONE_POLE_NO_VELOCITY, GOMEZ, 50, 50_000, {"200 blueprints": {"blueprints": 200}}),
    ("random", ONE_POLE_NO_VELOCITY, GOMEZ, 50, 10**6, {"five units": {"network": FIVE_UNITS}}),
    ("neat", ONE_POLE, GOMEZ, 50, 10_000, {"the 2002 setup": STANLEY}),
    (
        "neat",
        TWO_POLES_NO_VELOCITY,
        GOMEZ | {"population": 16},
        20,
        30_000,
        {"the 2002 setup": STANLEY, "population 150": {"population": 150}},
    ),
    ("cmaes", ONE_POLE, GOMEZ, 50, 10_000, {"biases": {"network": gx.Mlp([4, 8, 1], bias=True)}}),
    (
        "cmaes",
        ONE_POLE,
        IGEL,
        50,
        10_000,
        {
            "no shortcuts": {"network": gx.SingleLayer(4, 2, "softsign")},
            "sigmoid units": {"network": gx.SingleLayer(4, 2)},
        },
    ),
    (
        "cmaes",
        ONE_POLE_NO_VELOCITY,
        IGEL,
        50,
        10_000,
        {
            "two units in all": {"network": gx.SingleLayer(2, 2, "softsign", recurrent=True)},
            "an Elman network": {"network": gx.Elman(2, 2)},
        },
    ),
]

if __name__ == "__main__":
    for agent, env_id, keywords, seed_count, budget, changes in CELLS:
        print(f"{agent} on {env_id} {keywords}, budget {budget:,}")
        for name, change in ({"unchanged": {}} | changes).items():
            settings = keywords | change | {"max_evaluations": budget, "progress": False}
            study = gx.study(env_id, agent, range(1, seed_count + 1), workers=2, **settings)
            solved = [record.counted_evaluations for record in study.records if record.solved]
            median = study.summary()["median_evaluations"]
            mean = f"{np.mean(solved):,.0f}" if len(solved) else "none"
            print(f"  {name:<30}{len(solved)}/{seed_count}, median {median}, solved runs {mean}")
