"""A stored result is reused only for the code that produced it."""

import functools
import importlib
import pickle
import random
import re
import sys
import textwrap
import threading
from dataclasses import dataclass

import numpy as np
import pytest
from helpers import ONE_POLE, TWO_POLES, run_python
lazy import torch

import gx_cartpole as gx
from gx_cartpole.agents import registry
from gx_cartpole.policies.wiring import Layer, Wiring
from gx_cartpole.search.settings import resolve_config

BONUS, GAIN, STD = 0.0, 1.0, 1.0
THIS_MODULE = sys.modules[__name__]


def compute_fitness(episodes):
    return episodes.step_counts + BONUS * (episodes.step_counts == 100)


@dataclass(frozen=True)
class ScaledLinear(gx.Network):
    n_inputs: int = 4
    n_weights = 4

    def wire(self):
        return Wiring(4, 0, [Layer(range(4), np.arange(4)[None], "tanh")], gain=GAIN)


class GlobalGeneratorSearch:
    """It draws from both global generators, as DEAP's operators do."""

    def __init__(self, network, seed, *, seeds_itself=True):
        self.size = network.n_weights
        if seeds_itself:
            random.seed(seed), np.random.seed(seed)  # noqa: NPY002

    def ask(self):
        return STD * np.random.randn(3, self.size) * random.random()  # noqa: NPY002

    def tell(self, fitness):
        pass

    def centre(self):
        return np.zeros(self.size)


EDITS = {
    "BONUS": {"fitness_function": compute_fitness, "max_steps": 100},
    "GAIN": {"network": ScaledLinear()},
    "STD": {"agent": GlobalGeneratorSearch, "network": gx.Mlp([4, 1])},
}


def get_version(name, version):
    """A network's formulas have a digest, so that it needs no version."""
    return {} if name == "GAIN" else {"code_version": version}


@pytest.mark.parametrize("name", EDITS)
def test_edited_code_makes_another_study(name, tmp_path, monkeypatch, simulated_seeds):
    arguments = {"seeds": range(10), "max_evaluations": 30, **EDITS[name]}
    before = gx.study(ONE_POLE, out=tmp_path, **arguments, **get_version(name, 1))
    simulated_seeds.clear()
    assert gx.study(ONE_POLE, out=tmp_path, **arguments, **get_version(name, "1")) == before
    assert not simulated_seeds
    monkeypatch.setattr(THIS_MODULE, name, 0.25)
    after = gx.study(ONE_POLE, out=tmp_path, **arguments, **get_version(name, 2))
    assert after.results == gx.study(ONE_POLE, **arguments).results != before.results
    gx.register_network(ScaledLinear)
    assert len({study.label for study in gx.load_studies(tmp_path)}) == 2


@pytest.mark.parametrize("name", EDITS)
def test_edited_code_does_not_continue_run(name, tmp_path, monkeypatch):
    gx.register_network(ScaledLinear)
    arguments = {"max_evaluations": 60, "stop_on_success": False, **EDITS[name]}
    stopped = gx.solve(ONE_POLE, out=tmp_path, callback=lambda x: x.number == 3, **arguments)
    with (
        monkeypatch.context() as patch,
        pytest.raises(ValueError, match=r"changed|version") as info,
    ):
        patch.setattr(THIS_MODULE, name, 0.25)
        gx.solve(ONE_POLE, out=tmp_path, **arguments)
    assert gx.load_run(tmp_path).result == stopped
    version = get_version(name, "".join(re.findall(r"code_version='(\w+)'", str(info.value))))
    assert gx.solve(ONE_POLE, out=tmp_path, **arguments, **version) == gx.solve(
        ONE_POLE, **arguments
    )


def test_call_without_version_names_the_stored_one(tmp_path, caplog, simulated_seeds):
    def run_sweep(**arguments):
        caplog.clear(), simulated_seeds.clear()
        agents, grid = [GlobalGeneratorSearch, "random"], {"gravity": [9.0, 9.8]}
        return gx.sweep(ONE_POLE, agents, grid, [1], max_evaluations=1, out=tmp_path, **arguments)

    first = run_sweep()
    assert "code_version" not in caplog.text and len(simulated_seeds) == 4
    run_sweep()
    assert len(simulated_seeds) == 2  # The built-in agent's runs are reused.
    (version,) = re.findall(r"code_version='(\w+)'", caplog.text)
    assert run_sweep(code_version=version) == first and not simulated_seeds and not caplog.text


@pytest.mark.parametrize(
    ("agent", "version", "message"),
    [("cmaes", "1", "this call has none")]
    + [(GlobalGeneratorSearch, x, "an integer or a string") for x in ("", True, 1.5)],
)
def test_invalid_code_version_is_rejected(agent, version, message):
    for function in (gx.solve, gx.study, gx.sweep):
        with pytest.raises(ValueError, match=message):
            function(ONE_POLE, agent, code_version=version)


def test_optimizer_inside_tuned_has_version_and_reaches_workers(tmp_path, monkeypatch):
    monkeypatch.setitem(registry._AGENTS, "own", registry.AgentSpec("own", GlobalGeneratorSearch))
    arguments = {"seeds": range(4), "optimizer": "own", "max_evaluations": 30}
    before = gx.study(ONE_POLE, "tuned", out=tmp_path, **arguments)
    monkeypatch.setattr(THIS_MODULE, "STD", 0.25)
    after = gx.study(ONE_POLE, "tuned", out=tmp_path, workers=2, **arguments)
    assert after.results == gx.study(ONE_POLE, "tuned", **arguments).results != before.results


def test_sweep_over_closures_and_budgets_is_reread_without_simulation(tmp_path, simulated_seeds):
    functions = [lambda episodes, k=k: k * episodes.step_counts for k in (1, 2)]
    grid = {"fitness_function": functions, "max_evaluations": [15, 30, 45]}
    arguments = {"max_steps": 5, "out": tmp_path, "code_version": "1"}
    studies = gx.sweep(ONE_POLE, "cmaes", grid, [1, 2], **arguments)
    assert [study.results[0].fitness for study in studies] == [5] * 3 + [10] * 3
    assert len({study.label for study in studies}) == 6
    simulated_seeds.clear()
    assert gx.sweep(ONE_POLE, "cmaes", grid, [1, 2], **arguments) == studies
    assert not simulated_seeds


def draw_noisy_fitness(episodes):
    return episodes.step_counts + np.random.rand(*episodes.step_counts.shape)  # noqa: NPY002


@pytest.mark.slow
@pytest.mark.parametrize(
    "settings", [{}, {"seeds_itself": False}, {"fitness_function": draw_noisy_fitness}]
)
def test_global_generators_give_same_results_in_study_and_solve(settings):
    arguments = {"network": gx.Mlp([4, 1]), "max_evaluations": 90, **settings}
    np.random.seed(0), np.random.randn()  # noqa: NPY002 (This leaves a cached draw.)
    states = random.getstate(), repr(np.random.get_state())  # noqa: NPY002
    study = gx.study(ONE_POLE, GlobalGeneratorSearch, range(30), **arguments)
    expected = [gx.solve(ONE_POLE, GlobalGeneratorSearch, seed=x, **arguments) for x in range(30)]
    assert study.results == expected and len({x.evaluations for x in expected}) > 5
    assert (random.getstate(), repr(np.random.get_state())) == states  # noqa: NPY002


def test_optimizer_draws_what_it_would_alone():
    alone = GlobalGeneratorSearch(gx.Mlp([6, 1]), 5)
    expected, generations = [alone.ask() for _ in range(4)], []
    arguments = {"network": gx.Mlp([6, 1]), "max_evaluations": 12, "seed": 5}
    gx.solve(TWO_POLES, GlobalGeneratorSearch, callback=generations.append, **arguments)
    for generation, candidates in zip(generations, expected, strict=True):
        assert generation.best.weights.tolist() in candidates.tolist()


PACKAGE = {
    "__init__.py": "from . import objectives",
    "config.py": "BONUS = 0",
    "helper.py": "SIGMA = 0",
    "objectives.py": """
        import types
        from . import config
        lazy import absent_package
        class Settings:
            factor, options = 1, types.SimpleNamespace(offset=0)
        def compute_cost():
            return 0
        def compute_fitness(episodes):
            from pkg import helper
            offset = config.BONUS + Settings.options.offset + compute_cost() + helper.SIGMA
            return Settings.factor * episodes.step_counts + offset if offset else absent_package.x
    """,
}


def test_workers_get_values_assigned_to_imported_modules(tmp_path):
    script = """
        import cloudpickle, gx_cartpole as gx
        from pkg import config, helper, objectives
        config.BONUS, objectives.Settings.factor, helper.SIGMA = 50, 2, 1000
        objectives.compute_cost, objectives.Settings.options.offset = lambda: 30, 20
        settings = {"fitness_function": objectives.compute_fitness, "max_steps": 3}
        settings |= {"workers": 2, "max_evaluations": 1}
        study = gx.study("GomezCartPole-v0", "random", [1, 2], **settings)
        print(*(x.fitness for x in study.results), cloudpickle.list_registry_pickle_by_value())
        config.LOG = open("log", "w")
        try:
            gx.study("GomezCartPole-v0", "random", [1, 2], **settings)
        except ValueError as error:
            print(error)
    """
    (tmp_path / "pkg").mkdir()
    for name, source in PACKAGE.items():
        (tmp_path / "pkg" / name).write_text(textwrap.dedent(source))
    values, error = run_python("-c", textwrap.dedent(script), cwd=tmp_path).stdout.splitlines()
    assert values == "1106.0 1106.0 set()"
    assert re.match(r"cannot send .*config -> LOG to a worker", error)


EDITED_MODULE = """
import dataclasses, functools
import numpy as np
@dataclasses.dataclass
class State:
    sizes: list = dataclasses.field(default_factory=list)
@functools.cache
def count_rows(extra_count=COUNT): return COUNT + extra_count
class Optimizer:
    def __init__(self, network, seed): self.size, self.state = network.n_weights, State()
    def ask(self): return np.zeros((COUNT + count_rows(), self.size))
    def tell(self, fitness): self.state.sizes.append(len(fitness))
"""


def test_sent_code_does_not_read_its_edited_file(tmp_path, monkeypatch):
    (tmp_path / "edited.py").write_text(EDITED_MODULE.replace("COUNT", "1"))
    monkeypatch.syspath_prepend(tmp_path)
    optimizer = importlib.import_module("edited").Optimizer
    content = pickle.dumps(resolve_config(ONE_POLE, optimizer, 12, {}))
    del sys.modules["edited"]
    (tmp_path / "edited.py").write_text("raise SystemError")
    assert len(pickle.loads(content).agent.factory(gx.Mlp([4, 1]), 0).ask()) == 3


def test_workers_seed_methods_of_global_generators():
    gauss, draw_normal = random.gauss, np.random.randn

    def guess_weights(objective, seed):
        while True:
            objective(gauss(0, 1) * draw_normal(objective.n_weights))

    expected = gx.study(ONE_POLE, guess_weights, range(4))
    assert gx.study(ONE_POLE, guess_weights, range(4), workers=2) == expected
    assert len({result.evaluations for result in expected.results}) > 2


@pytest.mark.parametrize("run_search", [gx.solve, functools.partial(gx.study, seeds=[1])])
def test_fitness_function_with_state_is_not_replayed(run_search, tmp_path):
    def run_with_new_generator(**arguments):
        rng = np.random.default_rng(0)

        def add_noise(episodes):
            return episodes.step_counts + rng.normal(0, 5, episodes.step_counts.shape)

        settings = {"fitness_function": add_noise, "max_steps": 50, "stop_on_success": False}
        return run_search(ONE_POLE, code_version="1", **settings, **arguments)

    run_with_new_generator(max_evaluations=45, out=tmp_path)
    expected = run_with_new_generator(max_evaluations=90)
    assert run_with_new_generator(max_evaluations=90, out=tmp_path) == expected


@pytest.mark.needs("torch")
def test_torch_generator_gives_same_results_in_study_and_solve():
    class TorchSearch(GlobalGeneratorSearch):
        def ask(self):
            return torch.randn(3, self.size).numpy()

    torch.manual_seed(0)
    arguments = {"network": gx.Mlp([4, 1]), "max_evaluations": 90}
    expected = [gx.solve(ONE_POLE, TorchSearch, seed=x, **arguments) for x in range(30)]
    assert gx.study(ONE_POLE, TorchSearch, range(30), **arguments).results == expected


def test_unpicklable_closure_runs_without_directory():
    lock = threading.Lock()

    def compute_locked_fitness(episodes):
        with lock:
            return episodes.step_counts

    assert all(gx.study(ONE_POLE, seeds=[1], fitness_function=compute_locked_fitness).results)


def scale_steps(episodes, factor):
    return episodes.step_counts * factor


@dataclass
class ScaledSteps:
    factor: float

    def __call__(self, episodes):
        return scale_steps(episodes, self.factor)


@pytest.mark.parametrize("bind", [ScaledSteps, lambda x: functools.partial(scale_steps, factor=x)])
def test_bound_values_keep_studies_apart(bind, tmp_path):
    settings = {"seeds": [1], "max_evaluations": 5, "code_version": 1, "out": tmp_path}
    for factor in (1.0, -1.0, 1.0):
        study = gx.study(ONE_POLE, "random", fitness_function=bind(factor), **settings)
        assert np.sign(study.results[0].fitness) == factor
    first, second = gx.load_studies(tmp_path)
    assert "(factor=1)" in first.label and "(factor=-1)" in second.label


def test_worker_gets_dispatchers_and_dynamically_imported_modules(tmp_path):
    (tmp_path / "settings.py").write_text("BONUS = 0")
    script = """
        import functools, importlib, gx_cartpole as gx, settings

        @functools.singledispatch
        def get_bonus(value): return 0

        @get_bonus.register
        def _(name: str): return importlib.import_module(name).BONUS

        settings.BONUS = 50
        def compute_fitness(episodes): return episodes.step_counts + get_bonus("settings")
        arguments = {"fitness_function": compute_fitness, "max_steps": 1, "max_evaluations": 1}
        study = gx.study("GomezCartPole-v0", "random", [1], workers=2, **arguments)
        print(study.results[0].fitness)
    """
    assert run_python("-c", textwrap.dedent(script), cwd=tmp_path).stdout.split() == ["51.0"]
