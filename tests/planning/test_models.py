import gymnasium as gym
import numpy as np
import pytest
from helpers import ONE_POLE, TWO_POLES

import gx_cartpole as gx
from gx_cartpole import planning
from gx_cartpole.planning.features import compute_terms


def record_transitions(seed=0, **keywords):
    env = gym.make(ONE_POLE, **keywords)
    return planning.record(env, planning.observation_scale(env), seed=seed)


def test_physics_features_reduce_prediction_error():
    training, held_out = (record_transitions(x, failure_angle=1.0) for x in (0, 1))
    physics, linear = (
        np.abs(planning.fit(training, x).errors(held_out)).mean()
        for x in (planning.physics_features, planning.linear_features)
    )
    assert physics < linear / 10


@pytest.mark.parametrize(
    "keywords",
    [
        {"action_delay": 2},
        {"action_delay": gx.Uniform(0, 3)},
        {"motor_time_constant": 0.05, "action_delay": 1},
        {"motor_time_constant": gx.Uniform(0.01, 0.1), "step_seconds": 0.01},
        {"impulses": [(0, 1), (4, -1)]},
    ],
    ids=str,
)
def test_fit_recovers_plain_plant(keywords):
    model = planning.fit(record_transitions(**keywords))
    held_out = record_transitions(1, step_seconds=keywords.get("step_seconds", 0.02))
    assert np.abs(model.errors(held_out)).max() < 0.005


@pytest.mark.parametrize(
    "keywords",
    [{"observation_noise": 0.02}, {"observation_resolution": [0.01, 0.1, 0.01, 0.1]}],
    ids=str,
)
def test_fit_corrects_for_sensor_errors(keywords):
    noisy, exact = record_transitions(**keywords), record_transitions(1)
    terms = compute_terms(planning.physics_features, noisy.states, noisy.forces)
    coefficients = np.linalg.lstsq(terms, noisy.next_states - noisy.states)[0]
    models = planning.fit(noisy), planning.Model(planning.physics_features, coefficients)
    corrected, regression = (np.abs(x.errors(exact)).mean() for x in models)
    assert corrected < regression / 3


def record_encoder_transitions(step_seconds):
    """Balance the pole, and take the velocities as backward differences of encoder readings."""
    env, rng = gym.make(ONE_POLE, step_seconds=step_seconds), np.random.default_rng(0)
    policy, observation = gx.design_lqg(env), env.reset(seed=0)[0]
    positions, actions, resolution = [], [], np.array([2.3e-5, 2 * np.pi / 4096])
    for excitation in rng.uniform(-0.2, 0.2, 2000):
        positions.append(np.round(np.array(env.unwrapped.state)[::2] / resolution) * resolution)
        actions.append(np.clip(policy(observation)[0] + excitation, -1, 1))
        observation = env.step(np.array(actions[-1:]))[0]
    velocities = np.diff(positions, axis=0, prepend=positions[:1]) / step_seconds
    states = np.stack([positions, velocities], axis=2).reshape(-1, 4)
    return planning.Transitions(states[:-1], np.array(actions[:-1]), states[1:])


def test_fit_of_encoder_log_has_unstable_pole_of_plant():
    model = planning.fit(record_encoder_transitions(0.02))
    jacobian = (model.predict(1e-6 * np.eye(4), 0.0) - model.predict(np.zeros(4), 0.0)) / 1e-6
    matrices = jacobian, gx.linearize_dynamics(ONE_POLE)[0]
    actual, expected = (np.log(abs(np.linalg.eigvals(a)).max()) for a in matrices)
    assert actual == pytest.approx(expected, rel=0.05)


def test_fit_rejects_model_that_does_not_explain_transitions():
    exact = record_transitions()
    for transitions in record_encoder_transitions(0.005), exact._replace(forces=exact.forces[::-1]):
        with pytest.raises(ValueError, match="does not explain the transitions"):
            planning.fit(transitions)


def test_fit_keeps_regression_under_force_noise():
    model = planning.fit(record_transitions(force_noise=2.0), planning.linear_features)
    actual, expected = np.eye(4) + model.coefficients[:4].T, gx.linearize_dynamics(ONE_POLE)[0]
    assert actual[3, 2] == pytest.approx(expected[3, 2], rel=0.2)


def test_position_is_fitted_only_for_unknown_plant():
    rng = np.random.default_rng(0)
    states, forces, expected = (
        rng.normal(size=(50, 4)),
        rng.normal(size=50),
        rng.normal(size=(5, 4)),
    )
    next_states = states + np.column_stack([states, forces]) @ expected
    model = planning.fit(
        planning.Transitions(states, forces, next_states), planning.linear_features
    )
    np.testing.assert_allclose(model.coefficients, expected)
    assert not planning.fit(record_transitions()).coefficients[0].any()


@pytest.mark.parametrize(
    ("env_id", "keywords"),
    [(TWO_POLES, {}), (ONE_POLE, {"motor_time_constant": 0.03, "step_seconds": 0.01})],
)
def test_true_model_has_bits_of_env(env_id, keywords):
    env = gym.make(env_id, **keywords).unwrapped
    env.reset(seed=0)
    simulator = planning.TrueModel(env, observation_noise=0.1, force_noise=1)._create_simulator()
    state = np.append(env.state, 0.0)
    for action in (0.3, -0.001, -0.4, 0.2):
        env.step(np.array([action]))
        state = simulator.step_states(state, np.array(action))
        assert state[:-1].tolist() == list(env.state)


def test_recorded_forces_are_those_that_env_applies():
    env = gym.make(ONE_POLE, motor_time_constant=0.03, action_delay=1, force_floor=0)
    forces, step = [], env.step
    env.step = lambda action: (step(action), forces.append(env.unwrapped.snapshot[-1]))[0]
    transitions = planning.record(env, np.ones(4), episodes=2)
    np.testing.assert_allclose(10 * transitions.forces, forces, atol=1e-13)


def test_record_rejects_impulse_in_every_step():
    env = gym.make(ONE_POLE, impulses=[(0, 1)])
    with pytest.raises(ValueError, match="impulses"):
        planning.record(env, np.ones(4), steps=1)


def test_model_validates_coefficient_shape():
    with pytest.raises(ValueError, match=r"shape \(10, 4\)"):
        planning.Model(planning.physics_features, np.zeros((5, 4)))
