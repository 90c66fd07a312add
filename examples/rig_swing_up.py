"""Design an LQG for the teaching rig, and tune an energy-based swing-up that hands over to it."""

from pathlib import Path

import gx_cartpole as gx

OUTPUT_DIRECTORY = Path("output/rig_swing_up")

lqg = gx.design_lqg("LabCartPole-v0", state_weights=[100, 1, 100, 1], force_weight=0.1)
rig = lqg.task
first_guess = gx.EnergySwingUp(
    balancer=lqg,
    step_seconds=rig.step_seconds,
    kinetic_weight=rig.pole_length[0] / (3 * rig.gravity),
    # This cancels most of the viscous friction, so that the pumping action accelerates the cart.
    velocity_gain=-0.8 * rig.viscosity / rig.force_limit,
)
# The search spends its whole budget, so the test episodes have no part in choosing the weights.
result = gx.solve(
    "LabSwingUp-v0",
    network=first_guess,
    seed=10_000,
    sigma=0.2,
    max_evaluations=500,
    stop_on_success=False,
)
print("tuned weights:", result.policy.weights.round(3))

for env_id, controller in (("LabCartPole-v0", lqg), ("LabSwingUp-v0", result.policy)):
    test = gx.verify(env_id, controller).success_rate
    holdout = gx.verify(env_id, controller, seeds=range(1000, 1200)).success_rate
    print(f"{env_id}: succeeds in {test:.1%} of test and {holdout:.1%} of held-out episodes")
    controller.save(OUTPUT_DIRECTORY / f"{env_id}.json")
print(f"wrote both controllers in {OUTPUT_DIRECTORY}")
