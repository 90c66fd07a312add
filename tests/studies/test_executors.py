"""Studies on worker processes and on Dask, and their failures."""

import os
import signal
import threading

import psutil
import pytest
from helpers import ONE_POLE, TWO_POLES, posix_only, run_python, start_command, wait_until
lazy import distributed

import gx_cartpole as gx
from gx_cartpole.agents.random_search import RandomSearch

SEED_COUNT = 60
# A search of this seed blocks while a file exists, so that a study cannot end before its fault.
BLOCKED_SEED = 7
CLUSTER_OPTIONS = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}


def list_result_files(directory):
    return sorted(directory.glob("results/*/seed-*.json"))


def make_study_arguments(directory, worker_count, seed_count=SEED_COUNT):
    options = ["--seeds", f"1-{seed_count}", "--workers", worker_count, "--out", directory]
    return ["study", TWO_POLES, "--agent", "neat", "--max-evaluations", 450, *options]


def is_running(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def make_blocking_optimizer(directory):
    def create_optimizer(network, seed):
        import time

        if seed == BLOCKED_SEED and not (directory / "worker_pid").exists():
            (directory / "worker_pid").write_text(f"{os.getpid()}\n")
            while directory.exists() and not (directory / "resume").exists():
                time.sleep(0.05)
        return RandomSearch(network, seed)

    return create_optimizer


def run_when_blocked(directory, action):
    """Call `action(pid)` from a thread, once a worker is in the blocked seed."""

    def run():
        path = directory / "worker_pid"
        wait_until(lambda: path.exists() and path.read_text().endswith("\n"))
        action(int(path.read_text()))

    threading.Thread(target=run, daemon=True).start()


@pytest.mark.slow
@posix_only
@pytest.mark.parametrize(
    ("name", "worker_count", "status"), [("SIGINT", 1, 130), ("SIGINT", 2, 130), ("SIGKILL", 2, -9)]
)
def test_study_resumes_after_signal(tmp_path, name, worker_count, status):
    arguments = make_study_arguments(tmp_path, worker_count)
    process = start_command(*arguments)
    wait_until(lambda: list_result_files(tmp_path))
    os.killpg(process.pid, getattr(signal, name))
    assert "Traceback" not in process.communicate()[1]
    assert process.returncode == status
    modification_times = {path: path.stat().st_mtime_ns for path in list_result_files(tmp_path)}
    assert len(modification_times) < SEED_COUNT
    run_python("-m", "gx_cartpole", *arguments)
    assert all(path.stat().st_mtime_ns == time for path, time in modification_times.items())
    expected = gx.study(TWO_POLES, "neat", range(1, SEED_COUNT + 1), max_evaluations=450)
    assert gx.load_studies(tmp_path) == [expected]


@pytest.mark.slow
@posix_only
@pytest.mark.parametrize(("name", "status"), [("SIGTERM", 143), ("SIGKILL", -9)])
def test_workers_exit_with_parent(tmp_path, name, status):
    process = start_command(*make_study_arguments(tmp_path, 2, 100_000))
    wait_until(lambda: list_result_files(tmp_path))
    children = psutil.Process(process.pid).children(recursive=True)
    process.send_signal(getattr(signal, name))
    assert process.wait() == status and len(children) >= 2
    wait_until(lambda: not any(map(is_running, children)), timeout=20)
    assert "Traceback" not in process.communicate()[1]


def test_workers_exit_without_pgrep():
    code = f"""
import psutil, gx_cartpole as gx
gx.study("{ONE_POLE}", "random", [1, 2], workers=2)
print([x for x in psutil.Process().children() if "popen_loky" in " ".join(x.cmdline())])
"""
    output = run_python("-c", code, PATH="")
    assert output.stdout == "[]\n" and "Warning" not in output.stderr


@posix_only
def test_killed_worker_raises_child_process_error(tmp_path):
    run_when_blocked(tmp_path, lambda pid: os.kill(pid, signal.SIGKILL))
    with pytest.raises(ChildProcessError, match="worker process was killed"):
        gx.study(ONE_POLE, make_blocking_optimizer(tmp_path), range(10), workers=2)


def test_executor_must_be_an_executor():
    with pytest.raises(ValueError, match="executor must be"):
        gx.study(ONE_POLE, seeds=[1], executor="tcp://127.0.0.1:8786")


@pytest.mark.needs("distributed")
def test_dask_gives_local_results(tmp_path):
    with (
        distributed.LocalCluster(n_workers=2, **CLUSTER_OPTIONS) as cluster,
        distributed.Client(cluster) as client,
    ):
        expected = gx.study(TWO_POLES, "neat", range(1, 9), max_evaluations=1500)
        actual = gx.study(TWO_POLES, "neat", range(1, 9), max_evaluations=1500, executor=client)
        assert actual == expected
        arguments = ["--agent", "cmaes", "--seeds", "1-8", "--dask", cluster.scheduler_address]
        run_python("-m", "gx_cartpole", "study", TWO_POLES, *arguments, "--out", tmp_path / "study")
        assert gx.load_studies(tmp_path / "study") == [gx.study(TWO_POLES, "cmaes", range(1, 9))]

        experiment = {
            "cart_mass": gx.Uniform(0.5, 2),
            "action_delay": 1,
            "fitness_function": lambda trajectories: trajectories.step_counts.mean(1),
            "max_evaluations": 1,
        }
        actual = gx.study(ONE_POLE, "random", [1], executor=client, **experiment)
        assert actual == gx.study(ONE_POLE, "random", [1], **experiment)

        optimizer = make_blocking_optimizer(tmp_path)
        run_when_blocked(tmp_path, lambda pid: os.kill(pid, signal.SIGKILL))
        actual = gx.study(ONE_POLE, optimizer, range(10), executor=client)
        assert actual == gx.study(ONE_POLE, optimizer, range(10))


@pytest.mark.needs("distributed")
@pytest.mark.parametrize("closed", ["client", "cluster"])
def test_closed_dask_raises_connection_error(tmp_path, closed):
    with (
        distributed.LocalCluster(n_workers=1, **CLUSTER_OPTIONS) as cluster,
        distributed.Client(cluster, timeout=2) as client,
    ):
        run_when_blocked(tmp_path, lambda _: (client if closed == "client" else cluster).close())
        for _ in ("during the study", "before the study"):
            with pytest.raises(ConnectionError, match="closed"):
                gx.study(ONE_POLE, make_blocking_optimizer(tmp_path), range(10), executor=client)
        (tmp_path / "resume").touch()
