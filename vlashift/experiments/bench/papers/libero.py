"""Runs `absvla` on unseen layouts of LIBERO's 40 evaluation tasks, and under the paper's conditions on push and put.

`count` is the number of episodes for each task with no further shift. Under a further shift it is a fifth of that, and
on push and put it is twice that.
"""

import math
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from vlashift.experiments.bench.papers import absvla
from vlashift.experiments.bench.papers.runs import play_run, suite_of
from vlashift.experiments.results import statistics
from vlashift.experiments.suites import HEADLINE_TASKS, LIBERO_SUITES

COUNT = 10
SHIFTS = ("camera", "background:texture", "light", "color", "distractor", "paraphrase")
PAPER_ROWS = {
    "no further shift": ["layout"],
    "language": [absvla.PARAPHRASE],
    "visual": absvla.VISUAL,
    "region goal": [absvla.REGION_GOAL],
    "another arm": [absvla.OTHER_ARM],
}
"""The conditions of each row of the paper's Table IV, and the other arm."""


def measure(episodes: int, out: Path, assets: str | None) -> Iterator[str]:
    """Yield the success by suite, by condition and by task, and then the scores on push and put, with 95% intervals.

    Args:
        episodes: The count.
        out: The folder in which the runs are stored, and from which they resume.
        assets: A folder that holds LIBERO's assets.
    """
    out = out / "libero"
    unshifted = play_run("absvla", LIBERO_SUITES, ["layout"], episodes, out / "unshifted", assets)
    yield f"All tasks: {_format_success(unshifted)}"
    for suite, rows in unshifted.groupby(suite_of(unshifted)):
        yield f"{suite}: {_format_success(rows)}"
    yield (100 * unshifted.groupby("task", observed=True).success.mean()).round().to_string(header=False)

    conditions = [f"layout+{shift}" for shift in SHIFTS]
    shifted = play_run("absvla", LIBERO_SUITES, conditions, math.ceil(episodes / 5), out / "shifted", assets)
    for condition, rows in shifted.groupby("condition", observed=True):
        kept = rows.success.mean() / unshifted.success.mean()
        yield f"{condition}: {_format_success(rows)}, which keeps {kept:.0%}"

    conditions = [condition for row in PAPER_ROWS.values() for condition in row]
    headline = play_run("absvla", HEADLINE_TASKS, conditions, 2 * episodes, out / "push-and-put", assets)
    for title, row in PAPER_ROWS.items():
        rows = headline[headline.condition.isin(row)]
        score = statistics.mean(absvla.mean_by_layout(rows.set_index(["task", "episode"]).score))
        yield f"Push and put, {title}: score {score.text('.2f')}; success {_format_success(rows)}"


def _format_success(results: pd.DataFrame) -> str:
    """Format the share of some episodes that succeeded."""
    return statistics.format_count(results.success.astype(bool).tolist())
