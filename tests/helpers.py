import os
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode

import gx_cartpole as gx
from gx_cartpole.agents.registry import AGENTS
from gx_cartpole.envs.vector import CartPoleVectorEnv
from gx_cartpole.policies.activations import ACTIVATIONS
from gx_cartpole.policies.frame_stack import FrameStack
from gx_cartpole.tasks.registry import TASKS

ROOT = Path(__file__).parents[1]
ONE_POLE = "GomezCartPole-v0"
DISCRETE = "GomezCartPoleDiscrete-v0"
ONE_POLE_NO_VELOCITY = "GomezCartPoleNoVelocity-v0"
TWO_POLES = "GomezDoublePole-v0"
TWO_POLES_NO_VELOCITY = "GomezDoublePoleNoVelocity-v0"
SWING_UP = "RandomizedSwingUp-v0"
THREE_POLES = "TriplePole-v0"
JOINTED = "JointedPole-v0"
JOINTED_SWING_UP = "JointedSwingUp-v0"
LAB, LAB_SWING_UP = "LabCartPole-v0", "LabSwingUp-v0"
GOMEZ = [ONE_POLE, ONE_POLE_NO_VELOCITY, TWO_POLES, TWO_POLES_NO_VELOCITY]
RANDOMIZED = {
    "cart_mass": gx.Uniform(0.5, 2),
    "half_length": gx.Normal(0.5, 0.1),
    "observation_noise": 0.01,
    "force_noise": 0.5,
    "action_delay": 1,
}
RIG = {
    "step_seconds": 0.03,
    "motor_time_constant": gx.Uniform(0.01, 0.03),
    "observation_noise": 0.001,
    "observation_resolution": 0.002,
    "impulses": [(3, 0.1), (9, -0.2)],
    "action_delay": gx.Uniform(0, 2),
}
# Every kind and activation, with three inputs.
NETWORKS = [
    gx.Mlp([3, 1], output_activation="linear"),
    gx.Mlp([3, 40, 9, 1], ["relu4", "tanh"], bias=True, skip=True),
    *(gx.Mlp([3, 4, 1], name, True, output_activation="clip") for name in ACTIVATIONS),
    gx.Elman(3, 5, bias=True),
    gx.Gru(3, 2),
    gx.Gru(3, 35, [5], ["relu", "tanh"], True, n_layers=2, encoder_sizes=[4]),
    gx.Lstm(3, 11, [4], bias=True, n_layers=2),
    gx.SingleLayer(3, 5, bias_input=0.5),
    gx.SingleLayer(3, 5, "softsign", 0.5, recurrent=True, passes=2),
    gx.Linear(3, history=2),
    gx.Graph(3, [(0, 7), (3, 7), (7, 4), (1, 4), (9, 4)]),
    gx.Graph(3, [(0, 7), (7, 4), (4, 7), (3, 4), (4, 4)], recurrent=True),
    gx.Graph(3, []),
    FrameStack(3, 3, (4,), "relu", input_activation="clip"),
]
AGENT_PARAMS = [
    pytest.param(name, marks=pytest.mark.needs(agent.extra) if agent.extra else ())
    for name, agent in AGENTS.items()
    if not agent.is_slow  # tests/agents/test_sb3_agents.py has those.
]
# A background job inherits an ignored SIGINT.
_RUN_COMMAND = """
import runpy, signal
signal.signal(signal.SIGINT, signal.default_int_handler)
runpy.run_module("gx_cartpole", run_name="__main__")
"""
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX")


@dataclass(frozen=True)
class Pid(gx.Controller):
    """It balances one pole."""

    gains: tuple[float, ...] = (1, 2, 2, 3)
    integral: float = 0.1
    memory_size = 1

    def compute_action(self, observation, memory):
        total = memory[0] + 0.02 * observation[2]
        feedback = sum(gain * observation[i] for i, gain in enumerate(self.gains))
        return feedback + self.integral * total, [total]


@dataclass(frozen=True)
class Mixed(gx.Controller):
    """It takes three inputs, and has each kind of field, of operation and of memory entry."""

    matrix: tuple = ((0.3, -0.2, 0.1), (0.2, 0.1, -0.4))
    decay: float = 0.5
    function: str = "tanh"
    memory_size = 4

    def compute_action(self, observation, memory):
        a, b = np.array(self.matrix) @ observation
        is_inside = (abs(a) < 0.3) & ~(b > 0.2) | False
        total = gx.math.where(is_inside, gx.math.sin(a), b % 0.3) + (a > b) * memory[1]
        action = getattr(gx.math, self.function)(total + memory[0] - memory[2] + 0.1 * memory[3])
        return 0.9 * action, [self.decay * memory[0] + a, 0.25, self.decay, is_inside]


def load_controller(env_id):
    return gx.load(ROOT / "agents" / "controllers" / f"{env_id}.json")


def compute_effort_reward(state, action):
    return 1 - action**2 - 0.1 * state.x**2


def sample_weights(network, rows, seed=0, scale=1.0):
    return np.random.default_rng(seed).uniform(-scale, scale, (rows, network.n_weights))


def convert_action(env_id, action):
    return int(action[0] >= 0) if TASKS[env_id].discrete else action


def run_episode(env_id, policy, max_steps, seed=0, **keywords):
    """The return and the last state of an episode, through the env."""
    env = gym.make(env_id, max_episode_steps=max_steps, **keywords)
    observation, _ = env.reset(seed=seed)
    policy.reset()
    episode_return, done = 0.0, False
    while not done:
        observation, reward, *end_flags, _ = env.step(convert_action(env_id, policy(observation)))
        episode_return, done = episode_return + reward, any(end_flags)
    return episode_return, env.unwrapped.state


def assert_identical(actual, expected):
    """Equal in structure and dtype, with no tolerance."""
    if isinstance(expected, dict):
        assert actual.keys() == expected.keys()
        for key in expected:
            assert_identical(actual[key], expected[key])
    elif isinstance(expected, tuple | list) or getattr(expected, "dtype", None) == np.dtype(object):
        for pair in zip(actual, expected, strict=True):
            assert_identical(*pair)
    else:
        np.testing.assert_array_equal(actual, expected, strict=True)


def make_native_and_sync(env_id, n, mode=AutoresetMode.NEXT_STEP, **keywords):
    native = gym.make_vec(env_id, n, autoreset_mode=mode, **keywords)
    assert isinstance(native, CartPoleVectorEnv)
    native.action_space.seed(0)
    return native, gym.make_vec(env_id, n, "sync", {"autoreset_mode": mode}, **keywords)


def assert_same_steps(native, sync, steps):
    end_counts = np.zeros(2, int)
    for _ in range(steps):
        actions = native.action_space.sample()
        result = native.step(actions)
        assert_identical(result, sync.step(actions))
        end_counts += [result[2].sum(), result[3].sum()]
        ended = result[2] | result[3]
        if native.metadata["autoreset_mode"] is AutoresetMode.DISABLED and ended.any():
            assert_identical(*(env.reset(options={"reset_mask": ended}) for env in (native, sync)))
    return end_counts


def run_python(*arguments, cwd=None, **variables):
    """Run a Python subprocess, and assert that it exits with status 0."""
    process = subprocess.run(
        [sys.executable, *map(str, arguments)],
        env=os.environ | {name: str(value) for name, value in variables.items()},
        cwd=cwd,
        capture_output=True,
        text=True,
    )
    assert process.returncode == 0, process.stdout + process.stderr
    return process


def start_command(*arguments, **variables):
    """Start the command in its own process group, with Ctrl-C enabled as in a terminal."""
    return subprocess.Popen(
        [sys.executable, "-c", _RUN_COMMAND, *map(str, arguments)],
        env=os.environ | {name: str(value) for name, value in variables.items()},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    )


def wait_until(condition, timeout=120):
    deadline = time.monotonic() + timeout
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def make_scripted_optimizer(*generations):
    """An optimizer whose `ask` returns each of `generations`, then raises `Exhausted`."""

    class ScriptedOptimizer:
        def __init__(self, network, seed):
            self.remaining = list(generations)

        def ask(self):
            if not self.remaining:
                raise gx.Exhausted("no generations left")
            return self.remaining.pop(0)

        def tell(self, fitness):
            pass

    return ScriptedOptimizer


class OpaqueEnv:
    """An env that exposes only `reset`, `step` and the action space."""

    def __init__(self, env):
        self.action_space, self.step = env.action_space, env.step
        self.reset_count = 0

        def reset(seed):
            self.reset_count += 1
            return env.reset(seed=seed)

        self.reset = reset
