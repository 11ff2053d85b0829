"""`vlashift explain`."""

import sys
from collections.abc import Sequence
from pathlib import Path

from vlashift.cli.common.command import Command
from vlashift.core.errors import UsageError, check_integer


def run(
    task: str,
    instructions: Sequence[str] = (),
    shifts: Sequence[str] = (),
    seed: int = 0,
    verify: str | None = None,
    as_json: bool = False,
    paraphrases: Path | None = None,
    assets: str | None = None,
) -> None:
    """Show the steps that instructions ask for in a task's scene.

    Args:
        task: The task whose scene they are read against, such as libero_goal/8.
        instructions: The sentences to read. The default is one on each line of standard input.
        shifts: Shifts that are applied together to the scene, such as region-goal.
        seed: The episode's seed.
        verify: Give the guard's verdicts, which come from pixels. A value names its grounder.
        as_json: Print a line of JSON for each instruction.
        paraphrases: A file of paraphrases. Those that are not read as their originals are get listed.
        assets: A folder that holds LIBERO's assets.
    """
    from vlashift.experiments.explain import check_paraphrases, describe_scene, explain, format_explanation, make_judge

    if paraphrases and (instructions or as_json):
        raise UsageError("--paraphrases takes neither instructions nor --json")
    scene = describe_scene(task, shifts, check_integer("seed", seed, 0, 2**32), assets)
    judge = make_judge(verify, task, shifts, seed, assets) if verify else None
    if paraphrases:
        lines = check_paraphrases(paraphrases, scene, judge, task)
    else:
        typed = (line.decode("utf-8-sig", "replace").strip() for line in sys.stdin.buffer)
        lines = (
            format_explanation(explain(instruction, scene, judge), as_json) for instruction in instructions or typed
        )
    for line in lines:
        print(line, flush=True)


COMMAND = Command(
    "explain",
    run,
    example='--task libero_goal/8 "put the mug on the plate"',
    positional=["instructions"],
    overrides={
        "instructions": {"nargs": "*", "action": "store"},
        "verify": {"nargs": "?", "const": "learned", "metavar": "GROUNDER"},
        "as_json": {"flag": "--json"},
        "paraphrases": {"metavar": "FILE"},
    },
)
