"""How much does each difference between the papers' setups matter?

Starts from the setup gomez2008, with its one-unit network for both agents, and changes one thing
at a time. An argument gives the number of seeds (50). Finished runs are kept in output/.
"""

import dataclasses
import math
import sys

from matplotlib.figure import Figure

import gx_cartpole as gx

SEEDS = range(1, 1 + int(sys.argv[1] if sys.argv[1:] else 50))
TASKS = {"GomezDoublePole-v0": 6, "GomezDoublePoleNoVelocity-v0": 3}
# CMA-ES gets CoSyNE's range of weights, with its usual step of 0.3 and floor of 0.05 of the range.
AGENTS = {"cmaes": {"bound": 10, "sigma": 6, "min_sigma": 1}, "cosyne": {}}


def list_changes(network):
    scale = [4.8, 2, 0.52, 2, 0.52, 2][:: 6 // network.n_inputs]
    return {
        "friction of the normal force": {"friction_law": "normal_force"},
        "no track friction": {"track_friction": 0},
        "no force floor": {"force_floor": 0},
        "NEAT's observation scale": {"observation_scale": scale},
        "no bias": {"network": dataclasses.replace(network, bias_input=0)},
        "five units": {"network": dataclasses.replace(network, n_units=5)},
    }


def run_study(env_id, agent, **settings):
    settings |= {"setup": "gomez2008", "max_evaluations": 10_000, "out": "output/differences"}
    return gx.study(env_id, agent, SEEDS, workers=1 + (len(SEEDS) > 9), **settings)


if __name__ == "__main__":
    figure = Figure(figsize=(9, 3.6), layout="constrained")
    for axes, (env_id, n_inputs) in zip(
        figure.subplots(1, 2, sharex=True, sharey=True), TASKS.items(), strict=True
    ):
        network = gx.SingleLayer(n_inputs, 1, bias_input=1, recurrent=True)
        changes = list_changes(network)
        for index, (agent, settings) in enumerate(AGENTS.items()):
            settings = settings | {"network": network}
            baseline = run_study(env_id, agent, **settings)
            print(f"{agent} on {env_id}: ERT {baseline.summary()['ert'] or math.inf:,.0f}")
            for row, (name, change) in enumerate(changes.items()):
                result = gx.compare_studies(run_study(env_id, agent, **settings | change), baseline)
                low, high = result.interval or (result.ratio, result.ratio)
                print(f"  {name:<30}× {result.ratio:.2f} ({low:.2f} to {high:.2f})", flush=True)
                y, style = row + 0.3 * index - 0.15, {"color": f"C{index}"}
                if not result.ratio < math.inf:
                    axes.text(1.1, y, "no run solved", va="center", fontsize=8, **style)
                axes.plot([low, high], [y, y], **style)
                axes.plot(result.ratio, y, "os"[index], label=None if row else agent, **style)
        axes.axvline(1, color="grey", linewidth=1)
        axes.set(title=env_id, xscale="log")
        axes.set_xticks([0.125, 0.25, 0.5, 1, 2, 4, 8], ["⅛", "¼", "½", "1", "2", "4", "8"])
        axes.set_yticks(range(len(changes)), changes)
        axes.minorticks_off()
    axes.invert_yaxis()
    figure.supxlabel("expected running time, relative to the unchanged setup", fontsize=10)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside right center", frameon=False)
    figure.savefig("output/setup_differences.png", dpi=110)
    print("wrote output/setup_differences.png")
