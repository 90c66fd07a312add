"""The chain of two links beside MuJoCo."""

import gymnasium as gym
import mujoco
import numpy as np
from timing import compare_times

import gx_cartpole as gx

JOINTED, SWING_UP, PEER = "JointedPole-v0", "JointedSwingUp-v0", "InvertedDoublePendulum-v5"
LINK = """<joint type="hinge" axis="0 1 0"/>
<inertial pos="0 0 0.5" mass="0.1" diaginertia="0.008333 0.008333 0.008333"/>"""
MODEL = f"""<mujoco><option integrator="RK4" timestep="0.01" gravity="0 0 -9.8"/><worldbody><body>
<joint type="slide" axis="1 0 0"/><inertial pos="0 0 0" mass="1" diaginertia="1 1 1"/>
<body>{LINK}<body pos="0 0 1">{LINK}</body></body></body></worldbody></mujoco>"""
PEER_STEPS = 5000


def compare_population(label, env_id, network, weights, max_steps):
    step_count = gx.collect_trajectories(
        env_id, network, weights, max_steps=max_steps
    ).step_counts.sum()
    model = mujoco.MjModel.from_xml_string(MODEL)
    data = mujoco.MjData(model)
    data.qpos[1] = 3
    row = compare_times(
        f"`evaluate`, {label}, a step",
        lambda: gx.evaluate(env_id, network, weights, max_steps=max_steps),
        lambda: mujoco.mj_step(model, data, nstep=2 * PEER_STEPS),
        "two `mj_step`s alone",
    )
    return row and row._replace(
        seconds=row.seconds / step_count, peer_seconds=row.peer_seconds / PEER_STEPS
    )


def make_step_loop(env_id):
    env = gym.make(env_id)
    env.reset(seed=0), env.action_space.seed(0)
    actions = [env.action_space.sample() for _ in range(PEER_STEPS)]

    def run():
        for action in actions:
            if any(env.step(action)[2:4]):
                env.reset()

    return run


def generate_rows():
    rng, policy = np.random.default_rng(0), gx.solve(JOINTED, seed=1).policy
    weights = policy.weights * rng.normal(1, 1e-3, (64, len(policy.weights)))
    yield compare_population(
        "two links, 6-8-1 networks that balance", JOINTED, policy.network, weights, 10_000
    )
    network = gx.Mlp([8, 32, 1], "relu4", bias=True, skip=True)
    weights = rng.normal(0, 0.1, (1024, network.n_weights))
    yield compare_population(
        "two links, random 8-32-1 networks that swing", SWING_UP, network, weights, 500
    )
    for env_id in (JOINTED, SWING_UP):
        loops = make_step_loop(env_id), make_step_loop(PEER)
        yield compare_times(f"`env.step`, {env_id}", *loops, PEER, PEER_STEPS)
