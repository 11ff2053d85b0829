"""Plays the episodes that a run lacks, and tells a policy that fails on some of them from one that is broken."""

import logging
from collections.abc import Callable
from contextlib import closing

from vlashift.core.errors import VlashiftError
from vlashift.experiments.evaluation.resuming import ask_first_answer
from vlashift.experiments.progress import progress_bar
from vlashift.experiments.results import storage
from vlashift.experiments.results.storage import StoredRun
from vlashift.experiments.rollout.pool import Play
from vlashift.experiments.rollout.records import Record, counts, job_of
from vlashift.experiments.rollout.runner import EpisodeResult
from vlashift.experiments.rollout.scheduling import JobQueue
from vlashift.experiments.rollout.settings import Job

ERRORS_IN_A_ROW = 3
"""After this many errors in a row, the run finds out whether the policy works anywhere."""
PROBES = 4
"""If no episode has finished, this many more are tried, from all over the run."""

log = logging.getLogger(__name__)


def play_remaining(run: StoredRun, jobs: list[Job], play: Play) -> None:
    """Play and store the jobs that a run lacks, and then those that ended in an error. Its records end up in order.

    Args:
        run: A run whose folder is locked and up to date.
        jobs: All of the run's episodes.
        play: Plays jobs.

    Raises:
        VlashiftError: If the policy fails wherever it is tried.
    """
    is_error = {job_of(record): record["outcome"] == "error" for record in run.records}
    remaining = sorted((job for job in jobs if is_error.get(job, True)), key=is_error.__contains__)
    with progress_bar("episodes", len(jobs), len(jobs) - len(remaining)) as show_count:
        player = Player(run, play, lambda stored: show_count(len(jobs) - len(remaining) + stored))
        player.play_all(JobQueue(remaining))
    order = {job: index for index, job in enumerate(jobs)}
    latest = {job_of(record): record for record in run.records}
    run.records = [latest[job] for job in sorted(latest, key=lambda job: order.get(job, len(order)))]
    storage.rewrite(run)
    player.raise_if_broken()


class Player:
    """Plays a queue of jobs into a run, and looks into each streak of errors.

    Args:
        run: The run.
        play: Plays jobs.
        show_count: Is told how many episodes have been stored.

    Attributes:
        streak: The errors since an episode last finished.
        gave_up: Whether jobs were left, because the policy fails everywhere.
    """

    def __init__(self, run: StoredRun, play: Play, show_count: Callable[[int], None]) -> None:
        self._run = run
        self._play = play
        self._show_count = show_count
        self._stored = 0
        self._reasons: set[str] = set()
        self.streak: list[Record] = []
        self.gave_up = False

    def play_all(self, queue: JobQueue) -> None:
        """Play until the queue is empty, or the policy is found to be broken."""
        patience = ERRORS_IN_A_ROW
        # A search plays many short queues, and a streak may span them.
        if queue and len(self.streak) >= patience:
            self.gave_up = not self._works_elsewhere(queue)
        while queue and not self.gave_up:
            queue.is_paused = False
            with closing(self._play(queue)) as results:
                for result in results:
                    self._store(result)
                    patience = patience if self.streak else ERRORS_IN_A_ROW
                    queue.is_paused |= len(self.streak) >= patience
            if queue and self.streak:
                self.gave_up = not self._works_elsewhere(queue)
                # A whole task or condition may be failing, and need not be looked into at every third episode.
                patience *= 2

    def raise_if_broken(self) -> None:
        """Raise `VlashiftError` if jobs were left because of errors, or the run has nothing but errors."""
        errors = self.streak
        if errors and (self.gave_up or not any(map(counts, self._run.records))):
            what = f"stopped after {len(errors)} errors in a row" if self.gave_up else "every episode ended in an error"
            raise VlashiftError(f"{what} (run again to resume): {_describe_error(self._run, errors[0])}")

    def _works_elsewhere(self, queue: JobQueue) -> bool:
        """Say whether the policy still answers in a finished episode, or, with none, finishes one of a few others."""
        conditions = self._run.settings.conditions
        records = (record for record in reversed(self._run.records) if record["condition"] in conditions)
        if finished := next(filter(counts, records), None):
            return ask_first_answer(job_of(finished), self._play).record["outcome"] != "error"
        with closing(self._play(queue.take_spread(PROBES))) as results:
            probes = list(results)
        works = any(counts(result.record) for result in probes)
        if works or not queue:
            for result in probes:
                self._store(result)
        return works or not queue

    def _store(self, result: EpisodeResult) -> None:
        """Store an episode, and tell the user of each new kind of error as it comes."""
        record = result.record
        storage.append(self._run, record, result.actions)
        self._stored += 1
        self._show_count(self._stored)
        if counts(record):
            self.streak = []
        elif record["outcome"] == "error":
            self.streak.append(record)
            if record["reason"] not in self._reasons:
                self._reasons.add(record["reason"])
                log.warning("warning: %s", _describe_error(self._run, record))


def _describe_error(run: StoredRun, record: Record) -> str:
    """Name the policy, the episode and the reason of an error."""
    return f"policy {run.settings.policy}, in {job_of(record).describe()}: {record['reason']}"
