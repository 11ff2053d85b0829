"""Chooses where episodes are played: in this process or its threads, in others, or on a Ray cluster."""

import threading
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from typing import Any

from loky import cpu_count

from vlashift.agents.interpreter import InterpreterPolicy
from vlashift.agents.loaded import LoadedPolicy
from vlashift.agents.names import IsolatedName
from vlashift.agents.processes import CrashNotice
from vlashift.core.errors import check_integer
from vlashift.envs.catalog import benchmark_of
from vlashift.experiments.rollout.cluster import open_ray_workers
from vlashift.experiments.rollout.runner import AnyJob, EpisodeResult, Runner, episode_of
from vlashift.experiments.rollout.scheduling import JobQueue, play_in_process, play_in_workers
from vlashift.experiments.rollout.settings import Settings
from vlashift.experiments.rollout.sharing import BatchedPolicy, SharedPolicy, SharedRefinedPolicy, TurnTakingPolicy
from vlashift.experiments.rollout.workers import LocalWorker, ThreadWorker, Worker, WorkerSetup, pickle_policy

MAX_WORKERS = 1024
MAX_THREADED_CORES = 8
"""Threads could not keep more cores busy, because a part of each step holds the interpreter's lock."""

Play = Callable[[Sequence[AnyJob] | JobQueue], Generator[EpisodeResult, None, None]]
"""Plays jobs, and yields each one's result as it ends."""


def check_workers(workers: int | None) -> int | None:
    """Return a user's number of workers once it is checked. None stays None."""
    return None if workers is None else check_integer("workers", workers, 1, MAX_WORKERS)


@contextmanager
def open_pool(
    settings: Settings, assets: str | None, policy: Any, loaded: LoadedPolicy, workers: int | None, ray: str | None
) -> Iterator[Play]:
    """Provide a function that plays jobs. Workers keep their scenes from one call of it to the next.

    Args:
        settings: The run's settings.
        assets: A folder that holds LIBERO's assets.
        policy: The policy as the user gave it, from which workers load their own copies.
        loaded: The same policy, loaded in this process.
        workers: The number of episodes to play at once. None means this process alone, or with Ray one for each CPU.
        ray: The address of a Ray cluster.
    """
    shared: SharedPolicy | None = None
    if loaded.act_batch:
        loaded.reset(settings.seed)
        shared = BatchedPolicy(loaded.act_batch)
    elif loaded.base and loaded.shares_model:
        shared = SharedRefinedPolicy(loaded)
    # If the user's code could not be kept apart from the simulator, both move into a worker.
    needs_worker = isinstance(policy, IsolatedName) and loaded.runs_users_code_here and not shared
    user_files = settings.pack_user_files()
    digests = user_files.digests | settings.files
    with ExitStack() as stack:
        notice = stack.enter_context(closing(CrashNotice()))
        announce = partial(_announce, notice, settings.policy)
        if workers in (1, None) and not ray and not needs_worker:
            runner = stack.enter_context(closing(Runner(settings, assets, None if shared else loaded, digests)))
            yield partial(play_in_process, runner=runner, shared=shared, announce=announce)
            return

        if not shared and loaded.shares_model:
            shared = TurnTakingPolicy(loaded)
        on_gpus = bool(ray) and not shared and loaded.needs_gpu()
        workers_policy = None if shared else policy
        sources = loaded.sources if isinstance(policy, str) else {}
        setup = WorkerSetup(settings, assets, pickle_policy(workers_policy), loaded.timeout, sources, user_files)
        on_threads = bool(shared) and not ray and _suits_threads(settings, workers or 1)
        # A reset borrows NumPy's global generator, which a policy in this process may be drawing from.
        in_step = on_threads and not isinstance(loaded.source, InterpreterPolicy)
        # Unless it is shared, this copy would only take up memory.
        del loaded
        started: Sequence[Worker]
        if ray:
            started = stack.enter_context(open_ray_workers(ray, workers, on_gpus, setup, workers_policy))
        elif on_threads:
            build_lock = threading.Lock()
            runners = [
                stack.enter_context(closing(Runner(settings, assets, None, digests))) for _ in range(workers or 1)
            ]
            started = [ThreadWorker(runner, build_lock) for runner in runners]
        else:
            started = [LocalWorker(setup) for _ in range(workers or 1)]
        for worker in started:
            stack.callback(worker.close)
        yield partial(
            play_in_workers, workers=started, shared=shared, settings=settings, announce=announce, in_step=in_step
        )


def _suits_threads(settings: Settings, workers: int) -> bool:
    """Say whether threads can play a run's environments. OpenGL, RLBench and the guard each need a process."""
    is_mujoco = all(benchmark_of(task) != "rlbench" for task in settings.tasks)
    is_safe = is_mujoco and settings.renderer == "fast" and not settings.verify
    return is_safe and min(workers, cpu_count()) <= MAX_THREADED_CORES


def _announce(notice: CrashNotice, policy: str, job: AnyJob | None) -> None:
    """Leave word of the episode that this process is working on, or of none, in case the process dies."""
    if job is None:
        notice.set("")
        return
    notice.set(
        f"error: the process died while policy {policy} played {episode_of(job).describe()}. Finished episodes are "
        "kept. `vlashift eval` outlives a policy that crashes."
    )
