import errno
import json
import os
import random
import re
import runpy
import shutil

import gymnasium as gym
import numpy as np
import pytest
from helpers import ONE_POLE, ROOT, TWO_POLES

import gx_cartpole as gx
from gx_cartpole.report import tables
from gx_cartpole.report.page import write_page
from gx_cartpole.tasks import registry as task_registry
from gx_cartpole.utils import storage

FIXTURES = ROOT / "tests" / "fixtures" / "version-1"
VERSION_2 = FIXTURES.with_name("version-2")
EXPECTED = json.loads((FIXTURES / "expected.json").read_text())
VERSION_3 = FIXTURES.with_name("version-3")
VERSION_4 = FIXTURES.with_name("version-4")
FEATURES = FIXTURES.with_name("version-2-features")
EXPECTED_FEATURES = json.loads((FEATURES / "expected.json").read_text())
FEATURES_3 = FIXTURES.with_name("version-3-features")
EXPECTED_3 = json.loads((FEATURES_3 / "expected.json").read_text())
NETWORKS = [
    gx.Mlp([4, 3, 1], "relu4", bias=True, skip=True),
    gx.Elman(4, 2, bias=True),
    gx.Linear(4, 2),
    gx.Graph(4, [(0, 9), (9, 5), (4, 5), (5, 9)], recurrent=True),
]


@pytest.mark.parametrize("network", NETWORKS, ids=lambda network: network.kind)
def test_policy_round_trip_is_exact(tmp_path, network):
    rng = np.random.default_rng(0)
    exponents = rng.integers(-320, 300, network.n_weights)
    weights = rng.normal(size=network.n_weights) * 10.0**exponents
    weights[0] = -0.0
    network.policy(weights).save(tmp_path / "new" / "p.json")
    loaded = gx.load(tmp_path / "new" / "p.json")
    assert (loaded.network, loaded.weights.tobytes()) == (network, weights.tobytes())


@pytest.mark.parametrize("name", [name for name in EXPECTED if name.endswith(".json")])
def test_version_1_policy_gives_recorded_actions(name):
    policy = gx.load(FIXTURES / name)
    actions = [policy(observation)[0] for observation in EXPECTED[name]["observations"]]
    assert actions == EXPECTED[name]["actions"]


@pytest.mark.parametrize("name", ["run", "run_swing_up"])
def test_version_1_runs_load(name):
    run = gx.load_run(FIXTURES / name)
    assert EXPECTED[name] == {
        "evaluations": run.result.evaluations,
        "generation_count": len(run.generations),
        "fitness": run.result.fitness,
    }
    assert run.result.policy == gx.load(FIXTURES / name / "policy.json")
    assert gx.verify(run.result.policy.task, run.result.policy).solved == run.result.solved


@pytest.mark.parametrize("name", ["study_tuned", "study_neat"])
def test_version_1_studies_load(name):
    (study,) = gx.load_studies(FIXTURES / name)
    assert [result.evaluations for result in study.results] == EXPECTED[name]["evaluations"]
    assert all(gx.verify(ONE_POLE, result.policy).solved for result in study.results)
    assert "2/2" in tables.text([study])


def test_version_1_policy_keeps_its_observation_scale():
    policy = gx.load(FIXTURES / "spread.json")
    assert policy.task.track_limit == 2.0
    assert policy.task.observation_scale == (2.0, 2.0, np.radians(12), 2.0)
    env = gym.make(policy.task.id, **policy.task.keywords)
    assert env.reset(options={"state": [1, 0, 0, 0]})[0][0] == 0.5


def test_version_2_files_equal_migrated_version_1_files():
    """The version-2 policies are the version-1 ones, loaded and saved again."""
    paths = sorted(VERSION_2.glob("*.json"))
    assert len(paths) == 6
    assert [gx.load(path) for path in paths] == [gx.load(FIXTURES / path.name) for path in paths]


@pytest.mark.parametrize("directory", [VERSION_2, VERSION_3, VERSION_4])
def test_directories_load(directory):
    run, (study,) = gx.load_run(directory / "run"), gx.load_studies(directory / "study")
    assert [result.seed for result in study.results] == [11, 12]
    assert len(run.generations) == run.result.generations
    for result in (run.result, *study.results):
        assert result.policy.task.observation_scale == (1.0, 2.0, 0.25, 2.0)
        assert result.success_rate == gx.verify(result.policy.task, result.policy).success_rate


@pytest.mark.parametrize("name", [x for x in EXPECTED_FEATURES if x.endswith(".json")])
def test_version_2_policy_gives_recorded_state(name):
    policy, expected = gx.load(FEATURES / name), EXPECTED_FEATURES[name]
    arguments = {"seeds": [expected["seed"]], "max_steps": 5, "reward_function": None}
    episode = gx.collect_trajectories(policy.task, policy, **arguments)
    assert episode.final_states[0, 0].tolist() == expected["state_after_5_steps"]


def test_version_2_run_is_continued(tmp_path, simulated_seeds):
    directory = shutil.copytree(FEATURES / "unfinished_run", tmp_path / "run")
    expected, run = EXPECTED_FEATURES["unfinished_run"], gx.load_run(directory)
    assert run.result.evaluations == expected["evaluations"]
    result = gx.solve(TWO_POLES, seed=expected["seed"], out=directory)
    assert result.evaluations == expected["evaluations_when_continued"]
    assert len(simulated_seeds) < result.generations


@pytest.mark.parametrize("name", ["sweep", "study_setup"])
def test_version_2_studies_load(name):
    evaluations = [[x.evaluations for x in y.results] for y in gx.load_studies(FEATURES / name)]
    assert evaluations == list(EXPECTED_FEATURES[name].values())


@pytest.mark.parametrize("name", ["lqg", "gru", "lstm", "jointed", "jointed_swing_up"])
def test_version_3_policy_gives_recorded_actions(name):
    policy, expected = gx.load(FEATURES_3 / f"{name}.json"), EXPECTED_3[f"{name}.json"]
    assert [policy(x)[0] for x in expected["observations"]] == expected["actions"]


@pytest.fixture
def user_code(monkeypatch):
    """The definitions that wrote the directories of `FEATURES_3`."""
    monkeypatch.setitem(task_registry._TASKS, "Drift-v0", task_registry.TASKS[ONE_POLE])
    del task_registry._TASKS["Drift-v0"]
    yield runpy.run_path(FEATURES_3 / "user_code.py")
    del gym.registry["Drift-v0"]


def test_version_3_controller_gives_recorded_actions(user_code):
    policy, expected = gx.load(FEATURES_3 / "controller.json"), EXPECTED_3["controller.json"]
    assert [policy(x)[0] for x in expected["observations"]] == expected["actions"]


@pytest.mark.parametrize("name", [name for name in EXPECTED_3 if name.startswith("study")])
def test_version_3_studies_load(name, user_code):
    (study,) = gx.load_studies(FEATURES_3 / name)
    assert EXPECTED_3[name] == {
        "seeds": [result.seed for result in study.results],
        "evaluations": [result.evaluations for result in study.results],
        "holdout_success_rate": [result.holdout_success_rate for result in study.results],
    }
    assert ("release=0.3.0" in tables.text([study])) == (name in ("study_lag", "study_reward"))


def test_version_3_run_is_continued(tmp_path, simulated_seeds):
    directory = shutil.copytree(FEATURES_3 / "unfinished_run", tmp_path / "run")
    expected = EXPECTED_3["unfinished_run"]
    assert gx.load_run(directory).result.evaluations == expected["evaluations"]
    result = gx.solve(TWO_POLES, seed=expected["seed"], out=directory)
    assert result.evaluations == expected["evaluations_when_continued"]
    assert len(simulated_seeds) < result.generations


@pytest.mark.parametrize("name", ["study_function", "study_task"])
def test_version_3_digest_is_code_version(name, user_code, tmp_path, caplog, simulated_seeds):
    directory = shutil.copytree(FEATURES_3 / name, tmp_path / name)
    arguments = {"env": "Drift-v0", "max_evaluations": 60}
    if name == "study_function":
        arguments = {"env": ONE_POLE, "agent": user_code["run_random"]}
    repeated = gx.study(**arguments, seeds=[11, 12], out=directory)
    assert set(simulated_seeds) == {11, 12}
    (version,) = re.findall(r"code_version='(\w+)'", caplog.text)
    simulated_seeds.clear()
    continued = gx.study(**arguments, seeds=[11, 12, 13], out=directory, code_version=version)
    assert set(simulated_seeds) == {13}
    for study in (repeated, continued):
        assert [x.evaluations for x in study.results[:2]] == EXPECTED_3[name]["evaluations"]
    assert continued in gx.load_studies(directory)  # The row now has the digest of the task.


@pytest.mark.parametrize(
    ("name", "keywords", "is_reused"),
    [
        ("study_lag", {"motor_time_constant": 0.03}, False),
        ("study_random", {"cart_mass": gx.Uniform(0.9, 1.1)}, True),
    ],
)
def test_version_3_study_is_reused_unless_corrected(
    name, keywords, is_reused, tmp_path, simulated_seeds
):
    directory = shutil.copytree(FEATURES_3 / name, tmp_path / name)
    gx.study(ONE_POLE, "tuned", [11], out=directory, **keywords)
    assert bool(simulated_seeds) != is_reused
    assert len(gx.load_studies(directory)) == 2 - is_reused


@pytest.mark.parametrize(
    ("env", "entries", "is_corrected"),
    [
        ({"id": "JointedSwingUp-v0", "step_seconds": 0.01}, {}, True),
        ({"id": "RandomizedSwingUp-v0", "step_seconds": 0.01}, {}, True),
        ({"id": "JointedSwingUp-v0", "step_seconds": 0.02}, {}, False),
        ({"step_seconds": 0.01, "impulses": [[5, 0.1]], "force_noise": 0.1}, {}, False),
        ({"id": "Own-v0", "impulses": [[5, 0.1]]}, {"formula_digest": "ab"}, True),
        ({"id": "Own-v0", "force_noise": 0.1}, {"formula_digest": "ab"}, True),
        ({"min_generalization": 400}, {}, True),
        ({"min_generalization": 200, "fitness": "damping"}, {}, False),
        ({}, {"settings": {"fitness_function": "f"}}, True),
        ({"start_spread": [0.1, 0, 0, 0]}, {"agent_defaults": {}}, True),
        ({"id": "Own-v0"}, {"agent": "cosyne", "settings": {"rollouts": 8}}, True),
        ({"id": "Own-v0"}, {"agent": "cmaes", "settings": {"rollouts": 8}}, False),
        ({"force_noise": 0.1}, {"agent": "cosyne", "settings": {"rollouts": 8}}, False),
        (
            {"id": "RandomizedSwingUp-v0"},
            {"agent": "random", "settings": {"rollouts": 4, "protocol": "fixed"}},
            False,
        ),
    ],
)
def test_corrected_searches_stay_apart(env, entries, is_corrected, tmp_path):
    document = json.loads((FEATURES_3 / "unfinished_run" / "settings.json").read_text())
    document["env"] |= env
    (tmp_path / "settings.json").write_text(json.dumps(document | entries))
    with storage.read_json(tmp_path / "settings.json", "run folder") as content:
        assert content.get("release") == ("0.3.0" if is_corrected else None)


def collect_keys(value, path=""):
    if isinstance(value, list):
        return set().union(*(collect_keys(item, path) for item in value))
    items = value.items() if isinstance(value, dict) else ()
    return {path}.union(*(collect_keys(item, f"{path}/{key}") for key, item in items))


def test_stored_keys_match_version_4(tmp_path):
    keywords = {"start_spread": 0.05, "observation_scale": [1, 2, 0.25, 2]}
    gx.solve(ONE_POLE, "tuned", seed=11, out=tmp_path / "run", **keywords)
    gx.study(ONE_POLE, "tuned", [11, 12], out=tmp_path / "study", **keywords)
    gx.solve(TWO_POLES, "cosyne", seed=11, max_evaluations=60, out=tmp_path / "unsolved_run")
    for path in VERSION_2.glob("*.json"):
        gx.load(path).save(tmp_path / path.name)
    paths = list(VERSION_4.rglob("*.json"))
    assert len(paths) > 10
    for path in paths:
        files = tmp_path / path.relative_to(VERSION_4), path
        actual, expected = (collect_keys(json.loads(x.read_text())) for x in files)
        assert all("/versions/" in key for key in actual ^ expected)  # Extras may be missing.


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("indent", [None, "\t", 4])
def test_load_accepts_editor_encodings(tmp_path, encoding, indent):
    document = json.loads((FIXTURES / "mlp.json").read_text())
    text = json.dumps(document, indent=indent, sort_keys=True)
    (tmp_path / "p.json").write_text(text + "\n\n", encoding=encoding, newline="\r\n")
    assert gx.load(tmp_path / "p.json") == gx.load(FIXTURES / "mlp.json")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"version": 1', '"version": 5', "upgrade gx-cartpole"),
        ("gx-cartpole policy", "gx-cartpole run", "'gx-cartpole run'"),
        ('"weights": [', '"weights": [1, ', "shape"),
        ('"weights"', '"wieghts"', "Did you mean 'weights'"),
        ('"weights"', '"weights": [], "weights"', "appears twice"),
        ('"bias"', '"bais"', "bais"),
        ('"bias": false', '"bias": "false"', "True or False"),
        ('"mlp"', '"os.system"', "unknown network kind"),
        (ONE_POLE, "GomezCartPoleNoVelocity-v0", "another task"),
        ("]\n}", "", "not complete"),
        ('"weights": [', '"weights": ' + "[" * 10**6, "nested too deeply"),
    ],
    ids=lambda text: text[:20],
)
def test_load_rejects_invalid_edits(tmp_path, old, new, message):
    (tmp_path / "p.json").write_text((FIXTURES / "mlp.json").read_text().replace(old, new))
    with pytest.raises(ValueError, match=rf"p\.json.*{message}"):
        gx.load(tmp_path / "p.json")


@pytest.mark.parametrize("weight", [float("nan"), float("inf"), None, True, "0.5", 10**400])
def test_load_rejects_non_finite_weights(tmp_path, weight):
    document = json.loads((FIXTURES / "mlp.json").read_text())
    document["weights"][3] = weight
    (tmp_path / "p.json").write_text(json.dumps(document))
    with pytest.raises(ValueError, match="weights"):
        gx.load(tmp_path / "p.json")


def corrupt_document(text, rng):
    """The text truncated, or with one value removed or replaced."""
    if rng.random() < 0.1:
        return text[: rng.randrange(len(text) - 2)]
    document = parent = json.loads(text)
    while True:
        key = rng.choice(list(parent) if isinstance(parent, dict) else range(len(parent)))
        if not (isinstance(parent[key], dict | list) and parent[key] and rng.random() < 0.8):
            break
        parent = parent[key]
    parent[key] = rng.choice(
        [None, -1, 0, 2.5, 10**30, float("nan"), "x", [], [[]], {}, {"a": 1}, True]
    )
    if rng.random() < 0.2:
        del parent[key]
    return json.dumps(document)


def load_and_call_policy(path):
    policy = gx.load(path)
    assert abs(policy(np.ones(policy.network.n_inputs))) <= 1


READERS = {
    **{f"{kind}.json": load_and_call_policy for kind in ("mlp", "elman", "linear", "graph")},
    "run/run.json": lambda path: write_page(gx.load_run(path.parent), path.with_name("p.html"), 5),
    "study_tuned/settings.json": lambda path: gx.load_studies(path.parent),
    "study_tuned/results/GomezCartPole-v0_tuned/seed-11.json": lambda path: tables.format_csv(
        gx.load_studies(path.parents[2])
    ),
}


@pytest.mark.parametrize("name", READERS)
def test_corrupt_file_loads_or_raises_value_error(tmp_path, name):
    path = shutil.copytree(FIXTURES, tmp_path / "copy") / name
    text, rng, rejection_count = path.read_text(), random.Random(0), 0
    for _ in range(200):
        path.write_text(corrupt_document(text, rng))
        try:
            READERS[name](path)
        except ValueError as error:
            assert f"cannot read {path}" in str(error)
            rejection_count += 1
    assert rejection_count > 80


def test_save_is_atomic_on_full_disk(tmp_path, monkeypatch):
    def raise_disk_full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    old = gx.Mlp([1, 1]).policy([1.0])
    old.save(tmp_path / "p.json")
    monkeypatch.setattr(os, "fsync", raise_disk_full)
    with pytest.raises(OSError, match=r"cannot write .*p\.json: No space"):
        gx.Mlp([1, 1]).policy([2.0]).save(tmp_path / "p.json")
    assert [gx.load(path) for path in tmp_path.iterdir()] == [old]


def test_solve_saves_run_and_rejects_other_settings(tmp_path):
    generations = []
    result = gx.solve(TWO_POLES, "tuned", seed=1, out=tmp_path, callback=generations.append)
    for other in ({"seed": 2}, {"seed": 1, "gravity": 9.81}):
        with pytest.raises(ValueError, match=f"other settings \\({list(other)[-1]} is"):
            gx.solve(TWO_POLES, "tuned", out=tmp_path, **other)
    run = gx.load_run(tmp_path)
    assert (run.result, run.generations) == (result, generations)


def test_solve_rejects_unusable_directory_early(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(ValueError, match="holds other files"):
        gx.solve(ONE_POLE, out=tmp_path, callback=pytest.fail)
    with pytest.raises(OSError, match="cannot write"):
        gx.solve(ONE_POLE, out=tmp_path / "notes.txt" / "run", callback=pytest.fail)
