import gymnasium as gym
import pytest
from gymnasium import wrappers
from helpers import ONE_POLE
lazy from stable_baselines3.common.monitor import Monitor
lazy from stable_baselines3.common.vec_env import VecMonitor

from gx_cartpole.tasks.wrappers import get_time_limit, unwrap_env
lazy from gx_cartpole.envs.sb3 import Sb3VecEnv


def test_passive_wrappers_are_removed():
    env = wrappers.RecordEpisodeStatistics(gym.make(ONE_POLE, max_episode_steps=9))
    assert unwrap_env(env) is env.unwrapped
    assert [get_time_limit(wrappers.TimeLimit(env, x)) for x in (5, 20)] == [5, 9]
    envs = wrappers.vector.DictInfoToList(gym.make_vec(ONE_POLE, 2, max_episode_steps=7))
    assert unwrap_env(envs) is envs.unwrapped
    assert (get_time_limit(envs), get_time_limit(ONE_POLE)) == (7, None)


@pytest.mark.needs("stable_baselines3")
def test_sb3_monitors_are_passive():
    env, envs = Monitor(gym.make(ONE_POLE)), Sb3VecEnv(ONE_POLE, max_episode_steps=7)
    assert unwrap_env(env) is env.unwrapped
    assert unwrap_env(VecMonitor(envs)) is envs


@pytest.mark.parametrize("base", [gym.ActionWrapper, wrappers.RecordEpisodeStatistics])
@pytest.mark.parametrize("name", ["Monitor", "RecordEpisodeStatistics"])
def test_class_with_passive_name_or_base_is_rejected(base, name):
    wrapper_class = type(name, (base,), {"step": lambda self, action: self.env.step(-action)})
    with pytest.raises(ValueError, match=f"wrapper {name}"):
        unwrap_env(wrappers.TimeLimit(wrapper_class(gym.make(ONE_POLE)), 5))
