"""The pages' main functions in Firefox. Marionette drives it, since Playwright cannot."""

import shutil

import pytest
from helpers import ONE_POLE
lazy from marionette_driver.marionette import Marionette

import gx_cartpole as gx

FIREFOX = shutil.which("firefox-esr") or shutil.which("firefox")
pytestmark = [
    pytest.mark.needs("marionette_driver"),
    pytest.mark.skipif(not FIREFOX, reason="needs Firefox on the PATH"),
]


@pytest.fixture(scope="module")
def firefox(tmp_path_factory):
    directory = tmp_path_factory.mktemp("firefox")
    # Port 0 selects a free one, so that parallel test processes do not share a browser.
    client = Marionette(
        bin=FIREFOX, port=0, headless=True, workspace=str(directory), gecko_log=str(directory)
    )
    try:
        client.start_session()
        client.set_window_rect(width=1280, height=900)
        yield client
    finally:
        client.cleanup()


def find_element(firefox, selector):
    return firefox.find_element("css selector", selector)


def open_url(firefox, url):
    firefox.navigate("about:blank")  # A change of the fragment alone would not load the page.
    firefox.navigate(url)


def test_comparison_shows_scenes_states_and_activations(firefox, two_poles):
    open_url(firefox, (two_poles / "replay.html").as_uri() + "#generation=20&compare=saved&step=9")
    run = gx.load_run(two_poles)
    policies = [run.generations[19].best, run.result.policy]
    episodes = gx.collect_trajectories(run.result.policy.task, policies, max_steps=10)
    for selector, expected in [
        (".plot-row:first-child output", episodes.states[:, 0, 9, 0]),
        (".network .tick.output", episodes.actions[:, 0, 9]),
    ]:
        texts = [x.text for x in firefox.find_elements("css selector", selector)]
        assert [float(x.replace("−", "-")) for x in texts] == pytest.approx(expected, abs=2e-3)
    assert find_element(firefox, "#pane-1 [data-entry='2']").rect["height"] > 50


@pytest.mark.parametrize("pointer_type", ["mouse", "touch"])
def test_drag_and_keys_update_url(firefox, two_poles, pointer_type):
    open_url(firefox, (two_poles / "replay.html").as_uri() + "#step=120")
    plot = find_element(firefox, ".plot")
    pointer = firefox.actions.sequence("pointer", pointer_type, {"pointerType": pointer_type})
    pointer.pointer_move(-round(0.4 * plot.rect["width"]), 0, origin=plot).pointer_down()
    pointer.pointer_move(-round(0.1 * plot.rect["width"]), 30, origin=plot).pointer_up().perform()
    step = int(firefox.get_url().rpartition("=")[2])
    assert step == pytest.approx(400, abs=5)
    shift, right_arrow = "\ue008", "\ue014"
    find_element(firefox, "#time").send_keys(shift + right_arrow)
    assert firefox.get_url().endswith(f"step={step + 10}")
    find_element(firefox, "#time").send_keys(" ")
    assert find_element(firefox, "#play").text == "Pause"


@pytest.mark.parametrize("selector", ["#pane-0 .earlier", "#speed", "#network-0 .node-menu"])
def test_space_and_arrow_leave_focused_control_unchanged(firefox, two_poles, selector):
    open_url(firefox, (two_poles / "replay.html").as_uri() + "#generation=20&step=5")
    control, right_arrow = find_element(firefox, selector), "\ue014"
    value = control.get_property("value")
    firefox.execute_script("arguments[0].focus()", [control])
    firefox.actions.sequence("key", "keyboard").send_keys(right_arrow + " ").perform()
    assert firefox.get_url().endswith("#generation=20") and control.get_property("value") == value


def test_run_list_sorts(firefox, tmp_path):
    gx.write_page(gx.study(ONE_POLE, "random", [10, 2, 9]), tmp_path / "study.html")
    open_url(firefox, (tmp_path / "study.html").as_uri())
    for selector in ("summary", "th button", "th button"):
        find_element(firefox, selector).click()
    cells = firefox.find_elements("css selector", "details td:first-child")
    assert [cell.text for cell in cells] == ["10", "9", "2"]
