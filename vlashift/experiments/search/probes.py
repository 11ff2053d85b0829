"""Plays a search's probes, and keeps them as a run from which the search resumes."""

from collections import Counter
from collections.abc import Callable
from itertools import dropwhile

from vlashift.core.condition import Condition
from vlashift.experiments.evaluation.playing import Player
from vlashift.experiments.results.storage import StoredRun
from vlashift.experiments.rollout.pool import Play
from vlashift.experiments.rollout.records import counts, job_of
from vlashift.experiments.rollout.scheduling import JobQueue
from vlashift.experiments.rollout.settings import Job
from vlashift.experiments.search.strategy import MAX_FRESH_EPISODES

_TASK_STRIDE = 7919
"""A prime. Probes step through the tasks by this many, so that even a few of them come from every suite."""

TasksByShift = dict[str, set[str]]
"""The tasks that each shift applies to, by the shift's name and variant."""


def tasks_for(condition: Condition, tasks: list[str], tasks_by_shift: TasksByShift) -> list[str]:
    """Return those of some tasks to which all of a condition's shifts apply."""
    return [task for task in tasks if all(task in tasks_by_shift[shift.axis] for shift in condition)]


class Prober:
    """Plays each probe as a new episode, unless the run holds it from before an interruption.

    Args:
        run: The run of the probes, whose folder is locked and up to date.
        tasks_by_shift: The tasks that each shift applies to.
        play: Plays jobs.
        show_count: Is told how many probes have been played.
    """

    def __init__(
        self, run: StoredRun, tasks_by_shift: TasksByShift, play: Play, show_count: Callable[[int], None]
    ) -> None:
        self._run = run
        self._tasks_by_shift = tasks_by_shift
        self._player = Player(run, play, lambda _: show_count(len(run.records)))
        self._played = Counter[tuple[str, ...]]()
        self._episodes = Counter[str]()
        # Errors that stopped the search are played again. Playing an earlier one again would change all that follows.
        settled = dropwhile(lambda record: record["outcome"] == "error", reversed(run.records))
        self._records = {job_of(record): record for record in settled}

    def __call__(self, conditions: list[Condition]) -> list[bool | None]:
        """Play an episode under each condition, and say whether it succeeded, or None if it does not count."""
        jobs = list(map(self._next_job, conditions))
        stored = len(self._run.records)
        self._player.play_all(JobQueue(job for job in jobs if job and job not in self._records))
        self._records |= {job_of(record): record for record in self._run.records[stored:]}
        self._player.raise_if_broken()
        records = [job and self._records[job] for job in jobs]
        return [record["outcome"] == "success" if record and counts(record) else None for record in records]

    def _next_job(self, condition: Condition) -> Job | None:
        """Return a new episode of the axis's next task, or None if its shifts have no task in common."""
        tasks = tasks_for(condition, self._run.settings.tasks, self._tasks_by_shift)
        if not tasks:
            return None
        axis = tuple(shift.axis for shift in condition)
        task = tasks[self._played[axis] * _TASK_STRIDE % len(tasks)]
        self._played[axis] += 1
        lap, place = divmod(self._episodes[task], MAX_FRESH_EPISODES)
        self._episodes[task] += 1
        # Episode i has LIBERO's start state i modulo 50, and the first half of those are kept for confirmation.
        return Job(task, str(condition), (2 * lap + 1) * MAX_FRESH_EPISODES + place)
