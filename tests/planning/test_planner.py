import copy
import pickle
import random
from dataclasses import dataclass

import gymnasium as gym
import numpy as np
import pytest
from helpers import (
    DISCRETE,
    JOINTED,
    LAB,
    ONE_POLE,
    ONE_POLE_NO_VELOCITY,
    SWING_UP,
    THREE_POLES,
    TWO_POLES,
    TWO_POLES_NO_VELOCITY,
    OpaqueEnv,
)

import gx_cartpole as gx
from gx_cartpole import planning
from gx_cartpole.tasks import registry

WIDE_ANGLE_LIMIT = {"failure_angle": np.radians(60)}
PLANTS = [{}, {"cart_mass": 1.6, "pole_mass": 0.3, "half_length": 0.8}]


def fit_model(features=planning.physics_features, **plant):
    env = gym.make(ONE_POLE, **WIDE_ANGLE_LIMIT, **plant)
    scale = planning.observation_scale(env)
    return env, scale, planning.fit(planning.record(OpaqueEnv(env), scale), features)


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
    planner = planning.Planner(model, scale, samples=101, horizon=20, feedback=False)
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


def create_planner(env, is_true=False, seed=0, **settings):
    scale = planning.observation_scale(env)
    transitions = planning.record(env, scale, seed=seed)
    model = planning.TrueModel(env) if is_true else planning.fit(transitions)
    return planning.Planner(model, scale, seed=seed, **settings)


def run_planner(env, planner, steps=300, seeds=(0,), **keywords):
    """Return the states and the actions, by episode and step, of episodes that must not fail."""
    episodes = gx.collect_trajectories(env, planner, max_steps=steps, seeds=seeds, **keywords)
    assert not episodes.terminated.any()
    return episodes.states[0], episodes.actions[0]


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(
    ("env_id", "keywords"),
    [(TWO_POLES, {}), (ONE_POLE, {"observation_noise": 0.01, "action_delay": 1})],
)
def test_learned_model_balances(env_id, keywords, seed):
    env = gym.make(env_id, **keywords)
    run_planner(env, create_planner(env, seed=seed), 1000, [seed])


@pytest.mark.parametrize("env_id", [TWO_POLES, THREE_POLES, JOINTED])
def test_true_model_balances(env_id):
    env = gym.make(env_id)
    start = np.zeros(len(env.unwrapped.start))
    start[2] = 0.01
    states, _ = run_planner(env, create_planner(env, is_true=True), 200, start=start)
    assert np.abs(states[0, -1, 2::2]).max() < 0.01


@pytest.mark.parametrize("is_true", [False, True])
@pytest.mark.parametrize(
    "keywords",
    [
        {"action_delay": 3, "observation_scale": 1.5},
        {"action_delay": gx.Uniform(0, 4)},
        {"observation_delay": gx.Uniform(2, 4), "action_delay": 1, "impulses": [(3, 0.2)]},
        {"motor_time_constant": 0.08},
        {"motor_time_constant": gx.Uniform(0.02, 0.04), "cart_mass": gx.Uniform(0.9, 1.1)},
        {"step_seconds": 0.05},
        {"impulses": [(3, 0.5), (50, -0.5)]},
        {"observation_resolution": [1e-3, 0, 1e-3, 0], "motor_time_constant": 0.03},
    ],
    ids=str,
)
def test_planner_settles_on_each_plant(keywords, is_true):
    env = gym.make(ONE_POLE, **keywords)
    _, actions = run_planner(env, create_planner(env, is_true), 200, range(3))
    # A planner with a wrong delay can still balance, but with actions that stay near the limit.
    assert np.abs(actions[:, -50:]).mean() < 0.03


@pytest.mark.parametrize("seconds", [0.002, 0.04])
def test_defaults_balance_noisy_plant_at_any_period(seconds):
    keywords = {"motor_time_constant": 0.03, "action_delay": 1, "observation_noise": 0.01}
    env = gym.make(ONE_POLE, **keywords, step_seconds=seconds)
    planner = create_planner(env)
    assert planner.expected_step_seconds == seconds
    assert planner.horizon * seconds == pytest.approx(0.4)
    states, _ = run_planner(env, planner, round(2 / seconds))
    assert np.abs(states[0, -1, ::2]).max() < 0.05


def test_planner_of_unknown_plant_has_no_period():
    _, scale, model = fit_model()
    assert planning.Planner(model, scale).expected_step_seconds is None


@pytest.mark.parametrize("is_true", [False, True])
@pytest.mark.parametrize("angle", [1, np.pi])
@pytest.mark.parametrize("track_limit", [0.8, 2.4])
def test_planner_stays_on_track_far_from_upright(track_limit, angle, is_true):
    env = gym.make(ONE_POLE, failure_angle=1000, start=[0, 0, angle, 0], track_limit=track_limit)
    states, _ = run_planner(env, create_planner(env, is_true), 750)
    if is_true:
        assert np.abs(states[0, -1]).max() < 0.05


def test_diverged_model_is_named():
    model = planning.Model(planning.linear_features, 1e200 * np.eye(5, 4))
    planner = planning.Planner(model, np.ones(4), feedback=False, action_delay=3)
    with np.errstate(all="ignore"), pytest.raises(ValueError, match="prediction diverged"):
        planner(np.ones(4))


def test_state_estimate_reduces_effort_under_noise():
    env = gym.make(ONE_POLE, observation_noise=0.02)
    planners = (create_planner(x, is_true=True) for x in (env, gym.make(ONE_POLE)))
    filtered, unfiltered = (run_planner(env, x)[1][:, 100:].std() for x in planners)
    assert filtered < 0.7 * unfiltered


def test_action_delay_overrides_model():
    env, scale, model = fit_model()
    planner = planning.Planner(model, scale, action_delay=4)
    assert np.abs(run_planner(env, planner, action_delay=4)[1][:, -50:]).mean() < 0.03


def test_first_action_matches_finite_horizon_lqr():
    keywords = {"track_friction": 0, "force_floor": 0}
    (a, b), weights = gx.linearize_dynamics(ONE_POLE), np.diag([2, 0.5, 5, 0.2])
    b, cost_to_go = 10 * b, np.zeros((4, 4))
    for _ in range(2000):
        total = weights + cost_to_go
        gain = b.T @ total @ a / (0.1 + b.T @ total @ b)
        cost_to_go = a.T @ total @ (a - b @ gain)
    model, state = planning.TrueModel(ONE_POLE, **keywords), np.array([0.01, -0.02, 0.004, 0.01])
    planner = planning.Planner(model, np.ones(4), state_costs=np.diag(weights), effort=0.1)
    np.testing.assert_allclose(planner(state), -gain @ state, rtol=1e-3)


def compute_target_cost(state, action):
    return (state.x - 1) ** 2 + 10 * state.theta**2


def compute_distance_cost(state, action):
    return abs(state.x - 1) + 0.3 * state.x_dot**2 + 10 * state.theta**2 + 0.01 * action**2


@pytest.mark.parametrize("cost_function", [compute_target_cost, compute_distance_cost])
def test_cost_function_moves_cart_to_target(cost_function):
    env, scale, model = fit_model()
    states, _ = run_planner(env, planning.Planner(model, scale, cost_function=cost_function))
    assert states[0, -1, 0] == pytest.approx(1, abs=0.02)


def test_sampling_improves_on_regulator_for_non_quadratic_cost():
    def compute_cost(state, action):
        excess_speed = gx.math.maximum(abs(state.x_dot) - 0.4, 0)
        return compute_target_cost(state, action) + 100 * excess_speed**2

    env, scale, model = fit_model()
    settings = {"cost_function": compute_cost, "horizon": 35, "samples": 256, "iterations": 4}
    planners = (planning.Planner(model, scale, spread=x, **settings) for x in (0.4, 1e-12))
    planned, regulated = (run_planner(env, x, 150)[0][0, 30:, 1].max() for x in planners)
    assert planned < 0.5 < 0.7 < regulated


def test_terminal_cost_selects_action():
    _, scale, model = fit_model(planning.linear_features)
    planner = planning.Planner(
        model,
        scale,
        cost_function=lambda state, action: 0,
        terminal_cost=lambda state: (state.x_dot - 0.1) ** 2,
        feedback=False,
        horizon=1,
        samples=256,
        iterations=6,
    )
    assert model.predict(np.zeros(4), planner(np.zeros(4))[0])[1] == pytest.approx(0.1, abs=1e-4)


def test_track_limit_bounds_excursion():
    env, scale, model = fit_model()
    settings = {"state_costs": [0.1, 0.1, 10, 0.1], "effort": 1}
    planners = (planning.Planner(model, scale, track_limit=x, **settings) for x in (None, 0.3))
    free, limited = (run_planner(env, x, start=[0, 0, 0.2, 0])[0][..., 0].max() for x in planners)
    assert limited < 0.305 < 0.35 < free


def test_track_limit_overrides_target_beyond_it():
    env, scale, model = fit_model()
    planner = planning.Planner(model, scale, cost_function=compute_target_cost, track_limit=0.5)
    positions = run_planner(env, planner)[0][0, :, 0]
    assert 0.4 < positions[-1] <= positions.max() < 0.505


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_copy_continues_episode(duplicate):
    planner = create_planner(gym.make(ONE_POLE, observation_noise=0.01, action_delay=2))
    first, *observations = np.random.default_rng(0).uniform(-0.1, 0.1, (5, 4))
    planner(first)
    other = duplicate(planner)
    assert [other(x) for x in observations] == [planner(x) for x in observations]


def test_model_without_stabilizing_feedback_warns():
    model = planning.Model(planning.linear_features, 0.1 * np.eye(5, 4))
    with pytest.warns(UserWarning, match="feedback=False"):
        planner = planning.Planner(model, np.ones(4))
    assert abs(planner(np.zeros(4))) <= 1


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"cost_function": lambda s, a: max(s.x, 0)}, r"cost_function <lambda> at `.*max\(s.x"),
        ({"cost_function": lambda s, a: s.angle}, "x, x_dot, theta, theta_dot"),
        ({"cost_function": lambda s, a: s.x * random.random()}, "draw from np.random or random"),
        ({"cost_function": lambda s, a: gx.math.log(s.theta)}, "cost_function must be finite"),
        ({"cost_function": compute_target_cost, "effort": 1}, "replaces state_costs and effort"),
        ({"cost_function": 0}, "cost_function must be a function"),
        ({"terminal_cost": compute_target_cost}, "cannot compile the terminal_cost"),
        ({"track_limit": 0}, "track_limit must be above zero"),
        ({"feedback": "no"}, "feedback must be True or False"),
        ({"samples": 8, "elites": 9}, "elites must be from 1 to the limit of 8"),
    ],
)
def test_planner_rejects_invalid_setting(settings, message):
    with pytest.raises(ValueError, match=message):
        planning.Planner(planning.TrueModel(ONE_POLE), np.ones(4), **settings)


@pytest.mark.parametrize("env_id", [ONE_POLE_NO_VELOCITY, DISCRETE])
def test_record_rejects_env_without_learnable_step(env_id):
    with pytest.raises(ValueError, match=f"whole state.*{env_id}.*TrueModel"):
        planning.record(gym.make(env_id), planning.observation_scale(env_id))


@pytest.mark.parametrize(
    ("env_id", "keywords"),
    [
        (ONE_POLE_NO_VELOCITY, {"observation_noise": 0.01}),
        (TWO_POLES_NO_VELOCITY, {}),
        (DISCRETE, {}),
        (SWING_UP, {}),
    ],
)
def test_true_model_takes_any_sensors_and_actions(env_id, keywords):
    planner = planning.Planner(planning.TrueModel(env_id, **keywords))
    states, _ = run_planner(env_id, planner, seeds=[1], **keywords)
    assert np.abs(states[0, -50:, ::2]).max() < 0.1


def test_planner_follows_reference_of_rig_through_delays(tmp_path):
    keywords = {"reference": [(0, -0.1), (2.5, 0.2)], "observation_delay": 2, "action_delay": 1}
    planning.Planner(planning.TrueModel(LAB, **keywords)).save(tmp_path / "planner.json")
    states, _ = run_planner(LAB, planning.load(tmp_path / "planner.json"), 1000, **keywords)
    np.testing.assert_allclose(states[0, [400, 1000], 0], [-0.1, 0.2], atol=0.02)


@dataclass(frozen=True)
class Lift(gx.Task):
    """A mass under gravity, so zero is no equilibrium. Its motor weakens with an unnamed entry."""

    state_names = ("height", "speed")
    max_steps = 300
    gravity: float = 0.3

    def sample_initial_state(self, key):
        return [gx.math.uniform(key, 1), 0.0, 1.0]

    def get_observation(self, state):
        return [gx.math.exp(state[0])]

    def step_state(self, state, action):
        height, speed, charge = state
        speed += 0.2 * (charge * action - self.gravity)
        return [height + 0.02 * speed, speed, 0.9999 * charge], 0.0, False

    def is_success(self, state, episode_return, terminated):
        return abs(state[0]) < 0.01


@pytest.fixture
def lift_id():
    gx.register_task("Lift-v0", Lift)
    yield "Lift-v0"
    del registry._TASKS["Lift-v0"], gym.registry["Lift-v0"]


def test_planner_takes_task_of_user(lift_id):
    model = planning.TrueModel(lift_id)
    assert gx.verify(lift_id, planning.Planner(model), seeds=range(3)).success_rate == 1
    # With so little spread, the regulator alone must hold the mass against gravity.
    planner = planning.Planner(model, cost_function=lambda s, a: (s.height - 3) ** 2, spread=1e-12)
    assert run_planner(lift_id, planner)[0][0, -1, 0] == pytest.approx(3, abs=0.02)
