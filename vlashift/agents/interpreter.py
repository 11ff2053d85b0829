"""A policy that runs in another Python interpreter, so that its packages need not agree with ours."""

import json
import pickle
import shutil
import subprocess
import sys
import weakref
from itertools import count
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import numpy as np

from vlashift.agents import portable
from vlashift.core.errors import UsageError, VlashiftError
from vlashift.core.policy import Observation

PICKLE_PROTOCOL = 4
"""Every Python from 3.4 on reads it."""
SECONDS_TO_EXIT = 5

# This makes `portable` importable under another name, and puts none of our folders on the policy's path.
_START = """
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
    found = shutil.which(path / "bin" / "python" if path.is_dir() else path)
    if found is None:
        raise UsageError(f"--python {name} is no interpreter; give one such as ENV/bin/python, or the folder ENV")
    # A link must stay a link: a virtual environment's interpreter is one.
    return str(Path(found).absolute())


class HostProcess:
    """The interpreter's process. If it dies, the next episode starts another."""

    def __init__(self, spec: str, python: str) -> None:
        self._spec = spec
        self._python = python
        self._last_traceback = ""
        self.sessions = count(1)
        self.ended_sessions: list[int] = []
        self.description = self._start()

    def _start(self) -> dict[str, Any]:
        self._connection, other_end = Pipe()
        with other_end:
            command = [self._python, "-u", "-c", _START, str(other_end.fileno()), str(Path(portable.__file__).parent)]
            self._process = subprocess.Popen(command, pass_fds=[other_end.fileno()])
        self._stop = weakref.finalize(self, _stop, self._connection, self._process)
        try:
            return self.call("load", self._spec)
        except VlashiftError as error:
            self._stop()
            raise UsageError(f"policy {self._spec} did not load in {self._python}: {error}") from None

    def ensure_running(self) -> None:
        if not self._stop.alive:
            self._start()

    def call(self, method: str, *arguments: Any) -> Any:
        """Call a method of `portable.host.Host`, and raise what it raised."""
        try:
            self._connection.send_bytes(pickle.dumps((method, arguments), PICKLE_PROTOCOL))
            reply = json.loads(self._connection.recv_bytes())
        except (EOFError, OSError):
            self._stop()
            raise VlashiftError(f"the policy's interpreter ended with exit code {self._process.returncode}") from None
        except KeyboardInterrupt:
            # The answer that is on its way would be taken for the next one's.
            self._process.kill()
            self._stop()
            raise
        if "error" not in reply:
            return reply["value"]
        if reply["traceback"] != self._last_traceback:
            self._last_traceback = reply["traceback"]
            sys.stderr.write(reply["traceback"])
        raise VlashiftError(reply["error"])


def _stop(connection: Connection, process: subprocess.Popen) -> None:
    connection.close()
    try:
        process.wait(SECONDS_TO_EXIT)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()


class InterpreterPolicy:
    """Stands for the policy in a `HostProcess`, and shows its attributes. Copies share the process and the model."""

    def __init__(self, host: HostProcess, session: int = 0) -> None:
        self._host = host
        self._session = session
        vars(self).update(host.description["attributes"])

    def __copy__(self) -> "InterpreterPolicy":
        twin = type(self)(self._host, next(self._host.sessions))
        weakref.finalize(twin, self._host.ended_sessions.append, twin._session)
        return twin

    def reset(self, seed: int) -> None:
        self._host.ensure_running()
        ended = [self._host.ended_sessions.pop() for _ in range(len(self._host.ended_sessions))]
        self._host.call("reset", self._session, int(seed), ended)

    def act(self, obs: Observation) -> Any:
        return self._host.call("act", self._session, _packed(obs))


class BatchedInterpreterPolicy(InterpreterPolicy):
    """Stands for a policy that has `act_batch`."""

    def act_batch(self, observations: list[Observation], seeds: list[int]) -> list[Any]:
        # Such a policy keeps no state, so a new process can take over at any step.
        self._host.ensure_running()
        return self._host.call("act_batch", [_packed(obs) for obs in observations], seeds)


def load_in_interpreter(spec: str, python: str) -> InterpreterPolicy:
    """Start the interpreter, and load the policy there."""
    host = HostProcess(spec, find_python(python))
    return BatchedInterpreterPolicy(host) if host.description["takes_batches"] else InterpreterPolicy(host)


def _packed(obs: Observation) -> dict[str, Any]:
    return {
        key: (value.tobytes(), value.dtype.str, value.shape) if isinstance(value, np.ndarray) else value
        for key, value in obs.items()
    }
