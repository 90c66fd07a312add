"""The keywords of a real rig, against their definitions and between the interfaces."""

import json

import gymnasium as gym
import numpy as np
import oracles
import pytest
from helpers import (
    ONE_POLE,
    RIG,
    SWING_UP,
    assert_identical,
    assert_same_steps,
    load_controller,
    make_native_and_sync,
    run_episode,
    sample_weights,
)
from scipy import stats
from scipy.integrate import solve_ivp
from scipy.linalg import logm
from scipy.optimize import brentq
lazy import control

import gx_cartpole as gx
from gx_cartpole.cli.main import main

SMOOTH = {"track_friction": 0, "force_floor": 0}


@pytest.mark.parametrize(("seconds", "substep_count"), [(0.004, 1), (0.03, 3), (0.07, 7)])
def test_lag_and_impulses_match_continuous_solution(seconds, substep_count):
    keywords = {"motor_time_constant": 0.03, "impulses": [(2, 0.01), (0, -0.02), (2, 0.02)]}
    env = gym.make(ONE_POLE, **SMOOTH, **keywords, step_seconds=seconds, failure_angle=9)
    env.reset()
    state, motor_force, plant = env.unwrapped.state, 0, oracles.ONE_POLE | SMOOTH
    for action, impulse in zip([0.3, -0.2, 0.1, 0], [-0.02, 0, 0.03, 0], strict=True):
        force, motor_force = oracles.step_motor(motor_force, 10 * action, 0.03, seconds)
        state = solve_ivp(
            lambda _, y, total: oracles.compute_derivatives(y, total, plant)[0],
            (0, seconds),
            state,
            args=[force + impulse / seconds],
            rtol=1e-11,
            atol=1e-12,
        ).y[:, -1]
        env.step(np.array([action]))
        np.testing.assert_allclose(env.unwrapped.state, state, atol=1e-7)
        assert env.unwrapped.snapshot[-1] == pytest.approx(force, rel=1e-12)
    assert env.unwrapped.task.substep_count == substep_count


def record_step_response(step_count, **keywords):
    """The applied forces for a constant command of 10 N, on a plant too heavy to move."""
    env = gym.make(ONE_POLE, cart_mass=1e6, gravity=0, **keywords).unwrapped
    env.reset()
    return np.array([(env.step(np.ones(1)), env.snapshot[-1])[1] for _ in range(step_count)])


@pytest.mark.parametrize("seconds", [0.002, 0.02])
@pytest.mark.parametrize("time_constant", [1e-9, 0.003, 0.01, 0.03])
def test_lag_delays_force_by_its_time_constant(time_constant, seconds):
    forces = record_step_response(500, motor_time_constant=time_constant, step_seconds=seconds)
    assert seconds * (1 - forces / 10).sum() == pytest.approx(time_constant, rel=1e-7)


@pytest.mark.parametrize("time_constant", [1e3, 1e12, 1e30])
def test_long_lag_applies_almost_no_force(time_constant):
    forces = record_step_response(3, motor_time_constant=time_constant)
    expected = 10 * 0.02 * np.array([0.5, 1.5, 2.5]) / time_constant
    np.testing.assert_allclose(forces, expected, rtol=1e-4, atol=1e-14)


@pytest.mark.filterwarnings("ignore::DeprecationWarning:control")
def test_loop_fails_verify_where_continuous_theory_is_unstable():
    # The half step of the zero-order hold counts as a delay, by a Padé approximation.
    gains, (a, b) = np.array([1, 2, 100, 14]), gx.linearize_dynamics(ONE_POLE)
    plant = logm(np.block([[a, b], [np.zeros(4), 1]]))[:-1] / 0.02
    loop = control.ss(plant[:, :-1], plant[:, -1:], -gains, 0) * control.tf(*control.pade(0.01, 3))

    def compute_growth_rate(time_constant):
        return control.feedback(loop * control.tf(1, [time_constant, 1])).poles().real.max()

    critical = brentq(compute_growth_rate, 0.01, 0.5)
    policy = gx.Linear(4).policy(gains / 10).attach_env(ONE_POLE, observation_scale=1)
    keywords = SMOOTH | {"start": [0, 0, 0.001, 0], "failure_angle": 0.01}
    assert gx.verify(ONE_POLE, policy, motor_time_constant=critical - 0.003, **keywords)
    assert not gx.verify(ONE_POLE, policy, motor_time_constant=critical + 0.003, **keywords)


def test_resolution_rounds_physical_values_after_noise():
    steps, scale = np.array([0.01, 0, 0.002, 0.5]), gym.make(ONE_POLE).unwrapped.observation_scale
    policy, arguments = gx.Linear(4).policy([0] * 4), {"observation_noise": 0.1, "max_steps": 20}
    exact, rounded = (
        gx.collect_trajectories(ONE_POLE, policy, **arguments, observation_resolution=x)
        .observations[0, 0]
        for x in (0, steps)
    )  # fmt: skip
    assert_identical(rounded[:, 1], exact[:, 1])
    expected = np.round((exact * scale)[:, steps > 0] / steps[steps > 0]) * steps[steps > 0]
    np.testing.assert_allclose((rounded * scale)[:, steps > 0], expected, atol=1e-15)


def test_random_delay_is_uniform_and_equals_reported_delay():
    envs = gym.make_vec(ONE_POLE, 3000, action_delay=gx.Uniform(1, 5))
    delays = envs.reset(seed=0)[1]["parameters"]["action_delay"]
    values, counts = np.unique(delays, return_counts=True)
    assert values.tolist() == [1, 2, 3, 4, 5] and stats.chisquare(counts).pvalue > 0.001
    for _ in range(6):
        envs.step(np.full((3000, 1), 0.5))
    # Each step with a force of 5 N adds about 0.097 m/s.
    assert_identical(np.round(6 - envs.state[:, 1] / 0.097).astype(int), delays)


def test_lag_assigned_in_episode_starts_from_last_force():
    env = gym.make(ONE_POLE).unwrapped
    env.reset(), env.step(np.array([0.5]))
    env.motor_time_constant = 0.02
    env.step(np.array([0.1]))
    assert env.snapshot[-1] == pytest.approx(oracles.step_motor(5, 1, 0.02, 0.02)[0])


def test_assignment_in_episode_keeps_motor_force():
    assigned, given = (gym.make(ONE_POLE, motor_time_constant=0.03) for _ in range(2))
    assigned.reset(), given.reset()
    for _ in range(3):
        assigned.unwrapped.track_limit = 2.4
        assert_identical(assigned.step(np.ones(1)), given.step(np.ones(1)))


def test_impulse_assigned_in_episode_counts_from_its_start():
    assigned, given = gym.make(ONE_POLE), gym.make(ONE_POLE, impulses=[(3, 0.1)])
    assigned.reset(), given.reset()
    for step in range(6):
        if step == 2:
            assigned.unwrapped.impulses = [(3, 0.1)]
        assert_identical(assigned.step(np.zeros(1)), given.step(np.zeros(1)))


@pytest.mark.parametrize("env_id", [ONE_POLE, SWING_UP])
def test_interfaces_have_same_bits(env_id):
    native, sync = make_native_and_sync(env_id, 9, max_episode_steps=25, **RIG)
    assert_identical(native.reset(seed=1), sync.reset(seed=1))
    assert_same_steps(native, sync, 60)
    network = gx.Elman(native.single_observation_space.shape[0], 2)
    weights = sample_weights(network, 9)
    actual = gx.collect_trajectories(env_id, network, weights, max_steps=60, seeds=[4], **RIG)
    expected = [run_episode(env_id, network.policy(x), 60, 4, **RIG)[1] for x in weights]
    assert_identical(actual.final_states[:, 0], np.array(expected))


def test_observations_stay_in_space():
    keywords = {"impulses": [(2, 30)], "observation_resolution": 9.0, "step_seconds": 0.1}
    envs = gym.make_vec(ONE_POLE, 50, **keywords, start_spread=0.05)
    envs.reset(seed=0), envs.action_space.seed(0)
    assert all(
        envs.step(envs.action_space.sample())[0] in envs.observation_space for _ in range(30)
    )


def test_command_saves_rig_and_default_files_omit_it(tmp_path):
    options = ["--set=impulses=[[5, 0.1]]", "--set=action_delay=Uniform(0, 1)"]
    options += ["--set=step_seconds=0.01", "--set=motor_time_constant=0.01", "--max-evaluations=9"]
    assert main(["solve", *options, "--out", str(tmp_path / "rig")]) in (0, 1)
    task = gx.load(tmp_path / "rig" / "policy.json").task
    assert (task.impulses, task.action_delay) == (((5, 0.1),), gx.Uniform(0, 1))
    assert main(["replay", str(tmp_path / "rig"), "--steps=5"]) == 0
    gx.solve(ONE_POLE, setup="igel2009", max_evaluations=1).policy.save(tmp_path / "p.json")
    stored = json.loads((tmp_path / "p.json").read_text())["env"]
    assert stored.keys().isdisjoint(RIG)


def test_swing_up_takes_fixed_plant():
    plant = {"cart_mass": 2, "pole_mass": 0.3, "half_length": 0.7, "viscosity": 0, "motor_gain": 0}
    fixed, drawn = gym.make(SWING_UP, **plant), gym.make(SWING_UP)
    assert_identical(fixed.reset(seed=1), drawn.reset(seed=1))
    state = fixed.unwrapped.state
    fixed.step(np.ones(1))
    model = oracles.ONE_POLE | {"cart_mass": 2, "pole_mass": [0.3], "half_length": [0.7]}
    model |= {"gravity": 9.81, "track_friction": 0, "hinge_friction": 0}
    # The wind is unknown, so the cart's acceleration gives the force.
    low, high = (np.array(oracles.compute_derivatives(state, x, model)[0]) for x in (-0.45, 0.45))
    change = (fixed.unwrapped.state - state) / 0.02
    fraction = (change[1] - low[1]) / (high[1] - low[1])
    assert 0 <= fraction <= 1
    assert change[3] == pytest.approx(low[3] + fraction * (high[3] - low[3]), abs=1e-11)


def test_swing_up_is_mapped_over_pole_length():
    policy = load_controller(SWING_UP)
    rates = gx.map_robustness(SWING_UP, policy, half_length=[0.5, 3.0]).success_rate
    assert rates.tolist() == [1, 0]
    info = gym.make(SWING_UP, half_length=gx.Uniform(2, 3)).reset(seed=0)[1]
    assert 2 < info["parameters"]["half_length"] < 3


def test_search_with_own_objective_lets_pole_swing():
    arguments = {"failure_angle": 1000, "start": [0, 0, np.pi, 0], "max_evaluations": 300}
    with pytest.raises(ValueError, match="To let poles swing"):
        gx.solve(ONE_POLE, **arguments)
    arguments["reward_function"] = lambda state, _: 1 + gx.math.cos(state.theta)
    result = gx.solve(ONE_POLE, max_steps=200, track_limit=1e9, **arguments)
    assert (result.solved, result.reason, result.evaluations) == (False, "budget", 300)
    assert result.fitness > 100


@pytest.mark.parametrize(
    ("env_id", "keywords", "message"),
    [
        (ONE_POLE, {"step_seconds": 0}, "step_seconds must be from"),
        (ONE_POLE, {"motor_time_constant": -1}, "motor_time_constant must be from 0"),
        (ONE_POLE, {"observation_resolution": [1, 2]}, r"observation_resolution .*shape \(4,\)"),
        (ONE_POLE, {"observation_resolution": 1e-300}, "0 or at least"),
        (ONE_POLE, {"impulses": (5, 0.1)}, "impulses, as pairs"),
        (ONE_POLE, {"impulses": [(0.5, 1)]}, "step index in impulses must be an integer"),
        (ONE_POLE, {"impulses": [(i, 1) for i in range(65)]}, "limit of 64"),
        (SWING_UP, {"half_length": 0}, "half_length must be above zero"),
        (SWING_UP, {"viscosity": 100}, "must not exceed cart_mass"),
    ],
)
def test_invalid_keyword_is_named(env_id, keywords, message):
    with pytest.raises(ValueError, match=message):
        gym.make(env_id, **keywords)
