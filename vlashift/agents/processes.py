"""Keeps child processes from outliving their parent, and a process from dying with no word."""

import os
import signal
import subprocess
import threading
import time
from contextlib import suppress

POLL_SECONDS = 0.2
_PRINT_LAST_LINE = 'while IFS= read -r line; do last=$line; done; [ -z "$last" ] || printf "%s\\n" "$last" >&2'


def exit_with_parent(parent_pid: int) -> None:
    """Make this worker process end soon after its parent, however that ends. Ctrl-C is left to the parent.

    Args:
        parent_pid: The parent's `os.getpid()`. Asking here could be too late, if it died while this process started.
    """
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def watch() -> None:
        """Wait until this process is an orphan, and then end it."""
        while os.getppid() == parent_pid:
            time.sleep(POLL_SECONDS)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def describe_exit(code: int | None) -> str:
    """Describe how a process ended, with the name of the signal if one ended it.

    >>> describe_exit(3), describe_exit(-11)
    ('exit code 3', 'exit code -11 (SIGSEGV)')
    """
    if code and -code in set(signal.Signals):
        return f"exit code {code} ({signal.Signals(-code).name})"
    return f"exit code {code}"


class CrashNotice:
    """A line that is printed if this process dies, as it does when native code crashes.

    No Python code runs after such a crash. So a shell holds the line, and prints it once its pipe from here ends.
    """

    def __init__(self) -> None:
        self._line = ""
        command = ["/bin/sh", "-c", _PRINT_LAST_LINE]
        self._shell = subprocess.Popen(command, stdin=subprocess.PIPE, bufsize=0, start_new_session=True)

    def set(self, line: str) -> None:
        """Replace the line. With an empty one, nothing is printed."""
        assert self._shell.stdin
        if line != self._line:
            self._line = line
            with suppress(OSError, ValueError):
                self._shell.stdin.write(" ".join(line.split()).encode(errors="replace") + b"\n")

    def close(self) -> None:
        """End the shell without a word."""
        self._shell.kill()
        self._shell.communicate()
