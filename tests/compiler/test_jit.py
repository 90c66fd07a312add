"""The kernel cache, other processors, threads, forks and Ctrl-C, each in processes of their own."""

import platform
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from helpers import ONE_POLE, ROOT, posix_only, run_python, sample_weights

import gx_cartpole as gx

STEP_SCRIPT_TEMPLATE = """
import gymnasium as gym, gx_cartpole
env = gym.make("Gomez{}-v0"); env.reset(); print(env.step([0.5])[0].tolist())
"""
STEP_SCRIPT = STEP_SCRIPT_TEMPLATE.format("CartPole")


@pytest.fixture
def installation(tmp_path):
    source = Path(gx.__file__).parent
    shutil.copytree(source, tmp_path / "gx_cartpole", ignore=shutil.ignore_patterns("__pycache__"))
    return tmp_path


@pytest.mark.slow
@pytest.mark.skipif(platform.machine() != "x86_64", reason="names x86 processors")
def test_kernels_match_across_instruction_sets(tmp_path):
    code = f"""
import numpy as np, gx_cartpole as gx
rng = np.random.default_rng(0)
policy = gx.load({str(ROOT / "agents/controllers/GomezDoublePoleNoVelocity-v0.json")!r})
perturbed = policy.weights * rng.normal(1, 0.05, (40, len(policy.weights)))
print(gx.evaluate(policy.task, policy.network, perturbed).tolist())
weights = rng.normal(size=(9, 18))
print(gx.evaluate("RandomizedSwingUp-v0", gx.Mlp([5, 3, 1]), weights, scenarios=range(5)).tolist())
"""
    native = run_python("-c", code).stdout
    for name in ("haswell", "x86-64"):  # AVX2, and SSE2 without fused multiply-add
        cpu = {"NUMBA_CPU_NAME": name, "NUMBA_CPU_FEATURES": "", "NUMBA_CACHE_DIR": tmp_path}
        other = run_python("-c", code, **cpu)
        assert other.stdout == native and "compiling" in other.stderr


def test_cache_invalidates_on_source_change(installation):
    first, second = (run_python("-c", STEP_SCRIPT, cwd=installation) for _ in range(2))
    assert "compiling" in first.stderr and not second.stderr and first.stdout == second.stdout
    source = installation / "gx_cartpole" / "tasks" / "balancing.py"
    source.write_bytes(source.read_bytes().replace(b"default=0.02", b"default=0.04"))
    assert run_python("-c", STEP_SCRIPT, cwd=installation).stdout != first.stdout


def truncate_content(content):
    return content[:50]


def zero_middle_block(content):
    return content[:512] + bytes(1024) + content[1536:]


def test_cache_recompiles_corrupt_entry(installation):
    first = run_python("-c", STEP_SCRIPT, cwd=installation)
    for corrupt_content in (truncate_content, zero_middle_block):
        for file in installation.rglob("*.nbc"):
            file.write_bytes(corrupt_content(file.read_bytes()))
        recompiled = run_python("-c", STEP_SCRIPT, cwd=installation)
        assert recompiled.stdout == first.stdout and "compiling" in recompiled.stderr
        assert not run_python("-c", STEP_SCRIPT, cwd=installation).stderr


@pytest.mark.slow
def test_cache_supports_concurrent_processes(installation):
    codes = [STEP_SCRIPT_TEMPLATE.format(name) for name in ("CartPole", "DoublePole")]
    expected = [run_python("-c", code).stdout for code in codes]
    with ThreadPoolExecutor(4) as pool:
        for _ in ("compiling", "loading"):
            actual = pool.map(lambda x: run_python("-c", x, cwd=installation).stdout, codes * 2)
            assert list(actual) == expected * 2


@posix_only
def test_cache_tolerates_unwritable_directories(installation):
    # A file at each cache directory's path blocks root too, which permissions would not.
    for directory in {file.parent for file in installation.rglob("*.py")}:
        (directory / "__pycache__").touch()
    blocking_file = installation / "gx_cartpole" / "__pycache__"
    unwritable_paths = dict.fromkeys(("HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"), blocking_file)
    actual = run_python("-c", STEP_SCRIPT, cwd=installation, **unwritable_paths).stdout
    assert actual == run_python("-c", STEP_SCRIPT).stdout
    assert not list(installation.rglob("*.nbc"))


@posix_only
def test_cache_tolerates_write_errors(installation):
    code = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))" + STEP_SCRIPT
    actual = run_python("-B", "-c", code, cwd=installation).stdout
    assert actual == run_python("-c", STEP_SCRIPT).stdout


def test_kernels_are_thread_safe():
    network = gx.Mlp([4, 8, 1])
    calls = [lambda x: gx.evaluate(ONE_POLE, network, sample_weights(network, 99, x)).tolist()]
    calls += [lambda x: gx.solve(ONE_POLE, "neat", seed=x), lambda x: gx.solve(ONE_POLE, seed=x)]
    with ThreadPoolExecutor(4) as pool:
        for call in calls:
            assert list(pool.map(call, range(8))) == list(map(call, range(8)))


@posix_only
def test_kernels_work_after_fork():
    code = """
import multiprocessing, gx_cartpole as gx
def solve(seed): return gx.solve("GomezCartPole-v0", "neat", seed=seed, workers=2)
before = [solve(1), solve(2)]
with multiprocessing.get_context("fork").Pool(2) as pool:
    print(pool.map(solve, [1, 2]) == before)
"""
    assert run_python("-c", code).stdout == "True\n"


@posix_only
@pytest.mark.parametrize("workers", [1, 2])
def test_evaluate_stops_on_sigint(workers):
    code = f"""
import os, signal, threading, gx_cartpole as gx
policies = [gx.load({str(ROOT / f"agents/controllers/{ONE_POLE}.json")!r})] * 400
gx.evaluate("{ONE_POLE}", policies, max_steps=1)
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.alarm(60)
threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
try:
    gx.evaluate("{ONE_POLE}", policies, max_steps=10**9, workers={workers})
except KeyboardInterrupt:
    print("stopped")
"""
    assert run_python("-c", code).stdout == "stopped\n"


def test_cache_is_disabled_after_upgrade_during_process(installation):
    upgrade = """
import gx_cartpole, pathlib
source = pathlib.Path("gx_cartpole/tasks/balancing.py")
source.write_bytes(source.read_bytes().replace(b"default=0.02", b"default=0.04"))
"""
    output = run_python("-B", "-c", upgrade + STEP_SCRIPT, cwd=installation)
    assert output.stdout == run_python("-c", STEP_SCRIPT).stdout and "compiling" in output.stderr
    assert not list(installation.rglob("*.nbc"))
    assert run_python("-c", STEP_SCRIPT, cwd=installation).stdout != output.stdout
    assert list(installation.rglob("*.nbc"))
