import random

import numpy as np
import pytest
from helpers import DISCRETE, ONE_POLE, ONE_POLE_NO_VELOCITY, SWING_UP, compute_effort_reward

import gx_cartpole as gx
from gx_cartpole.agents.registry import AGENTS
from gx_cartpole.report import tables

pytestmark = pytest.mark.needs("stable_baselines3")
SMALL = {"env_count": 4, "batch_size": 32, "hidden_sizes": [8]}
SMALL_PPO = SMALL | {"rollout_steps": 16, "max_simulated_steps": 150}
SMALL_DQN = SMALL | {"env_count": 256, "max_simulated_steps": 4096}
CASES = {"ppo": (ONE_POLE, SMALL_PPO), "dqn": (DISCRETE, SMALL_DQN)}
OTHER_VALUES = {
    "env_count": 128,
    "rollout_steps": 8,
    "batch_size": 16,
    "learning_rate": 0.01,
    "discount": 0.5,
    "initial_log_std": 0.0,
    "hidden_sizes": [4],
    "input_scale": 2.0,
    "episode_steps": 3,
    "training_spread": 0.001,
    "position_penalty": 0.1,
    "exploration_steps": 100,
    "target_interval": 256,
}


@pytest.mark.parametrize("agent", CASES)
def test_agent_is_reproducible_and_preserves_caller_state(agent):
    import torch

    def get_state():
        generators = random.getstate(), repr(np.random.get_state())  # noqa: NPY002
        return generators, torch.get_rng_state().tolist(), torch.get_num_threads()

    (env_id, settings), state = CASES[agent], get_state()
    result = gx.solve(env_id, agent, seed=1, **settings)
    assert get_state() == state
    assert result == gx.solve(env_id, agent, seed=1, callback=lambda _: torch.rand(1), **settings)
    assert result.policy != gx.solve(env_id, agent, seed=2, **settings).policy
    assert (result.reason, result.steps) == ("budget", {"ppo": 148, "dqn": 4096}[agent])
    assert result.fitness == gx.evaluate(env_id, result.policy)[0]


@pytest.mark.parametrize("agent", CASES)
def test_each_setting_changes_the_policy(agent):
    env_id, settings = CASES[agent]
    expected = gx.solve(env_id, agent, **settings).policy
    for name in AGENTS[agent].read_settings().defaults.keys() - {"recurrent"}:
        value = 2 if (agent, name) == ("ppo", "env_count") else OTHER_VALUES[name]
        assert gx.solve(env_id, agent, **settings | {name: value}).policy != expected, name


def test_ppo_learns():
    settings = {"env_count": 16, "rollout_steps": 32, "batch_size": 128, "learning_rate": 0.005}
    assert gx.solve(ONE_POLE, "ppo", max_simulated_steps=5120, **settings).fitness > 100


def test_ppo_continues_in_a_directory(tmp_path):
    expected = gx.solve(ONE_POLE, "ppo", **SMALL_PPO)
    stopped = gx.solve(ONE_POLE, "ppo", out=tmp_path, callback=lambda _: True, **SMALL_PPO)
    assert (stopped.reason, stopped.steps) == ("callback", 64)
    assert gx.solve(ONE_POLE, "ppo", out=tmp_path, **SMALL_PPO) == expected


def test_table_names_the_training_keywords(tmp_path):
    gx.study(ONE_POLE, "ppo", [1], out=tmp_path, max_steps=20, **SMALL_PPO)
    table = tables.text(gx.load_studies(tmp_path), cost="steps")
    assert "reward_function=penalize_position#" in table
    assert "start_spread=[0.5,0.1,0.02,0.02]" in table and "max_episode_steps" not in table


@pytest.mark.needs("sb3_contrib")
def test_ppo_is_recurrent_without_velocities():
    assert isinstance(gx.solve(ONE_POLE_NO_VELOCITY, "ppo", **SMALL_PPO).policy.network, gx.Lstm)


@pytest.mark.parametrize(
    ("env_id", "keywords", "expected_names"),
    [
        (SWING_UP, {}, set()),
        (
            ONE_POLE,
            {"track_limit": gx.Uniform(0.3, 1), "failure_angle": gx.Uniform(0.08, 0.3)},
            {"max_episode_steps", "start_spread", "reward_function"},
        ),
        (DISCRETE, {"track_limit": 0.3}, {"max_episode_steps", "start_spread", "reward_function"}),
        (
            ONE_POLE,
            {"reward_function": compute_effort_reward},
            {"max_episode_steps", "start_spread"},
        ),
    ],
)
def test_ppo_derives_its_training_from_the_task(env_id, keywords, expected_names):
    result = gx.solve(env_id, "ppo", **keywords, **SMALL_PPO)
    assert result.training_keywords.keys() == expected_names and result.evaluations == 2


@pytest.mark.parametrize(
    ("env_id", "agent", "settings", "message"),
    [
        (ONE_POLE, "dqn", {}, "not a discrete task"),
        (ONE_POLE, "ppo", {"network": gx.Mlp([4, 1])}, "makes its own networks"),
        (ONE_POLE, "ppo", {"batch_size": 1000}, "must divide"),
        (ONE_POLE, "ppo", {"input_scale": [1, 1]}, "input_scale"),
        (DISCRETE, "ppo", {"initial_log_std": 0}, "no effect with discrete actions"),
        (ONE_POLE, "ppo", {"max_simulated_steps": 8191}, "submitted after 8192 steps"),
        (DISCRETE, "dqn", {"max_simulated_steps": 4096, "env_count": 5}, "after 4100 steps"),
    ],
)
def test_invalid_setting_is_refused(env_id, agent, settings, message):
    with pytest.raises(ValueError, match=message):
        gx.solve(env_id, agent, **settings)
