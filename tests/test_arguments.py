"""Another value of an argument changes the outcome, or is refused.

The cases are looked up by the names that an id or a function declares, so a new one needs a case.
"""

import inspect

import gymnasium as gym
import numpy as np
import pytest
from helpers import (
    JOINTED_SWING_UP,
    ONE_POLE,
    SWING_UP,
    compute_effort_reward,
    convert_action,
    load_controller,
    sample_weights,
)

import gx_cartpole as gx
from gx_cartpole.tasks.registry import TASKS

# With every perturbation on, their other values compile nothing.
PERTURBED = {
    "observation_noise": 1e-3,
    "force_noise": 0.01,
    "action_delay": 1,
    "observation_delay": 3,
    "motor_time_constant": 0.01,
    "observation_resolution": 1e-4,
    "impulses": [(1, 0.01)],
}
# A keyword that is not listed is multiplied by a random factor.
OTHER_VALUES = {
    "dtype": "float32",
    "reward_function": compute_effort_reward,
    "setup": "igel2009",
    "action_delay": 2,
    "observation_delay": 4,
    "impulses": [(2, 0.01)],
    "friction_law": "constant",
    "track_limit": 1e-3,
    "failure_angle": 0.0699,
    "force_floor": 9.0,
    "reference": [(0.02, 0.1)],
}
# These bear on a fitness or a count, and not on an episode.
RULES = {"fitness", "counts_failing_step", "min_generalization", "counting"}


def draw_other_value(name, value, generator):
    if name in OTHER_VALUES:
        return OTHER_VALUES[name]
    return (generator.uniform(0.7, 0.9) * np.array(value or 0.5, float) + 1e-4).tolist()


def record_env_episode(env_id, keywords):
    env, actions = (
        gym.make(env_id, **keywords),
        np.random.default_rng(0).uniform(-0.3, 0.3, (110, 1)),
    )
    steps = [env.reset(seed=1)[0].tolist()]
    for action in actions:
        observation, *outcome, _ = env.step(convert_action(env_id, action))
        steps.append([observation.tolist(), *outcome])
        if any(outcome[1:]):
            break
    return steps


def record_compiled_episode(env_id, keywords):
    network = gx.Linear(TASKS[env_id].observation_size)
    env = gym.make(env_id, max_episode_steps=110, **keywords)
    episode = gx.collect_trajectories(env, network, sample_weights(network, 1, scale=0.1))
    return episode.observations.tobytes(), episode.rewards.tobytes()


@pytest.mark.parametrize("record_episode", [record_env_episode, record_compiled_episode])
def test_each_keyword_changes_episode(env_id, record_episode):
    generator, task = np.random.default_rng(0), TASKS[env_id].replace_keywords(**PERTURBED)
    baseline, ignored = record_episode(env_id, PERTURBED), []
    for name in sorted(task.keywords.keys() - RULES):
        # Each of these needs kernels of its own, and takes the same route on every id.
        if name in ("reward_function", "friction_law", "setup") and env_id != ONE_POLE:
            continue
        if name == "actuator":  # The other one takes no impulses, and test_rig.py covers it.
            continue
        value = draw_other_value(name, task.keywords[name], generator)
        if name == "episode_seconds":
            value = max(20 * task.step_seconds, 2.0 * (env_id == JOINTED_SWING_UP))
        try:
            ignored += [name] * (record_episode(env_id, PERTURBED | {name: value}) == baseline)
        except ValueError as error:
            assert name in str(error)
    assert ignored == []


def test_each_rule_changes_fitness_or_criterion():
    policy = gx.Linear(4).policy([0, 0, 1, 0.1])
    fitness = [
        gx.evaluate(ONE_POLE, policy, **rule)[0]
        for rule in ({}, {"fitness": "damping"}, {"counts_failing_step": True})
    ]
    assert len(set(fitness)) == 3
    assert not gx.verify(ONE_POLE, load_controller(ONE_POLE), min_generalization=625)


def summarize_trajectories(result):
    return result.states.tobytes()


FUNCTIONS = {
    gx.evaluate: np.ndarray.tolist,
    gx.collect_trajectories: summarize_trajectories,
    gx.verify: repr,
}
ARGUMENTS = {
    "max_steps": 7,
    "seed": 5,
    "seeds": [3, 4],
    "scenarios": [3, 4],
    "fitness_function": lambda episodes: episodes.actions[:, :, 0].mean(1),
}
# Other tests show that these leave the result as it is.
NEUTRAL_ARGUMENTS = {"env", "network", "policy", "weights", "workers", "progress", "backend"}


@pytest.mark.parametrize("function", FUNCTIONS, ids=lambda function: function.__name__)
@pytest.mark.parametrize(
    ("env_id", "given"),
    [
        (ONE_POLE, {"start_spread": 0.05}),
        (JOINTED_SWING_UP, {}),
        (JOINTED_SWING_UP, {"seeds": [1, 2]}),
        (SWING_UP, {"scenarios": [1, 2]}),
    ],
)
def test_each_argument_changes_result_or_is_refused(function, env_id, given):
    network, summarize = load_controller(env_id).network, FUNCTIONS[function]
    policy = network.policy(sample_weights(network, 1, scale=0.3)[0])
    baseline = summarize(function(env_id, policy, **given))
    for name in inspect.signature(function).parameters.keys() - NEUTRAL_ARGUMENTS - {"keywords"}:
        try:
            result = function(env_id, policy, **given | {name: ARGUMENTS[name]})
        except ValueError as error:
            assert name in str(error)
        else:
            assert summarize(result) != baseline, name
