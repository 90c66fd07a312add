import gymnasium as gym
import numpy as np
import pytest
from helpers import ONE_POLE, TWO_POLES

import gx_cartpole as gx
from gx_cartpole import planning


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
    models = planning.fit(noisy), planning.fit(planning.Transitions(*noisy))
    corrected, regression = (np.abs(x.errors(exact)).mean() for x in models)
    assert corrected < regression / 3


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
        state = simulator.step_state(state, action)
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
