"""Does one piece of work for each task, in worker processes."""

import os
import warnings
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import as_completed

from loky import BrokenProcessPool, ProcessPoolExecutor

from vlashift.agents.processes import exit_with_parent
from vlashift.core.errors import VlashiftError, describe_error
from vlashift.envs import catalog
from vlashift.experiments.progress import show_progress


def run_tasks(work: Mapping[str, Callable[[], str]], workers: int, user_files: catalog.UserFiles) -> Iterator[str]:
    """Call each task's function in a worker, and yield what they return once all have ended.

    A task that fails does not stop the others, or every resume would stop at it.

    Args:
        work: The function of each task, by the task's id.
        workers: The largest number of processes.
        user_files: The user's own tasks and objects, as this process read them.

    Raises:
        VlashiftError: If a task failed or a worker died.
        OSError: At once, since a full disk would fail the other tasks too.
    """
    if not work:
        return
    lines = {}
    failures = {}
    pool = ProcessPoolExecutor(min(workers, len(work)), initializer=_start_worker, initargs=(os.getpid(), user_files))
    # loky takes a built scene for a leak, and warns as it restarts the worker.
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        try:
            tasks = {pool.submit(function): task for task, function in work.items()}
            for future in show_progress(as_completed(tasks), "tasks", len(tasks)):
                try:
                    lines[tasks[future]] = future.result()
                except (OSError, BrokenProcessPool):
                    raise
                except Exception as error:
                    failures[tasks[future]] = error
        except BrokenProcessPool:
            raise VlashiftError(
                "a worker process died, perhaps for lack of memory; run the same command again to resume, "
                "with fewer --workers if it recurs"
            ) from None
        finally:
            pool.shutdown(kill_workers=True)
    yield from (lines[task] for task in work if task in lines)
    if failures:
        raise _summarise(failures, len(work))


def _start_worker(parent_pid: int, user_files: catalog.UserFiles) -> None:
    """Tie a worker's life to its parent's, and give it the user's tasks and objects."""
    exit_with_parent(parent_pid)
    catalog.unpack(user_files)


def _summarise(failures: dict[str, Exception], task_count: int) -> VlashiftError:
    """Return one error that names the tasks that failed, with the first one's cause."""
    first = next(iter(failures.values()))
    if task_count == 1 and isinstance(first, VlashiftError):
        return first
    names = ", ".join(failures)
    return VlashiftError(f"{len(failures)} of {task_count} tasks failed ({names}): {describe_error(first)}")
