"""Fixtures that write pages, and open them in Chromium."""

import pytest
from helpers import SWING_UP, TWO_POLES
from page_helpers import CHROMIUM, solve_and_replay
lazy from playwright.sync_api import sync_playwright

OFFLINE = ["--disable-quic", "--disable-background-networking", "--disable-component-update"]


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=CHROMIUM, args=OFFLINE)


@pytest.fixture
def open_page(browser):
    """Pages open paused, by reduced motion. None may log an error or request another file."""
    context, errors, requests, urls = browser.new_context(has_touch=True), [], set(), set()
    context.set_default_timeout(10_000)

    def open_page(path, fragment="", width=1280, reduced_motion="reduce"):
        page = context.new_page()
        page.set_viewport_size({"width": width, "height": 800})
        page.emulate_media(reduced_motion=reduced_motion)
        page.on("pageerror", lambda error: errors.append(error))
        page.on("console", lambda message: errors.append(message.text))
        page.on("request", lambda request: requests.add(request.url.partition("#")[0]))
        urls.add(url := (path / "replay.html" if path.is_dir() else path).as_uri())
        page.goto(url + fragment)
        return page

    yield open_page
    context.close()
    assert errors == [] and {x for x in requests if not x.startswith("data:")} == urls


@pytest.fixture(scope="session")
def two_poles(tmp_path_factory):
    return solve_and_replay(tmp_path_factory.mktemp("run"), TWO_POLES, "cmaes")


@pytest.fixture(scope="session")
def swing_up(tmp_path_factory):
    return solve_and_replay(tmp_path_factory.mktemp("run"), SWING_UP, max_evaluations=640)
