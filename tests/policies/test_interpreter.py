"""Interpreted controllers give the bits of compiled ones, and compile nothing."""

import math
import operator
import random
from dataclasses import dataclass

import numpy as np
import pytest
from helpers import ONE_POLE, Mixed, Pid, run_episode

import gx_cartpole as gx
from gx_cartpole.agents import registry
from gx_cartpole.policies import traced_step
from gx_cartpole.policies.batched import BatchRunner
from gx_cartpole.rollout.lane_steps import compile_lane_steps

m = gx.math
FUNCTIONS = [
    *(operator.add, operator.sub, operator.mul, m.atan2, m.minimum),
    *(
        lambda a, b: a / (1 + b * b),
        lambda a, b: a % 0.3 - m.floor(b),
        lambda a, b: m.fma(a, b, 0.1),
    ),
    *(lambda a, b: m.sin(a) * m.cos(-b), lambda a, b: m.tanh(a) * m.exp(-abs(b))),
    lambda a, b: m.log(1 + m.sqrt(abs(a))) + (a >= b) - (a <= 0.1),
    lambda a, b: m.where((a == b) | (a > 0) & ~(b != 0) ^ (b < 0), a, b),
]


@dataclass(frozen=True)
class RandomFormula(gx.Controller):
    seed: int
    length: int = 30
    gain: float = 0.5

    @property
    def memory_size(self):
        return self.seed % 3

    def compute_action(self, observation, memory):
        rng, values = random.Random(self.seed), [*observation, *memory, self.gain]
        for _ in range(self.length):
            values.append(rng.choice(FUNCTIONS)(values[-1], rng.choice(values)))
        return m.tanh(values[-1]) + observation[2], [*memory[1:], values[-2]][: len(memory)]


@pytest.mark.parametrize("controller", [Mixed(), RandomFormula(1), RandomFormula(2)], ids=repr)
def test_interpreted_step_has_bits_of_compiled_step(controller):
    interpreted = controller.network.get_computation(3)
    observations = np.random.default_rng(0).normal(size=(5, 19, 3))
    outputs = []
    for step in (interpreted, interpreted.select_form(None, seconds=10.0)):
        runner = BatchRunner(step, controller.weights, 19, step.state_indices)
        states = np.zeros((19, step.recurrent_size))
        outputs.append([runner.compute_actions(x, states, states).tolist() for x in observations])
    assert step.kernel_features != interpreted.kernel_features
    assert outputs[0] == outputs[1]


def test_controllers_of_different_structure_share_one_kernel():
    controllers = [Pid(), *(RandomFormula(seed, 1 + seed) for seed in range(40))]
    gx.evaluate(ONE_POLE, controllers[:2], max_steps=1), gx.evaluate(ONE_POLE, controllers[::2])
    kernel_count = compile_lane_steps.cache_info().currsize
    episodes = gx.collect_trajectories(ONE_POLE, controllers, max_steps=50)
    for controller, state in zip(controllers, episodes.final_states[:, 0], strict=True):
        np.testing.assert_array_equal(run_episode(ONE_POLE, controller, 50)[1], state)
    assert compile_lane_steps.cache_info().currsize <= kernel_count + 1  # It may be a narrower one.


def test_formula_is_compiled_during_its_episode_once_that_pays(monkeypatch):
    controller = Pid()
    states = []
    for seconds in (np.inf, 0.0):
        monkeypatch.setattr(traced_step, "estimate_compile_seconds", lambda _, x=seconds: x)
        step = controller.network.get_computation(4)
        step._interpreted_seconds.clear()
        states.append(gx.collect_trajectories(ONE_POLE, controller).final_states.tolist())
        assert (step.select_form(*step._interpreted_seconds, 0.0) is step) == bool(seconds)
    assert states[0] == states[1]


def test_long_formula_is_never_compiled():
    step = RandomFormula(0, 300).network.get_computation(4)
    assert len(step.trace.operations) > 2000 and step.select_form(None, 1e6) is step


def test_agent_proposes_controllers_of_different_structure(monkeypatch):
    class Proposer:
        def __init__(self, n_inputs, seed):
            self.generations = [
                [RandomFormula(0, 3), RandomFormula(1, 9)],
                [RandomFormula(2), Pid()],
            ]

        def ask(self):
            return self.generations.pop(0)

        def tell(self, fitness):
            assert fitness.tolist() == [
                gx.evaluate(ONE_POLE, RandomFormula(*x))[0] for x in ((0, 3), (1, 9))
            ]

    spec = registry.AgentSpec("proposer", Proposer, kind=registry.AgentKind.TOPOLOGY)
    monkeypatch.setitem(registry._AGENTS, "proposer", spec)
    result = gx.solve(ONE_POLE, "proposer")
    assert (result.policy, result.evaluations_to_success) == (Pid(), 4)


def test_random_draw_is_refused_after_many_formulas_of_a_class():
    @dataclass(frozen=True)
    class Power(gx.Controller):
        exponent: int

        def compute_action(self, observation, memory):
            factor = random.random() if self.exponent > 20 else 1.0
            return math.prod([observation[0]] * self.exponent, start=factor), []

    assert Power(20)(np.ones(4)) == 1
    gx.evaluate(ONE_POLE, [Power(x) for x in range(1, 21)])
    with pytest.raises(ValueError, match="differs between two calls"):
        Power(21)(np.ones(4))
