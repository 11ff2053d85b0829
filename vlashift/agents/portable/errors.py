"""The errors that this package raises on purpose."""

import signal

INTERRUPT_SIGNAL = signal.SIGURG
"""The signal that interrupts a late policy. Schedulers and timers use others, and a stray one does no harm."""


class PolicyError(ValueError):
    """A policy cannot be used, and the message alone says why."""


class Interrupted(BaseException):
    """This is raised inside a policy whose time is up. A policy's `except Exception` lets it pass."""


def describe_system_exit(error: SystemExit) -> str:
    """Say that a policy called `sys.exit`, and with what."""
    argument = "" if error.code is None else repr(error.code)
    return f"the policy called sys.exit({argument})"
