import sys
from dataclasses import dataclass

import numpy as np
import pytest
from helpers import AGENT_PARAMS, ONE_POLE, Pid, make_scripted_optimizer

import gx_cartpole as gx
from gx_cartpole.policies import registry

FACTOR = 1.0


@dataclass(frozen=True)
class Unscaled(gx.Controller):
    """Its gains differ by six orders of magnitude, one is zero, and they do not balance."""

    position: float = 0.0
    angle: float = 3000.0
    rate: float = 0.001

    def compute_action(self, observation, memory):
        x, x_dot, theta, theta_dot = observation
        action = (
            self.position * (x + x_dot) + self.angle * theta / 3000 + 1000 * self.rate * theta_dot
        )
        return FACTOR * action, []


@pytest.mark.parametrize("agent", AGENT_PARAMS)
def test_agent_tunes_fields_or_gives_clear_error(agent):
    if agent in ("neat", "identify", "cosyne", "cne", "esp", "sane"):
        with pytest.raises(ValueError, match=r"makes its own networks|has no layers or neurons"):
            gx.solve(ONE_POLE, agent, network=Unscaled())
        return
    result = gx.solve(ONE_POLE, agent, network=Unscaled(), seed=1, max_evaluations=2000)
    assert result.solved and result.evaluations_to_success > 1
    tuned = Unscaled(result.policy.position, result.policy.angle, result.policy.rate)
    assert tuned == result.policy and gx.verify(ONE_POLE, tuned).solved


def test_candidates_are_offsets_in_units_of_each_start():
    def run_function(objective, seed):
        objective([-3, 0.5, -2])

    for agent in (run_function, make_scripted_optimizer([[-3, 0.5, -2]])):
        generations = []
        result = gx.solve(ONE_POLE, agent, network=Unscaled(), callback=generations.append)
        assert [x.best for x in generations] == [Unscaled(), Unscaled(-3, 4500, -0.001)]
        assert (result.policy, result.evaluations) == (Unscaled(), 2)


def test_search_from_solution_ends_at_once():
    tuned = gx.solve(ONE_POLE, "cmaes", network=Unscaled(), seed=1).policy
    for agent in ("cmaes", lambda objective, seed: objective(np.ones(3))):
        result = gx.solve(ONE_POLE, agent, network=tuned)
        assert (result.policy, result.evaluations, result.reason) == (tuned, 1, "solved")


def test_cmaes_is_unbounded_unless_bound_is_given():
    def find_largest_angle_gain(**settings):
        def score_push(trajectories):
            return trajectories.actions[:, :, 0] * 0.01

        start, rule = Unscaled(angle=3.0), {"fitness_function": score_push, "max_steps": 1}
        result = gx.solve(ONE_POLE, "cmaes", network=start, max_evaluations=300, **rule, **settings)
        return result.policy.angle

    assert 3 < find_largest_angle_gain(bound=2) <= 9 < find_largest_angle_gain()


def test_invalid_requests_are_refused():
    @dataclass(frozen=True)
    class Constant(gx.Controller):
        def compute_action(self, observation, memory):
            return 1, []

    with pytest.raises(ValueError, match="Constant has no float field"):
        gx.solve(ONE_POLE, "random", network=Constant())
    with pytest.raises(ValueError, match="do not give initial"):
        gx.solve(ONE_POLE, "cmaes", network=Pid(), initial="uniform")


def test_stored_study_is_reused_only_for_same_formula_and_start(
    tmp_path, monkeypatch, simulated_seeds
):
    monkeypatch.setattr(registry, "_NETWORK_KINDS", dict(registry._NETWORK_KINDS))
    gx.register_network(Unscaled)

    def run_study(network):
        simulated_seeds.clear()
        return gx.study(ONE_POLE, "cmaes", seeds=[1, 2], network=network, out=tmp_path)

    first = run_study(Unscaled())
    assert run_study(Unscaled()).results == first.results and not simulated_seeds
    assert run_study(Unscaled(angle=2000)).results != first.results and simulated_seeds
    monkeypatch.setattr(sys.modules[__name__], "FACTOR", -0.5)
    assert run_study(Unscaled()).results != first.results and simulated_seeds


def test_workers_use_formula_of_caller(monkeypatch):
    monkeypatch.setattr(sys.modules[__name__], "FACTOR", 0.3)
    local, parallel = (
        gx.study(ONE_POLE, "cmaes", seeds=range(4), network=Unscaled(), workers=x) for x in (1, 2)
    )
    assert parallel.results == local.results
    assert isinstance(parallel.results[0].policy, Unscaled)
