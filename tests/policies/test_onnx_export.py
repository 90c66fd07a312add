import json
import os
import subprocess

import numpy as np
import pytest
from helpers import DISCRETE, NETWORKS, ONE_POLE, SWING_UP, Mixed, Pid, sample_weights
lazy import onnx
lazy from onnx.reference import ReferenceEvaluator

import gx_cartpole as gx
from gx_cartpole.tasks.registry import TASKS

pytestmark = pytest.mark.needs("onnx")

# ONNX Runtime has no build for Python 3.15, so it runs in the interpreter that this names.
RUNTIME_PYTHON = os.environ.get("ONNXRUNTIME_PYTHON")
RUN_MODELS = """
import pathlib, numpy as np, onnxruntime
for path in pathlib.Path().glob("*.onnx"):
    session, actions = onnxruntime.InferenceSession(path), []
    observations = np.load("observations.npy").astype(path.stem.split("-")[1])
    feed = {x.name: np.zeros((5, x.shape[1]), observations.dtype) for x in session.get_inputs()}
    for feed["observation"] in observations:
        actions.append(session.run(["action"], feed)[0])
        if "state" in feed:
            feed["state"] = session.run(["next_state"], feed)[0]
    np.save(path.stem, actions)
"""


class ThreeInputs(Mixed):
    n_inputs = 3


@pytest.mark.skipif(not RUNTIME_PYTHON, reason="needs ONNXRUNTIME_PYTHON")
def test_onnx_runtime_matches_policy(tmp_path):
    observations = np.random.default_rng(0).normal(size=(6, 5, 3))
    np.save(tmp_path / "observations.npy", observations)
    policies = [network.policy(sample_weights(network, 1, scale=0.5)[0]) for network in NETWORKS]
    policies.append(ThreeInputs())
    tolerances = {"float32": 1e-4, "float64": 1e-12}
    for index, policy in enumerate(policies):
        for dtype in tolerances:
            policy.export_onnx(tmp_path / f"{index}-{dtype}.onnx", dtype)
    subprocess.run([RUNTIME_PYTHON, "-c", RUN_MODELS], cwd=tmp_path, check=True)
    for index, policy in enumerate(policies):
        expected = np.array([policy(batch) for batch in observations]).clip(-1, 1)
        for dtype, tolerance in tolerances.items():
            actual = np.load(tmp_path / f"{index}-{dtype}.npy")
            assert (actual.shape, actual.dtype) == (expected.shape, dtype)
            np.testing.assert_allclose(actual, expected, atol=tolerance, err_msg=str(policy))


@pytest.mark.parametrize("network", NETWORKS, ids=str)
def test_model_passes_onnx_checker(network, tmp_path):
    network.policy(sample_weights(network, 1)[0]).export_onnx(tmp_path / "policy.onnx")
    onnx.checker.check_model(model := onnx.load(tmp_path / "policy.onnx"), full_check=True)
    assert model.graph.input[0].name == "observation"


def test_controller_takes_input_count_from_its_env(tmp_path):
    Pid().attach_env(ONE_POLE).export_onnx(tmp_path / "policy.onnx", "float64")
    onnx.checker.check_model(model := onnx.load(tmp_path / "policy.onnx"), full_check=True)
    feed = {"observation": np.array([[0.1, 0, 0.1, 0]]), "state": np.array([[1.0]])}
    outputs = ReferenceEvaluator(model).run(["action", "next_state"], feed)
    np.testing.assert_allclose(np.ravel(outputs), [0.4002, 1.002])


@pytest.mark.parametrize("env_id", [ONE_POLE, DISCRETE, SWING_UP])
@pytest.mark.parametrize("scale", [0.003, 5])
def test_model_and_metadata_give_force_of_env(env_id, scale, tmp_path):
    task = TASKS[env_id].replace_keywords(**({} if env_id == SWING_UP else {"force_limit": 7}))
    network = gx.Mlp([task.observation_size, 1], output_activation="linear")
    policy = gx.Policy(network, sample_weights(network, 1, scale=scale)[0], task)
    policy.export_onnx(tmp_path / "policy.onnx", "float64")
    model = onnx.load(tmp_path / "policy.onnx")
    metadata = {x.key: json.loads(x.value) for x in model.metadata_props}
    episode = gx.collect_trajectories(task, policy, max_steps=5)
    actions, forces = ReferenceEvaluator(model).run(
        None, {"observation": episode.observations[0, 0, :-1]}
    )
    expected = 2 * episode.actions - 1 if task.discrete else episode.actions
    np.testing.assert_allclose(actions[:, 0], expected[0, 0])
    np.testing.assert_allclose(forces[:, 0], episode.forces[0, 0])
    assert metadata["force_limit"] == (10 if env_id == SWING_UP else 7)
    first = [metadata["observation_names"][0], metadata["observation_scale"][0]]
    assert (first, metadata["step_seconds"]) == (["x", 2.4], 0.02)


@pytest.mark.parametrize("env_id", [ONE_POLE, DISCRETE])
@pytest.mark.parametrize("policy", [Pid(), gx.Elman(4, 1).policy([0.5] * 6)], ids=["pid", "elman"])
def test_non_finite_observation_gives_nan_and_keeps_state(env_id, policy, tmp_path):
    policy.attach_env(env_id).export_onnx(tmp_path / "policy.onnx", "float64")
    observations = np.array([[0, 0, 0.1, 0], [0, np.nan, 0.1, 0], [-np.inf, 0, 0.1, 0]])
    feed = {"observation": observations, "state": np.full((3, 1), 0.25)}
    with np.errstate(invalid="ignore"):
        action, state, force = ReferenceEvaluator(str(tmp_path / "policy.onnx")).run(None, feed)
    assert np.isnan([action, force]).reshape(2, 3).tolist() == [[False, True, True]] * 2
    assert (state[:, 0] == 0.25).tolist() == [False, True, True]
