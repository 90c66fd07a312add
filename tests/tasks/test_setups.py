import json
import math
import re
from fractions import Fraction

import gymnasium as gym
import numpy as np
import oracles
import pytest
from helpers import (
    DISCRETE,
    GOMEZ,
    ONE_POLE,
    ROOT,
    TWO_POLES,
    TWO_POLES_NO_VELOCITY,
    assert_identical,
    assert_same_steps,
    make_native_and_sync,
    sample_weights,
)

import gx_cartpole as gx
from gx_cartpole.cli.main import main
from gx_cartpole.report import tables

PAPERS = ["gomez2008", "stanley2002", "igel2009"]


def read_documented_values(setup):
    """The numbers in each row of the table in docs/setups.md, which is the specification."""
    text = (ROOT / "docs" / "setups.md").read_text(encoding="utf-8")
    lines = text[text.index("| detail |") :].split("\n\n")[0].splitlines()[2:]
    rows = {x[1]: x[2:] for line in lines if (x := line.split("|"))}
    values = {}
    for name, (default, *cells) in rows.items():
        cell = cells[PAPERS.index(setup)].replace("as the default", default).replace("none", "0")
        values[name.strip()] = [float(Fraction(x)) for x in re.findall(r"\d[\d./]*(?<!\.)", cell)]
    return values


@pytest.mark.parametrize("setup", PAPERS)
@pytest.mark.parametrize("index", range(4))
def test_setup_episode_matches_documented_table(setup, index):
    table, pole_count = read_documented_values(setup), 1 + index // 2
    (friction,), (angle,) = table["track friction"], table["first angle, rad"]
    (floor,), failure_angle = table["force floor"], table["failure angles, rad"][pole_count - 1]
    # A paper that scales by the failure angle rounds it to four digits.
    angle_scale = table["scale of θ"][0]
    if setup == "gomez2008" and index < 3:
        angle_scale = round(failure_angle, 4)
    first_speed, second_speed = table["scale of θ̇₁, θ̇₂"]
    scales = [*table["scale of x, ẋ"], angle_scale, first_speed, angle_scale, second_speed]
    scales, rng = scales[: 2 + 2 * pole_count : 1 + index % 2], np.random.default_rng(index)
    plant = oracles.ONE_POLE | {"track_friction": friction, "friction_law": "constant"}
    plant |= {"pole_mass": [0.1, 0.01][:pole_count], "half_length": [0.5, 0.05][:pole_count]}
    env = gym.make(GOMEZ[index], setup=setup)
    observation, terminated = env.reset()[0], False
    state = np.array([0, 0, angle, 0, 0, 0][: 2 + 2 * pole_count])
    while not terminated:
        np.testing.assert_allclose(observation, state[:: 1 + index % 2] / scales, atol=1e-9)
        action = rng.choice([0.001, -0.001, 0.3, -0.3])
        state = oracles.step_state(
            state, math.copysign(max(10 * abs(action), floor), action), plant
        )
        observation, _, terminated, _, _ = env.step(np.array([action]))
        assert terminated == (np.abs(state[2::2]).max() > failure_angle)
        assert observation in env.observation_space


def test_setup_holds_in_vector_env_and_spec():
    native, sync = make_native_and_sync(TWO_POLES, 9, setup="igel2009", start_spread=0.01)
    assert_identical(native.reset(seed=1), sync.reset(seed=1))
    assert assert_same_steps(native, sync, 30)[0] > 0
    env = gym.make(TWO_POLES, setup="Igel-2009")
    copy = gym.make(gym.envs.registration.EnvSpec.from_json(env.spec.to_json()))
    assert (copy.unwrapped.setup, copy.unwrapped.force_floor) == ("igel2009", 0)
    with pytest.raises(AttributeError, match="setup cannot be assigned"):
        env.unwrapped.setup = "gomez2008"


def test_keywords_override_setup_in_any_order():
    task = gym.make(ONE_POLE, force_floor=1, setup="igel2009", gravity=1.62).unwrapped.task
    assert (task.force_floor, task.gravity, task.start[2]) == (1, 1.62, 0.07)
    changed = gym.make(ONE_POLE, force_floor=1, gravity=1.62).unwrapped.task
    assert changed.replace_keywords(setup="igel2009") == task
    assert task.replace_keywords(setup=None) == changed


def test_keyword_given_at_its_default_overrides_later_setup():
    task = gym.make(TWO_POLES_NO_VELOCITY, min_generalization=200).unwrapped.task
    assert task.replace_keywords(setup="gomez2008").min_generalization == 200


def test_saved_policy_keeps_setup_and_override_to_default(tmp_path):
    result = gx.solve(ONE_POLE, "cosyne", setup="gomez2008", friction_law="normal_force")
    result.policy.save(tmp_path / "policy.json")
    loaded = gx.load(tmp_path / "policy.json")
    assert loaded.task == result.policy.task
    assert (loaded.task.setup, loaded.task.friction_law) == ("gomez2008", "normal_force")
    assert loaded.network == gx.SingleLayer(4, 1, bias_input=1, recurrent=True)
    assert gx.verify(loaded.task, loaded)
    other = loaded.task.replace_keywords(setup="igel2009")
    assert (other.force_floor, other.friction_law) == (0, "normal_force")


@pytest.mark.parametrize(
    ("env_id", "keywords", "message"),
    [
        (ONE_POLE, {"setup": "gomez"}, "Did you mean 'gomez2008'"),
        (DISCRETE, {"setup": "gomez2008"}, "no published setup"),
        (ONE_POLE, {"friction_law": "viscous"}, "unknown friction_law"),
        (ONE_POLE, {"counting": "all"}, "unknown counting"),
    ],
)
def test_invalid_setup_keyword_is_rejected(env_id, keywords, message):
    with pytest.raises(ValueError, match=message):
        gym.make(env_id, **keywords)


def test_task_without_setups_is_named():
    with pytest.raises(ValueError, match="RandomizedSwingUp-v0 has no published setup"):
        gx.solve("RandomizedSwingUp-v0", setup="gomez2008")


def test_failing_step_counts_in_both_fitnesses():
    network = gx.Elman(3, 3)
    weights = sample_weights(network, 30)
    for fitness, step_value in (("steps", 1), ("damping", 1e-4)):
        without, with_failure = (
            gx.evaluate(
                TWO_POLES_NO_VELOCITY, network, weights, fitness=fitness, counts_failing_step=x
            )
            for x in (False, True)
        )
        np.testing.assert_allclose(with_failure - without, step_value)


def test_counting_rule_selects_statistics():
    first, whole = (
        gx.study(ONE_POLE, "esp", range(5), setup="gomez2008", counting=counting)
        for counting in ("first_success", "generations")
    )
    expected = np.mean([x.evaluations_to_success for x in first.results])
    assert first.summary()["mean_evaluations"] == first.summary()["ert"] == expected
    assert whole.summary()["ert"] == expected
    assert whole.summary()["mean_evaluations"] == np.mean([x.evaluations for x in first.results])
    assert first.summary()["published_ratio"] == expected / 289
    larger_budget = gx.study(ONE_POLE, "esp", [0], setup="gomez2008", max_evaluations=10**6)
    assert larger_budget.summary()["published_mean"] == 289
    assert "published_mean" not in whole.summary()
    assert tables.text([first]).startswith(f"{ONE_POLE} (setup=gomez2008)\n")


@pytest.mark.slow
def test_study_command_makes_paper_table(capsys):
    assert main(["study", "--setup=igel2009", "--seeds=1-2", "--workers=1", "--format=json"]) == 0
    summaries = [row["summary"] for row in json.loads(capsys.readouterr().out)]
    assert [x["published_mean"] for x in summaries] == [91, 192, 585, 860, 1141]
    assert {(x["agent"], x["solved"]) for x in summaries} == {("cmaes", 2)}
    assert summaries[3]["keywords"] == {"setup": "igel2009", "fitness": "steps"}


def test_study_command_runs_each_cell_in_setup_of_its_figure(capsys):
    options = ["--seeds=1-1", "--max-evaluations=9", "--workers=1", "--format=json"]
    assert main(["study", TWO_POLES, "--setup=gomez2008", *options]) == 0
    summaries = [row["summary"] for row in json.loads(capsys.readouterr().out)]
    setups = {x["agent"]: x["keywords"]["setup"] for x in summaries if x["published_mean"]}
    expected = {"sane": "gomez1999", "esp": "gomez1999", "neat": "stanley2002"}
    assert setups == dict.fromkeys(["random", "cne", "cmaes", "cosyne"], "gomez2008") | expected


@pytest.mark.parametrize("setup", PAPERS)
@pytest.mark.parametrize("agent", ["random", "cosyne", "esp", "cne", "sane", "neat", "tuned"])
def test_agents_run_in_every_setup(setup, agent):
    for env_id in GOMEZ:
        result = gx.solve(env_id, agent, setup=setup, max_evaluations=20)
        assert 0 < result.evaluations <= 20
        assert result.policy.task.setup == setup
