import copy
import dataclasses
import functools
import json
import pickle
import sys
import typing
from dataclasses import dataclass

import numpy as np
import pytest
from helpers import (
    DISCRETE,
    ONE_POLE,
    ONE_POLE_NO_VELOCITY,
    RIG,
    TWO_POLES,
    Mixed,
    Pid,
    run_episode,
)

import gx_cartpole as gx
from gx_cartpole.policies import registry

OBSERVATIONS = np.random.default_rng(0).normal(size=(7, 19, 3))
GAIN = 1.0


@dataclass(frozen=True)
class ReadsGlobal(gx.Controller):
    def compute_action(self, observation, memory):
        return GAIN * observation[2], []


def make_controller(function, memory_size=0):
    members = {"compute_action": function, "memory_size": memory_size}
    return dataclasses.make_dataclass(
        "Example", [("gain", float, 1.0)], bases=(gx.Controller,), namespace=members, frozen=True
    )()


def test_attribute_that_formula_cannot_see_is_refused():
    @dataclass(frozen=True)
    class Derived(gx.Controller):
        gain: float = 1.0
        doubled_gain = 0.0

        def __post_init__(self):
            object.__setattr__(self, "doubled_gain", 2 * self.gain)

        def compute_action(self, observation, memory):
            return self.doubled_gain * observation[2], []

    with pytest.raises(ValueError, match=r"Derived\.doubled_gain .* use a property"):
        gx.evaluate(ONE_POLE, Derived())


def test_calls_match_formula_on_numpy_numbers():
    controller, memory = Mixed(), [np.float64(0)] * 4
    for observation in OBSERVATIONS[:, 0]:
        expected, memory = controller.compute_action(list(observation), memory)
        np.testing.assert_allclose(controller(observation), [expected], atol=1e-14, strict=True)


def test_batch_has_bits_of_single_calls_and_resets_by_row():
    controller = Mixed()
    actions = np.array([controller(batch) for batch in OBSERVATIONS])
    for row in range(OBSERVATIONS.shape[1]):
        single = Mixed()
        np.testing.assert_array_equal([single(x) for x in OBSERVATIONS[:, row]], actions[:, row])
    controller.reset([3])
    assert np.flatnonzero(controller(OBSERVATIONS[0]) == actions[0]).tolist() == [3]


@pytest.mark.parametrize(("env_id", "keywords"), [(DISCRETE, {}), (ONE_POLE, RIG)])
def test_lanes_have_bits_of_env(env_id, keywords):
    controllers = [Pid(integral=x) for x in np.linspace(-20, 40, 19)]
    episodes = gx.collect_trajectories(env_id, controllers, max_steps=60, **keywords)
    assert len(np.unique(episodes.step_counts)) > 1
    for controller, state in zip(controllers, episodes.final_states[:, 0], strict=True):
        np.testing.assert_array_equal(run_episode(env_id, controller, 60, **keywords)[1], state)


def test_controller_is_accepted_as_policy_and_as_network(tmp_path):
    assert gx.verify(ONE_POLE, Pid()).solved and not gx.verify(ONE_POLE, Pid(integral=-50)).solved
    rows = [Pid().weights, Pid(integral=-50).weights]
    fitness = gx.evaluate(ONE_POLE, Pid(), rows, max_steps=500)
    assert fitness[0] == 500 and fitness[1] == gx.evaluate(ONE_POLE, Pid(integral=-50))[0]
    rates = gx.map_robustness(ONE_POLE, Pid(), force_limit=[0.1, 10]).success_rate
    assert rates.tolist() == [0, 1]
    gx.replay(ONE_POLE, Pid(), tmp_path / "episode.gif", steps=3)
    assert (tmp_path / "episode.gif").stat().st_size


def test_floats_are_weights_and_other_values_are_constants():
    @dataclass(frozen=True)
    class Fields(gx.Controller):
        gain: float
        matrix: tuple = ((1.0, 2), (3, 4))
        taps: tuple[tuple[int, float], ...] = ((0, 0.5),)
        count: int = 2
        limit: float | None = None
        mode: str = "fast"

        def compute_action(self, observation, memory):
            return self.matrix[1][0] * observation[self.count], memory

    assert Fields(7).weights.tolist() == [7, 1, 2, 3, 4, 0.5]
    other = Fields(0.0, np.full((2, 2), 5.0))
    assert other.network == Fields(7).network != Fields(7, count=1).network
    assert (other([0, 0, 2]), Fields(7, count=1)([0, 2])) == (10, 6)
    kernels = {x.network.get_computation(3).kernel_features for x in (other, Fields(7))}
    assert len(kernels) == 1


def test_declared_input_count_is_checked():
    @dataclass(frozen=True)
    class FourInputs(Pid):
        n_inputs = 4

    assert gx.evaluate(TWO_POLES, Pid())[0] > 0
    with pytest.raises(ValueError, match=f"takes 4 inputs, but {TWO_POLES} has 6"):
        gx.evaluate(TWO_POLES, FourInputs())
    with pytest.raises(ValueError, match=r"must have shape \(4,\), not \(6,\)"):
        FourInputs()(np.zeros(6))
    with pytest.raises(ValueError, match=r"out of range.*observation of length 2"):
        gx.verify(ONE_POLE_NO_VELOCITY, Pid())


def test_attached_env_sets_observation_scale():
    scale = {"observation_scale": [1, 1, 1, 1]}
    attached = dataclasses.replace(Pid().attach_env(ONE_POLE, **scale), integral=1.0)
    actions = [
        gx.collect_trajectories(ONE_POLE, policy, max_steps=1, **keywords).actions.item()
        for policy, keywords in ((attached, {}), (Pid(integral=1), scale), (Pid(integral=1), {}))
    ]
    assert actions[0] == actions[1] != actions[2]
    tuned = gx.solve(ONE_POLE, "cmaes", network=attached, max_evaluations=2).policy
    assert tuned.expected_observation_scale == (1, 1, 1, 1)


def test_file_holds_fields_and_needs_registration(tmp_path, monkeypatch):
    monkeypatch.setattr(registry, "_NETWORK_KINDS", dict(registry._NETWORK_KINDS))
    path, controller = tmp_path / "policy.json", Pid(integral=3).attach_env(ONE_POLE)
    controller.save(path)
    with pytest.raises(ValueError, match=r"unknown network kind 'Pid'.*register_network"):
        gx.load(path)
    gx.register_network(Pid)
    assert gx.load(path) == controller and gx.load(path).task == controller.task
    document = json.loads(path.read_text())
    for name, message in (
        ("integral", "Pid.integral must hold floats"),
        ("x", "unknown Pid field"),
    ):
        path.write_text(json.dumps(document | {"network": document["network"] | {name: "1"}}))
        with pytest.raises(ValueError, match=message):
            gx.load(path)


@pytest.mark.parametrize("clone", [copy.copy, lambda x: pickle.loads(pickle.dumps(x))])
def test_copy_continues_with_own_memory(clone):
    original = Mixed()
    original(OBSERVATIONS[0, 0])
    duplicate = clone(original)
    expected = original(OBSERVATIONS[1, 0])
    assert duplicate(OBSERVATIONS[1, 0]) == expected != Mixed()(OBSERVATIONS[1, 0])


def test_edit_takes_effect_in_same_instance(monkeypatch):
    controller = ReadsGlobal()
    before = gx.collect_trajectories(ONE_POLE, controller, max_steps=1).actions.item()
    monkeypatch.setattr(sys.modules[__name__], "GAIN", 2.0)
    assert gx.collect_trajectories(ONE_POLE, controller, max_steps=1).actions.item() == 2 * before


def append_to_list(self, observation, memory, history=[]):  # noqa: B006
    history.append(observation[0])
    return history[0], []


def set_attribute(self, observation, memory):
    vars(self)["previous"] = observation[0]
    return 0.0, []


@pytest.mark.parametrize(
    ("function", "memory_size", "message"),
    [
        (lambda self, x, memory: (1 if x[0] > 0 else -1, []), 0, "at `.*x.0. > 0.*cannot use if"),
        (lambda self, x, memory: (max(self.gain, 0), []), 0, "cannot use if"),
        (lambda self, x, memory: (x[0], [x[0]]), 2, "length 1, but memory_size=2"),
        (lambda self, x, memory: (x[0], x[0]), 1, "next memory must be a list"),
        (lambda self, x, memory: x[0], 0, "must return a pair"),
        (lambda self, x, memory: ([x[0]], []), 0, "action must be one number"),
        (lambda self, x, memory: (None, []), 0, "expected one number, not None"),
        (lambda self, x, memory: (np.random.rand(), []), 0, "draw from np.random"),  # noqa: NPY002
        (lambda self, x, memory: (self.other, []), 0, "no attribute 'other'"),
        (lambda self, x, memory: (0, []), -1, "Example.memory_size must be from 0"),
        (append_to_list, 0, "must not keep a value"),
        (set_attribute, 0, "must not keep a value"),
    ],
)
def test_invalid_formula_is_refused(function, memory_size, message):
    with pytest.raises(ValueError, match=message):
        gx.evaluate(ONE_POLE, make_controller(function, memory_size))


def test_cached_property_follows_weights():
    @dataclass(frozen=True)
    class Doubled(gx.Controller):
        gain: float = 1.5

        @functools.cached_property
        def factor(self):
            return 2 * self.gain

        def compute_action(self, observation, memory):
            return self.factor * observation[0], []

    assert (Doubled()([1.0]), Doubled(2)([1.0])) == (3, 4)


def test_invalid_fields_are_refused(tmp_path):
    class Undecorated(Pid):
        extra: float = 1.0

    for controller, message in (
        (Undecorated(), "needs @dataclass"),
        (Pid(integral=np.nan), "Pid.integral must be a finite number"),
        (Mixed(function=abs), "Mixed.function must hold floats, ints"),
        (Pid(task=ONE_POLE), "call attach_env"),
    ):
        with pytest.raises(ValueError, match=message):
            controller(np.zeros(4))
    with pytest.raises(ValueError, match="number of inputs of Pid is unknown"):
        Pid().export_onnx(tmp_path / "policy.onnx")
    with pytest.raises(ValueError, match=r"rename the field Reserved\.weights"):

        class Reserved(Pid):
            weights: tuple = (1.0,)


type Gains = tuple[float, ...]
type Matrix[T] = tuple[tuple[T, ...], ...]


@pytest.mark.parametrize(
    ("annotation", "value", "expected"),
    [
        (Gains, (1, 2, 2, 3), [1, 2, 2, 3]),
        ("Gains | None", (1, 2), [1, 2]),
        (Matrix[float], ((1,), (2,)), [1, 2]),
        (Matrix[int], ((1,), (2,)), []),
        (tuple[tuple[int, float], ...], ((0, 1), (2, 3)), [1, 3]),
        (np.typing.NDArray[np.float64], ((1, 2),), [1, 2]),
        (typing.Annotated[float, "an int is fine"], 2, [2]),
        (typing.NewType("Gain", float), 2, [2]),
    ],
    ids=str,
)
def test_declared_type_decides_whether_integer_is_weight(annotation, value, expected):
    fields = [("gains", annotation, value)]
    cls = dataclasses.make_dataclass("Typed", fields, bases=(ReadsGlobal,), frozen=True)
    assert cls().weights.tolist() == expected


def test_fixed_field_is_saved_but_not_tuned(tmp_path, monkeypatch):
    monkeypatch.setattr(registry, "_NETWORK_KINDS", dict(registry._NETWORK_KINDS))

    @gx.register_network
    @dataclass(frozen=True)
    class Timed(Pid):
        dt: float = gx.fixed(0.005)

        def compute_action(self, observation, memory):
            return super().compute_action([x * self.dt / 0.01 for x in observation], memory)

    assert Timed().weights.tolist() == Pid().weights.tolist()
    assert Timed(dt=0.01)([0, 0, 0.1, 0]) == 2 * Timed()([0, 0, 0.1, 0])
    tuned = gx.solve(ONE_POLE, network=Timed(integral=-50, dt=0.01), max_evaluations=20).policy
    tuned.save(tmp_path / "policy.json")
    assert tuned.integral != -50 and tuned.dt == gx.load(tmp_path / "policy.json").dt == 0.01


def test_tuned_controllers_keep_own_formulas_in_one_list(monkeypatch):
    @dataclass(frozen=True)
    class Signed(Pid):
        def compute_action(self, observation, memory):
            action, memory = super().compute_action(observation, memory)
            return GAIN * action, memory

    tuned = []
    for sign in (1.0, -1.0):
        monkeypatch.setattr(sys.modules[__name__], "GAIN", sign)
        start = Signed(tuple(sign * x for x in Pid().gains), sign * 0.1)
        tuned.append(gx.solve(ONE_POLE, network=start).policy)
    assert gx.evaluate(ONE_POLE, [*tuned, start], max_steps=1000).tolist() == [1000] * 3
    assert tuned[0].network != tuned[1].network == start.network
    assert gx.evaluate(ONE_POLE, Switch(tuned[1], Pid()), max_steps=9) == 9
    with pytest.raises(ValueError, match="has changed since this controller was tuned"):
        gx.evaluate(ONE_POLE, Switch(tuned[0], Pid()))


@pytest.mark.parametrize("env", [None, ONE_POLE])
def test_saved_controller_refuses_edited_formula(env, tmp_path, monkeypatch):
    monkeypatch.setattr(registry, "_NETWORK_KINDS", {"ReadsGlobal": ReadsGlobal})
    (ReadsGlobal().attach_env(env) if env else ReadsGlobal()).save(path := tmp_path / "policy.json")
    assert gx.load(path)([0, 0, 0.5, 0]) == 0.5
    monkeypatch.setattr(sys.modules[__name__], "GAIN", 2.0)
    with pytest.raises(ValueError, match="has changed since the controller was saved"):
        gx.load(path)
    path.write_text(json.dumps(json.loads(path.read_text()) | {"formula": None}))
    assert gx.load(path)([0, 0, 0.5, 0]) == 1


def test_edit_changes_a_copy_at_once_and_the_original_after_reset():
    functions, observation = [lambda x: x], np.array([0.5])
    controller = make_controller(lambda self, x, memory: (functions[0](x[0]), []))
    assert controller(observation) == 0.5
    functions[0] = lambda x: x * x + 3
    assert copy.copy(controller)(observation) == 3.25
    assert controller(observation[None]) == controller(observation) == 0.5
    controller.reset()
    assert controller(observation[None]) == 3.25


def test_built_in_controller_follows_an_edit_to_the_one_it_holds(tmp_path, monkeypatch):
    class Balancer(gx.Controller):
        def compute_action(self, observation, memory):
            return GAIN * observation[1], []

    monkeypatch.setattr(
        registry, "_NETWORK_KINDS", registry._NETWORK_KINDS | {"Balancer": Balancer}
    )
    controller = gx.EnergySwingUp(balancer=Balancer(), step_seconds=0.005, kinetic_weight=0.01)
    controller.save(path := tmp_path / "policy.json")
    assert controller([0, 0.125]) == pytest.approx(0.125)
    monkeypatch.setattr(sys.modules[__name__], "GAIN", 2.0)
    controller.reset()
    assert controller([0, 0.125]) == pytest.approx(0.25)
    with pytest.raises(ValueError, match="has changed since the controller was saved"):
        gx.load(path)


def test_values_of_global_share_one_kernel(monkeypatch):
    kernels = set()
    for gain in np.linspace(-1, 1, 20):
        monkeypatch.setattr(sys.modules[__name__], "GAIN", gain)
        assert ReadsGlobal()([0, 0, 1, 0]) == gain
        kernels.add(ReadsGlobal().network.get_computation(4).kernel_features)
    assert len(kernels) == 1


@pytest.mark.parametrize("env_id", [ONE_POLE, DISCRETE])
def test_nan_action_fails_episode(env_id):
    controller = make_controller(lambda self, x, memory: (x[0] / abs(x[0]), []))
    episode = gx.collect_trajectories(env_id, controller, max_steps=5)
    assert episode.step_counts == 1 and np.isnan(episode.forces[0, 0, 0])


@dataclass(frozen=True)
class Switch(gx.Controller):
    tuned: gx.Controller
    catcher: gx.Controller = gx.fixed()  # noqa: RUF009 (it declares a field)
    threshold: float = 0.5

    @property
    def memory_size(self):
        return self.tuned.memory_size + self.catcher.memory_size

    def compute_action(self, observation, memory):
        size = self.tuned.memory_size
        far, first = self.tuned.compute_action(observation, memory[:size])
        near, second = self.catcher.compute_action(observation, memory[size:])
        return gx.math.where(abs(observation[2]) < self.threshold, near, far), [*first, *second]


def test_controller_holds_others_as_fields(tmp_path, monkeypatch):
    monkeypatch.setattr(registry, "_NETWORK_KINDS", dict(registry._NETWORK_KINDS))
    gx.register_network(Switch), gx.register_network(Pid)
    lqg, pid = gx.design_lqg(ONE_POLE, step_seconds=0.01), Pid()
    switch = Switch(pid, lqg)
    assert switch.weights.tolist() == [*pid.weights, 0.5]
    for angle in (0.1, 0.9, 0.2):
        expected = pid([0, 0, angle, 0]), lqg([0, 0, angle, 0])
        assert switch([0, 0, angle, 0]) == expected[angle < 0.5]
    tuned = gx.solve(ONE_POLE, network=switch).policy
    assert (
        tuned.task.step_seconds == 0.01 and tuned.catcher.weights.tolist() == lqg.weights.tolist()
    )
    switch.save(tmp_path / "policy.json")
    assert gx.verify(ONE_POLE, gx.load(tmp_path / "policy.json")) == gx.verify(ONE_POLE, switch)
    with pytest.raises(ValueError, match="different values of step_seconds"):
        gx.verify(ONE_POLE, Switch(pid.attach_env(ONE_POLE), lqg))
