import csv
import itertools
import json
import re
from importlib.util import find_spec

import pytest
from helpers import GOMEZ, ONE_POLE, ROOT, SWING_UP, TWO_POLES, TWO_POLES_NO_VELOCITY, run_python
from PIL import Image
lazy import pygame

import gx_cartpole as gx
from gx_cartpole.agents.registry import AGENTS
from gx_cartpole.cli.main import main
from gx_cartpole.tasks.registry import TASKS

CONTROLLERS = ROOT / "agents" / "controllers"


@pytest.fixture
def run_command(capsys):
    def run_command(*arguments, status=0):
        assert main(list(map(str, arguments))) == status
        return "".join(capsys.readouterr())

    return run_command


def test_help_skips_heavy_imports():
    imported = run_python("-X", "importtime", "-m", "gx_cartpole", "--help")
    assert "solve" in imported.stdout
    assert "numba" not in imported.stderr and " cma" not in imported.stderr


def test_startup_optimization_preserves_results(tmp_path):
    arguments = "-m", "gx_cartpole", "study", ONE_POLE, "--agent", "cmaes", "--seeds", "1-3"
    process = run_python("-X", "importtime", *arguments, "--workers", "1", "--out", str(tmp_path))
    log = process.stderr
    assert "scipy.stats._stats_py" not in log and "Warning" not in log
    assert gx.load_studies(tmp_path)[0].results == gx.study(ONE_POLE, "cmaes", [1, 2, 3]).results
    assert len(list(tmp_path.glob("*.png"))) == 2


def test_list_prints_registries(run_command):
    assert {*TASKS, *AGENTS} <= set(run_command("list").split())


def test_solve_output_passes_verify(run_command, tmp_path):
    output = run_command(
        "solve", "--agent", "cmaes", "--agent", "neat", "--seed", 1, "--out", tmp_path
    )
    assert output.count(": solved") == output.count("100,000") == 2
    assert gx.load(tmp_path / "neat" / "policy.json") == gx.solve(ONE_POLE, "neat", seed=1).policy
    assert ": solved" in run_command("verify", tmp_path / "cmaes")
    output = run_command("verify", tmp_path / "neat", "--set", "gravity=900", status=1)
    assert "(gravity=900): not solved" in output
    output = run_command("verify", TWO_POLES, tmp_path / "neat" / "policy.json", status=2)
    assert "another task" in output


def test_solve_exits_with_1_if_unsolved(run_command):
    output = run_command("solve", TWO_POLES, "--max-evaluations", 10, status=1)
    assert "not solved (the search used its whole budget)" in output
    output = run_command(
        "solve", TWO_POLES, "--set", "max_evaluations=1e1", "--set", "sigma=.5", status=1
    )
    assert "used its whole budget" in output


def parse_metrics(output):
    """Return the values by label, after checking that they are in one column."""
    matches = list(re.finditer(r"^  (\S.*?)  +(.*)", output, re.M))
    assert len(matches) == output.count("\n  ")
    assert len({match.start(2) - match.start() for match in matches}) == 1
    return {match[1]: match[2] for match in matches}


def test_metrics_are_aligned_with_units_and_percentages(run_command):
    metrics = parse_metrics(run_command("solve", SWING_UP, "--max-evaluations", 64, status=1))
    assert metrics["validation success rate"] == "0.0%"
    assert metrics["test success rate"] == "0.0% (95% interval: 0.0% to 0.4%)"
    path = CONTROLLERS / f"{SWING_UP}.json"
    metrics, expected = (
        parse_metrics(run_command("verify", path)),
        gx.verify(SWING_UP, gx.load(path)),
    )
    assert metrics["test success rate"].startswith(f"{expected.success_rate:.1%} (")
    assert metrics["score"] == f"{expected.score:.3f} (lower is better)"
    metrics = parse_metrics(run_command("verify", CONTROLLERS / f"{ONE_POLE}.json"))
    assert metrics["max position"].endswith(" m") and metrics["steps survived"] == "100,000"


def test_solve_prints_held_out_rate(run_command, tmp_path):
    output = run_command(
        "solve", "--set", "observation_noise=0.01", "--agent", "identify", "--out", tmp_path
    )
    expected = gx.load_run(tmp_path).result.holdout_success_rate
    assert (
        parse_metrics(output.partition("  saved in")[0])["held-out success rate"]
        == f"{expected:.1%}"
    )


def test_solve_forwards_settings(run_command, tmp_path):
    network = 'network={"kind": "mlp", "sizes": [4, 1]}'
    settings = [network, "bounded=False", "initial=zero", "gravity=1.62"]
    run_command("solve", *(f"--set={setting}" for setting in settings), "--out", tmp_path)
    expected = gx.solve(
        ONE_POLE, network=gx.Mlp([4, 1]), bounded=False, initial="zero", gravity=1.62
    )
    assert gx.load_run(tmp_path).result == expected


def test_study_writes_tables_and_plots(run_command, tmp_path):
    options = ["--agent", "tuned", "--agent", "identify", "--seeds", "1-3,7"]
    arguments = ["study", ONE_POLE, TWO_POLES, *options]
    output = run_command(*arguments, "--workers", 1, "--out", tmp_path)
    assert output.count("4/4") == 4 and "identify*" in output
    rows = list(csv.DictReader((tmp_path / "table.csv").read_text().splitlines()))
    entries = json.loads(run_command(*arguments, "--out", tmp_path, "--format", "json"))
    expected = gx.study(TWO_POLES, "tuned", [1, 2, 3, 7]).summary()["mean_evaluations"]
    assert float(rows[2]["mean_evaluations"]) == expected
    assert entries[2]["summary"]["mean_evaluations"] == expected
    for name in ("share_solved.png", "learning_curves.png"):
        with Image.open(tmp_path / name) as image:
            # Each agent's line reaches both panels; the legend is right of them.
            for left in (0, image.width * 0.45):
                panel = image.convert("RGB").crop((left, 0, left + image.width * 0.4, 390))
                colors = {color for _, color in panel.getcolors(2**24)}
                assert {(31, 119, 180), (255, 127, 14)} <= colors


@pytest.mark.slow
def test_default_study_covers_tasks_and_agents(run_command):
    output = run_command("study", "--seeds", "1-2", "--max-evaluations", 30, "--format", "json")
    entries = json.JSONDecoder().raw_decode(output)[0]
    agents = [name for name, x in AGENTS.items() if not x.extra or find_spec(x.extra)]
    agents = [name for name in agents if name not in ("ppo", "dqn")]
    cells = [(entry["summary"]["env_id"], entry["summary"]["agent"]) for entry in entries]
    assert cells == list(itertools.product(GOMEZ, agents))
    assert all([run["seed"] for run in entry["runs"]] == [1, 2] for entry in entries)


def test_default_study_reduces_seeds_of_slow_cells(run_command):
    arguments = "--agent", "neat", "--agent", "random", "--max-evaluations", 1, "--workers", 1
    output = run_command("study", ONE_POLE, TWO_POLES_NO_VELOCITY, *arguments, "--format", "json")
    assert [len(entry["runs"]) for entry in json.loads(output)] == [20, 100, 5, 10]


def test_replay_writes_gif_and_plot(run_command, tmp_path, env_id):
    policy_path = CONTROLLERS / f"{env_id}.json"
    run_command("replay", policy_path, "--steps", 20, "--out", tmp_path / "a.gif")
    with Image.open(tmp_path / "a.gif") as animation:
        assert animation.n_frames == (3 if "Lab" in env_id else 11)
    run_command("replay", policy_path, "--out", tmp_path / "a.svg")
    assert "force (N)" in (tmp_path / "a.svg").read_text()


@pytest.mark.needs("pygame")
def test_replay_opens_window(run_command, monkeypatch):
    frame_sizes = []
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    monkeypatch.setattr(
        pygame.display, "flip", lambda: frame_sizes.append(pygame.display.get_surface().get_size())
    )
    run_command("replay", CONTROLLERS / f"{ONE_POLE}.json", "--steps", 5)
    assert frame_sizes == [(640, 320)] * 6


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["solve", "CartPole-v1"], "unknown env id"),
        (["solve", "--set", "seed=3"], "unknown cmaes setting 'seed'"),
        (["solve", "--set", "gravity=9,8"], "gravity must be a finite number"),
        (["solve", "--set", 'network={"kind": "mlp"}'], "sizes"),
        (["solve", "--set", 'network={"sizes": [4, 1]}'], "kind"),
        (["solve", "--set", "failure_angle=12"], "radians: for 12°, give 0.2094"),
        (["solve", "--max-evaluations", 9, "--set", "max_evaluations=9"], "not both"),
        (["verify", "absent.json"], "absent.json"),
        (["study", ONE_POLE, "--seeds", "1-99999999999"], "limit"),
        (["replay", CONTROLLERS / f"{ONE_POLE}.json", "--out", "a.mp4"], "file type"),
    ],
)
def test_main_prints_one_line_errors(run_command, arguments, message):
    output = run_command(*arguments, status=2)
    assert message in output and output.count("\n") == 1


@pytest.mark.parametrize(
    ("module", "code", "extra"),
    [
        ("evosax", "gx.solve('GomezCartPole-v0', 'pgpe')", "evosax"),
        ("evosax", "gx.solve('RandomizedSwingUp-v0', 'tuned')", "evosax"),
        ("fcmaes", "gx.solve('GomezCartPole-v0', 'biteopt')", "fcmaes"),
        ("stable_baselines3", "import gx_cartpole.envs.sb3", "sb3"),
        ("pygame", "gym.make('GomezCartPole-v0', render_mode='human').reset()", "window"),
    ],
)
def test_missing_extra_error_names_install_command(module, code, extra):
    setup = (
        f"import sys; sys.modules[{module!r}] = None; import gx_cartpole as gx, gymnasium as gym"
    )
    process = run_python("-c", f"{setup}\ntry: {code}\nexcept ImportError as error: print(error)")
    output = process.stdout
    assert output.endswith(f'pip install ".[{extra}]"\n') and output.count("\n") == 1


def test_first_seed_shifts_default_seeds(run_command):
    arguments = "--agent", "neat", "--max-evaluations", 1, "--first-seed", 5001, "--format", "json"
    (entry,) = json.loads(run_command("study", ONE_POLE, *arguments))
    assert [run["seed"] for run in entry["runs"]] == [*range(5001, 5021)]


def test_study_names_setup_of_published_mean(run_command):
    arguments = "--setup", "gomez2008", "--agent", "esp", "--seeds", "1-1", "--max-evaluations", 1
    assert "is for --setup gomez1999" in run_command("study", "GomezDoublePole-v0", *arguments)
    assert "is for --setup" not in run_command("study", ONE_POLE, *arguments)
