"""The page in a real browser."""

import shlex
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.experiments.report.awkward import AWKWARD
from tests.support import made_up_run
from vlashift.cli import main
from vlashift.experiments.report import write_report

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
pytestmark = [pytest.mark.integration, pytest.mark.skipif(not CHROMIUM, reason="no Chromium")]


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def page(browser, run):
    page = browser.new_page(offline=True)
    errors = []
    page.on("pageerror", lambda error: errors.append(error))
    page.goto((run.folder / "report.html").as_uri())
    yield page
    page.close()
    assert errors == []


@pytest.mark.parametrize("width", [1280, 360])
def test_the_page_fits_and_text_stays_text(page, width):
    page.set_viewport_size({"width": width, "height": 800})
    page.get_by_label("Condition", exact=True).select_option(index=2)
    page.locator("#rows button").first.click()
    assert page.evaluate("document.documentElement.scrollWidth") <= width and page.title() != "ran"
    assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 5
    text = page.inner_text("body")
    assert all(words in text for words in (AWKWARD, "privileged", "may ignore its cameras", "False premises"))


def test_filters_narrow_the_list_and_an_episode_shows_its_reply_and_draws(page):
    expect(page.locator("#count")).to_have_text("1 to 12 of 12 episodes")
    page.get_by_label("Outcome").select_option("refused")
    expect(page.locator("#rows tr")).to_have_count(2)
    page.locator("#rows tr").last.click()
    baseline, shifted = page.locator("#sides > div").all_inner_texts()
    assert baseline.startswith("none: success") and "Reply" not in baseline
    assert all(
        words in shifted for words in ("false-premise:removed: refused", "can't find that", "false-premise drew")
    )
    page.get_by_label("Milestone").select_option("success")
    expect(page.locator("#count")).to_have_text("No episode matches.")


def test_the_keyboard_alone_filters_pages_and_chooses(browser, tmp_path):
    runs = [made_up_run(tmp_path / name, {"none": [True] * 20, "light": [False] * 20}, name) for name in "ab"]
    page = browser.new_page(offline=True)
    page.goto(write_report(runs, tmp_path, videos=0).as_uri())

    def press(keys):
        for key in keys.split():
            page.keyboard.press(key)

    press("Tab Enter Tab ArrowDown ArrowDown Tab Tab l")
    expect(page.locator("#count")).to_have_text("1 to 15 of 20 episodes")
    press("Tab Tab Tab Tab Tab Enter")
    expect(page.locator("#count")).to_have_text("16 to 20 of 20 episodes")
    press("Tab Enter")
    expect(page.locator("#chosen-title")).to_have_text("b: libero_goal/8, episode 15")
    press("ArrowUp ArrowUp")
    expect(page.locator("#chosen-title")).to_have_text("b: libero_goal/8, episode 13")
    expect(page.locator("#count")).to_have_text("1 to 15 of 20 episodes")


def test_a_video_plays_and_the_command_makes_a_missing_one(page):
    page.get_by_label("With a video").check()
    page.locator("#rows button").first.click()
    expect(page.locator("#player")).to_have_js_property("videoWidth", 512)

    page.get_by_label("With a video").uncheck()
    page.get_by_label("Condition", exact=True).select_option(index=2)
    page.locator("#rows button").last.click()
    expect(page.locator("#player")).to_be_hidden()
    assert main(shlex.split(page.inner_text("#command"))[1:]) == 0
    page.get_by_role("button", name="Look for it again").click()
    expect(page.locator("#player")).to_be_visible()
    expect(page.locator("#player")).to_have_js_property("videoWidth", 512)
