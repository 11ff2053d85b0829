"""The result of an evaluation, as users meet it."""

import pandas as pd

from vlashift.experiments.results.storage import StoredRun
from vlashift.experiments.results.summary import condition_table, episode_table
from vlashift.experiments.results.terminal import run_as_text


class Run(StoredRun):
    """The episodes of one policy on some tasks and conditions. `print(run)` shows its table.

    `evaluate` returns one, and `Run.load` reads one from its folder.

    Attributes:
        folder: Where the run is stored.
        settings: All that decided its results, such as `settings.tasks`, `settings.shifts` and `settings.seed`.
        versions: The versions of the packages that ran it.
        suites: The version of each suite that its tasks came from.
        skipped: Why each pair of task and condition that was left out does not apply.
        records: A dict for each episode, with its `task`, `condition`, `episode`, `outcome`, `score` and more.
        policy_digests: The SHA-256 of each file of the policy's code.
        task_digests: The SHA-256 of each of the user's task files and objects.
        notes: What could not be checked when the run was resumed.

    Example:
        >>> import vlashift
        >>> run = vlashift.evaluate("idle", "robosuite/Lift", episodes=1, max_steps=3, renderer="fast")
        >>> [record["outcome"] for record in vlashift.Run.load(run.folder).records]
        ['failure']
    """

    def __repr__(self) -> str:
        return f"Run({str(self.folder)!r}, {len(self.records)} episodes)"

    def __str__(self) -> str:
        return run_as_text(self)

    def summary(self) -> pd.DataFrame:
        """Summarise the run by condition.

        Returns:
            A row for each condition, with its success rate, its milestone score, its paired drop from the baseline,
            their 95% intervals, and the p-value of the drop.
        """
        return condition_table(episode_table(self))
