"""A digest changes with all that a function computes from, and with nothing else."""

import functools
import sys
import threading
import types

import numpy as np
import pytest
from helpers import run_python

from gx_cartpole.compiler.identity import inspect_code

# In each, `subject` computes something else when VALUE is another number.
SOURCES = {
    "constant": "def subject(): return VALUE",
    "global": "BONUS = VALUE\ndef subject(): return BONUS",
    "helper": "B = VALUE\ndef helper(): return B\ndef subject(): return [helper() for _ in 'a']",
    "nested": "B = VALUE\ndef subject(): return (lambda: B)()",
    "closure": "def make(x): return lambda: x\nsubject = make(VALUE)",
    "default": "def subject(*, x=VALUE): return x",
    "attribute": "def subject(): return subject.x\nsubject.x = VALUE",
    "partial": "import functools\nsubject = functools.partial(max, VALUE)",
    "cache": "import functools\n@functools.cache\ndef f(): return VALUE\ndef subject(): return f()",
    "decorator": "import numpy\n@numpy.errstate(all='ignore')\ndef subject(): return VALUE",
    "array": "import numpy\nA = numpy.zeros(5000)\nA[2500] = VALUE\ndef subject(): return A",
    "containers": "D = {'a': [{(1, VALUE)}]}\ndef subject(): return D",
    "base class": "class Base:\n def f(self): return VALUE\nclass subject(Base): pass",
    "dynamic class": "import abc\nsubject = type('C', (abc.ABC,), {'f': lambda _: VALUE})",
    "class attribute": "class subject:\n rate = 1\nsubject.rate = VALUE",
    "property": "class subject:\n @property\n def f(self): return VALUE",
    "instance": "class C:\n def f(self): pass\nc = C()\nc.x = VALUE\nsubject = c.f",
    "enum": "import enum\nclass E(enum.Enum):\n A = VALUE\ndef subject(): return E.A.value",
    "generator": "import numpy\nR = numpy.random.default_rng(VALUE)\ndef subject(): return R",
    "dataclass": "import dataclasses as d\n@d.dataclass\nclass subject:\n x: int = VALUE",
    "module": "import settings\nsettings.X = VALUE\ndef subject(): return settings.X",
    "module as value": "import settings\nsettings.X = VALUE\ndef subject(): return vars(settings)",
    "inner import": "import settings\nsettings.X = VALUE\ndef subject():\n from settings import X",
}


def define_subject(source, value=1, prefix=""):
    namespace = {"__name__": "script"}
    exec(prefix + source.replace("VALUE", str(value)), namespace)
    return namespace["subject"]


@pytest.fixture(autouse=True)
def settings_module(monkeypatch):
    monkeypatch.setitem(sys.modules, "settings", types.ModuleType("settings"))


@pytest.mark.parametrize("name", SOURCES)
def test_digest_follows_values_but_not_line_numbers(name):
    first, moved, edited = (
        inspect_code(define_subject(SOURCES[name], *x)) for x in [(1,), (1, "#\n\nZ = 3\n"), (2,)]
    )
    assert first.digest == moved.digest != edited.digest
    assert first.obstacle is None


def test_digest_is_equal_in_other_processes():
    script = """
import random, numpy as np, gx_cartpole as gx
from gx_cartpole.compiler.identity import inspect_code
NAMES, NETWORK = {"a", "b", "c", "d"}, gx.Mlp([4, 1])
def subject(x): return x in {"e", "f", "g"}, NAMES, NETWORK, np.random.rand(), random.gauss()
digest = inspect_code(subject).digest
subject(1), NETWORK.wiring
print(digest, inspect_code(subject).digest)
"""
    outputs = [run_python("-c", script, PYTHONHASHSEED=x).stdout.split() for x in (1, 2)]
    assert len({*outputs[0], *outputs[1]}) == 1


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("def subject(): return open('bonus.txt').read()", "with open"),
        ("import os\ndef subject(): return os.environ['BONUS']", "with environ"),
        ("import numpy\ndef subject(): return numpy.load('bonus.npy')", "with load"),
        ("import configparser as c\ndef subject(): c.ConfigParser().read('a.ini')", "with read"),
        ("from numpy import loadtxt as f\ndef subject(): return f('a.txt')", "with loadtxt"),
        ("G = (x for x in 'ab')\ndef subject(): return next(G)", "generator"),
    ],
)
def test_outside_data_is_an_obstacle(source, cause):
    assert cause in inspect_code(define_subject(source)).obstacle


@pytest.mark.parametrize(
    "expression",
    [
        "gx.Mlp([1, 1]).policy([VALUE])",
        "types.SimpleNamespace(load=VALUE)",
        pytest.param("torch.full((3,), VALUE)", marks=pytest.mark.needs("torch")),
        pytest.param("pandas.DataFrame({'a': [VALUE]})", marks=pytest.mark.needs("pandas")),
        pytest.param("jax.jit(lambda x: jax.numpy.clip(x, VALUE))", marks=pytest.mark.needs("jax")),
    ],
)
def test_objects_of_libraries_are_identified_by_value(expression):
    module = expression.partition(".")[0].replace("gx", "gx_cartpole as gx")
    source = f"import {module}\nX = {expression}\ndef subject(): return X.load, X"
    subjects = [define_subject(source, value) for value in (1, 1, 2)]
    if callable(used := subjects[1].__globals__["X"]):
        used(np.ones(1))
    first, second, edited = map(inspect_code, subjects)
    assert first.obstacle is None and first.digest == second.digest != edited.digest


def test_lock_is_an_obstacle():
    assert "lock" in inspect_code(functools.partial(print, threading.Lock())).obstacle
