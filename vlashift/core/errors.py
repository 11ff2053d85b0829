import traceback
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from numbers import Integral
from typing import Any


class VlashiftError(Exception):
    """A fault whose one-line message is meant for the user."""


class UsageError(VlashiftError, ValueError):
    """An argument, action or file that cannot be used."""


class UnsupportedTask(UsageError):
    """A shift or policy that is well formed, but does not apply to this task."""


class SimulationError(VlashiftError, RuntimeError):
    """The simulator or a renderer cannot go on."""


def check_choice(what: str, value: Any, choices: Collection[str]) -> str:
    """The choice that `value` names, in any letter case."""
    for choice in choices:
        if isinstance(value, str) and choice.lower() == value.strip().lower():
            return choice
    if len(choices) > 20:
        closest = get_close_matches(str(value), choices, n=3, cutoff=0)
        raise UsageError(f"unknown {what} {value!r}; the closest of {len(choices)} are {', '.join(closest)}")
    raise UsageError(f"unknown {what} {value!r}; choose from {', '.join(choices)}")


def check_integer(what: str, value: Any, low: int, high: int) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or not low <= int(value) <= high:
        raise UsageError(f"{what} must be a whole number from {low} to {high}, not {value!r}")
    return int(value)


def install_hint(extra: str) -> str:
    return f"run `pip install 'vlashift[{extra}]'`"


@contextmanager
def require_extra(extra: str) -> Iterator[None]:
    """Around the imports that an optional extra provides."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise UsageError(f"this needs {error.name}; {install_hint(extra)}") from None


def describe_error(error: BaseException) -> str:
    """One line: our own message, or another's with its type and where it was raised."""
    message = " ".join(str(error).split())[:1000]
    if isinstance(error, VlashiftError):
        return message
    place = traceback.extract_tb(error.__traceback__)[-1:]
    return f"{type(error).__name__}: {message}" + "".join(f" ({it.filename}, line {it.lineno})" for it in place)
