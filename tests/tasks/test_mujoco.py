"""MuJoCo is the oracle for any number of poles, side by side and jointed."""

import gymnasium as gym
import mujoco
import numpy as np
import pytest
from helpers import GOMEZ, JOINTED, JOINTED_SWING_UP, THREE_POLES


def make_model(task, is_chain):
    bodies = []
    for mass, length in zip(task.pole_mass, task.half_length, strict=True):
        inertia = mass * length**2 / 3
        bodies.append(
            f'<joint type="hinge" axis="0 1 0" damping="{task.hinge_friction!r}"/>'
            f'<inertial pos="0 0 {length!r}" mass="{mass!r}" diaginertia="{f"{inertia!r} " * 3}"/>'
        )
    poles = "".join(f"<body>{x}</body>" for x in bodies)
    if is_chain:
        pairs = zip([0.0, *task.half_length], bodies, strict=False)
        poles = "".join(f'<body pos="0 0 {2 * x!r}">{body}' for x, body in pairs)
        poles += "</body>" * len(bodies)
    return mujoco.MjModel.from_xml_string(f"""
        <mujoco><option integrator="RK4" timestep="0.01" gravity="0 0 {-task.gravity!r}"/>
        <worldbody><body><joint type="slide" axis="1 0 0"/>
        <inertial pos="0 0 0" mass="{task.cart_mass!r}" diaginertia="1 1 1"/>{poles}
        </body></worldbody></mujoco>""")


def assert_steps_match_mujoco(env, is_chain, rng):
    task = env.unwrapped.task
    assert task.substep_count == 2
    model = make_model(task, is_chain)
    data = mujoco.MjData(model)
    for _ in range(30):
        state, action = rng.uniform(-3, 3, len(task.state_names)), rng.uniform(0.1, 1, 1)
        env.reset(options={"state": state})
        env.step(action)
        coordinates = state.reshape(-1, 2).copy()
        if is_chain:  # MuJoCo measures a joint from the link below.
            coordinates[1:] = np.diff(coordinates[1:], axis=0, prepend=0)
        data.qpos, data.qvel = coordinates.T
        data.qfrc_applied[0] = task.force_limit * action[0]
        mujoco.mj_step(model, data, nstep=2)
        expected = np.column_stack([data.qpos, data.qvel])
        if is_chain:
            expected[1:] = expected[1:].cumsum(0)
        np.testing.assert_allclose(env.unwrapped.state, expected.ravel(), rtol=0, atol=1e-12)


@pytest.mark.parametrize("count", [1, 2, 3, 4])
@pytest.mark.parametrize("env_id", [THREE_POLES, JOINTED])
def test_random_plant_matches_mujoco(env_id, count):
    rng = np.random.default_rng(count)
    plant = {"pole_mass": rng.uniform(0.1, 0.2, count), "half_length": rng.uniform(0.4, 0.7, count)}
    plant |= {"cart_mass": 1.3, "gravity": 9.1, "hinge_friction": 0.02}
    plant |= {"track_friction": 0} if env_id == THREE_POLES else {}
    assert_steps_match_mujoco(gym.make(env_id, **plant), env_id == JOINTED, rng)


@pytest.mark.parametrize("env_id", [*GOMEZ, THREE_POLES, JOINTED, JOINTED_SWING_UP])
def test_id_matches_mujoco(env_id):
    is_chain = env_id in (JOINTED, JOINTED_SWING_UP)
    env = gym.make(env_id, **{} if is_chain else {"track_friction": 0})
    assert_steps_match_mujoco(env, is_chain, np.random.default_rng(0))
