"""Every function runs a policy with the observation scale and the period of its training."""

import gymnasium as gym
import numpy as np
import pytest
from helpers import ONE_POLE, ROOT, TWO_POLES, load_controller

import gx_cartpole as gx
from gx_cartpole.cli.main import main
from gx_cartpole.tasks.registry import TASKS

SCALE = (24.0, 0.5, 3.0, 20.0)
OTHER = {"observation_scale": TASKS[ONE_POLE].observation_scale}


@pytest.fixture(scope="module")
def run_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("run")
    assert gx.solve(ONE_POLE, "identify", observation_scale=SCALE, out=directory)
    return directory


@pytest.fixture
def policy(run_directory):
    return gx.load(run_directory / "policy.json")


@pytest.mark.parametrize(
    "count_steps",
    [
        lambda env, policy, **k: gx.verify(env, policy, **k).steps,
        lambda env, policy, **k: gx.evaluate(env, [policy], **k)[0],
        lambda env, policy, **k: gx.collect_trajectories(env, policy, **k).step_counts.item(),
        lambda env, policy, **k: gx.map_robustness(
            gym.make(ONE_POLE, **k) if k else env, policy, gravity=[9.8]
        ).mean_steps[0],
    ],
    ids=["verify", "evaluate", "collect_trajectories", "map_robustness"],
)
def test_policy_keeps_its_scale_unless_one_is_given(policy, count_steps):
    assert count_steps(ONE_POLE, policy) == count_steps(gym.make(ONE_POLE), policy) == 100_000
    assert (
        count_steps(ONE_POLE, policy, **OTHER)
        == count_steps(gym.make(ONE_POLE, **OTHER), policy)
        < 1000
    )


def test_pages_and_command_keep_scale(policy, run_directory, tmp_path):
    gx.replay(ONE_POLE, policy, tmp_path / "id.html", steps=5)
    gx.replay(policy.task, policy, tmp_path / "task.html", steps=5)
    gx.write_page(run_directory, tmp_path / "run_id.html", 5, env=ONE_POLE)
    gx.write_page(run_directory, tmp_path / "run_task.html", 5)
    for prefix in ("", "run_"):
        assert len({(tmp_path / f"{prefix}{x}.html").read_bytes() for x in ("id", "task")}) == 1
    assert main(["verify", ONE_POLE, str(run_directory / "policy.json")]) == 0


def test_policies_of_different_scales_are_refused(policy):
    with pytest.raises(ValueError, match=r"\[24.0, 0.5, 3.0, 20.0\] and \[2.4, 2.0"):
        gx.collect_trajectories(ONE_POLE, [policy, load_controller(ONE_POLE)])


@pytest.mark.slow
def test_solution_of_setup_passes_on_its_id():
    policy = gx.load(ROOT / "tests" / "fixtures" / "version-2-features" / "igel2009.json")
    assert gx.verify(policy.task.id, policy) == gx.verify(
        policy.task.id, policy, observation_scale=policy.task.observation_scale
    )
    assert (
        sum(
            bool(gx.verify(TWO_POLES, x.policy))
            for x in gx.study(TWO_POLES, seeds=range(6), setup="igel2009").results
        )
        >= 5
    )


def test_given_keyword_survives_file_and_setup(tmp_path):
    floor = TASKS[ONE_POLE].force_floor
    given, plain = (gym.make(ONE_POLE, **x).unwrapped.task for x in ({"force_floor": floor}, {}))
    assert given != plain
    for task, expected in ((given, floor), (plain, 0.0)):
        gx.Policy(gx.Linear(4), np.zeros(4), task).save(tmp_path / "policy.json")
        loaded = gx.load(tmp_path / "policy.json").task
        assert loaded == task
        assert [x.replace_keywords(setup="igel2009").force_floor for x in (task, loaded)] == [
            expected
        ] * 2


def test_policy_scale_keeps_physical_size_of_noise(policy):
    errors = []
    for each_policy in (policy, load_controller(ONE_POLE)):
        episode = gx.collect_trajectories(
            ONE_POLE, each_policy, max_steps=5, observation_noise=0.01
        )
        errors.append(episode.observations * each_policy.task.observation_scale - episode.states)
    assert np.abs(errors[0]).min() > 0
    np.testing.assert_allclose(*errors, atol=1e-12)


def test_policy_keeps_its_period_unless_one_is_given(tmp_path):
    gx.design_lqg(ONE_POLE, step_seconds=0.002).save(tmp_path / "lqg.json")
    policy = gx.load(tmp_path / "lqg.json")

    def collect_states(env, **keywords):
        return gx.collect_trajectories(env, policy, max_steps=5, **keywords).states.tolist()

    expected = collect_states(ONE_POLE, step_seconds=0.002)
    assert collect_states(ONE_POLE) == collect_states(gym.make(ONE_POLE)) == expected
    slower = collect_states(gym.make(ONE_POLE, step_seconds=0.02))
    assert collect_states(ONE_POLE, step_seconds=0.02) == slower != expected
    assert gx.verify(ONE_POLE, policy) == gx.verify(ONE_POLE, policy, step_seconds=0.002)
    with pytest.raises(ValueError, match=r"different values of step_seconds, 0\.002 and 0\.02"):
        gx.evaluate(ONE_POLE, [policy, load_controller(ONE_POLE)])
