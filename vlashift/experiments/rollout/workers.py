"""Workers on this machine: processes, or threads of this one."""

import os
import signal
import threading
from collections.abc import Callable
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection
from typing import Any, Protocol

import cloudpickle
from loky.backend import get_context

from vlashift.agents.calls import DEFAULT_TIMEOUT, PolicyTimeout, end_process_when_stuck
from vlashift.agents.loaded import LoadedPolicy
from vlashift.agents.loading import load_policy
from vlashift.agents.portable.sources import find_changes
from vlashift.agents.processes import describe_exit, exit_with_parent
from vlashift.core.errors import UsageError, VlashiftError, describe_error
from vlashift.envs import catalog
from vlashift.experiments.rollout.runner import AnyJob, EpisodeResult, Query, Runner
from vlashift.experiments.rollout.settings import Settings

SECONDS_TO_EXIT = 2


class WorkerLost(VlashiftError):
    """A worker died. The next call starts another."""


class WorkerTimedOut(WorkerLost):
    """A worker ended itself because its policy was stuck, so the episode is not worth playing again."""


class Worker(Protocol):
    """A `Runner` that plays beside others."""

    def call(self, message: Any) -> Query | EpisodeResult:
        """Pass a message to `Runner.call`, and return its result. Raise `WorkerLost` if the process dies."""

    def close(self) -> None:
        """Make the call that is under way end soon, and take no other."""


def pickle_policy(policy: Any) -> bytes:
    """Return a policy's name or object as bytes for a worker, or raise an error that says what to do."""
    try:
        return cloudpickle.dumps(policy)
    except Exception as error:
        raise VlashiftError(
            f"the policy cannot be sent to workers ({error}); name it as module:attr, or use one worker"
        ) from error


@dataclass(frozen=True)
class WorkerSetup:
    """All that a worker needs to build its `Runner`.

    Attributes:
        settings: The run's settings.
        assets: A folder that holds LIBERO's assets.
        policy_bytes: The pickled policy or its name, or a pickled None if the caller answers the worker's queries.
        timeout: The seconds that the policy may take to answer, or None for the default.
        sources: The digests that the policy's code must still have.
        user_files: The user's own tasks and objects, which the worker may not find by itself.
    """

    settings: Settings
    assets: str | None
    policy_bytes: bytes
    timeout: float | None
    sources: dict[str, str]
    user_files: catalog.UserFiles

    def prepare(self, rename: Callable[[str], str] = str) -> LoadedPolicy | None:
        """Get the worker's process ready, and return its own copy of the policy if it has one.

        Args:
            rename: Gives the name by which this process finds a named policy.
        """
        end_process_when_stuck()
        catalog.unpack(self.user_files)
        policy = cloudpickle.loads(self.policy_bytes)
        if policy is None:
            return None
        loaded = load_policy(rename(policy) if isinstance(policy, str) else policy, self.settings.python, self.timeout)
        if changed := find_changes(self.sources, loaded.sources):
            raise UsageError(f"a worker finds other code in {', '.join(changed)} than the run began with")
        return loaded


class ThreadWorker:
    """A `Runner` in this process, which works in the thread that calls it. Its scene shares meshes with the others'.

    Args:
        runner: A runner with no policy of its own. The caller closes it, once no call is under way.
        build_lock: What all the workers hold while they build a scene, which imports and compiles code.
    """

    def __init__(self, runner: Runner, build_lock: threading.Lock) -> None:
        self._runner = runner
        self._build_lock = build_lock
        self._task: str | None = None
        self._is_closed = False

    def call(self, message: Any) -> Query | EpisodeResult:
        """Pass a message to the runner, and return its result."""
        task = message.task if isinstance(message, AnyJob) else self._task
        with self._build_lock if task != self._task else nullcontext():
            if self._is_closed:
                raise WorkerLost("the worker was closed")
            self._task = task
            return self._runner.call(message)

    def close(self) -> None:
        """Take no further call. One that is under way ends at its next query."""
        self._is_closed = True


class LocalWorker:
    """A `Runner` in a process on this machine, which starts at the first call.

    Args:
        setup: What the runner is built from.
    """

    def __init__(self, setup: WorkerSetup) -> None:
        self._setup = setup
        self._process: Any = None
        self._is_closed = False
        self._lock = threading.Lock()

    def call(self, message: Any) -> Query | EpisodeResult:
        """Pass a message to the runner, and return its result."""
        with self._lock:
            if self._is_closed:
                raise WorkerLost("the worker was closed")
            process = self._process or self._start()
        try:
            self._pipe.send(message)
            # A process that the policy forked may keep the pipe open after a crash.
            while not self._pipe.poll(1):
                if not process.is_alive():
                    raise EOFError
            reply = self._pipe.recv()
        except (EOFError, OSError):
            process.join(SECONDS_TO_EXIT)
            self._process = None
            if process.exitcode == -signal.SIGALRM:
                reason = str(PolicyTimeout(self._setup.timeout or DEFAULT_TIMEOUT))
                raise WorkerTimedOut(reason) from None
            raise WorkerLost(f"the worker process died with {describe_exit(process.exitcode)}") from None
        if isinstance(reply, VlashiftError):
            raise reply
        return reply

    def close(self) -> None:
        """End the process, by force if it ignores the request."""
        with self._lock:
            self._is_closed = True
        if process := self._process:
            process.terminate()
            process.join(SECONDS_TO_EXIT)
            if process.is_alive():
                with suppress(ProcessLookupError):
                    os.kill(process.pid, signal.SIGKILL)

    def _start(self) -> Any:
        """Start the worker's process with a pipe to it, and return the process."""
        # loky starts a fresh interpreter, as "spawn" does, but does not run the user's script again.
        context = get_context("loky")
        self._pipe, other_end = context.Pipe()
        process = context.Process(target=_worker_main, args=(other_end, os.getpid(), self._setup))
        process.start()
        self._process = process
        other_end.close()
        return process


def _worker_main(pipe: Connection, parent_pid: int, setup: WorkerSetup) -> None:
    """Load the policy in a worker's process, and answer the pipe's messages until it closes."""
    exit_with_parent(parent_pid)
    with suppress(EOFError, OSError):
        message = pipe.recv()
        try:
            runner = Runner(setup.settings, setup.assets, setup.prepare(), setup.settings.files)
        except Exception as error:
            pipe.send(VlashiftError(f"a worker did not start: {describe_error(error)}"))
            return
        while True:
            pipe.send(runner.call(message))
            message = pipe.recv()
