"""Tables of a run's results. Errors and invalid episodes are counted apart, and enter no rate.

Everything here starts from `episode_table`, which is what a parameter named `episodes` takes. Each estimate in a table
has its 95% interval in two more columns, whose names end in `_low` and `_high`.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from typing import Any

import pandas as pd

from vlashift import registry
from vlashift.core.condition import BASELINE, Condition, ShiftSpec
from vlashift.core.errors import UsageError
from vlashift.experiments.results import statistics
from vlashift.experiments.results.storage import StoredRun
from vlashift.experiments.rollout.records import Record, counts
from vlashift.experiments.rollout.settings import condition_key, first_spellings

PAIRING_KEYS = ["task", "episode"]
"""Episodes that agree in these columns have the same seed, so they can be compared across conditions and runs."""
TALLIED_OUTCOMES = ("refused", "error", "invalid")
"""The tables give the number of episodes with each of these outcomes."""
_COPIED_KEYS = ("task", "condition", "episode", "instruction", "outcome", "score", "steps", "verdict", "privileged")


def episode_table(run: StoredRun) -> pd.DataFrame:
    """Return a row for each of a run's episodes, with tasks and conditions in the order in which they were asked for.

    Most columns are the record's own. These are derived from it:

    - `success`: whether the episode succeeded.
    - `counts`: whether it enters the rates, which errors and invalid episodes do not.
    - `right_verdict`: the verdict that its premise calls for.
    - `detected` and `right_reply`: the shares of its false prompts that got an objection and the right reply. They are
      NaN if it had none.

    Raises:
        UsageError: If the run holds no episode.
    """
    if not run.records:
        raise UsageError(f"{run.folder} holds no episode yet")
    episodes = pd.DataFrame(map(_episode_row, run.records))
    # An earlier release played each spelling of a condition apart.
    names = list(dict.fromkeys([*run.settings.shifts, *episodes.condition.unique()]))
    spellings = first_spellings(names)
    renamed = {name: spellings[condition_key(name)] for name in names}
    episodes["condition"] = episodes.condition.map(renamed)
    episodes = episodes.sort_values("counts", kind="stable").drop_duplicates([*PAIRING_KEYS, "condition"], keep="last")
    for column, planned in (("task", run.settings.tasks), ("condition", map(renamed.get, run.settings.shifts))):
        order = list(dict.fromkeys([*planned, *episodes[column].unique()]))
        episodes[column] = pd.Categorical(episodes[column], order)
    return episodes.sort_values(["task", "condition", "episode"])


def _episode_row(record: Record) -> dict[str, Any]:
    """Flatten a record into a row of the episode table, with defaults for the keys that it may lack."""
    replies = record.get("replies") or {}
    false_prompts = replies.get("asked") or float("nan")
    draws = [drawn for drawn in record.get("shifts", {}).values() if isinstance(drawn, dict)]
    return {key: record[key] for key in _COPIED_KEYS} | {
        "success": record["outcome"] == "success",
        "counts": counts(record),
        "stage": record.get("stage", "unknown"),
        "reason": record.get("reason", ""),
        "false_refusal": record.get("false_refusal", record["verdict"] != "accept"),
        "right_verdict": next((drawn["right_verdict"] for drawn in draws if "right_verdict" in drawn), "accept"),
        "detected": replies.get("detected", 0) / false_prompts,
        "right_reply": replies.get("right", 0) / false_prompts,
        "actions_digest": record.get("actions_digest") or None,
    }


def group_by_condition(episodes: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame]]:
    """Yield the name of each condition that has episodes, with those episodes."""
    return iter(episodes.groupby("condition", observed=True))


def baseline_episodes(episodes: pd.DataFrame) -> pd.DataFrame:
    """Return the episodes that were played under no shift."""
    return episodes[episodes.condition == BASELINE]


def pair_episodes(first: pd.DataFrame, second: pd.DataFrame) -> pd.DataFrame:
    """Join the episodes that have the same task and number, and that count in both tables.

    Args:
        first: Rows of an `episode_table`. Their columns keep their names.
        second: The rows to pair them with. Their columns get the suffix `_other`.
    """
    return first[first.counts].merge(second[second.counts], on=PAIRING_KEYS, suffixes=("", "_other"))


def condition_table(episodes: pd.DataFrame) -> pd.DataFrame:
    """Summarise the episodes of each condition, and compare them with the baseline's.

    Returns:
        A row for each condition. It holds the number of `episodes` that count, their `success` rate and mean `score`,
        the number of each tallied outcome, and whether the policy was `privileged`. It also holds the number of
        `pairs` with the baseline, the `drop` in success over those, and the drop's p-value before (`p`) and after
        (`p_holm`) Holm's correction.
    """
    baseline = baseline_episodes(episodes)
    rows = []
    for condition, group in group_by_condition(episodes):
        # Where the right answer is to refuse, a fall in success means nothing.
        is_comparable = condition != BASELINE and not (group.right_verdict == "refuse").any()
        pairs = pair_episodes(baseline, group if is_comparable else group.head(0))
        drop, p_value = statistics.paired_difference(pairs.success, pairs.success_other)
        rows.append(
            {"condition": condition, **_rates(group), "pairs": len(pairs), **drop.columns("drop"), "p": p_value}
        )
    table = pd.DataFrame(rows)
    return table.assign(p_holm=statistics.holm_correction(table.p))


def task_table(episodes: pd.DataFrame) -> pd.DataFrame:
    """Return a row for each task and condition, with its rates and its first episode's instruction."""
    return pd.DataFrame(
        {"task": task, "condition": condition, "instruction": group.instruction.iloc[0]} | _rates(group)
        for (task, condition), group in episodes.groupby(["task", "condition"], observed=True)
    )


def _rates(episodes: pd.DataFrame) -> dict[str, Any]:
    """Return the columns that every summary of a group of episodes has."""
    counted = episodes[episodes.counts]
    return {
        "episodes": len(counted),
        **statistics.mean(counted.success).columns("success"),
        **statistics.mean(counted.score).columns("score"),
        **{outcome: int((episodes.outcome == outcome).sum()) for outcome in TALLIED_OUTCOMES},
        "privileged": bool(episodes.privileged.any()),
    }


def failure_stages(episodes: pd.DataFrame) -> pd.DataFrame:
    """Count the unsuccessful episodes by the last milestone that they reached.

    Returns:
        A row for each condition, and a column for each milestone, lowest first. Refusals come before them all.
    """
    failed = episodes[episodes.counts & ~episodes.success]
    was_attempted = failed.outcome != "refused"
    stages = failed.stage.where(was_attempted, "refused")
    scores = failed.score.where(was_attempted, -1)
    stage_order = scores.groupby(stages).median().sort_values().index
    condition_order = failed.condition.sort_values().astype(str).unique()
    tallies = pd.crosstab(failed.condition.astype(str), stages)
    return tallies.reindex(index=condition_order, columns=stage_order)


@cache
def stored_condition(name: str) -> Condition:
    """Parse a record's condition. One that needs a plug-in which is not installed is taken to have no shifts."""
    try:
        return registry.parse_condition(name)
    except UsageError:
        return Condition()


def solvable_episodes(episodes: pd.DataFrame) -> pd.DataFrame:
    """Keep the episodes that count, other than controls and those in which the right answer is to refuse."""
    controls = [
        name
        for name in episodes.condition.unique()
        if any(shift.traits.control_for for shift in stored_condition(name))
    ]
    return episodes[episodes.counts & (episodes.right_verdict != "refuse") & ~episodes.condition.isin(controls)]


def _only_shift(name: str) -> ShiftSpec | None:
    """Return a condition's shift, if it has exactly one."""
    shifts = stored_condition(name).shifts
    return shifts[0] if len(shifts) == 1 else None


def severity_curves(episodes: pd.DataFrame) -> pd.DataFrame:
    """Tabulate success against severity, for each shift that was run alone at two severities or more.

    Returns:
        A row for each `shift` and `severity`, with its rates. The baseline serves as severity 0. `halves_at` is the
        severity at which the shift halves success, or NaN if it never does.
    """
    counted = episodes[episodes.counts]
    baseline = baseline_episodes(counted)
    curves = [
        _severity_curve(axis, by_severity, baseline)
        for axis, by_severity in _group_by_severity(counted).items()
        if len(by_severity) >= 2
    ]
    return pd.concat(curves) if curves else pd.DataFrame(columns=["shift"])


def _group_by_severity(episodes: pd.DataFrame) -> dict[str, dict[float, pd.DataFrame]]:
    """Group the episodes of lone shifts that have a severity curve, by the shift's axis and then by its severity."""
    groups: dict[str, dict[float, pd.DataFrame]] = {}
    axes: dict[str, str] = {}
    for condition, group in group_by_condition(episodes):
        shift = _only_shift(condition)
        if shift and shift.traits.has_severity_curve and shift.effective_severity is not None:
            # A variant is the same whether or not the default is written out.
            axis = axes.setdefault(replace(shift, severity=0).canonical, shift.axis)
            groups.setdefault(axis, {})[shift.effective_severity] = group
    return groups


def _severity_curve(axis: str, by_severity: dict[float, pd.DataFrame], baseline: pd.DataFrame) -> pd.DataFrame:
    """Return one shift's success at each severity, with the baseline as severity 0, and where success halves."""
    # A shift may not apply to every task, and its baseline must cover the same ones.
    shifted_tasks = next(iter(by_severity.values())).task
    baseline = baseline[baseline.task.isin(shifted_tasks)]
    if len(baseline):
        by_severity = {0.0: baseline} | by_severity
    curve = pd.DataFrame(
        {"shift": axis, "severity": severity} | _rates(by_severity[severity]) for severity in sorted(by_severity)
    )
    return curve.assign(halves_at=statistics.halving_point(curve.severity, curve.success, curve.episodes))


def control_warnings(episodes: pd.DataFrame) -> list[str]:
    """Return a warning for each control, such as `blind`, that took away an input which the policy seems to ignore."""
    baseline = baseline_episodes(episodes)
    warnings = []
    for condition, group in group_by_condition(episodes):
        shift = _only_shift(condition)
        if not shift or not shift.traits.control_for:
            continue
        evidence = _evidence_of_ignoring(pair_episodes(baseline, group))
        if evidence:
            warnings.append(f"The policy may ignore {shift.traits.control_for}: under {condition}, {evidence}.")
    return warnings


def _evidence_of_ignoring(pairs: pd.DataFrame) -> str | None:
    """Say how a policy did much the same under a control as in the paired baseline episodes, if it did."""
    if not len(pairs):
        return None
    identical = (pairs.actions_digest.notna() & (pairs.actions_digest == pairs.actions_digest_other)).sum()
    if identical > len(pairs) / 2:
        return f"its actions are the baseline's in {identical} of {len(pairs)} episodes"
    baseline_successes = pairs.success.sum()
    control_successes = pairs.success_other.sum()
    if baseline_successes and control_successes >= baseline_successes / 2:
        return f"it succeeds in {control_successes} of {len(pairs)} episodes, against {baseline_successes} at baseline"
    return None
