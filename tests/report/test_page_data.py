"""What the pages embed, their limits and their errors. No browser is needed."""

import base64
import dataclasses
import json
import re

import numpy as np
import pytest
from helpers import (
    NETWORKS,
    ONE_POLE,
    ONE_POLE_NO_VELOCITY,
    RANDOMIZED,
    SWING_UP,
    TWO_POLES,
    TWO_POLES_NO_VELOCITY,
    Pid,
    compute_effort_reward,
    load_controller,
    sample_weights,
)

import gx_cartpole as gx
from gx_cartpole.cli.main import main
from gx_cartpole.policies.activations import ACTIVATIONS
from gx_cartpole.report import plots
from gx_cartpole.report.page import diagram, write_page
from gx_cartpole.report.page import run as run_page
from gx_cartpole.report.page.activations import ActivationRecorder
from gx_cartpole.report.quantities import Column, list_observation_names, unwrap_angle
from gx_cartpole.search.run_directory import Run
from gx_cartpole.tasks.registry import TASKS


def read_data(path):
    text = path.read_text(encoding="utf-8")
    return json.loads(re.search(r'type="application/json">(.*?)</script>', text)[1])


def decode_episode(data, policy_index=-1):
    """The episode, and its values and its activations with a row per frame."""
    episode = data["episodes"][data["policies"][policy_index]["episode"]]
    values = np.frombuffer(base64.b64decode(episode["values"]), "<f4")
    values = values.reshape(-1, len(data["quantities"]))
    activations = np.frombuffer(base64.b64decode(episode["activations"]), "<f2")
    return episode, values, activations.reshape(len(values), -1)


@pytest.fixture
def replay_policy(tmp_path):
    def replay_policy(env, policy, **arguments):
        gx.replay(env, policy, tmp_path / "p.html", **arguments)
        return decode_episode(read_data(tmp_path / "p.html"))

    return replay_policy


def test_page_holds_first_and_last_steps(replay_policy, env_id):
    policy = load_controller(env_id)
    episode, values, _ = replay_policy(env_id, policy, steps=30, seed=3)
    expected = gx.collect_trajectories(env_id, policy, seeds=[3])
    states, forces = expected.states[0, 0], np.pad(expected.forces[0, 0], (0, 1), "edge")
    steps = [*range(31), *range(-31, 0)]
    assert episode["lastStep"] == TASKS[env_id].max_steps
    assert episode["outcome"]["kind"] == "success"
    np.testing.assert_array_equal(values[:, : states.shape[1]], states[steps].astype(np.float32))
    np.testing.assert_array_equal(values[:, -1], forces[steps].astype(np.float32))


def test_recurrent_activations_are_correct_after_omitted_steps(replay_policy):
    policy = load_controller(TWO_POLES_NO_VELOCITY)
    _, values, activations = replay_policy(TWO_POLES_NO_VELOCITY, policy, steps=5000)
    wiring = policy.network.wiring
    assert wiring.recurrent_size and len(values) == 10_002
    actions = wiring.gain * activations[:, -1] + wiring.offset
    np.testing.assert_allclose(actions, values[:, -3], atol=2e-3)


@pytest.mark.parametrize("network", NETWORKS, ids=range(len(NETWORKS)))
def test_recorded_output_equals_policy_action(network):
    policy, wiring = network.policy(sample_weights(network, 1)[0]), network.wiring
    indices = diagram.build_diagram(policy, ["a", "b", "c"]).activation_indices
    observations, is_recorded = np.random.default_rng(0).normal(size=(9, 3)), np.arange(9) % 3 != 1
    activations = ActivationRecorder(policy, 3, indices).record_steps(observations, is_recorded)
    expected = np.concatenate([policy(x) for x in observations])[is_recorded]
    np.testing.assert_allclose(wiring.gain * activations[:, -1] + wiring.offset, expected)


def test_history_nodes_have_delayed_names_and_values():
    policy = gx.Linear(1, history=2).policy([0.01] * 5)
    indices, content = diagram.build_diagram(policy, ["x"])
    labels = [node.label for node in content["nodes"]]
    assert labels == ["x", "x[t−1]", "out[t−1]", "x[t−2]", "out[t−2]", "out"]
    observations = np.array([[1.0], [2.0], [3.0], [4.0]])
    activations = ActivationRecorder(policy, 1, indices).record_steps(
        observations, np.ones(4, bool)
    )
    assert activations[:, 3].tolist() == [1, 1, 1, 2]
    assert activations[1:, 2].tolist() == activations[:-1, 5].tolist()


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_diagram_describes_activation_as_formula(activation):
    network = gx.Mlp([1, 1, 1], activation=activation, output_activation=activation)
    content = diagram.build_diagram(network.policy([1, 1]), ["x"]).content
    assert content["note"].startswith("Multilayer perceptron, 2 weights.")
    for text in (content["note"], content["nodes"][1].description):
        assert "where z is" in text and not re.search("sigmoid49|relu|_", text)


def test_only_wrapped_angles_are_unwrapped():
    angle, wrapped = Column("θ", unit="°", scale=180 / np.pi), np.array([3.3, -2.9, 3.0])
    np.testing.assert_allclose(unwrap_angle(angle, wrapped), [3.3, 2 * np.pi - 2.9, 3.0])
    assert unwrap_angle(angle._replace(unit="°/s"), wrapped) is wrapped
    assert unwrap_angle(angle, np.array([0.0, 4.0, 8.0])).tolist() == [0, 4, 8]


def test_controller_diagram_has_values_that_action_reads():
    controller = Pid(gains=(1,))
    indices, content = diagram.build_diagram(controller, list("abcd"))
    assert [node.label for node in content["nodes"]] == [*"abcd", "memory[0]", "out"]
    assert content["links"] == [(0, 5, None), (2, 5, None), (4, 5, None)]
    observations, is_recorded = np.ones((3, 4)), np.array([True, False, True])
    activations = ActivationRecorder(controller, 4, indices).record_steps(observations, is_recorded)
    np.testing.assert_allclose(activations[:, -2:], [[0, 1.002], [0.04, 1.006]])


def test_large_network_is_reduced_to_strongest_links():
    network = gx.Mlp([4, *[100] * 6, 1])
    weights = sample_weights(network, 1)[0]
    weights[1234] = 9
    content = diagram.build_diagram(network.policy(weights), list("abcd")).content
    assert len(content["nodes"]) == diagram.MAX_NODES and content["nodes"][-1].kind == "output"
    assert len(content["links"]) == diagram.MAX_LINKS
    assert max(weight for _, _, weight in content["links"]) == 9
    assert len({content["nodes"][target].column for _, target, _ in content["links"]}) == 7
    assert {node.label for node in content["nodes"]} >= set("abcd")
    assert f"of {network.n_weights:,} links" in content["note"]


@pytest.mark.parametrize(
    ("task", "expected"),
    [
        (TASKS[TWO_POLES], ["x", "ẋ", "θ₁", "θ̇₁", "θ₂", "θ̇₂"]),
        (TASKS[ONE_POLE_NO_VELOCITY].replace_keywords(**RANDOMIZED), ["x", "θ"]),
        (TASKS[SWING_UP], ["x", "ẋ", "sin θ", "cos θ", "θ̇"]),
    ],
)
def test_observation_names_have_page_symbols(task, expected):
    assert list_observation_names(task) == expected


@pytest.mark.parametrize(
    ("env_id", "weights", "keywords", "cause", "entry"),
    [
        (ONE_POLE, [0] * 4, {}, r"the pole falls \(θ = 12\.\d+°, beyond ±12°\)", 2),
        (TWO_POLES, [1] * 6, {}, r"pole 2 falls \(θ₂ = .*°, beyond ±36°\)", 4),
        (ONE_POLE, [0, 0, 1, 1], {"track_limit": 0.5}, r"leaves the track .* beyond ±0\.5 m", 0),
        (SWING_UP, [0, 0, 0, -1, 0], {}, r"leaves the track .* beyond ±2\.4 m", 0),
        (SWING_UP, [-1, -1, 0, 0, 0], {}, r"step 300: too few upright steps .*\(0\)", None),
    ],
)
def test_outcome_names_cause(replay_policy, env_id, weights, keywords, cause, entry):
    outcome = replay_policy(env_id, gx.Linear(len(weights)).policy(weights), **keywords)[0][
        "outcome"
    ]
    assert re.search(cause, outcome["text"]) and outcome["entry"] == entry
    assert outcome["kind"] == "failure"


def test_callable_runs_for_steps_only(replay_policy):
    policy = load_controller(ONE_POLE)
    episode, values, _ = replay_policy(ONE_POLE, lambda x: policy(x), steps=40)
    assert (len(values), episode["network"], episode["outcome"]["kind"]) == (41, None, "unfinished")


def test_command_applies_seed_and_keywords(tmp_path):
    keywords = RANDOMIZED | {"reward_function": compute_effort_reward, "dtype": "float32"}
    policy = gx.solve(ONE_POLE, seed=2, max_evaluations=20, out=tmp_path, **keywords).policy
    cases = [([], 2, {}), (["--seed", "7"], 7, {}), (["--set", "gravity=3"], 2, {"gravity": 3})]
    for options, seed, changes in cases:
        assert main(["replay", str(tmp_path), "--steps", "4", *options]) == 0
        _, values, _ = decode_episode(read_data(tmp_path / "replay.html"))
        expected = gx.collect_trajectories(
            policy.task, policy, seeds=[seed], max_steps=4, **changes
        )
        np.testing.assert_array_equal(values[:5, :4], expected.states[0, 0].astype(np.float32))
        text = (tmp_path / "replay.html").read_text(encoding="utf-8")
        assert f"reset seed {seed}." in text and ("gravity=3" in text) == bool(changes)


def test_title_names_changed_keywords_and_settings(tmp_path):
    gx.solve(TWO_POLES, gravity=1.62, sigma=0.25, max_evaluations=20, out=tmp_path)
    write_page(tmp_path, tmp_path / "p.html")
    title = re.search("<h1>(.*)</h1>", (tmp_path / "p.html").read_text(encoding="utf-8"))[1]
    assert "gravity=1.62" in title and "sigma=0.25" in title


@pytest.mark.parametrize(
    ("limit", "value"),
    [("MAX_GENERATIONS", 9), ("MAX_EPISODE_BYTES", 20_000), ("MAX_OPERATIONS", 50_000)],
)
def test_long_run_is_sampled_evenly_within_limit(tmp_path, monkeypatch, limit, value):
    result = gx.solve(ONE_POLE, max_evaluations=1)
    policies = map(gx.Linear(4).policy, sample_weights(gx.Linear(4), 10_000, scale=0.01))
    generations = [gx.Generation(i, i, 1.0, 1.0, x) for i, x in enumerate(policies, 1)]
    result = dataclasses.replace(result, policy=gx.Policy(gx.Linear(4), [0] * 4, TASKS[ONE_POLE]))
    monkeypatch.setattr(run_page, limit, value)
    write_page(Run(result, generations), tmp_path / "p.html")
    data = read_data(tmp_path / "p.html")
    numbers = [int(policy["key"]) for policy in data["policies"][:-1]]
    assert 5 <= len(numbers) < 30 and (numbers[0], numbers[-1]) == (1, 10_000)
    assert np.diff(numbers).max() < 2600 and len(data["curve"]) < run_page.MAX_CURVE_POINTS + 30


def test_study_page_reports_plot_over_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(plots, "MAX_PANELS", 1)
    write_page(gx.sweep(ONE_POLE, "random", {"gravity": [5, 9]}, [0]), tmp_path / "p.html")
    text = (tmp_path / "p.html").read_text(encoding="utf-8")
    assert text.count("Not plotted: the number of envs") == 2 and text.count("<img") == 1


def test_invalid_arguments_raise_and_write_nothing(tmp_path, capsys):
    study = gx.study(ONE_POLE, "random", [0], out=tmp_path / "study")
    result, path = study.results[0], tmp_path / "p.html"
    for source, arguments, message in [
        (result, {"steps": 5001}, "steps"),
        (result, {"seed": -1}, "seed"),
        (result, {"gravty": 1}, "gravty"),
        (result, {"env": TWO_POLES}, "4 inputs"),
        (result.policy, {}, "not a Policy"),
        (study, {"seed": 1}, "no episodes"),
        ([], {}, "finished seed"),
    ]:
        with pytest.raises(ValueError, match=message):
            write_page(source, path, **arguments)
    with pytest.raises(ValueError, match=r"end in \.html"):
        write_page(result, tmp_path / "p.png")
    assert main(["replay", str(tmp_path / "study"), "--out", str(tmp_path / "p.gif")]) == 2
    assert "holds a study" in capsys.readouterr().err
    assert [x.name for x in tmp_path.iterdir()] == ["study"]
