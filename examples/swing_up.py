"""The published swing-up protocol, our table beside theirs, and then the `tuned` agent."""

import os
import time
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import gx_cartpole as gx
from gx_cartpole import baselines
from gx_cartpole.report import plots, tables

ENV, SEEDS, OUTPUT_DIRECTORY = "RandomizedSwingUp-v0", range(5001, 5006), Path("output/swing_up")


def print_verification(name, verification):
    print(
        f"  {name:<18} score {verification.score:.3f}, success {verification.success_rate:.1%}, "
        f"{verification.mean_steps:.1f} steps, RMS force {verification.rms_force:.2f} N"
    )


def verify_best_policy(title, studies):
    """Chosen by validation score alone, and only then run on the 1,024 test scenarios."""
    results = [result for study in studies for result in study.results]
    best = min(results, key=lambda result: result.validation["score"])
    print(f"\n{title}, on the test scenarios")
    print_verification(f"{best.agent}, seed {best.seed}", gx.verify(ENV, best.policy))
    return best.policy


def measure_evaluate_seconds(workers):
    rows = np.tile(best_policy.weights, (256, 1))
    start_time = time.perf_counter()
    gx.evaluate(ENV, best_policy.network, rows, scenarios=range(1024), workers=workers)
    return time.perf_counter() - start_time


print("Baselines, on the validation set of seed 42")
for name, policy in baselines.SWING_UP.items():
    print_verification(name, gx.verify(ENV, policy, scenarios=gx.scenarios.validation(42)))

studies = [
    gx.study(ENV, agent, SEEDS, protocol=protocol)
    for protocol in ("fixed", "rotating")
    for agent in ("pgpe", "crfmnes", "cmaes", "biteopt")
]
tuned = gx.study(ENV, "tuned", range(5001, 5021))
print("\n" + tables.text([*studies, tuned]))
print(f"tuned's worst seed: {min(r.validation['success_rate'] for r in tuned.results):.1%}")
verify_best_policy("The best of the published protocol", studies)
best_policy = verify_best_policy("The best of tuned", [tuned])

figure, (left, right) = plt.subplots(1, 2, figsize=(11, 4), layout="constrained")
for study in [*studies, tuned]:
    scores = [result.validation["score"] for result in study.results]
    name = f"{study.setup['agent']}, {study.setup['settings']['protocol']}"
    left.plot(scores, [name] * len(scores), "o", alpha=0.7)
left.set(title="Quality per seed", xlabel="validation score (lower is better)")
counts = range(1, min(os.cpu_count(), 16) + 1)
seconds = np.array([min(measure_evaluate_seconds(workers) for _ in range(3)) for workers in counts])
right.plot(counts, counts, ":", color="grey", label="ideal")
right.plot(counts, seconds[0] / seconds, "o-", label="measured")
right.set(title="Scaling of evaluate", xlabel="workers", ylabel="speed-up", xticks=counts)
right.legend()

plots.save(figure, OUTPUT_DIRECTORY / "quality_and_scaling.png")
plots.save(plots.learning_curves([*studies, tuned]), OUTPUT_DIRECTORY / "convergence.png")
gx.replay(ENV, best_policy, OUTPUT_DIRECTORY / "replay.gif")
best_policy.save(OUTPUT_DIRECTORY / "policy.json")
print(f"\nwrote plots, a replay and the policy in {OUTPUT_DIRECTORY}")
