import gymnasium as gym
import numpy as np
import pytest
from helpers import ONE_POLE, OpaqueEnv

import gx_cartpole as gx
from gx_cartpole import planning

WIDE_ANGLE_LIMIT = {"failure_angle": np.radians(60)}
PLANTS = [{}, {"cart_mass": 1.6, "pole_mass": 0.3, "half_length": 0.8}]


def fit_model(features=planning.physics_features, **plant):
    env = gym.make(ONE_POLE, **WIDE_ANGLE_LIMIT, **plant)
    scale = planning.observation_scale(env)
    return env, scale, planning.fit(planning.record(OpaqueEnv(env), scale), features)


def test_physics_features_reduce_prediction_error():
    env, scale, physics = fit_model()
    held_out, linear = planning.record(env, scale, seed=1), fit_model(planning.linear_features)[2]
    assert np.abs(physics.errors(held_out)).mean() < np.abs(linear.errors(held_out)).mean() / 10


@pytest.mark.parametrize("plant", PLANTS)
@pytest.mark.parametrize("degrees", [-16, 12])
def test_planner_stabilizes_pole(plant, degrees):
    env, scale, model = fit_model(**plant)
    planner, angles = planning.Planner(model, scale), []
    observation, _ = env.reset(options={"state": [0, 0, np.radians(degrees), 0]})
    for _ in range(250):
        observation, _, failed, _, _ = env.step(planner(observation))
        assert not failed
        angles.append(env.unwrapped.state[2])
    assert np.degrees(np.abs(angles[74:])).max() < 5


def compute_custom_features(state, force):
    _, speed, angle, angular_velocity = state
    bounded = np.minimum(np.maximum(angular_velocity, -1), np.float64(2))
    nonlinear_terms = [
        np.tanh(speed),
        np.sign(speed),
        np.sqrt(1 + np.square(angle)),
        abs(force) / 2,
    ]
    return [
        *planning.physics_features(state, force),
        1.0,
        np.float64(2) * -(bounded**3),
        *nonlinear_terms,
    ]


@pytest.mark.parametrize("features", [planning.physics_features, compute_custom_features])
def test_planner_matches_numpy_reference(features):
    _, scale, model = fit_model(features)
    planner = planning.Planner(model, scale, samples=101, horizon=20)
    start = np.array([0, 0, 0.2, 0])
    noise, mean, deviation = planner.sample_noise(), np.zeros(20), planner.spread
    for draws in noise:
        forces = np.clip(mean + deviation * draws.T, -1, 1)
        states, costs = np.tile(start, (101, 1)), 0
        for force in forces.T:
            states = model.predict(states, force)
            costs += np.column_stack([states, force]) ** 2 @ planner.costs
        elites = forces[np.argsort(costs)[: planner.elites]]
        mean, deviation = elites.mean(0), elites.std(0)
    np.testing.assert_allclose(planner.plan(start, np.zeros(20), noise), mean, atol=1e-9)


def test_planner_replay_is_deterministic(tmp_path):
    env, scale, model = fit_model()
    planner = planning.Planner(model, scale)
    for name in ("a.gif", "b.gif"):
        gx.replay(env, planner, tmp_path / name, steps=20)
    assert (tmp_path / "a.gif").read_bytes() == (tmp_path / "b.gif").read_bytes()


def test_planner_rejects_unsupported_ufunc():
    _, scale, model = fit_model(lambda state, force: [*state, np.arctan(force)])
    with pytest.raises(ValueError, match=r"cannot use np\.arctan"):
        planning.Planner(model, scale)(np.zeros(4))


def test_model_validates_coefficient_shape():
    with pytest.raises(ValueError, match=r"shape \(10, 4\)"):
        planning.Model(planning.physics_features, np.zeros((5, 4)))


@pytest.mark.parametrize("delay", [1, 3])
def test_planner_balances_under_delay(delay):
    env = gym.make(ONE_POLE, action_delay=delay, observation_scale=1.5)
    scale = planning.observation_scale(env)
    model = planning.fit(planning.record(env, scale, seed=1))
    assert (
        np.abs(
            model.errors(planning.record(gym.make(ONE_POLE, observation_scale=1.5), scale))
        ).max()
        < 0.01
    )
    planner = planning.Planner(model, scale)
    episode = gx.collect_trajectories(ONE_POLE, planner, max_steps=300, action_delay=delay)
    assert not episode.terminated.item()
