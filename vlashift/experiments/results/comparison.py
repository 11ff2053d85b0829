"""The comparison of two policies on the same episodes."""

from pathlib import Path
from typing import Any

import pandas as pd

from vlashift.agents.portable.sources import find_changes
from vlashift.core.errors import UsageError
from vlashift.envs.catalog import seed_name
from vlashift.experiments.results import statistics
from vlashift.experiments.results.storage import StoredRun
from vlashift.experiments.results.summary import episode_table, group_by_condition, pair_episodes, stored_condition
from vlashift.experiments.rollout.settings import condition_key

_POLICY_SETTINGS = ("policy", "privileged", "preset", "cameras", "image_size", "files", "actions_per_query", "python")
"""These settings belong to the policy, so they are expected to differ."""
_SELECTION_SETTINGS = ("tasks", "shifts", "episodes")
"""These settings may differ, because only the episodes that both runs hold are compared."""


def compare(a: StoredRun, b: StoredRun, anyway: bool = False) -> pd.DataFrame:
    """Compare the success of two runs on the episodes that they share.

    Args:
        a: The run to compare against.
        b: The other run.
        anyway: Allow other renderers, versions or step limits. Another seed is never allowed.

    Returns:
        A row for each shared condition, spelled as in `a`. It holds the number of `pairs`, the success rates `a` and
        `b` and the `gain` from a to b with their intervals, and the gain's p-value before (`p`) and after (`p_holm`)
        Holm's correction.

    Raises:
        UsageError: If the runs' settings do not match, or they share no episode.
    """
    _check_comparable(a, b, anyway)
    b_episodes = episode_table(b)
    moved = find_moved_tasks(a, b)
    b_episodes["task"] = [moved.get(task, task) for task in b_episodes.task]
    b_by_condition = {condition_key(name): group for name, group in group_by_condition(b_episodes)}
    rows = []
    for condition, a_episodes in group_by_condition(episode_table(a)):
        if condition_key(condition) not in b_by_condition:
            continue
        pairs = pair_episodes(a_episodes, b_by_condition[condition_key(condition)])
        if len(pairs):
            rows.append({"condition": condition} | _compare_pairs(pairs))
    if not rows:
        raise UsageError(f"{a.folder} and {b.folder} share no episode")
    table = pd.DataFrame(rows)
    return table.assign(p_holm=statistics.holm_correction(table.p))


def find_mismatches(a: StoredRun, b: StoredRun) -> list[str]:
    """List the differences between two runs, other than their policies, that may have changed their episodes.

    Args:
        a: One run.
        b: The other run.
    """
    mismatches = a.differences(b, ignoring=(*_POLICY_SETTINGS, *_SELECTION_SETTINGS))
    changed = find_changes(_episode_files(a), _episode_files(b))
    return mismatches + [f"the content of {path}" for path in changed]


def find_moved_tasks(a: StoredRun, b: StoredRun) -> dict[str, str]:
    """Return `a`'s id for each task file of `b` that has the same name and content, in another folder."""
    only_in_a = {
        (seed_name(task), digest): task for task, digest in a.task_digests.items() if task not in b.task_digests
    }
    only_in_b = {
        (seed_name(task), digest): task for task, digest in b.task_digests.items() if task not in a.task_digests
    }
    return {only_in_b[key]: only_in_a[key] for key in only_in_a.keys() & only_in_b.keys()}


def _episode_files(run: StoredRun) -> dict[str, str]:
    """Return the digests of the files that a run's tasks and shifts read, by their absolute paths."""
    paths = {path for name in run.settings.shifts for path in stored_condition(name).files}
    files = run.settings.files
    return {str(Path(path).resolve()): files[path] for path in sorted(paths) if path in files} | run.task_digests


def _check_comparable(a: StoredRun, b: StoredRun, anyway: bool) -> None:
    """Raise `UsageError` if two runs have other seeds, or, unless `anyway`, differ in what changes their episodes."""
    if a.settings.seed != b.settings.seed:
        raise UsageError(
            f"the runs' seeds are {a.settings.seed} and {b.settings.seed}, so nothing pairs; use one --seed"
        )
    mismatches = find_mismatches(a, b)
    if mismatches and not anyway:
        raise UsageError(f"the runs differ in {'; '.join(mismatches)}; pass --anyway to pair them all the same")


def _compare_pairs(pairs: pd.DataFrame) -> dict[str, Any]:
    """Return both success rates of paired episodes, the gain of the second, their intervals and the p-value."""
    gain, p_value = statistics.paired_difference(pairs.success_other, pairs.success)
    return {
        "pairs": len(pairs),
        **statistics.mean(pairs.success).columns("a"),
        **statistics.mean(pairs.success_other).columns("b"),
        **gain.columns("gain"),
        "p": p_value,
    }
