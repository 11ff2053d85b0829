"""`vlashift eval`."""

from typing import Any

from vlashift.cli.common.command import Command
from vlashift.cli.common.outputs import default_folder
from vlashift.experiments.evaluation import evaluate

_FIRST_OPTIONS = (
    "tasks",
    "shifts",
    "suite",
    "seed",
    "cameras",
    "image_size",
    "verify",
    "control",
    "max_steps",
    "preset",
)
_NOT_GIVEN = dict.fromkeys(_FIRST_OPTIONS) | {"renderer": "auto"}
"""In 0.1.0 these went into the default folder's name even when they were not given, and so they still must."""


def run(**options: Any) -> None:
    """Run a policy on tasks under shifts. The same command again resumes."""
    from vlashift.agents.names import IsolatedName
    from vlashift.experiments.results.commands import suggest_refinement
    from vlashift.experiments.results.summary import episode_table

    out = options.setdefault("out", default_folder(_NOT_GIVEN | options))
    options["policy"] = IsolatedName(options["policy"])
    result = evaluate(**options)
    if options.get("dry_run"):
        return
    print(f"{result}\n\nThe records are in {out}; `vlashift report {out}` makes a page of them.")
    if command := suggest_refinement(result, episode_table(result)):
        print(f"To mend the largest drop with RL (`--method dagger` is often faster): {command}")


COMMAND = Command(
    "eval",
    run,
    example="--policy raw --tasks libero_goal/8 --shifts none color:1 --episodes 5 --out runs/raw",
    forwards_to=evaluate,
    overrides={
        "cameras": {"nargs": "*", "action": "store"},
        "verify": {"nargs": "?", "const": "learned", "metavar": "GROUNDER"},
    },
)
