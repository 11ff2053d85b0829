"""Progress bars that show the time left. They go to standard error, so that results can be piped."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn

T = TypeVar("T")

SPEED_WINDOW_SECONDS = 3600
"""The time left is estimated from the speed over this long."""


@contextmanager
def progress_bar(label: str, total: int, completed: int = 0) -> Iterator[Callable[[int], None]]:
    """Show a progress bar for the length of a `with` statement.

    Args:
        label: What is counted, such as "episodes".
        total: The count at the end.
        completed: The count at the start, if the work is being resumed.

    Yields:
        A function to call with the count so far.
    """
    progress = Progress(
        label,
        BarColumn(),
        MofNCompleteColumn(),
        TimeRemainingColumn(elapsed_when_finished=True),
        console=Console(stderr=True),
        speed_estimate_period=SPEED_WINDOW_SECONDS,
        redirect_stdout=False,
    )
    with progress:
        bar = progress.add_task(label, total=total, completed=completed)
        yield lambda count: progress.update(bar, completed=count)


def show_progress(items: Iterable[T], label: str, total: int, completed: int = 0) -> Iterator[T]:
    """Yield items under a progress bar, which counts each one when the caller has finished with it.

    Args:
        items: The items that remain.
        label: What is counted, such as "episodes".
        total: The count at the end.
        completed: The count at the start, if the work is being resumed.
    """
    with progress_bar(label, total, completed) as set_count:
        for count, item in enumerate(items, completed + 1):
            yield item
            set_count(count)
