"""`vlashift refine`."""

from typing import Any

from vlashift.cli.common.command import Command
from vlashift.cli.common.outputs import default_folder
from vlashift.experiments.refinement import refine


def run(**options: Any) -> None:
    """Mend a policy where it breaks, with the expert's corrections or with RL. The same command again resumes."""
    from vlashift.agents.names import IsolatedName

    out = options.setdefault("out", default_folder({"command": "refine", "renderer": "auto"} | options))
    options["policy"] = IsolatedName(options["policy"])
    print(f"{refine(**options)}\n\nThe refined policy is `--policy {out}`.")


COMMAND = Command(
    "refine",
    run,
    example="--policy raw --tasks libero_goal/7 --shifts color:1 --workers 2 --out runs/refined",
    forwards_to=refine,
    overrides={"policy": {"aliases": ["--from"]}},
)
