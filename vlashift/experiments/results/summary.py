"""Tables of a run's results. Errors and invalid episodes are counted apart, and enter no rate."""

from collections.abc import Iterator
from functools import cache
from typing import Any

import pandas as pd

from vlashift import registry
from vlashift.core.condition import BASELINE, Condition, ShiftSpec
from vlashift.core.errors import UsageError
from vlashift.experiments.results import statistics
from vlashift.experiments.results.storage import StoredRun
from vlashift.experiments.rollout.records import Record

PAIR = ["task", "episode"]


def _row(record: Record) -> dict[str, Any]:
    copied = ("task", "condition", "episode", "instruction", "outcome", "score", "steps", "verdict", "privileged")
    tally = record.get("replies") or {}
    asked = tally.get("asked") or float("nan")
    return {key: record[key] for key in copied} | {
        "success": record["outcome"] == "success",
        "counts": record["outcome"] not in ("error", "invalid"),
        "stage": record.get("stage", "unknown"),
        "reason": record.get("reason", ""),
        "false_refusal": record.get("false_refusal", record["verdict"] != "accept"),
        "right_verdict": record.get("shifts", {}).get("false-premise", {}).get("right_verdict", "accept"),
        "detected": tally.get("detected", 0) / asked,
        "right_reply": tally.get("right", 0) / asked,
        "actions_digest": record.get("actions_digest") or None,
    }


def episode_table(run: StoredRun) -> pd.DataFrame:
    if not run.records:
        raise UsageError(f"{run.folder} holds no episode yet")
    frame = pd.DataFrame(map(_row, run.records)).drop_duplicates([*PAIR, "condition"], keep="last")
    for column, planned in (("task", run.settings.tasks), ("condition", run.settings.shifts)):
        frame[column] = pd.Categorical(frame[column], list(dict.fromkeys([*planned, *frame[column].unique()])))
    return frame.sort_values(["task", "condition", "episode"])


def group_by_condition(episodes: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame]]:
    return iter(episodes.groupby("condition", observed=True))


def pair_episodes(first: pd.DataFrame, second: pd.DataFrame) -> pd.DataFrame:
    """The episodes that count in both. The second's columns end in `_other`."""
    return first[first.counts].merge(second[second.counts], on=PAIR, suffixes=("", "_other"))


def baseline_episodes(episodes: pd.DataFrame) -> pd.DataFrame:
    return episodes[episodes.condition == BASELINE]


def _rates(episodes: pd.DataFrame) -> dict[str, Any]:
    counted = episodes[episodes.counts]
    return (
        {"episodes": len(counted)}
        | statistics.mean(counted.success).columns("success")
        | statistics.mean(counted.score).columns("score")
        | {outcome: int((episodes.outcome == outcome).sum()) for outcome in ("refused", "error", "invalid")}
        | {"privileged": bool(episodes.privileged.any())}
    )


def by_condition(episodes: pd.DataFrame) -> pd.DataFrame:
    baseline, rows = baseline_episodes(episodes), []
    for condition, its in group_by_condition(episodes):
        # Where the right answer is to refuse, a fall in success means nothing.
        comparable = condition != BASELINE and not (its.right_verdict == "refuse").any()
        pairs = pair_episodes(baseline, its if comparable else its[:0])
        drop, p = statistics.paired_difference(pairs.success, pairs.success_other)
        rows.append({"condition": condition} | _rates(its) | {"pairs": len(pairs)} | drop.columns("drop") | {"p": p})
    table = pd.DataFrame(rows)
    return table.assign(p_holm=statistics.holm_correction(table.p))


def by_task(episodes: pd.DataFrame) -> pd.DataFrame:
    groups = episodes.groupby(["task", "condition"], observed=True)
    return pd.DataFrame(
        {"task": task, "condition": condition, "instruction": its.instruction.iloc[0]} | _rates(its)
        for (task, condition), its in groups
    )


def failure_stages(episodes: pd.DataFrame) -> pd.DataFrame:
    """For each condition, how many unsuccessful episodes stopped at each milestone, lowest first."""
    failed = episodes[episodes.counts & ~episodes.success]
    stages = failed.stage.where(failed.outcome != "refused", "refused")
    order = failed.score.where(failed.outcome != "refused", -1).groupby(stages).median().sort_values().index
    counts = pd.crosstab(failed.condition.astype(str), stages)
    return counts.reindex(index=failed.condition.sort_values().astype(str).unique(), columns=order)


@cache
def stored_condition(name: str) -> Condition:
    """Read a record's condition. One that needs a plug-in which is not installed has no shifts that we know of."""
    try:
        return registry.parse_condition(name)
    except UsageError:
        return Condition()


def _lone_shift(name: str) -> ShiftSpec | None:
    """Return a condition's shift, if it has exactly one."""
    shifts = stored_condition(name).shifts
    return shifts[0] if len(shifts) == 1 else None


def severity_curves(episodes: pd.DataFrame) -> pd.DataFrame:
    """Success against severity, for each shift that was run at two or more. The baseline is severity 0."""
    counted, rows = episodes[episodes.counts], []
    families: dict[str, dict[float, pd.DataFrame]] = {}
    for condition, its in group_by_condition(counted):
        spec = _lone_shift(condition)
        if spec and spec.traits.has_severity_curve and spec.effective_severity is not None:
            families.setdefault(spec.axis, {})[spec.effective_severity] = its
    for shift, points in families.items():
        baseline = baseline_episodes(counted)
        baseline = baseline[baseline.task.isin(next(iter(points.values())).task)]
        if len(points) < 2:
            continue
        curve = pd.DataFrame(
            {"shift": shift, "severity": severity} | _rates(its)
            for severity, its in sorted((({0.0: baseline} if len(baseline) else {}) | points).items())
        )
        rows.append(curve.assign(halves_at=statistics.halving_point(curve.severity, curve.success, curve.episodes)))
    return pd.concat(rows) if rows else pd.DataFrame(columns=["shift"])


def control_warnings(episodes: pd.DataFrame) -> list[str]:
    warnings, baseline = [], baseline_episodes(episodes)
    for condition, its in group_by_condition(episodes):
        spec = _lone_shift(condition)
        control = spec.traits.control_for if spec else None
        if not control or not len(pairs := pair_episodes(baseline, its)):
            continue
        before, after = pairs.success.sum(), pairs.success_other.sum()
        same = (pairs.actions_digest.notna() & (pairs.actions_digest == pairs.actions_digest_other)).sum()
        if same > len(pairs) / 2:
            evidence = f"its actions are the baseline's in {same} of {len(pairs)} episodes"
        elif before and after >= before / 2:
            evidence = f"it succeeds in {after} of {len(pairs)} episodes, against {before} at baseline"
        else:
            continue
        warnings.append(f"The policy may ignore {control}: under {condition}, {evidence}.")
    return warnings
