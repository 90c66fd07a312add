"""Mouse, touch and keyboard input on a run's page, in Chromium."""

import pytest
from page_helpers import CHROMIUM_MARKS, SLIDER, read_step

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
    session = page.context.new_cdp_session(page)
    for index in range(11):
        x, y = (a + (b - a) * index / 10 for a, b in zip(start, end, strict=True))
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


def test_swipe_keeps_playing_and_tap_seeks(open_page, two_poles):
    page = open_page(two_poles, width=PHONE_WIDTH)
    x, y = locate_point(page, ".plot", 0.25)
    page.touchscreen.tap(x, y)
    page.wait_for_url("**/*step=*")
    assert read_step(page) == pytest.approx(250, abs=6)
    page.keyboard.press("Space")
    drag_finger(page, (x, y), (x + 12, y + 150))
    assert page.inner_text("#play") == "Pause"


@pytest.mark.parametrize("slider", ["#time", SLIDER])
def test_space_plays_while_slider_has_focus(open_page, two_poles, slider):
    page = open_page(two_poles)
    assert "Space" in page.inner_text("#keys") and "Shift" in page.inner_text("#keys")
    page.click(slider)
    page.keyboard.press("Space")
    assert page.inner_text("#play") == "Pause" and page.evaluate("scrollY") == 0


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
