import functools
import math
import re
import runpy
from dataclasses import dataclass

import gymnasium as gym
import numpy as np
import pytest
from helpers import DISCRETE, ONE_POLE, ROOT, SWING_UP

import gx_cartpole as gx
from gx_cartpole.tasks import registry

LAB = "LabCartPole-v0"
TRUE = {
    "cart_mass": 0.6,
    "pole_mass": 0.15,
    "pole_length": 0.4,
    "viscosity": 10.0,
    "dry_friction": 0.4,
    "hinge_friction": 0.002,
}
GUESSES = {name: x * (2, 0.5)[i % 2] for i, (name, x) in enumerate(TRUE.items())}
PUBLISHED_DOUBLE = {
    "pole_mass": [0.093844, 0.137596],
    "centre_of_mass": [0.108565, 0.116779],
    "pole_length": [0.172719, 0.2],
    "pole_inertia": [4.37529e-4, 1.268829e-3],
    "hinge_friction": [2.37143e-4, 1e-5],
}


@functools.cache
def simulate_log(seed=0, seconds=8, is_closed_loop=False, step_seconds=0.005, **keywords):
    """Return an encoder log. In open loop, the pole falls and swings past `failure_angle`."""
    keywords = TRUE | keywords | {"step_seconds": step_seconds}
    env, hold = gym.make(LAB, **keywords).unwrapped, round(0.1 / step_seconds)
    policy = gx.design_lqg(LAB, **keywords) if is_closed_loop else lambda _: [0.0]
    observation, rows = env.reset(seed=seed)[0], []
    if not is_closed_loop:
        env = gym.make("LabSwingUp-v0", track_limit=100, episode_seconds=seconds + 2, **keywords)
        observation = env.reset(seed=seed, options={"state": [0, 0, 0.1, 0]})[0]
    excitation = np.random.default_rng(seed).uniform(-1, 1, 10 * seconds).repeat(hold)
    for step, value in enumerate(excitation * (0.15 if is_closed_loop else 0.6)):
        action = np.clip(policy(observation)[0] + value, -1, 1)
        rows.append([step * step_seconds, action, *observation])
        observation, _, terminated, *_ = env.step(np.array([action]))
        assert not terminated
    return frozendict(zip(("time", "action", "x", "theta"), np.transpose(rows), strict=True))


def record_states(env, actions, names, step_seconds):
    env.reset(seed=0)
    states = []
    for action in actions:
        states.append(np.array(env.unwrapped.state)[: len(names)])
        env.step(action if np.issubdtype(actions.dtype, int) else np.array([action]))
    columns = dict(zip(names, np.transpose(states), strict=True))
    return columns | {"time": step_seconds * np.arange(len(actions)), "action": actions}


def read_recording(name):
    table = np.genfromtxt(ROOT / "examples" / "data" / f"{name}.csv", delimiter=",", names=True)
    return {column: table[column] for column in table.dtype.names}


def fit_all(log, **keywords):
    return gx.fit_plant(LAB, log, TRUE.keys(), **GUESSES | keywords)


def assert_recovered(fit, expected=TRUE, tolerance=0.02):
    assert {name: fit.keywords[name] for name in expected} == pytest.approx(expected, rel=tolerance)
    assert fit.unidentifiable == ()


def drop_rows(log):
    is_kept = np.random.default_rng(1).random(len(log["time"])) > 0.1
    return {name: column[is_kept] for name, column in log.items()}


def jitter_timestamps(log):
    jitter = np.random.default_rng(2).uniform(-1e-3, 1e-3, len(log["time"]))
    return log | {"time": 1.7e9 + log["time"] + jitter}


def wrap_angles(log):
    return log | {"theta": log["theta"] % math.tau}


def insert_nan(log):
    return log | {"x": np.where(np.arange(len(log["x"])) % 37 == 5, np.nan, log["x"])}


def combine_faults(log):
    return drop_rows(wrap_angles(jitter_timestamps(log)))


@pytest.mark.parametrize("is_closed_loop", [False, True])
@pytest.mark.parametrize(
    "corrupt", [dict, drop_rows, jitter_timestamps, wrap_angles, insert_nan, combine_faults]
)
def test_recovers_parameters_from_encoder_log(corrupt, is_closed_loop):
    # With dropped rows, 8 s in closed loop determine `pole_mass` only to several percent.
    log = corrupt(simulate_log(seconds=20 if is_closed_loop else 8, is_closed_loop=is_closed_loop))
    fit = fit_all(log)
    # Near upright, the hinge's friction has almost no effect.
    assert_recovered(fit, {k: x for k, x in TRUE.items() if k != "hinge_friction"})
    error = abs(fit.keywords["hinge_friction"] - TRUE["hinge_friction"])
    assert error < (4 * fit.standard_errors["hinge_friction"] if is_closed_loop else 4e-5)
    assert fit.compute_error(log, 0.2)["theta"] < 0.003


def test_recovers_parameters_from_samples_at_irregular_instants():
    log = simulate_log(step_seconds=0.001)
    rows = np.arange(5, 7995, 5) + np.random.default_rng(0).integers(-1, 2, 1598)
    rows[19::20] = np.arange(100, 7995, 100)  # The action changes at these rows.
    assert_recovered(fit_all({name: column[rows] for name, column in log.items()}))


@pytest.mark.parametrize("stride", [2, 20])
def test_log_period_may_differ_from_step_seconds(stride):
    fit = fit_all({name: x[::stride] for name, x in simulate_log(step_seconds=0.001).items()})
    assert_recovered(fit)
    assert "step_seconds" not in fit.keywords


def test_rejects_log_that_spans_too_many_steps():
    fit, zeros = fit_all(simulate_log()), np.zeros(30_000)
    with pytest.raises(ValueError, match="the number of env steps"):
        fit.compute_error({"time": 0.5 * np.arange(len(zeros)), "x": zeros, "theta": zeros}, 15)


def test_separate_recordings_fit_together():
    first, second = simulate_log(0), simulate_log(1)
    second = second | {"time": second["time"] + 20.0012}
    assert_recovered(fit_all({name: np.append(first[name], second[name]) for name in first}))


@pytest.mark.slow
@pytest.mark.parametrize("guess", [{}, {"motor_time_constant": 0.06}])
def test_honours_delays_and_fits_motor_lag(guess):
    delays = {"action_delay": 2, "observation_delay": 1}
    log = simulate_log(motor_time_constant=0.03, **delays)
    fit = gx.fit_plant(LAB, log, [*TRUE, "motor_time_constant"], **GUESSES | delays | guess)
    assert_recovered(fit, TRUE | delays | {"motor_time_constant": 0.03})
    assert_recovered(fit_all(log, motor_time_constant=0.03, **delays))


@pytest.mark.slow
@pytest.mark.parametrize("is_closed_loop", [False, True])
@pytest.mark.parametrize(
    ("actual", "cause"),
    [
        ({"motor_time_constant": 0.02}, "motor_time_constant is about 0.02, not its default"),
        ({"action_delay": 3}, "0.015 s late.* Give action_delay=3"),
        ({"observation_delay": 2, "motor_time_constant": 0.02}, "Give action_delay=2"),
    ],
)
def test_names_undeclared_lag_or_delay(actual, cause, is_closed_loop):
    with pytest.raises(ValueError, match=f"does not explain the log.*{cause}"):
        fit_all(simulate_log(is_closed_loop=is_closed_loop, **actual))


@pytest.mark.slow
def test_names_wrong_default_unless_it_is_given():
    log, names = simulate_log(), [x for x in TRUE if x != "dry_friction"]
    with pytest.raises(ValueError, match=r"dry_friction is about 0\.4, .* Add 'dry_friction' to"):
        gx.fit_plant(LAB, log, names)
    given = {"dry_friction": 0.5, "force_limit": 17.2}
    assert gx.fit_plant(LAB, log, names, **given).keywords.items() >= given.items()


@pytest.mark.slow
def test_names_actions_that_are_one_row_late():
    log = simulate_log()
    with pytest.raises(ValueError, match="Move the actions up by one row"):
        fit_all(log | {"action": np.append(0, log["action"][:-1])})


@pytest.mark.slow
@pytest.mark.parametrize("offset", [0.004, -0.002])
def test_names_offset_of_angle(offset):
    log = simulate_log(is_closed_loop=True)
    with pytest.raises(ValueError, match="the zero of theta is off by") as caught:
        fit_all(log | {"theta": log["theta"] + offset})
    assert float(re.search(r"by (\S+) rad", str(caught.value))[1]) == pytest.approx(
        offset, abs=3e-4
    )


@pytest.mark.slow
@pytest.mark.parametrize(("corrupt", "force_noise"), [(combine_faults, 0), (dict, 0.1)])
def test_standard_errors_cover_short_closed_loop_logs(corrupt, force_noise):
    logs = (corrupt(simulate_log(seed, 8, True, force_noise=force_noise)) for seed in range(8))
    fits = [fit_all(log, **TRUE) for log in logs]
    scores = np.abs(
        [[(x.keywords[k] - TRUE[k]) / x.standard_errors[k] for k in TRUE] for x in fits]
    )
    assert 0.5 < np.sqrt(np.mean(np.square(scores))) < 1.3 and scores.max() < 3


@pytest.mark.slow
def test_standard_errors_match_scatter():
    fits = [fit_all(simulate_log(seed, 4), **TRUE) for seed in range(12)]
    scores = [[(x.keywords[k] - TRUE[k]) / x.standard_errors[k] for k in TRUE] for x in fits]
    assert 0.6 < np.sqrt(np.mean(np.square(scores))) < 1.4


def test_names_unidentifiable_parameters():
    # The log determines the first moment and the total mass, but not how that mass divides.
    names = ["cart_mass", "pole_mass", "centre_of_mass", "pole_inertia", "track_limit"]
    guesses = TRUE | {"viscosity": 5, "centre_of_mass": 0.2, "pole_inertia": 0.002}
    fit = gx.fit_plant(LAB, simulate_log(), [*names, "viscosity"], **guesses)
    assert fit.unidentifiable == tuple(names)
    assert fit.standard_errors["pole_mass"] == math.inf
    assert fit.keywords["viscosity"] == pytest.approx(10, rel=0.002)
    assert "does not determine cart_mass, pole_mass" in repr(fit)


@pytest.mark.slow
def test_unknown_force_scale_leaves_only_length_identifiable():
    fit = gx.fit_plant(LAB, simulate_log(0, 20, True), [*TRUE, "force_limit"], **TRUE)
    assert set(fit.unidentifiable) == {*TRUE, "force_limit"} - {"pole_length"}


@pytest.mark.slow
def test_fits_keywords_whose_default_is_none():
    expected = {"centre_of_mass": 0.3, "pole_inertia": 0.001}
    log, guesses = simulate_log(**expected), {"centre_of_mass": 0.2, "pole_inertia": 0.002}
    assert_recovered(gx.fit_plant(LAB, log, [*expected], **TRUE | guesses), expected)


@pytest.mark.slow
def test_keywords_work_in_other_functions():
    env = gym.make(LAB, action_delay=1, episode_seconds=3)
    fit = gx.fit_plant(env, simulate_log(action_delay=1), list(TRUE), force_noise=0.01)
    assert fit.keywords.keys() == {*TRUE, "action_delay", "episode_seconds", "force_noise"}
    assert gym.make(LAB, **fit.keywords).unwrapped.task == fit.task
    policy = gx.design_lqg(LAB, **fit.keywords)
    assert gx.verify(LAB, policy, **fit.keywords).solved


@pytest.mark.slow
def test_compute_error_matches_env():
    keywords, names = (
        {"failure_angle": 1e3, "track_limit": 1e3},
        ("x", "x_dot", "theta", "theta_dot"),
    )
    actions = np.random.default_rng(0).uniform(-1, 1, 41)
    log = record_states(gym.make(ONE_POLE, **keywords), actions, names, 0.02)
    fit = gx.fit_plant(ONE_POLE, log, ["half_length"], half_length=1.0)
    assert fit.keywords["half_length"] == pytest.approx(0.5, rel=1e-5)
    other = record_states(gym.make(ONE_POLE, cart_mass=1.5, **keywords), actions, names, 0.02)
    expected = {x: np.sqrt(np.mean((log[x] - other[x])[1:] ** 2)) for x in names}
    assert fit.compute_error(other, 0.8) == pytest.approx(expected, rel=1e-3)
    with pytest.raises(ValueError, match="long enough for a 2 s window"):
        fit.compute_error(other, 2)


@pytest.mark.slow
def test_fits_discrete_task():
    env = gym.make(DISCRETE, failure_angle=1e3, track_limit=1e3, cart_mass=1.4)
    log = record_states(env, np.random.default_rng(0).integers(2, size=200), ["x"], 0.02)
    log["theta"] = record_states(env, log["action"], ["x", "x_dot", "theta"], 0.02)["theta"]
    assert_recovered(gx.fit_plant(DISCRETE, drop_rows(log), ["cart_mass"]), {"cart_mass": 1.4})


@dataclass(frozen=True)
class Rotor(gx.Task):
    """The angle wraps, and the unnamed last entry is the motor's torque."""

    state_names = ("heading", "rate")
    max_steps, reward_threshold = 1000, 0.0
    stiffness: float = 20.0
    offset: float = -1.0

    def sample_initial_state(self, key):
        return [2.0, 0.0, 0.0]

    def get_observation(self, state):
        return state[:2]

    def step_state(self, state, action):
        heading, rate, torque = state
        rate += 0.02 * (torque + self.offset + self.stiffness * gx.math.sin(heading) - rate)
        heading = gx.math.wrap_angle(heading + 0.02 * rate)
        return [heading, rate, 0.8 * torque + 4 * action], 0.0, False

    def get_quantities(self):
        return {"heading": gx.shapes.Quantity("heading", "rad")}


@pytest.mark.slow
def test_fits_user_task(monkeypatch, request):
    monkeypatch.setitem(registry._TASKS, "Rotor-v0", None)  # This removes the id afterwards.
    request.addfinalizer(lambda: gym.registry.pop("Rotor-v0"))
    gx.register_task("Rotor-v0", Rotor)
    expected, actions = {"stiffness": 35.0, "offset": -2.0}, np.random.default_rng(0).random(300)
    log = record_states(gym.make("Rotor-v0", **expected), 2 * actions - 1, ["heading"], 0.02)
    assert abs(np.diff(log["heading"])).max() > 6
    assert_recovered(gx.fit_plant("Rotor-v0", log, list(expected)), expected, 1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("is_closed_loop", [False, True])
@pytest.mark.parametrize(
    ("factor", "offset", "cause"),
    [
        (math.degrees(1), 0, "theta is in degrees, not"),
        (-1, 0, "theta has the opposite sign"),
        (1, math.pi, "off by π"),
        (-1, math.pi, "that theta has the opposite sign, and the zero of theta is off by π"),
        (math.degrees(1), -180, "not radians, and the zero of theta is off by π"),
        (-math.degrees(1), 180, "not radians, and theta has the opposite sign, and the zero"),
    ],
)
def test_names_wrong_angle_convention(factor, offset, cause, is_closed_loop):
    log = simulate_log(is_closed_loop=is_closed_loop)
    with pytest.raises(ValueError, match=cause):
        fit_all(log | {"theta": factor * log["theta"] + offset})


@pytest.mark.slow
def test_names_sign_of_real_recordings():
    log = read_recording("single_driven_1")
    log["action"] = np.diff(log["x_dot"], append=log["x_dot"][-1]) / 0.005 / 25
    with pytest.raises(ValueError, match="theta has the opposite sign"):
        gx.fit_plant(
            LAB,
            log,
            ["pole_length", "hinge_friction"],
            actuator="acceleration",
            acceleration_limit=25,
        )
    log = read_recording("double_free_1")
    log |= {name: -log[name] for name in ("theta2", "theta2_dot")}
    with pytest.raises(ValueError, match=r"theta2? has the opposite sign"):
        gx.fit_plant(LAB, log, ["pole_inertia"], actuator="acceleration", **PUBLISHED_DOUBLE)


@pytest.mark.slow
def test_refuses_model_that_does_not_explain_log():
    log = simulate_log()
    noise = np.random.default_rng(0).normal(0, 0.05, 1600)
    for wrong in (
        log | {"action": log["action"][::-1]},
        log | {"x": 100 * log["x"]},
        log | {"x": noise, "theta": noise[::-1]},
        {name: log[name] for name in ("time", "x", "theta")},
    ):
        with pytest.raises(ValueError, match="does not explain the log"):
            fit_all(wrong)
    with pytest.raises(ValueError, match="does not explain the log: the error of"):
        gx.fit_plant(LAB, log, ["viscosity"], pole_length=0.1)


@pytest.mark.slow
def test_predicts_real_recording_nearly_as_well_as_published_parameters(tmp_path):
    training, held_out = read_recording("double_free_1"), read_recording("double_free_2")
    guesses = {k: [2 * a, b / 2] for k, (a, b) in PUBLISHED_DOUBLE.items()}
    fit = gx.fit_plant(LAB, training, list(guesses), actuator="acceleration", **guesses)
    published = gx.fit_plant(LAB, training, [], actuator="acceleration", **PUBLISHED_DOUBLE)
    errors = [x.compute_error(held_out, 0.5) for x in (fit, published)]
    actual, expected = (math.hypot(x["theta"], x["theta2"]) for x in errors)
    # The excerpt is a tenth of the recording. benchmarks/fitting.py compares a fit of all of it.
    assert actual <= 1.1 * expected
    assert fit.keywords["pole_length"][0] == pytest.approx(0.1727, rel=0.01)
    assert "pole_length[1]" in fit.unidentifiable and "pole_length[0]" not in fit.unidentifiable
    figure = fit.plot(held_out, out=tmp_path / "fit.png")
    recorded = figure.axes[0].lines[0].get_ydata()
    assert recorded[:100] == pytest.approx(np.degrees(held_out["theta"][:100]))
    assert (tmp_path / "fit.png").stat().st_size > 10_000


@pytest.mark.slow
def test_example_writes_figure(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(ROOT / "examples" / "fit_rig.py")
    assert "any inertia: off by 0." in capsys.readouterr().out
    assert (tmp_path / "output" / "fit_rig.png").exists()


@pytest.mark.needs("pandas")
def test_takes_data_frame():
    import pandas as pd

    log = simulate_log()
    frame = pd.DataFrame(dict(log), index=range(5000, 6600))
    assert fit_all(frame).keywords == fit_all(log).keywords


@pytest.mark.parametrize(
    ("columns", "arguments", "message"),
    [
        ({"Theta": np.zeros(1600)}, {}, "Did you mean 'theta'"),
        ({"time": np.zeros(1600)}, {}, "time must increase"),
        ({"time": 5.0 * np.arange(1600)}, {}, "Divide milliseconds by 1000"),
        ({"x": np.zeros(5)}, {}, r"'x' must have shape \(1600,\)"),
        ({"x": np.full(1600, np.inf)}, {}, "must be finite"),
        ({"x": np.full(1600, np.nan)}, {}, "column 'x' has no numbers"),
        ({"x": np.r_[np.zeros(5), np.full(1595, np.nan)]}, {}, "rows without NaN"),
        ({"x": ["0.1"] * 1599 + ["#DIV/0!"]}, {}, r"has '#DIV/0!' at \[1599\]"),
        ({}, {"log": {"time": np.arange(20), "x": np.zeros(20)}}, "but lacks theta"),
        ({}, {"parameters": ["pole_inertia"]}, "needs a guess"),
        ({"x": ["a"] * 1600}, {}, "numbers only"),
        ({"action": np.full(1600, 3)}, {}, "from -1 to 1"),
        ({}, {"parameters": ["action_delay"]}, "unknown parameter to fit"),
        ({}, {"parameters": {"cart_mass": 1.0}}, "list of keyword names"),
        ({}, {"action_delay": gx.Uniform(0, 2)}, "one action_delay"),
        ({}, {"impulses": [(1, 1)]}, "does not support the env keyword impulses"),
        ({}, {"actuator": "acceleration"}, "cart_mass has no effect unless"),
        ({}, {"env": SWING_UP}, "needs a guess"),
    ],
)
def test_rejects_invalid_input(columns, arguments, message):
    defaults = {"env": LAB, "log": simulate_log() | columns, "parameters": ["cart_mass"]}
    with pytest.raises(ValueError, match=message):
        gx.fit_plant(**defaults | arguments)
