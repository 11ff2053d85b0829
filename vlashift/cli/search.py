"""`vlashift search`."""

from typing import Any

from vlashift.cli.common.command import Command
from vlashift.cli.common.outputs import default_folder
from vlashift.experiments.search import search


def run(**options: Any) -> None:
    """Find where a policy breaks, within a budget of episodes. The same command again resumes."""
    from vlashift.agents.names import IsolatedName

    out = options.setdefault("out", default_folder({"command": "search"} | options))
    options["policy"] = IsolatedName(options["policy"])
    print(f"{search(**options)}\n\nThe findings are in {out}; `vlashift report {out}` shows their episodes.")


COMMAND = Command(
    "search",
    run,
    example="--policy raw --tasks libero_goal/8 --budget 400 --workers 2 --out runs/search",
    forwards_to=search,
    overrides={"cameras": {"nargs": "*", "action": "store"}},
)
