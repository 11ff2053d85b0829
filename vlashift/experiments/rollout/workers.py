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

SECONDS_TO_EXIT = 5


class WorkerLost(VlashiftError):
    """A worker died. The next call starts another."""


class Worker(Protocol):
    """A `Runner` in another process."""

    def call(self, message: Any) -> Query | EpisodeResult:
        """Pass a message to `Runner.call`, and return its result. Raise `WorkerLost` if the process dies."""

    def close(self) -> None:
        """End the process, and so any call that waits for it."""


def pickle_policy(policy: Any) -> bytes:
    """Return a policy's name or object as bytes for a worker, or raise an error that says what to do."""
    try:
        return cloudpickle.dumps(policy)
    except Exception as error:
        raise VlashiftError(
            f"the policy cannot be sent to workers ({error}); name it as module:attr, or use one worker"
        ) from error


class LocalWorker:
    """A `Runner` in a process on this machine, which starts at the first call.

    Args:
        settings: The run's settings.
        assets: A folder that holds LIBERO's assets.
        policy: The policy as the user gave it, or None if the caller answers the worker's queries.
    """

    def __init__(self, settings: Settings, assets: str | None, policy: Any) -> None:
        self._arguments = (settings, assets, pickle_policy(policy))
        self._process: Any = None

    def call(self, message: Any) -> Query | EpisodeResult:
        """Pass a message to the runner, and return its result."""
        process = self._process or self._start()
        try:
            self._pipe.send(message)
            reply = self._pipe.recv()
        except (EOFError, OSError):
            process.join(SECONDS_TO_EXIT)
            self._process = None
            raise WorkerLost(f"the worker process died with exit code {process.exitcode}") from None
        if isinstance(reply, VlashiftError):
            raise reply
        return reply

    def close(self) -> None:
        """End the process."""
        if process := self._process:
            process.terminate()
            process.join(SECONDS_TO_EXIT)

    def _start(self) -> Any:
        """Start the worker's process with a pipe to it, and return the process."""
        # loky starts a fresh interpreter, as "spawn" does, but does not run the user's script again.
        context = get_context("loky")
        self._pipe, other_end = context.Pipe()
        process = context.Process(target=_worker_main, args=(other_end, *self._arguments))
        process.start()
        self._process = process
        other_end.close()
        return process


def _worker_main(pipe: Connection, settings: Settings, assets: str | None, policy_bytes: bytes) -> None:
    """Load the policy in a worker's process, and answer the pipe's messages until it closes."""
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
