"""Where episodes are played: in this process, in others, or on a Ray cluster."""

from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from typing import Any

from vlashift.agents.portable.objects import needs_gpu
from vlashift.experiments.rollout.runner import AnyJob, EpisodeResult, Runner
from vlashift.experiments.rollout.scheduling import in_process, in_workers
from vlashift.experiments.rollout.settings import Settings
from vlashift.experiments.rollout.sharing import BatchedPolicy, SharedPolicy, TurnTakingPolicy
from vlashift.experiments.rollout.workers import LocalWorker, Worker

MAX_WORKERS = 1024

Play = Callable[[Sequence[AnyJob]], Generator[EpisodeResult, None, None]]


@contextmanager
def open_pool(
    settings: Settings, assets: str | None, policy: Any, loaded: Any, workers: int | None, ray: str | None
) -> Iterator[Play]:
    """`policy` is as the user gave it. Workers keep their scenes from one call of the result to the next."""
    shared: SharedPolicy | None = None
    if hasattr(loaded, "act_batch") and not hasattr(loaded, "bind"):
        shared = BatchedPolicy(loaded, settings.seed)
    if workers in (1, None) and not ray:
        with closing(Runner(settings, assets, None if shared else loaded)) as runner:
            yield partial(in_process, runner=runner, shared=shared)
        return

    if not shared and getattr(loaded, "shares_model", False) and not hasattr(loaded, "bind"):
        shared = TurnTakingPolicy(loaded)
    on_gpus = bool(ray) and not shared and needs_gpu(loaded)
    # Unless it is shared, workers load their own copies.
    del loaded
    arguments = settings, assets, None if shared else policy
    with ExitStack() as stack:
        started: Sequence[Worker]
        if ray:
            from vlashift.experiments.rollout.cluster import workers_on

            started = stack.enter_context(workers_on(ray, workers, on_gpus, *arguments))
        else:
            started = [LocalWorker(*arguments) for _ in range(workers or 1)]
        for worker in started:
            stack.callback(worker.close)
        yield partial(in_workers, workers=started, shared=shared, settings=settings)
