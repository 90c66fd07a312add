import numpy as np
import pytest
from helpers import (
    NETWORKS,
    ONE_POLE,
    RANDOMIZED,
    SWING_UP,
    TWO_POLES_NO_VELOCITY,
    Mixed,
    Pid,
    compute_effort_reward,
    load_controller,
    make_scripted_optimizer,
    sample_weights,
)

import gx_cartpole as gx
lazy from gx_cartpole.jax import apply_network, initialize_memory, rollout

pytestmark = pytest.mark.needs("jax")


@pytest.mark.parametrize("network", NETWORKS, ids=repr)
def test_apply_network_matches_policy(jax64, network):
    (weights,), memory = sample_weights(network, 1), initialize_memory(network)
    policy, apply = network.policy(weights), jax64.jit(apply_network, static_argnums=0)
    for observation in np.random.default_rng(0).uniform(-1, 1, (4, 3)):
        action, memory = apply(network, weights, observation, memory)
        np.testing.assert_allclose(action, policy(observation), atol=1e-12)


@pytest.mark.parametrize(
    ("env_id", "network", "arguments"),
    [
        (ONE_POLE, gx.Mlp([4, 40, 1]), {"max_steps": 100}),
        (
            ONE_POLE,
            gx.Linear(4, 1),
            RANDOMIZED
            | {"max_steps": 50, "seeds": [1, 2], "reward_function": compute_effort_reward},
        ),
        (ONE_POLE, gx.Gru(4, 1), {"max_steps": 100, "reward_function": compute_effort_reward}),
        (SWING_UP, gx.Mlp([5, 1]), {"scenarios": gx.scenarios.fixed(1, 2)}),
    ],
)
def test_evaluate_matches_default_backend(monkeypatch, env_id, network, arguments):
    monkeypatch.setattr(rollout, "_MAX_BLOCK_SIZE", 64)
    weights = sample_weights(network, 70, scale=0.3)
    actual = gx.evaluate(env_id, network, weights, backend="jax-float64", **arguments)
    expected = gx.evaluate(env_id, network, weights, **arguments)
    assert len(set(expected)) > 10
    np.testing.assert_allclose(actual, expected, rtol=1e-6)


def test_controller_matches_default_backend(jax64):
    controller, apply = Mixed(), jax64.jit(apply_network, static_argnums=0)
    memory = initialize_memory(controller)
    for observation in np.random.default_rng(0).uniform(-1, 1, (9, 3)):
        action, memory = apply(controller, controller.weights, observation, memory)
        np.testing.assert_allclose(action, controller(observation), atol=1e-12)
    controllers = [Pid(integral=x) for x in (-50, -20, 0)]
    actual, expected = (
        gx.evaluate(ONE_POLE, controllers, max_steps=100, backend=x) for x in ("jax", "numba")
    )
    assert actual.tolist() == expected.tolist() and len(set(expected)) == 3


def test_damping_fitness_matches_default_backend():
    policy = load_controller(TWO_POLES_NO_VELOCITY)
    weights = (
        policy.weights + sample_weights(policy.network, 8) * np.geomspace(1e-3, 0.1, 8)[:, None]
    )
    arguments = TWO_POLES_NO_VELOCITY, policy.network, weights
    actual, expected = (
        gx.evaluate(*arguments, max_steps=150, backend=x) for x in ("jax-float64", "numba")
    )
    assert expected.max() > 0.015
    np.testing.assert_allclose(actual, expected, rtol=1e-6)


def test_solve_tests_success_on_default_backend_and_stores_precision(tmp_path):
    policy = load_controller(ONE_POLE)
    optimizer = make_scripted_optimizer([0 * policy.weights, policy.weights])
    result = gx.solve(ONE_POLE, optimizer, backend="jax", out=tmp_path)
    assert (result.solved, result.policy) == (True, policy)
    assert result.uncounted == {"tests": 1, "test_steps": 100_000}
    assert gx.load_run(tmp_path).setup["settings"]["backend"] == "jax-float32"


def test_study_labels_backend():
    study = gx.study(ONE_POLE, "cosyne", [0, 1], max_evaluations=8, population=8, backend="jax")
    assert "backend=jax-float32" in study.label
    assert [x.evaluations for x in study.results] == [8, 8]


def test_invalid_backend_is_rejected():
    policies = [load_controller(ONE_POLE)]
    with pytest.raises(ValueError, match="unknown backend 'gpu'"):
        gx.evaluate(ONE_POLE, policies, backend="gpu")
    with pytest.raises(ValueError, match="records no trajectories"):
        gx.evaluate(ONE_POLE, policies, backend="jax", fitness_function=len)
