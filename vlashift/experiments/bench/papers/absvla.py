"""Repeats AbsVLA's experiments on `absvla-0.1` and `raw`, which share a network and demonstrations. Each run resumes.

`count` is the number of episodes for each task and condition.
"""

from collections.abc import Iterator, Sequence
from pathlib import Path

import pandas as pd

from vlashift.core.policy import STOCK_TEXTURES
from vlashift.envs import catalog
from vlashift.experiments.bench.papers import instructions
from vlashift.experiments.bench.papers.runs import play_run
from vlashift.experiments.results import statistics
from vlashift.experiments.suites import HEADLINE_TASKS, VISUAL_SHIFTS

COUNT = 50

VISUAL = [f"layout+{shift}" for shift in VISUAL_SHIFTS]
RECOLOURED = [condition for condition in VISUAL if condition.startswith("layout+color:")]
PAPER_WORDINGS = [f"paraphrase:s{number}" for number in (1, 2, 3)]
PARAPHRASE = "layout+paraphrase"
REGION_GOAL = "layout+region-goal"
OTHER_ARM = "layout+robot:ur5e"
BLIND = "layout+blind"
COMPARED_CONDITIONS = ["layout", *VISUAL, PARAPHRASE, *PAPER_WORDINGS, REGION_GOAL, OTHER_ARM]
"""The conditions under which both policies are both run."""
ORACLE_CONDITIONS = ["layout", REGION_GOAL, OTHER_ARM]
OTHER_TASKS = [f"libero_goal/{number}" for number in range(10) if f"libero_goal/{number}" not in HEADLINE_TASKS]

ABSTRACT = "absvla-0.1"
WITH_ORACLE = f"{ABSTRACT}?grounder=oracle"
WITHOUT_FINGERTIPS = f"{ABSTRACT}?fingertips=off"
RUNS = {
    "absvla": (ABSTRACT, HEADLINE_TASKS, [*COMPARED_CONDITIONS, BLIND]),
    "raw": ("raw", HEADLINE_TASKS, COMPARED_CONDITIONS),
    "absvla-other-tasks": (ABSTRACT, OTHER_TASKS, ["layout"]),
    "raw-other-tasks": ("raw", OTHER_TASKS, ["layout"]),
    "oracle": (WITH_ORACLE, HEADLINE_TASKS, ORACLE_CONDITIONS),
    "no-fingertips": (WITHOUT_FINGERTIPS, HEADLINE_TASKS, RECOLOURED),
}
"""The policy, tasks and conditions of each run, by the name of its folder."""

Rows = dict[str, tuple[Sequence[str], Sequence[str]]]
"""The tasks and conditions that each row of a table covers, by the row's title."""


def measure(episodes: int, out: Path, assets: str | None) -> Iterator[str]:
    """Yield our counterparts of the paper's tables, and a few more.

    Args:
        episodes: The count.
        out: The folder in which the runs are stored.
        assets: A folder that holds LIBERO's assets.
    """
    results = pd.concat(
        play_run(*run, episodes, out / "absvla" / name, assets, textures=STOCK_TEXTURES) for name, run in RUNS.items()
    )
    yield "Milestone scores and their paired differences, with 95% intervals. These are not the paper's 7B models."
    yield from _format_tables(results)
    blind_successes = results[results.condition == BLIND].success.tolist()
    yield f"\nBlinded, {ABSTRACT} succeeds in {statistics.format_count(blind_successes)}."
    yield from instructions.measure(episodes, out, assets)


def _format_tables(results: pd.DataFrame) -> Iterator[str]:
    """Yield each of the paper's tables, from the episodes of all the runs."""
    overview_rows: Rows = {
        "no further shift": (HEADLINE_TASKS, ["layout"]),
        "language": (HEADLINE_TASKS, [PARAPHRASE]),
        "visual": (HEADLINE_TASKS, VISUAL),
        "region goal": (HEADLINE_TASKS, [REGION_GOAL]),
        "another arm": (HEADLINE_TASKS, [OTHER_ARM]),
    }
    all_tasks = sorted([*HEADLINE_TASKS, *OTHER_TASKS])
    task_rows: Rows = {name: ([name], ["layout"]) for name in ("libero_goal", *all_tasks)}
    oracle_rows: Rows = {condition: (HEADLINE_TASKS, [condition]) for condition in ORACLE_CONDITIONS}
    tables = (
        ("Table IV, and another arm", ABSTRACT, "raw", overview_rows),
        ("Tables V and VI: visual shifts", ABSTRACT, "raw", _rows_by_task(["layout", *VISUAL])),
        ("Table VII: the paper's wordings, on stock layouts", ABSTRACT, "raw", _rows_by_task(PAPER_WORDINGS)),
        ("Table IX: no fingertip markers", WITHOUT_FINGERTIPS, ABSTRACT, _rows_by_task(RECOLOURED)),
        ("Every task", ABSTRACT, "raw", task_rows),
        ("The oracle grounder, which is privileged", WITH_ORACLE, ABSTRACT, oracle_rows),
    )
    for title, first_policy, second_policy, rows in tables:
        yield f"\n{title}\n{compare_policies(results, first_policy, second_policy, rows).to_string()}"


def _rows_by_task(conditions: Sequence[str]) -> Rows:
    """Return a row for each headline task under each condition."""
    tasks = dict(zip(("push", "put"), HEADLINE_TASKS, strict=True))
    return {f"{name}, {condition}": ([task], [condition]) for name, task in tasks.items() for condition in conditions}


def compare_policies(results: pd.DataFrame, first_policy: str, second_policy: str, rows: Rows) -> pd.DataFrame:
    """Build a table of two policies' scores, the first's paired gain over the second, and their success rates."""
    cells = {}
    for title, (tasks, conditions) in rows.items():
        selected = results[results.task.isin(catalog.resolve_task_ids(tasks)) & results.condition.isin(conditions)]
        selected = selected.set_index(["task", "condition", "episode"])
        first = selected[selected.policy == first_policy]
        second = selected[selected.policy == second_policy]
        gains = (first.score - second.score).dropna()
        cells[title] = {
            "episodes": len(first),
            first_policy: statistics.mean(mean_by_layout(first.score)).text(".2f"),
            second_policy: statistics.mean(mean_by_layout(second.score)).text(".2f"),
            "difference": statistics.unbounded_mean(mean_by_layout(gains)).text("+.2f"),
            "success %": f"{100 * first.success.mean():.0f} and {100 * second.success.mean():.0f}",
        }
    return pd.DataFrame(cells).T


def mean_by_layout(values: pd.Series) -> pd.Series:
    """Average over conditions. Those that share a layout are not independent, so it counts once in an interval."""
    return values.groupby(["task", "episode"], observed=True).mean()
