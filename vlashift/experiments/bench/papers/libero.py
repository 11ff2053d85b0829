"""Runs the shipped policies on LIBERO's 40 evaluation tasks, on unseen layouts, with and without each further shift.

`count` is the number of episodes for each task and condition.
"""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from vlashift.experiments.bench.papers.runs import play_run, suite_of
from vlashift.experiments.results import statistics
from vlashift.experiments.suites import LIBERO_SUITES

COUNT = 10
POLICIES = ("absvla",)
UNSHIFTED = "layout"
SHIFTS = ("camera", "background:texture", "light", "color", "distractor", "paraphrase")
CONDITIONS = [UNSHIFTED, *(f"{UNSHIFTED}+{shift}" for shift in SHIFTS)]


def measure(episodes: int, out: Path, assets: str | None) -> Iterator[str]:
    """Yield each policy's success by suite, by condition and by task.

    Args:
        episodes: The count.
        out: The folder in which the runs are stored, and from which they resume.
        assets: A folder that holds LIBERO's assets.
    """
    for policy in POLICIES:
        results = play_run(policy, LIBERO_SUITES, CONDITIONS, episodes, out / "libero" / policy, assets)
        yield f"{policy}, with 95% intervals"
        yield from _format_success(results)


def _format_success(results: pd.DataFrame) -> Iterator[str]:
    """Yield the lines of one policy's tables."""
    unshifted = results[results.condition == UNSHIFTED]
    for suite, rows in unshifted.groupby(suite_of(unshifted)):
        yield f"{suite}: {statistics.format_count(rows.success.astype(bool).tolist())}"
    for condition, rows in results.groupby("condition", observed=True):
        kept = rows.success.mean() / unshifted.success.mean()
        yield f"{condition}: {statistics.format_count(rows.success.astype(bool).tolist())}, which keeps {kept:.0%}"
    by_task = results.pivot_table("success", "task", "condition", observed=True)
    yield (100 * by_task).round().to_string(header=["none", *SHIFTS], float_format="{:.0f}".format)
