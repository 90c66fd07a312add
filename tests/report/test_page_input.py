"""Mouse, touch and keyboard input on a run's page, in Chromium."""

import numpy as np
import pytest
from helpers import ONE_POLE
from page_helpers import CHROMIUM_MARKS, SLIDER, read_numbers, read_step

import gx_cartpole as gx

pytestmark = CHROMIUM_MARKS
PHONE_WIDTH = 390


def locate_point(page, selector, fraction):
    """Scroll the element to the centre, and return the point at `fraction` of its width."""
    element = page.locator(selector).first
    element.evaluate("element => element.scrollIntoView({block: 'center'})")
    box = element.bounding_box()
    return box["x"] + fraction * box["width"], box["y"] + box["height"] / 2


def drag_mouse(page, start, end):
    page.mouse.move(*start)
    page.mouse.down()
    page.mouse.move(*end, steps=10)
    page.mouse.up()


def read_url(page):
    """`page.url` is a copy that Playwright updates asynchronously."""
    return page.evaluate("location.href")


def drag_finger(page, start, end):
    move_finger(page, np.linspace(start, end, 11).tolist())


def move_finger(page, points):
    session = page.context.new_cdp_session(page)
    for index, (x, y) in enumerate(points):
        event = {"type": "touchMove" if index else "touchStart", "touchPoints": [{"x": x, "y": y}]}
        session.send("Input.dispatchTouchEvent", event)
    session.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})


@pytest.mark.parametrize("drag", [drag_mouse, drag_finger])
def test_drag_that_ends_outside_plot_survives_reload(open_page, two_poles, drag):
    page = open_page(two_poles, "#step=120", PHONE_WIDTH)
    start, (x, y) = (locate_point(page, ".plot", fraction) for fraction in (0.05, 0.4))
    drag(page, start, (x, y - 30))
    assert (step := read_step(page)) == pytest.approx(400, abs=5)
    page.reload()
    assert read_step(page) == step


@pytest.mark.parametrize("drag", [drag_mouse, drag_finger])
def test_drag_on_curve_adds_one_history_entry(open_page, two_poles, drag):
    page = open_page(two_poles, width=PHONE_WIDTH)
    drag(page, locate_point(page, "#curve", 0.8), locate_point(page, "#curve", 0.01))
    assert page.inner_text("#pane-0 .name") == "Generation 1" and "generation=1&" in read_url(page)
    page.go_back()
    assert page.inner_text("#pane-0 .name") == "Saved policy"


def tap_end(page, start, end):
    page.touchscreen.tap(*end)


@pytest.mark.parametrize("operate", [drag_mouse, drag_finger, tap_end])
@pytest.mark.parametrize(("slider", "name"), [("#time", "step"), (SLIDER, "generation")])
def test_slider_follows_pointer_and_updates_url(open_page, two_poles, slider, name, operate):
    page = open_page(two_poles, "#step=0", PHONE_WIDTH)
    operate(page, locate_point(page, slider, 0.9), locate_point(page, slider, 0.3))
    index = int(page.input_value(slider))
    assert index / int(page.get_attribute(slider, "max")) == pytest.approx(0.3, abs=0.05)
    assert f"{name}={index + (name == 'generation')}" in read_url(page)


@pytest.mark.parametrize("selector", [".plot", "#curve", "#time", SLIDER])
def test_vertical_swipe_only_scrolls(open_page, two_poles, selector):
    page = open_page(two_poles, "#step=120", PHONE_WIDTH)
    x, y = locate_point(page, selector, 0.43)
    url, offset = read_url(page), page.evaluate("scrollY")
    drag_finger(page, (x, y), (x + 12, y + (150 if offset > 200 else -120)))
    page.wait_for_function("offset => Math.abs(scrollY - offset) > 50", arg=offset)
    assert (read_step(page), read_url(page)) == (120, url)
    assert page.inner_text("#pane-0 .name") == "Saved policy"


@pytest.mark.parametrize("is_playing", [False, True])
@pytest.mark.parametrize("selector", [".plot", "#curve", "#time", SLIDER])
def test_scroll_that_starts_sideways_restores_view(open_page, two_poles, selector, is_playing):
    page = open_page(two_poles, "#step=120", PHONE_WIDTH)
    if is_playing:
        page.keyboard.press("Space")
    x, y = locate_point(page, selector, 0.73)
    url, offset = read_url(page), page.evaluate("scrollY")
    end = x + 30, y + (150 if offset > 200 else -120)
    move_finger(page, [(x, y), *np.linspace((x + 9, y), end, 8).tolist()])
    page.wait_for_function("offset => Math.abs(scrollY - offset) > 50", arg=offset)
    assert page.inner_text("#play") == ("Pause" if is_playing else "Play")
    assert page.inner_text("#pane-0 .name") == "Saved policy" and read_url(page) == url
    assert page.input_value(SLIDER) == page.get_attribute(SLIDER, "max")
    assert is_playing or read_step(page) == int(page.input_value("#time")) == 120


def test_swipe_keeps_playing_and_tap_seeks(open_page, two_poles):
    page = open_page(two_poles, width=PHONE_WIDTH)
    x, y = locate_point(page, ".plot", 0.25)
    page.touchscreen.tap(x, y)
    page.wait_for_url("**/*step=*")
    assert read_step(page) == pytest.approx(250, abs=6)
    page.keyboard.press("Space")
    drag_finger(page, (x, y), (x + 12, y + 150))
    assert page.inner_text("#play") == "Pause"


@pytest.mark.parametrize("control", ["#time", SLIDER, "#compare", "#pane-0 .earlier", "#speed"])
def test_space_only_plays_while_control_has_focus(open_page, two_poles, control):
    page = open_page(two_poles)
    assert "Space" in page.inner_text("#keys") and "Shift" in page.inner_text("#keys")
    page.focus(control) if control == "#speed" else page.click(control)
    names = page.locator(".name:visible").all_inner_texts()
    for expected in ("Pause", "Play"):
        page.keyboard.press("Space")
        assert page.inner_text("#play") == expected and page.evaluate("scrollY") == 0
        assert page.locator(".name:visible").all_inner_texts() == names


def test_enter_presses_focused_button(open_page, two_poles):
    page = open_page(two_poles, "#step=5")
    page.press("#next", "Enter")
    assert read_step(page) == 6


def test_keyboard_and_tap_show_hidden_value_and_weights(open_page, tmp_path):
    network = gx.Graph(4, [(2, 9), (3, 9), (9, 5), (0, 5)])
    policy = network.policy([1.5, 0.25, -2, 0.125])
    gx.replay(ONE_POLE, policy, tmp_path / "p.html", start=[0, 0, 0.02, 0])
    page = open_page(tmp_path / "p.html", width=PHONE_WIDTH)
    episode = gx.collect_trajectories(ONE_POLE, policy, start=[0, 0, 0.02, 0], max_steps=2)
    expected = 1 / (1 + np.exp(-4.9 * episode.observations[0, 0, :2, 2:] @ [1.5, 0.25]))
    details = page.locator("#network-0 .node-details")
    assert details.is_hidden()
    for key in ("End", "ArrowUp"):
        page.press("#network-0 .node-menu", key)
    for value in expected:
        name, text = details.locator("b").inner_text().split(" = ")
        assert name == "h9" and float(text) == pytest.approx(value, rel=6e-3)
        page.keyboard.press("ArrowRight")
    links = details.locator("span span:not(.formula)")
    assert links.all_inner_texts() == ["θ → h9: 1.5", "θ̇ → h9: 0.25", "h9 → out: −2"]
    page.locator("#network-0 .node.output").tap()
    assert links.all_inner_texts() == ["x → out: 0.125", "h9 → out: −2"]
    assert page.locator(".link.is-highlighted").count() == 2


def test_selected_node_outlasts_generation(open_page, two_poles):
    page = open_page(two_poles)
    page.select_option("#network-0 .node-menu", "h3")
    page.click("#pane-0 .earlier")
    assert page.inner_text("#network-0 .node-details").startswith("h3 = ")


@pytest.mark.parametrize("fragment", ["", "#compare=5"])
def test_sticky_bars_do_not_cover_focused_control(open_page, two_poles, fragment):
    page = open_page(two_poles, fragment, 600)
    controls = page.locator(":is(button, input, select):not(.selector *):visible").all()
    assert len(controls) >= 9
    page.set_viewport_size({"width": 600, "height": 400})
    for control in controls:
        control.evaluate("x => { scrollBy(0, x.getBoundingClientRect().top - 2); x.focus(); }")
        bars = [bar.bounding_box() for bar in page.locator(".selector:visible").all()]
        assert control.bounding_box()["y"] >= max(bar["y"] + bar["height"] for bar in bars)


def test_phone_shows_step_beside_plots_and_network(open_page, two_poles):
    page = open_page(two_poles, "#step=120", PHONE_WIDTH)
    page.set_viewport_size({"width": PHONE_WIDTH, "height": 300})
    for selector in (".plot", ".plot-row:nth-child(9) .plot"):
        page.touchscreen.tap(*locate_point(page, selector, 0.3))
        page.wait_for_function("!location.hash.endsWith('=120')")
        label = page.locator("#plots .step")
        assert 48 < label.bounding_box()["y"] < 290
        assert (
            label.inner_text() == f"step {read_step(page)}" == page.inner_text("#network-0 .step")
        )


def test_arrows_move_focused_slider_by_one_or_ten(open_page, two_poles):
    page = open_page(two_poles, "#generation=20&step=5")
    for slider in ("#time", SLIDER):
        page.press(slider, "Shift+ArrowRight")
        page.press(slider, "ArrowLeft")
    assert read_url(page).endswith("#generation=29&step=14")


def test_selected_step_outlasts_short_episode(open_page, two_poles):
    page = open_page(two_poles, "#step=200")
    page.fill(SLIDER, "0")
    assert read_step(page) == gx.load_run(two_poles).generations[0].best_fitness + 1 < 200
    page.click("#pane-0 .saved")
    assert read_step(page) == 200
    page.fill(SLIDER, "0")
    page.click("#previous")
    step = read_step(page)
    page.click("#pane-0 .saved")
    assert read_step(page) == step


@pytest.mark.parametrize(("button", "next_step"), [("#previous", 50), ("#next", 99_950)])
def test_omitted_step_is_shown_as_omitted(open_page, two_poles, tmp_path, button, next_step):
    gx.write_page(two_poles, tmp_path / "p.html", steps=50)
    generation = max(gx.load_run(two_poles).generations[:-1], key=lambda x: x.best_fitness)
    step = int(generation.best_fitness)
    page = open_page(tmp_path / "p.html", f"#generation={generation.number}&step={step}")
    assert step > 50 and page.inner_text("#plots .step") == f"step {step:,}"
    page.click("#pane-0 .saved")
    assert read_step(page) == step and read_url(page).endswith(f"#generation=saved&step={step}")
    assert page.inner_text("#plots .step") == f"step {step:,} (omitted)"
    assert set(page.locator("output").all_inner_texts()) == {"–"}
    assert "omits this step" in page.text_content("#pane-0 .scene")
    page.click(button)
    assert read_step(page) == next_step and len(read_numbers(page.locator("output"))) == 9


@pytest.mark.parametrize(
    ("fragment", "expected"),
    [
        ("#generation=9999&step=-3", "saved&step=0"),
        ("#generation=2&compare=x&step=2.5", "2&step=2"),
    ],
)
def test_url_of_absent_view_is_corrected(open_page, two_poles, fragment, expected):
    page = open_page(two_poles, fragment)
    assert read_url(page).endswith(f"#generation={expected}")
    assert read_step(page) == int(expected[-1])


def test_generation_buttons_stay_on_phone_screen_with_network(open_page, two_poles):
    page = open_page(two_poles, "#generation=2&compare=5", PHONE_WIDTH)
    locate_point(page, "#network-1 svg", 0)

    def tap_button(selector):
        box = page.locator(selector).bounding_box()  # A locator's tap would scroll to it.
        assert 0 <= box["y"] < 100
        page.touchscreen.tap(box["x"] + 20, box["y"] + 20)

    for selector in ("#pane-0 .earlier", "#pane-1 .later", "#pane-0 .earlier", "#pane-1 .later"):
        tap_button(selector)
    page.wait_for_url("**/*generation=1&compare=7&*")
    assert page.inner_text("#network-1 h2") == "Network: generation 7"
    assert page.get_attribute("#pane-0 .earlier", "aria-disabled") == "true"
