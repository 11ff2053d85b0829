from collections.abc import Iterable, Iterator
from typing import TypeVar

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn

T = TypeVar("T")


def progress(items: Iterable[T], what: str, total: int, completed: int = 0) -> Iterator[T]:
    """A bar with the time left, on standard error."""
    columns = what, BarColumn(), MofNCompleteColumn(), TimeRemainingColumn(elapsed_when_finished=True)
    with Progress(*columns, console=Console(stderr=True), speed_estimate_period=3600, redirect_stdout=False) as bar:
        task = bar.add_task(what, total=total, completed=completed)
        for item in items:
            yield item
            bar.advance(task)
