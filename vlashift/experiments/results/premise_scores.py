"""The scores of the false-premise benchmark. An episode counts once, however many of its prompts are false."""

import pandas as pd

from vlashift.experiments.results.statistics import mean
from vlashift.experiments.results.summary import PAIRING_KEYS, baseline_episodes, group_by_condition, pair_episodes


def premise_scores(episodes: pd.DataFrame) -> pd.DataFrame:
    """Score how a policy answers false premises. The paired baseline episodes serve as the true premises.

    Args:
        episodes: A run's `episode_table`.

    Returns:
        A row for each false-premise condition and, if there are several, one for them all. Beside `condition` and
        `episodes` it holds these rates, each with its interval:

        - `detection`: false prompts that the policy objected to.
        - `right_reply`: false prompts that got the right reply.
        - `false_refusal`: true-premise episodes in which it objected.
        - `true_success`: true-premise episodes in which it succeeded.
        - `balanced_accuracy`: the mean of detection and of one less false refusal, which is 0.5 by chance.
        - `overall`: the mean of right replies and true success.
    """
    baseline = baseline_episodes(episodes)
    false_premises = episodes[episodes.counts & episodes.detected.notna()]
    groups = list(group_by_condition(false_premises))
    if len(groups) > 1:
        groups.append(("all false premises", false_premises))
    return pd.DataFrame({"condition": name} | _score_group(group, baseline) for name, group in groups)


def _score_group(false_premises: pd.DataFrame, baseline: pd.DataFrame) -> dict[str, float]:
    """Return the benchmark's scores and intervals for some false-premise episodes and their paired baseline."""
    columns = ["detected", "right_reply", "success_other", "false_refusal_other"]
    # Conditions share their baseline episodes, which must not count more than once.
    pairs = pair_episodes(false_premises, baseline).groupby(PAIRING_KEYS, observed=True)[columns].mean()
    return {
        "episodes": len(false_premises),
        **mean(false_premises.detected).columns("detection"),
        **mean(false_premises.right_reply).columns("right_reply"),
        **mean(pairs.false_refusal_other).columns("false_refusal"),
        **mean(pairs.success_other).columns("true_success"),
        **mean((pairs.detected + 1 - pairs.false_refusal_other) / 2).columns("balanced_accuracy"),
        **mean((pairs.right_reply + pairs.success_other) / 2).columns("overall"),
    }
