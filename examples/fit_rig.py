"""Fit a model to a recording of a real double pendulum, and predict another recording."""

from pathlib import Path

import numpy as np

import gx_cartpole as gx


def read_log(name):
    table = np.genfromtxt(Path(__file__).parent / "data" / name, delimiter=",", names=True)
    return {column: table[column] for column in table.dtype.names}


training, held_out = read_log("double_free_1.csv"), read_log("double_free_2.csv")
# The logs have no action, so the commanded acceleration is zero and the cart stays fixed.
rig = {"actuator": "acceleration", "pole_mass": [0.094, 0.138], "pole_length": [0.2, 0.2]}
inertias = {"centre_of_mass": [0.1, 0.1], "pole_inertia": [3e-4, 5e-4]}
models = {
    "uniform rods": (["pole_length", "hinge_friction"], {}),
    "any inertia": (["pole_length[0]", *inertias, "hinge_friction"], inertias),
}
for label, (parameters, guesses) in models.items():
    try:
        fit = gx.fit_plant("LabCartPole-v0", training, parameters, **rig, **guesses)
    except ValueError as error:
        print(f"{label}: {error}")
        continue
    errors = fit.compute_error(held_out, seconds=0.5)
    print(f"{label}: off by {np.degrees(errors['theta']):.2f}° and", end=" ")
    print(f"{np.degrees(errors['theta2']):.2f}° on the other recording\n{fit}")

fit.plot(held_out, out="output/fit_rig.png")
print("wrote output/fit_rig.png")
