"""Calls a policy's own code in this process, so that neither a hang nor `sys.exit` ends the run."""

import ctypes
import math
import os
import signal
import threading
import time
import traceback
import weakref
from collections.abc import Callable
from concurrent.futures import Future, wait
from functools import cache, partial
from numbers import Real
from queue import SimpleQueue
from typing import Any

from vlashift.agents.portable.errors import INTERRUPT_SIGNAL, Interrupted, describe_system_exit
from vlashift.core.errors import UsageError, VlashiftError

DEFAULT_TIMEOUT = 600.0
"""The seconds that a policy may take to answer. A large model's first query may compile for minutes."""
LONGEST_TIMEOUT = 1e6
"""A longer time-out is the same as none. The system's timers take no more than a few weeks."""
GRACE_SECONDS = 3.0
"""How long an interrupted call has to return, before its process is ended."""
POLL_SECONDS = 0.1

_deadline = math.inf
_may_end_process = False
_helpers = threading.local()


class PolicyTimeout(VlashiftError):
    """A policy took too long to answer.

    Args:
        seconds: The time-out.
    """

    def __init__(self, seconds: float) -> None:
        super().__init__(seconds)
        self._seconds = seconds

    def __str__(self) -> str:
        return f"the policy timed out, with no answer in {self._seconds:g} s; allow more with --timeout"


def check_timeout(timeout: Any) -> float | None:
    """Return a user's time-out in seconds once it is checked. None, which stands for the default, stays None."""
    if timeout is None:
        return None
    if isinstance(timeout, bool) or not isinstance(timeout, Real) or not float(timeout) > 0:
        raise UsageError(f"timeout must be a number of seconds above 0, or inf for no limit, not {timeout!r}")
    return math.inf if float(timeout) > LONGEST_TIMEOUT else float(timeout)


def end_process_when_stuck() -> None:
    """Let SIGALRM end this worker if a call cannot be interrupted, as in native code. Its parent starts another."""
    global _may_end_process
    _may_end_process = True
    signal.signal(signal.SIGALRM, signal.SIG_DFL)


def call_policy(timeout: float | None, function: Callable[..., Any], *arguments: Any) -> Any:
    """Call a function of a policy, and return its result.

    Only the main thread can be interrupted. Any other hands the call to a helper thread, which it can abandon. That
    hides thread-local state such as torch's `no_grad` from the policy, so it is not done for the default time-out.

    Args:
        timeout: The seconds that the call may take, or None for the default.
        function: What to call.
        *arguments: Its arguments.

    Raises:
        PolicyTimeout: If the call takes too long.
        VlashiftError: If it calls `sys.exit`.
    """
    call = partial(function, *arguments)
    try:
        if timeout == math.inf:
            return call()
        if threading.current_thread() is threading.main_thread():
            return _call_or_interrupt(call, timeout or DEFAULT_TIMEOUT)
        return _call_or_abandon(call, timeout) if timeout else call()
    except SystemExit as error:
        if is_from_signal_handler(error):
            raise
        raise VlashiftError(describe_system_exit(error)) from None


def is_from_signal_handler(error: SystemExit) -> bool:
    """Say whether an exit comes from a signal's handler, such as Ray's for SIGTERM, and so not from the policy."""
    handlers = [signal.getsignal(number) for number in signal.valid_signals()]
    codes = [getattr(getattr(handler, "func", handler), "__code__", None) for handler in handlers]
    return any(frame.f_code in codes for frame, _ in traceback.walk_tb(error.__traceback__))


def _call_or_interrupt(call: Callable[[], Any], seconds: float) -> Any:
    """Make a call in the main thread, which a signal interrupts once its time is up."""
    global _deadline
    # An adapter's call holds one to its base.
    if _deadline < math.inf:
        return call()
    _start_watcher(os.getpid())
    if signal.getsignal(INTERRUPT_SIGNAL) is not _interrupt_if_late:
        signal.signal(INTERRUPT_SIGNAL, _interrupt_if_late)
    try:
        try:
            if _may_end_process:
                signal.setitimer(signal.ITIMER_REAL, seconds + GRACE_SECONDS)
            _deadline = deadline = time.monotonic() + seconds
            result = call()
        finally:
            _deadline = math.inf
            if _may_end_process:
                signal.setitimer(signal.ITIMER_REAL, 0)
    except Interrupted:
        raise PolicyTimeout(seconds) from None
    # The policy may have caught the interruption, and made up an answer.
    if time.monotonic() > deadline:
        raise PolicyTimeout(seconds)
    return result


def _interrupt_if_late(*_: Any) -> None:
    """Handle the watcher's signal, unless the call has ended in the meantime."""
    if time.monotonic() > _deadline:
        raise Interrupted


@cache
def _start_watcher(pid: int) -> None:
    """Start the thread that signals the main one whenever its call is late. The pid gives a fork one of its own."""

    def watch() -> None:
        """Look at the deadline for as long as the process lives."""
        while True:
            time.sleep(POLL_SECONDS)
            if time.monotonic() > _deadline:
                signal.pthread_kill(threading.main_thread().ident or 0, INTERRUPT_SIGNAL)

    threading.Thread(target=watch, daemon=True).start()


def _call_or_abandon(call: Callable[[], Any], seconds: float) -> Any:
    """Make a call in this thread's helper, which is replaced if it is late."""
    if not hasattr(_helpers, "thread"):
        _helpers.thread = _HelperThread()
    result = _helpers.thread.submit(call)
    if not wait([result], seconds).done:
        _helpers.thread.interrupt()
        del _helpers.thread
        raise PolicyTimeout(seconds)
    return result.result()


class _HelperThread:
    """A thread that makes calls for as long as this object lives. Unlike an executor's, it cannot hold up the exit."""

    def __init__(self) -> None:
        self._calls: SimpleQueue = SimpleQueue()
        self._thread = threading.Thread(target=self._make_calls, args=(self._calls,), daemon=True)
        self._thread.start()
        weakref.finalize(self, self._calls.put, None)

    def submit(self, call: Callable[[], Any]) -> Future:
        """Start a call, and return its future result."""
        result: Future = Future()
        self._calls.put((call, result))
        return result

    def interrupt(self) -> None:
        """End the call at its next line of Python, so that it cannot disturb a later episode."""
        ctypes.pythonapi.PyThreadState_SetAsyncExc(
            ctypes.c_ulong(self._thread.ident or 0), ctypes.py_object(SystemExit)
        )

    @staticmethod
    def _make_calls(calls: SimpleQueue) -> None:
        """Make each call that is queued, until None is."""
        for call, result in iter(calls.get, None):
            try:
                result.set_result(call())
            except BaseException as error:
                result.set_exception(error)
