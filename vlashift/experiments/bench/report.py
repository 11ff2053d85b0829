"""How long a report on many episodes takes. Their outcomes are drawn at random: no policy runs."""

import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from vlashift.experiments.report import write_report
from vlashift.experiments.results import storage
from vlashift.experiments.rollout.records import blank_record
from vlashift.experiments.rollout.selection import select_episodes
from vlashift.experiments.rollout.settings import Job, Settings

COUNT = 100_000
"""Episodes."""
STAGES = (("start", 0.0), ("move-to", 0.3), ("pick-up", 0.5), ("edge", 0.7))


def measure(episodes: int, out: Path, assets: str | None) -> Iterator[str]:
    full, rng = select_episodes("full", None, None, None), np.random.default_rng(0)
    names = [str(condition) for condition in full.conditions]
    each = -(-episodes // (len(full.tasks) * len(names)))
    settings = Settings("random outcomes", full.tasks, names, each)
    run = storage.StoredRun(out / "report", settings, storage.package_versions(), full.suites, [], [])
    for task in full.tasks:
        for condition in names:
            chance = rng.uniform(0.7, 1) - 0.7 * float(condition.partition("@")[2] or 0.3 * (condition != "none"))
            for episode in range(each):
                stage, score = ("success", 1.0) if rng.random() < chance else STAGES[rng.integers(len(STAGES))]
                drawn = {"outcome": "success" if score == 1 else "failure", "stage": stage, "score": score}
                run.records.append(blank_record(settings, Job(task, condition, episode)) | drawn)
    run.folder.mkdir(exist_ok=True)
    storage.rewrite(run)

    started = time.perf_counter()
    page = write_report(storage.StoredRun.load(run.folder), run.folder, videos=0)
    yield f"{len(run.records):,} episodes: {time.perf_counter() - started:.1f} s to read them and write {page}."
