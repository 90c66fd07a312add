import gymnasium as gym
import numpy as np
import pytest
from helpers import SWING_UP, assert_identical, load_controller, sample_weights

import gx_cartpole as gx
from gx_cartpole import baselines, scenarios

NETWORK = gx.Mlp([5, 16, 1], activation="relu4", bias=True, skip=True)


@pytest.mark.parametrize(
    ("name", "score", "successes", "steps", "force"),
    [
        ("zero action", 1.954451982991, 0, 300, 0),
        ("initial weights", 3.975643710220, 0, 154.585938, 0.563609886733),
        ("energy heuristic", 2.134370866484, 1, 289.992188, 6.650478211257),
    ],
)
def test_baselines_match_published_scores(name, score, successes, steps, force):
    verification = gx.verify(SWING_UP, baselines.SWING_UP[name], scenarios=scenarios.validation(42))
    assert verification.score == pytest.approx(score, abs=1e-9)
    assert verification.success_rate == successes / 128
    assert verification.mean_steps == pytest.approx(steps, abs=1e-6)
    assert verification.rms_force == pytest.approx(force, abs=1e-9)


def test_scenario_sets_are_disjoint():
    assert scenarios.validation(42)[0] == 15076958772439353358
    sets = [scenarios.fixed(42), scenarios.monitor(42), scenarios.validation(42)]
    sets += [scenarios.frozen_test(), *(scenarios.rotating(42, g) for g in range(320))]
    assert len(np.unique(np.concatenate(sets))) == 4 + 24 + 128 + 1024 + 1280


def test_score_matches_rewards_and_info():
    env, policy, losses = gym.make(SWING_UP), load_controller(SWING_UP), []
    ids = [0, 1, 2**63, 2**64 - 1, 15076958772439353358, 7]
    for scenario in ids:
        observation, info = env.reset(options={"scenario": scenario})
        assert info["scenario"] == scenario
        costs, upright, truncated = [], [], False
        while not truncated:
            observation, reward, _, truncated, info = env.step(policy(observation))
            x, _, angle, _ = env.unwrapped.state
            costs.append(1 - reward), upright.append(abs(angle) < 0.25 and abs(x) < 1.8)
        upright_fraction = np.mean(upright[225:])
        assert info["loss"] == pytest.approx(np.mean(costs) + 0.8 * (1 - upright_fraction))
        assert info["is_success"] is bool(upright_fraction >= 0.8)
        losses.append(info["loss"])
    score = np.mean(losses) + 0.35 * np.mean(sorted(losses)[-2:])
    assert gx.evaluate(SWING_UP, [policy], scenarios=ids)[0] == pytest.approx(-score, abs=1e-14)


def test_scenario_option_reproduces_reset():
    env = gym.make(SWING_UP)
    observation, info = env.reset(seed=1)
    assert env.reset()[1] != info
    assert_identical(env.reset(options={"scenario": info["scenario"]})[0], observation)


def test_score_is_independent_of_batch():
    weights, ids = sample_weights(NETWORK, 40), scenarios.validation(1, 11)
    expected = [gx.evaluate(SWING_UP, NETWORK, row[None], scenarios=ids)[0] for row in weights]
    assert gx.evaluate(SWING_UP, NETWORK, weights, scenarios=ids, workers=2).tolist() == expected


@pytest.mark.parametrize("ids", [None, [], [-1], [1.5], 3])
def test_evaluate_rejects_invalid_scenarios(ids):
    with pytest.raises(ValueError, match="scenario"):
        gx.evaluate(SWING_UP, NETWORK, np.zeros((1, 118)), scenarios=ids)


@pytest.mark.parametrize("protocol", ["fixed", "rotating"])
def test_protocol_selects_scenarios_and_policy(protocol):
    reported_fitness = []

    class RecordingOptimizer:
        def __init__(self, network, seed):
            self.weights = sample_weights(network, 8)

        def ask(self):
            return self.weights

        def tell(self, fitness):
            reported_fitness.append(fitness)

        def centre(self):
            return self.weights.mean(0)

    result = gx.solve(SWING_UP, RecordingOptimizer, seed=5, max_evaluations=32, protocol=protocol)
    weights = sample_weights(NETWORK, 8)
    for generation, fitness in enumerate(reported_fitness):
        ids = scenarios.fixed(5) if protocol == "fixed" else scenarios.rotating(5, generation)
        assert_identical(fitness, gx.evaluate(SWING_UP, NETWORK, weights, scenarios=ids))
    assert (len(reported_fitness), result.evaluations) == (3, 32)
    assert result.uncounted == {"monitor_rollouts": 4 * 24, "validation_rollouts": 128}
    assert_identical(
        result.policy.weights,
        weights[reported_fitness[0].argmax()] if protocol == "fixed" else weights.mean(0),
    )
    verification = gx.verify(SWING_UP, result.policy, scenarios=scenarios.validation(5))
    assert result.validation.items() < verification.get_metrics().items()
    assert result.validation.keys() >= {"score", "success_rate"}
    assert not result.solved


def test_custom_network_replaces_default_initial():
    network = gx.Mlp([5, 3, 1])
    assert gx.solve(SWING_UP, network=network, max_evaluations=128).policy.network == network
