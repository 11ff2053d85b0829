"""The package's errors, and the checks of arguments that raise them."""

import traceback
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from numbers import Integral
from typing import Any

MAX_LISTED_CHOICES = 20
"""With more choices than this, an error lists only the closest ones."""


class VlashiftError(Exception):
    """The base of vlashift's errors. The message is one line, and is meant for the user.

    Example:
        >>> import gymnasium as gym
        >>> import vlashift
        >>> try:
        ...     gym.make("vlashift/Robosuite-v0", shifts=["blind@0.5"])
        ... except vlashift.VlashiftError as error:
        ...     print(error)
        blind takes no severity; leave out '@0.5'
    """


class UsageError(VlashiftError, ValueError):
    """An argument, action or file cannot be used. It is also a `ValueError`.

    Example:
        >>> import gymnasium as gym
        >>> import vlashift
        >>> try:
        ...     gym.make("vlashift/Robosuite-v0", image_size=4)
        ... except vlashift.UsageError as error:
        ...     print(error)
        image_size must be a whole number from 8 to 2048, not 4
    """


class UnsupportedTask(UsageError):
    """A shift or policy is well formed, but does not apply to this task."""


class SimulationError(VlashiftError, RuntimeError):
    """The simulator or a renderer cannot go on. It is also a `RuntimeError`.

    Example:
        >>> import vlashift
        >>> def step_or_restart(env, action):
        ...     try:
        ...         return env.step(action)[0]
        ...     except vlashift.SimulationError:
        ...         return env.reset()[0]
    """


def check_choice(what: str, value: Any, choices: Collection[str]) -> str:
    """Return the choice that a value names, ignoring letter case and spaces at its ends.

    Args:
        what: The name of the argument, for the error's message.
        value: What the user gave.
        choices: The valid names.

    Raises:
        UsageError: If it names none of them.
    """
    for choice in choices:
        if isinstance(value, str) and choice.lower() == value.strip().lower():
            return choice
    if len(choices) > MAX_LISTED_CHOICES:
        closest = get_close_matches(str(value), choices, n=3, cutoff=0)
        raise UsageError(f"unknown {what} {value!r}; the closest of {len(choices)} are {', '.join(closest)}")
    raise UsageError(f"unknown {what} {value!r}; choose from {', '.join(choices)}")


def check_integer(what: str, value: Any, low: int, high: int) -> int:
    """Return a value as an `int`, if it is a whole number in range.

    Args:
        what: The name of the argument, for the error's message.
        value: What the user gave.
        low: The smallest valid value.
        high: The largest valid value.

    Raises:
        UsageError: If it is out of range, or is not an integer. A boolean is not one.
    """
    if isinstance(value, bool) or not isinstance(value, Integral) or not low <= int(value) <= high:
        raise UsageError(f"{what} must be a whole number from {low} to {high}, not {value!r}")
    return int(value)


def install_hint(extra: str) -> str:
    """Return the words that tell a user how to install an optional extra."""
    return f"run `pip install 'vlashift[{extra}]'`"


@contextmanager
def require_extra(extra: str) -> Iterator[None]:
    """Turn a missing module inside the block into a `UsageError` that names the extra to install."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise UsageError(f"this needs {error.name}; {install_hint(extra)}") from None


def describe_error(error: BaseException) -> str:
    """Describe an error in one line. One that is not vlashift's also gets its type and where it was raised."""
    message = " ".join(str(error).split())[:1000]
    if isinstance(error, VlashiftError):
        return message
    description = f"{type(error).__name__}: {message}"
    if frames := traceback.extract_tb(error.__traceback__):
        description += f" ({frames[-1].filename}, line {frames[-1].lineno})"
    return description
