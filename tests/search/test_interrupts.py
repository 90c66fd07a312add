"""`solve` under Ctrl-C, errors and concurrent use of its output directory."""

import signal

import psutil
import pytest
from helpers import ONE_POLE, TWO_POLES, posix_only, start_command, wait_until

import gx_cartpole as gx


def make_failing_listener(generation_number, error, generations):
    def callback(generation):
        generations.append(generation)
        if generation.number == generation_number:
            raise error

    return callback


@pytest.mark.parametrize(
    ("error", "reason"), [(KeyboardInterrupt, "interrupted"), (ZeroDivisionError, "error")]
)
def test_stopped_solve_saves_best_policy(tmp_path, error, reason):
    generations = []
    with pytest.raises(error):
        listener = make_failing_listener(5, error, generations)
        gx.solve(TWO_POLES, out=tmp_path, callback=listener)
    run = gx.load_run(tmp_path)
    assert (run.result.solved, run.result.reason, run.generations) == (False, reason, generations)
    assert gx.load(tmp_path / "policy.json") == max(generations, key=lambda x: x.best_fitness).best
    assert gx.solve(TWO_POLES, out=tmp_path) == gx.load_run(tmp_path).result == gx.solve(TWO_POLES)


def test_stopped_solve_keeps_finished_run(tmp_path):
    expected = gx.solve(TWO_POLES, out=tmp_path)
    with pytest.raises(KeyboardInterrupt):
        listener = make_failing_listener(2, KeyboardInterrupt, [])
        gx.solve(TWO_POLES, out=tmp_path, callback=listener)
    assert gx.load_run(tmp_path).result == expected


def test_output_directory_is_locked_during_solve(tmp_path):
    messages = []

    def solve_again(_):
        process = start_command("solve", "--seed", 1, "--max-evaluations", 1, "--out", tmp_path)
        messages.append((process.communicate()[1], process.returncode))
        with pytest.raises(BlockingIOError, match="in use"):
            gx.solve(ONE_POLE, max_evaluations=1, out=tmp_path)

    result = gx.solve(ONE_POLE, max_evaluations=1, out=tmp_path, callback=solve_again)
    ((message, status),) = messages
    assert "in use by another search" in message and status == 2
    assert gx.load_run(tmp_path).result == result


@pytest.mark.slow
@posix_only
@pytest.mark.parametrize(("name", "status"), [("SIGINT", 130), ("SIGTERM", 143)])
def test_command_saves_policy_after_signal(tmp_path, name, status):
    settings = ["--set", "force_limit=0", "--set", "force_floor=0", "--max-evaluations", "1e9"]
    gx.solve(ONE_POLE, "cosyne")  # compiles the kernels
    process = start_command("solve", "--agent", "cosyne", *settings, "--out", tmp_path)
    wait_until((tmp_path / "settings.json").exists)
    usage = psutil.Process(process.pid)
    first_cpu_seconds = usage.cpu_times().user
    wait_until(lambda: usage.cpu_times().user > first_cpu_seconds + 1.5)
    process.send_signal(getattr(signal, name))
    assert "the best policy so far is in" in process.communicate()[1]
    assert process.returncode == status
    assert gx.load_run(tmp_path).result.reason == "interrupted"


@posix_only
def test_ctrl_c_during_compilation_prints_one_line(tmp_path):
    process = start_command("solve", NUMBA_CACHE_DIR=tmp_path)
    assert "compiling" in process.stderr.readline()
    process.send_signal(signal.SIGINT)
    assert process.communicate()[1] == "gx-cartpole: stopped\n" and process.returncode == 130


def test_disabled_jit_prints_one_line():
    process = start_command("solve", NUMBA_DISABLE_JIT=1)
    (message,) = process.communicate()[1].splitlines()
    assert "unset NUMBA_DISABLE_JIT" in message and process.returncode == 2
