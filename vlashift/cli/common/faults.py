"""What every command does when it is told to stop, or when the system fails it."""

import os
import signal
from contextlib import suppress
from pathlib import Path
from typing import Any

from vlashift.core.storage.cache import DISK_FULL_ERRORS
from vlashift.experiments.results.system_errors import describe_os_error

SECONDS_TO_STOP = 10
"""A command that has not ended this long after it was told to is ended by force."""


class Terminated(KeyboardInterrupt):
    """SIGTERM has come, as a cluster's scheduler sends it. Whatever cleans up after Ctrl-C does so for this too."""


def handle_stop_signals() -> None:
    """Make SIGTERM unwind the command as Ctrl-C does, and end its child processes."""
    signal.signal(signal.SIGTERM, _stop)
    # A job in the background is meant to ignore Ctrl-C.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, _stop)


def _stop(number: int, frame: Any) -> None:
    """Ask all child processes to end, and raise the exception that stops this one."""
    import psutil

    # The exception may be swallowed, or a stuck thread may hold up the exit.
    signal.signal(signal.SIGALRM, lambda *_: os._exit(128 + number))
    signal.alarm(SECONDS_TO_STOP)
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            child.terminate()
    raise Terminated if number == signal.SIGTERM else KeyboardInterrupt


def explain_system_error(error: BaseException, out: str | Path | None) -> str | None:
    """Return one line that names the file, the cause and the way out, or None if the system is not at fault.

    Args:
        error: What a command raised. A library may have raised it on top of a full disk.
        out: Where the command writes, which is named if the error names no file.
    """
    if isinstance(error, MemoryError):
        return "out of memory; use fewer --workers, or a machine with more memory"
    cause: BaseException | None = error
    while cause and not (isinstance(cause, OSError) and cause.errno in DISK_FULL_ERRORS):
        cause = cause.__context__
    cause = cause or error
    return describe_os_error(cause, out) if isinstance(cause, OSError) else None
