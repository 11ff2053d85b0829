"""Lets a server's clients use its one model in turn, without letting a stuck call hold the rest."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

PATIENCE_SECONDS = 5.0
PATIENCE_FACTOR = 5
"""A call is stuck once it has taken `PATIENCE_SECONDS`, and this many times as long as the slowest that worked."""
POLL_SECONDS = 0.1


@dataclass(eq=False)
class _Turn:
    """One use of the model: when it began, and a test of whether its client still waits."""

    started: float
    is_wanted: Callable[[], bool]


class Turns:
    """A lock that passes on if its holder is stuck, or its holder's client has left."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._current: _Turn | None = None
        self._slowest = 0.0

    @contextmanager
    def take(self, is_wanted: Callable[[], bool]) -> Iterator[None]:
        """Wait for the model, and hold it for the length of a `with` statement.

        Args:
            is_wanted: Says whether the client is still there.
        """
        with self._changed:
            while self._is_taken():
                self._changed.wait(POLL_SECONDS)
            self._current = turn = _Turn(time.monotonic(), is_wanted)
        try:
            yield
            self._slowest = max(self._slowest, time.monotonic() - turn.started)
        finally:
            with self._changed:
                if self._current is turn:
                    self._current = None
                    self._changed.notify()

    def _is_taken(self) -> bool:
        """Say whether a call is under way that is worth waiting for."""
        turn = self._current
        patience = max(PATIENCE_SECONDS, PATIENCE_FACTOR * self._slowest)
        return turn is not None and turn.is_wanted() and time.monotonic() - turn.started < patience
