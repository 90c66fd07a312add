"""A user's task, through every interface."""

import functools
import itertools
import math
import random
import re
import textwrap
import warnings
from dataclasses import dataclass

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from helpers import (
    ONE_POLE,
    ROOT,
    assert_identical,
    assert_same_steps,
    make_native_and_sync,
    run_episode,
    run_python,
    sample_weights,
)
from PIL import Image
from scipy import stats
lazy from onnx.reference import ReferenceEvaluator

import gx_cartpole as gx
from gx_cartpole.cli.main import main
from gx_cartpole.evaluation.trajectories import record_replay
from gx_cartpole.report import plots, tables
from gx_cartpole.tasks import registry
from gx_cartpole.tasks.typed_keywords import EnvKeywords

ENV = "TestSpring-v0"
NETWORK = gx.Mlp([3, 2, 1])


@dataclass(frozen=True)
class Spring(gx.Task):
    """An unstable spring. It has an entry beyond `state_names`, and constants in its formulas."""

    state_names = ("position", "velocity")
    max_steps = 120
    step_seconds = 0.05
    observation_bound = 50.0
    reward_threshold = 110.0

    stiffness: float = 2
    spread: tuple[float, float] = (0.2, 0.1)
    substeps: int = 2

    def sample_initial_state(self, key):
        draws = [limit * gx.math.uniform(key, i) for i, limit in enumerate(self.spread)]
        return [0.1 + draws[0], draws[1] + 0.05, 0]

    def get_observation(self, state):
        return [state[0], state[1], self.stiffness / 100]

    def step_state(self, state, action):
        position, velocity, step_count = state
        for _ in range(self.substeps):
            velocity += 0.05 / self.substeps * (self.stiffness * np.sin(position) + 3 * action)
            position += 0.05 / self.substeps * velocity
        reward = 1 - position**2 - 0.5 * (step_count == 0)
        return [position, velocity, step_count + 1], reward, abs(position) > 1


def compute_reference_return(policy, state, stiffness):
    (position, velocity), total = state, -0.5
    for _ in range(120):
        action = policy([position, velocity, stiffness / 100])[0]
        for _ in range(2):
            velocity += 0.025 * (stiffness * np.sin(position) + 3 * action)
            position += 0.025 * velocity
        total += 1 - position**2
        if abs(position) > 1:
            break
    return total


def derive_task_class(**namespace):
    return dataclass(frozen=True)(type("Derived", (Spring,), namespace))


def make_scene(x, y=0.0):
    shapes = [gx.shapes.make_circle((x, y), 0.1, "red"), gx.shapes.make_force_arrow((x, -0.5))]
    return gx.shapes.Scene(shapes, width=4)


@pytest.fixture(autouse=True)
def register_spring():
    gx.register_task(ENV, Spring)
    yield
    del registry._TASKS[ENV], gym.registry[ENV]


def test_env_passes_check_env():
    with warnings.catch_warnings(action="error"):
        check_env(gym.make(ENV, stiffness=3).unwrapped, skip_render_check=True)
    env = gym.make(ENV).unwrapped
    env.stiffness = 5
    assert env.reset(seed=0)[0][2] == 0.05 and env.stiffness == 5.0


@pytest.mark.parametrize("discrete", [False, True])
def test_evaluate_matches_env_in_any_lane(discrete):
    gx.register_task(ENV, Spring, discrete=discrete)
    weights = sample_weights(NETWORK, 40, scale=3)
    expected = [run_episode(ENV, NETWORK.policy(x), None, 4, stiffness=3)[0] for x in weights]
    for rows in (slice(None), slice(3), slice(1)):
        actual = gx.evaluate(ENV, NETWORK, weights[rows], seed=4, stiffness=3)
        assert actual.tolist() == expected[rows]
    assert min(expected) < 30 and max(expected) > 110


def test_evaluate_matches_python_reference():
    env, weights = gym.make(ENV), sample_weights(NETWORK, 20, scale=3)
    env.reset(seed=4)
    state = env.unwrapped.state
    expected = [compute_reference_return(NETWORK.policy(row), state, 3) for row in weights]
    np.testing.assert_allclose(gx.evaluate(ENV, NETWORK, weights, seed=4, stiffness=3), expected)


def test_vector_env_matches_sync_vector_env():
    native, sync = (gym.make_vec(ENV, 19, mode) for mode in (None, "sync"))
    assert_identical(native.reset(seed=1), sync.reset(seed=1))
    native.action_space.seed(0)
    for actions in (native.action_space.sample() for _ in range(150)):
        assert_identical(native.step(actions), sync.step(actions))


@pytest.mark.parametrize("agent", ["cmaes", "neat", "tuned"])
@pytest.mark.parametrize("spread", [(0.2, 0.1), (0, 0)])
def test_solve_agrees_with_verify(agent, spread):
    result = gx.solve(ENV, agent, seed=1, spread=spread)
    verification = gx.verify(ENV, result.policy, spread=spread)
    assert result.solved and verification.solved and verification.mean_return > 110
    assert result.success_rate == verification.success_rate
    assert (result.success_rate is None) == (spread == (0, 0))
    assert gx.verify(ENV, lambda x: result.policy(x), spread=spread) == verification
    assert not gx.verify(ENV, result.policy, spread=spread, stiffness=90)


def test_study_runs_on_workers_and_round_trips(tmp_path):
    study = gx.study(ENV, "cmaes", range(4), workers=2, out=tmp_path, spread=[0.3, 0.1])
    assert study.results == [gx.solve(ENV, seed=x, spread=[0.3, 0.1]) for x in range(4)]
    assert gx.load_studies(tmp_path) == [study]
    assert tables.text([study]).startswith(f"{ENV} (spread=[0.3,0.1])")
    assert plots.learning_curves([study]).axes[0].lines
    gx.register_task(ENV, derive_task_class(reward_threshold=110.001))
    gx.study(ENV, "cmaes", [0], out=tmp_path, spread=[0.3, 0.1])
    assert [len(x.results) for x in gx.load_studies(tmp_path)] == [4, 1]
    assert f"{ENV} (spread=[0.3,0.1]) #2" in tables.text(gx.load_studies(tmp_path))


def test_replay_plots_named_states(tmp_path):
    result = gx.solve(ENV, out=tmp_path / "run")
    gx.replay(ENV, result.policy, tmp_path / "episode.svg")
    assert all(x in (tmp_path / "episode.svg").read_text() for x in (*Spring.state_names, "action"))
    with pytest.raises(ValueError, match="no animation"):
        gx.replay(ENV, result.policy, tmp_path / "episode.gif")
    assert main(["replay", str(tmp_path / "run")]) == 0
    assert Spring.state_names[0] in (tmp_path / "run" / "replay.html").read_text(encoding="utf-8")


def test_redefined_class_replaces_kernels():
    policies = [NETWORK.policy(np.zeros(8))]
    for reward in (1.0, 2.0):
        task_class = derive_task_class(step_state=lambda _, x, a, r=reward: (x, r, False))
        gx.register_task(ENV, task_class)
        assert gx.evaluate(ENV, policies) == 120 * reward


def test_cache_invalidates_on_edit_of_imported_module(tmp_path):
    script = """
        from dataclasses import dataclass
        import gx_cartpole as gx
        import constants

        @dataclass(frozen=True)
        class Constant(gx.Task):
            state_names, max_steps, reward_threshold = ("x",), 10, 0
            def sample_initial_state(self, key): return [0]
            def get_observation(self, state): return state
            def step_state(self, state, action): return state, constants.REWARD, False

        gx.register_task("Constant-v0", Constant)
        print(gx.evaluate("Constant-v0", gx.Mlp([1, 1]), [[0]])[0])
    """
    outputs = []
    for reward in (1, 1, 2):
        (tmp_path / "constants.py").write_text(f"REWARD = {reward}")
        code = textwrap.dedent(script)
        process = run_python("-B", "-c", code, cwd=tmp_path, NUMBA_CACHE_DIR=tmp_path)
        outputs.append((float(process.stdout), "compiling" in process.stderr))
    assert outputs == [(10, True), (10, False), (20, True)]


@pytest.mark.parametrize(
    ("namespace", "message"),
    [
        ({"step_state": lambda s, x, a: (x, 1 if a > 0 else 0, False)}, "cannot use if"),
        ({"step_state": lambda s, x, a: (x, math.sin(a), False)}, "use gx.math"),
        ({"step_state": lambda s, x, a: (x[:2], 1, False)}, "needs 3 entries, not 2"),
        ({"step_state": lambda s, x, a: (x, a > 0, a)}, "terminated must be a comparison"),
        ({"step_state": lambda s, x, a: (x, a[0], False)}, "one symbolic"),
        ({"is_success": lambda s, x, total, _: total}, "is_success must be a comparison"),
        (
            {"sample_initial_state": lambda s, _: np.random.default_rng().random(3)},
            "draw from np.random",
        ),
        ({"stiffness": 3.0}, "stiffness needs a type annotation"),
        ({"__annotations__": {"seed": int}, "seed": 1}, "'seed'; the name is reserved"),
        ({"discrete": True}, "cannot define discrete; give that to gx.register_task"),
        ({"get_scene": lambda s, x: [x]}, "must return a gx.shapes.Scene"),
        ({"get_scene": lambda s, x: make_scene(math.sin(x[0]))}, "use gx.math"),
        ({"get_scene": lambda s, x: make_scene(x[2])}, "changes and is not in state_names"),
        ({"get_quantities": lambda s: {"speed": gx.shapes.Quantity("")}}, "unknown quantity"),
        ({"reward_threshold": None}, "needs a success criterion"),
        ({"state_names": tuple("abcd")}, "state_names"),
    ],
)
def test_register_task_rejects_invalid_class(namespace, message):
    with pytest.raises((TypeError, ValueError), match=message):
        gx.register_task(ENV, derive_task_class(**namespace))
    assert type(gym.make(ENV).unwrapped.task.definition) is Spring


@pytest.mark.parametrize("env_id", [ONE_POLE, "CartPole-v1"])
def test_register_task_keeps_existing_ids(env_id):
    with pytest.raises(ValueError, match="already registered"):
        gx.register_task(env_id, Spring)


@pytest.mark.parametrize(
    "keywords", [{"stiffness": "2"}, {"spread": [1, 2, 3]}, {"substeps": 1.5}, {"stifness": 1}]
)
def test_make_validates_keywords_by_field_type(keywords):
    with pytest.raises(ValueError, match=next(iter(keywords))):
        gym.make(ENV, **keywords)


def test_non_finite_reward_is_rejected():
    gx.register_task(ENV, derive_task_class(step_state=lambda s, x, a: (x, 1 / (a - a), False)))
    with pytest.raises(ValueError, match="reward that is not finite"):
        gx.solve(ENV)


def test_nan_state_is_rejected():
    def step_state(self, state, action):
        return [gx.math.sqrt(state[0] - 1), *state[1:]], 1, abs(state[0]) > 1

    gx.register_task(ENV, derive_task_class(step_state=step_state))
    with pytest.raises(ValueError, match="state that is not finite"):
        gx.verify(ENV, NETWORK.policy(np.zeros(8)))


@pytest.mark.slow
def test_changed_global_applies_on_any_worker_count():
    script = """
        from dataclasses import dataclass
        import gx_cartpole as gx

        @dataclass(frozen=True)
        class Constant(gx.Task):
            state_names, max_steps, reward_threshold = ("x",), 10, 0
            def sample_initial_state(self, key): return [START]
            def get_observation(self, state): return state
            def step_state(self, state, action): return state, state[0], False

        START = 1
        gx.register_task("Constant-v0", Constant)
        for START in (1, 2):
            for workers in (2, 1):
                print(gx.study("Constant-v0", "random", [1], workers=workers).results[0].fitness)
        gx.register_task("Constant-v1", Constant)
    """
    assert run_python("-c", textwrap.dedent(script)).stdout.split() == ["10.0"] * 2 + ["20.0"] * 2


def test_user_task_takes_distributions_noise_and_delay():
    policy = NETWORK.policy(sample_weights(NETWORK, 1)[0])
    keywords = {"stiffness": gx.Uniform(1, 3), "observation_noise": 0.01, "action_delay": 2}
    env = gym.make(ENV, **keywords)
    observation, info = env.reset(seed=3)
    env.unwrapped.observation_noise = 0
    assert 0 < abs(observation[2] - info["parameters"]["stiffness"] / 100) < 0.06
    assert env.step(np.zeros(1))[0][2] == info["parameters"]["stiffness"] / 100
    expected = run_episode(ENV, policy, 120, 3, **keywords)[0]
    assert gx.evaluate(ENV, [policy], seed=3, **keywords) == expected
    with pytest.raises(ValueError, match=r"can change sign.*parameter_limits"):
        gym.make(ENV, stiffness=gx.Normal(2, 1))
    assert gym.make(ENV, stiffness=gx.Normal(2, 1, low=0.5)).unwrapped.task.is_random


def test_user_task_keeps_its_criterion_with_reward_function():
    arguments = {"reward_function": lambda state, action: 1000.0, "max_evaluations": 1}
    result = gx.solve(ENV, "random", network=gx.Mlp([3, 1]), bound=1e-9, **arguments)
    assert result.fitness > 1000 and not result.solved


def test_user_task_is_linearized_at_zero():
    substep = np.array([[1 + 0.025**2 * 2, 0.025, 0.025**2 * 3], [0.05, 1, 0.075], [0, 0, 1]])
    np.testing.assert_allclose(np.hstack(gx.linearize_dynamics(ENV)), (substep @ substep)[:2])


def test_declared_force_is_unit_of_b_and_of_trajectories():
    _, per_action = gx.linearize_dynamics(ENV)
    gx.register_task(ENV, derive_task_class(get_force=lambda _, action: 3 * action))
    np.testing.assert_allclose(gx.linearize_dynamics(ENV)[1], per_action / 3)
    assert gx.collect_trajectories(ENV, lambda _: np.array([0.5]), max_steps=1).forces == 1.5


@pytest.mark.needs("onnx")
def test_exported_model_gives_declared_force(tmp_path):
    gx.register_task(ENV, derive_task_class(get_force=lambda _, action: 5 * action**3 + action))
    policy = gx.solve(ENV, "random", max_evaluations=1).policy
    policy.export_onnx(tmp_path / "policy.onnx", "float64")
    episode = gx.collect_trajectories(ENV, policy, max_steps=3)
    inputs = {"observation": episode.observations[0, 0, :-1]}
    (forces,) = ReferenceEvaluator(str(tmp_path / "policy.onnx")).run(["force"], inputs)
    np.testing.assert_allclose(forces[:, 0], episode.forces[0, 0])


def test_rare_start_occurs_in_every_interface():
    def sample_initial_state(self, key):
        return [gx.math.where(key % 1000 == 999, 2.0, 0.0), 0.0, 0.0]

    gx.register_task(ENV, derive_task_class(sample_initial_state=sample_initial_state))
    keys = [np.random.default_rng(seed).bit_generator.random_raw() for seed in range(3000)]
    expected, env = [2.0 * (key % 1000 == 999) for key in keys], gym.make(ENV)
    assert 2.0 in expected
    assert [env.reset(seed=seed)[0][0] for seed in range(3000)] == expected
    assert gym.make_vec(ENV, 3000).reset(seed=0)[0][:, 0].tolist() == expected
    assert gx.verify(ENV, NETWORK.policy(np.zeros(8))).success_rate is not None


def test_formula_digest_is_that_of_stored_studies():
    """A stored study is extended only if this digest stays the same."""
    assert gym.make(ENV).unwrapped.task.dynamics.formula_digest == "060ff0f228950c47"


@pytest.mark.parametrize(
    "namespace",
    [
        {"step_seconds": 0.04},
        {"max_steps": 121},
        {"observation_bound": 49.0},
        {"reward_threshold": 111.0},
        {"get_observation_scale": lambda _: (1.0, 1.0, 100.0)},
        {"get_force": lambda _, action: 3 * action},
    ],
    ids=lambda namespace: next(iter(namespace)),
)
def test_formula_digest_follows_each_member(namespace):
    digests = []
    for members in ({}, {"__doc__": "Another text."}, namespace):
        gx.register_task(ENV, derive_task_class(**members))
        digests.append(gym.make(ENV).unwrapped.task.dynamics.formula_digest)
    assert digests[0] == digests[1] != digests[2]


def test_start_without_spread_is_not_random():
    assert gx.verify(ENV, NETWORK.policy(np.zeros(8)), spread=(0, 0)).success_rate is None


@pytest.mark.parametrize("method", ["step_state", "get_observation", "reward_function"])
@pytest.mark.parametrize("fault", ["previous value", "counter", "iterator", "global generator"])
def test_formula_with_state_is_always_refused(method, fault):
    memory = [itertools.count() if fault == "iterator" else 0.0]

    def compute_value(x):
        if fault == "iterator":
            return x * (next(memory[0]) < 100)
        if fault == "global generator":
            return x + (random.random() < 1e-9)
        previous = memory[0]
        memory[0] = x if fault == "previous value" else previous + 1
        return x - previous if fault == "previous value" else x * (previous < 100)

    formulas = {
        "step_state": lambda _, state, action: (state, compute_value(action), False),
        "get_observation": lambda _, state: [compute_value(state[0])],
    }
    for _ in range(3):
        with pytest.raises(ValueError, match="must not keep a value between calls"):
            if method == "reward_function":
                gym.make(ONE_POLE, reward_function=lambda _, action: compute_value(action))
            else:
                gx.register_task(ENV, derive_task_class(**{method: formulas[method]}))


@pytest.mark.parametrize(
    "keywords", [{}, {"stiffness": gx.Uniform(1, 3)}, {"action_delay": 1, "max_episode_steps": 28}]
)
@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
def test_final_info_is_same_in_vector_env(keywords, mode):
    def get_final_info(self, state):
        position, _, step_count = state
        return {"force": self.stiffness * position, "steps": step_count, "constant": 1.0}

    gx.register_task(ENV, derive_task_class(get_final_info=get_final_info, max_steps=25))
    native, sync = make_native_and_sync(ENV, 19, mode, **keywords)
    assert_identical(native.reset(seed=1), sync.reset(seed=1))
    assert assert_same_steps(native, sync, 60).min() > 0
    env = gym.make(ENV, spread=(0, 0), stiffness=-1)
    env.reset()
    infos = [env.step(np.zeros(1))[-1] for _ in range(25)]
    assert infos[-1] == {"force": -env.unwrapped.state[0], "steps": 25, "constant": 1}
    assert infos[-2].keys() == infos[-1].keys()


@pytest.mark.parametrize("name", ["reward_threshold", "dt", "max_steps", "observation_bound"])
def test_constant_cannot_be_assigned(name):
    for env in (gym.make(ENV).unwrapped, gym.make(ONE_POLE).unwrapped, gym.make_vec(ONE_POLE, 2)):
        with pytest.raises(AttributeError, match=f"no assignable parameter '{name}'"):
            setattr(env, name, 0.01)


def test_linearization_rejects_hidden_state():
    def step_state(self, state, action):
        return [state[0] + state[1], state[1] + state[2], action], 0.0, False

    gx.register_task(ENV, derive_task_class(step_state=step_state))
    with pytest.raises(ValueError, match="after its state_names"):
        gx.linearize_dynamics(ENV)


def test_misspelt_field_in_formula_is_named():
    with pytest.raises(AttributeError, match="has no attribute 'stifness'"):
        gx.register_task(ENV, derive_task_class(step_state=lambda s, x, a: (x, s.stifness, False)))


def test_task_has_few_public_names_and_documents_each():
    names = {x for x in (*dir(gx.Task), *gx.Task.__dataclass_fields__) if x[0] != "_"}
    manual = (ROOT / "docs" / "extending.md").read_text(encoding="utf-8")
    assert len(names) <= 22
    assert [name for name in names if not re.search(rf"`{name}[`(]", manual)] == []


def test_author_may_use_names_of_compiled_form():
    def step_state(self, state, action):
        return self.dynamics(state, action)

    namespace = {"dynamics": Spring.step_state, "step_state": step_state, "keywords": None}
    namespace |= {"__annotations__": {"parameters": float, "force_noise": float}}
    policy = NETWORK.policy(sample_weights(NETWORK, 1)[0])
    expected = gx.evaluate(ENV, policy)
    gx.register_task(ENV, derive_task_class(**namespace, parameters=1.0, force_noise=0.0))
    assert gx.evaluate(ENV, policy, force_noise=5) == expected  # The task's own field is unused.
    assert gym.make(ENV, parameters=2).unwrapped.parameters == 2


@pytest.mark.parametrize("gain", [None, 4])
def test_force_noise_has_unit_of_force_on_any_task(gain):
    def step_state(self, state, action):
        return [self.get_force(action), self.get_force(0.5), 0], 0, False

    namespace = {"get_force": lambda _, action: gain * action} if gain else {}
    gx.register_task(ENV, derive_task_class(step_state=step_state, **namespace))
    envs = gym.make_vec(ENV, 2000, force_noise=0.5)
    envs.reset(seed=0), envs.step(np.full((2000, 1), 0.25))
    assert stats.kstest(envs.state[:, 0], stats.norm(0.25 * (gain or 1), 0.5).cdf).pvalue > 0.001
    assert set(envs.state[:, 1]) == {0.5 * (gain or 1)}


def test_force_noise_is_refused_if_step_ignores_declared_force():
    gx.register_task(ENV, derive_task_class(get_force=lambda _, action: 4 * action))
    with pytest.raises(ValueError, match=r"force_noise needs Derived\.step_state to call"):
        gym.make(ENV, force_noise=1)


@pytest.mark.parametrize("has_gearbox", [False, True])
def test_impulse_changes_momentum_by_its_size(has_gearbox):
    def step_state(self, state, action):
        def accelerate_mass(values):  # The force is computed inside a loop.
            return [values[0] + 0.025 * self.transmit_force(state, self.get_force(action))]

        return [0.0, *gx.math.repeat(self.stiffness, accelerate_mass, [state[1]]), 0], 0, False

    namespace = {"step_state": step_state, "get_force": lambda _, action: 10 * action}
    namespace |= {"transmit_force": lambda _, state, force: 3 * force} if has_gearbox else {}
    gx.register_task(ENV, derive_task_class(**namespace))
    env = gym.make(ENV, spread=(0, 0), impulses=[(0, 0.5)])
    env.reset(), env.step(np.array([0.1]))
    expected = 0.05 + 0.5 + 0.05 * (3 if has_gearbox else 1)
    assert env.unwrapped.state[1] == pytest.approx(expected)


def test_cached_property_outlives_the_loop_that_first_reads_it():
    def step_state(self, state, action):
        (total,) = gx.math.repeat(self.stiffness, lambda x: [x[0] + self.square], [0.0])
        return [total + self.square, *state[1:]], 0, False

    square = functools.cached_property(lambda self: self.stiffness**2)
    gx.register_task(ENV, derive_task_class(step_state=step_state, square=square))
    env = gym.make(ENV, stiffness=3.0)
    env.reset(), env.step(np.zeros(1))
    assert env.unwrapped.state[0] == 4 * 9


def test_keyword_in_physical_units_needs_their_declaration():
    with pytest.raises(ValueError, match="impulses are in N s, so Spring must define get_force"):
        gym.make(ENV, impulses=[(0, 0.5)])
    with pytest.raises(ValueError, match="Spring must define get_observation_scale"):
        gym.make(ENV, observation_resolution=0.1)
    gx.register_task(ENV, derive_task_class(get_observation=lambda _, state: state[:2]))
    env = gym.make(ENV, spread=(0, 0), observation_resolution=0.25)
    assert env.reset(options={"state": [0.3, 0.9]})[0].tolist() == [0.25, 1.0]


def test_non_finite_state_is_refused_in_every_success_rate():
    def step_state(self, state, action):
        return [gx.math.sqrt(state[0]), *state[1:]], 1, False

    gx.register_task(ENV, derive_task_class(step_state=step_state))
    with pytest.raises(ValueError, match="state that is not finite"):
        gx.map_robustness(ENV, NETWORK.policy(np.zeros(8)), position=[0.5, -0.5])


def test_field_takes_float_type_from_alias():
    type Mass = float
    gx.register_task(ENV, derive_task_class(__annotations__={"mass": Mass}, mass=1))
    assert gym.make(ENV, mass=1.5).unwrapped.mass == 1.5
    assert gym.make(ENV, mass=gx.Uniform(1, 2)).unwrapped.task.random_keywords == ("mass",)


def test_scene_is_same_in_frames_and_gif(tmp_path):
    get_scene = lambda self, state: make_scene(state[0], self.stiffness / 10)  # noqa: E731
    gx.register_task(ENV, derive_task_class(get_scene=get_scene))
    env = gym.make(ENV, render_mode="rgb_array", stiffness=gx.Uniform(1, 3))
    stiffness = env.reset(seed=2)[1]["parameters"]["stiffness"]
    env.step(np.ones(1))
    gx.replay(env, lambda _: np.ones(1), tmp_path / "spring.gif", steps=1, seed=2)
    expected = [160 - 16 * stiffness, 320 + 160 * env.unwrapped.state[0]]
    with Image.open(tmp_path / "spring.gif") as gif:
        gif.seek(1)
        for frame in (env.render(), np.array(gif.convert("RGB"))):
            is_red = (frame[..., 0] > 200) & (frame[..., 1] < 50)
            np.testing.assert_allclose(np.argwhere(is_red).mean(0) + 0.5, expected, atol=0.3)
        assert gif.info["duration"] == 50


def test_variant_of_plant_uses_public_physics():
    def step_state(self, state, action):
        plant = gx.physics.Plant(1.0, [gx.physics.Pole(0.1, 0.5)], 9.8, 0.0005, 2e-6)
        for _ in range(2):
            state = gx.physics.step_runge_kutta(
                lambda x: gx.physics.compute_derivatives(plant, x, 10 * action), state, 0.01
            )
        return state, 1, False

    namespace = {"state_names": gx.physics.list_cart_state_names(1), "step_state": step_state}
    namespace["sample_initial_state"] = lambda *_: [0, 0, math.radians(4), 0]
    gx.register_task(ENV, derive_task_class(**namespace))
    actual, expected = (
        gx.collect_trajectories(x, lambda _: np.array([0.2]), max_steps=5) for x in (ENV, ONE_POLE)
    )
    assert_identical(actual.states, expected.states)


def test_typed_keywords_are_those_of_built_in_tasks():
    names = {
        name
        for task in registry.TASKS.values()
        for name in task.keywords
        if not task.spec.is_editable
    }
    assert EnvKeywords.__optional_keys__ == names


def test_rectangle_without_corner_radius_is_opaque():
    scene = gx.shapes.Scene([gx.shapes.make_rectangle((0, 0), 1, 0.5, "black")], width=4)
    gx.register_task(ENV, derive_task_class(get_scene=lambda self, state: scene))
    env = gym.make(ENV, render_mode="rgb_array")
    env.reset(seed=0)
    assert (env.render() == 0).all(2).sum() == 160 * 80


def test_plot_converts_force_in_radians():
    quantities = {"force": gx.shapes.Quantity("rate", "rad/s")}
    gx.register_task(ENV, derive_task_class(get_quantities=lambda self: quantities))
    task = gym.make(ENV).unwrapped.task
    episode = record_replay(task, lambda _: np.ones(1), 2, 0)
    (stairs,) = plots.plot_episode(task, episode).axes[-1].patches
    np.testing.assert_allclose(stairs.get_data().values, np.degrees(episode.forces[1:]))
