import gymnasium as gym
import numpy as np
import pytest
from helpers import (
    DISCRETE,
    GOMEZ,
    JOINTED,
    LAB,
    ONE_POLE,
    THREE_POLES,
    TWO_POLES,
    assert_identical,
)
lazy import control
lazy from onnx.reference import ReferenceEvaluator

import gx_cartpole as gx

LABORATORY = {"observation_noise": 0.01, "motor_time_constant": 0.03, "action_delay": 1}
RIG_WEIGHTS = {"state_weights": [100, 1, 100, 1], "force_weight": 0.1}


@pytest.mark.parametrize("env_id", [*GOMEZ, DISCRETE, THREE_POLES, JOINTED, LAB])
def test_default_design_passes_verify(env_id):
    assert gx.verify(env_id, gx.design_lqg(env_id))


def test_default_design_passes_with_noise_lag_and_delay():
    controller = gx.design_lqg(ONE_POLE, **LABORATORY)
    assert gx.verify(controller.task, controller).success_rate == 1


@pytest.mark.parametrize("env_id", GOMEZ[1:3])
def test_gains_match_python_control(env_id):
    a, b = gx.linearize_dynamics(env_id)
    size, scale = len(a), np.array(gym.make(env_id).unwrapped.observation_scale)
    weights, rig = np.arange(1.0, size + 1), LABORATORY | {"action_delay": 2, "force_noise": 0.3}
    controller = gx.design_lqg(
        env_id,
        state_weights=weights,
        force_weight=0.1,
        process_noise=0.4,
        observation_resolution=0.01,
        **rig,
    )
    # The states are the plant's, the motor's force, and the commands of one and two steps ago.
    # python-control integrates the lag, and with it the force over the step.
    lag = control.c2d(control.ss([[-1 / 0.03, 0], [1, 0]], [[1 / 0.03], [0]], np.eye(2), 0), 0.02)
    final, mean = (np.array([lag.A[i, 0], 0, lag.B[i, 0]]) / [1, 0.02][i] for i in range(2))
    motor = np.array([final, [0, 0, 0], [0, 1, 0]])
    augmented = np.block([[a, b * mean], [np.zeros((3, size)), motor]])
    cost = np.diag([*weights, 0, 0, 0])
    (gain,), _, _ = control.dlqr(augmented, np.eye(size + 3)[:, [size + 1]], cost, 0.1)
    # The controller's forces are in units of 10 N.
    np.testing.assert_allclose(
        controller.regulator_gain, [*gain[:size] / 10, *gain[size:]], rtol=1e-6
    )

    c = np.eye(size)[:: size // len(scale)] / scale[:, None]
    process = 0.5**2 * b @ b.T + 1e-12 * np.eye(size)
    noise = np.diag(0.01**2 + (0.01 / scale) ** 2 / 12)
    # python-control gives the gain of the predictor, which is A times that of the filter.
    expected = control.dlqe(a, np.eye(size), c, (process + process.T) / 2, noise)[0]
    np.testing.assert_allclose(a @ controller.filter_gain, expected, rtol=1e-5, atol=1e-9)


def test_design_follows_scale_step_and_random_delay():
    keywords = {"step_seconds": 0.05, "action_delay": gx.Uniform(1, 3), "force_limit": 30}
    controller = gx.design_lqg(ONE_POLE, observation_scale=[9, 1, 0.1, 3], **keywords)
    assert (
        gx.evaluate(ONE_POLE, controller, max_steps=2000, **keywords | {"action_delay": 2}) == 2000
    )
    assert (
        gx.evaluate(
            ONE_POLE, gx.design_lqg(ONE_POLE), max_steps=2000, **keywords | {"action_delay": 2}
        )
        < 100
    )


def test_saved_controller_acts_alike(tmp_path):
    controller = gx.design_lqg(TWO_POLES, **LABORATORY)
    controller.save(tmp_path / "lqg.json")
    loaded = gx.load(tmp_path / "lqg.json")
    assert loaded == controller and loaded.task == controller.task
    expected = gx.collect_trajectories(loaded.task, lambda x: controller(x), max_steps=30)
    assert_identical(
        gx.collect_trajectories(loaded.task, loaded, max_steps=30).actions, expected.actions
    )


@pytest.mark.needs("onnx")
def test_exported_controller_gives_same_forces(tmp_path):
    controller = gx.design_lqg(ONE_POLE, force_floor=0, observation_noise=0.01)
    controller.export_onnx(tmp_path / "lqg.onnx", "float64")
    model, state = (
        ReferenceEvaluator(str(tmp_path / "lqg.onnx")),
        np.zeros((1, controller.memory_size)),
    )
    episode = gx.collect_trajectories(controller.task, controller, max_steps=10)
    for observation, force in zip(episode.observations[0, 0], episode.forces[0, 0], strict=False):
        action, state = model.run(
            ["action", "next_state"], {"observation": observation[None], "state": state}
        )
        assert 10 * action.item() == pytest.approx(force)


@pytest.mark.parametrize("scale", [1e-3, 1, 1e3])
def test_weights_of_one_output_match_python_control(scale):
    output = scale * np.array([100, 30, 300, 70])
    weights, (a, b) = np.outer(output, output), gx.linearize_dynamics(ONE_POLE)
    (expected,), _, _ = control.dlqr(a, b, weights, 1)
    controller = gx.design_lqg(ONE_POLE, state_weights=weights)
    np.testing.assert_allclose(controller.regulator_gain[:4], expected / 10, rtol=1e-5)


@pytest.mark.parametrize("keywords", [{}, LABORATORY, {"step_seconds": 0.002}], ids=str)
def test_weights_need_only_cart_position(keywords):
    for weights in ([0, 0, 10, 0], [0, 1, 10, 1], 0):
        with pytest.raises(ValueError, match=r"state_weights .* give x a weight"):
            gx.design_lqg(ONE_POLE, state_weights=weights, **keywords)
    controller = gx.design_lqg(ONE_POLE, state_weights=[1, 0, 0, 0], **keywords)
    assert gx.evaluate(controller.task, controller, max_steps=5000) == 5000


@pytest.mark.parametrize("integral_weight", [0, 1])
def test_integral_weight_removes_steady_error(integral_weight):
    env = gym.make(GOMEZ[1], force_floor=0, track_friction=0, motor_time_constant=0.03)
    controller = gx.design_lqg(env, integral_weight=integral_weight, observation_noise=0.001)
    observation, _ = env.reset()
    for _ in range(1500):
        # The angle's sensor and the motor each have an offset.
        observation = env.step(controller(observation + np.array([0, 0.02])) + 0.01)[0]
    position = abs(env.unwrapped.state[0])
    assert position < 1e-6 if integral_weight else 0.01 < position < 1


def record_positions(controller, **keywords):
    """The cart's position by episode and step, in 20 s that must not fail."""
    episodes = gx.collect_trajectories(
        controller.task, controller, seeds=range(4), episode_seconds=20, **keywords
    )
    assert not episodes.terminated.any()
    return episodes.states[0, :, :, 0]


@pytest.mark.parametrize("integral_weight", [0, 100])
@pytest.mark.parametrize(
    "keywords",
    [
        {},
        {"actuator": "acceleration"},
        {"observation_delay": 3, "action_delay": 1, "motor_time_constant": 0.01},
    ],
    ids=str,
)
def test_rig_follows_steps_of_any_size(keywords, integral_weight):
    controller = gx.design_lqg(LAB, integral_weight=integral_weight, **RIG_WEIGHTS, **keywords)
    for target in np.geomspace(2e-5, 0.3, 8):
        positions = record_positions(controller, reference=[(0, -target), (10, target)])
        np.testing.assert_allclose(positions[:, 1000:2000].mean(1), -target, atol=0.015)
        np.testing.assert_allclose(positions[:, 3000:].mean(1), target, atol=0.015)
        assert positions[:, 2000:].max() < target + 0.06


def test_design_does_not_depend_on_reference():
    with_reference = gx.design_lqg(LAB, reference=[(0, 0.2)])
    assert_identical(with_reference.weights, gx.design_lqg(LAB).weights)
    assert record_positions(with_reference)[:, 2000:].mean() == pytest.approx(0.2, abs=0.06)


def test_initial_velocity_is_not_taken_for_steps_of_reference():
    controller = gx.design_lqg(LAB, actuator="acceleration", **RIG_WEIGHTS)
    assert np.abs(record_positions(controller, start=[0, 0.25, 0, 0])[:, -1]).max() < 0.005


def test_integral_weight_removes_offset_of_dry_friction():
    controllers = (gx.design_lqg(LAB, integral_weight=weight) for weight in (0, 1e4))
    plain, integrating = (record_positions(x)[:, 2000:] for x in controllers)
    # Without it, the cart sticks where the feedback on x equals the friction: 0.5 N / (5.9 N/m).
    assert np.abs(plain).max() == pytest.approx(0.085, abs=0.005)
    assert np.abs(integrating).max() < 0.015 and np.abs(integrating.mean(1)).max() < 0.001


def test_observation_delay_is_compensated():
    keywords = {"observation_delay": 12, "max_steps": 1000}
    controller = gx.design_lqg(ONE_POLE, observation_delay=12)
    assert gx.evaluate(ONE_POLE, controller, **keywords) == 1000
    assert gx.evaluate(ONE_POLE, gx.design_lqg(ONE_POLE), **keywords) < 200


def test_integral_gain_matches_python_control(tmp_path):
    a, b = gx.linearize_dynamics(ONE_POLE)
    weights, controller = np.diag([1, 1, 1, 1, 3]), gx.design_lqg(ONE_POLE, integral_weight=3)
    (gain,), _, _ = control.dlqr(a, b, weights, 1, integral_action=0.02 * np.eye(4)[:1])
    np.testing.assert_allclose(controller.regulator_gain[:4], gain[:4] / 10, rtol=1e-6)
    expected = [gain[4] / 10 * 0.02 * 2.4, 0, 0, 0]
    np.testing.assert_allclose(controller.integral_gain, expected, rtol=1e-6, atol=1e-12)
    controller.save(tmp_path / "lqg.json")
    assert gx.verify(ONE_POLE, gx.load(tmp_path / "lqg.json"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"half_length": [0.5, 0.5], "hinge_friction": 0}, "cannot stabilize"),
        ({"force_limit": 0, "force_floor": 0}, "cannot stabilize"),
        ({"state_weights": [1, 2]}, r"state_weights must have shape \(6,\)"),
        ({"state_weights": -np.eye(6)}, "positive semidefinite"),
        ({"state_weights": [0, 0, 10, 0, 1, 0]}, "give x a weight"),
        ({"integral_weight": -1}, "integral_weight must be from 0"),
        ({"force_weight": 0}, "force_weight must be above zero"),
    ],
)
def test_impossible_design_is_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        gx.design_lqg(TWO_POLES, **arguments)
