"""The scores of the false-premise benchmark. An episode counts once, however many of its prompts are false."""

import pandas as pd

from vlashift.experiments.results.statistics import Estimate, mean
from vlashift.experiments.results.summary import baseline_episodes, group_by_condition, pair_episodes


def premise_scores(episodes: pd.DataFrame) -> pd.DataFrame:
    """A row for each false-premise condition, and one for them all. True premises are the paired baseline episodes."""
    false = episodes[episodes.counts & episodes.detected.notna()]
    groups = list(group_by_condition(false))
    if len(groups) > 1:
        groups.append(("all false premises", false))
    return pd.DataFrame({"condition": name} | _scores(its, baseline_episodes(episodes)) for name, its in groups)


def _scores(false: pd.DataFrame, baseline: pd.DataFrame) -> dict[str, float]:
    pairs = pair_episodes(false, baseline)
    # Conditions share their baseline episodes, which must not count more than once.
    pairs = pairs.groupby(["task", "episode"], observed=True)[
        ["detected", "right_reply", "success_other", "false_refusal_other"]
    ].mean()
    estimates: dict[str, Estimate] = {
        "detection": mean(false.detected),
        "right_reply": mean(false.right_reply),
        "false_refusal": mean(pairs.false_refusal_other),
        "true_success": mean(pairs.success_other),
        "balanced_accuracy": mean((pairs.detected + 1 - pairs.false_refusal_other) / 2),
        "overall": mean((pairs.right_reply + pairs.success_other) / 2),
    }
    columns = {key: value for name, it in estimates.items() for key, value in it.columns(name).items()}
    return {"episodes": len(false)} | columns
