"""The pages' behaviour in Chromium, from file://."""

import math
import sys
from dataclasses import dataclass, replace
from types import SimpleNamespace

import numpy as np
import pytest
from helpers import ONE_POLE, SWING_UP, TWO_POLES, TWO_POLES_NO_VELOCITY, load_controller
from page_helpers import (
    CHROMIUM_MARKS,
    OTHER_SLIDER,
    SLIDER,
    read_numbers,
    read_step,
    solve_and_replay,
)
lazy from playwright.sync_api import expect

import gx_cartpole as gx
from gx_cartpole.agents.random_search import RandomSearch
from gx_cartpole.report.page import write_page
from gx_cartpole.tasks import registry
from gx_cartpole.tasks.compiled import CompiledTask
from gx_cartpole.tasks.spec import TaskSpec

pytestmark = CHROMIUM_MARKS
MARKUP = '</script><b id="injected">$&</b><!--'
# It balances the pole, but ignores the cart, which leaves the track after step 500.
DRIFTING_POLICY = gx.Linear(4).policy([0, 0, 1, 1])
DRIFTING_START = [0, 0, 0.01, 0]


def test_page_opens_on_saved_policy(open_page, swing_up):
    page, run = open_page(swing_up), gx.load_run(swing_up)
    assert run.result.policy != run.generations[-1].best
    caption = page.inner_text("#pane-0 .caption")
    assert caption.startswith(f"Saved policy: test success rate {run.result.success_rate:.1%}")
    assert f"score {run.result.validation['score']:.3f} (lower is better)" in caption
    assert page.is_visible("#score-note")
    assert "the search used its whole budget" in page.inner_text("#summary")
    action = gx.collect_trajectories(SWING_UP, run.result.policy).actions[0, 0, 0]
    assert read_numbers(page.locator("output"))[4] == pytest.approx(action, rel=1e-3)
    labels = page.locator("#network-0 .node-label.input").all_text_contents()
    assert labels == ["x", "ẋ", "sin θ", "cos θ", "θ̇"]


def test_generation_slider_selects_and_announces_generation(open_page, two_poles):
    page, generations = open_page(two_poles), gx.load_run(two_poles).generations
    for generation in (generations[0], generations[-2]):
        page.fill(SLIDER, str(generation.number - 1))
        name = f"Generation {generation.number}"
        assert page.get_attribute(SLIDER, "aria-valuetext") == name
        assert page.inner_text("#pane-0 .caption").startswith(f"{name}:")
        outcome = page.inner_text("#pane-0 .outcome")
        assert outcome.startswith(f"Fails at step {generation.best_fitness + 1:.0f}:")
    page.click("#pane-0 .saved")
    assert page.get_attribute(SLIDER, "aria-valuetext") == "Saved policy"
    assert page.inner_text("#pane-0 .outcome").startswith("Succeeds for 100,000 steps")


def test_time_controls_show_state_force_and_activations(open_page, two_poles):
    page, policy = open_page(two_poles), gx.load(two_poles / "policy.json")
    episode = gx.collect_trajectories(TWO_POLES, policy, max_steps=50)
    operations = [
        (lambda: page.fill("#time", "30"), 30),
        (lambda: page.click("#next"), 31),
        (lambda: page.keyboard.press("Shift+ArrowLeft"), 21),
        (lambda: page.click("#previous"), 20),
        (lambda: page.click("#restart"), 0),
    ]
    for operate, step in operations:
        operate()
        assert read_step(page) == int(page.input_value("#time")) == step
        state, action = episode.states[0, 0, step], episode.actions[0, 0, step]
        expected = [*state[:2], *np.degrees(state[2:]), action, 1, episode.forces[0, 0, step]]
        assert read_numbers(page.locator("output")) == pytest.approx(expected, rel=6e-3)
        activations = read_numbers(page.locator("#network-0 text.tick"))
        assert activations == pytest.approx([*episode.observations[0, 0, step], action], abs=2e-3)
        assert page.locator(f".cursor[x1='{step}']").count() == len(expected)
    plot = page.locator(".plot").first
    plot.click(position={"x": plot.bounding_box()["width"] / 4, "y": 10})
    assert read_step(page) == pytest.approx(250, abs=4)


def test_speed_scales_playback_and_pause_stops_it(open_page, two_poles):
    page = open_page(two_poles)
    page.clock.install(time=0)
    page.clock.pause_at(10)
    for speed, expected in (("0.25", 5), ("4", 80)):
        page.click("#restart")
        page.select_option("#speed", speed)
        page.click("#play")
        page.clock.run_for(416)
        page.click("#play")
        page.clock.run_for(400)
        assert read_step(page) == pytest.approx(expected, rel=0.21)


def test_page_autoplays_except_under_reduced_motion(open_page, two_poles):
    paused = open_page(two_poles)
    assert paused.inner_text("#play") == "Play"
    playing = open_page(two_poles, reduced_motion="no-preference")
    playing.wait_for_function("document.getElementById('time').value > 5")
    assert read_step(paused) == 0


@pytest.mark.parametrize("steps", [500, 50])
def test_late_failure_is_marked_with_cause(open_page, tmp_path, steps):
    last_step = gx.verify(ONE_POLE, DRIFTING_POLICY, start=DRIFTING_START).steps + 1
    assert last_step > 500
    gx.replay(ONE_POLE, DRIFTING_POLICY, tmp_path / "p.html", steps=steps, start=DRIFTING_START)
    page = open_page(tmp_path / "p.html")
    outcome = page.inner_text("#pane-0 .outcome")
    assert outcome.startswith(f"Fails at step {last_step:,}: the cart leaves the track")
    assert page.inner_text("#marks") == "✕" and not page.locator(".scene .failure").count()
    assert page.is_visible("#gaps") == (last_step > 2 * steps + 1)
    page.click("#end")
    assert read_step(page) == last_step and page.locator(".failure[data-entry='0']").count() == 1
    assert abs(read_numbers(page.locator("output"))[0]) >= 2.4


def test_history_restores_view_and_sliders(open_page, two_poles):
    page = open_page(two_poles)

    def assert_view(index, name):
        expect(page.locator("#pane-0 .name")).to_have_text(name)
        assert page.input_value(SLIDER) == str(index)

    page.fill(SLIDER, "3")
    page.fill("#time", "7")
    page.fill(SLIDER, "9")
    page.fill("#time", "2")
    page.go_back()
    assert_view(3, "Generation 4")
    assert read_step(page) == int(page.input_value("#time")) == 7
    page.go_forward()
    assert_view(9, "Generation 10")
    page.goto("about:blank")
    page.go_back()
    assert_view(9, "Generation 10")


def test_two_generations_play_side_by_side(open_page, two_poles):
    page, generations = open_page(two_poles), gx.load_run(two_poles).generations
    page.click("#compare")
    page.fill(SLIDER, "20")
    page.fill(OTHER_SLIDER, "5")
    page.fill("#time", "10")
    left, right = (page.locator(f"#pane-{i} .scene").bounding_box() for i in (0, 1))
    assert left["y"] == right["y"] and left["x"] + left["width"] <= right["x"]
    episodes = gx.collect_trajectories(
        TWO_POLES, [generations[20].best, generations[5].best], max_steps=10
    )
    positions = read_numbers(page.locator(".plot-row").first.locator("output"))
    assert positions == pytest.approx(episodes.states[:, 0, 10, 0], rel=6e-3)
    page.click("#compare")
    assert page.is_hidden("#pane-1") and page.is_hidden("#network-1")


def test_comparison_names_readouts_and_marks_ended_episode(open_page, two_poles):
    page = open_page(two_poles, "#generation=1&compare=saved&step=200")
    readouts = page.locator(".plot-row").first.locator("label")
    assert readouts.locator("small").all_inner_texts() == ["gen. 1", "saved"]
    assert page.locator("#plot-legend span").all_inner_texts() == ["Generation 1", "Saved policy"]
    assert readouts.first.locator("output").inner_text() == "ended"
    assert abs(read_numbers(readouts.last.locator("output"))[0]) < 2.4
    assert "ended at step" in page.inner_text("#network-0 .step")
    assert set(page.locator("#network-0 .tick").all_text_contents()) == {"–"}
    page.click("#restart")
    assert "ended" not in page.inner_text("#player")


def test_swing_up_angle_is_continuous(open_page, swing_up):
    page, policy = open_page(swing_up), gx.load(swing_up / "policy.json")
    wrapped = gx.collect_trajectories(SWING_UP, policy).states[0, 0, :, 2]
    step = int(np.argmax(abs(np.diff(wrapped)) > np.pi)) + 1
    assert abs(wrapped[step] - wrapped[step - 1]) > np.pi
    angles = []
    for index in (step - 1, step):
        page.fill("#time", str(index))
        angles.append(read_numbers(page.locator("output"))[2])
    assert angles == pytest.approx(np.degrees(np.unwrap(wrapped[step - 1 : step + 1])), abs=0.1)
    assert page.is_visible("#angle-note")


@pytest.mark.parametrize("width", [1280, 360])
def test_scene_and_controls_fit_viewport(open_page, swing_up, width):
    page = open_page(swing_up, width=width)
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    elements = page.locator(":is(button, input, select, .scene):visible").all()
    assert len(elements) == 14
    for box in (element.bounding_box() for element in elements):
        assert min(box["width"], box["height"]) >= 44 and box["y"] + box["height"] <= 800


@pytest.mark.parametrize("width", [1280, 360])
def test_swinging_pole_stays_inside_scene(open_page, swing_up, width):
    margins = open_page(swing_up, width=width).evaluate("""() => {
        const time = document.getElementById("time"), scene = document.querySelector(".scene");
        return Array.from({length: Number(time.max) + 1}, (_, index) => {
            time.value = index;
            time.dispatchEvent(new Event("input"));
            const {x, y, width, height} = scene.querySelector("[data-entry='2']").getBBox();
            return Math.min(x, y, scene.clientWidth - x - width, scene.clientHeight - y - height);
        });
    }""")
    assert len(margins) > 30 and min(margins) >= 3


def test_curve_marks_logarithmic_axis_and_selects_generation(open_page, two_poles, swing_up):
    assert "log scale" not in open_page(swing_up).text_content("#curve")
    page = open_page(two_poles)
    texts = page.locator("#curve text").all_text_contents()
    assert {"training fitness (log scale)", "1,000", "10,000"} <= set(texts)
    page.click("#curve", position={"x": 1, "y": 100})
    assert page.inner_text("#pane-0 .name") == "Generation 1"


def test_recurrent_graph_has_legend_and_links_avoid_nodes(open_page, tmp_path):
    links = [*((source, 4) for source in (0, 1, 2, 3, 4, 7)), (1, 7), (7, 7)]
    policy = gx.Graph(3, links, recurrent=True).policy(np.linspace(-1, 1, len(links)))
    gx.replay(TWO_POLES_NO_VELOCITY, policy, tmp_path / "p.html")
    page = open_page(tmp_path / "p.html")
    assert page.locator(".node-label.recurrent").all_text_contents() == ["h7[t−1]", "out[t−1]"]
    assert page.is_visible("#network-0 .recurrence") and page.locator(".link").count() == len(links)
    crossing_count = page.evaluate("""() => {
        const node = document.querySelector(".node.hidden");
        return [...document.querySelectorAll(".link")].filter(link => Array.from({length: 201},
            (_, i) => link.getPointAtLength(link.getTotalLength() * i / 200)
        ).some(point => node.isPointInFill(point))).length;
    }""")
    assert crossing_count == 2  # the hidden node's own links


def test_graph_nodes_keep_numbers_and_new_ones_are_marked(open_page, two_poles, tmp_path):
    run = gx.load_run(two_poles)
    generations = []
    for number, nodes in enumerate([[30], [12, 30], [30], [12, 45]], 1):
        links = [link for node in nodes for link in [(0, node), (node, 7)]]
        policy = gx.Graph(6, links).policy(np.ones(len(links)), run.result.policy.task)
        generations.append(gx.Generation(number, number, 1.0, 1.0, policy))
    write_page(replace(run, generations=generations), tmp_path / "p.html")
    page = open_page(tmp_path / "p.html")
    for index, (labels, new_labels) in enumerate(
        [(["h30"], []), (["h12", "h30"], ["h12"]), (["h30"], []), (["h12", "h45"], ["h45"])]
    ):
        page.fill(SLIDER, str(index))
        assert page.locator(".node-label.hidden").all_text_contents() == labels
        assert [x.split()[0] for x in page.locator(".is-new").all_text_contents()] == new_labels
        notes = page.locator(".new-nodes:visible").all_inner_texts()
        assert [x.removeprefix("New: ").partition(",")[0] for x in notes] == new_labels


@dataclass(frozen=True)
class Integrator(gx.Task):
    state_names = (MARKUP, "speed")
    max_steps = 20
    reward_threshold = 1000.0

    def sample_initial_state(self, key):
        return [0.0, 1.0]

    def get_observation(self, state):
        return [state[0], state[0] * state[1]]

    def step_state(self, state, action):
        return [state[0] + state[1], state[1]], action, state[0] > 8


@dataclass(frozen=True)
class DrawnIntegrator(Integrator):
    def get_scene(self, state):
        return gx.shapes.Scene([gx.shapes.make_circle((state[0], 0), 1)], width=30)


def test_screen_reader_labels_name_user_task(open_page, tmp_path, monkeypatch):
    monkeypatch.setitem(registry._TASKS, MARKUP, CompiledTask(TaskSpec(MARKUP, DrawnIntegrator)))
    gx.replay(MARKUP, gx.Linear(2).policy([0, 0]), tmp_path / "p.html")
    page = open_page(tmp_path / "p.html")
    assert page.get_attribute("#pane-0 .scene", "aria-label") == f"Drawing of {MARKUP}"
    assert not any(word in page.locator("body").aria_snapshot() for word in ("cart", "pole"))


def test_user_task_has_plots_and_names_stay_text(open_page, tmp_path, monkeypatch):
    monkeypatch.setitem(registry._TASKS, MARKUP, CompiledTask(TaskSpec(MARKUP, Integrator)))
    agent = type(MARKUP, (RandomSearch,), {})
    page = open_page(solve_and_replay(tmp_path / "run", MARKUP, agent, max_evaluations=1))
    assert page.inner_text("h1").count(MARKUP) == 2 and not page.locator("#injected").count()
    assert page.locator(".readout").first.inner_text().startswith(MARKUP)
    assert page.locator(".plot").count() == 4 and not page.locator(".scene").count()
    assert "step 10: Integrator.step_state terminates" in page.inner_text("#pane-0 .outcome")
    page.fill("#time", "3")
    assert read_numbers(page.locator("output"))[:2] == [3, 1]
    write_page(gx.study(MARKUP, agent, [0], max_evaluations=1), tmp_path / "study.html")
    page = open_page(tmp_path / "study.html")
    assert page.inner_text("#table").count(MARKUP) == 2 and not page.locator("#injected").count()


def test_notebook_displays_page_inline(open_page, tmp_path, monkeypatch):
    bundles = []
    display = SimpleNamespace(display=lambda bundle, raw: bundles.append(bundle))
    ipython = SimpleNamespace(get_ipython=lambda: SimpleNamespace(kernel=None))
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "IPython", ipython)
        patch.setitem(sys.modules, "IPython.display", display)
        gx.replay(ONE_POLE, load_controller(ONE_POLE), steps=20)
        gx.replay(ONE_POLE, lambda observation: [math.copysign(1, observation[3])], steps=20)
    outputs = "".join(bundle["text/html"] for bundle in bundles)
    (tmp_path / "notebook.html").write_text(f'<meta charset="utf-8">{outputs}', encoding="utf-8")
    page = open_page(tmp_path / "notebook.html")
    network_frame, callable_frame = page.frames[1:]
    callable_frame.click("#next")
    assert (read_step(network_frame), read_step(callable_frame)) == (0, 1)
    assert network_frame.is_visible("#network-0") and callable_frame.is_hidden("#network-0")
    callable_frame.wait_for_function("Math.abs(innerHeight - document.body.offsetHeight) <= 2")
