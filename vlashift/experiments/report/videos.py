"""Chooses the episodes that a report shows as video, and replays each beside its baseline."""

from contextlib import closing
from typing import Any

import pandas as pd

from vlashift.core.condition import BASELINE
from vlashift.core.errors import VlashiftError
from vlashift.experiments.report.entries import Entry
from vlashift.experiments.report.replay import Replayer
from vlashift.experiments.results import summary
from vlashift.experiments.rollout.settings import Job

STRIDE = 3
"""The videos show one step in this many."""


def make_videos(entry: Entry, count: int, assets: str | None) -> list[dict[str, Any]]:
    """Replay the worst pair of episodes of each of a run's worst conditions.

    Args:
        entry: The run.
        count: The number of conditions.
        assets: A folder that holds LIBERO's assets.

    Returns:
        Each pair as `pair_episodes` gives it, with its MP4 under "video", or why there is none under "problem".
    """
    pairs = [_find_worst_pair(entry.episodes, condition) for condition in entry.drops().condition.head(count)]
    # Pairs of one task come together, so that its scene is built only once.
    pairs.sort(key=lambda pair: pair["task"])
    with closing(Replayer(entry.run, assets, stride=STRIDE)) as replayer:
        return [pair | _replay_pair(replayer, pair) for pair in pairs]


def _find_worst_pair(episodes: pd.DataFrame, condition: str) -> dict[str, Any]:
    """Return the pair of episodes whose score fell furthest from the baseline to a condition."""
    pairs = summary.pair_episodes(summary.baseline_episodes(episodes), episodes[episodes.condition == condition])
    score_drops = pairs.score - pairs.score_other
    return pairs.loc[score_drops.idxmax()].to_dict()


def _replay_pair(replayer: Replayer, pair: dict[str, Any]) -> dict[str, Any]:
    """Return the pair's video, or why there is none."""
    jobs = [Job(pair["task"], condition, pair["episode"]) for condition in (BASELINE, pair["condition_other"])]
    try:
        return {"video": replayer.video(jobs), "problem": ""}
    except VlashiftError as error:
        return {"video": b"", "problem": str(error)}
