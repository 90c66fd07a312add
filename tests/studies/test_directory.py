"""A study directory that grows."""

import errno
import json
import os
import random
import shutil
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from helpers import ONE_POLE, ROOT, TWO_POLES, posix_only, start_command, wait_until

import gx_cartpole as gx
from gx_cartpole.agents.random_search import RandomSearch
from gx_cartpole.report import tables

VERSION_1 = ROOT / "tests" / "fixtures" / "version-1"


def read_result_files(directory):
    paths = directory.glob("results/*/seed-*.json")
    return {path: (path.stat().st_mtime_ns, path.read_bytes()) for path in paths}


def test_directory_runs_only_what_is_missing(tmp_path, simulated_seeds):
    calls = [
        ({"seeds": [1, 2]}, {1, 2}),
        ({"seeds": [2, 3, 4]}, {3, 4}),
        ({"seeds": [1]}, set()),
        ({"seeds": [1], "bound": 1, "gravity": 9.8}, set()),  # the defaults, written out
        ({"seeds": [1], "agent": "random"}, {1}),
        ({"seeds": [2], "sigma": 0.5}, {2}),
        ({"seeds": [3], "cart_mass": 2}, {3}),
    ]
    for arguments, expected_seeds in calls:
        files, expected = read_result_files(tmp_path), gx.study(ONE_POLE, **arguments)
        simulated_seeds.clear()
        assert gx.study(ONE_POLE, out=tmp_path, **arguments) == expected
        assert set(simulated_seeds) == expected_seeds
        assert read_result_files(tmp_path).items() >= files.items()
    shutil.copy(path := next(iter(files)), path.with_stem(f"{path.stem} (copy)"))
    loaded = gx.load_studies(tmp_path)
    assert [len(study.results) for study in loaded] == [4, 1, 1, 1]
    assert loaded[0] == gx.study(ONE_POLE, seeds=range(1, 5))


@pytest.mark.slow
@pytest.mark.parametrize("execution", ["process", "workers", "executor"])
def test_larger_budget_keeps_solved_and_continues_others(tmp_path, simulated_seeds, execution):
    with ThreadPoolExecutor(2) as threads:
        arguments = {"workers": {"workers": 2}, "executor": {"executor": threads}}.get(
            execution, {}
        )
        arguments |= {"env": TWO_POLES, "agent": "tuned", "seeds": range(1, 13)}
        small = gx.study(max_evaluations=205, out=tmp_path, **arguments)
        expected = gx.study(max_evaluations=400, **arguments)
        simulated_seeds.clear()
        assert gx.study(max_evaluations=400, out=tmp_path, **arguments) == expected
    assert gx.load_studies(tmp_path) == [small, expected]
    continued = {x.seed: x.generations for x in small.results if x.evaluations == 205}
    assert 2 < len(continued) < 10
    assert len(list(tmp_path.glob("checkpoints/*/*"))) >= len(continued)
    for result in expected.results if execution != "workers" else ():
        # The last generation under the small budget was cut, so it is simulated again.
        replayed_count = continued.get(result.seed, result.generations + 1) - 1
        assert simulated_seeds.count(result.seed) == result.generations - replayed_count


def test_smaller_budget_never_takes_longer_run(tmp_path):
    gx.study(ONE_POLE, seeds=range(10), out=tmp_path)
    actual = gx.study(ONE_POLE, seeds=range(10), max_evaluations=40, out=tmp_path)
    assert actual == gx.study(ONE_POLE, seeds=range(10), max_evaluations=40)


def test_results_stay_after_upgrade(tmp_path, simulated_seeds):
    assert "mix" not in tables.text([gx.study(ONE_POLE, seeds=[1], out=tmp_path)])
    (path,) = read_result_files(tmp_path)
    path.write_text(path.read_text().replace(f'"{np.__version__}"', '"2.0.1"'))
    simulated_seeds.clear()
    study = gx.study(ONE_POLE, seeds=[1, 2], out=tmp_path)
    assert set(simulated_seeds) == {2} and study.versions["numpy"] == f"2.0.1, {np.__version__}"
    for _, format_table in tables.FORMATS.values():
        assert "2.0.1" in format_table([study])
    assert f"mix versions: numpy 2.0.1 and {np.__version__}." in tables.text([study])


@pytest.mark.parametrize(
    ("name", "settings"), [("study_neat", {"new_link": 0.1}), ("study_tuned", {})]
)
def test_version_1_directory_is_extended(tmp_path, simulated_seeds, name, settings):
    directory = shutil.copytree(VERSION_1 / name, tmp_path / name)
    (old,), files = gx.load_studies(directory), read_result_files(directory)
    study = gx.study(ONE_POLE, old.setup["agent"], [11, 12, 13], out=directory, **settings)
    assert set(simulated_seeds) == {13} and study.results[:2] == old.results
    assert read_result_files(directory).items() > files.items()
    assert gx.load_studies(directory) == [study]
    assert "gx-cartpole 0.1.0 and" in tables.text(gx.load_studies(directory))


def test_version_1_results_with_another_meaning_stay_apart(tmp_path):
    directory = shutil.copytree(VERSION_1 / "study_tuned", tmp_path / "study")
    # Release 0.1.0 integrated this stiff plant with two substeps.
    manifest = json.loads((directory / "settings.json").read_text())
    manifest["rows"][0]["env"]["half_length"] = [0.002]
    manifest["rows"][0]["max_evaluations"] = 100
    (directory / "settings.json").write_text(json.dumps(manifest))
    arguments = {"seeds": [11], "half_length": 0.002, "max_evaluations": 100}
    new = gx.study(ONE_POLE, "tuned", out=directory, **arguments)
    old, loaded = gx.load_studies(directory)
    assert loaded == new == gx.study(ONE_POLE, "tuned", **arguments)
    assert len(old.results) == 2 and "release=0.1.0" in old.label


GRID = {"sigma": [0.3, 1], "gravity": [1.62, 9.8]}
SWEEP = ["study", ONE_POLE, "--agent", "cmaes", "--seeds", "1-60"]
SWEEP += ["--sweep", "sigma=0.3,1", "--sweep", "gravity=1.62,9.8"]


@pytest.mark.slow
@posix_only
def test_sweep_survives_kills_and_a_second_command(tmp_path):
    expected, rng, files = gx.sweep(ONE_POLE, "cmaes", GRID, range(1, 61)), random.Random(0), {}
    for workers in (1, 2):
        process = start_command(*SWEEP, "--workers", workers, "--out", tmp_path)
        wait_until(lambda old=files: len(read_result_files(tmp_path)) > len(old))
        time.sleep(rng.uniform(0, 0.1))
        os.killpg(process.pid, signal.SIGSTOP)
        with pytest.raises(BlockingIOError, match="in use"):
            gx.study(ONE_POLE, seeds=[1], out=tmp_path)
        os.killpg(process.pid, signal.SIGKILL), process.communicate()
        assert read_result_files(tmp_path).items() > files.items()
        files = read_result_files(tmp_path)
        assert len(files) < 240
    processes = [start_command(*SWEEP, "--workers", 1, "--out", tmp_path) for _ in range(2)]
    outcomes = [(process.communicate()[1], process.returncode) for process in processes]
    assert all(status == 0 or "in use" in message for message, status in outcomes), outcomes
    assert read_result_files(tmp_path).items() > files.items()
    assert gx.load_studies(tmp_path) == expected
    assert (tmp_path / "sweep_sigma.png").exists() and (tmp_path / "table.tex").exists()


@pytest.mark.parametrize("write_count", range(8))
def test_full_disk_loses_nothing(write_count, tmp_path, monkeypatch):
    arguments = {"grid": {"sigma": [0.3, 1]}, "seeds": range(4), "max_evaluations": 30}
    first = gx.study(ONE_POLE, "random", [1], out=tmp_path)
    remaining = iter(range(write_count))

    def sync_until_full(_):
        if next(remaining, None) is None:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(os, "fsync", sync_until_full)
        gx.sweep(ONE_POLE, out=tmp_path, **arguments)
    assert gx.load_studies(tmp_path)[0] == first
    gx.sweep(ONE_POLE, out=tmp_path, **arguments)
    assert gx.load_studies(tmp_path) == [first, *gx.sweep(ONE_POLE, **arguments)]


def test_edited_default_is_labelled(tmp_path):
    for default in (1, 2):
        gx.study(ONE_POLE, lambda x, seed, bound=default: RandomSearch(x, seed), [1], out=tmp_path)
    labels = [study.agent_label for study in gx.load_studies(tmp_path)[:2]]
    assert [x.partition(", code_version=")[0] for x in labels] == [
        f"<lambda> (bound={x}" for x in (1, 2)
    ]
