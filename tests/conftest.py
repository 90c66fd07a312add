import gc
import importlib
import os
import shutil
from importlib.util import find_spec
from pathlib import Path

import pytest

import gx_cartpole
from gx_cartpole.search import loop
from gx_cartpole.tasks.registry import TASKS

gc.set_threshold(200_000)  # Compiling allocates many objects, and frees few.
# Subprocesses must import this copy of the package, and so share its compiled kernels.
os.environ["PYTHONPATH"] = os.pathsep.join(
    filter(None, [str(Path(gx_cartpole.__file__).parents[1]), os.environ.get("PYTHONPATH")])
)


def pytest_runtest_setup(item):
    for marker in item.iter_markers("needs"):
        if missing := [
            module for module in marker.args if not (find_spec(module) or shutil.which(module))
        ]:
            pytest.skip(f"needs {', '.join(missing)}")


@pytest.fixture(params=list(TASKS))
def env_id(request):
    """Contract tests take this, and so cover every registered task."""
    return request.param


@pytest.fixture
def simulated_seeds(monkeypatch):
    """The seed of each generation that is simulated."""
    seeds, simulate = [], loop.Search._simulate_candidates

    def record_seed(search, *arguments):
        seeds.append(search.seed)
        return simulate(search, *arguments)

    monkeypatch.setattr(loop.Search, "_simulate_candidates", record_seed)
    return seeds


@pytest.fixture
def jax():
    return importlib.import_module("jax")


@pytest.fixture
def jax64(jax):
    with jax.enable_x64(True):
        yield jax
