import numpy as np
import pytest
from helpers import ONE_POLE, ONE_POLE_NO_VELOCITY, SWING_UP

import gx_cartpole as gx
from gx_cartpole.agents.tuned import compute_mirror_map
from gx_cartpole.presets import published
from gx_cartpole.search.settings import resolve_config
from gx_cartpole.tasks.registry import TASKS

NETWORK = gx.Mlp([5, 16, 1], activation="relu4", bias=True, skip=True)


def test_mirror_map_gives_odd_policy():
    parity, rng = np.array([-1, -1, -1, 1, -1]), np.random.default_rng(0)
    sources, factors = compute_mirror_map(NETWORK, parity)
    assert sources.max() + 1 == 60
    policy = NETWORK.policy(rng.normal(0, 0.3, 60)[sources] * factors)
    observation = rng.normal(size=5)
    assert policy(observation * parity) == pytest.approx(-policy(observation), abs=1e-12)
    assert abs(policy(observation)) > 0.01


@pytest.mark.needs("evosax")
def test_tuned_beats_published_figures_with_their_budget():
    result = gx.solve(SWING_UP, "tuned", seed=10_000)
    assert result.solved
    rollouts = resolve_config(SWING_UP, "tuned", None, {}).evaluator_settings["rollouts"]
    assert result.evaluations * rollouts == 81_920
    scores, success_rates = zip(*published.SWING_UP.values(), strict=True)
    assert result.validation["score"] < min(scores)
    assert result.validation["success_rate"] > max(success_rates)


@pytest.mark.needs("evosax")
def test_tuned_keeps_best_run_when_budget_ends():
    before, after = (gx.solve(SWING_UP, "tuned", max_evaluations=n, heat=20) for n in (1280, 1344))
    assert before.policy == after.policy


@pytest.mark.parametrize("agent", ["tuned", "cmaes"])
def test_naming_defaults_changes_nothing(agent, env_id):
    config = resolve_config(env_id, agent, None, {})
    for name, value in {"network": config.network, **config.agent_settings}.items():
        assert resolve_config(env_id, agent, None, {name: value}).serialize() == config.serialize()


@pytest.mark.parametrize(
    ("env_id", "settings"),
    [
        (ONE_POLE, {"optimizer_settings": {"options": {"CMA_diagonal": True}}}),
        (ONE_POLE_NO_VELOCITY, {"setup": "igel2009"}),
        pytest.param(SWING_UP, {}, marks=pytest.mark.needs("evosax")),
    ],
)
def test_tuned_takes_other_networks(env_id, settings):
    width = 64 if env_id == ONE_POLE else 3
    network = gx.Mlp([TASKS[env_id].observation_size, width, width, 1])
    result = gx.solve(env_id, "tuned", network=network, max_evaluations=4, **settings)
    assert result.policy.network == network
