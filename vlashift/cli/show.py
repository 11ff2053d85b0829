"""`vlashift show`."""

from collections.abc import Sequence
from pathlib import Path

from vlashift.cli.common.command import Command
from vlashift.cli.common.outputs import output_file
from vlashift.core.errors import check_integer


def show(
    tasks: Sequence[str] = ("libero_goal/8",),
    shifts: list[str] | None = None,
    seed: int = 0,
    renderer: str = "fast",
    out: Path = Path("contact-sheet.png"),
    assets: str | None = None,
) -> None:
    """Draw a task under each shift, with its instruction.

    Args:
        tasks: The tasks to draw.
        shifts: The conditions. The default is one of each kind.
        seed: The episode's seed.
        renderer: auto, mujoco (stock's pixels, through OpenGL) or fast (the CPU renderer).
        out: A .png or .jpg file, or a folder.
        assets: A folder that holds LIBERO's assets.
    """
    from vlashift.experiments.report.contact_sheet import TOUR, write_contact_sheet
    from vlashift.experiments.rollout.selection import select_episodes

    out = output_file(out, "contact-sheet.png", "picture format", [".png", ".jpg", ".jpeg"])
    seed = check_integer("seed", seed, 0, 2**32)
    selection = select_episodes(tasks, shifts or TOUR, episodes=1)
    write_contact_sheet(selection.tasks, selection.conditions, out, seed, renderer=renderer, assets=assets)
    print(f"Wrote {out}")


COMMAND = Command("show", show, example="--task libero_goal/8 --shifts none light camera@1")
