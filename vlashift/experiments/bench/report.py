"""Measures how long a report on many episodes takes. Their outcomes are drawn at random, so no policy runs.

`count` is the number of episodes. It is rounded up, so that each task and condition of the full suite has as many.
"""

import math
import time
from collections.abc import Iterator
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
    """Store a run of random outcomes, and yield the time that it takes to read it and write its report.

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
