"""A study's page in Chromium."""

import dataclasses
import math

import numpy as np
import pytest
from helpers import ONE_POLE, SWING_UP, TWO_POLES
from page_helpers import CHROMIUM_MARKS, read_numbers

import gx_cartpole as gx
from gx_cartpole.cli.main import main
from gx_cartpole.report.page import write_page
from gx_cartpole.report.page.document import format_document
from gx_cartpole.report.page.study_table import format_study_table

pytestmark = CHROMIUM_MARKS


@pytest.fixture
def open_table(open_page, tmp_path):
    """The page has no plots, which are slow to draw."""

    def open_table(studies):
        (tmp_path / "p.html").write_text(
            format_document("", [], format_study_table(studies)), "utf-8"
        )
        return open_page(tmp_path / "p.html")

    return open_table


def list_best_rows(page):
    return [
        i for i, row in enumerate(page.locator("tbody tr").all()) if row.locator("mark").count()
    ]


def test_study_page_has_table_plots_and_runs(open_page, tmp_path):
    studies = gx.sweep(ONE_POLE, "cmaes", {"sigma": [0.25, 1]}, [1, 2], out=tmp_path)
    assert main(["replay", str(tmp_path)]) == 0
    page = open_page(tmp_path, width=360)
    rows = page.locator("#table tbody tr").all_inner_texts()
    assert len(rows) == 2 and "2/2" in rows[0]
    assert page.locator("#table tbody th small").all_inner_texts() == ["sigma=0.25", "sigma=1"]
    images = page.evaluate("[...document.images].map(x => [x.alt, x.naturalWidth])")
    assert len(images) == 3 and images[2][0] == "Sweep of sigma" and all(x for _, x in images)
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    page.locator("summary").last.click()
    result = studies[1].results[1]
    expected = f"2\tsolved\t{result.evaluations_to_success}\t{result.evaluations}\t"
    assert expected in page.inner_text("details[open]")


def test_study_table_has_units_and_worst_seeds(open_page, tmp_path):
    studies = [gx.study(ONE_POLE, agent, range(1, 7)) for agent in ("identify", "random")]
    write_page(studies, tmp_path / "study.html")
    page = open_page(tmp_path / "study.html", width=390)
    headers = page.locator("#table thead th").all_inner_texts()
    assert headers[1:3] == ["solved\nruns\nhigher is better", "mean\nevaluations\nlower is better"]
    assert headers.index("steps\nper run") > headers.index("worst\nevaluations\nlower is better")
    cells = page.locator(f"#table td:nth-child({headers.index('worst seed') + 1})")
    expected = [max(x.records, key=lambda record: record.running_time).seed for x in studies]
    assert read_numbers(cells) == expected[::-1] != expected  # The table lists `identify` last.
    assert all(x.bounding_box()["width"] <= 390 for x in page.locator("img").all())


def test_run_list_sorts_numbers_with_unsolved_runs_as_largest(open_page, tmp_path):
    study = gx.study(ONE_POLE, "random", range(1, 13), max_evaluations=100)
    write_page(study, tmp_path / "study.html")
    page = open_page(tmp_path / "study.html")
    page.click("summary")
    counts = {x.seed: x.running_time if x.solved else math.inf for x in study.records}
    assert math.inf in counts.values()
    for is_descending in (False, True):
        page.get_by_role("button", name="evaluations to success").click()
        seeds = read_numbers(page.locator("details td:first-child"))
        assert [counts[x] for x in seeds] == sorted(counts.values(), reverse=is_descending)
    assert "the search used its whole budget" in page.locator("details td").nth(6).inner_text()


def test_first_column_stays_visible_and_clear_of_focus(open_page, tmp_path):
    write_page(gx.sweep(ONE_POLE, "cmaes", {"sigma": [0.25, 1]}, [1, 2]), tmp_path / "p.html")
    page = open_page(tmp_path / "p.html", width=360)
    page.locator("summary").first.click()
    for container in page.locator(".scroll:has(table):visible").all():
        assert container.evaluate("x => { x.scrollLeft = 1e4; return x.scrollLeft; }") > 100
        box = container.locator("tbody tr > :first-child").first.bounding_box()
        assert box["x"] >= 0 and box["x"] + box["width"] < 180
    buttons = page.locator("details[open] th button")
    buttons.last.focus()
    for _ in range(buttons.count() - 2):
        page.keyboard.press("Shift+Tab")
        assert page.locator(":focus").bounding_box()["x"] >= box["x"] + box["width"]


def test_lowest_ert_of_comparable_rows_is_marked(open_table):
    studies = [gx.study(ONE_POLE, agent, range(1, 7)) for agent in ("cmaes", "random", "identify")]
    means = [np.mean([x.evaluations_to_success for x in study.results]) for study in studies]
    assert means[2] < min(means[:2])  # The evaluations of `identify` omit its training steps.
    page = open_table(studies)
    assert list_best_rows(page) == [np.argmin(means[:2])]
    assert "Best: the lowest expected running time among" in page.inner_text("#table")
    best, other = (studies[i] for i in np.argsort(means[:2]))
    incomplete = dataclasses.replace(best, missing_seeds=[7])
    assert list_best_rows(open_table([incomplete, other, best, best])) == [2, 3]
    for rows in ([best], [best, best], [incomplete, other], [incomplete]):
        assert list_best_rows(open_table(rows)) == []


def test_highest_fitness_is_marked_if_no_run_is_solved(open_table):
    studies = [gx.study(TWO_POLES, "random", [1, 2, 3], max_evaluations=x) for x in (1, 30)]
    page = open_table(studies)
    assert list_best_rows(page) == [1] and "the highest fitness." in page.inner_text("#table")
    assert "fitness\nmedian\nhigher is better" in page.locator("th").all_inner_texts()
    settings = {"max_evaluations": 1, "fitness_function": lambda x: x.states[:, 0, 0, 0]}
    incomparable = gx.study(TWO_POLES, "random", [1], **settings)
    assert list_best_rows(open_table([*studies, incomparable])) == []


def test_lowest_validation_score_is_marked(open_table):
    studies = [gx.study(SWING_UP, seeds=[seed], max_evaluations=640) for seed in (0, 1)]
    page = open_table(studies)
    assert list_best_rows(page) == [np.argmin([x.results[0].validation["score"] for x in studies])]
    assert "score\nlower is better" in page.locator("th").all_inner_texts()
