from dataclasses import dataclass

import numpy as np
import pytest
from helpers import ONE_POLE

import gx_cartpole as gx
from gx_cartpole.policies import registry
from gx_cartpole.policies.wiring import Layer, Wiring


@dataclass(frozen=True)
class Subset(gx.Network):
    kind = "subset"
    n_inputs: int
    indices: tuple[int, ...]

    @property
    def n_weights(self):
        return len(self.indices)

    def wire(self):
        layer = Layer(self.indices, np.arange(self.n_weights)[None], "tanh")
        return Wiring(self.n_inputs, 0, [layer])


def test_registered_network_round_trips(tmp_path, monkeypatch):
    monkeypatch.setattr(registry, "_NETWORK_KINDS", dict(registry._NETWORK_KINDS))
    network = Subset(4, (3, 2))
    network.policy([0.5, 2]).save(tmp_path / "policy.json")
    with pytest.raises(ValueError, match=r"call gx\.register_network first"):
        gx.load(tmp_path / "policy.json")
    assert gx.register_network(Subset) is Subset
    assert gx.load(tmp_path / "policy.json")([9, 9, 0.1, 0.2]) == pytest.approx(np.tanh(0.3))
    settings = {"network": network, "max_evaluations": 50}
    study = gx.study(ONE_POLE, "cmaes", [1, 2], workers=2, out=tmp_path / "study", **settings)
    assert gx.load_studies(tmp_path / "study") == [study]


def test_register_network_keeps_built_in_kinds():
    with pytest.raises(ValueError, match="'mlp' is built in"):
        gx.register_network(type("Other", (Subset,), {"kind": "mlp"}))


def test_subclass_does_not_load_as_parent(tmp_path):
    type("Derived", (gx.Mlp,), {})([1, 1]).policy([1]).save(tmp_path / "policy.json")
    with pytest.raises(ValueError, match="unknown network kind 'Derived'"):
        gx.load(tmp_path / "policy.json")
