"""A stored result is reused only for the code that produced it."""

import functools
import random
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


@pytest.mark.parametrize("name", EDITS)
def test_changed_global_makes_another_study(name, tmp_path, monkeypatch, simulated_seeds):
    arguments = {"seeds": range(10), "max_evaluations": 30, **EDITS[name]}
    before = gx.study(ONE_POLE, out=tmp_path, **arguments)
    simulated_seeds.clear()
    assert gx.study(ONE_POLE, out=tmp_path, **arguments) == before and not simulated_seeds
    monkeypatch.setattr(THIS_MODULE, name, 0.25)
    after = gx.study(ONE_POLE, out=tmp_path, **arguments)
    assert after == gx.study(ONE_POLE, **arguments) and after.results != before.results
    gx.register_network(ScaledLinear)
    assert len({study.label for study in gx.load_studies(tmp_path)}) == 2


@pytest.mark.parametrize("name", EDITS)
def test_changed_global_does_not_continue_run(name, tmp_path, monkeypatch):
    gx.register_network(ScaledLinear)
    arguments = {"max_evaluations": 60, "stop_on_success": False, **EDITS[name]}
    stopped = gx.solve(ONE_POLE, out=tmp_path, callback=lambda x: x.number == 3, **arguments)
    with monkeypatch.context() as patch, pytest.raises(ValueError, match="has changed"):
        patch.setattr(THIS_MODULE, name, 0.25)
        gx.solve(ONE_POLE, out=tmp_path, **arguments)
    assert gx.load_run(tmp_path).result == stopped
    assert gx.solve(ONE_POLE, out=tmp_path, **arguments) == gx.solve(ONE_POLE, **arguments)


def test_optimizer_inside_tuned_is_identified(tmp_path, monkeypatch):
    monkeypatch.setitem(registry._AGENTS, "own", registry.AgentSpec("own", GlobalGeneratorSearch))
    arguments = {"seeds": range(4), "optimizer": "own", "max_evaluations": 30}
    before = gx.study(ONE_POLE, "tuned", out=tmp_path, **arguments)
    monkeypatch.setattr(THIS_MODULE, "STD", 0.25)
    after = gx.study(ONE_POLE, "tuned", out=tmp_path, **arguments)
    assert after == gx.study(ONE_POLE, "tuned", **arguments) and after.results != before.results


def test_unidentified_code_is_never_reused(tmp_path):
    def read_fitness(episodes):
        return episodes.step_counts * float((tmp_path / "factor").read_text())

    arguments = {"fitness_function": read_fitness, "max_evaluations": 15, "max_steps": 5}
    for factor in (1, 2):
        (tmp_path / "factor").write_text(str(factor))
        study = gx.study(ONE_POLE, seeds=[1], out=tmp_path / "study", **arguments)
        assert study.results[0].fitness == 5 * factor
    gx.solve(ONE_POLE, out=tmp_path / "run", **arguments)
    with pytest.raises(ValueError, match="reads outside data with read_text"):
        gx.solve(ONE_POLE, out=tmp_path / "run", **arguments)


def test_sweep_over_closures_and_budgets_is_reread_without_simulation(tmp_path, simulated_seeds):
    functions = [lambda episodes, k=k: k * episodes.step_counts for k in (1, 2)]
    grid = {"fitness_function": functions, "max_evaluations": [15, 30, 45]}
    studies = gx.sweep(ONE_POLE, "cmaes", grid, [1, 2], max_steps=5, out=tmp_path)
    assert [study.results[0].fitness for study in studies] == [5] * 3 + [10] * 3
    assert len({study.label for study in studies}) == 6
    simulated_seeds.clear()
    assert gx.sweep(ONE_POLE, "cmaes", grid, [1, 2], max_steps=5, out=tmp_path) == studies
    assert not simulated_seeds


def draw_noisy_fitness(episodes):
    return episodes.step_counts + np.random.rand(*episodes.step_counts.shape)  # noqa: NPY002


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


def test_workers_get_values_assigned_to_imported_module(tmp_path):
    module = """
        import threading, types
        BONUS, LOCK = 0, threading.Lock()
        class Settings:
            factor, options = 1, types.SimpleNamespace(offset=0)
        def compute_cost():
            return 0
        def compute_fitness(episodes):
            with LOCK:
                offset = BONUS + Settings.options.offset + compute_cost()
            return Settings.factor * episodes.step_counts + offset
    """
    script = """
        import gx_cartpole as gx, objectives
        objectives.BONUS, objectives.Settings.factor = 50, 2
        objectives.compute_cost, objectives.Settings.options.offset = lambda: 30, 20
        settings = {"fitness_function": objectives.compute_fitness, "max_steps": 3}
        settings |= {"workers": 2, "max_evaluations": 1}
        study = gx.study("GomezCartPole-v0", "random", [1, 2], **settings)
        print(*(result.fitness for result in study.results))
    """
    (tmp_path / "objectives.py").write_text(textwrap.dedent(module))
    assert run_python("-c", textwrap.dedent(script), cwd=tmp_path).stdout == "106.0 106.0\n"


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


def test_workers_run_imported_code_after_its_file_is_edited(tmp_path):
    script = f"""
        import pathlib, sys
        import gx_cartpole as gx
        sys.dont_write_bytecode, path, source = True, pathlib.Path("edited.py"), {EDITED_MODULE!r}
        path.write_text(source.replace("COUNT", "1"))
        import edited
        for text in (source, source.replace("count_rows", "renamed")):
            path.write_text(text.replace("COUNT", "4"))
            try:
                settings = dict(workers=2, max_evaluations=12)
                study = gx.study("GomezCartPole-v0", edited.Optimizer, [1, 2], **settings)
                print(*(result.generations for result in study.results))
            except ValueError as error:
                print(error)
    """
    counts, error = run_python("-c", textwrap.dedent(script), cwd=tmp_path).stdout.splitlines()
    assert counts == "4 4"
    assert "count_rows" in error and "reload it" in error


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
        return run_search(ONE_POLE, **settings, **arguments)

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
