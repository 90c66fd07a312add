import ctypes
import json
import platform
import re
import subprocess
from dataclasses import dataclass

import numpy as np
import pytest
from helpers import DISCRETE, NETWORKS, ONE_POLE, ROOT, SWING_UP, Mixed, Pid, sample_weights

import gx_cartpole as gx
from gx_cartpole.compiler.nodes import FUNCTIONS
from gx_cartpole.policies.wiring import NO_WEIGHT, Layer, Wiring
from gx_cartpole.tasks.registry import TASKS

pytestmark = pytest.mark.needs("cc", "c++")

LAB = "LabCartPole-v0"
WARNING_FLAGS = ["-Wall", "-Wextra", "-pedantic", "-Wshadow", "-Wdouble-promotion", "-Werror"]
# These let the compiler fuse every product and sum that the header does not protect.
FUSING_FLAGS = ["-O2", "-ffp-contract=fast", *["-march=native"] * (platform.machine() == "x86_64")]
RUN_FUNCTION = """
#include "{name}.h"
void run_{name}(int count, const {real} *sensors, {real} *actions, {real} *commands) {{
  {name}_state first, second;
  {name}_reset(&first);
  {name}_reset(&second);
  for (int i = 0; i < count; i++, sensors += {macro}_SENSOR_COUNT) {{
    actions[i] = {name}_compute_action(&first, sensors);
    commands[i] = {name}_compute_command(&second, sensors);
  }}
}}
"""


class ThreeInputs(Mixed):
    n_inputs = 3


@dataclass(frozen=True)
class Constant(gx.Controller):
    """The formula reads neither its input nor its memory."""

    n_inputs, memory_size = 3, 2

    def compute_action(self, observation, memory):
        return -0.25, [np.inf, np.nan]


@dataclass(frozen=True)
class Handover(gx.Controller):
    """The formula holds a controller, computes with conditions, and swaps its own memory."""

    inner: gx.Controller
    gain: float = -0.3
    n_inputs, memory_size = 3, 3

    def compute_action(self, observation, memory):
        x, y, z = observation
        action, inner_memory = self.inner.compute_action(observation, memory[:1])
        is_near, is_left = abs(z) <= 0.5, (x < 0) ^ (y >= 0)
        swing = -self.gain * gx.math.atan2(y, x) + is_near / (is_left + is_near + (x != y))
        output = gx.math.where(is_near, action, swing) + gx.math.tanh(self.gain) * memory[1]
        return 0.2 * output, [*inner_memory, memory[2] + x // 0.7, memory[1]]


@dataclass(frozen=True)
class Functions(gx.Controller):
    """The last input selects one function of gx.math, whose result is scaled exactly."""

    n_inputs = 3

    def compute_action(self, observation, memory):
        x, y, selector = observation
        operands = {"fma": [x, y, 0.1], "fmod": [x, y]}
        output = 0.0
        for index, name in enumerate(FUNCTIONS):
            value = getattr(gx.math, name)(*operands.get(name, [x]))
            output = gx.math.where(selector == index, value, output)
        return output * 2.0**-60, []


def compile_source(directory, source, *flags, compiler="cc"):
    (directory / "main.c").write_text(source)
    language = ["-std=c99"] if compiler == "cc" else ["-x", "c++", "-std=c++11"]
    command = [compiler, *language, *WARNING_FLAGS, "main.c", *flags]
    return subprocess.run(command, cwd=directory, capture_output=True, text=True)


def assert_compiles(directory, source, *flags):
    for process in (
        compile_source(directory, source, "-fsyntax-only", compiler="c++"),
        compile_source(directory, source, *flags),
    ):
        assert process.returncode == 0, process.stderr


def build_runners(directory, policies, dtype):
    """Link all headers into one library. A runner maps sensor rows to actions and commands."""
    names, real = [f"p{i}" for i in range(len(policies))], np.dtype(dtype).type
    for name, policy in zip(names, policies, strict=True):
        policy.export_c(directory / f"{name}.h", dtype)
    c_type = {"float32": "float", "float64": "double"}[dtype]
    source = "".join(RUN_FUNCTION.format(name=x, macro=x.upper(), real=c_type) for x in names)
    assert_compiles(directory, source, *FUSING_FLAGS, "-shared", "-fPIC", "-o", "main.so", "-lm")
    library = ctypes.CDLL(directory / "main.so")

    def run(name, sensors):
        arrays = np.array(sensors, real), *np.zeros((2, len(sensors)), real)
        library[f"run_{name}"](len(sensors), *(ctypes.c_void_p(x.ctypes.data) for x in arrays))
        return arrays[1:]

    return [lambda sensors, name=name: run(name, sensors) for name in names]


def compute_actions(policy, observations):
    policy.reset()
    return np.array([policy(row)[0] for row in observations]).clip(-1, 1)


@pytest.mark.parametrize(("dtype", "tolerance"), [("float64", 0), ("float32", 1e-4)])
def test_header_matches_policy(dtype, tolerance, tmp_path):
    policies = [network.policy(sample_weights(network, 1, scale=0.5)[0]) for network in NETWORKS]
    policies += [ThreeInputs(), Constant(), Handover(Pid((1.0, 2.0, 3.0)))]
    observations = np.random.default_rng(0).normal(size=(60, 3))
    for policy, run in zip(policies, build_runners(tmp_path, policies, dtype), strict=True):
        expected = compute_actions(policy, observations)
        for actual in run(observations):
            np.testing.assert_allclose(actual, expected, 0, tolerance, err_msg=str(policy))


def test_float64_functions_match_kernels_over_their_whole_range(tmp_path):
    generator = np.random.default_rng(0)
    exponents = np.vstack([generator.uniform(*x, (500, 2)) for x in [(-2, 3), (-323, 308)]])
    pairs = generator.choice([-1, 1], exponents.shape) * 10**exponents
    pairs = [*pairs, (0, 0), (-0.0, 1), (1, 0), (0.78, 0.78), (2.0**50, 3)]
    observations = [(*pair, index) for pair in pairs for index in range(len(FUNCTIONS))]
    (run,) = build_runners(tmp_path, [Functions()], "float64")
    actual, expected = run(observations)[0], compute_actions(Functions(), observations)
    np.testing.assert_array_equal(actual, expected)
    np.testing.assert_array_equal(*(np.signbit(x[expected == 0]) for x in (actual, expected)))


def test_absent_link_does_not_multiply_infinity(tmp_path):
    class Sparse(gx.Network):
        n_inputs, n_weights = 1, 2

        def wire(self):
            hidden = Layer([0], np.array([[0], [1]]), "linear")
            return Wiring(1, 0, [hidden, Layer([2, 3], np.array([[NO_WEIGHT, 1]]), "linear")])

    policy = Sparse().policy([1e308, 0.25])
    (run,) = build_runners(tmp_path, [policy], "float64")
    assert run([[4.0]])[0] == policy([4.0]) == 0.25


def test_sensors_in_physical_units_give_force_of_env(tmp_path):
    policies = [gx.design_lqg(LAB, integral_weight=1, action_delay=1), gx.design_lqg(DISCRETE)]
    policies.append(Pid().attach_env(ONE_POLE, force_limit=7, observation_scale=[3, 5, 0.3, 7]))
    for env_id, scale in [(ONE_POLE, 0.003), (SWING_UP, 5)]:  # the force floor, and saturation
        network = gx.Mlp([TASKS[env_id].observation_size, 1], output_activation="linear")
        policies.append(network.policy(sample_weights(network, 1, scale=scale)[0], TASKS[env_id]))
    for policy, run in zip(policies, build_runners(tmp_path, policies, "float64"), strict=True):
        task = policy.task.replace_keywords(**{"action_delay": 0} if policy.task.id == LAB else {})
        episode = gx.collect_trajectories(task, policy, max_steps=8)
        actions, commands = run(episode.observations[0, 0, :-1] * policy.expected_observation_scale)
        expected = 2 * episode.actions - 1 if task.discrete else episode.actions
        np.testing.assert_allclose(actions, expected[0, 0], rtol=1e-9)
        np.testing.assert_allclose(commands, episode.forces[0, 0], rtol=1e-9)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_non_finite_sensor_gives_nan_and_keeps_state(dtype, tmp_path):
    policies = [Pid(), gx.Elman(4, 1).policy([0.5] * 6)]
    policies = [x.attach_env(env_id) for x in policies for env_id in (ONE_POLE, DISCRETE)]
    valid, invalid = [0, 0, 0.01, 0], [[0, x, 0.01, 0] for x in (np.nan, np.inf, -np.inf)]
    for run in build_runners(tmp_path, policies, dtype):
        results = np.array(run([valid, *invalid, valid]))
        assert np.isnan(results).tolist() == [[False, True, True, True, False]] * 2
        np.testing.assert_array_equal(results[:, [0, -1]], run([valid, valid]))


def test_observation_is_clipped_as_in_env(tmp_path):
    policy = gx.Mlp([2, 1], output_activation="linear").policy([2.0**-20, 0]).attach_env(LAB)
    (run,) = build_runners(tmp_path, [policy], "float32")
    assert run([[-1e5, 0]])[0] == -TASKS[LAB].observation_bound * 2.0**-20


def test_fast_math_is_refused(tmp_path):
    Constant().export_c(tmp_path / "policy.h")
    process = compile_source(tmp_path, '#include "policy.h"', "-fsyntax-only", "-ffast-math")
    assert "would remove the check" in process.stderr


def test_statement_count_does_not_grow_with_layer_size(tmp_path):
    for size in (8, 64):
        network = gx.Lstm(size, size, [size], bias=True)
        network.policy(np.ones(network.n_weights)).export_c(tmp_path / f"{size}.h")
    small, large = ((tmp_path / f"{size}.h").read_text().count(";") for size in (8, 64))
    assert large <= small < 200


def test_file_names_become_identifiers(tmp_path):
    prefixes = {
        "int": "int", "2 poles": "policy_2_poles", "__my--rig.v2_": "my_rig_v2", "-": "policy",
        "größe": "gru00f6u00dfe", "平衡": "u5e73u8861", "a*??": "a",
    }  # fmt: skip
    source = ""
    for name, prefix in prefixes.items():
        ThreeInputs().export_c(path := tmp_path / f"{name}.h", "float64")
        path.rename(tmp_path / f"{prefix}.header")
        source += f'#include "{prefix}.header"\n' * 2 + f"{prefix}_state {prefix}_instance;\n"
    assert_compiles(tmp_path, source, "-fsyntax-only")


def test_two_policies_with_one_name_do_not_compile(tmp_path):
    ThreeInputs().export_c(tmp_path / "a" / "policy.h")
    ThreeInputs(decay=0.1).export_c(tmp_path / "b" / "policy.h")
    source = '#include "a/policy.h"\n#include "b/policy.h"\n'
    process = compile_source(tmp_path, source, "-fsyntax-only")
    assert process.returncode != 0 and "policy_reset" in process.stderr


def test_user_text_stays_in_comment(tmp_path, monkeypatch):
    names = ["*/ x /*", "??/", "ends with \\", "θ\u202e\n#error {prefix}\0"]
    monkeypatch.setattr(type(TASKS[ONE_POLE].definition), "observation_names", names)
    Pid().attach_env(ONE_POLE).export_c(path := tmp_path / "policy.h")
    assert_compiles(tmp_path, '#include "policy.h"\n', "-fsyntax-only")
    assert json.loads(re.findall("observation_names: (.*)", path.read_text("ascii"))[0]) == names


def test_documented_program_compiles(tmp_path):
    page = (ROOT / "docs" / "export.md").read_text(encoding="utf-8")
    gx.design_lqg(LAB).export_c(tmp_path / "balance.h")
    assert_compiles(tmp_path, *re.findall(r"```c\n(.*?)```", page, re.S), "-fsyntax-only")
