"""Runs `absvla` and `raw-augmented` on unseen layouts of LIBERO's 40 evaluation tasks, and `absvla` on push and put.

`count` is `absvla`'s number of episodes for each task and condition, and on push and put it is twice that. The baseline
plays the first fifth of them.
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
BASELINE = "raw-augmented"
SHIFTED = [
    f"layout+{shift}" for shift in ("camera", "background:texture", "light", "color", "distractor", "paraphrase")
]
PAPER_ROWS = {
    "no further shift": ["layout"],
    "language": [absvla.PARAPHRASE],
    "visual": absvla.VISUAL,
    "region goal": [absvla.REGION_GOAL],
    "another arm": [absvla.OTHER_ARM],
    "the paper's wordings": absvla.PAPER_WORDINGS,
    "recoloured": absvla.RECOLOURED,
}
"""The conditions of each row of the paper's Table IV, of the other arm, and of its Tables VII and IX."""


def measure(episodes: int, out: Path, assets: str | None) -> Iterator[str]:
    """Yield the success by suite, task and condition, the scores on push and put, and the gain over the baseline.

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

    yield from _score_push_and_put(2 * episodes, out, assets)

    shifted = play_run("absvla", LIBERO_SUITES, SHIFTED, episodes, out / "shifted", assets)
    for condition, rows in shifted.groupby("condition", observed=True):
        kept = rows.success.mean() / unshifted.success.mean()
        yield f"{condition}: {_format_success(rows)}, which keeps {kept:.0%}"

    conditions = ["layout", *SHIFTED]
    baseline = play_run(BASELINE, LIBERO_SUITES, conditions, math.ceil(episodes / 5), out / "baseline", assets)
    yield from _compare(pd.concat([unshifted, shifted]), baseline)


def _score_push_and_put(episodes: int, out: Path, assets: str | None) -> Iterator[str]:
    """Yield `absvla`'s score under the conditions of each of the paper's tables."""
    conditions = list(dict.fromkeys(condition for row in PAPER_ROWS.values() for condition in row))
    results = play_run("absvla", HEADLINE_TASKS, conditions, episodes, out / "push-and-put", assets)
    rows_by_title = {title: results[results.condition.isin(row)] for title, row in PAPER_ROWS.items()}
    rows_by_title["recoloured, with no fingertips"] = play_run(
        "absvla?fingertips=off", HEADLINE_TASKS, absvla.RECOLOURED, episodes, out / "no-fingertips", assets
    )
    for title, rows in rows_by_title.items():
        score = statistics.mean(absvla.mean_by_layout(rows.set_index(["task", "episode"]).score))
        yield f"Push and put, {title}: score {score.text('.2f')}; success {_format_success(rows)}"


def _compare(results: pd.DataFrame, baseline: pd.DataFrame) -> Iterator[str]:
    """Yield both policies' success on the episodes that they share, and the paired difference in points."""
    pairs = results.merge(baseline, on=["task", "condition", "episode"], suffixes=("", "_baseline"))
    groups = [*pairs.groupby("condition", observed=True), *pairs.groupby(suite_of(pairs)), ("All conditions", pairs)]
    for title, rows in groups:
        rows = rows.set_index(["task", "episode"])
        successes = rows[["success", "success_baseline"]].astype(float)
        ours, theirs = (absvla.mean_by_layout(successes[column]) for column in successes)
        gain = statistics.unbounded_mean(ours - theirs).text("+.2f")
        yield (
            f"{title}, {len(rows)} pairs: absvla {statistics.mean(ours).text('.2f')}, "
            f"{BASELINE} {statistics.mean(theirs).text('.2f')}, difference {gain}"
        )


def _format_success(results: pd.DataFrame) -> str:
    """Format the share of some episodes that succeeded."""
    return statistics.format_count(results.success.astype(bool).tolist())
