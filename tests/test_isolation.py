"""A search neither changes process-wide state nor depends on it."""

import random
import sys
import threading

import numpy as np
import pytest
from helpers import AGENT_PARAMS, ONE_POLE, TWO_POLES, run_python
lazy import jax

import gx_cartpole as gx
from gx_cartpole.agents.registry import AGENTS

PYCMA_SETTINGS = [
    {"options": {"CMA_diagonal": 5}},
    {"options": {"CMA_mirrors": 2}},
    {"network": gx.Mlp([6, 50, 1])},  # From 300 weights on, pycma adapts sigma in another way.
]
STATE_CHECK = """
import multiprocessing, os, random, warnings
import gymnasium, matplotlib.pyplot, numba, numpy as np, scipy.stats, threadpoolctl
{imports}
def get_state():
    threads = [pool["num_threads"] for pool in threadpoolctl.threadpool_info()][:2]
    return (random.getstate(), repr(np.random.get_state()), np.get_printoptions(), np.geterr(),
            list(warnings.filters), os.getcwd(), os.listdir(), dict(os.environ), threads,
            multiprocessing.get_start_method(allow_none=True), {extra_state})
before = get_state()
import gx_cartpole as gx
for agent in {agents}:
    gx.solve("GomezDoublePole-v0", agent, max_evaluations=400)
gx.solve("GomezDoublePole-v0", network=gx.Mlp([6, 50, 1]), max_evaluations=100)
gx.study("GomezCartPole-v0", "random", [1, 2], workers=2)
for old, new in zip(before, get_state()):
    assert old == new, [x for x in new if x not in old] or (old, new)
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    "extra", ["", *(pytest.param(x, marks=pytest.mark.needs(x)) for x in ("evosax", "fcmaes"))]
)
def test_solve_preserves_caller_state(tmp_path, extra):
    code = STATE_CHECK.format(
        agents=[name for name, agent in AGENTS.items() if agent.extra == extra],
        imports="import jax; jax.devices()" if extra == "evosax" else "",
        extra_state="dict(jax.config.values)" if extra == "evosax" else None,
    )
    (tmp_path / "cma_signals.in").write_text('{"maxiter": 1}')
    assert run_python("-c", code, cwd=tmp_path).stdout == ""


@pytest.mark.parametrize(
    ("agent", "settings"),
    [
        *(pytest.param(*param.values, {}, marks=param.marks) for param in AGENT_PARAMS),
        *(("cmaes", settings) for settings in PYCMA_SETTINGS),
    ],
)
def test_solve_ignores_global_generators(agent, settings):
    def solve():
        return gx.solve(TWO_POLES, agent, seed=1, max_evaluations=450, **settings)

    def draw_until_stopped():
        while not stop.wait(1e-4):
            random.random(), np.random.random()  # noqa: NPY002

    expected, stop, interval = solve(), threading.Event(), sys.getswitchinterval()
    thread = threading.Thread(target=draw_until_stopped)
    sys.setswitchinterval(1e-4)
    thread.start()
    try:
        assert solve() == expected
    finally:
        stop.set()
        sys.setswitchinterval(interval)


@pytest.mark.needs("evosax")
def test_pgpe_ignores_jax_config():
    expected = gx.solve(ONE_POLE, "pgpe", seed=1)
    with jax.default_prng_impl("rbg"), jax.numpy_rank_promotion("raise"):
        assert gx.solve(ONE_POLE, "pgpe", seed=1) == expected
    assert jax.numpy.ones(1).dtype == np.float32
