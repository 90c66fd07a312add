"""An env id keeps its dynamics: the fixture holds fitness values that release 0.1.0 computed."""

import json

import numpy as np
import pytest
from helpers import ROOT

import gx_cartpole as gx
from gx_cartpole.policies.registry import deserialize_network

CASES = json.loads((ROOT / "tests" / "fixtures" / "golden_fitness.json").read_text())


@pytest.mark.parametrize("case", CASES, ids=lambda x: f"{x['env']}-{x['network']['kind']}")
def test_fitness_matches_release(case):
    network = deserialize_network(case["network"])
    weights = (np.arange(8 * network.n_weights).reshape(8, -1) ** 2 % 101 - 40) / 64
    actual = gx.evaluate(case["env"], network, weights, **case["keywords"])
    assert actual.tolist() == case["fitness"]
