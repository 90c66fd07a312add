import json

import gymnasium as gym
import numpy as np
import pytest
from helpers import ONE_POLE, ROOT, TWO_POLES

import gx_cartpole as gx
from gx_cartpole import planning
from gx_cartpole.cli.main import main

SAMPLE = ROOT / "tests" / "fixtures" / "planner" / "version-3.json"
PLANT = {"observation_noise": 0.01, "action_delay": gx.Uniform(0, 2), "motor_time_constant": 0.03}


def compute_cost(state, action):
    return (state.x - 0.2) ** 2 + 10 * state.theta**2


def compute_terminal_cost(state):
    return 100 * state.theta**2


@pytest.mark.parametrize("is_true", [False, True])
@pytest.mark.parametrize(
    ("settings", "functions"),
    [
        ({"state_costs": [2, 1, 5, 1], "effort": 0.1, "track_limit": 0.2, "action_delay": 1}, {}),
        ({"feedback": False, "horizon": 9, "samples": 40, "elites": 3, "iterations": 3}, {}),
        (
            {"spread": 0.3, "seed": 2**63 + 1},
            {"cost_function": compute_cost, "terminal_cost": compute_terminal_cost},
        ),
    ],
)
def test_loaded_planner_has_same_actions(tmp_path, is_true, settings, functions):
    env = gym.make(ONE_POLE, **PLANT)
    scale = planning.observation_scale(env)
    model = planning.TrueModel(env) if is_true else planning.fit(planning.record(env, scale))
    planner = planning.Planner(model, scale, **settings, **functions)
    planner.save(tmp_path / "planner.json")
    loaded = planning.load(tmp_path / "planner.json", **functions)
    expected, actual = (
        gx.collect_trajectories(x.task, x, max_steps=30).actions for x in (planner, loaded)
    )
    np.testing.assert_array_equal(actual, expected)


def test_sample_balances_and_keeps_its_content(tmp_path):
    planner = planning.load(SAMPLE)
    assert gx.evaluate(planner.task, planner, max_steps=300) == [300]
    planner.save(tmp_path / "planner.json")
    saved, original = (json.loads(x.read_text()) for x in (tmp_path / "planner.json", SAMPLE))
    assert saved | {"version": 3} == original


def test_version_3_planner_gives_recorded_actions():
    directory = ROOT / "tests" / "fixtures" / "version-3-features"
    expected = json.loads((directory / "expected.json").read_text())["planner.json"]
    planner = planning.load(directory / "planner.json")
    actions = [planner(x)[0] for x in expected["observations"]]
    np.testing.assert_allclose(actions, expected["actions"], rtol=1e-9)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda x: x.pop("scale"), "'scale' is missing"),
        (lambda x: x["settings"].pop("horizon"), "'horizon' is missing"),
        (lambda x: x["settings"].update(horizn=5), "Did you mean 'horizon'"),
        (lambda x: x["settings"].update(samples=10**9), "samples must be from 2"),
        (lambda x: x["model"].update(features="os.system"), "unknown features"),
        (lambda x: x["model"]["coefficients"].pop(), r"coefficients must have shape \(5, 4\)"),
        (lambda x: x.update(scale=[True, 1, 1, 1]), "scale must hold numbers only"),
        (lambda x: x.update(env={"id": TWO_POLES}), "coefficients has 4 columns"),
        (lambda x: x.update(env=None, model={"kind": "true"}), 'needs an "env"'),
        (lambda x: x.update(version=99), "upgrade gx-cartpole"),
    ],
)
def test_load_names_cause_of_damage(tmp_path, capsys, edit, message):
    edit(document := json.loads(SAMPLE.read_text()))
    (path := tmp_path / "edited.json").write_text(json.dumps(document))
    with pytest.raises(ValueError, match=f"edited.json.*{message}") as error:
        planning.load(path)
    assert main(["verify", str(path)]) == 2
    assert str(error.value) in capsys.readouterr().err


def test_load_requires_saved_function(tmp_path):
    model, path = planning.TrueModel(ONE_POLE), tmp_path / "planner.json"
    planning.Planner(model, np.ones(4), cost_function=compute_cost).save(path)
    with pytest.raises(ValueError, match="only the name of the cost_function compute_cost"):
        planning.load(path)
    with pytest.raises(ValueError, match="differs from the saved compute_cost"):
        planning.load(path, cost_function=lambda s, a: (s.x - 0.3) ** 2 + 10 * s.theta**2)
    with pytest.raises(ValueError, match="has no terminal_cost"):
        planning.load(path, cost_function=compute_cost, terminal_cost=compute_terminal_cost)


def test_save_rejects_custom_features(tmp_path):
    sample = planning.load(SAMPLE)
    model = planning.Model(lambda state, force: [*state, force], sample.model.coefficients)
    with pytest.raises(ValueError, match="cannot hold the features <lambda>"):
        planning.Planner(model, sample.scale).save(tmp_path / "planner.json")
    assert not list(tmp_path.iterdir())


def test_wrong_loader_names_right_one():
    with pytest.raises(ValueError, match=r"open it with gx_cartpole\.planning\.load"):
        gx.load(SAMPLE)
    with pytest.raises(ValueError, match=r"open it with gx\.load"):
        planning.load(ROOT / "tests" / "fixtures" / "version-3" / "mlp.json")


def test_command_opens_planner(tmp_path, capsys):
    assert main(["replay", str(SAMPLE), "--out", str(tmp_path / "a.html"), "--steps", "20"]) == 0
    assert (tmp_path / "a.html").exists()
    assert main(["verify", str(SAMPLE), "--set", "force_limit=0.1"]) == 1
    assert "not solved" in capsys.readouterr().out
