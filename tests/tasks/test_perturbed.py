"""Noise and delay, and their agreement between the interfaces."""

import gymnasium as gym
import numpy as np
import oracles
import pytest
from helpers import (
    DISCRETE,
    ONE_POLE,
    RANDOMIZED,
    SWING_UP,
    TWO_POLES_NO_VELOCITY,
    assert_identical,
    load_controller,
    run_episode,
    sample_weights,
)
from scipy import stats

import gx_cartpole as gx
from gx_cartpole.evaluation.registry import create_evaluator


def test_observation_noise_is_white_and_leaves_state_exact():
    stds, policy = np.array([0.1, 0.0, 0.02, 0.3]), gx.Linear(4).policy(np.zeros(4))
    noisy, exact = (
        gx.collect_trajectories(ONE_POLE, policy, max_steps=10, seeds=range(400), **keywords)
        for keywords in ({"observation_noise": stds}, {})
    )
    assert_identical(noisy.states, exact.states)
    noise = (noisy.observations - exact.observations)[0]
    assert not noise[..., 1].any()
    draws = (noise[..., stds > 0] / stds[stds > 0]).reshape(400, -1)
    assert stats.kstest(draws.ravel(), "norm").pvalue > 0.001
    assert np.abs(np.corrcoef(draws.T) - np.eye(33)).max() < 0.22


def test_force_noise_is_in_newtons():
    envs = gym.make_vec(ONE_POLE, 3000, force_noise=2.0, track_friction=0)
    envs.reset(seed=0)
    start, plant = envs.state[0], oracles.ONE_POLE | {"track_friction": 0}
    envs.step(np.full((3000, 1), 0.3))
    forces = np.linspace(-10, 16, 27)
    velocities = [oracles.step_state(start, force, plant)[1] for force in forces]
    applied = np.interp(envs.state[:, 1], velocities, forces)
    assert stats.kstest(applied, stats.norm(3, 2).cdf).pvalue > 0.001


@pytest.mark.parametrize("delay", [1, 3, 4])
def test_action_delay_shifts_actions(delay):
    delayed, plain = gym.make(ONE_POLE, action_delay=delay), gym.make(ONE_POLE)
    actions = np.random.default_rng(delay).uniform(-0.3, 0.3, (12, 1))
    for _ in range(2):  # The second episode must not receive the first one's actions.
        assert_identical(delayed.reset(), plain.reset())
        for action, shifted in zip(actions, [*np.zeros((delay, 1)), *actions], strict=False):
            assert_identical(delayed.step(action), plain.step(shifted))


def test_discrete_delay_starts_without_a_push():
    policy = load_controller(DISCRETE)
    episode = gx.collect_trajectories(DISCRETE, policy, max_steps=5, action_delay=2)
    assert episode.forces[0, 0].tolist() == [10 / 256] * 2 + [*(10 * episode.actions[0, 0, :3])]


def test_evaluate_matches_env():
    network = gx.Elman(4, 3)
    weights = sample_weights(network, 37)
    expected = [
        np.mean([run_episode(ONE_POLE, network.policy(x), 300, s, **RANDOMIZED)[0] for s in (4, 9)])
        for x in weights
    ]
    for workers in (1, 3):
        arguments = {"max_steps": 300, "seeds": [4, 9], "workers": workers}
        assert (
            gx.evaluate(ONE_POLE, network, weights, **arguments, **RANDOMIZED).tolist() == expected
        )


def test_verify_reports_rate_with_wilson_interval():
    policy, keywords = load_controller(ONE_POLE), {"half_length": gx.Uniform(0.4, 8)}
    verification = gx.verify(ONE_POLE, policy, **keywords)
    steps = gx.map_robustness(ONE_POLE, policy, force_limit=[10], seeds=range(200), **keywords)
    assert 0 < verification.success_rate == steps.success_rate.item() < 0.95
    test = stats.binomtest(round(200 * verification.success_rate), 200)
    assert verification.success_interval == pytest.approx(test.proportion_ci(method="wilson"))
    assert not verification


@pytest.mark.slow
def test_study_matches_solve_and_loads(tmp_path):
    arguments = {"max_evaluations": 30, "rollouts": 2, **RANDOMIZED}
    study = gx.study(ONE_POLE, "random", [1, 2], workers=2, out=tmp_path, **arguments)
    result = gx.solve(ONE_POLE, "random", seed=2, **arguments)
    assert study.results[1] == result == gx.load_studies(tmp_path)[0].results[1]
    assert result.success_interval == gx.verify(result.policy.task, result.policy).success_interval
    assert "cart_mass=Uniform(0.5, 2)" in repr(study)


def test_vanishing_noise_keeps_damping_and_generalization():
    policy = load_controller(env_id := TWO_POLES_NO_VELOCITY)
    actual = gx.evaluate(env_id, [policy], force_noise=1e-300)
    assert actual == gx.evaluate(env_id, [policy]) > 0.1
    evaluators = (
        create_evaluator(gym.make(env_id, **keywords).unwrapped.task, 0)
        for keywords in ({"force_noise": 1e-300}, {})
    )
    assert len({evaluator.compute_generalization(policy) for evaluator in evaluators}) == 1


def test_swing_up_takes_noise_and_delay():
    policy, scenarios = load_controller(SWING_UP), gx.scenarios.validation(1, 2)
    scores = [
        gx.verify(SWING_UP, policy, scenarios=scenarios, action_delay=1, **keywords).score
        for keywords in (
            {},
            {"force_noise": 1e-300},
            {"force_noise": 3},
            {"observation_noise": 0.3},
        )
    ]
    assert scores[0] == scores[1] != scores[2] < scores[3]
