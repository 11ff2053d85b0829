"""Shares episodes among workers, and passes their queries to a shared policy."""

from collections import Counter, deque
from collections.abc import Callable, Generator, Iterable, Sequence
from concurrent.futures import ALL_COMPLETED, FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack
from typing import Any

import numpy as np

from vlashift.core.policy import ACTION_SIZE
from vlashift.experiments.rollout.records import blank_record
from vlashift.experiments.rollout.runner import AnyJob, EpisodeResult, Query, Runner, episode_of
from vlashift.experiments.rollout.settings import Settings
from vlashift.experiments.rollout.sharing import SharedPolicy
from vlashift.experiments.rollout.workers import Worker, WorkerLost, WorkerTimedOut

ATTEMPTS = 3
"""An episode whose worker dies this many times is recorded as an error."""

Announce = Callable[[AnyJob | None], None]
"""Is told of the job that this process itself is working on, or of None."""


class JobQueue:
    """The jobs that are still to be played, by task.

    Args:
        jobs: The jobs, in the order in which each task's are played.

    Attributes:
        is_paused: While this is set no job is handed out, so a play ends once those that have begun do.
    """

    def __init__(self, jobs: Iterable[AnyJob]) -> None:
        self.is_paused = False
        self._by_task: dict[str, deque[AnyJob]] = {}
        for job in jobs:
            self._by_task.setdefault(job.task, deque()).append(job)

    def __len__(self) -> int:
        return sum(map(len, self._by_task.values()))

    def take_spread(self, count: int) -> list[AnyJob]:
        """Remove and return up to `count` jobs that lie evenly through the rest, the last one among them."""
        jobs = [job for jobs in self._by_task.values() for job in jobs]
        places = {len(jobs) * part // count - 1 for part in range(1, count + 1)} - {-1}
        chosen = [jobs[place] for place in sorted(places)]
        for job in chosen:
            self._by_task[job.task].remove(job)
        return chosen

    def take(self, last_job: AnyJob | None, running: Iterable[AnyJob]) -> AnyJob | None:
        """Remove and return a worker's next job, or None if none is left.

        Building a scene takes seconds, so a worker keeps to its task, and then takes one that no other has begun.

        Args:
            last_job: What this worker played last.
            running: What the other workers are playing.
        """
        tasks_left = [task for task, jobs in self._by_task.items() if jobs]
        if self.is_paused or not tasks_left:
            return None
        if last_job and last_job.task in tasks_left:
            return self._by_task[last_job.task].popleft()
        begun = {job.task for job in running}
        task = next((task for task in tasks_left if task not in begun), tasks_left[0])
        return self._by_task[task].popleft()


def play_in_process(
    jobs: Iterable[AnyJob] | JobQueue, runner: Runner, shared: SharedPolicy | None, announce: Announce
) -> Generator[EpisodeResult, None, None]:
    """Play jobs one after another, and yield each result.

    Args:
        jobs: The episodes to play.
        runner: What plays them.
        shared: The policy that answers the runner's queries, if it has none of its own.
        announce: Is told of each job as it starts and ends.
    """
    queue = jobs if isinstance(jobs, JobQueue) else JobQueue(jobs)
    job = None
    while job := queue.take(job, ()):
        announce(job)
        reply = runner.call(job)
        while isinstance(reply, Query):
            assert shared
            (answer,) = shared.answer({runner: reply})
            reply = runner.call(answer)
        announce(None)
        yield reply


def play_in_workers(
    jobs: Iterable[AnyJob] | JobQueue,
    workers: Sequence[Worker],
    shared: SharedPolicy | None,
    settings: Settings,
    announce: Announce,
    in_step: bool,
) -> Generator[EpisodeResult, None, None]:
    """Play jobs side by side, and yield each result as it ends. A job whose worker dies is played again.

    Args:
        jobs: The episodes to play.
        workers: What plays them.
        shared: The policy that answers the workers' queries, if they have none of their own.
        settings: The run's settings, for the record of an episode that no worker survives.
        announce: Is told of a job whenever the shared policy answers it.
        in_step: Whether the shared policy answers only once every worker waits for it, which also fills its batches.
    """
    queue = jobs if isinstance(jobs, JobQueue) else JobQueue(jobs)
    crashes = Counter[AnyJob]()
    playing: dict[Worker, AnyJob] = {}
    calls: dict[Future, Worker] = {}

    with ExitStack() as stack:
        threads = stack.enter_context(ThreadPoolExecutor(len(workers)))

        def send(worker: Worker, message: Any) -> None:
            """Start a call to a worker, in a thread that waits for its reply."""
            calls[threads.submit(worker.call, message)] = worker

        def start_next_job(worker: Worker) -> None:
            """Give a worker another job, if one is left."""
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

        queries: dict[Worker, Query] = {}
        while calls:
            wait(calls, return_when=ALL_COMPLETED if in_step else FIRST_COMPLETED)
            done = wait(calls, timeout=shared.batch_wait if shared else 0).done
            for call in [call for call in calls if call in done]:
                worker = calls.pop(call)
                try:
                    reply = call.result()
                except WorkerLost as loss:
                    job = playing[worker]
                    crashes[job] += 1
                    if crashes[job] < ATTEMPTS and not isinstance(loss, WorkerTimedOut):
                        send(worker, job)
                        continue
                    record = blank_record(settings, episode_of(job)) | {"reason": str(loss)}
                    reply = EpisodeResult(record, np.empty((0, ACTION_SIZE)))
                if isinstance(reply, Query):
                    queries[worker] = reply
                else:
                    start_next_job(worker)
                    yield reply
            if shared and queries and not (in_step and calls):
                announce(playing[next(iter(queries))])
                answers = shared.answer(queries)
                announce(None)
                for worker, answer in zip(queries, answers, strict=True):
                    send(worker, answer)
                queries = {}
