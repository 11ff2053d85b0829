"""Judges a search's candidates by fresh episodes alone, which had no part in choosing them."""

from collections.abc import Mapping
from typing import Any

from vlashift.core.condition import Condition
from vlashift.experiments.results import statistics
from vlashift.experiments.results.statistics import ALPHA, Estimate
from vlashift.experiments.search.strategy import Candidate

MAX_KEPT = 2 / 3
"""Fresh episodes scatter about a half at the halving point, so a finding may keep this share of the baseline."""

Outcomes = Mapping[Condition, Mapping[Any, bool]]
"""Whether each episode that counts succeeded, by its condition and a key that it shares with those paired to it."""


def judge(candidate: Candidate, fresh: Outcomes, expert: Outcomes) -> dict[str, Any]:
    """Return a candidate's figures as `search.json` stores them. Its `doubt` is "" if it is confirmed.

    Args:
        candidate: What the probes found.
        fresh: The policy's fresh episodes.
        expert: The expert's, on the same episodes. It is empty where there is no expert.
    """
    condition = candidate.condition
    drop, p_value = _drop(fresh, Condition(), condition)
    doubt = ""
    if not _breaks(fresh, Condition(), condition):
        doubt = "fresh episodes do not bear it out"
    elif not all(_breaks(fresh, part, condition) for part in candidate.parts):
        doubt = "fresh episodes do not show that it takes both shifts"
    elif expert and _breaks(expert, Condition(), condition):
        doubt = "the expert fails there too"
    return {
        "condition": str(condition),
        **rate(fresh, condition),
        **drop.columns("drop"),
        "p": p_value,
        "alone": [{"condition": str(part), **rate(fresh, part)} for part in candidate.parts],
        "expert": rate(expert, condition) if expert else None,
        "doubt": doubt,
    }


def rate(outcomes: Outcomes, condition: Condition) -> dict[str, float]:
    """Return a condition's number of `episodes`, and its `success` rate with the interval."""
    successes = list(outcomes.get(condition, {}).values())
    return {"episodes": len(successes), **statistics.mean(successes).columns("success")}


def _pair(outcomes: Outcomes, first: Condition, second: Condition) -> tuple[list[bool], list[bool]]:
    """Return the outcomes of the episodes that count under both of two conditions."""
    shared = [key for key in outcomes.get(first, {}) if key in outcomes.get(second, {})]
    return [outcomes[first][key] for key in shared], [outcomes[second][key] for key in shared]


def _drop(outcomes: Outcomes, first: Condition, second: Condition) -> tuple[Estimate, float]:
    """Return the paired fall in success from one condition to another, and its one-sided p-value."""
    drop, p_value = statistics.paired_difference(*_pair(outcomes, first, second))
    return drop, p_value / 2 if drop.value > 0 else 1.0


def _breaks(outcomes: Outcomes, first: Condition, second: Condition) -> bool:
    """Say whether success falls from one condition to another, beyond chance and to about a half or less."""
    before, after = _pair(outcomes, first, second)
    return _drop(outcomes, first, second)[1] < ALPHA and sum(after) <= MAX_KEPT * sum(before)
