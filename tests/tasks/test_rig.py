"""The teaching rig, held to MuJoCo, to published gains and to the laws of dry friction."""

import control
import gymnasium as gym
import mujoco
import numpy as np
import pytest
import scipy.linalg
from helpers import (
    LAB,
    LAB_SWING_UP,
    assert_identical,
    assert_same_steps,
    load_controller,
    make_native_and_sync,
)

import gx_cartpole as gx

# The estimates of Kaheman et al. (2022), arXiv:2205.06231, rounded.
REAL_DOUBLE_PENDULUM = {
    "pole_mass": [0.0938, 0.1376],
    "pole_length": [0.1727, 0.23],
    "centre_of_mass": [0.1086, 0.1168],
    "pole_inertia": [4.375e-4, 1.269e-3],
    "hinge_friction": [2.371e-4, 1e-5],
}


def draw_rig(link_count):
    rng = np.random.default_rng(link_count)
    ranges = {"pole_mass": (0.1, 0.2), "pole_length": (0.3, 0.5), "centre_of_mass": (0.1, 0.25)}
    ranges |= {"pole_inertia": (0.001, 0.003), "hinge_friction": (0, 0.003)}
    links = {name: rng.uniform(*ends, link_count).tolist() for name, ends in ranges.items()}
    return links | {"cart_mass": 0.7, "viscosity": 3.0, "gravity": 9.7, "dry_friction": 0}


def make_model(task):
    bodies, names = "", ("pole_mass", "centre_of_mass", "pole_inertia", "hinge_friction")
    for i, position in enumerate([0.0, *task.pole_length[:-1]]):
        mass, centre, inertia, friction = (task.keywords[name][i] for name in names)
        bodies += (
            f'<body pos="0 0 {position!r}"><joint axis="0 1 0" damping="{friction!r}"/>'
            f'<inertial pos="0 0 {centre!r}" mass="{mass!r}" diaginertia="{f"{inertia!r} " * 3}"/>'
        )
    seconds = task.step_seconds / task.substep_count
    return mujoco.MjModel.from_xml_string(f"""
        <mujoco><option integrator="RK4" timestep="{seconds!r}" gravity="0 0 {-task.gravity!r}"/>
        <worldbody><body><joint type="slide" axis="1 0 0" damping="{task.viscosity!r}"/>
        <inertial pos="0 0 0" mass="{task.cart_mass!r}" diaginertia="1 1 1"/>
        {bodies}{"</body>" * len(task.pole_mass)}</body></worldbody></mujoco>""")


@pytest.mark.parametrize("link_count", [1, 2, 3])
def test_step_matches_mujoco(link_count):
    env, rng = gym.make(LAB_SWING_UP, **draw_rig(link_count)), np.random.default_rng(0)
    data = mujoco.MjData(model := make_model(task := env.unwrapped.task))
    for _ in range(30):
        state, action = rng.uniform(-3, 3, 2 + 2 * link_count), rng.uniform(-1, 1, 1)
        env.reset(options={"state": state}), env.step(action)
        coordinates = state.reshape(-1, 2).copy()
        coordinates[1:] = np.diff(coordinates[1:], axis=0, prepend=0)
        (data.qpos, data.qvel), data.qfrc_applied[0] = coordinates.T, 17.2 * action[0]
        mujoco.mj_step(model, data, nstep=task.substep_count)
        expected = np.column_stack([data.qpos, data.qvel])
        expected[1:] = expected[1:].cumsum(0)
        np.testing.assert_allclose(env.unwrapped.state, expected.ravel(), rtol=0, atol=1e-12)


def test_linear_model_gives_published_gains():
    plant = {"cart_mass": 0.5, "pole_mass": 0.2, "centre_of_mass": 0.3, "pole_inertia": 0.006}
    plant |= {"viscosity": 0.1, "gravity": 9.8, "hinge_friction": 0, "step_seconds": 1e-3}
    step = np.vstack([np.hstack(gx.linearize_dynamics(LAB, **plant)), np.eye(5)[-1]])
    continuous = scipy.linalg.logm(step)[:4] / 1e-3
    gain = control.lqr(continuous[:, :4], continuous[:, 4:], np.diag([1, 0, 1, 0]), 1)[0]
    np.testing.assert_allclose(gain[0], [-1, -1.6567, -18.6854, -3.4594], atol=1e-4)


def record_states(env_id, action, step_count, **keywords):
    episode = gx.collect_trajectories(
        env_id, lambda _: np.array([action]), max_steps=step_count, start_spread=0, **keywords
    )
    return episode.states[0, 0]


def test_commanded_acceleration_moves_cart_whatever_its_load():
    states = record_states(LAB_SWING_UP, 0.1, 100, actuator="acceleration")
    np.testing.assert_allclose(states[-1, :2], [0.5 * 0.5**2, 0.5], atol=1e-13)
    # On a held cart, a rod of length L swings with ω² = 3g / 2L.
    swing = {"start": [0, 0, np.pi + 1e-3, 0], "hinge_friction": 0, "actuator": "acceleration"}
    states = record_states(LAB_SWING_UP, 0, 200, **swing)
    expected = 1e-3 * np.cos(np.sqrt(1.5 * 9.81 / 0.336) * 0.005 * np.arange(201))
    np.testing.assert_allclose(states[:, 2] - np.pi, expected, atol=1e-9)
    assert not states[:, :2].any()


def test_dry_friction_holds_and_stops_cart():
    assert not record_states(LAB_SWING_UP, 0.49 / 17.2, 200)[:, :2].any()
    terminal_speed = record_states(LAB_SWING_UP, 0.6 / 17.2, 2000)[-1, 1]
    assert terminal_speed == pytest.approx((0.6 - 0.5) / 13.12, rel=1e-3)
    sliding = {"start": [0, -0.5, np.pi, 0], "viscosity": 0, "pole_mass": 1e-9, "hinge_friction": 0}
    states = record_states(LAB_SWING_UP, 0, 200, **sliding)
    assert states[-1, 0] == pytest.approx(-(0.5**2) * 0.503 / (2 * 0.5), rel=1e-4)
    assert not states[110:, 1].any()


def test_observation_is_encoder_reading_less_reference():
    env = gym.make(LAB_SWING_UP, reference=[(0, -0.1), (0.015, 0.2)], pole_mass=[0.1, 0.1])
    observations, states = [env.reset(seed=0)[0]], [env.unwrapped.state]
    for _ in range(4):
        observations.append(env.step(np.ones(1))[0]), states.append(env.unwrapped.state)
    exact = np.array(states)[:, ::2] - np.outer([-0.1, -0.1, -0.1, 0.2, 0.2], [1, 0, 0])
    steps = np.array([2.275e-5, 2 * np.pi / 4096, 2 * np.pi / 4096])
    np.testing.assert_allclose(observations, np.round(exact / steps) * steps, atol=1e-12)
    other = gym.make(LAB_SWING_UP, reference=[(1, 0.1)], pole_mass=[0.1, 0.1])
    assert other.unwrapped.task.dynamics is env.unwrapped.task.dynamics


def test_coarse_encoders_leave_nothing_to_balance_with():
    arguments = {"policy": gx.design_lqg(LAB), "episode_seconds": 5, "seeds": range(20)}
    assert gx.verify(LAB, **arguments).success_rate == 1
    assert gx.verify(LAB, **arguments, observation_resolution=100).success_rate == 0


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"pole_mass": [0.1] * 4}, "number of links"),
        ({"pole_mass": [0.1] * 2, "pole_length": [0.3]}, "an entry per link"),
        ({"acceleration_limit": 5}, 'no effect unless actuator="acceleration"'),
        ({"actuator": "acceleration", "force_limit": 5}, 'no effect unless actuator="force"'),
        ({"actuator": "acceleration", "cart_mass": 2}, 'no effect unless actuator="force"'),
        ({"cart_mass": gx.Uniform(1e-4, 1), "viscosity": gx.Uniform(0, 100)}, "too stiff"),
        ({"actuator": "acceleration", "impulses": [(1, 0.1)]}, "gives a force, not m/s²"),
        ({"reference": [(2, 0.1), (1, 0)]}, "must increase"),
        ({"reference": [(1, 0.5)]}, "a position in reference"),
        ({"reference": [1, 0.1]}, "as pairs"),
        ({"start": [0, 0, 0.34, 0]}, "must lie within"),
        ({"episode_seconds": 1e-3}, "too short"),
    ],
)
def test_invalid_rig_is_refused(keywords, message):
    with pytest.raises(ValueError, match=message):
        gym.make(LAB, **keywords)


@pytest.mark.parametrize(
    "keywords",
    [
        REAL_DOUBLE_PENDULUM,
        REAL_DOUBLE_PENDULUM | {"actuator": "acceleration", "step_seconds": 0.02},
        {"cart_mass": 0.02, "viscosity": 50},
        {"pole_mass": [0.3, 0.002], "pole_length": [0.3, 0.02], "hinge_friction": 0.003},
        {"pole_mass": [0.01, 0.5], "pole_length": [0.05, 0.5], "pole_inertia": [1e-6, 0]},
        {"pole_length": 0.01, "pole_inertia": 0, "step_seconds": 0.02},
    ],
    ids=range(6),
)
def test_substeps_are_accurate_on_extreme_plants(keywords):
    keywords = {"step_seconds": 0.005, "track_limit": 100, "start_spread": 0} | keywords
    keywords |= {} if "actuator" in keywords else {"dry_friction": 0}
    coarse = gym.make(LAB_SWING_UP, **keywords).unwrapped
    fine = gym.make(LAB_SWING_UP, **keywords | {"step_seconds": coarse.step_seconds / 20}).unwrapped
    for state in np.random.default_rng(0).uniform(-3, 3, (10, len(coarse.task.start))):
        for env, step_count in ((coarse, 4), (fine, 80)):
            env.reset(options={"state": state})
            for _ in range(step_count):
                env.step(np.ones(1))
        np.testing.assert_allclose(coarse.state[::2], fine.state[::2], atol=2e-3)


def test_each_distribution_gives_episode_of_its_draws():
    task = gym.make(LAB, centre_of_mass=0.15, pole_inertia=0.001).unwrapped.task
    names = [x for x in task.spec.fields if x in task.spec.randomizable_names]
    means = {x: np.ravel(task.keywords[x])[0] for x in names if x != "acceleration_limit"}
    assert len(means) == 12
    env = gym.make(LAB, **{k: gx.Uniform(0.8 * x, 1.2 * x) for k, x in means.items()})
    observation, info = env.reset(seed=3)
    fixed = gym.make(LAB, **info["parameters"])
    assert_identical(fixed.reset(seed=3)[0], observation)
    for _ in range(10):
        assert_identical(env.step(np.ones(1))[:4], fixed.step(np.ones(1))[:4])


def test_assignment_keeps_number_of_links():
    task = gym.make(LAB, pole_mass=[0.1, 0.2], centre_of_mass=0.1).unwrapped.task
    assert task.replace_keywords(pole_mass=0.3, centre_of_mass=None).pole_mass == (0.3, 0.3)


def test_each_sub_env_takes_its_own_reference():
    native, sync = make_native_and_sync(LAB, 3)
    assert_identical(native.reset(seed=0), sync.reset(seed=0))
    for envs in (native, sync):
        envs.set_attr("reference", [[(0, 0.1)], [(0.01, 0.2), (0.02, 0)], ()])
        envs.set_attr("pole_length", [0.2, 0.3, 0.4])
    assert_same_steps(native, sync, 6)


def test_observation_space_holds_failing_step():
    env = gym.make(LAB, step_seconds=1, reference=[(0, -0.4)], force_limit=100)
    env.reset(seed=0)
    observation, _, terminated, *_ = env.step(np.ones(1))
    assert terminated and observation in env.observation_space


@pytest.mark.parametrize("env_id", [LAB, LAB_SWING_UP])
def test_shipped_controller_succeeds_on_held_out_episodes(env_id):
    assert gx.verify(env_id, load_controller(env_id), seeds=range(1000, 1200)).success_rate == 1


def test_swing_up_recovers_from_fall_and_takes_wrapped_angles():
    controller, keywords = load_controller(LAB_SWING_UP), {"track_limit": 5, "seeds": [0]}
    episode = gx.collect_trajectories(LAB_SWING_UP, controller, impulses=[(800, 6)], **keywords)
    heights = np.cos(episode.states[0, 0, :, 2])
    assert heights[700:800].min() > 0.97 > 0 > heights[800:].min() and heights[-400:].min() > 0.97
    wrapped = episode.observations[0, 0, :600]
    wrapped[:, 1] %= 2 * np.pi
    actions = [controller(x)[0] for x in wrapped]
    np.testing.assert_allclose(actions, episode.actions[0, 0, :600], atol=1e-6)


def test_rig_round_trips_with_distributions(tmp_path):
    keywords = {"centre_of_mass": [gx.Uniform(0.1, 0.2), 0.1], "reference": [(1, 0.1)]}
    policy = gx.Linear(3).policy(np.zeros(3)).attach_env(LAB, pole_mass=[0.1, 0.2], **keywords)
    policy.save(tmp_path / "policy.json")
    assert gx.load(tmp_path / "policy.json").task == policy.task


@pytest.mark.parametrize("delay", [1, 3])
def test_observation_delay_repeats_earlier_measurement(delay):
    keywords = {"observation_noise": 0.01, "max_steps": 8, "seeds": [4]}
    immediate, delayed = (
        gx.collect_trajectories(LAB, lambda _: np.ones(1), observation_delay=x, **keywords)
        for x in (0, delay)
    )
    expected = immediate.observations[0, 0, np.maximum(np.arange(9) - delay, 0)]
    assert_identical(delayed.observations[0, 0], expected)


def test_observation_delay_is_drawn_and_assigned_as_in_single_envs():
    native, sync = make_native_and_sync(LAB, 5, observation_delay=gx.Uniform(0, 3))
    assert_identical(native.reset(seed=0), sync.reset(seed=0))
    assert_same_steps(native, sync, 6)
    for envs in (native, sync):
        envs.set_attr("observation_delay", [0, 1, 2, 3, 4])
    assert_same_steps(native, sync, 6)
