"""AbsVLA's experiments, on the shipped policies. Each run has a folder, and resumes."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

import pandas as pd

from vlashift.core.policy import STOCK
from vlashift.envs import catalog
from vlashift.experiments.bench.papers import instructions
from vlashift.experiments.evaluation import evaluate
from vlashift.experiments.results import statistics
from vlashift.experiments.results.summary import episode_table
from vlashift.experiments.suites import HEADLINE_TASKS, VISUAL_SHIFTS

COUNT = 50
"""Episodes for each task and condition."""
VISUAL = [f"layout+{it}" for it in VISUAL_SHIFTS]
WORDINGS = [f"paraphrase:s{number}" for number in (1, 2, 3)]
REGION, ARM, PARAPHRASE, BLIND = (f"layout+{it}" for it in ("region-goal", "robot:ur5e", "paraphrase", "blind"))
COMPARED = ["layout", *VISUAL, PARAPHRASE, *WORDINGS, REGION, ARM]
OTHER_TASKS = [f"libero_goal/{number}" for number in range(10) if f"libero_goal/{number}" not in HEADLINE_TASKS]
ORACLE, NO_FINGERTIPS = "absvla?grounder=oracle", "absvla?fingertips=off"
RUNS = {
    "absvla": ("absvla", HEADLINE_TASKS, [*COMPARED, BLIND]),
    "raw": ("raw", HEADLINE_TASKS, COMPARED),
    "absvla-other-tasks": ("absvla", OTHER_TASKS, ["layout"]),
    "raw-other-tasks": ("raw", OTHER_TASKS, ["layout"]),
    "oracle": (ORACLE, HEADLINE_TASKS, ["layout", REGION, ARM]),
    "no-fingertips": (NO_FINGERTIPS, HEADLINE_TASKS, VISUAL[3:]),
}

Rows = dict[str, tuple[Sequence[str], Sequence[str]]]
"""A title for each set of tasks and conditions."""


def played(episodes: int, out: Path, assets: str | None) -> pd.DataFrame:
    runs = [
        evaluate(*run, episodes, renderer="fast", textures=STOCK, workers=os.cpu_count(), assets=assets, out=out / name)
        for name, run in RUNS.items()
    ]
    frame = pd.concat(episode_table(run).assign(policy=run.settings.policy) for run in runs)
    return frame[frame.counts]


def table(title: str, frame: pd.DataFrame, first: str, second: str, rows: Rows) -> str:
    cells = {}
    for name, (tasks, conditions) in rows.items():
        its = frame[frame.task.isin(catalog.task_ids(tasks)) & frame.condition.isin(conditions)]
        a, b = (its[its.policy == it].set_index(["task", "condition", "episode"]) for it in (first, second))
        # Conditions that share a layout are not independent, so each layout counts once in the interval.
        gains = (a.score - b.score).dropna().groupby(["task", "episode"], observed=True).mean()
        cells[name] = {"episodes": len(a), first: _score(a), second: _score(b)}
        cells[name] |= {"difference": statistics.unbounded_mean(gains).text("+.2f")}
        cells[name] |= {"success %": f"{100 * a.success.mean():.0f} and {100 * b.success.mean():.0f}"}
    return f"\n{title}\n{pd.DataFrame(cells).T.to_string()}"


def _score(episodes: pd.DataFrame) -> str:
    return statistics.mean(episodes.groupby(["task", "episode"], observed=True).score.mean()).text(".2f")


def by_task(conditions: Sequence[str]) -> Rows:
    names = dict(zip(("push", "put"), HEADLINE_TASKS, strict=True))
    return {f"{name}, {condition}": ([task], [condition]) for name, task in names.items() for condition in conditions}


def measure(episodes: int, out: Path, assets: str | None) -> Iterator[str]:
    frame = played(episodes, out / "absvla", assets)
    kinds = {"no further shift": ["layout"], "language": [PARAPHRASE], "visual": VISUAL, "region goal": [REGION]}
    overall: Rows = {name: (HEADLINE_TASKS, its) for name, its in (kinds | {"another arm": [ARM]}).items()}
    each_task: Rows = {name: ([name], ["layout"]) for name in ("libero_goal", *sorted((*HEADLINE_TASKS, *OTHER_TASKS)))}
    yield "Milestone scores and their paired differences, with 95% intervals. These are not the paper's 7B models."
    yield table("Table IV, and another arm", frame, "absvla", "raw", overall)
    yield table("Tables V and VI: visual shifts", frame, "absvla", "raw", by_task(["layout", *VISUAL]))
    yield table("Table VII: the paper's wordings, on stock layouts", frame, "absvla", "raw", by_task(WORDINGS))
    yield table("Table IX: no fingertip markers", frame, NO_FINGERTIPS, "absvla", by_task(VISUAL[3:]))
    yield table("Every task", frame, "absvla", "raw", each_task)
    rows: Rows = {condition: (HEADLINE_TASKS, [condition]) for condition in RUNS["oracle"][2]}
    yield table("The oracle grounder, which is privileged", frame, ORACLE, "absvla", rows)
    yield f"\nBlinded, absvla succeeds in {statistics.format_count(frame[frame.condition == BLIND].success.tolist())}."
    yield from instructions.measure(episodes, out, assets)
