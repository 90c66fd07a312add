"""The pages' code and links, and the examples. `.ci/run` runs the slowest examples itself."""

import importlib
import re
import shlex

import gymnasium as gym
import pytest
from helpers import ROOT, run_python

from gx_cartpole.agents.registry import AGENTS
from gx_cartpole.cli.main import main
from gx_cartpole.tasks.registry import TASKS

PAGES = [
    ROOT / "README.md",
    *(x for name in ("docs", "envs", "agents") for x in sorted((ROOT / name).rglob("*.md"))),
]
# TorchRL is no extra, so `.ci/rl-libraries` runs its snippet in a separate environment.
OTHER_LIBRARIES = re.compile("^from torchrl", re.M)
SNIPPET = re.compile(r"```python\n(.*?)```\n(?:\n```text( approximate)?\n(.*?)```)?", re.S)
NUMBER, TIMING = re.compile(r"-?\d[\d,]*\.?\d*(?:e[-+]\d+)?"), re.compile(r"[\d.,]+ [mµ]?s\b")
# With these, the linear algebra rounds alike on all x86-64 processors that have AVX2.
PORTABLE_ARITHMETIC = {"OPENBLAS_CORETYPE": "Haswell", "NPY_DISABLE_CPU_FEATURES": "X86_V4"}
# The module that a snippet needs if it has this word.
EXTRAS = {"import control": "control", "pgpe": "evosax", "biteopt": "fcmaes"} | {
    x: x for x in ("stable_baselines3", "jax", "gymnax")
}


def extract_code_blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), re.S)


def make_page_param(page):
    code = "".join(extract_code_blocks(page, "python"))
    marks = [pytest.mark.needs(name) for word, name in EXTRAS.items() if word in code]
    return pytest.param(page, marks=marks, id=str(page.relative_to(ROOT)))


def parse_output(text):
    """Return the words with # for each number, and the numbers other than timings."""
    text = TIMING.sub("TIME", text)
    return NUMBER.sub("#", text).split(), [float(x.replace(",", "")) for x in NUMBER.findall(text)]


def assert_same_output(actual, expected, is_approximate):
    (words, numbers), (expected_words, expected_numbers) = map(parse_output, (actual, expected))
    assert words == expected_words, actual
    factor = 2 if is_approximate else 1
    for pair in zip(numbers, expected_numbers, strict=True):
        low, high = sorted(map(abs, pair))
        assert high <= factor * low and pair[0] * pair[1] >= 0, actual


@pytest.mark.parametrize(
    ("actual", "is_approximate"),
    [("1,235 in 0.2 s", False), ("2,500 in 0.2 s", True), ("1,234", True)],
)
def test_wrong_figure_in_manual_fails(actual, is_approximate):
    assert_same_output("1,234 in 31 ms", "1,234 in 0.2 s", is_approximate)
    with pytest.raises(AssertionError):
        assert_same_output(actual, "1,234 in 0.2 s", is_approximate)


@pytest.mark.slow
@pytest.mark.parametrize(
    "page", [make_page_param(x) for x in PAGES if extract_code_blocks(x, "python")]
)
def test_python_snippets_print_documented_output(page, tmp_path):
    snippets = SNIPPET.findall(page.read_text(encoding="utf-8"))
    snippets = [x for x in snippets if not OTHER_LIBRARIES.search(x[0])]
    program = 'print(end="\\f")\n'.join(code for code, *_ in snippets)
    outputs = run_python("-c", program, cwd=tmp_path, **PORTABLE_ARITHMETIC).stdout.split("\f")
    for output, (_, is_approximate, expected) in zip(outputs, snippets, strict=True):
        assert_same_output(output, expected, is_approximate)


@pytest.mark.slow
def test_commands_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (commands,) = extract_code_blocks(ROOT / "docs" / "usage.md", "sh")
    assert {main(shlex.split(line)[1:]) for line in commands.splitlines()} == {0}


def test_sample_policy_passes_verify(tmp_path):
    (tmp_path / "p.json").write_text(*extract_code_blocks(ROOT / "docs" / "files.md", "json"))
    assert main(["verify", str(tmp_path / "p.json")]) == 0


def list_anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.M)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_links_resolve():
    texts = {page: page.read_text(encoding="utf-8") for page in PAGES}
    links = [(page, x) for page in PAGES for x in re.findall(r"\]\(([^)]+)\)", texts[page])]
    assert sum("#" in link for _, link in links) > 5
    for page, link in links:
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists() and (not anchor or anchor in list_anchors(target)), (page.name, link)


def test_catalogues_list_registries():
    for directory, names in (("envs", TASKS), ("agents", AGENTS)):
        index = (ROOT / directory / "README.md").read_text(encoding="utf-8")
        assert [name for name in names if f"`{name}`" not in index] == []


@pytest.mark.slow
@pytest.mark.parametrize(
    ("example", "expected"),
    [
        ("cart_pole", ["(?s)cmaes.*100,000.*weights.*neat.*100,000.*hidden nodes"]),
        (
            "cart_pole_study",
            [r"cmaes .* 100/100.* 45 +[01]\.\d\d", r"neat .* 20/20.* 187 +[01]\.\d\d"],
        ),
        ("custom_task", [r"evaluations: \w+\(solved=True", "cmaes +10/10", "wrote"]),
        ("compare_agents", [r"CrossEntropy +\d+/20", r"A / B +\d", "wrote table.tex"]),
        ("scipy_optimizer", [r"A +evolve on .*ERT \d", r"A / B +\d"]),
        ("lqr", ["solved=True"]),
        (
            "laboratory",
            [rf"{x}: lasts 10 s in [2-9]\d%" for x in ("PID", "LQG", "planner", "network")],
        ),
        (
            "minimum_effort",
            [r"first solution: solved=True.*0\.[4-9]", r"effort: solved=True.* 0\.[0-2]"],
        ),
        ("robust_controller", [r"nominal: balances [1-8]?\d%", r"robust: balances (9[5-9]|100)%"]),
        pytest.param("map_elites", [r"\d{3} elites last"], marks=pytest.mark.needs("ribs")),
        pytest.param(
            "jax_evosax", ["solved=True, steps=100000"], marks=pytest.mark.needs("evosax")
        ),
        pytest.param(
            "jax_identification",
            [r"length 0\.(79|80)\d m.* mass 0\.2[45]\d kg"],
            marks=pytest.mark.needs("optax"),
        ),
        pytest.param(
            "jax_recurrent_ppo",
            ["solved=True, steps=100000", "wrote gru.json and gru.html"],
            marks=pytest.mark.needs("flax", "optax"),
        ),
        ("rig_swing_up", [r"LabSwingUp-v0: succeeds in (9[5-9]|100)\.\d% of test"]),
        pytest.param(
            "genetic_programming", ["solved=True.*theta2"], marks=pytest.mark.needs("deap")
        ),
        ("own_optimizer", ["HillClimber +30/30"]),
        (
            "first_policies",
            [r"random +22\.9 ", r"angular velocity > 0 +481\.5 ", r"angle > 0 +42\.1 "],
        ),
    ],
)
def test_examples_print_expected_output(example, expected, tmp_path):
    output = run_python(ROOT / "examples" / f"{example}.py", cwd=tmp_path, MPLBACKEND="agg").stdout
    assert all(re.search(pattern, output) for pattern in expected), output


@pytest.mark.slow
@pytest.mark.needs("evosax")
def test_growing_pole_example_lengthens_pole(tmp_path):
    output = run_python(ROOT / "examples" / "growing_pole.py", 1, cwd=tmp_path).stdout
    assert re.search(r"cmaes +reaches [4-9]\d%", output), output
    assert (tmp_path / "output" / "growing_pole.png").exists()


@pytest.mark.slow
def test_shipped_controller_swings_up_three_links():
    check = f"""
import gx_cartpole as gx, three_link_swing_up
shipped = gx.load({str(ROOT / "agents/controllers/JointedSwingUp-v0-three-links.json")!r})
assert gx.verify(shipped.task, shipped).success_rate == 1
"""
    run_python("-c", check, cwd=ROOT / "examples")


@pytest.mark.slow
def test_setup_differences_example_writes_figure(tmp_path):
    output = run_python(ROOT / "examples" / "setup_differences.py", 1, cwd=tmp_path).stdout
    assert output.count("five units") == 4
    assert (tmp_path / "output" / "setup_differences.png").stat().st_size > 10_000


def list_reference_modules():
    (command,) = extract_code_blocks(ROOT / "docs" / "api.md", "sh")
    return [
        *re.findall(r"\bgx_cartpole[\w.]*", command),
        "gx_cartpole.math",
        "gx_cartpole.scenarios",
    ]


@pytest.mark.needs("jax", "stable_baselines3")
@pytest.mark.parametrize("module_name", list_reference_modules())
def test_public_names_have_docstrings(module_name):
    module = importlib.import_module(module_name)
    own = [k for k, x in vars(module).items() if getattr(x, "__module__", "") == module_name]
    names = [x for x in getattr(module, "__all__", own) if callable(getattr(module, x))]
    # A dataclass or a named tuple without a docstring gets its signature as one.
    undocumented = [x for x in names if (getattr(module, x).__doc__ or f"{x}(").startswith(f"{x}(")]
    assert names
    assert [x for x in undocumented if x[0] != "_"] == []


@pytest.mark.parametrize("env_id", TASKS)
def test_env_page_states_spaces_and_keywords(env_id):
    text, env = (ROOT / "envs" / f"{env_id}.md").read_text(encoding="utf-8"), gym.make(env_id)
    assert f"±[{', '.join(f'{x:g}' for x in env.observation_space.high)}]" in text
    assert f"`{env.action_space}`" in text
    task = env.unwrapped.task
    keywords = task.keywords.keys() - (set() if task.spec.setups else {"setup"})
    assert [name for name in keywords if f"`{name}`" not in text] == []
