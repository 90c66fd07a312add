"""A continued search equals an uninterrupted one."""

import errno
import json
import os
import random
import time

import numpy as np
import pytest
from helpers import (
    AGENT_PARAMS,
    ONE_POLE,
    SWING_UP,
    TWO_POLES,
    TWO_POLES_NO_VELOCITY,
    make_scripted_optimizer,
    posix_only,
    start_command,
    wait_until,
)

import gx_cartpole as gx
from gx_cartpole.cli.main import main
from gx_cartpole.search import checkpoints, loop

UNSOLVABLE = {"force_limit": 0.1}


@pytest.fixture
def simulated(monkeypatch):
    """The numbers of the generations that are simulated, not replayed."""
    numbers, simulate = [], loop.Search._simulate_candidates

    def record_number(search, *arguments):
        numbers.append(search.generations + 1)
        return simulate(search, *arguments)

    monkeypatch.setattr(loop.Search, "_simulate_candidates", record_number)
    return numbers


@pytest.mark.parametrize("agent", AGENT_PARAMS)
def test_stopped_search_continues(agent, tmp_path, simulated):
    generations, resumed = [], []
    arguments = {"max_evaluations": 12 if agent == "identify" else 1301, **UNSOLVABLE}
    expected = gx.solve(ONE_POLE, agent, callback=generations.append, **arguments)
    stopped = gx.solve(ONE_POLE, agent, out=tmp_path, callback=lambda x: x.number == 6, **arguments)
    assert (stopped.reason, stopped.generations) == ("callback", 6)
    assert gx.load_run(tmp_path).result == stopped
    simulated.clear()
    assert gx.solve(ONE_POLE, agent, out=tmp_path, callback=resumed.append, **arguments) == expected
    assert simulated == [*range(7, expected.generations + 1)]
    assert resumed == generations == gx.load_run(tmp_path).generations


@pytest.mark.slow
@pytest.mark.parametrize(
    ("env_id", "agent", "budgets", "settings"),
    [
        (TWO_POLES, "cmaes", [95, 200, 5000], {}),
        (TWO_POLES_NO_VELOCITY, "tuned", [303, 100_000], {}),
        (TWO_POLES, "neat", [400, 700], {}),
        (SWING_UP, "cmaes", [300, 700], {}),
        (ONE_POLE, "cmaes", [100, 160], {"stop_on_success": False}),
    ],
)
def test_larger_budget_continues(env_id, agent, budgets, settings, tmp_path, simulated):
    generation_count = 0
    for budget in budgets:
        expected = gx.solve(env_id, agent, seed=1, max_evaluations=budget, **settings)
        simulated.clear()
        actual = gx.solve(env_id, agent, seed=1, max_evaluations=budget, out=tmp_path, **settings)
        run = gx.load_run(tmp_path)
        assert actual == expected == run.result and run.setup["max_evaluations"] == budget
        assert len(simulated) <= expected.generations - generation_count + 1
        generation_count = expected.generations
    with pytest.raises(ValueError, match="would shorten"):
        gx.solve(env_id, agent, seed=1, max_evaluations=budgets[0], out=tmp_path, **settings)


def test_finished_run_is_read_after_upgrade(tmp_path, simulated):
    expected, generations = gx.solve(ONE_POLE, out=tmp_path), []
    for path in (tmp_path / "settings.json", tmp_path / "run.json"):
        path.write_text(path.read_text().replace(f'"{np.__version__}"', '"1.0"'))
    simulated.clear()
    actual = gx.solve(ONE_POLE, out=tmp_path, max_evaluations=10**6, callback=generations.append)
    assert actual == expected and actual.versions["numpy"] == "1.0" and not simulated
    assert len(generations) == expected.generations and not (tmp_path / "checkpoints").exists()


def test_only_true_stops_search():
    assert gx.solve(ONE_POLE, seed=1, callback=lambda generation: 1).reason == "solved"


def test_exhausted_search_is_finished(tmp_path):
    optimizer = make_scripted_optimizer(np.zeros((3, 40)), np.ones((2, 40)) * -1)
    results = [
        gx.solve(ONE_POLE, optimizer, out=tmp_path, max_evaluations=x, code_version=1)
        for x in (4, 9, 99)
    ]
    assert [result.evaluations for result in results] == [4, 5, 5]


@pytest.mark.parametrize("write_count", range(9))
def test_full_disk_loses_nothing(write_count, tmp_path, monkeypatch):
    arguments = {"agent": "cosyne", "max_evaluations": 160, **UNSOLVABLE}
    remaining = iter(range(write_count))

    def sync_until_full(_):
        if next(remaining, None) is None:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch, pytest.raises(OSError, match=r"cannot write .*No space"):
        patch.setattr(checkpoints.CheckpointLog, "_is_due", lambda _: True)
        patch.setattr(os, "fsync", sync_until_full)
        gx.solve(ONE_POLE, out=tmp_path, **arguments)
    assert gx.solve(ONE_POLE, out=tmp_path, **arguments) == gx.solve(ONE_POLE, **arguments)


def test_damaged_checkpoint_is_named(tmp_path):
    gx.solve(ONE_POLE, out=tmp_path, max_evaluations=60, **UNSOLVABLE)
    (path,) = (tmp_path / "checkpoints").iterdir()
    document = json.loads(path.read_text())
    path.write_text(json.dumps(document | {"fitness": document["fitness"][:-12] + "A" * 12}))
    with pytest.raises(ValueError, match=f"{path.name}.*damaged"):
        gx.solve(ONE_POLE, out=tmp_path, max_evaluations=90, **UNSOLVABLE)


@pytest.mark.slow
@posix_only
def test_command_continues_after_sigkill(tmp_path):
    options = ["--agent", "cosyne", "--set", "force_limit=0.1", "--out", str(tmp_path)]
    gx.solve(ONE_POLE, "cosyne")  # compiles the kernels
    rng = random.Random(0)
    for file_count in (1, 2):
        process = start_command("solve", *options, "--max-evaluations", "1e9")
        wait_until(lambda n=file_count: len(list(tmp_path.glob("checkpoints/g*.json"))) >= n)
        time.sleep(rng.uniform(0, 0.3))
        process.kill(), process.communicate()
    with pytest.raises(FileNotFoundError, match="run it again"):
        gx.load_run(tmp_path)
    history = checkpoints.CheckpointLog(tmp_path / "checkpoints").load()
    budget = sum(len(outcome.fitness) for outcome in history) + 111
    assert main(["solve", *options, "--max-evaluations", str(budget)]) == 1
    expected = gx.solve(ONE_POLE, "cosyne", max_evaluations=budget, **UNSOLVABLE)
    assert gx.load_run(tmp_path).result == expected
