import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from helpers import (
    ONE_POLE,
    assert_identical,
    load_controller,
    run_episode,
    run_python,
    sample_weights,
)

import gx_cartpole as gx
from gx_cartpole.rollout import threads
from gx_cartpole.rollout.episodes import NO_LIMIT, EpisodeBatch
from gx_cartpole.tasks.kernels import get_seeded_state
from gx_cartpole.tasks.registry import TASKS


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize(
    "kind",
    [lambda n: gx.Mlp([n, 9, 1], bias=True), lambda n: gx.Elman(n, 2), lambda n: gx.Linear(n, 2)],
)
def test_episode_batch_matches_env_at_any_width(env_id, kind, dtype):
    task = TASKS[env_id].replace_keywords(dtype=dtype)
    network = kind(task.observation_size)
    weights = sample_weights(network, 70)
    expected = [run_episode(env_id, network.policy(row), 300, dtype=dtype)[1] for row in weights]
    for rows, workers in ((slice(None), 1), (slice(None), 3), (slice(5, 10), 1), (slice(9, 10), 1)):
        episodes = EpisodeBatch.create(task, network, weights[rows], get_seeded_state(task, 0), 300)
        episodes.run_episodes(pause_step=7)
        episodes.run_episodes(workers=workers)
        assert_identical(episodes.env_states[:, : len(task.state_names)], np.array(expected[rows]))


def test_widest_lanes_give_same_bits():
    task, policy = TASKS[ONE_POLE], load_controller(ONE_POLE)
    starts = np.random.default_rng(0).uniform(-0.05, 0.05, (40, 4))
    batch = EpisodeBatch.from_policy(task, policy, starts, 500)
    batch.run_chunk(40, NO_LIMIT, is_long_job=True)
    batch.run_episodes()
    for start, actual in zip(starts, batch.env_states, strict=True):
        alone = EpisodeBatch.from_policy(task, policy, start[None], 500)
        alone.run_episodes()
        assert actual.tolist() == alone.env_states[0].tolist()


def test_compilation_delay_runs_one_lane_with_same_results(tmp_path):
    code = """
import numpy as np, gx_cartpole as gx, os, pathlib
from gx_cartpole.rollout.episodes import compilation_delay
network = gx.Mlp([4, 8, 1])
weights = np.random.default_rng(0).uniform(-1, 1, (3, network.n_weights))
for seconds in (60.0, 0.0):
    compilation_delay.remaining_seconds = seconds
    fitness = gx.evaluate("GomezCartPole-v0", network, weights)
    print(len(list(pathlib.Path(os.environ["NUMBA_CACHE_DIR"]).rglob("step_lanes*"))), fitness)
"""
    lines = run_python("-c", code, NUMBA_CACHE_DIR=tmp_path).stdout.splitlines()
    (delayed_count, delayed), (eager_count, eager) = (line.split(" ", 1) for line in lines)
    assert (delayed_count, eager_count) == ("1", "2")
    assert delayed == eager


def test_default_uses_cores_for_long_jobs_only(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setattr(threads, "_count_cores", lambda: 3)
    thread_ids, run_chunk = set(), EpisodeBatch.run_chunk

    def record_thread(*arguments):
        thread_ids.add(threading.get_ident())
        return run_chunk(*arguments)

    def count_threads(**arguments):
        thread_ids.clear()
        fitness = gx.evaluate(ONE_POLE, policy.network, weights, **arguments)
        return len(thread_ids), fitness.tolist()

    monkeypatch.setattr(EpisodeBatch, "run_chunk", record_thread)
    policy = load_controller(ONE_POLE)
    weights = policy.weights * (1 + 0.3 * sample_weights(policy.network, 50))
    count, expected = count_threads(workers=1)
    assert count == 1 == count_threads(max_steps=10)[0] and len(set(expected)) > 1
    count, actual = count_threads()
    assert 1 < count <= 3 and actual == expected
    with ThreadPoolExecutor() as pool:
        assert pool.submit(count_threads).result() == (1, expected)
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert count_threads() == (1, expected)
