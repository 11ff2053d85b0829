"""Several policies side by side: by suite, as LIBERO's table is laid out, and by kind of shift, as LIBERO-plus's is.

A parameter named `episodes` takes `episode_table`s joined together, with their policy's label in a column `policy`, and
their run's seed in `run_seed`. The first policy is the one that the others are compared with.
"""

from typing import Any

import pandas as pd

from vlashift.core.condition import BASELINE, Condition
from vlashift.envs import catalog
from vlashift.experiments.results import statistics
from vlashift.experiments.results.summary import PAIRING_KEYS, solvable_episodes, stored_condition
from vlashift.experiments.rollout.settings import condition_key

ORIGINAL = "Original"
COMBINED = "Combined"
_SUITE_TITLES = {
    "libero_spatial": "Spatial",
    "libero_object": "Object",
    "libero_goal": "Goal",
    "libero_10": "Long",
    "libero_90": "90",
    "": "Own tasks",
}
_AXIS_ORDER = (ORIGINAL, "Camera", "Robot", "Language", "Light", "Background", "Noise", "Layout")


def base_condition(episodes: pd.DataFrame) -> str:
    """Return the condition that stands for no shift: `none`, or else the simplest that the most policies played."""
    solvable = solvable_episodes(episodes)
    policies = solvable.groupby("condition", observed=True, sort=False).policy.nunique()
    return min(
        policies.index,
        key=lambda name: (name != BASELINE, -policies[name], len(stored_condition(name).shifts)),
        default=BASELINE,
    )


def suite_table(episodes: pd.DataFrame) -> pd.DataFrame:
    """Tabulate success under the base condition for each policy and suite, as `_tabulate` describes."""
    unshifted = episodes[episodes.counts & (episodes.condition == base_condition(episodes))]
    families = {task: catalog.family_of(task) for task in unshifted.task.unique()}
    order = [family for family in dict.fromkeys([*_SUITE_TITLES, *families.values()]) if family in families.values()]
    by_family = unshifted.task.map(families)
    groups = {_SUITE_TITLES.get(family, family): unshifted[by_family == family] for family in order}
    return _tabulate(groups | {"All": unshifted} if len(groups) > 1 else groups)


def axis_table(episodes: pd.DataFrame) -> pd.DataFrame:
    """Tabulate success for each policy and kind of shift, with all its conditions pooled, as `_tabulate` describes.

    Controls and false premises are left out, because success means something else under them.
    """
    base = base_condition(episodes)
    titles = {name: _axis_title(name, base) for name in episodes.condition.unique()}
    is_kept = {name: not stored_condition(name).has_false_premise for name in titles}
    solvable = solvable_episodes(episodes[episodes.condition.map(is_kept).astype(bool)])
    by_title = solvable.condition.map(titles)
    present = sorted(by_title.unique(), key=lambda title: title == COMBINED)
    if present in ([], [ORIGINAL]):
        return pd.DataFrame()
    groups = {title: solvable[by_title == title] for title in (*_AXIS_ORDER, *present) if title in present}
    shifted = solvable[by_title != ORIGINAL]
    return _tabulate(groups | {"All shifts": shifted} if len(groups.keys() - {ORIGINAL}) > 1 else groups)


def _axis_title(name: str, base: str) -> str:
    """Return the kind of shift that a condition adds to the base condition."""
    if condition_key(name) == condition_key(base):
        return ORIGINAL
    shared = {shift.canonical for shift in stored_condition(base)}
    added = Condition(tuple(shift for shift in stored_condition(name) if shift.canonical not in shared))
    titles = {shift.traits.category or shift.name.partition(":")[0].capitalize() for shift in added}
    # A condition whose plug-in is not installed has only its name.
    return COMBINED if len(titles) > 1 else next(iter(titles), name)


def _tabulate(groups: dict[str, pd.DataFrame]) -> pd.DataFrame:
    """Return a row for each `policy` and `group` of episodes that it played.

    A row has the number of `episodes` and their `success`. After the first policy, it also has the number of `pairs`
    with that one, the `gain` over it on those, and the gain's p-value before (`p`) and after (`p_holm`) Holm's
    correction across the table.
    """
    rows = []
    for title, group in groups.items():
        first = group[group.policy == group.policy.cat.categories[0]]
        for policy, own in group.groupby("policy", observed=True):
            reference = first.head(0) if policy == group.policy.cat.categories[0] else first
            rows.append({"policy": policy, "group": title} | _summarise(own, reference))
    if not rows:
        return pd.DataFrame()
    table = pd.DataFrame(rows)
    return table.assign(p_holm=statistics.holm_correction(table.p))


def _summarise(own: pd.DataFrame, reference: pd.DataFrame) -> dict[str, Any]:
    """Return a policy's success, and its paired gain over another's."""
    # Conditions share an episode's start, and so are not independent. Each start counts once in an interval.
    starts = own.groupby(PAIRING_KEYS, observed=True).success.mean()
    pairs = own.merge(reference, on=[*PAIRING_KEYS, "condition", "run_seed"], suffixes=("", "_other"))
    paired_starts = pairs.groupby(PAIRING_KEYS, observed=True)[["success", "success_other"]].mean()
    gain, p_value = statistics.paired_difference(paired_starts.success, paired_starts.success_other)
    return {
        "episodes": len(own),
        **statistics.mean(starts).columns("success"),
        "pairs": len(pairs),
        **gain.columns("gain"),
        "p": p_value,
        "privileged": bool(own.privileged.any()),
    }
