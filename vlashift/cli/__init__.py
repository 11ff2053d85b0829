"""The command line."""

import os
import sys
import warnings
from collections.abc import Sequence

from vlashift.cli.arguments import make_parser
from vlashift.core.errors import UsageError, VlashiftError, describe_error


def main(arguments: Sequence[str] | None = None) -> int:
    if arguments is None:
        # This process is ours and never forks a renderer, so software OpenGL may keep its threads, as stock's does.
        os.environ.setdefault("LP_NUM_THREADS", str(os.cpu_count()))
    warnings.formatwarning = lambda message, *_, **__: f"warning: {message}\n"
    try:
        options = vars(make_parser().parse_args(arguments))
        return options.pop("action")(**options) or 0
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except (VlashiftError, OSError) as error:
        print(f"error: {error if isinstance(error, OSError) else describe_error(error)}", file=sys.stderr)
        return 2 if isinstance(error, UsageError) else 1
    except KeyboardInterrupt:
        print("Stopped. What was finished is kept.", file=sys.stderr)
        return 130
