"""What the tests of pages in a browser share."""

import shutil

import pytest

import gx_cartpole as gx
from gx_cartpole.cli.main import main

CHROMIUM = shutil.which("chromium") or shutil.which("google-chrome")
CHROMIUM_MARKS = [
    pytest.mark.needs("playwright"),
    pytest.mark.skipif(not CHROMIUM, reason="needs Chromium on the PATH"),
]
SLIDER, OTHER_SLIDER = "#pane-0 .generation", "#pane-1 .generation"


def solve_and_replay(directory, *arguments, **settings):
    gx.solve(*arguments, out=directory, **settings)
    assert main(["replay", str(directory)]) == 0
    return directory


def read_numbers(locator):
    texts = locator.all_text_contents()
    return [float(x.replace("−", "-").replace(",", "")) for x in texts]


def read_step(page):
    return int(page.inner_text("#clock").split()[1].replace(",", ""))
