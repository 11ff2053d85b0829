"""Where episodes are played: in this process, in others, or on a Ray cluster."""

from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from typing import Any

from vlashift.experiments.episodes import Finished, Order, Runner
from vlashift.experiments.scheduling import in_process, in_workers
from vlashift.experiments.settings import Settings
from vlashift.experiments.workers import LocalWorker, Worker

MAX_WORKERS = 1024

Play = Callable[[Sequence[Order]], Generator[Finished, None, None]]


@contextmanager
def pool(
    settings: Settings, assets: str | None, policy: Any, loaded: Any, workers: int | None, ray: str | None
) -> Iterator[Play]:
    """`policy` is as the user gave it. Workers keep their scenes from one call of the result to the next."""
    batcher = loaded if hasattr(loaded, "act_batch") and not hasattr(loaded, "bind") else None
    if batcher:
        batcher.reset(settings.seed)
    if workers in (1, None) and not ray:
        with closing(Runner(settings, assets, None if batcher else loaded)) as runner:
            yield partial(in_process, runner=runner, batcher=batcher)
        return

    # Workers load their own copies.
    del loaded
    arguments = settings, assets, None if batcher else policy
    with ExitStack() as stack:
        started: Sequence[Worker]
        if ray:
            from vlashift.experiments.cluster import workers_on

            started = stack.enter_context(workers_on(ray, workers, *arguments))
        else:
            started = [LocalWorker(*arguments) for _ in range(workers or 1)]
        for worker in started:
            stack.callback(worker.close)
        yield partial(in_workers, workers=started, batcher=batcher, settings=settings)
