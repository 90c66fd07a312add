"""`fit_plant` on recordings of real pendulums, and on simulated encoder logs.

The argument is a directory with double_free_1.csv, double_free_2.csv and single_driven_1.csv, which
examples/data/README.md describes.
"""

import sys
import time
from pathlib import Path

import numpy as np
from rig import LAB, simulate_log

import gx_cartpole as gx

# The last link's length has no effect.
DOUBLE = {
    "pole_mass": [0.093844, 0.137596],
    "centre_of_mass": [0.108565, 0.116779],
    "pole_length": [0.172719, 0.2],
    "pole_inertia": [4.37529e-4, 1.268829e-3],
    "hinge_friction": [2.37143e-4, 1e-5],
}
SINGLE = {
    "pole_mass": 0.147585,
    "centre_of_mass": 0.147755,
    "pole_inertia": 1.09119e-4,
    "hinge_friction": 2.2394e-4,
}
SIMULATED = {
    "cart_mass": 0.503,
    "pole_mass": 0.127,
    "pole_length": 0.336,
    "viscosity": 13.12,
    "dry_friction": 0.5,
    "hinge_friction": 0.0024,
}
SEEDS = range(100, 110)


def read_log(name):
    table = np.genfromtxt(Path(sys.argv[1], f"{name}.csv"), delimiter=",", names=True)
    return {name: table[name] for name in table.dtype.names}


def draw_guesses(values, seed):
    """Halve or double each entry."""
    rng = np.random.default_rng(seed)
    return {k: (x * rng.choice([0.5, 2], np.shape(x))).tolist() for k, x in values.items()}


def compute_angle_error(fit, log):
    errors = fit.compute_error(log, 0.5)
    return np.degrees(np.sqrt(np.mean([errors[x] ** 2 for x in ("theta", "theta2") if x in log])))


def time_fit(log, values, seed, **keywords):
    start = time.process_time()
    fit = gx.fit_plant(LAB, log, list(values), **draw_guesses(values, seed), **keywords)
    return fit, time.process_time() - start


def compare_with_published(logs, published, **keywords):
    """Fit the first log, and predict each."""
    first = next(iter(logs.values()))
    reference = gx.fit_plant(LAB, first, [], **published, **keywords)  # This also compiles.
    fits, seconds = zip(*(time_fit(first, published, x, **keywords) for x in SEEDS), strict=True)
    print(f"{len(fits)} fits: median {np.median(seconds):.2f} s of CPU, most {max(seconds):.2f} s")
    for name, log in logs.items():
        errors = [compute_angle_error(fit, log) for fit in fits]
        expected = compute_angle_error(reference, log)
        print(f"  {name}: {min(errors):.4f}° to {max(errors):.4f}°, published {expected:.4f}°")


def measure_recovery():
    fits = [time_fit(simulate_log(seed, 20), SIMULATED, seed)[0] for seed in range(100, 140)]
    print(f"{len(fits)} simulated logs: largest error, and scatter over mean standard error")
    for name, expected in SIMULATED.items():
        errors = np.array([fit.keywords[name] - expected for fit in fits])
        ratio = np.sqrt(np.mean(errors**2)) / np.mean([x.standard_errors[name] for x in fits])
        print(f"  {name}: {abs(errors).max() / expected:.2%}, {ratio:.2f}")


doubles = {name: read_log(name) for name in ("double_free_1", "double_free_2")}
compare_with_published(doubles, DOUBLE, actuator="acceleration", gravity=9.80858)
single = read_log("single_driven_1")
single["theta"] = -single["theta"]
single["action"] = np.diff(single["x_dot"], append=single["x_dot"][-1]) / 0.005 / 25
keywords = {"actuator": "acceleration", "acceleration_limit": 25, "gravity": 9.81001}
compare_with_published({"single_driven_1": single}, SINGLE, **keywords)
measure_recovery()
