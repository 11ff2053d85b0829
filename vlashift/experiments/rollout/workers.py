"""Worker processes on this machine."""

import signal
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any, Protocol

import cloudpickle
from loky.backend import get_context

from vlashift.agents.loading import load_policy
from vlashift.core.errors import VlashiftError
from vlashift.experiments.rollout.runner import EpisodeResult, Query, Runner
from vlashift.experiments.rollout.settings import Settings


class WorkerLost(VlashiftError):
    """A worker died. The next call starts another."""


class Worker(Protocol):
    def call(self, message: Any) -> Query | EpisodeResult: ...

    def close(self) -> None: ...


def pickle_policy(policy: Any) -> bytes:
    try:
        return cloudpickle.dumps(policy)
    except Exception as error:
        raise VlashiftError(
            f"the policy cannot be sent to workers ({error}); name it as module:attr, or use one worker"
        ) from error


class LocalWorker:
    """A `Runner` in a process of its own. A `policy` of None stays with the caller, who answers its questions."""

    def __init__(self, settings: Settings, assets: str | None, policy: Any) -> None:
        self._arguments = settings, assets, pickle_policy(policy)
        self._process: Any = None

    def call(self, message: Any) -> Query | EpisodeResult:
        if self._process is None:
            # loky starts a fresh interpreter, as "spawn" does, but does not run the user's script again.
            context = get_context("loky")
            self._pipe, other_end = context.Pipe()
            process = context.Process(target=_serve, args=(other_end, *self._arguments))
            process.start()
            self._process = process
            other_end.close()
        process = self._process
        try:
            self._pipe.send(message)
            reply = self._pipe.recv()
        except (EOFError, OSError):
            process.join(5)
            self._process = None
            raise WorkerLost(f"the worker process died with exit code {process.exitcode}") from None
        if isinstance(reply, VlashiftError):
            raise reply
        return reply

    def close(self) -> None:
        if process := self._process:
            process.terminate()
            process.join(5)


def _serve(pipe: Connection, settings: Settings, assets: str | None, policy_bytes: bytes) -> None:
    # Ctrl-C reaches the whole process group, and is the parent's to handle. When the parent dies, the pipe ends.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    with suppress(EOFError, OSError):
        message = pipe.recv()
        try:
            policy = cloudpickle.loads(policy_bytes)
            runner = Runner(settings, assets, None if policy is None else load_policy(policy, settings.python))
        except VlashiftError as error:
            pipe.send(error)
            return
        while True:
            pipe.send(runner.call(message))
            message = pipe.recv()
