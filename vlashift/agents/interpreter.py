"""A policy that runs in another Python process, so that it may crash, and its packages need not agree with ours."""

import json
import math
import pickle
import shutil
import subprocess
import sys
import threading
import time
import weakref
from contextlib import suppress
from itertools import count
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import numpy as np

from vlashift.agents import portable
from vlashift.agents.calls import GRACE_SECONDS, POLL_SECONDS, PolicyTimeout
from vlashift.agents.portable.errors import INTERRUPT_SIGNAL
from vlashift.agents.portable.host import SECONDS_TO_EXIT
from vlashift.agents.portable.sources import find_changes
from vlashift.agents.processes import describe_exit
from vlashift.core.errors import UsageError, VlashiftError
from vlashift.core.policy import Observation

PICKLE_PROTOCOL = 4
"""Every Python from 3.4 on reads this protocol."""

# This makes `portable` importable under another name, and puts none of our folders on the policy's path.
_BOOTSTRAP_CODE = """
import sys, types
if sys.version_info < (3, 8):
    sys.exit("vlashift needs Python 3.8 or later to run a policy")
sys.modules["vlashift_portable"] = types.ModuleType("vlashift_portable")
sys.modules["vlashift_portable"].__path__ = [sys.argv.pop()]
from vlashift_portable.host import main
main()
"""


def find_python(name: str | Path) -> str:
    """Return the absolute path of an interpreter, given its path, its name or its environment's folder."""
    path = Path(name).expanduser()
    executable = shutil.which(path / "bin" / "python" if path.is_dir() else path)
    if executable is None:
        raise UsageError(f"--python {name} is no interpreter; give one such as ENV/bin/python, or the folder ENV")
    # A link must stay a link: a virtual environment's interpreter is one.
    return str(Path(executable).absolute())


class HostProcess:
    """The process of the policy's interpreter. If it dies, the next episode starts another.

    A session is one copy of the policy in that process, with its own episode state. Session 0 is the original.

    Args:
        spec: The policy, as `module:attr`, `file.py:attr` or `lerobot:CHECKPOINT`.
        python: The path of the interpreter. None means this one, with the same search path.
        timeout: The seconds that a call may take. Loading may take any time.

    Attributes:
        session_numbers: Gives an unused number for each new session.
        ended_sessions: The sessions that are not needed any more, of which the process has yet to be told.
        description: What `portable.host.Host.load` says of the policy.
    """

    def __init__(self, spec: str, python: str | None, timeout: float) -> None:
        self._spec = spec
        self._python = python
        self._timeout = timeout
        self._lock = threading.RLock()
        self._last_traceback = ""
        self.session_numbers = count(1)
        self.ended_sessions: list[int] = []
        self.description = self._start()

    def _start(self) -> dict[str, Any]:
        """Start the process, load the policy in it, and return the policy's description."""
        self._connection, child_end = Pipe()
        with child_end:
            arguments = [str(child_end.fileno()), str(Path(portable.__file__).parent)]
            command = [self._python or sys.executable, "-u", "-c", _BOOTSTRAP_CODE, *arguments]
            self._process = subprocess.Popen(command, pass_fds=[child_end.fileno()])
        self._stop = weakref.finalize(self, _stop_process, self._connection, self._process)
        try:
            return self._exchange("load", (self._spec, None if self._python else sys.path), math.inf)
        except VlashiftError as error:
            self._stop()
            place = f" in {self._python}" if self._python else ""
            raise UsageError(f"policy {self._spec} did not load{place}: {error}") from None

    def ensure_running(self) -> None:
        """Start another process if the last one has ended, and check that it has loaded the same code."""
        with self._lock:
            if self._process.poll() is None:
                return
            self._stop()
            if changed := find_changes(self.description["sources"], self._start()["sources"]):
                self._stop()
                raise UsageError(f"{', '.join(changed)} changed while the policy was running")

    def call(self, method: str, *arguments: Any) -> Any:
        """Call a method of `portable.host.Host` in the process, and return its result.

        Args:
            method: The method's name.
            *arguments: Plain values, which any Python can unpickle.

        Raises:
            VlashiftError: If the method raised or timed out, or the process ended.
        """
        with self._lock:
            return self._exchange(method, arguments, self._timeout)

    def _exchange(self, method: str, arguments: tuple[Any, ...], timeout: float) -> Any:
        """Send a request and read its reply. Each new traceback from the user's own interpreter is printed."""
        try:
            self._connection.send_bytes(pickle.dumps((method, arguments), PICKLE_PROTOCOL))
            is_in_time = self._wait_for_reply(timeout)
            if not is_in_time:
                self._interrupt()
            reply = json.loads(self._connection.recv_bytes()) if is_in_time else None
        except (EOFError, OSError):
            self._stop()
            raise VlashiftError(f"the policy's process ended with {describe_exit(self._process.returncode)}") from None
        except BaseException:
            # The answer that is on its way would be taken for the next one's.
            self._kill()
            raise
        if reply is None:
            raise PolicyTimeout(timeout)
        if "error" not in reply:
            return reply["value"]
        if self._python and reply["traceback"] != self._last_traceback:
            self._last_traceback = reply["traceback"]
            sys.stderr.write(reply["traceback"])
        raise VlashiftError(reply["error"])

    def _wait_for_reply(self, seconds: float) -> bool:
        """Say whether a reply came in time. Raise `EOFError` if the process died, and a fork of it holds the socket."""
        deadline = time.monotonic() + seconds
        while not self._connection.poll(POLL_SECONDS):
            if self._process.poll() is not None:
                raise EOFError
            if time.monotonic() > deadline:
                return False
        return True

    def _interrupt(self) -> None:
        """End the call that is late. The model and the other sessions are lost only if that takes killing them."""
        self._process.send_signal(INTERRUPT_SIGNAL)
        with suppress(EOFError, OSError):
            if self._wait_for_reply(GRACE_SECONDS):
                self._connection.recv_bytes()
                return
        self._kill()

    def _kill(self) -> None:
        """End the process at once."""
        self._process.kill()
        self._stop()


def _stop_process(connection: Connection, process: subprocess.Popen) -> None:
    """Close the socket, which asks the process to exit, and kill the process if it does not."""
    connection.close()
    try:
        process.wait(SECONDS_TO_EXIT)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()


class InterpreterPolicy:
    """A proxy for the policy in a `HostProcess`, with the same attributes. Copies share the process and the model.

    Args:
        host: The process that holds the policy.
        session: The number of the copy that this proxy stands for.
    """

    def __init__(self, host: HostProcess, session: int = 0) -> None:
        self._host = host
        self._session = session
        vars(self).update(host.description["attributes"])

    def __copy__(self) -> "InterpreterPolicy":
        copied = type(self)(self._host, next(self._host.session_numbers))
        weakref.finalize(copied, self._host.ended_sessions.append, copied._session)
        return copied

    def reset(self, seed: int) -> None:
        """Start an episode, in a new process if the last one died."""
        self._host.ensure_running()
        # A finaliser may append to this list at any moment, so it is emptied one item at a time.
        ended = [self._host.ended_sessions.pop() for _ in range(len(self._host.ended_sessions))]
        self._host.call("reset", self._session, int(seed), ended)

    def act(self, obs: Observation) -> Any:
        """Return the policy's answer, with its arrays as lists."""
        return self._host.call("act", self._session, _pack_arrays(obs))


class BatchedInterpreterPolicy(InterpreterPolicy):
    """A proxy for a policy that has `act_batch`."""

    def act_batch(self, observations: list[Observation], seeds: list[int]) -> list[Any]:
        """Return the policy's answer to each observation.

        Args:
            observations: One observation from each waiting episode.
            seeds: A seed for each observation.
        """
        # Such a policy keeps no state, so a new process can take over at any step.
        self._host.ensure_running()
        return self._host.call("act_batch", [_pack_arrays(obs) for obs in observations], seeds)


def load_in_interpreter(
    spec: str, python: str | None, timeout: float
) -> tuple[InterpreterPolicy | None, dict[str, str]]:
    """Start an interpreter, and load a policy there.

    Args:
        spec: The policy, as `module:attr`, `file.py:attr` or `lerobot:CHECKPOINT`.
        python: The interpreter's path, its name or its environment's folder. None means another process of this one.
        timeout: The seconds that the policy may take to answer.

    Returns:
        A proxy for the policy, and the digests of its code. The proxy is None if no interpreter was named, and the
        policy can only work in this process.
    """
    host = HostProcess(spec, find_python(python) if python else None, timeout)
    description = host.description
    if python and description["binds"]:
        raise UsageError(f"{spec} reads the simulator, which another interpreter does not have")
    if not python and description["is_tied"]:
        return None, {}
    proxy_class = BatchedInterpreterPolicy if description["takes_batches"] else InterpreterPolicy
    return proxy_class(host), description["sources"]


def _pack_arrays(obs: Observation) -> dict[str, Any]:
    """Replace each array by its bytes, dtype and shape, because NumPy 1 cannot read NumPy 2's pickles."""
    return {
        key: (value.tobytes(), value.dtype.str, value.shape) if isinstance(value, np.ndarray) else value
        for key, value in obs.items()
    }
