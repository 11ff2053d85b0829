"""The runs of a report, each with the label that it goes by and its own tables."""

from collections import Counter
from collections.abc import Sequence
from itertools import combinations

import pandas as pd

from vlashift.core.errors import UsageError
from vlashift.experiments.results import summary
from vlashift.experiments.results.comparison import find_mismatches, find_moved_tasks
from vlashift.experiments.results.premise_scores import premise_scores
from vlashift.experiments.results.storage import StoredRun
from vlashift.experiments.rollout.settings import condition_key, first_spellings

PRIVILEGED_MARK = " (privileged)"


class Entry:
    """One run of a report.

    Args:
        run: The run.
        label: What its policy is called in the tables.

    Attributes:
        episodes: Its `episode_table`.
        tables: Its summaries, under the names "conditions", "tasks", "premises", "curves" and "failures".
    """

    def __init__(self, run: StoredRun, label: str) -> None:
        self.run = run
        self.episodes = summary.episode_table(run)
        self.label = label + PRIVILEGED_MARK if self.episodes.privileged.any() else label
        failures = summary.failure_stages(self.episodes).rename_axis(index="condition", columns="stage")
        self.tables = {
            "conditions": summary.condition_table(self.episodes),
            "tasks": summary.task_table(self.episodes),
            "premises": premise_scores(self.episodes),
            "curves": summary.severity_curves(self.episodes),
            "failures": failures.reset_index().melt("condition", var_name="stage", value_name="episodes"),
        }

    def drops(self) -> pd.DataFrame:
        """Return the rows of the conditions that pair with the baseline, from the largest drop down."""
        conditions = self.tables["conditions"]
        return conditions[conditions.pairs > 0].sort_values("drop", ascending=False, kind="stable")


def make_entries(runs: Sequence[StoredRun], names: Sequence[str] = ()) -> list[Entry]:
    """Label some runs. Runs on different tasks may share a label, and are then one row of a table.

    Args:
        runs: The runs.
        names: A label for each. The default is its policy's name, or its folder if that name does not tell it apart.

    Raises:
        UsageError: If a run comes twice, or the names do not tell the runs apart.
    """
    folder, uses = Counter(run.folder.resolve() for run in runs).most_common(1)[0]
    if uses > 1:
        raise UsageError(f"the run in {folder} is named twice")
    if names and len(names) != len(runs):
        raise UsageError(f"--names needs a name for each of the {len(runs)} runs, and has {len(names)}")
    labelled = list(zip(runs, names or [run.settings.policy for run in runs], strict=True))
    ambiguous = {
        label
        for (first, label), (second, other_label) in combinations(labelled, 2)
        if label == other_label and not set(first.settings.tasks).isdisjoint(second.settings.tasks)
    }
    if names and ambiguous:
        raise UsageError(f"two runs that share a task cannot both be called {min(ambiguous)}; give other --names")
    return [Entry(run, str(run.folder) if label in ambiguous else label) for run, label in labelled]


def join_episodes(entries: Sequence[Entry]) -> pd.DataFrame:
    """Return all runs' episodes as `overview` takes them, with tasks and conditions named as they first were."""
    spellings = _first_spellings(entries)
    tables = []
    for entry in entries:
        episodes = entry.episodes
        tables.append(
            episodes.assign(
                policy=entry.label,
                run_seed=entry.run.settings.seed,
                task=episodes.task.astype(str).replace(find_moved_tasks(entries[0].run, entry.run)),
                condition=episodes.condition.astype(str).map(spellings),
            )
        )
    joined = pd.concat(tables, ignore_index=True)
    return joined.assign(policy=pd.Categorical(joined.policy, joined.policy.unique()))


def join_tables(entries: Sequence[Entry], name: str) -> pd.DataFrame:
    """Return one of the tables of every run, one below the other, with the label in a first column `policy`."""
    tables = [entry.tables[name].assign(policy=entry.label) for entry in entries if len(entry.tables[name])]
    if not tables:
        return pd.DataFrame()
    joined = pd.concat(tables).set_index("policy").reset_index()
    if "condition" in joined:
        joined["condition"] = joined.condition.astype(str).replace(_first_spellings(entries))
    return joined


def _first_spellings(entries: Sequence[Entry]) -> dict[str, str]:
    """Return the spelling that each of the runs' conditions has in the first run that played it."""
    names = [name for entry in entries for name in entry.episodes.condition.unique()]
    spellings = first_spellings(names)
    return {name: spellings[condition_key(name)] for name in names}


def comparison_warnings(entries: Sequence[Entry], episodes: pd.DataFrame) -> list[str]:
    """Return a sentence on each thing that makes a policy's figures unlike the first one's.

    Args:
        entries: The runs.
        episodes: What `join_episodes` gave.
    """
    first, *others = entries
    warnings = []
    for entry in others:
        if mismatches := find_mismatches(first.run, entry.run):
            warnings.append(f"The runs in {first.run.folder} and {entry.run.folder} differ in {'; '.join(mismatches)}.")
    if episodes.run_seed.nunique() > 1:
        warnings.append("Episodes with different seeds do not pair, and enter no test.")
    played = episodes.drop_duplicates(["policy", "task", "condition"])
    if played.groupby(["task", "condition"]).size().min() < episodes.policy.nunique():
        warnings.append(
            "The policies did not all play the same tasks and conditions, so their rates may not compare. The paired "
            "tests use only the episodes that they share."
        )
    return warnings
