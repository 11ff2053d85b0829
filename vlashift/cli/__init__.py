"""The command line. Each command has a module, which imports what is large only once the command runs."""

import argparse
import os
import signal
import sys
import warnings
from collections.abc import Sequence
from importlib.metadata import version
from typing import Any, NoReturn

from vlashift.cli import (
    bench,
    compare,
    demo,
    doctor,
    evaluate,
    explain,
    export,
    listing,
    record,
    refine,
    replay,
    report,
    search,
    serve,
    show,
    train,
)
from vlashift.cli.common.faults import Terminated, explain_system_error, handle_stop_signals
from vlashift.core.errors import UsageError, VlashiftError, describe_error

_MODULES = (
    demo,
    doctor,
    listing,
    show,
    explain,
    evaluate,
    search,
    report,
    compare,
    replay,
    record,
    train,
    refine,
    export,
    serve,
    bench,
)
COMMANDS = {module.COMMAND.name: module.COMMAND for module in _MODULES}


class _Parser(argparse.ArgumentParser):
    """A parser that raises `UsageError` for a mistake, in place of printing its usage and exiting."""

    def error(self, message: str) -> NoReturn:
        """Raise the message, with a pointer to the help."""
        raise UsageError(f"{message} (see `{self.prog} --help`)")


def make_parser() -> argparse.ArgumentParser:
    """Build the parser of all commands. Its result has the command's function as `run_command`."""
    parser = _Parser(prog="vlashift", description="Find where a vision-language-action policy breaks.")
    parser.add_argument("--version", action="version", version=f"vlashift {version('vlashift')}")
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")
    for command in COMMANDS.values():
        command.add_to(subparsers)
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status: 2 for a mistake in its arguments, and 1 for another error.

    Args:
        arguments: The words after `vlashift`. The default is those of this process.
    """
    if arguments is None:
        # This process is ours and never forks a renderer, so software OpenGL may keep its threads, as stock's does.
        os.environ.setdefault("LP_NUM_THREADS", str(os.cpu_count()))
        handle_stop_signals()
    warnings.formatwarning = lambda message, *_, **__: f"warning: {message}\n"
    options: dict[str, Any] = {}
    try:
        options = vars(make_parser().parse_args(arguments))
        run_command = options.pop("run_command")
        return run_command(**options) or 0
    except BrokenPipeError:
        # Python would otherwise complain again as it flushes standard output at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except VlashiftError as error:
        print(f"error: {describe_error(error)}", file=sys.stderr)
        return 2 if isinstance(error, UsageError) else 1
    except KeyboardInterrupt as stop:
        print("Stopped. What was finished is kept.", file=sys.stderr)
        return 128 + (signal.SIGTERM if isinstance(stop, Terminated) else signal.SIGINT)
    except Exception as error:
        explanation = explain_system_error(
            error, options.get("out") or options.get("run") or options.get("runs", [None])[0]
        )
        if explanation is None:
            raise
        print(f"error: {explanation}", file=sys.stderr)
        return 1
