"""Shares episodes among workers, and passes their queries to a shared policy."""

from collections import Counter, deque
from collections.abc import Generator, Iterable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack
from typing import Any

import numpy as np

from vlashift.core.policy import ACTION_SIZE
from vlashift.experiments.rollout.records import blank_record
from vlashift.experiments.rollout.runner import AnyJob, EpisodeResult, Query, Runner, episode_of
from vlashift.experiments.rollout.settings import Settings
from vlashift.experiments.rollout.sharing import SharedPolicy
from vlashift.experiments.rollout.workers import Worker, WorkerLost

ATTEMPTS = 3
"""An episode whose worker dies this many times is recorded as an error."""


def play_in_process(
    jobs: Iterable[AnyJob], runner: Runner, shared: SharedPolicy | None
) -> Generator[EpisodeResult, None, None]:
    """Play jobs one after another, and yield each result.

    Args:
        jobs: The episodes to play.
        runner: What plays them.
        shared: The policy that answers the runner's queries, if it has none of its own.
    """
    for job in jobs:
        reply = runner.call(job)
        while isinstance(reply, Query):
            assert shared
            (answer,) = shared.answer({runner: reply})
            reply = runner.call(answer)
        yield reply


def play_in_workers(
    jobs: Iterable[AnyJob], workers: Sequence[Worker], shared: SharedPolicy | None, settings: Settings
) -> Generator[EpisodeResult, None, None]:
    """Play jobs side by side, and yield each result as it ends. A job whose worker dies is played again.

    Args:
        jobs: The episodes to play.
        workers: What plays them.
        shared: The policy that answers the workers' queries, if they have none of their own.
        settings: The run's settings, for the record of an episode that no worker survives.
    """
    queue = JobQueue(jobs)
    crashes = Counter[AnyJob]()
    playing: dict[Worker, AnyJob] = {}
    calls: dict[Future, Worker] = {}

    with ExitStack() as stack:
        threads = stack.enter_context(ThreadPoolExecutor(len(workers)))

        def send(worker: Worker, message: Any) -> None:
            calls[threads.submit(worker.call, message)] = worker

        def start_next_job(worker: Worker) -> None:
            last_job = playing.pop(worker, None)
            if job := queue.take(last_job, playing.values()):
                playing[worker] = job
                send(worker, job)

        @stack.callback
        def close_busy_workers() -> None:
            """End the calls that the threads wait in, if the caller stops early."""
            for worker in playing:
                worker.close()

        for worker in workers:
            start_next_job(worker)

        while calls:
            wait(calls, return_when=FIRST_COMPLETED)
            queries = {}
            for call in wait(calls, timeout=shared.batch_wait if shared else 0).done:
                worker = calls.pop(call)
                try:
                    reply = call.result()
                except WorkerLost as loss:
                    job = playing[worker]
                    crashes[job] += 1
                    if crashes[job] < ATTEMPTS:
                        send(worker, job)
                        continue
                    record = blank_record(settings, episode_of(job)) | {"reason": str(loss)}
                    reply = EpisodeResult(record, np.empty((0, ACTION_SIZE)))
                if isinstance(reply, Query):
                    queries[worker] = reply
                else:
                    start_next_job(worker)
                    yield reply
            if shared and queries:
                for worker, answer in zip(queries, shared.answer(queries), strict=True):
                    send(worker, answer)


class JobQueue:
    """The jobs that are still to be played, by task."""

    def __init__(self, jobs: Iterable[AnyJob]) -> None:
        self._by_task: dict[str, deque[AnyJob]] = {}
        for job in jobs:
            self._by_task.setdefault(job.task, deque()).append(job)

    def take(self, last_job: AnyJob | None, running: Iterable[AnyJob]) -> AnyJob | None:
        """Remove and return a worker's next job, or None if none is left.

        Building a scene takes seconds, so a worker keeps to its task, and then takes one that no other has begun.

        Args:
            last_job: What this worker played last.
            running: What the other workers are playing.
        """
        tasks_left = [task for task, jobs in self._by_task.items() if jobs]
        if not tasks_left:
            return None
        if last_job and last_job.task in tasks_left:
            return self._by_task[last_job.task].popleft()
        begun = {job.task for job in running}
        task = next((task for task in tasks_left if task not in begun), tasks_left[0])
        return self._by_task[task].popleft()
