from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn

T = TypeVar("T")


@contextmanager
def progress_bar(what: str, total: int, completed: int = 0) -> Iterator[Callable[[int], None]]:
    """With the time left, on standard error. Call the result with how much is done."""
    columns = what, BarColumn(), MofNCompleteColumn(), TimeRemainingColumn(elapsed_when_finished=True)
    with Progress(*columns, console=Console(stderr=True), speed_estimate_period=3600, redirect_stdout=False) as shown:
        task = shown.add_task(what, total=total, completed=completed)
        yield lambda done: shown.update(task, completed=done)


def show_progress(items: Iterable[T], what: str, total: int, completed: int = 0) -> Iterator[T]:
    with progress_bar(what, total, completed) as show:
        for done, item in enumerate(items, completed + 1):
            yield item
            show(done)
