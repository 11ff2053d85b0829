"""Measures how long a report on many episodes takes. Their outcomes are drawn at random, so no policy runs.

`count` is the number of episodes. It is rounded up, so that each task and condition of the full suite has as many.
"""

import math
import shutil
import time
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from vlashift.experiments.report import write_report
from vlashift.experiments.results import storage
from vlashift.experiments.rollout.records import Record, blank_record
from vlashift.experiments.rollout.selection import select_episodes
from vlashift.experiments.rollout.settings import Job, Settings

COUNT = 100_000
FAILED_STAGES = (("start", 0.0), ("move-to", 0.3), ("pick-up", 0.5), ("edge", 0.7))
"""The stages at which a failed episode may end, each with its score."""
UNGRADED_SEVERITY = 0.3
"""The severity that stands in for a shift that names none."""


def measure(episodes: int, out: Path, assets: str | None) -> Iterator[str]:
    """Store a run of random outcomes, and yield the time that it takes to write its report and to explore that.

    Args:
        episodes: The count.
        out: The folder in which the run and its report are stored.
        assets: Unused.
    """
    run = _draw_run(episodes, out / "report")
    run.folder.mkdir(exist_ok=True)
    storage.rewrite(run)

    started = time.perf_counter()
    page = write_report(storage.StoredRun.load(run.folder), run.folder, videos=0)
    seconds = time.perf_counter() - started
    yield f"{len(run.records):,} episodes: {seconds:.1f} s to read them and write {page}."
    if (chromium := shutil.which("chromium")) and find_spec("playwright"):
        yield _time_explorer(page, chromium)
    else:
        yield "The explorer is timed only where Chromium and Playwright are installed."


def _time_explorer(page: Path, chromium: str) -> str:
    """Open the page, and time each filter from its choice until the browser has drawn the result."""
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        tab = playwright.chromium.launch(executable_path=chromium).new_page(offline=True)
        started = time.perf_counter()
        tab.goto(page.resolve().as_uri())
        opening = time.perf_counter() - started
        seconds = []
        for menu in tab.locator("select").all():
            for index in (1, 0):
                started = time.perf_counter()
                menu.select_option(index=index)
                tab.evaluate("new Promise(done => requestAnimationFrame(() => setTimeout(done)))")
                seconds.append(time.perf_counter() - started)
    return f"The page opens in {opening:.1f} s, and the slowest of {len(seconds)} filters takes {max(seconds):.2f} s."


def _draw_run(episodes: int, folder: Path) -> storage.StoredRun:
    """Make up a run of the full suite, in which success falls as a shift's severity rises."""
    rng = np.random.default_rng(0)
    selection = select_episodes("full", None, None, None)
    conditions = [str(condition) for condition in selection.conditions]
    episodes_each = math.ceil(episodes / (len(selection.tasks) * len(conditions)))
    settings = Settings("random outcomes", selection.tasks, conditions, episodes_each)
    records = []
    for task in selection.tasks:
        for condition in conditions:
            success_rate = rng.uniform(0.7, 1) - 0.7 * _severity_of(condition)
            for episode in range(episodes_each):
                record = blank_record(settings, Job(task, condition, episode))
                records.append(record | _draw_outcome(success_rate, rng))
    return storage.StoredRun(folder, settings, storage.package_versions(), selection.suites, [], records)


def _severity_of(condition: str) -> float:
    """Return the severity by which a condition lowers the made-up success rate."""
    if condition == "none":
        return 0.0
    severity = condition.partition("@")[2]
    return float(severity) if severity else UNGRADED_SEVERITY


def _draw_outcome(success_rate: float, rng: np.random.Generator) -> Record:
    """Draw a made-up episode's outcome, stage and score."""
    if rng.random() < success_rate:
        return {"outcome": "success", "stage": "success", "score": 1.0}
    stage, score = FAILED_STAGES[rng.integers(len(FAILED_STAGES))]
    return {"outcome": "failure", "stage": stage, "score": score}
