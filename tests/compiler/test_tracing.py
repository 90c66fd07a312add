"""A trace gives a formula's digest, dependencies and purity."""

import collections
import itertools
import logging
import sys
import threading
import types

import numpy as np
import pytest

import gx_cartpole as gx
from gx_cartpole.compiler import cache
from gx_cartpole.compiler.purity import trace_pure_function
from gx_cartpole.compiler.tracing import list_dependencies, run_operations, trace_function

m = gx.math


def compute_nested_loops(x, y, count):
    shared = x * y

    def step_outer(values):
        a, b = m.repeat(count, lambda inner: [inner[0] + values[1] * shared, -inner[1]], values)
        (a,) = m.branch_if_any(a > 1, lambda: [m.where(a > 1, m.sqrt(a) + x * y, a)], [a])
        return [a, b + 0.5]

    return [*m.repeat(count - 1, step_outer, [x, 1]), x * y]


@pytest.mark.parametrize("count", [0, 2, 4.5])
def test_trace_with_nested_blocks_computes_formula(count):
    trace = trace_function(compute_nested_loops, 3, has_list=True, is_task=True)
    inputs = np.array([0.3, 2.0]), np.array([0.7, 1.5]), count
    for actual, expected in zip(
        run_operations(*trace, inputs), compute_nested_loops(*inputs), strict=True
    ):
        np.testing.assert_array_equal(actual, expected)


def test_digest_ignores_order_of_statements_and_unused_values():
    def compute_first(x, y):
        a, b = m.sin(x), y * 2
        return a + b * b

    def compute_second(x, y):
        _, b = x / 3, (y * 2) * (y * 2)
        return m.sin(x) + b

    functions = compute_first, compute_second, lambda x, y: compute_first(y, x)
    digests = [trace_function(f, 2, is_task=True).compute_digest() for f in functions]
    assert digests[0] == digests[1] != digests[2]


def test_reward_digest_is_that_of_stored_studies():
    def compute_reward(state, action):
        return gx.math.cos(state.theta) - 0.01 * action**2

    policy = gx.Linear(4).policy(np.zeros(4))
    task = policy.attach_env("GomezCartPole-v0", reward_function=compute_reward).task
    assert task.reward_function.digest == "4980b61d5256f0c9"


def test_dependencies_omit_terms_that_constants_switch_off():
    def compute_values(x, y, key):
        draw = m.uniform(m.float_to_bits(key), 1)
        looped = m.repeat(y, lambda values: [values[0] + x], [0.0])
        return [0.0 * x + y, m.fma(0.0, draw, 1.0), m.where(True, x, y), draw, *looped, 3.0]

    trace = trace_function(compute_values, 3, has_list=True, is_task=True)
    assert list_dependencies(trace) == [{1}, set(), {0}, {2}, {0, 1}, set()]


@pytest.mark.parametrize("is_task", [False, True])
def test_endless_formula_is_refused_as_it_is_traced(is_task):
    def add_forever(x):
        while True:
            x = x + 1

    with pytest.raises(ValueError, match="more than the limit"):
        trace_function(add_forever, 1, is_task=is_task)


def define_function(source):
    namespace = {"settings": types.ModuleType("settings"), "__name__": "script"}
    namespace |= {x.__name__: x for x in (collections, itertools, logging, threading)}
    exec(source, namespace)
    return namespace["f"]


@pytest.mark.parametrize(
    "source",
    [
        "n = 0\ndef f(x):\n global n\n n += 1\n return x * (n < 99)",
        "def g():\n n = 0\n def f(x):\n  nonlocal n\n  n += 1\n  return x\n return f\nf = g()",
        "def f(x, seen=[]):\n seen.append(1)\n return x",
        "class C: n = 0\ndef g(): C.n += 1\ndef f(x):\n g()\n return x",
        "class C:\n n = 0\n def __call__(self, x):\n  self.n += 1\n  return x\nf = C()",
        "settings.n = 0\ndef f(x):\n settings.n += 1\n return x",
        "seen = collections.deque()\ndef f(x):\n seen.append(x)\n return x",
        "last = [0.0]\ndef f(x):\n y, last[0] = x - last[0], x\n return y",
        "n = itertools.count()\ndef f(x): return x * (next(n) < 99)",
        "n = itertools.cycle([1.0] * 50 + [0.0])\ndef f(x): return x * next(n)",
        "def f(x):\n f.calls += 1\n return x * (f.calls < 99)\nf.calls = 0",
        "import numpy as np\ndef f(x): return x * (np.random.rand() < 2)",
        "import numpy as np\ng = np.random.default_rng(0)\ndef f(x): return x * (g.random() < 2)",
        "import random\ndef f(x): return x * (random.random() < 2)",
        "n = (i for i in range(99))\ndef f(x): return x * (next(n) < 98)",
    ],
)
def test_formula_with_state_is_refused(source):
    function = define_function(source)
    for _ in range(2):
        with pytest.raises(ValueError, match="must not keep a value between calls"):
            trace_pure_function(function, function, 1, "f", "")


@pytest.mark.parametrize(
    "source",
    [
        "table = {}\ndef f(x): return x * table.setdefault('gain', 2.0)",
        "def f(x): return sum(a * b for a, b in itertools.pairwise([x, 1.0, x]))",
        "lock = threading.Lock()\ndef f(x):\n with lock: return x",
        "def f(x):\n print('tracing')\n logging.getLogger().debug('tracing')\n return x",
        "lazy import absent_package\ndef f(x): return x if x is not None else absent_package.f(x)",
    ],
)
def test_formula_without_state_is_accepted(source):
    function, profiler = define_function(source), sys.getprofile()
    assert ("input", 0) in trace_pure_function(function, function, 1, "f", "").operations
    assert sys.getprofile() is profiler


def test_cache_evicts_least_recently_used_entries(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "MAX_DIRECTORY_BYTES", 3500)
    paths = [tmp_path / f"kernel_{index:020}.nbc" for index in range(4)]
    (other := tmp_path / "module.pyc").write_bytes(bytes(5000))
    for index, path in enumerate(paths):
        if index == 3:
            assert cache.load_entry(paths[0]) == bytes(1000)
        cache.save_entry(path, bytes(1000))
        cache.os.utime(path, (index, index))
    assert [path.exists() for path in (*paths, other)] == [True, False, True, True, True]
