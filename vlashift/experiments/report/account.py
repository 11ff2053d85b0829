"""The few sentences at the top of a report: how a policy does, where it does worst, and where those episodes stop."""

import pandas as pd

from vlashift.experiments.report.entries import Entry
from vlashift.experiments.results import overview, statistics, summary

WORST_CONDITIONS = 3


def write_account(entry: Entry) -> tuple[str, list[str]]:
    """Return a sentence on a run's base condition, and one on each of its worst conditions."""
    episodes = entry.episodes.assign(policy=entry.label)
    base = overview.base_condition(episodes)
    by_condition = dict(summary.group_by_condition(summary.solvable_episodes(episodes)))
    if base not in by_condition:
        return "No episode counts towards success.", []
    unshifted = by_condition.pop(base)
    opening = f"Under {base} it succeeds in {_describe(unshifted)}"

    pairs = {name: summary.pair_episodes(unshifted, group) for name, group in by_condition.items()}
    drops = {name: statistics.paired_difference(pair.success, pair.success_other)[0] for name, pair in pairs.items()}
    harmful = sorted((name for name in drops if drops[name].value > 0), key=lambda name: -drops[name].value)
    if by_condition and not harmful:
        opening += " No other condition lowers that."
    worst = []
    for name in harmful[:WORST_CONDITIONS]:
        certainty = "" if drops[name].low > 0 else ", which may be chance"
        worst.append(f"{name} costs {100 * drops[name].value:.0f} points{certainty}: {_describe(by_condition[name])}")
    return opening, worst


def _describe(episodes: pd.DataFrame) -> str:
    """Give the success rate of some episodes, and say where most of the others stop."""
    rate = statistics.mean(episodes.success)
    text = f"{rate.value:.0%} [{100 * rate.low:.0f}, {100 * rate.high:.0f}] of {len(episodes):,} episodes."
    stages = summary.failure_stages(episodes).sum()
    if not len(stages):
        return text
    stage = stages.idxmax()
    endings = {"refused": "was a refusal", "start": "reached no milestone"}
    ending = endings.get(stage, f"stopped at the milestone “{stage}”")
    return f"{text} The commonest failure ({stages.max():,} of {stages.sum():,}) {ending}."
