"""Plays the runs that the papers' tables are made from."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from vlashift.agents.names import policy_name
from vlashift.envs import catalog
from vlashift.experiments.evaluation import evaluate
from vlashift.experiments.results import statistics
from vlashift.experiments.results.summary import episode_table


def play_run(
    policy: Any,
    tasks: Sequence[str],
    conditions: Sequence[str],
    episodes: int,
    out: Path,
    assets: str | None,
    **options: Any,
) -> pd.DataFrame:
    """Play or resume a run on every core, and return a row for each episode that counts, with a column `policy`.

    Args:
        policy: The policy's name, or the policy itself.
        tasks: The tasks.
        conditions: The conditions.
        episodes: The number of episodes for each task and condition.
        out: The run's folder.
        assets: A folder that holds LIBERO's assets.
        **options: Further arguments of `evaluate`.
    """
    run = evaluate(
        policy,
        tasks,
        conditions,
        episodes,
        renderer="fast",
        workers=os.cpu_count(),
        assets=assets,
        out=out,
        **options,
    )
    results = episode_table(run).assign(policy=policy_name(policy))
    return results[results.counts]


def format_share(flags: pd.Series) -> str:
    """Write how many of the flags are true, with the share and its interval."""
    return statistics.format_count(flags.astype(bool).tolist())


def suite_of(results: pd.DataFrame) -> pd.Series:
    """Return the name of each episode's suite, such as "libero_goal"."""
    return results.task.astype(str).map(lambda task: catalog.short_name(task).partition("/")[0])
