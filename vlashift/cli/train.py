"""`vlashift train`."""

import math
from pathlib import Path
from statistics import fmean
from typing import Any

from vlashift.cli.common.command import Command
from vlashift.experiments.training.recipe import make_recipe


def run(out: Path, assets: str | None = None, **options: Any) -> None:
    """Train a policy or a grounder on demonstrations. The same command again resumes.

    Args:
        out: The folder for the checkpoint.
        assets: A folder that holds LIBERO's assets.
        **options: Those of `make_recipe`.
    """
    from vlashift.experiments.training.trainer import train

    if losses := train(make_recipe(**options), out.expanduser(), assets):
        tenth = math.ceil(len(losses) / 10)
        first = fmean(losses[:tenth])
        last = fmean(losses[-tenth:])
        print(f"The loss was {first:.3f} in the first tenth of the steps, and {last:.3f} in the last.")
    else:
        print("This training was finished already.")
    print(f"The checkpoint is {out}")


COMMAND = Command("train", run, example="--data demos --steps 2000 --out models/mine", forwards_to=make_recipe)
