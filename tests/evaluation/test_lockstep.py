import contextlib
import threading

import gymnasium as gym
import numpy as np
import pytest
from helpers import DISCRETE, ONE_POLE, SWING_UP

import gx_cartpole as gx
from gx_cartpole import planning
from gx_cartpole.evaluation import functions
from gx_cartpole.evaluation.episodes import run_policies
from gx_cartpole.evaluation.lockstep import run_in_lockstep
from gx_cartpole.tasks.kernels import get_first_keys, sample_initial_states

DELAYS = {"observation_noise": 0.01, "action_delay": gx.Uniform(0, 2), "observation_delay": 1}


class SerialPlanner(planning.Planner):
    """The episodes of a subclass run one by one, through the env."""


@pytest.mark.parametrize(
    ("env_id", "keywords", "count"),
    [
        (ONE_POLE, {"start_spread": [2, 1, 0.1, 1]}, 40),
        (ONE_POLE, {"start_spread": [2, 1, 0.1, 1], "dtype": "float32", **DELAYS}, 12),
        (ONE_POLE, {"start_spread": [2, 2, 1, 1], "failure_angle": 2.0}, 8),  # with recoveries
        (DISCRETE, {"start_spread": [2, 1, 0.1, 1]}, 12),
    ],
)
def test_lockstep_has_the_bits_of_serial_episodes(env_id, keywords, count):
    env = gym.make(env_id, **keywords)
    task, model = env.unwrapped.task, planning.TrueModel(env)
    env_states = sample_initial_states(task, get_first_keys(count))
    expected = run_policies(task, [SerialPlanner(model)], env_states, 60, 1)
    assert 0 < expected.terminated.sum() < count
    for workers in (1, 2):
        actual = run_policies(task, [planning.Planner(model)], env_states, 60, workers)
        assert [x.tobytes() for x in actual] == [x.tobytes() for x in expected]


def test_more_episodes_than_fit_one_group_keep_their_order():
    env = gym.make(ONE_POLE, start_spread=[2, 1, 0.1, 1])
    planners = (x(planning.TrueModel(env), samples=1600) for x in (planning.Planner, SerialPlanner))
    keywords = {"reward_function": lambda state, action: state.x, "max_steps": 3, "seeds": range(5)}
    actual, expected = (gx.evaluate(env, x, **keywords) for x in planners)
    assert actual == expected


def test_planner_for_another_observation_size_is_refused():
    with pytest.raises(ValueError, match=r"observation must have shape \(4,\)"):
        gx.verify(SWING_UP, planning.Planner(planning.TrueModel(ONE_POLE)), scenarios=[1, 2])


def test_progress_counts_ended_episodes_in_full(monkeypatch):
    env, counts = gym.make(ONE_POLE, start_spread=0.01, force_limit=0.1), []
    progress = contextlib.nullcontext(counts.append)
    monkeypatch.setattr(functions, "show_progress", lambda *_: progress)
    assert not gx.verify(env, planning.Planner(planning.TrueModel(env)), seeds=range(32), workers=2)
    assert counts == sorted(counts)
    assert counts[-1] == 33 * 100_000


def test_error_in_one_thread_stops_the_others():
    env, counts, thread_count = gym.make(ONE_POLE), [], threading.active_count()
    task, planner = env.unwrapped.task, planning.Planner(planning.TrueModel(env))

    def count_steps(count):
        counts.append(count)
        if len(counts) == 5:
            raise KeyboardInterrupt

    env_states = sample_initial_states(task, np.zeros(32, np.uint64))
    with pytest.raises(KeyboardInterrupt):
        run_in_lockstep(task, planner, env_states, 3000, 2, count_steps)
    assert len(counts) < 3000
    assert threading.active_count() == thread_count
