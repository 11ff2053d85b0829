"""Takes what to mend from a run: its policy, its worst conditions, and the tasks that those harm most."""

from pathlib import Path
from typing import Any, NamedTuple

from vlashift.core.errors import UsageError
from vlashift.experiments.results.commands import DROP_WORTH_REFINING, drops_by_task
from vlashift.experiments.results.storage import StoredRun, holds_run
from vlashift.experiments.results.summary import episode_table
from vlashift.experiments.rollout.settings import Settings

MAX_CONDITIONS = 3
MAX_TASKS = 4
"""One budget of steps is shared among no more than these."""


class Targets(NamedTuple):
    """A run's settings, and the tasks and conditions to train on."""

    settings: Settings
    tasks: list[str]
    conditions: list[str]


def find_targets(source: Any, needs_conditions: bool) -> Targets | None:
    """Return what to mend if a run or its folder was given in place of a policy, and otherwise None.

    Raises:
        UsageError: If conditions are needed, and none lowers the run's success.
    """
    if isinstance(source, str | Path) and len(str(source)) < 256 and holds_run(Path(source).expanduser()):
        source = StoredRun.load(source)
    if not isinstance(source, StoredRun):
        return None
    drops = drops_by_task(episode_table(source))
    drops = drops[drops >= DROP_WORTH_REFINING]
    if not len(drops) and needs_conditions:
        raise UsageError(f"no condition of {source.folder} lowers success from that under none; name --shifts to mend")
    conditions = drops.groupby("condition", observed=True).sum().nlargest(MAX_CONDITIONS).index
    by_task = drops[drops.index.isin(conditions, "condition")].groupby("task", observed=True).sum()
    return Targets(source.settings, list(by_task.nlargest(MAX_TASKS).index) or source.settings.tasks, list(conditions))
