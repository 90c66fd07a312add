"""Our evaluation counts beside genoxide's on the same seed numbers, for docs/results.md."""

import numpy as np
import peers
from timing import ONE_POLE, TWO_POLES

import gx_cartpole as gx
from gx_cartpole.studies.statistics import compute_bootstrap_interval


def print_mean(label, results):
    counts = [result.evaluations for result in results]
    low, high = compute_bootstrap_interval(counts)
    print(f"{label:<50}{np.mean(counts):,.0f} ({low:,.0f} to {high:,.0f})", flush=True)


if __name__ == "__main__":
    seeds = range(5001, 5201)
    for env_id in (ONE_POLE, TWO_POLES):
        print_mean(f"neat, {env_id}", gx.study(env_id, "neat", seeds).results)
        print_mean("  genoxide", [peers.run_neat(env_id, seed) for seed in seeds])
    seeds, network = range(5001, 5501), gx.Mlp([6, 6, 1])
    print_mean(f"cmaes, {TWO_POLES}", gx.study(TWO_POLES, "cmaes", seeds).results)
    print_mean("  margin=None", gx.study(TWO_POLES, "cmaes", seeds, margin=None).results)
    print_mean("  genoxide", [peers.run_cmaes(TWO_POLES, network, seed) for seed in seeds])
