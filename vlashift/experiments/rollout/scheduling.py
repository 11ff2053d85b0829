"""Shares episodes among workers, and passes their questions to a shared policy."""

from collections import Counter, deque
from collections.abc import Generator, Iterable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack
from typing import Any

import numpy as np

from vlashift.core.policy import ACTION_SIZE
from vlashift.experiments.rollout.runner import AnyJob, EpisodeResult, Query, Runner, blank_record
from vlashift.experiments.rollout.settings import Settings
from vlashift.experiments.rollout.sharing import SharedPolicy
from vlashift.experiments.rollout.workers import Worker, WorkerLost

ATTEMPTS = 3
"""An episode whose worker dies this many times is recorded as an error."""


def in_process(
    jobs: Iterable[AnyJob], runner: Runner, shared: SharedPolicy | None
) -> Generator[EpisodeResult, None, None]:
    for job in jobs:
        reply = runner.call(job)
        while isinstance(reply, Query):
            assert shared
            reply = runner.call(*shared.answer({runner: reply}))
        yield reply


def in_workers(
    jobs: Iterable[AnyJob], workers: Sequence[Worker], shared: SharedPolicy | None, settings: Settings
) -> Generator[EpisodeResult, None, None]:
    backlog, losses = Backlog(jobs), Counter[AnyJob]()
    playing: dict[Worker, AnyJob] = {}
    calls: dict[Future, Worker] = {}

    with ExitStack() as stack:
        threads = stack.enter_context(ThreadPoolExecutor(len(workers)))

        def send(worker: Worker, message: Any) -> None:
            calls[threads.submit(worker.call, message)] = worker

        def start_next(worker: Worker) -> None:
            if job := backlog.take(playing.pop(worker, None), playing.values()):
                playing[worker] = job
                send(worker, job)

        @stack.callback
        def close_busy_workers() -> None:
            """If this is left early, that ends the calls that the threads wait in."""
            for worker in playing:
                worker.close()

        for worker in workers:
            start_next(worker)

        while calls:
            wait(calls, return_when=FIRST_COMPLETED)
            questions = {}
            for call in wait(calls, timeout=shared.patience if shared else 0).done:
                worker = calls.pop(call)
                try:
                    reply = call.result()
                except WorkerLost as loss:
                    losses[job := playing[worker]] += 1
                    if losses[job] < ATTEMPTS:
                        send(worker, job)
                        continue
                    reply = EpisodeResult(
                        blank_record(settings, job) | {"reason": str(loss)}, np.empty((0, ACTION_SIZE))
                    )
                if isinstance(reply, Query):
                    questions[worker] = reply
                else:
                    start_next(worker)
                    yield reply
            if shared and questions:
                for worker, answer in zip(questions, shared.answer(questions), strict=True):
                    send(worker, answer)


class Backlog:
    """Building a scene takes seconds, so a worker keeps to its task, then takes one that no other has begun."""

    def __init__(self, jobs: Iterable[AnyJob]) -> None:
        self._by_task: dict[str, deque[AnyJob]] = {}
        for job in jobs:
            self._by_task.setdefault(job.task, deque()).append(job)

    def take(self, last: AnyJob | None, others: Iterable[AnyJob]) -> AnyJob | None:
        left, begun = [task for task, jobs in self._by_task.items() if jobs], {job.task for job in others}
        task = min(left, key=lambda task: (not last or task != last.task, task in begun), default=None)
        return self._by_task[task].popleft() if task else None
