import numpy as np
import pytest
from helpers import ONE_POLE

import gx_cartpole as gx
from gx_cartpole.agents import registry
from gx_cartpole.cli.main import main
from gx_cartpole.report import tables


class GaussianSearch:
    def __init__(self, network, seed, *, scale=1.0):
        self.rng, self.scale, self.size = np.random.default_rng(seed), scale, network.n_weights

    def ask(self):
        return self.rng.normal(0, self.scale, (20, self.size))

    def tell(self, fitness):
        pass

    def centre(self):
        return np.zeros(self.size)


class LinearSearch(GaussianSearch):
    def __init__(self, n_inputs, seed):
        self.network = gx.Linear(n_inputs)
        super().__init__(self.network, seed)

    def ask(self):
        return [self.network.policy(row) for row in super().ask()]


@pytest.fixture(autouse=True)
def register_agents():
    gx.register_agent("gaussian", GaussianSearch, summary="independent samples")
    gx.register_agent("linear", LinearSearch, kind="topology")
    yield
    del registry._AGENTS["gaussian"], registry._AGENTS["linear"]


@pytest.mark.parametrize(("name", "settings"), [("gaussian", {"scale": 2}), ("linear", {})])
def test_registered_agent_runs_on_workers(tmp_path, name, settings):
    study = gx.study(ONE_POLE, name, [1, 2], workers=2, out=tmp_path, **settings)
    assert study.results == [gx.solve(ONE_POLE, name, seed=x, **settings) for x in (1, 2)]
    assert all(study.results) and study.summary()["settings"] == settings
    assert tables.text(gx.load_studies(tmp_path)).splitlines()[2].startswith(name)


def test_registered_agent_is_available_by_name(capsys):
    assert main(["list"]) == 0 and "independent samples" in capsys.readouterr().out
    expected = gx.solve(ONE_POLE, "gaussian", network=gx.Mlp([4, 1])).policy
    assert gx.solve(ONE_POLE, "tuned", optimizer="gaussian").policy == expected


def test_register_agent_keeps_built_in_names():
    with pytest.raises(ValueError, match="'cmaes' is built in"):
        gx.register_agent("cmaes", GaussianSearch)


def test_setting_collision_names_both_owners():
    def create_optimizer(network, seed, start=0, rollouts=1):
        return GaussianSearch(network, seed)

    assert gx.solve(ONE_POLE, create_optimizer)
    message = f"setting of create_optimizer and a keyword of {ONE_POLE}"
    with pytest.raises(ValueError, match=message):
        gx.solve(ONE_POLE, create_optimizer, start=[0, 0, 0.1, 0])
    with pytest.raises(ValueError, match="rollouts is ambiguous"):
        gx.solve(ONE_POLE, create_optimizer, start_spread=0.01, rollouts=2)
